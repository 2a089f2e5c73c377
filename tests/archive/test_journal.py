"""What is written comes back exactly, whatever happens to the process, the file or the disk."""

import dataclasses
import enum
import errno
import json
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import bluesky.plan_stubs as bps
import bluesky.plans as bp
import bluesky.preprocessors as bpp
import event_model
import numpy as np
import pytest
import xarray as xr
from bluesky import RunEngine
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from ophyd import Signal

from spinsky.archive import Archive, read_frames
from spinsky.archive.store.journal import JournalFile
from support.archived_runs import Run, assert_same, event_data

NUMPY = arrays.arrays(arrays.scalar_dtypes(), arrays.array_shapes(min_dims=0, min_side=0))
LEAVES = st.one_of(
    st.none(), st.booleans(), st.integers(), st.floats(), st.complex_numbers(), st.binary(),
    st.text(st.characters()), NUMPY, NUMPY.filter(np.size).map(lambda array: array.flat[0]),
)  # fmt: skip
VALUES = st.recursive(
    LEAVES,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.tuples(inner, inner)
        | st.dictionaries(st.text() | st.integers(), inner, max_size=3)
    ),
    max_leaves=6,
)


def journal_of(archive):
    (path,) = archive.folder.rglob("*.journal")
    return path


@given(value=VALUES)
def test_documents_come_back_exactly(shared, value):
    run = Run(shared.write, note=value).event(x=1.0).event(x=value).stop()
    assert_same(list(shared.documents(run.uid)), run.documents)
    assert len(shared.columns(run.uid)["x"]) == 2


def test_a_users_own_objects_are_kept_as_plain_values(archive):
    class Colour(enum.Enum):
        RED = 1

    @dataclasses.dataclass
    class Holder:
        size_mm: float

    odd = {"colour": Colour.RED, "holder": Holder(2.0), "file": Path("a"), "kind": int, "s": {3}}
    run = Run(archive.write, **odd).stop()
    start = next(archive.documents(run.uid))[1]
    assert [start[key] for key in odd] == ["RED", {"size_mm": 2.0}, "a", "<class 'int'>", (3,)]


def test_metadata_that_cannot_be_stored_does_not_cost_the_run(archive):
    cycle = []
    cycle.append(cycle)
    run = Run(archive.write, sample="D7", odd={"cycle": cycle, "size": 2})
    run.event(x=xr.DataArray(np.arange(2000.0))).stop()
    start = next(archive.documents(run.uid))[1]
    assert (start["sample"], start["odd"]["size"], start["odd"]["cycle"][:2]) == ("D7", 2, "[[")
    assert_same(archive.columns(run.uid)["x"][0], np.arange(2000.0))


def test_a_reused_buffer_does_not_change_earlier_events(archive):
    run, buffer = Run(archive.write), np.zeros(2)
    for value in (1, 2):
        buffer[:] = value
        run.event(x=buffer)
    assert archive.columns(run.uid)["x"].tolist() == [[1, 1], [2, 2]]


def test_runs_open_at_once_are_kept_apart(archive):
    first, second = Run(archive.write), Run(archive.write)
    for step in range(3):
        first.event(x=step)
        second.page(y=[step, step])
    for run in (first.stop(), second.event(y=9).stop()):
        assert_same(list(archive.documents(run.uid)), run.documents)


def test_documents_that_fit_no_run_are_refused(archive):
    run = Run(archive.write).event(x=1).stop()
    with pytest.raises(ValueError, match="already"):
        archive.write(*run.documents[0])
    with pytest.raises(ValueError, match="no open run"):
        archive.write(*run.documents[2])
    assert_same(list(archive.documents(run.uid)), run.documents)


