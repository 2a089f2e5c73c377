"""Tuning the OPM as Dawson et al. (2023) do: five settings, for the slope or the noise floor."""

import math
from typing import Any

from bluesky.utils import MsgGenerator

from ...devices.opm import OpmRig
from ...models import opm as models
from ...models.opm.modulation import IN_PLACE_OF, modulation_for
from ...models.optimise.space import Point
from ..declaring.run import Run
from ..opm.nulling import find_null, present_null
from ..opm.sensitivity import BAND_HZ, analyse_noise, check_record, measure_noise, measure_slope
from ..opm.sweeps import settle
from ..stubs.moving import move
from .cost import Cost, Score, Tunables, score

# The paper's Table 1, after the temperature, whose range is the species'.
BOUNDS = {
    "power_mw": (0.5, 6.0),
    "detuning_ghz": (-20.0, 20.0),
    "a_mod": (0.2, 1.5),
    "f_mod": (0.2, 1.5),
}
EXTRAS = (
    "slope_mv_per_nt",
    "slope_error_mv_per_nt",
    "ft_per_rthz",
    "error_ft_per_rthz",
    "hwhm_nt",
    "bandwidth_hz",
)
# The paper's four schemes: the cost, and how many of the parameters are tuned.
SCHEMES = {1: ("c1", 3), 2: ("c1", 5), 3: ("c2", 3), 4: ("c2", 5)}
SCHEME_DEFAULTS = {"a_mod": 0.5, "f_mod": 1.0}
# The noise record when the floor is the cost (3.5 % error), and when it is only noted.
RECORD_S, GLANCE_S = 20.0, 3.0
# Roughly what the laser's move, the null and the slope take.
OVERHEAD_S = 5.0


def opm_tunables(opm: OpmRig, duration_s: float | None, parameters: Any, band_hz: Any) -> Tunables:
    """The settings that are fitted, within both their usual bounds and the rig's limits."""
    record_s, glance_s = (RECORD_S, GLANCE_S) if duration_s is None else (duration_s, duration_s)
    band_hz = BAND_HZ if band_hz is None else band_hz
    check_record(record_s, band_hz)
    if opm.laser:
        opm.laser.check_emitting()
    names = ["temperature_c", "power_mw", "detuning_ghz", *_modulation_names(opm, parameters)]
    movables = {name: getattr(opm, name) for name in names if hasattr(opm, name)}
    usual, bounds = _usual_bounds(opm), {}
    for name, each in movables.items():
        low, high = max(usual[name][0], each.limits[0]), min(usual[name][1], each.limits[1])
        if low < high:  # Or else the rig is an unusual one, and `optimise` asks for bounds.
            bounds[name] = low, high
    trials = _Trials(opm, band_hz)

    def floor(run: Run, trial: int, to_beat: float | None) -> MsgGenerator[Score]:
        found = yield from trials.measure(run, trial, record_s, to_beat or math.inf)
        return _score(found, "ft_per_rthz")

    def slope(run: Run, trial: int, to_beat: float | None) -> MsgGenerator[Score]:
        found = yield from trials.measure(run, trial, glance_s, math.inf)
        return _score(found, "slope_mv_per_nt")

    def moving_s(current: Point, proposed: Point) -> float:
        if "temperature_c" not in proposed:
            return 0.0
        return opm.settling_s(current["temperature_c"], proposed["temperature_c"])

    costs = {
        "c2": Cost("ft_per_rthz", floor, False, EXTRAS, seconds=OVERHEAD_S + record_s),
        "c1": Cost("slope_mv_per_nt", slope, True, EXTRAS, seconds=OVERHEAD_S + glance_s),
    }
    return Tunables(movables, bounds, costs, tuple(opm.staged_devices), moving_s)


def _usual_bounds(opm: OpmRig) -> dict[str, tuple[float, float]]:
    """In nT and Hz, the modulation's are those of the factors at the width to expect."""
    ends = (
        modulation_for(opm.hwhm_nt, a_mod, f_mod, species=opm.sensor.species)
        for a_mod, f_mod in zip(BOUNDS["a_mod"], BOUNDS["f_mod"], strict=True)
    )
    in_units = dict(zip(IN_PLACE_OF.values(), zip(*ends, strict=True), strict=True))
    return {"temperature_c": opm.sensor.alkali.working_range_c, **BOUNDS, **in_units}


def _modulation_names(opm: OpmRig, parameters: Any) -> list[str]:
    """Of each factor and its rival in nT or Hz, the one to be tuned, or else the one in force."""
    listed, names = parameters if isinstance(parameters, list | tuple) else (), []
    for rivals in IN_PLACE_OF.items():
        tuned = [name for name in rivals if name in listed or getattr(opm, name) in listed]
        if len(tuned) > 1:
            raise ValueError(f"tune {' or '.join(rivals)}, not both: each replaces the other")
        names += tuned or [name for name in rivals if not math.isnan(getattr(opm, name).get())]
    return names


class _Trials:
    """Measures the sensor again and again, each time starting from the last null."""

    def __init__(self, opm: OpmRig, band_hz: Any) -> None:
        self._opm, self._band_hz = opm, band_hz
        self._null: models.FieldNull | None = None

    def measure(
        self, run: Run, trial: int, duration_s: float, give_up_ft_per_rthz: float
    ) -> MsgGenerator[models.Sensitivity]:
        opm, run = self._opm, run.part(trial=trial)
        yield from settle(opm)
        null = yield from find_null(opm, run, self._null or present_null(opm))
        if null.ok:
            self._null = null
        sloped = yield from measure_slope(opm, run, null)
        yield from measure_noise(
            opm, run, sloped, duration_s, self._band_hz, give_up_ft_per_rthz=give_up_ft_per_rthz
        )
        yield from move((opm.sensor.rest, None))
        return analyse_noise(run.streams, opm.sensor.min_peak_v, band_hz=self._band_hz)


def _score(found: models.Sensitivity, cost: str) -> Score:
    values = found.figures()
    extras = {name: values[name] for name in EXTRAS}
    extras["slope_mv_per_nt_uncertainty"] = found.line.slope_error_mv_per_nt
    extras["ft_per_rthz_uncertainty"] = found.noise.error_ft_per_rthz
    return extras | score(getattr(found, cost), extras[f"{cost}_uncertainty"], found.reason)
