"""What is expected of each group of parameters, and how firmly.

A group's parameters scatter about their means with one spread, which is learnt from the spectrum.
So an even diamond is fitted as even, and loses nothing to the freedom that an uneven one needs.
"""

import math
from typing import NamedTuple

import numpy as np

from ..calibration import Calibration
from ..fitting import priors as search
from ..fitting.problem import KNOWN_NOISE_POINTS
from ..hamiltonian import AXES, D_MHZ
from .model import (
    GROUPS,
    HEIGHTS,
    SHARE,
    STRAIN,
    WIDTHS,
    D,
    Model,
    from_lorentz_share,
    from_per_line,
)

# The usual spread of each group, and how many observations that expectation is worth. They are set
# by benchmarks/estimator.py: any smaller fails uneven diamonds, and any larger costs even ones.
SPREADS = {
    "field": (100.0, 1e6),
    "d": (1.5, 2.0),
    "strain": (0.12, 1.5),
    "transverse_strain": (0.002, 0.25),
    "height": (1.0, 6.0),
    "axis_heights": (0.25, 4.0),
    "height_tilt": (0.08, 3.0),
    "line_heights": (0.04, 3.0),
    "width": (0.4, 2.0),
    "axis_widths": (0.025, 1.0),
    "width_tilt": (0.015, 1.0),
    "line_widths": (0.01, 1.0),
    "share": (0.35, 10.0),
    "level": (1.0, 6.0),
    "slope": (search.SLOPE_SPREAD, 2.0),
    "curvature": (search.CURVATURE_SPREAD, 2.0),
    "drift": (0.005, 0.5),
}
# A spread that starts small keeps its parameters small, and so would never grow.
STARTING_SPREADS = {"strain": 0.5, "axis_widths": 0.1, "line_widths": 0.04, "drift": 0.02}
STARTING_VARIANCES = np.array([STARTING_SPREADS.get(name, 0) ** 2 for name in GROUPS])
_SATURATED = {"strain": 0.35, "axis_heights": 0.5, "axis_widths": 0.07, "line_widths": 0.03}
SATURATED_VARIANCES = np.array([_SATURATED.get(name, 0) ** 2 for name in GROUPS])
GROUP_OF = np.repeat(np.arange(len(GROUPS)), list(GROUPS.values()))
IS_FIRST = np.diff(GROUP_OF, prepend=-1)
# The field's spread must not pull on it, but a usual field, with its 48 images, is within 4 mT.
FIELD_DISCOUNT = 2 * math.log(SPREADS["field"][0] / 4)
STALE_COST = -2 * math.log(0.15)
USUAL_HWHM_MHZ, USUAL_SHARE = 5.0, from_lorentz_share(0.7)


class Prior(NamedTuple):
    """A mean for each parameter; a variance, and its worth, for each group and for the noise."""

    mean: np.ndarray
    variances: np.ndarray
    worths: np.ndarray
    noise_variance: float
    noise_points: float
    cost: float
    #: Whether the level, the height and the noise were all known beforehand.
    is_calibrated: bool = False
    dark_cost: float = 0.0  # the part of `cost` that pays for lines supposed dark


def prior_for(
    model: Model, calibration: Calibration | None, in_its_unit: bool, stale: bool
) -> Prior:
    """The prior for any diamond, or a calibrated one; the signal may be ``in_its_unit`` or not.

    A ``stale`` prior supposes that the calibration that the user gave no longer holds.
    """
    mean, spreads, noise = np.zeros(model.size), dict(SPREADS), (0.0, 0.0)
    mean[D], mean[WIDTHS], mean[SHARE] = D_MHZ, math.log(USUAL_HWHM_MHZ), USUAL_SHARE
    if calibration:
        heights = np.array(calibration.contrasts) / np.mean(calibration.contrasts)
        widths_mhz = calibration.hwhm_mhz * np.array(calibration.width_ratios)
        mean[HEIGHTS:SHARE] = *from_per_line(heights.clip(0.02)), *from_per_line(widths_mhz)
        mean[D], mean[SHARE] = calibration.d_mhz, from_lorentz_share(calibration.lorentz_share)
        mean[D] += sum(calibration.strain_mhz) / 4
        mean[STRAIN : STRAIN + 3] = 0.75 * np.array(calibration.strain_mhz) @ AXES
        spreads |= {
            "d": (calibration.d_spread_mhz, 4.0),
            "axis_heights": (0.8 * calibration.contrast_spread, 3.0),
            "height_tilt": (0.2 * calibration.contrast_spread, 3.0),
            "line_heights": (0.4 * calibration.contrast_spread, 3.0),
            "width": (calibration.hwhm_spread, 4.0),
            "axis_widths": (0.02, 3.0),
            "line_widths": (0.01, 3.0),
            "share": (0.1, 6.0),
            "slope": (search.CALIBRATED_DRIFT_SPREAD, 2.0),
            "curvature": (search.CALIBRATED_DRIFT_SPREAD, 2.0),
        }
    if calibration and in_its_unit:
        level = math.hypot(calibration.baseline_spread, calibration.noise / 3) / abs(model.scale)
        spreads |= {"height": (calibration.contrast_spread, 6.0), "level": (level, 4.0)}
        noise = calibration.noise, 2.0 if stale else search.noise_worth(len(model.signal))
    if model.points.noise is not None:
        noise = model.points.noise, KNOWN_NOISE_POINTS
    usual, worths = np.array(list(spreads.values())).T
    return Prior(
        mean,
        usual**2,
        worths,
        float(noise[0] / model.scale) ** 2,
        float(noise[1]),
        stale * STALE_COST,
        bool(calibration and in_its_unit and not stale),
    )