def test_a_journal_cut_at_any_byte_recovers_its_whole_documents(archive, tmp_path):
    run = Run(archive.write)
    ends = [journal_of(archive).stat().st_size]
    ends += [run.event(x=step) and journal_of(archive).stat().st_size for step in range(3)]
    for cut in [*range(0, ends[-1], 53), *ends]:
        copy = shutil.copytree(archive.folder, tmp_path / "copy")
        with (copy / journal_of(archive).relative_to(archive.folder)).open("r+b") as file:
            file.truncate(cut)
        with Archive(copy) as recovered:
            documents = list(recovered.documents(run.uid)) if recovered.select() else []
        shutil.rmtree(copy)
        kept = sum(end <= cut for end in ends[1:])
        assert event_data(documents) == [{"x": step} for step in range(kept)]
        if cut >= ends[0]:
            stop = documents[-1][1]
            assert stop["interrupted"]
            assert stop["num_events"].get("primary", 0) == kept
            event_model.schema_validators[event_model.DocumentNames.stop].validate(stop)


def test_damage_in_the_middle_loses_one_event_and_says_so(archive, caplog):
    run = Run(archive.write).event(x="first").event(x="second").event(x="third").stop()
    journal_of(archive).write_bytes(journal_of(archive).read_bytes().replace(b"second", b"sec0nd"))
    assert list(archive.columns(run.uid)["x"]) == ["first", "third"]
    assert "damaged" in caplog.text


ENDLESS_RUN = """
import itertools, sys, time
import numpy as np
from spinsky.archive import Archive

archive = Archive(sys.argv[1])
archive.write("start", {"uid": "endless", "time": time.time(), "scan_id": archive.next_scan_id()})
archive.write("descriptor", {"uid": "d", "run_start": "endless", "name": "primary"})
for step in itertools.count():
    event = {"descriptor": "d", "seq_num": step + 1, "time": time.time(), "timestamps": {}}
    archive.write("event", event | {"data": {"x": np.full(5000, step)}})
    print(step, flush=True)
"""


