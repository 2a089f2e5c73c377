"""The way from one point to another, in steps that are small enough and keep to `allowed`."""

import itertools
import math

import numpy as np

from .space import Point, Space

# The shares of a move at which the rule is asked. The first few let it creep along a narrow band.
_SHARES = np.r_[np.geomspace(1e-3, 1 / 64, 5, endpoint=False), np.arange(1, 65) / 64]
_MOST_CORNERS, _DETOURS = 300, 30


def way(space: Space, start: Point, end: Point) -> list[Point]:
    """The points to go through, up to `end`; none if the rule leaves no way.

    They are half the largest step apart, so that a device which rounds still keeps to it. Under a
    rule one parameter moves at a time, since devices that move together keep to no known line.
    """
    corners = [space.values_of(start), space.values_of(end)]
    if space.allowed and space.allows(np.array(corners)).all():
        first, last = corners
        vias = space.to_values(np.random.default_rng(0).random((_DETOURS, len(space))))
        routes = (
            (_stairs(space, first, via), _stairs(space, last, via)) for via in (last, first, *vias)
        )
        corners = next((there + back[-2::-1] for there, back in routes if there and back), [])
    points = []
    for here, there in itertools.pairwise(corners):
        steps = math.ceil((2 * abs(there - here) / space.max_step).max())
        points += map(space.point_of, np.linspace(here, there, max(steps, 1) + 1)[1:])
    return [*points[:-1], end] if corners else []


def _stairs(space: Space, first: np.ndarray, last: np.ndarray) -> list[np.ndarray]:
    """Corners from one to the other: each time, the parameter that gets furthest goes there."""
    corners = [first]
    while len(axes := np.flatnonzero(corners[-1] != last)):
        legs = []
        for axis in axes.tolist():
            legs.append(_leg(space, corners[-1], axis, last[axis]))
            if legs[-1][0] == 1:
                break
        share, corner = max(legs, key=lambda leg: leg[0])
        if not share or len(corners) > _MOST_CORNERS + len(space):
            return []
        corners.append(corner)
    return corners


def _leg(space: Space, here: np.ndarray, axis: int, goal: float) -> tuple[float, np.ndarray]:
    """What share of its move one parameter may make, and where that leads. Integers jump."""
    reached = 0.0, here
    for share in [1.0] if space.ranges[space.names[axis]].integer else _SHARES:
        there = here.copy()
        there[axis] = here[axis] * (1 - share) + goal * share
        if not space.allows(there[np.newaxis])[0]:
            break
        reached = share, there
    return reached
