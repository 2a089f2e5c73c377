"""Computing a run's result again, with other knowledge or another model, and keeping it."""

import dataclasses
import logging
from collections.abc import Mapping
from typing import Any

from tqdm import tqdm

from ..archive import Archive
from ..archive.reading.columns import open_streams
from ..callbacks.follower import run_title
from ..files.start_document import measurement_of
from ..models.results import fields_of
from ..plans.declaring.arguments import plain
from ..plans.declaring.declarations import called_by_name, declarations
from ..plans.stubs.runs import FORMAT
from .prompt.display import each_run, is_one_run

log = logging.getLogger(__name__)


def reanalyse(archive: Archive, runs: Any, *, name: str | None = None, **changes: Any) -> Any:
    """See `Lab.reanalyse`. What is stored is by default named after what was changed."""
    name = name or ", ".join(changes) or "as measured"
    if is_one_run(runs):
        return _again(archive, runs, name, changes)
    results = {}
    wanted = each_run([runs])
    for run in tqdm(wanted, "Re-analysing", unit="run", delay=2, leave=False):
        start = archive.start(run)
        try:
            results[start["uid"]] = _again(archive, run, name, changes)
        except (ValueError, OSError) as error:
            log.warning("%s was left out: %s", run_title(start), error)
    if wanted and not results:
        raise ValueError(f"None of the {len(wanted)} runs could be analysed in this way")
    return results


def analysed(archive: Archive, run: Any, **changes: Any) -> Any:
    """A run's result, from the analysis that its measurement was declared with, or a `model`."""
    start = archive.start(run)
    ours = measurement_of(start)
    if ours.get("format", FORMAT) > FORMAT:
        raise ValueError("the run was made by a newer spinsky: upgrade to analyse it")
    declaration = declarations().get(kind := ours["kind"])
    if model := changes.pop("model", None):
        if changes or not callable(model):
            raise ValueError("`model` must be a function, and the only change")
    elif declaration is None:
        remedy = "declare it first, or give a `model`" if kind else "give a `model`"
        raise ValueError(f"a run of {start.get('plan_name')!r} has no analysis here; {remedy}")
    else:
        declaration.check_changes(changes)
    settings = ours["settings"]
    with open_streams(archive.documents(run), ours["primary"]) as streams:
        if declaration and not model:
            return declaration.result(streams, settings, changes)
        if declaration and declaration.model_input:
            return model(*called_by_name(declaration.model_input, streams, settings))
        return model(streams)


def _again(archive: Archive, run: Any, name: str, changes: Mapping[str, Any]) -> Any:
    stored = result = analysed(archive, run, **changes)
    if dataclasses.is_dataclass(result):
        stored = {key: field.value for key, field in fields_of(result).items()}
    archive.store_analysis(run, name, stored, plain(changes))
    return result
