"""Follow a map's field across the mirrors at which its spectrum folds back.

A spectrum gives only the sorted sizes of the components. Where the sample takes one through zero
or through another's size, a pixel shows the mirror image, and the map has a crease. Creases cut
the map into regions that each have one image, which the smoothness of a real field decides.
"""

from collections.abc import Mapping
from typing import cast

import numpy as np
from scipy import ndimage

from ...pixels import nearest_true
from ..field_range import FieldRange
from ..fitting.verdict import AMBIGUOUS, OK
from ..hamiltonian import AXES
from ..symmetry import (
    ALIKE_SIGMAS,
    CLEAR_LEAD,
    OPERATIONS,
    Symmetry,
    choose_image,
    images_mt,
    lead_of_nearest,
    nearest_image_mt,
    sorted_image_mt,
)
from .chunks import Layers

# The normals of the three mirrors that bound the sorted fields, 0 ≤ x ≤ y ≤ z.
MIRRORS = np.array([(1, 0, 0), (-1, 1, 0), (0, -1, 1)], np.float32)
MIRRORS /= np.linalg.norm(MIRRORS, axis=1, keepdims=True)
# The `mirrors` part of benchmarks/imaging.py sets these. A pixel within so many σ of a mirror may
# lie on it, and one that a prediction puts so many σ to one side does lie there.
ON_MIRROR_SIGMAS, CLEAR_SIGMAS = 2.0, 3.5
# A pixel whose mirror image is within twice this many σ stays ok, with errors that cover both.
BLURRED_SIGMAS = 6.0
# A region is decided by at least so many of its pixels, of which this share must agree.
FEWEST_VOTES, AGREEING = 5, 0.9
# A region that no neighbour decides is judged as a single spectrum is, if it is this share of all.
LEAST_ISLAND = 0.02
# A pixel is predicted from a square of 11 × 11 others, which are these many pixels apart.
STRIDES, _SQUARE = (1, 2, 4, 8, 16), np.mgrid[-5:6, -5:6].reshape(2, -1)
_TERMS = np.c_[np.full(11**2, 5), _SQUARE.T, _SQUARE.T**2, _SQUARE.prod(axis=0)] / 5
_FEWEST_NEIGHBOURS, _MOST_ROUNDS, _MOST_VOTERS, _BATCH = 16, 12, 2_000, 4_000


