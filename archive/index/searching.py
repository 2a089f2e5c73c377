"""A search as people write it, and why one finds nothing."""

import logging
from collections.abc import Mapping
from typing import Any

from ..store.codec import as_json, storable
from .conditions import has, is_one_of, metadata_key, value_at
from .selection import Selection

log = logging.getLogger(__name__)

_MOST_VALUES_NAMED = 8


def wanted_values(search: Mapping[str, Any]) -> dict[str, Any]:
    """By dotted key, each value as JSON. A set or a range is any member, and a plan its name."""
    return {metadata_key(key): as_json(storable(_meant(each))) for key, each in search.items()}


def _meant(value: Any) -> Any:
    if isinstance(value, set | range):
        return {"$in": list(map(_meant, value))}
    return getattr(value, "__name__", value) if callable(value) else value


def matching(runs: Selection, wanted: Mapping[str, Any]) -> Selection:
    """The runs with these values. If there are none, a warning names any value that no run has."""
    found = runs.where(*(is_one_of(key, [value]) for key, value in wanted.items()))
    if wanted and not found.uids(0, 1) and runs.uids(0, 1):
        for key, value in wanted.items():
            is_range = isinstance(value, dict) and all(each[:1] == "$" for each in value)
            if not runs.where(has(key)).uids(0, 1):
                log.warning("No run has a value named %r.", key.removeprefix("start."))
            elif not (is_range or runs.where(is_one_of(key, [value])).uids(0, 1)):
                log.warning(_missing(runs, key, value))
    return found


def _missing(runs: Selection, key: str, value: Any) -> str:
    select = (
        "SELECT {} AS it FROM runs WHERE it IS NOT NULL GROUP BY it ORDER BY max(position) DESC"
    )
    latest = runs.index.query(value_at(key).within(f"{select} LIMIT {_MOST_VALUES_NAMED}"), repr)
    name = key.removeprefix("start.")
    hint = ' A range is written {"$gte": 1, "$lt": 5}.' if isinstance(value, list | dict) else ""
    return f"No run has {name}={value!r}. The latest values are {', '.join(latest)}.{hint}"
