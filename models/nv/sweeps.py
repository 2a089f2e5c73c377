"""From the raw points of repeated sweeps to their lines, and the field if they fix one."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from numpy.typing import ArrayLike

from .. import nv
from ..results import HIDDEN, Quantity
from ..spectrum import SpectrumFit, fit_spectrum
from .blank import blank_estimate
from .few_lines import AxisEstimate, estimate_axis
from .fitting.points import check_axis
from .hamiltonian import D_MHZ
from .motion import held_still
from .result import FieldEstimate
from .seen_lines import resonances_seen

if TYPE_CHECKING:
    from .calibration import Calibration
    from .field_range import FieldRange

_SLIP_LAGS = (-4, -2, -1, 1, 2, 4)
_SLIP_SIGMAS = 4.5
# With nothing known beforehand, fewer resonances could be those of one axis or of one NV centre.
_RESONANCES_FOR_A_FIELD = 3
# A field that fits this much better than the free lines has lines that they missed.
_UNSEEN_LINES_CHI2 = 12


@dataclass(frozen=True, eq=False)
class RasterResult(FieldEstimate):
    """A sweep's `FieldEstimate`, with its `lines` and `axis`. Each of the three has its own `ok`.

    Attributes
    ----------
    lines
        The resonances, fitted freely.
    axis
        What one or two lines say of the field along their axis.
    slip_points
        By how many points the rising sweeps lie above the falling ones.
    """

    reason: Annotated[str, Quantity("no field")]
    lines: SpectrumFit = field(kw_only=True)
    axis: AxisEstimate = field(kw_only=True)
    slip_points: Annotated[int, HIDDEN] = field(default=0, kw_only=True)

    def summary(self) -> str:
        """One line: the field, or else the lines, or else why there is neither."""
        if self.ok or not self.lines.ok:
            return super().summary()
        meaning = self.axis.summary() if self.axis.ok else f"no vector field: {self.reason}"
        return f"{self.lines.summary()}; {meaning}"


def raster_result(
    estimate: FieldEstimate,
    lines: SpectrumFit,
    swept_mhz: ArrayLike,
    calibration: "Calibration | None" = None,
    bias_mt: ArrayLike | None = None,
) -> RasterResult:
    """Join the two fits of one sweep, and read the lines as one axis's if there is no vector."""
    axis = AxisEstimate(False, "the whole vector is known")
    if not estimate.ok:
        axis = estimate_axis(lines, swept_mhz, calibration.d_mhz if calibration else D_MHZ, bias_mt)
    return RasterResult(**vars(estimate) | {"lines": lines, "axis": axis})


