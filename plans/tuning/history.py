"""Trials of earlier optimisations, to resume or to learn from."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from bluesky.utils import MsgGenerator

from ...files.start_document import measurement_of
from ...models.optimise import Optimisation, summarise_trials
from ...models.optimise.goal import Goal
from ...models.optimise.judge import Judge
from ...models.optimise.space import Space
from ..opm.sensitivity import BAND_HZ
from ..stubs.earlier import read_run, rows_of

# The version of the start document's `optimisation` entry, and of the trials that follow it.
FORMAT = 2


@dataclass(frozen=True)
class History:
    """An archived optimisation: its start document, and the data of its primary events."""

    start: Mapping[str, Any]
    rows: list[dict[str, Any]]
    #: What the user noted with it, such as `sample`.
    notes: Mapping[str, Any] = field(default_factory=dict)

    @property
    def settings(self) -> Mapping[str, Any]:
        """The plan's arguments, and its entry `optimisation`."""
        return measurement_of(self.start)["settings"]

    @property
    def spent_s(self) -> float:
        """Laboratory time up to its last trial, that of any run which it resumed included."""
        own_s = self.rows[-1]["lab_time_s"] if self.rows else 0.0
        return self.settings["optimisation"]["spent_s"] + own_s

    def check_comparable(self, described: Mapping[str, Any], simulated: bool) -> None:
        """Refuse trials that measured something else than the optimisation `described` will."""
        theirs, name = self.settings["optimisation"], f"run {self.start['scan_id']}"
        for what, earlier, now in [
            ("simulated", self.settings["simulated"], simulated),
            ("cost", theirs["cost"], described["cost"]),
            ("maximise", theirs["maximise"], described["maximise"]),
            ("band_hz", _band_of(theirs), _band_of(described)),
            ("parameters", sorted(theirs["bounds"]), sorted(described["bounds"])),
        ]:
            if earlier != now:
                raise ValueError(f"{name} had {what} {earlier!r}, but this one has {now!r}")
        if self.rows and (missing := set(Goal.stated_in(described).names[1:]) - set(self.rows[0])):
            raise ValueError(f"{name} did not record {missing} with its trials")
        held, holds = theirs["held"].keys(), described["held"].keys()
        if held - holds and holds - held:  # Such as a modulation in Hz, in place of `f_mod`.
            raise ValueError(f"{name} held {held - holds}, but {holds - held} is now in its place")
        for setting, now in described["held"].items():
            earlier = theirs["held"].get(setting, now)
            if not math.isclose(earlier, now, rel_tol=0.005, abs_tol=0.005):
                raise ValueError(f"{name} held {setting} at {earlier:g}, but it is now {now:g}")

    def as_resumed(self) -> list[dict[str, Any]]:
        """Its trials, keeping their numbers, so that they count towards the budget."""
        current = set(map(id, self._current()))
        kinds = ("resumed" if row["trial"] else "earlier" for row in self.rows)
        return [
            row | {"kind": kind if id(row) in current else "outdated"}
            for row, kind in zip(self.rows, kinds, strict=True)
        ]

    def as_earlier(self) -> list[dict[str, Any]]:
        """Its trials as mere knowledge."""
        return [row | {"kind": "earlier", "trial": 0} for row in self._current()]

    def _current(self) -> list[dict[str, Any]]:
        described = self.settings["optimisation"]
        return Judge.current(Space(described["bounds"]), Goal.stated_in(described), self.rows)


def result_of(
    described: Mapping[str, Any], rows: list[dict[str, Any]], stopped_by: str
) -> Optimisation:
    """The result of the trials of a run with this entry `optimisation`."""
    bounds, maximise, cost = map(described.__getitem__, ("bounds", "maximise", "cost"))
    more = {key: described.get(key) for key in ("constraints", "objectives", "target", "held")}
    result = summarise_trials(bounds, rows, maximise, cost, stopped_by, **more)
    return replace(result, left_at={}, at_recommended=False) if described.get("scheme") else result


def _band_of(described: Mapping[str, Any]) -> tuple[float, ...]:
    band_hz = described.get("band_hz")
    return BAND_HZ if band_hz is None else tuple(map(float, band_hz))


def read_history(run: Any) -> MsgGenerator[History]:
    """The optimisation with this scan id, negative index or uid."""
    earlier = yield from read_run(run, "optimise", "primary")
    if earlier.settings["optimisation"]["format"] > FORMAT:
        raise ValueError(f"run {run!r} was made by a newer spinsky: upgrade to read it")
    return History(earlier.start, rows_of(earlier.streams.get("primary", {})), earlier.notes)