@pytest.mark.parametrize("events_seen", [1, 40])
def test_a_killed_process_loses_and_doubles_nothing(tmp_path, events_seen):
    command = [sys.executable, "-c", ENDLESS_RUN, tmp_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as writer:
        seen = [writer.stdout.readline() for _ in range(events_seen)]
        with Archive(tmp_path) as reader:
            assert "stop" not in dict(reader.documents("endless"))
        writer.kill()
        seen += writer.stdout.readlines()
    with Archive(tmp_path) as archive:
        steps = archive.columns("endless")["x"][:, -1]
        assert steps.tolist() == list(range(len(steps)))
        assert len(steps) - len(seen) in (0, 1)
        assert dict(archive.documents("endless"))["stop"]["interrupted"]
        assert archive.next_scan_id() == 2


def test_closing_marks_an_open_run_interrupted(tmp_path):
    with Archive(tmp_path) as archive:
        run = Run(archive.write).event(x=1)
    assert dict(archive.documents(run.uid))["stop"]["interrupted"]
    with pytest.raises(ValueError, match="closed"):
        run.event(x=2)


def counting(archive):
    """Start counting to five; gives the documents seen and the signal that clean-up resets."""
    engine, output, seen = RunEngine(), Signal(name="output", value=1), []
    engine.subscribe(archive.write)
    engine.subscribe(lambda name, doc: seen.append((name, doc)))
    with pytest.raises(OSError, match=r"space|full"):
        engine(bpp.finalize_wrapper(bp.count([output], 5), bps.mv(output, 0)))
    return seen, output


def test_a_disk_that_fills_stops_the_plan_and_keeps_its_data(archive, monkeypatch):
    flush, calls = JournalFile.flush, []

    def failing_flush(journal):
        calls.append(journal)
        if len(calls) > 4:
            raise OSError(errno.ENOSPC, "No space left on device")
        flush(journal)

    monkeypatch.setattr(JournalFile, "flush", failing_flush)
    seen, output = counting(archive)
    monkeypatch.undo()
    assert output.get() == 0
    assert [name for name, _ in seen] == ["start", "descriptor", "event", "event", "stop"]
    with Archive(archive.folder) as reopened:
        assert_same(list(reopened.documents(seen[0][1]["uid"]))[2:4], seen[2:4])


def test_no_run_begins_on_a_full_disk(archive, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    seen, _ = counting(archive)
    assert not event_data(seen)


def test_scan_ids_are_unique_and_outlive_their_counter(tmp_path):
    def take(_):
        with Archive(tmp_path) as archive:
            return [archive.next_scan_id() for _ in range(5)]

    with ThreadPoolExecutor(4) as pool:
        assert sorted(np.ravel(list(pool.map(take, range(4))))) == list(range(1, 21))
    with Archive(tmp_path) as archive:
        Run(archive.write, scan_id=archive.next_scan_id()).stop()
        (tmp_path / "scan_id").unlink()
        assert archive.next_scan_id() == 22


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "archive.json").write_text(json.dumps({"format": 3}))
    with pytest.raises(ValueError, match="upgrade"):
        Archive(tmp_path)


def test_the_environment_names_the_default_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("SPINSKY_ARCHIVE", str(tmp_path))
    with Archive() as archive:
        assert archive.folder == tmp_path.resolve()


def test_frames_replay_after_the_folder_has_moved(archive, tmp_path):
    frames = np.arange(24, dtype=np.uint16).reshape(4, 2, 3)
    run = Run(archive.write).frames(archive.assets_folder / "a b.h5", frames).stop()
    with Archive(archive.folder.rename(tmp_path / "Müller #2 100%25")) as moved:
        documents = list(moved.documents(run.uid))
        resource = dict(documents)["stream_resource"]
        read = [read_frames(resource, doc) for name, doc in documents if name == "stream_datum"]
        assert_same(np.concatenate(read), frames)
        assert_same(read_frames(resource), frames)


def test_replay_keeps_the_pace_of_the_labs_clock(archive):
    run = Run(archive.write).event(lab_time_s=500.0).event(lab_time_s=900.0).stop()
    waits, seen = [], []
    archive.replay(run.uid, lambda *pair: seen.append(pair), pace=2, sleep=waits.append)
    assert_same(seen, run.documents)
    assert waits == pytest.approx([0, 200], abs=20)
    with pytest.raises(ValueError, match="pace"):
        archive.replay(run.uid, pace=0)


def test_analyses_lie_beside_a_run_and_do_not_change_it(archive):
    run = Run(archive.write).event(x=1.0).stop()
    before = journal_of(archive).read_bytes()
    results = [{"field_mt": np.array([1.0, np.nan]), "ok": ok} for ok in (False, True)]
    for result in results:
        archive.store_analysis(run.uid, "../refit", result, {"lines": 8})
    with Archive(archive.folder) as reopened:
        analyses = reopened.analyses(run.uid)
    assert_same([analysis.result for analysis in analyses], results)
    assert (analyses[0].name, analyses[0].settings) == ("../refit", {"lines": 8})
    assert journal_of(archive).read_bytes() == before
    with pytest.raises(ValueError, match="dataclass or a mapping"):
        archive.store_analysis(run.uid, "bare", 3.0)


def test_a_run_that_another_pc_is_writing_is_left_alone_until_it_falls_silent(archive, tmp_path):
    with mock.patch("platform.node", return_value="other-pc"):
        run = Run(archive.write).event(x=1.0)
    synchronised = shutil.copytree(archive.folder, tmp_path / "copy")  # No lock comes with it.
    with Archive(synchronised) as here:
        assert [name for name, _ in here.documents(run.uid)][-1] == "event"
    (marker,) = synchronised.glob("unfinished/*.run")
    os.utime(marker, (time.time() - 7200,) * 2)
    with Archive(synchronised) as here:
        assert list(here.documents(run.uid))[-1][1]["interrupted"]