def average_points(freq_mhz: ArrayLike, signal: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Each distinct frequency, in rising order, and the mean signal there. NaN is left out."""
    freq, values = np.ravel(freq_mhz).astype(float), np.ravel(signal).astype(float)
    measured = np.isfinite(freq) & np.isfinite(values)
    distinct, which = np.unique(freq[measured].round(6), return_inverse=True)
    return distinct, np.bincount(which, values[measured]) / np.bincount(which)


def slip_points(freq_mhz: ArrayLike, signal: ArrayLike, direction: ArrayLike) -> int:
    """By how many points the rising sweeps lie above the falling ones; 0 when they agree.

    The arrays have an entry for each point, and `direction` is +1, -1, or 0 for neither.
    """
    freq, values, direction = np.asarray(freq_mhz), np.asarray(signal), np.asarray(direction)
    (up_mhz, up), (down_mhz, down) = (
        average_points(freq[direction == sign], values[direction == sign]) for sign in (1, -1)
    )
    shared, in_up, in_down = np.intersect1d(up_mhz.round(3), down_mhz.round(3), return_indices=True)
    if len(shared) < 3 * max(_SLIP_LAGS):
        return 0

    def mismatch(lag: int) -> float:
        # A drifting laser tilts the two directions apart, so a straight line is taken out.
        gap = (up[in_up] - np.roll(down[in_down], lag))[abs(lag) : len(shared) - abs(lag)]
        index = np.arange(len(gap))
        return float(np.var(gap - np.polyval(np.polyfit(index, gap, 1), index)))

    best = min(_SLIP_LAGS, key=mismatch)
    # With noise alone, the logarithm of a ratio of two such variances scatters by 2/√n.
    return (
        best if mismatch(0) > mismatch(best) * np.exp(_SLIP_SIGMAS * 2 / len(shared) ** 0.5) else 0
    )


def analyse_raster(
    freq_mhz: ArrayLike,
    signal: ArrayLike,
    direction: ArrayLike | None = None,
    *,
    calibration: "Calibration | None" = None,
    field_range: "FieldRange | None" = None,
    bias_mt: ArrayLike | None = None,
    network: Any = None,
    lines: int | None = None,
) -> RasterResult:
    """Average repeated sweeps, fit their lines freely, and find the field if they fix one.

    Parameters
    ----------
    freq_mhz, signal
        One entry for each measured point; repeats of a frequency are averaged.
    direction
        For each point, +1 in a rising sweep, -1 in a falling one, and otherwise 0. If rising and
        falling sweeps have slipped apart, neither the field nor the lines are ok. With it, the
        points are taken to be in the order measured, and lines that moved meanwhile are not ok.
    calibration, field_range, bias_mt
        As for `estimate_field`.
    network
        A trained network, to use in place of `estimate_field`.
    lines
        The number of free lines, if it is not to be found from the data.

    Returns
    -------
    RasterResult
        A `FieldEstimate`, whose `ok` means a trusted field, with the free fit as `lines`
        and the projection, or D and E, as `axis`.
    """
    points = average_points(freq_mhz, signal)
    free = partial(fit_spectrum, np.round(np.ravel(freq_mhz), 6), np.ravel(signal))
    fit = free(lines)
    known = {"calibration": calibration, "field_range": field_range, "bias_mt": bias_mt}
    informed = any(each is not None for each in (field_range, bias_mt, network))
    estimate = _field(*points, fit, partial((network or nv).estimate_field, **known), informed)
    if estimate.ok and len(fit.centres_mhz) and not (fit.ok or lines):
        # The field settles how many lines there are, where they alone left that in doubt.
        counted = free(resonances_seen(estimate, points[0]) or None)
        fit = counted if counted.ok and not _disagreement(counted, estimate, True) else fit
    if lag := 0 if direction is None else slip_points(freq_mhz, signal, direction):
        reason = (
            f"rising and falling sweeps disagree by {abs(lag)} points, which is trigger slip: "
            "check `first_pulse` and `settle_s` in the rig file"
        )
        estimate = replace(estimate, ok=False, reason=reason)
        fit = replace(fit, ok=False, reason=reason)
    if direction is not None and np.size(signal) > len(points[0]):
        in_order = np.array([np.ravel(each) for each in (freq_mhz, signal, direction)], float)
        estimate, fit = held_still(estimate, in_order), held_still(fit, in_order)
    return replace(raster_result(estimate, fit, points[0], calibration, bias_mt), slip_points=lag)


def _field(
    freq_mhz: np.ndarray,
    signal: np.ndarray,
    fit: SpectrumFit,
    estimator: Callable[[np.ndarray, np.ndarray], FieldEstimate],
    informed: bool,
) -> FieldEstimate:
    """The Hamiltonian's fit, which stands unless free lines fit as well and contradict it."""
    try:
        check_axis(freq_mhz)
    except ValueError as refusal:
        return replace(blank_estimate(), reason=str(refusal))
    estimate = estimator(freq_mhz, signal)
    if not fit.ok:
        return estimate
    count = len(fit.centres_mhz)
    too_few = f"too few resonances ({count}) are seen to fix a vector field"
    too_few *= count < _RESONANCES_FOR_A_FIELD - informed
    if not estimate.ok:
        return replace(estimate, reason=too_few or estimate.reason)
    misses = signal - [estimate.spectrum(freq_mhz), fit.curve(freq_mhz)]
    misfit, free_misfit = np.sum(misses**2, axis=1, where=~np.isin(freq_mhz, fit.spikes_mhz))
    # The Hamiltonian knows where to look, so it sees lines too weak or narrow for a free fit.
    if misfit < free_misfit - _UNSEEN_LINES_CHI2 * estimate.noise**2:
        return estimate
    reason = too_few or _disagreement(fit, estimate, informed)
    return replace(estimate, ok=not reason, reason=reason)


def _disagreement(fit: SpectrumFit, estimate: FieldEstimate, informed: bool) -> str:
    """How the field's eight lines differ from those seen, or an empty string."""
    offsets_mhz = estimate.centres_mhz - fit.centres_mhz[:, None]
    within = np.abs(offsets_mhz) < 0.6 * fit.fwhm_mhz[:, None] + 3 * fit.centre_errors_mhz[:, None]
    for index, near in enumerate(within):
        centre_mhz, found_mhz = fit.centres_mhz[index], offsets_mhz[index, near]
        slack_mhz = 0.25 * fit.fwhm_mhz[index] + 4 * fit.centre_errors_mhz[index]
        # A blend of several lines lies somewhere between them.
        if not near.any() or found_mhz.min() > slack_mhz or found_mhz.max() < -slack_mhz:
            return f"the best field does not explain the line at {centre_mhz:.1f} MHz"
        # Four lines leave nothing over to check a field that rests on the shapes of blends.
        if not informed and len(within) <= 4 and np.ptp(found_mhz) > slack_mhz:
            return f"the best field splits the line at {centre_mhz:.1f} MHz, which is not resolved"
    return ""
