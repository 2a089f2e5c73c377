"""Turn a posterior into the estimate that users see."""

import math

import numpy as np

from .calibration import Calibration
from .field_range import RANGE_SLACK_MT, FieldRange
from .hamiltonian import AXES, D_MHZ, D_MHZ_PER_K
from .refining.fit import Fit
from .refining.model import (
    BASELINE,
    DRIFT,
    GROUPS,
    HEIGHTS,
    STRAIN,
    WIDTHS,
    D,
    drift_scales,
    lorentz_share,
    per_line,
)
from .refining.posterior import Posterior
from .refining.priors import GROUP_OF
from .refining.verdict import objection
from .result import FieldEstimate
from .symmetry import axis_order, choose_image


def report(
    posterior: Posterior,
    calibration: Calibration | None,
    field_range: FieldRange | None,
    bias_mt: np.ndarray | None,
    informed: bool,
) -> FieldEstimate:
    """The estimate in the signal's own unit; ``informed`` says that the field was roughly known."""
    fit, mean = posterior.typical, posterior.values
    model, values, order = fit.model, fit.values, np.argsort(fit.centres_mhz)
    error_mt = math.sqrt(posterior.covariance.diagonal()[:D].max())
    operation, symmetry = choose_image(mean[:D], field_range, bias_mt, error_mt)
    field_mt = operation @ mean[:D]
    covariance = operation @ posterior.covariance[:D, :D] @ operation.T
    reason = objection(posterior, informed)
    if field_range is not None and not reason:
        outside_mt = field_range.distance_mt(field_mt)
        if outside_mt > RANGE_SLACK_MT + 3 * math.sqrt(covariance.trace()):
            reason = f"the field lies {outside_mt:.2g} mT outside the given range"
    by_axis = axis_order(operation) @ AXES
    strain_variances = np.diag(by_axis @ posterior.covariance[STRAIN:, STRAIN:] @ by_axis.T)
    level, slope, curvature = _baseline_about_d(fit)
    warming_k, warming_error_k = _temperature_change_k(posterior, calibration)
    drift = np.zeros(GROUPS["drift"])
    drift[: model.size - DRIFT] = values[DRIFT:] * drift_scales(model.size - DRIFT)
    return FieldEstimate(
        ok=not reason,
        reason=reason,
        field_mt=field_mt,
        field_covariance_mt2=covariance,
        symmetry=symmetry,
        d_mhz=float(mean[D]),
        d_error_mhz=math.sqrt(posterior.covariance[D, D]),
        centres_mhz=posterior.centres_mhz,
        centre_errors_mhz=posterior.errors_mhz,
        contrasts=model.scale * per_line(values, HEIGHTS)[order],
        hwhm_mhz=fit.hwhm_mhz,
        fwhm_error_mhz=2 * fit.hwhm_mhz * math.sqrt(fit.inflation * fit.covariance[WIDTHS, WIDTHS]),
        lorentz_share=lorentz_share(values),
        hyperfine=model.hyperfine,
        baseline=level,
        slope_per_mhz=slope,
        curvature_per_mhz2=curvature,
        noise=abs(float(model.scale)) * math.sqrt(fit.noise_variance),
        width_ratios=per_line(values, WIDTHS)[order] / fit.hwhm_mhz,
        strain_mhz=by_axis @ mean[STRAIN:],
        strain_errors_mhz=np.sqrt(strain_variances),
        derivative=model.derivative,
        temperature_change_k=warming_k,
        temperature_change_error_k=warming_error_k,
        drift=model.scale * drift,
        swept_mhz=model.points.freq_mhz[[0, -1]],
    )


def _temperature_change_k(
    posterior: Posterior, calibration: Calibration | None
) -> tuple[float, float]:
    """The change since the calibration, and its error, from what the spectrum alone says of D."""
    if calibration is None:
        return math.nan, math.nan
    fit = posterior.best
    # The prior on D has drawn the fit towards no change, by this factor.
    shrunk = max(1 - fit.covariance[D, D] / fit.variances[GROUP_OF[D]], 1e-6)
    d_mhz = fit.prior.mean[D] + (posterior.values[D] - fit.prior.mean[D]) / shrunk
    change_mhz = float(d_mhz - calibration.d_mhz - sum(calibration.strain_mhz) / 4)
    variance, known_mhz = posterior.covariance[D, D] / shrunk, calibration.d_error_mhz
    variance += (calibration.d_spread_mhz if known_mhz is None else known_mhz) ** 2
    return change_mhz / D_MHZ_PER_K, math.sqrt(variance) / -D_MHZ_PER_K


def _baseline_about_d(fit: Fit) -> tuple[float, float, float]:
    """The baseline's coefficients in powers of the detuning from D_MHZ, in the signal's unit."""
    first, last = fit.model.points.freq_mhz[[0, -1]]
    per_mhz = 2 / (last - first)
    ramp = (D_MHZ - first) * per_mhz - 1
    level, slope, curvature = fit.model.scale * fit.values[BASELINE:DRIFT]
    return (
        float(fit.model.offset + level + ramp * (slope + ramp * curvature)),
        float((slope + 2 * ramp * curvature) * per_mhz),
        float(curvature * per_mhz**2),
    )
