"""The frame around every plan: metadata, staging, baseline, result, and a safe ending."""

import functools
import json
from collections.abc import Callable, Mapping, Sequence
from importlib.metadata import version
from typing import Any, TypeVar

from bluesky import preprocessors as bpp
from bluesky.utils import Msg, MsgGenerator

from ...devices.rig import Rig
from ...files.start_document import MEASUREMENT_KEY, check_no_note_is_reserved
from ..declaring.arguments import plain
from ..declaring.run import Run
from ..declaring.staging import putting_back, staged
from ..declaring.streams import Surroundings

Result = TypeVar("Result")

#: The version of a run's entry under `MEASUREMENT_KEY`, and of the layout of its rows.
FORMAT = 2


@functools.cache
def software_versions() -> dict[str, str]:
    """The versions of the packages that a result depends on."""
    names = ("spinsky", "bluesky", "ophyd", "numpy", "scipy", "numba", "lmfit")
    return {name: version(name) for name in names}


def start_metadata(
    kind: str,
    arguments: Mapping[str, Any],
    settings: Mapping[str, Any],
    md: Mapping[str, Any] | None,
    primary: str = "primary",
) -> dict[str, Any]:
    """A run's metadata. Outside the reserved key it is for people, and `md` may replace it."""
    check_no_note_is_reserved(md or {})
    arguments, settings = plain(arguments), plain(settings)
    ours = {"format": FORMAT, "kind": kind, "primary": primary}
    ours["settings"] = {**arguments, **settings}
    usual = {"plan_name": kind, "plan_args": arguments, "versions": software_versions()}
    return {**usual, **settings, **(md or {}), MEASUREMENT_KEY: ours}


def in_run(
    rig: Rig,
    body: Callable[[Run], MsgGenerator[Result]],
    *,
    plan_name: str,
    plan_args: Mapping[str, Any],
    stage: Sequence[Any] = (),
    md: Mapping[str, Any] | None = None,
) -> MsgGenerator[Result]:
    """Run `body` as one run, and store the result that it returns.

    The devices in `stage` are unstaged last to first however the run ends, which makes them safe.
    Unlike a declared measurement, such a run has no analysis to repeat.
    """
    run = Run(rig)
    run.holds_rows = False
    start = start_metadata(plan_name, plan_args, {"rig": rig.name, "simulated": rig.simulated}, md)
    start[MEASUREMENT_KEY]["kind"] = ""
    return (yield from framed(run, body(run), start, stage, name=plan_name))


def framed(
    run: Run,
    steps: MsgGenerator[Any],
    start: Mapping[str, Any],
    stage: Sequence[Any],
    name: str,
    prepare: MsgGenerator[None] | None = None,
    put_back: bool = False,
) -> MsgGenerator[Any]:
    """Take the steps in a run of their own, or else in streams of the run that is open.

    `prepare` comes first, so that any baseline has the settings that are measured with. With
    `put_back`, every instrument that is moved ends as if it had been in `stage`.
    """
    results: list[Any] = []

    def recorded() -> MsgGenerator[None]:
        # Of a run that is another plan's, the start document says nothing of this measurement.
        described = {"measurement": json.dumps(start[MEASUREMENT_KEY])} if run.prefix else {}
        yield from run.part().record("baseline", run.rig, *run.rig.also_in_baseline, **described)
        with run.files:
            results.append((yield from steps))
            yield from run.record_result(results[0])

    def whole() -> MsgGenerator[None]:
        yield from prepare or ()
        if is_joining:
            run.prefix = f"{name}_"
            yield from recorded()
        else:
            completed = bpp.finalize_wrapper(recorded(), run.declare_primary)
            yield from bpp.run_wrapper(completed, md=dict(start))
        for instrument in run.kept:
            instrument.keep()

    yield Msg("configure", surroundings := Surroundings(run, start))
    is_joining = surroundings.is_run_open
    if not surroundings.is_real:
        outline = bpp.run_wrapper(_first_step(steps), md=dict(start))
        yield from staged(bpp.pchain(prepare or iter(()), outline), stage)
        return None
    yield from staged(putting_back(whole(), stage) if put_back else whole(), stage)
    return results[0]


def _first_step(steps: MsgGenerator[Any]) -> MsgGenerator[None]:
    """All that `summarize_plan` and `check_limits` can be shown: the rest depends on data."""
    for message in steps:
        if message.command == "rewindable":  # Recording has begun.
            break
        yield message
        if message.command == "wait":
            break
    steps.close()
