"""Whether a map holds anything, how much of it a model explains, and how finely it resolves."""

from typing import cast

import numpy as np
from scipy import ndimage

from .background import Background
from .field_map import FieldMap
from .stripes import spread

# White noise reaches this many σ somewhere in one map in a thousand of a million pixels.
SIGNIFICANT = 6.5
# Real vector maps have shown 0.82 to 0.95. Turned or mirrored ones give about 0 or -1.
# Bridging a gap flattens whichever component peaks there.
IN_PLANE_FACTOR, IN_PLANE_FACTOR_WITH_GAPS = 1.4, 2.2
# An axis with less than this along z is nearly blind to sources that run along it.
LEAST_UPRIGHT = 0.15
# Offsets between rows of this share of the map's range about double a current's error if they stay
# in. Those that are fitted may from this share hide a whole source that runs along the rows.
MOST_STRIPES_LEFT, MOST_STRIPES = 0.025, 0.125
# Normal values have 3, stripes and mazes of domains less, and edges more.
NORMAL_KURTOSIS = (2.3, 4.0)


def objection_to_map(
    field: FieldMap, noise_ut: float, width_um: float, inverts: bool = True
) -> str:
    """Why nothing can be learnt from a map whose sources have about this scale, or nothing."""
    if not holds_a_source(field, noise_ut, width_um):
        return "nothing in the map stands clear of the noise and a smooth background"
    span_ut = np.ptp(field.despiked_ut - field.level_ut)
    stripes_ut = max(field.stripes_left_ut / MOST_STRIPES_LEFT, field.stripes_ut / MOST_STRIPES)
    if inverts and stripes_ut > span_ut:
        return "rows or columns have offsets that cannot be told from a source running along them"
    if inverts and np.abs(field.axes[:, 2]).max() < LEAST_UPRIGHT:
        return "the axis lies in the plane, so a source that runs along it has no field"
    return objection_to_components(field)


def objection_to_components(field: FieldMap) -> str:
    """Why a vector's components cannot be those of sources beneath the sensors, or nothing."""
    ratio = in_plane_ratio(field)
    most = IN_PLANE_FACTOR if field.measured.all() else IN_PLANE_FACTOR_WITH_GAPS
    if ratio < 1 / most or ratio > most:
        return (
            f"Bx and By are {ratio:.2f} of what Bz implies: check that columns are +x, rows are "
            "+y, and the sensors lie above the sample"
        )
    return ""


def structure_ut(field: FieldMap, values_ut: np.ndarray, width_um: float) -> float:
    """The size of what maps hold on this scale and above, beyond their white noise."""
    values_ut = np.where(field.measured, values_ut, 0)
    smooth_ut, gain = field.smoothed(values_ut, max(width_um, *field.pixel_um))
    power, white = (np.mean(each[:, field.measured] ** 2) for each in (smooth_ut, values_ut))
    return float(np.sqrt(max(power - gain**2 * white, 0)))


def explained(field: FieldMap, residual_ut: np.ndarray, width_um: float) -> float:
    """One less the residual's structure over the map's, offsets and slopes aside."""
    whole_ut = structure_ut(field, field.flattened(field.filled_ut), width_um)
    return max(1 - structure_ut(field, residual_ut, width_um) / whole_ut, 0.0) if whole_ut else 0.0


def holds_a_source(field: FieldMap, noise_ut: float, width_um: float) -> bool:
    """Whether anything on this scale, or four times it, stands clear of the noise."""
    wild_ut = field.filled_ut - field.despiked_ut
    tamed_ut = field.despiked_ut + np.where(np.abs(wild_ut) < 4 * noise_ut, wild_ut, 0)
    plain_ut = field.flattened(tamed_ut - field.level_ut, 3)
    for width in (width_um, 4 * width_um):
        smooth_ut, gain = field.smoothed(plain_ut, width)
        if np.abs(smooth_ut).max() > SIGNIFICANT * gain * noise_ut + 2 * field.stripes_ut:
            return True
    return False


