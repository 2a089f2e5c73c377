"""Finding zero field from transmission measured over two or three field components.

With the beam along z and b = B - B0, the atoms lose the fraction
(bx² + by²) / (w² + bx² + by² + bz²) of their polarisation. Transmission falls exponentially
with that loss; `depth` is the exponent, and zero gives the thin cell's plain Lorentzian.
"""

from dataclasses import dataclass, replace
from math import nan
from typing import Annotated, Self

import numpy as np
import scipy
from numpy.typing import ArrayLike

from ..annotations import checks_arguments
from ..fitting import (
    MIN_SIGNIFICANCE,
    NO_RESONANCE,
    Fit,
    best_template,
    finite_columns,
    least_squares,
)
from ..formatting import Result, with_error, with_errors
from ..results import Quantity
from .hanle import fit_hanle_1d

MIN_POINTS = 15
MAX_DEPTH = 30.0


@dataclass(frozen=True)
class HanleMap(Result):
    """The x and z coil fields that cancel the ambient field, from a map over both.

    Attributes
    ----------
    bx0_nt, bz0_nt
        The fields of the x and z coils at the null.
    hwhm_nt
        The half width along x through the null. A field along y widens it.
    """

    bx0_nt: Annotated[float, Quantity("Bx at null")] = nan
    bx0_error_nt: float = nan
    bz0_nt: Annotated[float, Quantity("Bz at null")] = nan
    bz0_error_nt: float = nan
    hwhm_nt: Annotated[float, Quantity("HWHM")] = nan
    ok: bool = False
    reason: str = ""

    def summary(self) -> str:
        """One line, with units."""
        if not self.ok:
            return f"Hanle map not ok: {self.reason}"
        return (
            f"Bx0 {with_error(self.bx0_nt, self.bx0_error_nt)} nT, "
            f"Bz0 {with_error(self.bz0_nt, self.bz0_error_nt)} nT"
        )


@dataclass(frozen=True)
class FieldNull(Result):
    """The three coil fields that cancel the ambient field, and the resonance found there.

    Attributes
    ----------
    bx0_nt, by0_nt, bz0_nt
        The field of each coil at the null.
    hwhm_nt
        The line's actual half width at half height, Γ.
    amplitude_v
        The height of the resonance.
    """

    bx0_nt: Annotated[float, Quantity("Bx at null")] = nan
    bx0_error_nt: float = nan
    by0_nt: Annotated[float, Quantity("By at null")] = nan
    by0_error_nt: float = nan
    bz0_nt: Annotated[float, Quantity("Bz at null")] = nan
    bz0_error_nt: float = nan
    hwhm_nt: Annotated[float, Quantity("HWHM")] = nan
    hwhm_error_nt: float = nan
    amplitude_v: Annotated[float, Quantity("resonance height")] = nan
    ok: bool = False
    reason: str = ""

    @property
    def field_nt(self) -> np.ndarray:
        """The null as (x, y, z)."""
        return np.array([self.bx0_nt, self.by0_nt, self.bz0_nt])

    def at_least(self, peak_v: float) -> Self:
        """This null, flagged if its resonance is smaller than `peak_v`."""
        if not self.ok or abs(self.amplitude_v) >= peak_v:
            return self
        weak = f"no resonance: the peak is only {1e3 * abs(self.amplitude_v):.2g} mV"
        return replace(self, ok=False, reason=weak)

    def summary(self) -> str:
        """One line, with units."""
        if not self.ok:
            return f"no null: {self.reason}"
        errors_nt = self.bx0_error_nt, self.by0_error_nt, self.bz0_error_nt
        return (
            f"null ({with_errors(self.field_nt, errors_nt)}) nT, "
            f"HWHM {with_error(self.hwhm_nt, self.hwhm_error_nt)} nT"
        )


def half_width_ratio(depth: float) -> float:
    """The transmission line's half width over that of the polarisation beneath it."""
    loss = -np.log((1 + np.exp(-depth)) / 2) / depth if abs(depth) > 1e-6 else 0.5
    return float(np.sqrt(loss / (1 - loss)))


@checks_arguments
def fit_hanle_2d(bx_nt: ArrayLike, bz_nt: ArrayLike, volts: ArrayLike) -> HanleMap:
    """Fit a map of transmission (or absorption) over Bx and Bz, with the beam along z.

    Parameters
    ----------
    bx_nt, bz_nt
        The fields at each point. They need not form a grid, and By need not be nulled.
    volts
        The signal there, in the same shape.

    Returns
    -------
    HanleMap
    """
    bx, bz, signal = finite_columns(bx_nt=bx_nt, bz_nt=bz_nt, volts=volts)
    if reason := _unusable(signal, bx, bz):
        return HanleMap(reason=reason)
    (x, z), middle, reach = _scaled(np.array([bx, bz]))
    y = (signal - signal.mean()) / signal.std()

    def model(x0: float, z0: float, across: float, width: float, **signal: float) -> np.ndarray:
        return _transmission(_map_loss(x - x0, z - z0, across, width), **signal)

    start = _map_start(x, z, y)
    fit = least_squares(model, y, start)
    thick = least_squares(model, y, {**fit.values, "depth": 0.5})
    if (thick.residual.var() / fit.residual.var() - 1) * y.size < -9:  # a three-sigma gain
        fit = thick
    ratio = half_width_ratio(_bounded(fit.values.get("depth", 0.0) * (1 - fit.values["across"])))
    reason = _objection(fit, {"x0": x, "z0": z})
    if not reason and np.var(y - fit_hanle_1d(x, y).curve(x)) < fit.residual.var():
        reason = "the signal does not depend on Bz"
    hwhm_nt = reach * abs(fit.values["width"]) * ratio
    return HanleMap(**_null_nt(fit, middle, reach), hwhm_nt=hwhm_nt, ok=not reason, reason=reason)


