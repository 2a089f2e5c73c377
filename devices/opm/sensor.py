"""The photodiode and the modulation coil, with the lock-in between them."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from ophyd import Component as Cpt
from ophyd.status import StatusBase
from ophyd.utils import LimitError

from ...models.opm.alkali import ALKALIS, Species
from ...models.opm.modulation import IN_PLACE_OF, modulation_for
from ..bench import Bench
from ..coils import Coils
from ..errors import InstrumentError
from ..instrument import Instrument, Measurement, Outcome, Procedure, Setting, attempt_all
from .feedback import Feedback
from .readout import NO_MODULATION, Block, Columns, Modulation
from .settings import MODULATION_LIMITS_HZ, OpmSettings

Floats = NDArray[Any]
FIELD_COLUMNS = ("bx_nt", "by_nt", "bz_nt")


class Sensor(Instrument):
    """Gives the photodiode's voltage in `count` and `scan`. Our plans use its procedures:

    - `sweep` takes (fields, modulation, width) and gives the times and the columns of its points;
    - `record` takes (field, modulation, width) and gives a `Block`, and goes on modulating so
      that the next block joins it, until `rest` is performed. Given a `Feedback` too, it starts
      from the present field and holds the null along y for as long.

    The width of the resonance says how long the atoms need to follow a change of field.
    """

    #: The unit of its signal.
    units = "V"
    photodiode_v = Cpt(Measurement, kind="hinted")
    a_mod = Cpt(Setting, kind="normal")
    f_mod = Cpt(Setting, kind="normal")
    #: Setting one of these puts it in place of `a_mod` or `f_mod`. What is not in force reads NaN.
    modulation_nt = Cpt(Setting, kind="normal")
    modulation_hz = Cpt(Setting, kind="normal")

    def __init__(
        self, opm: OpmSettings, bench: Bench, coils: Coils, check_conditions: Callable[[], None]
    ) -> None:
        super().__init__(name="sensor", clock=bench.clock)
        self._settings = settings = opm.sensor
        self.readout = settings.readout(bench, self.name, coils)
        self._coils, self._check_conditions = coils, check_conditions
        self.species: Species = opm.species
        self.alkali, self.min_peak_v = ALKALIS[opm.species], settings.min_peak_v
        self._recording_under: Modulation | None = None
        self._latest_v, self._zeroed = math.nan, False
        self._modulation = {
            "a_mod": float(np.clip(0.5, *settings.a_mod_limits)),
            "f_mod": float(np.clip(1.0, *settings.f_mod_limits)),
        }
        self.resting = {}
        self.photodiode_v.bind(lambda: self._latest_v)
        for key, limits in settings.modulation_limits.items():
            self._control_modulation(key, limits)
        self._report_those_in_force()
        self.sweep = Procedure(self.name, self.clock, partial(self._checked, self._sweep))
        self.record = Procedure(self.name, self.clock, partial(self._checked, self._record))
        self.rest = Procedure(self.name, self.clock, lambda _: self._rest())
        self._stop_acquiring()  # After a crash, the output still holds its last sample.

    def modulation_for(self, hwhm_nt: float) -> Modulation:
        """The modulation that the present settings ask for at this width."""
        given, scale = self._modulation, self._settings.peak_per_amplitude
        a_mod, f_mod = (given.get(factor, math.nan) for factor in IN_PLACE_OF)
        peak_nt, freq_hz = modulation_for(hwhm_nt, a_mod, f_mod, scale, self.species)
        return Modulation(given.get("modulation_nt", peak_nt), given.get("modulation_hz", freq_hz))

    def beyond_limits(self, modulation: Modulation) -> str:
        """Why the rig may not play this; empty if it may."""
        peak_nt = abs(modulation.peak_nt) + abs(modulation.tone_nt) * len(modulation.tones_hz)
        least_nt, most_nt = self.readout.range_nt
        limit_nt = min(self.modulation_nt.limits[1], most_nt)
        if 0 < peak_nt < least_nt:
            return (
                f"{self.name}: a modulation of {peak_nt:.4g} nT is below the {least_nt:.4g} nT of "
                "the lock-in's smallest sine: put a resistor in series, and lower `nt_per_v`"
            )
        low_hz, high_hz = MODULATION_LIMITS_HZ
        if peak_nt <= limit_nt and low_hz <= modulation.freq_hz <= high_hz:
            return ""
        return (
            f"{self.name}: a modulation of {peak_nt:.4g} nT at {modulation.freq_hz:.4g} Hz is "
            f"outside the rig's limits, {limit_nt:g} nT and {low_hz:g} to {high_hz:g} Hz"
        )

    def trigger(self) -> StatusBase:  # pyright: ignore[reportIncompatibleMethodOverride]
        def work() -> None:
            here_nt = self._coils.field()[None]
            _, columns = self._sweep(here_nt, NO_MODULATION, math.inf)
            self._latest_v = float(columns["photodiode_volts"][0])
            self.photodiode_v.announce()

        return self.start(work)

    def keep(self) -> None:
        """Make the present modulation the one to come back to."""
        self.resting = dict(self._modulation)

    def pause(self) -> None:
        super().pause()
        self._stop_acquiring()

    def make_safe(self) -> None:
        self._modulation = self.resting or self._modulation
        self.resting, self._latest_v = {}, math.nan
        self._report_those_in_force()
        self._rest()

    def shut_down(self) -> None:
        attempt_all([self.stop, self.make_safe])  # A sweep is still reading from the tasks.

    def _control_modulation(self, key: str, limits: tuple[float, float]) -> None:
        (rivals,) = (pair for pair in IN_PLACE_OF.items() if key in pair)

        def choose(to: float) -> None:
            others = {name: each for name, each in self._modulation.items() if name not in rivals}
            self._modulation = others | {key: float(to)}
            self._report_those_in_force()

        getattr(self, key).control(lambda: self._modulation.get(key, math.nan), choose, limits)

    def _report_those_in_force(self) -> None:
        if not self.is_staged:  # Within a run, a stream must keep its fields.
            for key in self._settings.modulation_limits:
                getattr(self, key).kind = "normal" if key in self._modulation else "omitted"

    def _checked(self, measure: Callable[..., Outcome], request: tuple[Any, ...]) -> Outcome:
        """Measure, again after an overrun, and trust it only if light and heat have held."""
        try:
            outcome = measure(*request)
        except InstrumentError:
            self._stop_acquiring()
            outcome = measure(*request)
        self._check_conditions()
        return outcome

    def _acquire(self, modulation: Modulation) -> None:
        if reason := self.beyond_limits(modulation):
            raise LimitError(reason)
        self._stop_acquiring()
        with self.turning_on(self._stop_acquiring):
            try:
                self.readout.start(modulation)
            finally:  # Afterwards, since the lab's closing may have stopped it meanwhile.
                self._zeroed = False

    def _stop_acquiring(self) -> None:
        self._recording_under = None
        if not self._zeroed:  # Also if the last attempt failed for a loose cable.
            self.readout.stop()
        self._zeroed = True

    def _rest(self) -> None:
        attempt_all([self._stop_acquiring, self.readout.forget])

    def _sweep(
        self, fields_nt: Floats, modulation: Modulation, hwhm_nt: float
    ) -> tuple[list[float], Columns]:
        asked_nt, rows, time_s = self._coils.field(), [], []
        row = dict(zip(FIELD_COLUMNS, asked_nt, strict=True))  # As the coils applied it.
        self._acquire(modulation)
        try:
            self.clock.sleep(self._coils.settle_s)  # For the modulation, if no coil moves.
            for field_nt in fields_nt:
                for index in np.flatnonzero(field_nt != asked_nt):
                    self._coils.axes[index].put(field_nt[index])
                    row[FIELD_COLUMNS[index]] = self._coils.axes[index].get()
                asked_nt = field_nt
                self.clock.sleep(self.alkali.settling_s(hwhm_nt) - self._coils.settle_s)
                rows.append(row | self.readout.point())
                time_s.append(self.clock.now_s())
        finally:
            self._stop_acquiring()
        columns = {key: np.hstack([row[key] for row in rows]) for key in rows[0]}
        if (played := self.readout.played).peak_nt:
            columns |= {"modulation_nt": played.peak_nt, "modulation_hz": played.freq_hz}
        return time_s, columns

    def _record(
        self,
        field_nt: Floats,
        modulation: Modulation,
        hwhm_nt: float,
        feedback: Feedback | None = None,
    ) -> Block:
        if self._recording_under != modulation:
            self._stop_acquiring()
            if not feedback:
                self._coils.apply(field_nt)
            self._acquire(modulation)
            self.clock.sleep(self.alkali.settling_s(hwhm_nt))
            self._recording_under = modulation
        return self.readout.next_block(feedback)
