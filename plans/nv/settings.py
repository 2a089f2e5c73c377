"""What the NV plans note of how they measure, so that their analysis can be repeated."""

from typing import Any

import numpy as np

from ...devices.nv import NvRig
from ...models.nv.knowledge import prior_knowledge
from ...models.nv.orientation import rotation_to_lab
from .frequencies import frequency_windows

# The frequencies to choose from are spread evenly over the windows: 0.36 MHz apart by default.
CHOICES = 2001
# Starting and ending a list takes about 13 ms. A search's lists last about this long, since its
# points are worth less the earlier they are chosen, and are stepped if each takes half as long.
SEARCH_LIST_S = 0.035
_LEARNT_LIST_TIMES = 3  # As long, on a source that has to learn each one.


def known_to(
    nv: NvRig, calibration: Any, field_range: Any, bias_mt: Any, for_maps: bool = False
) -> dict[str, Any]:
    """What a plan was told beforehand, or else what the rig knows; and the laboratory's frame.

    A plan's `bias_mt` is the whole field. The rig's is that with the coils at zero.
    """
    given = {"calibration": calibration, "field_range": field_range, "bias_mt": bias_mt}
    known = prior_knowledge({k: getattr(nv, k) if v is None else v for k, v in given.items()})
    orientation = nv.orientation
    if orientation is None and for_maps and nv.camera and known["bias_mt"] is not None:
        orientation = nv.camera.orientation
    rotation = None if orientation is None else rotation_to_lab(orientation)
    learnt = nv.coil_calibration
    matrix = learnt.matrix if learnt else np.eye(3)
    if nv.coils and bias_mt is None and nv.bias_mt is not None:
        applied_mt = matrix @ nv.coils.field()
        applied_mt = applied_mt if rotation is None else rotation.T @ applied_mt
        known["bias_mt"] = tuple(np.add(nv.bias_mt, applied_mt).tolist())
    return known | {
        "orientation": rotation,
        "orientation_error_deg": learnt.orientation_error_deg if learnt else None,
        "coil_matrix": matrix if nv.coils and nv.coil_step_mt else None,
    }


def odmr_settings(
    nv: NvRig, freq_mhz: np.ndarray, dwell_s: float | None, power_dbm: float | None = None
) -> dict[str, Any]:
    """The detector, its checked exposure, the power, and the frequencies that may be played."""
    dwell_s = nv.detector.checked_exposure_s(dwell_s)
    used = {
        "dwell_s": dwell_s,
        "power_dbm": nv.source.power_dbm.get() if power_dbm is None else power_dbm,
    }
    return {"detectors": [nv.detector.name], "freq_mhz": freq_mhz, **used}


def search_settings(
    nv: NvRig, windows_mhz: Any, dwell_s: float | None, seed: int | None
) -> dict[str, Any]:
    """The same for a plan that chooses its own frequencies, with the seed of its choices."""
    if seed is None:
        seed = int(np.random.default_rng().integers(2**32))
    elif not 0 <= seed < 2**53:
        raise ValueError(f"seed must be a whole number that is not negative, not {seed!r}")
    freq_mhz = np.concatenate(frequency_windows(nv, CHOICES, windows_mhz, None, 1))
    return odmr_settings(nv, freq_mhz, dwell_s) | {"seed": seed, "derivative": bool(nv.source.fm)}


def search_arguments(settings: dict[str, Any]) -> dict[str, Any]:
    """The keywords that a run's search or tracker is made with."""
    given = {key: settings[key] for key in ("freq_mhz", "seed", "derivative") if key in settings}
    return given | prior_knowledge(settings)


def seconds_per_point(nv: NvRig, dwell_s: float | None, reference: bool) -> float:
    """The exposure and settling of one point, without the instruments' delays."""
    return (nv.detector.checked_exposure_s(dwell_s) + nv.source.settle_s) * (2 if reference else 1)


def points_in_a_search_list(nv: NvRig, dwell_s: float | None, reference: bool) -> int:
    """How many points a search should choose at once; none if they are better stepped."""
    points = SEARCH_LIST_S / seconds_per_point(nv, dwell_s, reference)
    dwell_s = nv.detector.checked_exposure_s(dwell_s)
    if points < 2 or not nv.sweeper.times_any_order(dwell_s, reference):
        return 0
    if nv.source.lists and nv.source.lists.learns:
        points *= _LEARNT_LIST_TIMES
    return 8 * int(np.clip(round(points / 8), 1, 4))
