"""Computing a series' table again from the raw rows of its points."""

import dataclasses
import json
import re
from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np

from ...models.results import HIDDEN
from ..declaring.declarations import Streams, declarations
from .points import TAG
from .table import Series, Table, beside, result_fields, rows_in


@dataclasses.dataclass(frozen=True)
class _Reanalysed(Series):
    """No stream holds its table, so that is stored with it."""

    columns: Annotated[dict[str, np.ndarray], HIDDEN] = dataclasses.field(
        default_factory=dict, repr=False
    )


def analyse_series(streams: Streams, settings: dict[str, Any], **changes: Any) -> Series:
    """Each point is analysed as a run of its own would be, with the same `changes`."""
    described = settings["series"]
    kind, own = described["kind"], ("point", "repeat", "elapsed_s", *described["columns"])
    if declaration := declarations().get(kind):
        declaration.check_changes(changes)
    elif changes:
        raise ValueError(f"{kind} is no declared measurement, so its analysis cannot be changed")
    table = Table(described)
    for row in rows_in(streams.get("primary", {})):
        placed = {key: row[key] for key in own if key in row}
        if declaration and (raw := _raw_rows(streams, kind, int(row["point"]))):
            fields = beside(placed, result_fields(declaration.result(*raw, changes)))
            found = placed | {name: field.value for name, field in fields.items()}
            table.add(found, like=row | {k: v for k, v in found.items() if v == v})
        elif changes:
            reason = f"its raw rows are in run {settings['resumed'][:8]}, to be re-analysed there"
            table.add(placed | {"reason": reason}, like=row)
        else:
            table.add(row)
    return _Reanalysed(**vars(table.result()))


def _raw_rows(streams: Streams, kind: str, number: int) -> tuple[Streams, dict[str, Any]] | None:
    """A point's streams and settings, as a run of its own would have them; None if it has none."""
    found: dict[str, Mapping[str, Any]] = {}
    for name in streams:
        if name.startswith(f"{kind}_") and TAG in (columns := streams[name]):
            first, end = np.searchsorted(columns[TAG], [number, number + 1])
            if end > first:  # A stream is numbered once its fields have changed.
                own = re.sub(r"_\d+$", "", name.removeprefix(f"{kind}_"))
                found[own] = {key: column[first:end] for key, column in columns.items()}
    if "baseline" not in found:
        return None
    declared = json.loads(found["baseline"]["measurement"][0])
    return found | {"primary": found.get(declared["primary"], {})}, declared["settings"]