def is_like_noise(field: FieldMap, width_um: float) -> bool:
    """Whether a map is many blobs of normally distributed heights, as filtered noise is."""
    plain_ut = field.flattened(field.filled_ut)
    for width in max(width_um, *field.pixel_um) * np.array([1, 3]):
        band_ut = field.smoothed(plain_ut, width)[0] - field.smoothed(plain_ut, 2 * width)[0]
        scores = np.where(field.measured, band_ut[-1], 0) / (band_ut[-1, field.measured].std() or 1)
        kurtosis = np.mean(scores[field.measured] ** 4)
        if not NORMAL_KURTOSIS[0] < kurtosis < NORMAL_KURTOSIS[1] or np.abs(scores).max() > 5.5:
            return False
        if sum(np.max(cast(tuple, ndimage.label(each > 1))[0]) for each in (scores, -scores)) < 8:
            return False
    return True


def effective_noise_ut(field: FieldMap, residual_ut: np.ndarray, width_um: float) -> float:
    """The white noise that is as strong as the map's, or as a residual is on this scale."""
    smooth_ut, gain = field.smoothed(residual_ut, width_um)
    by_pixel, by_scale = (spread(each[:, field.measured]) for each in (residual_ut, smooth_ut))
    return max(by_pixel, by_scale / gain, field.noise_ut)


def scales_um(field: FieldMap, fitted_ut: np.ndarray, noise_ut: float) -> tuple[float, np.ndarray]:
    """Half the shortest wavelength at which a fitted field is still stronger than the noise.

    Also the depths at which the sharp edges of a current and of a magnet would blur as much.
    """
    waves, step = field.waves(1), 2 * np.pi / field.side_um
    power = waves.tapered_power(fitted_ut - Background(field.measured, 1).of(fitted_ut))
    rings = np.rint(waves.k / step).astype(int).ravel()
    means = np.bincount(rings, power.ravel()) / np.maximum(np.bincount(rings), 1)
    last = max([1, *np.flatnonzero(means * field.measured.mean() > noise_ut**2)])
    # Edges give a power of k⁻³ or k⁻¹, which a depth d multiplies by exp(-2kd).
    fine = np.arange(last // 4 + 1, last + 1)
    logs = np.log(means[fine, None] + 1e-300) + np.outer(np.log(fine), (3, 1))
    depths_um = np.polyfit(-2 * step * fine, logs, 1)[0] if len(fine) > 3 else np.full(2, np.nan)
    return max(float(np.pi / (step * last)), *field.pixel_um), depths_um


def in_plane_ratio(field: FieldMap) -> float:
    """The slopes of Bx and By over those that Bz implies; NaN for a single projection."""
    if len(field.axes) < 3:
        return np.nan
    waves, width_um = field.waves(0.5), max(field.standoff_um or 0, 2 * max(field.pixel_um))
    band = waves.k * np.exp(-((waves.k * width_um) ** 2) / 2)
    spectra = band * waves.of(waves.extended(field.flattened(field.filled_ut)))
    seen, implied = waves.maps([spectra[:2], waves.along(field.axes[:2]) * spectra[2]])[waves.view]
    # Beside the view's edges and wide gaps, Bz implies little.
    is_sound = np.pad(field.gap_um < width_um, 1)
    clear_um = np.asarray(ndimage.distance_transform_edt(is_sound, field.pixel_um[::-1]))
    used = clear_um[1:-1, 1:-1] > min(4 * width_um, field.side_um / 8)
    # Noise in Bz would pass for a field that Bx and By lack.
    noise = field.noise_ut**2 * np.mean(band**2) * used.sum()
    signal = np.sum(implied[:, used] ** 2) - noise
    is_clear = signal > max(2 * noise, np.sum(implied**2) / 3)
    return float(np.sum((seen * implied)[:, used]) / signal) if is_clear else np.nan
