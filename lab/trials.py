"""Archived optimisations: the trials of one, and a table of what several found."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..archive import Archive
from ..plans.tuning.history import History
from .prompt.display import each_run

if TYPE_CHECKING:
    import pandas as pd


def read_trials(archive: Archive, run: Any) -> History:
    """A run's start document and its trials, each a dict of parameters, cost and so on."""
    start = archive.start(run)
    return History(start, {"primary": archive.columns(run)} if History(start).problem else {})


def optima(archive: Archive, runs: Sequence[Any]) -> "pd.DataFrame":
    """What each optimisation found, by scan id. Runs of other plans are left out."""
    import pandas as pd

    uids = dict.fromkeys(archive.start(run)["uid"] for run in each_run(runs or archive.select()))
    histories = [each for uid in uids if (each := read_trials(archive, uid)).problem]
    if not histories:
        raise ValueError("None of these runs is an optimisation")
    scan_ids = pd.Index([each.start.get("scan_id") for each in histories], name="scan_id")
    return pd.DataFrame([each.optimum() for each in histories], scan_ids).sort_index()
