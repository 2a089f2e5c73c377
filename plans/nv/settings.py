"""What the NV plans note of how they measure, so that their analysis can be repeated."""

from typing import Any

import numpy as np

from ...devices.nv import NvRig
from ...models.nv.knowledge import prior_knowledge
from ...models.nv.orientation import rotation_to_lab
from ..declaring.arguments import check_count
from .frequencies import frequency_windows

# The frequencies to choose from are spread evenly over the windows: 0.36 MHz apart by default.
CHOICES = 2001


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
    used = {"dwell_s": dwell_s, "power_dbm": power_used(nv, power_dbm)}
    return {"detectors": [nv.detector.name], "freq_mhz": freq_mhz, **used}


def power_used(nv: NvRig, power_dbm: float | None) -> float:
    """The power that was asked for, or else the one that the source is set to."""
    return nv.source.power_dbm.get() if power_dbm is None else power_dbm


def search_settings(
    nv: NvRig, windows_mhz: Any, dwell_s: float | None, seed: int | None, *known: Any
) -> dict[str, Any]:
    """The same for a plan that chooses its own frequencies, with the seed of its choices."""
    seed = int(np.random.default_rng().integers(2**32)) if seed is None else seed
    check_count("seed", seed, 2**53, least=0)
    freq_mhz = np.concatenate(frequency_windows(nv, CHOICES, windows_mhz, None, 1))
    choosing = {"seed": seed, "derivative": bool(nv.source.fm)}
    return odmr_settings(nv, freq_mhz, dwell_s) | choosing | known_to(nv, *known)


def search_arguments(settings: dict[str, Any]) -> dict[str, Any]:
    """The keywords that a run's search or tracker is made with."""
    given = {key: settings[key] for key in ("freq_mhz", "seed", "derivative") if key in settings}
    return given | prior_knowledge(settings)


def seconds_per_point(nv: NvRig, dwell_s: float | None, reference: bool) -> float:
    """The exposure and settling of one point, without the instruments' delays."""
    return (nv.detector.checked_exposure_s(dwell_s) + nv.source.settle_s) * (2 if reference else 1)
