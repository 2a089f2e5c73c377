"""Calling a lab's own function within one of our runs, as a cost or as a point of a series."""

import contextlib
import re
from collections.abc import Callable, Mapping
from typing import Any

from bluesky.preprocessors import plan_mutator
from bluesky.utils import Msg, MsgGenerator, single_gen

from ..declaring.streams import Stream


class _ReadingLost(Exception):
    """A pause that lands on a read makes the RunEngine answer it with None."""


def outcome_of(function: Callable[[], Any]) -> MsgGenerator[Any]:
    """What a plan stub or a plain function returns. A dict gets names and values fit to record."""
    with contextlib.suppress(_ReadingLost):
        return (yield from _attempt(function))
    return (yield from _attempt(function))


def _attempt(function: Callable[[], Any]) -> MsgGenerator[Any]:
    if hasattr(outcome := function(), "send"):
        outcome = yield from plan_mutator(outcome, _watch)
    if not isinstance(outcome, Mapping):
        return outcome
    return {
        re.sub("[./]", "_", str(name)): each.get("value", each) if type(each) is dict else each
        for name, each in outcome.items()
    }


def _watch(msg: Msg) -> tuple[MsgGenerator[Any] | None, None]:
    def answered() -> MsgGenerator[None]:
        if (yield msg) is None:
            raise _ReadingLost(f"{msg.obj.name} gave no reading")

    if msg.command == "create" and msg.kwargs.get("name") == "primary":
        return single_gen(Msg("create", name="readings")), None  # `primary` is for our own rows.
    is_read = msg.command in ("read", "locate") and not isinstance(msg.obj, Stream)
    return answered() if is_read else None, None
