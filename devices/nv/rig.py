"""Builds the NV rig that a rig file describes."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...models import nv
from ...models.nv import Calibration, FieldRange
from ...models.nv.orientation import rotation_to_lab
from ..bench import Bench
from ..instrument import Instrument
from ..pulsed.player import GatedDetector, Player
from ..rig import Rig
from .settings import NvSettings
from .sweeper import Sweeper

if TYPE_CHECKING:
    from ...models.nv import CoilCalibration


class NvRig(Rig):
    """`source` and `detector`, and `camera`, `laser` and `coils` where they are fitted.

    A pulsed rig has `pulses`, `counter` and perhaps `scanner`, and its plans start from `spin`.

    Plans fall back on its `calibration`, `field_range`, `bias_mt` and `window_mhz`. With an
    `orientation`, as `rotation_to_lab` takes it, results have laboratory components.
    """

    set_by_plans = ("mw_freq_mhz", "scanner")  # Plans refocus.
    component_names = (
        *("pulses", "source", "coils", "laser"),
        *("detector", "camera", "counter", "scanner"),
    )

    def __init__(self, settings: NvSettings, bench: Bench, name: str = "nv") -> None:
        super().__init__(name, bench)
        self.window_mhz, self.bias_mt = settings.window_mhz, settings.bias_mt
        self.calibration = Calibration.load(path) if (path := settings.calibration) else None
        self.field_range = FieldRange.from_dict(known) if (known := settings.field_range) else None
        self.orientation: Any = settings.orientation
        self.coil_step_mt = settings.coils.step_mt if settings.coils else 0.0
        self.coil_calibration: CoilCalibration | None = None
        if path := settings.coil_calibration:
            self.use_coil_calibration(nv.CoilCalibration.load(path))
        elif settings.lab_bias_mt:
            self.bias_mt = rotation_to_lab(self.orientation).T @ settings.lab_bias_mt
        #: Where camera frames go. The lab points it into its archive.
        self.assets_folder: Path | None = None

        self.source = settings.source.connect(bench, "mw")
        self.laser = settings.laser.connect(bench, "laser") if settings.laser else None
        self._connect_pulsed(settings, bench)
        self.camera = settings.camera.connect(bench, "camera") if settings.camera else None
        if chosen := settings.chosen_detector:
            detector_name = "photodiode" if chosen is settings.photodiode else "detector"
            self.detector = chosen.connect(bench, detector_name)
        elif self.player:
            self.detector = GatedDetector(self.player, name="detector")
        else:
            assert self.camera is not None, "the settings require some detector"
            self.detector = self.camera
        self.coils = settings.coils.connect(bench, "coils") if settings.coils else None
        self.sweeper = Sweeper(self.source, self.detector, self.camera, self.laser)
        self.signal_units, self.rest = self.detector.units, self.sweeper.rest
        if (pulses := self.pulses) and pulses.gates_cw:
            self.sweeper.open_gates = lambda: pulses.hold("laser", "microwaves")

    def _connect_pulsed(self, settings: NvSettings, bench: Bench) -> None:
        self.spin = settings.spin
        self.pulses = settings.pulses.connect(bench, "pulses") if settings.pulses else None
        self.counter = settings.counter.connect(bench, "counter") if settings.counter else None
        self.scanner = settings.scanner.connect(bench, "scanner") if settings.scanner else None
        self.player = None
        if self.pulses and self.counter:
            self.player = Player(self.pulses, self.counter, self.source, self.scanner, self.laser)
            self.source.close_gate = self.pulses.make_safe

    def use_coil_calibration(self, learnt: "CoilCalibration") -> None:
        """Take the coils' matrix, the orientation and the bias from `calibrate_coils`' result."""
        if not learnt.ok:
            raise ValueError(f"a calibration that failed cannot be used: {learnt.reason}")
        self.coil_calibration, self.orientation = learnt, learnt.orientation
        self.bias_mt = learnt.orientation.T @ learnt.ambient_mt

    @property
    def staged_devices(self) -> list[Instrument]:
        return [self.detector, self.source]

    odmr_devices = staged_devices
