"""Trials of earlier optimisations, to resume or to learn from."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from bluesky.utils import MsgGenerator

from ...models.opm import modulation_index
from ...models.optimise import Optimisation, summarise_trials
from ...models.optimise.goal import Goal
from ...models.optimise.judge import Judge
from ...models.optimise.space import Space
from ..opm.sensitivity import BAND_HZ
from ..stubs.earlier import EarlierRun, read_run, rows_of

# The version of the start document's `optimisation` entry, and of the trials that follow it.
FORMAT = 2


class History(EarlierRun):
    """An archived optimisation."""

    @cached_property
    def rows(self) -> list[dict[str, Any]]:
        """Its trials."""
        return rows_of(self.streams.get("primary", {}))

    @property
    def problem(self) -> Mapping[str, Any]:
        """Its entry `optimisation`, which a run of another plan lacks."""
        return self.settings.get("optimisation", {})

    @property
    def spent_s(self) -> float:
        """Laboratory time up to its last trial, that of any run which it resumed included."""
        return self.problem["spent_s"] + (self.rows[-1]["lab_time_s"] if self.rows else 0.0)

    def optimum(self) -> dict[str, Any]:
        """Its recommended settings and what was measured there: a row of the paper's Table 2."""
        found = result_of(self.problem, self.rows, "")
        row = {"method": self.problem["method"], "parameters": len(self.problem["bounds"])}
        row |= {"cost": found.cost_name, "trials": found.trials, "ok": found.ok}
        row |= {
            "remeasured": found.remeasured_cost,
            "uncertainty": found.remeasured_cost_uncertainty,
        }
        row |= found.measured | found.recommended | found.held
        if {"a_mod", "f_mod"} <= row.keys():
            row["modulation_index"] = modulation_index(row["a_mod"], row["f_mod"])
        return row

    def check_comparable(self, problem: Mapping[str, Any], simulated: bool) -> None:
        """Refuse trials that measured something else than an optimisation of this problem will."""
        then, now = (
            {
                **each,
                "band_hz": [*(each.get("band_hz") or BAND_HZ)],
                "parameters": {*each["bounds"]},
            }
            for each in (self.problem, {**problem, "simulated": simulated})
        )
        self.check_same(then, now, "cost", "maximise", "band_hz", "parameters")
        if self.rows and (missing := set(Goal.stated_in(problem).names[1:]) - set(self.rows[0])):
            raise ValueError(
                f"run {self.start['scan_id']} did not record {missing} with its trials"
            )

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
        return Judge.current(Space(self.problem["bounds"]), Goal.stated_in(self.problem), self.rows)


def result_of(
    described: Mapping[str, Any], rows: list[dict[str, Any]], stopped_by: str
) -> Optimisation:
    """The result of the trials of a run with this entry `optimisation`."""
    bounds, maximise, cost = map(described.__getitem__, ("bounds", "maximise", "cost"))
    more = {key: described.get(key) for key in ("constraints", "objectives", "target", "held")}
    result = summarise_trials(bounds, rows, maximise, cost, stopped_by, **more)
    return replace(result, left_at={}, at_recommended=False) if described.get("scheme") else result


def read_history(run: Any) -> MsgGenerator[History]:
    """The optimisation with this scan id, negative index or uid."""
    history = History(**vars((yield from read_run(run, "optimise", "primary"))))
    if history.problem["format"] > FORMAT:
        raise ValueError(f"run {run!r} was made by a newer spinsky: upgrade to read it")
    return history