def unfolded(
    layers: Mapping[str, np.ndarray], bias_mt: np.ndarray, field_range: FieldRange | None = None
) -> tuple[Layers, Symmetry | None]:
    """The maps that change once each pixel has its true image, and the rule that chose the whole's.

    Pixels whose image cannot be told are no longer ok. The rule is None if none was ok.
    """
    verdict, given_mt = np.array(layers["verdict"]), np.asarray(layers["field_mt"])
    if not (ok := verdict == OK).any():
        return {}, None
    errors_mt = np.asarray(layers["field_errors_mt"])
    field_mt, changed = np.moveaxis(given_mt, 0, -1), {}
    regions = _regions(field_mt, errors_mt.max(axis=0), ok)
    if regions is not None:
        walk = _Walk(field_mt, errors_mt.max(axis=0), ok, regions)
        field_mt, doubts_mt = walk.finish()
        verdict[ok & np.isnan(doubts_mt)] = AMBIGUOUS
        errors_mt, changed["verdict"] = np.fmax(errors_mt, doubts_mt), verdict
        ok = verdict == OK if OK in verdict else ok
    some = np.s_[:: 1 + np.count_nonzero(ok) // _MOST_VOTERS]
    some_mt, error_mt = field_mt[ok][some], float(np.median(errors_mt[:, ok][:, some]))
    operation, symmetry = choose_image(np.median(some_mt, axis=0), field_range, bias_mt)
    if changed:
        picks = _bias_picks(some_mt @ operation.T, bias_mt, error_mt)
        symmetry = "bias" if picks else "unresolved"
    if changed or not np.array_equal(operation, np.eye(3)):
        near_mt = np.moveaxis(field_mt @ operation.T.astype(np.float32), -1, 0)
        changed |= in_nearest_image({**layers, "field_errors_mt": errors_mt}, near_mt)
    return changed, symmetry


def in_nearest_image(layers: Mapping[str, np.ndarray], near_mt: np.ndarray) -> Layers:
    """The maps that depend on the image, for that nearest the fields ``(3, y, x)``."""
    field = np.asarray(layers["field_mt"])
    image = nearest_image_mt(np.moveaxis(field, 0, -1), np.moveaxis(near_mt, 0, -1))
    image = np.moveaxis(image, -1, 0).astype(field.dtype)
    along = [np.tensordot(AXES.astype(field.dtype), each, 1) for each in (field, image)]
    by_axis = (name for name in ("strain_mhz", "strain_errors_mhz") if name in layers)
    return {
        "field_mt": image,
        "field_errors_mt": _reordered(layers["field_errors_mt"], field, image),
        **{name: _reordered(layers[name], *along) for name in by_axis},
    }


def _reordered(maps: np.ndarray, before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Maps ``(k, y, x)`` that go with the values ``before``, put with those of the same size."""
    by_size = np.take_along_axis(np.asarray(maps), np.argsort(np.abs(before), axis=0), axis=0)
    return np.take_along_axis(by_size, np.abs(after).argsort(axis=0).argsort(axis=0), axis=0)


def _bias_picks(fields_mt: np.ndarray, bias_mt: np.ndarray, error_mt: float) -> bool:
    """Whether pixels ``(k, 3)`` lie clearly nearer the bias than their mirror images do."""
    images = images_mt(fields_mt)
    misses_mt = np.percentile(np.linalg.norm(images - bias_mt, axis=-1), 25, axis=0)
    apart_mt = np.percentile(np.linalg.norm(images - fields_mt[:, None], axis=-1), 90, axis=0)
    rivals = apart_mt > ALIKE_SIGMAS * error_mt
    return bool(np.all(misses_mt[rivals] > CLEAR_LEAD * misses_mt[apart_mt.argmin()]))


def _from_mirrors_mt(field_mt: np.ndarray) -> np.ndarray:
    return sorted_image_mt(field_mt) @ MIRRORS.T


def _regions(field_mt: np.ndarray, error_mt: np.ndarray, ok: np.ndarray) -> np.ndarray | None:
    """A number for each area within which no mirror can be crossed, and 0 between; None if one."""
    hidden, nearest = nearest_true(ok)
    error_mt, is_crease = error_mt[*nearest], np.zeros(ok.shape, bool)
    for gap_mt in np.moveaxis(_from_mirrors_mt(field_mt[*nearest]), -1, 0):
        slope_mt = ndimage.morphological_gradient(gap_mt, 3) / 2
        # Where pixels are not ok, the field may run on as steeply as it does beside them.
        unseen_mt = 2 * hidden * np.maximum(ndimage.maximum_filter(slope_mt, 5) - 3 * error_mt, 0)
        is_crease |= gap_mt < 1.5 * slope_mt + unseen_mt + ON_MIRROR_SIGMAS * error_mt
    if not is_crease.any():
        return None
    # Noise leaves holes in a crease.
    is_crease = ndimage.minimum_filter(ndimage.maximum_filter(is_crease, 3), 3)
    return cast(tuple, ndimage.label(np.logical_not(is_crease)))[0] * ok


class _Walk:
    """Outward from the largest region, giving pixels the image that their neighbours predict."""

    def __init__(
        self, field_mt: np.ndarray, error_mt: np.ndarray, ok: np.ndarray, regions: np.ndarray
    ) -> None:
        self._field_mt, self._error_mt = field_mt.copy(), error_mt
        self._ok, self._regions = ok, regions
        self._sizes = np.bincount(regions.ravel())
        self._sizes[0] = 0
        self._known = (regions == self._sizes.argmax()) & (regions > 0)

    def finish(self) -> tuple[np.ndarray, np.ndarray]:
        """The fields ``(y, x, 3)``, and the doubt that their images leave: NaN if too much."""
        field_mt, known = self._field_mt, self._known
        if known.any():
            home_mt = np.median(field_mt[known], axis=0)
            self._spread()
            for label in np.flatnonzero(self._sizes > LEAST_ISLAND * self._ok.sum()):
                if not known[island := self._regions == label].any():
                    typical_mt = np.median(field_mt[island], axis=0)
                    known[island] = lead_of_nearest(typical_mt, home_mt, 0.01) > 2 * CLEAR_LEAD
        return field_mt, self._doubts_mt()

    def _spread(self) -> None:
        for _ in range(_MOST_ROUNDS):
            if not (any(map(self._decide_regions, STRIDES)) or self._decide_pixels(1)):
                break
        for stride in STRIDES:
            self._decide_pixels(stride)

    def _decide_regions(self, stride: int) -> bool:
        places = self._within_reach(self._regions > 0, stride)
        places = places[:, :: 1 + places.shape[1] // _MOST_VOTERS]
        near_mt, is_clear = self._predict(places, stride)
        voters = tuple(places[:, is_clear])
        choices = np.einsum("psi,pi->ps", images_mt(self._field_mt[voters]), near_mt[is_clear])
        votes = np.zeros((len(self._sizes), len(OPERATIONS)), np.int32)
        np.add.at(votes, (self._regions[voters], choices.argmax(axis=1)), 1)
        needed = np.maximum(np.minimum(FEWEST_VOTES, self._sizes), AGREEING * votes.sum(axis=1))
        decided = ((votes.max(axis=1) >= needed) & (self._sizes > 0))[self._regions]
        operations = OPERATIONS[votes.argmax(axis=1)[self._regions[decided]]]
        self._field_mt[decided] = np.einsum("pij,pj->pi", operations, self._field_mt[decided])
        self._known |= decided
        return bool(decided.any())

    def _decide_pixels(self, stride: int) -> bool:
        places = self._within_reach(self._ok & (self._regions == 0), stride)
        for batch in np.array_split(places, 1 + places.shape[1] // _BATCH, axis=1):
            near_mt, is_clear = self._predict(batch, stride)
            at = tuple(batch[:, is_clear])
            self._field_mt[at] = nearest_image_mt(self._field_mt[at], near_mt[is_clear])
            self._known[at] = True
        return bool(self._known[*places].any())

    def _doubts_mt(self) -> np.ndarray:
        """A pixel on a crease takes the image of the nearest known one, unless that is far off."""
        left, doubts_mt = self._ok & ~self._known, np.zeros(self._ok.shape, np.float32)
        field_mt = near_mt = self._field_mt[left]
        if self._known.any():
            near_mt = self._field_mt[*nearest_true(self._known)[1][:, left]]
        self._field_mt[left] = field_mt = nearest_image_mt(field_mt, near_mt)
        gaps_mt, error_mt = _from_mirrors_mt(field_mt), self._error_mt[left]
        apart_mt = np.linalg.norm(field_mt - near_mt, axis=1, keepdims=True)
        in_doubt = gaps_mt < np.maximum(2 * apart_mt, gaps_mt.min(axis=1, keepdims=True) * 1.001)
        gap_mt = np.max(gaps_mt * in_doubt, axis=1)
        doubts_mt[left] = np.where(gap_mt < BLURRED_SIGMAS * error_mt, gap_mt, np.nan)
        return doubts_mt

    def _within_reach(self, wanted: np.ndarray, stride: int) -> np.ndarray:
        reached = ndimage.maximum_filter(self._known, 4 * stride + 1)
        return np.argwhere(wanted & reached & ~self._known).T

    def _predict(self, places: np.ndarray, stride: int) -> tuple[np.ndarray, np.ndarray]:
        """What a parabola through known pixels nearby gives, and whether that picks one image."""
        around = places[..., None] + stride * _SQUARE[:, None]
        inside = np.clip(around, 0, np.reshape(self._ok.shape, (2, 1, 1)) - 1)
        used = self._known[*inside] & np.all(around == inside, axis=0)
        own_mt, error_mt = self._field_mt[*places], self._error_mt[*places][:, None]
        terms = used[..., None] * _TERMS
        values_mt = np.where(used[..., None], self._field_mt[*inside], 0)
        inverse = np.linalg.inv(terms.mT @ terms + 1e-6 * np.eye(6))
        curves = inverse @ (terms.mT @ values_mt)
        count, near_mt = used.sum(axis=1), curves[:, 0]
        scatter = np.sum((values_mt - terms @ curves) ** 2, axis=(1, 2)) / np.maximum(count - 6, 1)
        # Noise averages out over the neighbours; a misfit, which adds to it, does not.
        misfit = np.maximum(scatter[:, None] - 3 * error_mt**2, 0)
        spread_mt = np.sqrt(inverse[:, :1, 0] * (error_mt**2 + count[:, None] * misfit))
        expected_mt, gaps_mt = _from_mirrors_mt(near_mt), _from_mirrors_mt(own_mt)
        is_sided = (expected_mt > CLEAR_SIGMAS * spread_mt) | (gaps_mt < error_mt)
        is_sided &= np.abs(expected_mt - gaps_mt) < gaps_mt / CLEAR_LEAD + CLEAR_SIGMAS * error_mt
        miss_mt = np.abs(sorted_image_mt(near_mt) - sorted_image_mt(own_mt))
        fits = miss_mt < 1.5 * CLEAR_SIGMAS * np.hypot(spread_mt, error_mt)
        # Far pixels only help against noise. They say nothing of a small, strong source.
        fits &= (stride == 1) | (spread_mt < CLEAR_SIGMAS * error_mt)
        return near_mt, np.all(is_sided & fits, axis=1) & (count >= _FEWEST_NEIGHBOURS)
