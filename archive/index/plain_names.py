"""A run's notes, arguments, results and settings under the names that people search for."""

from ...files.start_document import choices_of
from ...models.scalars import scalars_of
from ..store.codec import Document, as_json, storable
from ..store.summary import RunSummary, abridged


def plain_values(summary: RunSummary) -> Document:
    """One row of a table of runs. A result that has an argument's name gets `result_` in front."""
    start, stop = abridged(summary.start), summary.stop
    status = "interrupted" if stop.get("interrupted") else stop.get("exit_status", "running")
    row = {key: start.get(key) for key in ("scan_id", "uid", "time")}
    row |= {"plan": start.get("plan_name"), "sample": start.get("sample"), "status": status}
    row["simulated"] = start.get("simulated", False)
    row |= {key: value for key, value in choices_of(start).items() if key not in row}
    for name, field in scalars_of(summary.result, summary.result_keys).items():
        is_taken = row.get(name) is not None and row[name] != field.value
        row[f"result_{name}" if is_taken else name] = field.value
    row |= {key: value for key, value in summary.rig_settings.items() if key not in row}
    return as_json(storable(row))