def fit_null(bx_nt: ArrayLike, by_nt: ArrayLike, bz_nt: ArrayLike, volts: ArrayLike) -> FieldNull:
    """Fit transmission measured at scattered fields that roughly centre on the null."""
    *fields, signal = finite_columns(bx_nt=bx_nt, by_nt=by_nt, bz_nt=bz_nt, volts=volts)
    if reason := _unusable(signal, *fields):
        return FieldNull(reason=reason)
    (x, y, z), middle, reach = _scaled(np.array(fields))
    values = (signal - signal.mean()) / signal.std()

    def loss(x0: float, y0: float, z0: float, width: float) -> np.ndarray:
        transverse = (x - x0) ** 2 + (y - y0) ** 2
        return transverse / (width**2 + transverse + (z - z0) ** 2)

    def model(x0: float, y0: float, z0: float, width: float, **signal: float) -> np.ndarray:
        return _transmission(loss(x0, y0, z0, width), **signal)

    widths = np.geomspace(0.05, 2, 12)
    best, fall, top = best_template(np.array([-loss(0, 0, 0, w) for w in widths]), values)
    start = {"x0": 0, "y0": 0, "z0": 0, "width": widths[best], "top": top, "fall": fall}
    fit = least_squares(model, values, {**start, "depth": 0.5})
    hwhm_nt = reach * abs(fit.values["width"]) * half_width_ratio(_bounded(fit.values["depth"]))
    reason = _objection(fit, {"x0": x, "y0": y, "z0": z})
    return FieldNull(
        **_null_nt(fit, middle, reach),
        hwhm_nt=hwhm_nt,
        hwhm_error_nt=hwhm_nt * fit.errors["width"] / abs(fit.values["width"]),
        amplitude_v=float(signal.std() * fit.values["fall"]),
        ok=not reason,
        reason=reason,
    )


def _null_nt(fit: Fit, middle: np.ndarray, reach: float) -> dict[str, float]:
    """The components of the null, which are the fit's first parameters, and their errors."""
    pairs = list(zip(fit.values, middle.tolist(), strict=False))
    errors_nt = {f"b{name}_error_nt": reach * fit.errors[name] for name, _ in pairs}
    return errors_nt | {f"b{name}_nt": at + reach * fit.values[name] for name, at in pairs}


def _map_loss(
    bx: np.ndarray, bz: np.ndarray, across: float | np.ndarray, width: float | np.ndarray
) -> np.ndarray:
    """The loss of polarisation, where the unknown by makes up the share `across` of width²."""
    return (bx**2 + across * width**2) / (width**2 + bx**2 + bz**2)


def _bounded(depth: float) -> float:
    return min(max(depth, -MAX_DEPTH), MAX_DEPTH)


def _transmission(loss: np.ndarray, top: float, fall: float, depth: float = 0.0) -> np.ndarray:
    """Runs from `top` with no loss of polarisation to `top - fall` with all of it lost."""
    depth, exprel = _bounded(depth), scipy.special.exprel
    return top - fall * loss * exprel(-depth * loss.clip(-2, 2)) / exprel(-depth)


def _unusable(signal: np.ndarray, *fields: np.ndarray) -> str:
    if signal.size < MIN_POINTS or min(np.unique(field).size for field in fields) < 3:
        return f"the fit needs {MIN_POINTS} points, and three different fields on each axis"
    return NO_RESONANCE if np.ptp(signal) == 0 else ""


def _scaled(fields: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Fields about their middle, on one scale that reaches 1; that middle and that scale."""
    middle = (fields.max(axis=1) + fields.min(axis=1)) / 2
    reach = float(np.ptp(fields, axis=1).max() / 2)
    return (fields - middle[:, None]) / reach, middle, reach


def _map_start(x: np.ndarray, z: np.ndarray, y: np.ndarray) -> dict[str, float]:
    """The best of a grid of nulls and widths, judged on a few hundred of the points."""
    some = np.random.default_rng(0).permutation(y.size)[:400]
    x, z, y = x[some], z[some], y[some]
    axes = [np.linspace(field.min(), field.max(), 9) for field in (x, z)]
    grid = np.meshgrid(*axes, [0.0, 0.7], [0.08, 0.25, 0.7])
    x0, z0, across, width = (values.reshape(-1, 1) for values in grid)
    best, fall, top = best_template(-_map_loss(x - x0, z - z0, across, width), y)
    shape = {"x0": x0, "z0": z0, "across": across, "width": width}
    return {name: values[best, 0] for name, values in shape.items()} | {"top": top, "fall": fall}


def _objection(fit: Fit, axes: dict[str, np.ndarray]) -> str:
    if fit.significance < MIN_SIGNIFICANCE + 1:
        return NO_RESONANCE
    if any(not field.min() <= fit.values[name] <= field.max() for name, field in axes.items()):
        return "the null lies outside the fields swept"
    if max(fit.errors[name] for name in axes) > 0.2 * min(abs(fit.values["width"]), 1):
        return "the fields swept do not determine the null"
    return ""
