"""Hands archived runs to the plans that go on from them."""

import asyncio
from collections.abc import Sequence

from bluesky import RunEngine
from bluesky.utils import Msg

from ..archive import Archive
from ..archive.reading.streams import RunStreams
from ..files.start_document import measurement_of
from ..plans.stubs.earlier import READ_COMMAND, EarlierRun


def serve_earlier_runs(engine: RunEngine, archive: Archive) -> None:
    """Teach a RunEngine to answer `read_run`."""

    def read(run: int | str, kind: str, streams: Sequence[str]) -> EarlierRun:
        start = archive.start(run)
        if measurement_of(start)["kind"] != kind:
            raise ValueError(f"run {run!r} is no run of {kind}, but of {start.get('plan_name')}")
        stored = RunStreams(streams, timestamps=False).extend(archive.documents(start["uid"]))
        used = {name: stream for name, stream in stored.streams.items() if len(stream)}
        keys = {name: stream.descriptors[-1]["data_keys"] for name, stream in used.items()}
        return EarlierRun(start, {name: stream.columns() for name, stream in used.items()}, keys)

    async def answer(msg: Msg) -> EarlierRun:
        return await asyncio.to_thread(read, *msg.args)

    engine.register_command(READ_COMMAND, answer)
