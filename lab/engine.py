"""The lab's RunEngine: it archives first, outlives bad callbacks, and fails safe."""

import asyncio
import contextlib
import dataclasses
import logging
import time
from collections.abc import Callable, Iterable
from typing import Any, cast

from bluesky import RunEngine
from bluesky.bundlers import RunBundler
from bluesky.preprocessors import msg_mutator
from bluesky.run_engine import RunEngineResult
from bluesky.utils import DuringTask, Msg, MsgGenerator
from event_model import DocumentNames

from ..archive import Archive
from ..archive.store.codec import check_nesting, new_row_uids
from ..callbacks import guarded
from ..devices.errors import InstrumentError
from ..devices.instrument import Instrument, attempt_all, check_within
from ..files.start_document import check_no_note_is_reserved
from ..plans.declaring.arguments import plain
from ..plans.declaring.messages import first_uses
from ..plans.declaring.streams import Stream

log = logging.getLogger(__name__)

_ABORT_TIMEOUT_S = 60.0
# Bluesky logs these with a traceback, though the error is raised too, or the user asked to abort.
_NO_NEWS = ("Run aborted", "No open traces left to close!")


def _is_news(record: logging.LogRecord) -> bool:
    return record.msg not in _NO_NEWS


class _Bundler(RunBundler):
    """Emits our pages with each row's own time, where Bluesky's would give all of them one.

    It also leaves out the check against the schema, which takes longer than a row takes to measure.
    """

    async def _collect_event_pages(self, collect_obj: Any, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(collect_obj, Stream):
            return await super()._collect_event_pages(collect_obj, *args, **kwargs)
        for page in collect_obj.collect_pages():
            uids = new_row_uids(len(page["time"]))
            compose = self._descriptors[collect_obj.name].compose_event_page
            await self.emit(DocumentNames.event_page, compose(**page, uid=uids, validate=False))
        return []


class LabEngine(RunEngine):
    """`RE(plan)` returns an object whose `plan_result` is the plan's result."""

    RunBundler = _Bundler

    def __init__(self, archive: Archive, during_task: DuringTask) -> None:
        super().__init__(
            call_returns_result=True,
            scan_id_source=lambda _: archive.next_scan_id(),
            during_task=during_task,
        )
        #: Made safe by a pause or a failure even of a plan that never touched them.
        self.hazards: list[Instrument] = []
        #: Those that the rig file gives to a lab's further devices.
        self.limits: dict[Any, tuple[float, float]] = {}
        #: Whether some are stand-ins, which makes even a run without a rig a simulated one.
        self.has_stand_ins = False
        self._returned: Any = None
        self._check_sample, self.md_validator = self.md_validator, self._check_metadata
        self.log.logger.addFilter(_is_news)
        self.preprocessors.append(self._failing_safe)
        # Unguarded, since a run that cannot be stored has to stop.
        super().subscribe(archive.write)

    def __call__(
        self, plan: Iterable[Msg], subs: Any = None, /, **metadata: Any
    ) -> RunEngineResult:
        """Run a plan. `subs` are callbacks for this plan alone; keywords are stored with it."""
        return cast(RunEngineResult, super().__call__(plan, subs, **metadata))

    def stop(self) -> RunEngineResult:
        """End a paused plan as a success. Ours then give a result from the data so far."""
        stopped = cast(RunEngineResult, super().stop())
        if not self.call_returns_result:
            return stopped
        return dataclasses.replace(stopped, plan_result=self._returned)

    def return_only_uids(self) -> None:
        """For the queue server, which would send each result, maps and all, to its manager."""
        self._call_returns_result = False

    def subscribe(self, func: Callable[[str, Any], object], name: str = "all") -> int:
        """Add a callback. If it raises, that is reported once and the run goes on."""
        return super().subscribe(guarded(func), name)

    def request_abort(self) -> None:
        """Abort the plan, if one is running or paused, from any thread and without waiting."""

        async def abort() -> None:
            if self.state in ("running", "pausing", "paused", "suspending"):
                # What it had started may fail as outputs go off, and must not cut its clean-up.
                started, self._pardon_failures = self._pardon_failures, asyncio.Event()
                cast(asyncio.Event, started).set()
                with contextlib.redirect_stdout(None):  # The terminal may be gone.
                    await self._abort_coro("the lab was closed")
                cast(asyncio.Event, self._run_permit).set()

        if self.state != "idle":
            asyncio.run_coroutine_threadsafe(abort(), self.loop)

    def end_plan(self) -> None:
        """Abort the plan, if one is running or paused, and wait for its clean-up."""
        self.request_abort()
        deadline_s = time.monotonic() + _ABORT_TIMEOUT_S
        while self.state not in ("idle", "panicked"):
            if time.monotonic() > deadline_s:
                raise TimeoutError(f"the plan did not end in {_ABORT_TIMEOUT_S:g} s")
            time.sleep(0.01)

    def close(self) -> None:
        """End the engine's thread."""
        self.loop.call_soon_threadsafe(self.loop.stop)
        self._th.join(_ABORT_TIMEOUT_S)
        if not self.loop.is_running():
            self.loop.close()

    def _check_metadata(self, start: Any) -> None:
        """`RE(raster_odmr(nv), power_dbm=-20)` would archive a power that was never applied."""
        check_nesting(dict(start))
        self._check_sample(start)
        check_no_note_is_reserved({**self._metadata_per_call, **self.md})
        arguments = start.get("plan_args", {})
        for key, value in self._metadata_per_call.items():
            if key in arguments and key != start.get("rig") and plain(value) != arguments[key]:
                raise ValueError(
                    f"keywords after the plan are only notes; to set {key}, "
                    f"write RE({start['plan_name']}(..., {key}={value!r}))"
                )

    async def _set(self, msg: Msg) -> Any:
        moves = {msg.obj: msg.args[0]} if msg.args else {}
        if hasattr(msg.obj, "RealPosition") and isinstance(axes := moves.get(msg.obj), dict):
            moves = {getattr(msg.obj, name): axes[name] for name in axes}  # Bluesky merges them.
        for device in moves.keys() & self.limits.keys():
            check_within(device.name, moves[device], self.limits[device])
        return await super()._set(msg)

    def _status_object_completed(self, ret: Any, fut: asyncio.Future, pardon_failures: Any) -> None:
        # A pause cancels the future, and Bluesky would print a traceback on finding it so.
        waiting = self.loop.create_future() if fut.cancelled() else fut
        super()._status_object_completed(ret, waiting, pardon_failures)

    def _failing_safe(self, plan: MsgGenerator[Any]) -> MsgGenerator[Any]:
        """Give any plan, a user's own included, the clean-up that ours get by staging."""
        # What each was resting at. A plan within this one stages them, and so overwrites that.
        used: dict[Instrument, Any] = {}
        self._returned = None

        def keep(instrument: Instrument) -> None:
            instrument.keep()
            used[instrument] = instrument.resting

        watch = first_uses({"set", "stage", "null"}, keep)

        def note(msg: Msg) -> Msg:
            if msg.command == "open_run":  # Bluesky makes JSON of it before it is validated.
                check_nesting(msg.kwargs)
                msg.kwargs.update({"simulated": True} if self.has_stand_ins else {})
            return watch(msg)

        try:
            for instrument in self.hazards:
                yield note(Msg("null", instrument))  # The engine pauses only what it has seen.
            self._returned = yield from msg_mutator(plan, note)
            return self._returned
        except BaseException:
            for instrument, resting in used.items():
                instrument.resting = resting
            try:
                # All stop first: the sensor's sweep would move coils that had just been put back.
                attempt_all([*(each.stop for each in used), *(each.make_safe for each in used)])
            except InstrumentError as error:
                log.error("could not be made safe: %s", error)
            raise
