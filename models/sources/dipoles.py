"""The point dipoles that make a map."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from numpy.typing import ArrayLike

from ..annotations import checks_arguments
from ..formatting import Result, with_error
from ..results import Quantity
from ..units import units_of
from . import quality
from .dipole_fit import REACH, SHORT_REACH, Window, dipole_field_ut, likely_places
from .field_map import FieldLike, FieldMap, field_map, in_words
from .result import MAP, MapResult, Variables
from .stripes import spread

A_M2_PER_UNIT = 1e-17  # of µ₀m/4π, in µT·µm³
MOST_DIPOLES = 200
# The section "point_dipoles" of benchmarks/sources.py tests all of these.
# Two dipoles closer than this many depths are taken for one grain that is not quite a point.
LEAST_APART = 1.2
# The misfit about a dipole as a share of its field; and where others add the share CROWDED.
MOST_MISFIT, MOST_CROWDED_MISFIT, CROWDED = 0.2, 0.02, 0.3
MOST_RELATIVE_ERROR = 0.25
# The peak that all the dipoles leave, as a share of the strongest one's.
MOST_LEFT = 0.6
_MOST_NEIGHBOURS, _MOST_FAILURES = 3, 8


@dataclass(frozen=True, eq=False)
class Dipole(Result):
    """One dipole, with 1σ errors.

    Attributes
    ----------
    moment_a_m2
        The moment's three components.
    position_um
        Where it is. Its z is negative: the sensors lie at zero.
    """

    ok: bool
    reason: str
    moment_a_m2: Annotated[np.ndarray, Quantity(("mx", "my", "mz"), "A·m²")]
    moment_errors_a_m2: np.ndarray
    position_um: Annotated[np.ndarray, Quantity(("x", "y", "z"))]
    position_errors_um: np.ndarray

    def summary(self) -> str:
        """One line, with units."""
        place = "at ({:.4g}, {:.4g}, {:.3g}) µm".format(*self.position_um)
        if not self.ok:
            return f"not to be trusted {place}: {self.reason}"
        size = float(np.linalg.norm(self.moment_a_m2))
        unit = self.moment_a_m2 / size
        error = float(np.linalg.norm(unit * self.moment_errors_a_m2))
        return f"{with_error(size, error)} A·m² along {in_words(unit, 3)} {place}"


@dataclass(frozen=True, eq=False)
class DipoleFit(MapResult, Dipole):
    """The `Dipole` with the strongest field, and how well all of them explain the map.

    Attributes
    ----------
    dipoles
        All that were found, in order of their fields' strength.
    """

    dipoles: Annotated[tuple[Dipole, ...], MAP]

    def _finding(self) -> str:
        others = f", the strongest of {len(self.dipoles)}" * (len(self.dipoles) > 1)
        return Dipole.summary(self) + others

    def _variables(self) -> Variables:
        found: Variables = {"dipole_ok": ("dipole", [each.ok for each in self.dipoles])}
        for name in ("moment_a_m2", "moment_errors_a_m2", "position_um", "position_errors_um"):
            rows = np.reshape([getattr(each, name) for each in self.dipoles], (-1, 3))
            found[name] = ("dipole", "component"), rows, {"units": units_of(name) or "A·m²"}
        return found


@checks_arguments
def fit_dipole(
    field_ut: FieldLike, pixel_um: ArrayLike | None = None, axis: ArrayLike | None = None
) -> DipoleFit:
    """Find the point dipoles in a map, and fit them together with a smooth background.

    Parameters
    ----------
    field_ut, pixel_um, axis
        As for `current_density`.

    Returns
    -------
    DipoleFit
        The strongest dipole. Each of its `dipoles` has an `ok` of its own.
    """
    # The errors allow for offsets between rows, and removing those would take part of the dipole.
    field = field_map(field_ut, pixel_um, axis, keep_stripes=True)
    rows, errors, residual_ut = _search(field)
    model_ut = field.filled_ut - residual_ut
    order = np.argsort([-np.sum(dipole_field_ut(field, row[None]) ** 2.0) for row in rows])
    dipoles = tuple(_judged(field, rows[n], errors[n], residual_ut, model_ut) for n in order)
    nothing = Dipole(False, "no point dipole stands out from the map", *np.full((4, 3), np.nan))
    first = dipoles[0] if dipoles else nothing
    if reason := quality.objection_to_components(field):
        first = replace(first, ok=False, reason=reason)
        dipoles = tuple(replace(each, ok=False, reason=reason) for each in dipoles)
    residual_ut = field.flattened(residual_ut, 2)
    depth_um = -first.position_um[2] if dipoles else max(field.pixel_um)
    if first.ok:
        left, own = (
            np.abs(field.smoothed(each, depth_um / 2)[0]).max()
            for each in (residual_ut, dipole_field_ut(field, rows[order[:1]]))
        )
        if left > MOST_LEFT * own:
            first = replace(first, ok=False, reason="the map holds as much that is not a dipole")
    return DipoleFit(
        **vars(first),
        explained=quality.explained(field, residual_ut, depth_um / 3) if dipoles else 0.0,
        resolution_um=LEAST_APART * depth_um,
        measured=field,
        residual_ut=np.where(field.measured, residual_ut, np.nan),
        dipoles=dipoles,
    )


def _search(field: FieldMap) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Add dipoles while they stand clear of the noise. Gives them, their errors and the rest."""
    rows, failed, residual_ut = np.empty((0, 6)), np.empty((0, 3)), field.filled_ut.copy()

    def fit_about(place: np.ndarray, is_new: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The indices of the dipoles that were fitted again, the fitted rows, and the errors."""
        apart = _apart(rows, place)
        near = np.argsort(apart)[: _MOST_NEIGHBOURS + 1 - is_new]
        near = near[apart[near] < REACH / 2]
        fits = []
        for reach in (REACH, SHORT_REACH):
            window = Window(field, place, len(near) + is_new, reach)
            fitted, errors = window.fit(residual_ut, rows[near], place[None, :3][: int(is_new)])
            fits.append((errors[3:].max() / (np.linalg.norm(fitted[0, 3:]) or 1), fitted, errors))
            if fits[-1][0] < MOST_RELATIVE_ERROR * reach / REACH:
                return near, fitted, errors
        return near, *fits[0][1:]

    def adopt(near: np.ndarray, fitted: np.ndarray) -> np.ndarray:
        residual_ut[:] += dipole_field_ut(field, rows[near]) - dipole_field_ut(field, fitted)
        rows[near] = fitted[len(fitted) - len(near) :]
        return np.vstack([rows, fitted[: len(fitted) - len(near)]])

    def may_go_on() -> bool:
        return len(rows) < MOST_DIPOLES and len(failed) < _MOST_FAILURES + len(rows) / 4

    while may_go_on():
        places = likely_places(field, field.flattened(residual_ut, 2))
        places = places[places[:, 3] > (quality.SIGNIFICANT * field.noise_ut) ** 2]
        for each in failed:
            places = places[_apart(places, each) > 2]
        if not len(places):
            break
        places = places[places[:, 3] > places[0, 3] / 10]
        while len(places) and may_go_on():
            place, places = places[0, :3], places[_apart(places, places[0]) > REACH / 2]
            near, fitted, errors = fit_about(place, True)
            others = np.vstack([fitted, np.delete(rows, near, axis=0)])
            closest = min(np.sort(np.r_[_apart(others, each), np.inf])[1] for each in fitted)
            if closest > LEAST_APART and np.linalg.norm(fitted[0, 3:] / errors[3:]) > 3:
                rows = adopt(near, fitted)
            else:
                failed = np.vstack([failed, place])
    errors = np.empty_like(rows)
    for index in [*range(len(rows))] * (1 + (len(rows) > 1)):
        near, fitted, errors[index] = fit_about(rows[index], False)
        rows = adopt(near[:1], fitted[:1])
    return rows, errors, residual_ut


def _apart(rows: np.ndarray, place: np.ndarray) -> np.ndarray:
    """How far places lie from one across the view, in their mean depth."""
    return 2 * np.hypot(*(rows[:, :2] - place[:2]).T) / -(rows[:, 2] + place[2])


def _judged(
    field: FieldMap,
    row: np.ndarray,
    errors: np.ndarray,
    residual_ut: np.ndarray,
    model_ut: np.ndarray,
) -> Dipole:
    """A dipole with its verdict. What its surroundings leave unexplained adds to its errors."""
    depth_um, size = -row[2], np.linalg.norm(row[3:])
    own_ut, width_um = dipole_field_ut(field, row[None]), depth_um / 4
    near, wide = (
        field.window(row[:2], n * max(depth_um, *field.pixel_um)) for n in (SHORT_REACH, REACH)
    )
    misfit, crowding, shift = np.inf, np.inf, np.zeros(6)
    if field.measured[near].sum() >= 12 and np.isfinite(errors).all():
        part, around = (replace(field, values_ut=field.values_ut[:, *at]) for at in (near, wide))
        own, left, others = (
            quality.structure_ut(part, part.flattened(each[:, *near]), width_um)
            for each in (own_ut, residual_ut, model_ut - own_ut)
        )
        plain_ut = around.flattened(residual_ut[:, *wide], 2)
        chance = spread(around.smoothed(plain_ut, width_um)[0][:, around.measured])
        left = np.sqrt(max(left**2 - 2 * chance**2, 0))
        misfit, crowding = np.divide([left, others], max(own, 1e-30))
        shift = Window(field, row).shift_if_wide(residual_ut, row)
    errors = np.linalg.norm([errors, shift, misfit * np.repeat([depth_um / 3, size], 3)], axis=0)
    objections = {
        "it lies outside the view": not field.holds(row[:2]),
        "it is nearer than a pixel is wide": depth_um < max(field.pixel_um),
        "it is too deep for so small a view": depth_um > field.side_um / 2,
        "too few pixels about it are measured": np.isinf(misfit),
        f"the field about it is {misfit:.0%} off a point dipole's": misfit > MOST_MISFIT,
        "other sources crowd it": crowding > CROWDED and misfit > MOST_CROWDED_MISFIT,
        "its source is too wide for a point": np.abs(shift[3:]).max() > MOST_RELATIVE_ERROR * size,
        "it is too faint to fix its moment": errors[3:].max() > MOST_RELATIVE_ERROR * size,
    }
    reason = next((words for words, holds in objections.items() if holds), "")
    moment, moment_errors = A_M2_PER_UNIT * row[3:], A_M2_PER_UNIT * errors[3:]
    return Dipole(not reason, reason, moment, moment_errors, row[:3], errors[:3])
