"""Telling runs apart by what differs between them."""

from collections.abc import Sequence
from typing import Any

from ..files.start_document import choices_of
from ..models.units import split_units
from .follower import RunFollower, run_title

_MOST_NAMED = 3


class Conditions:
    """What a run was measured with: its plan, notes and arguments, and its rig's settings."""

    def __init__(self, run: RunFollower) -> None:
        self.start = run.start
        chosen = {"plan_name": run.start.get("plan_name"), **choices_of(run.start)}
        chosen.pop("imported_from", None)
        for key, given in (run.start.get("plan_args") or {}).items():
            if given is None and not isinstance(chosen[key], float):  # Such as a seed.
                chosen[key] = None
        self.chosen = {key: _plain(value) for key, value in chosen.items()}
        keys = {k: v for stream in run.descriptors for k, v in run.data_keys(stream).items()}
        # Only what can be set has limits. A temperature that is read back wanders in later digits.
        self.settings = {
            key: float(f"{value:.3g}")
            for key, value in run.baseline.items()
            if "limits" in keys.get(key, {})
        }


def differences(followed: Sequence[RunFollower]) -> dict[str, list[Any]]:
    """The first few conditions that differ, with each run's value.

    A setting of the rig counts only if it tells runs apart that nothing before it did.
    """
    runs = [Conditions(run) for run in followed]
    found = {
        name: values
        for name, values in _columns([run.chosen for run in runs]).items()
        # A note may be missing, but another plan's lack of an argument is no difference.
        if len({*values} if any(name in run.start for run in runs) else {*values} - {None}) > 1
    }
    settings = _columns([run.settings for run in runs]).items()
    for name, values in sorted(settings, key=lambda each: -len({*each[1]})):
        apart = max(len({*zip(*found.values(), strict=True)}), 1)
        if len({*zip(*found.values(), values, strict=True)}) > apart:
            found[name] = values
    return dict(list(found.items())[:_MOST_NAMED])


def _columns(rows: list[dict[str, Any]]) -> dict[str, list[Any]]:
    return {name: [row.get(name) for row in rows] for row in rows for name in row}


def labels(runs: Sequence[RunFollower]) -> list[str]:
    """For each run, its number and what differs; or its title, if nothing does."""
    found = differences(runs)
    texts = []
    for index, run in enumerate(runs):
        title, *others = run_title(run.start).split(" · ")
        if "imported_from" in run.start:
            others = others[:1]
        elif found:
            others = []
        others += [_text(name, values[index]) for name, values in found.items()]
        texts.append(" · ".join(filter(None, [title, *others])))
    return texts


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return f"[{', '.join(f'{v:g}' if isinstance(v, float) else str(v) for v in value)}]"
    return str(value) if isinstance(value, dict) else value


def _text(name: str, value: Any) -> str:
    if value is None:
        return ""
    if name in ("plan_name", "sample", "method"):
        return str(value)
    words, units = split_units(name)
    return f"{words} {value:{'g' if isinstance(value, float) else ''}} {units}".strip()
