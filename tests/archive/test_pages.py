"""Event pages as columns, in exports and in imports."""

import os
import shutil
import subprocess
import sys
import tracemalloc
from copy import deepcopy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import spinsky
from spinsky.archive import Archive
from spinsky.archive.exporting import export_run
from spinsky.archive.store.journal import JournalFile, read_records
from spinsky.files import read_run
from spinsky.lab.file_analysis.importing import import_files
from support.archived_runs import Run, assert_same


def paged_run(archive, pages, rows=1000):
    run = Run(archive.write, spinsky={}, scan_id=7)
    for page in range(pages):
        x = np.arange(page * rows, (page + 1) * rows)
        run.page(x=x, signal=np.sin(x))
        run.documents.clear()
    return run


def imported(archive, path):
    (outcome,) = import_files(archive, [path])
    return outcome.status


@given(
    pages=st.lists(st.lists(st.floats() | st.integers(-9, 9), min_size=1), min_size=1, max_size=5),
    kind=st.sampled_from([list, np.array, lambda values: list(np.array(values))]),
    block_bytes=st.sampled_from([1, 2000, 2**20]),
)
def test_pages_of_any_kind_and_length_join_up(shared, pages, kind, block_bytes):
    run = Run(shared.write)
    for values in pages:
        run.page(x=kind(values))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("spinsky.archive.reading.streams.BLOCK_BYTES", block_bytes)
        columns = shared.columns(run.stop().uid)
    assert_same(columns["x"], np.concatenate(pages))
    assert columns["seq_num"].tolist() == list(range(1, len(columns["x"]) + 1))
    assert_same(list(shared.documents(run.uid)), run.documents)


def test_a_column_widens_from_one_block_to_the_next(archive, monkeypatch):
    monkeypatch.setattr("spinsky.archive.reading.streams.BLOCK_BYTES", 1)
    run = Run(archive.write).event(late=None, trace=[1, 2], mixed=1)
    columns = archive.columns(run.event(late=3, trace=[1, 2, 3], mixed="high").uid)
    assert_same(columns["late"], np.array([np.nan, 3]))
    assert_same(columns["trace"], np.array([[1, 2, np.nan], [1, 2, 3]]))
    assert columns["mixed"].tolist() == ["1", "high"]


def test_csv_has_a_line_for_each_row_and_imports_as_pages(archive, tmp_path):
    run = paged_run(archive, 3).page("extra", y=np.arange(2500.0)).stop()
    export_run(archive, 7, tmp_path / "run.csv")
    # As text, since pandas' own parser is exact only in its newer releases.
    table = pd.read_csv(tmp_path / "run.csv", comment="#", dtype=object).map(float)
    assert list(table) == ["time (s)", "x", "signal"]
    np.testing.assert_allclose(table["time (s)"], archive.columns(7)["time"], rtol=1e-15)
    np.testing.assert_allclose(table["signal"], np.sin(np.arange(3000)), rtol=0, atol=1e-15)
    with Archive(tmp_path / "other") as other:
        assert imported(other, tmp_path / "run.csv") == "imported"
        assert [name for name, _ in other.documents(run.uid)].count("event_page") == 6
        for stream in ("primary", "extra"):
            assert_same(other.columns(run.uid, stream), archive.columns(run.uid, stream))


@pytest.mark.parametrize("name", ["run.csv", "run.nc"])
def test_an_export_ten_times_as_long_takes_no_more_memory(archive, tmp_path, monkeypatch, name):
    for module in ("archive.reading.streams", "files.tables"):
        monkeypatch.setattr(f"spinsky.{module}.BLOCK_BYTES", 20_000)
    monkeypatch.setattr("spinsky.archive.reading.streams.MOST_BYTES_IN_MEMORY", 20_000)
    peaks = []
    for pages in (1, 4, 40):
        run = paged_run(archive, pages, rows=250).stop()
        if peaks:  # The first export imports libraries, which is slow when traced.
            tracemalloc.start()
        export_run(archive, run.uid, tmp_path / name)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]
    assert read_run(tmp_path / name).streams["primary"]["x"].tolist() == list(range(10_000))


def test_an_import_that_is_cut_short_leaves_nothing_and_can_be_repeated(archive, tmp_path):
    run = paged_run(archive, 5).stop()
    export_run(archive, run.uid, tmp_path / "run.nc")
    flush, calls = JournalFile.flush, []

    def interrupted(journal):
        if calls.append(journal) or len(calls) > 4:
            raise KeyboardInterrupt
        flush(journal)

    with Archive(tmp_path / "other") as other:
        with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(JournalFile, "flush", interrupted)
            imported(other, tmp_path / "run.nc")
        assert not other.select()
        assert imported(other, tmp_path / "run.nc") == "imported"
        assert len(other.columns(-1)["x"]) == 5000


def test_importing_completes_a_part_of_the_run_but_never_shortens_it(archive, tmp_path):
    run = paged_run(archive, 1)
    export_run(archive, run.uid, tmp_path / "early.nc")
    export_run(archive, run.page(x=[1000], signal=[0.0]).stop().uid, tmp_path / "whole.nc")
    with Archive(tmp_path / "other") as other:
        names = ("early", "whole", "early", "whole")
        statuses = [imported(other, tmp_path / f"{name}.nc") for name in names]
        assert statuses == ["imported", "imported", "present", "present"]
        assert (len(other.select()), len(other.columns(1)["x"])) == (1, 1001)


def test_importing_completes_a_run_of_format_1_that_was_cut_short(tmp_path):
    stored = Path(__file__).parents[1] / "stored" / "format-1"
    folder = shutil.copytree(stored / "archive", tmp_path / "old")
    uid = read_run(stored / "run.csv").start["uid"]
    journal = folder / "journals" / f"{uid}.journal"
    events = [each for each in read_records(journal) if "signal" in each.doc.get("data", {})]
    journal.write_bytes(journal.read_bytes()[: events[0].end])
    (folder / "unfinished").mkdir()
    (folder / "unfinished" / f"{uid}.run").touch()
    with Archive(folder) as archive:
        part = archive.columns(uid)["signal"]
        assert [imported(archive, stored / "run.csv") for _ in "12"] == ["imported", "present"]
        assert len(archive.columns(uid)["signal"]) > len(part)
        assert (archive.uid(1), archive.uid(-3)) == (uid, uid)


def test_a_file_that_the_result_names_travels_with_the_export(archive, tmp_path):
    run = paged_run(archive, 1).asset(archive.assets_folder / "a1.npy").stop()
    (tmp_path / "out").mkdir()
    written = export_run(archive, run.uid, tmp_path / "out/run.csv")
    assert [path.name for path in written] == ["run.csv", "run.picture.npy"]
    with Archive(tmp_path / "other") as other:
        assert imported(other, tmp_path / "out") == "imported"
        assert other.assets(-1)["picture_file"].read_bytes() == written[1].read_bytes()


LIMITED_COMMAND = """
import resource, sys
from spinsky.lab.cli import main
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
try:
    main()
finally:
    print(sorted({"tiled", "pandas", "scipy", "xarray", "bluesky"} & set(sys.modules)))
"""


@pytest.mark.skipif(os.name != "posix", reason="it needs a limit on the size of files")
@pytest.mark.parametrize("name", ["run.csv", "run.nc"])
def test_an_export_loads_little_and_fails_plainly_when_there_is_no_room(archive, tmp_path, name):
    paged_run(archive, 10).stop()
    arguments = ["export", "-1", tmp_path / name, "--archive", archive.folder]
    ended = subprocess.run([sys.executable, "-c", LIMITED_COMMAND, *arguments], capture_output=True)
    assert (ended.returncode, ended.stdout) == (1, b"[]\n")
    assert ended.stderr.decode().strip().endswith(f"{name} cannot be written: File too large")
    assert list(tmp_path.glob("run*")) == []


def test_a_plans_rows_come_back_exactly_and_cost_little_more_than_their_values(tmp_path):
    live = []
    with spinsky.open_lab(archive=tmp_path, plots=False, seed=1) as lab:
        plan = spinsky.plans.raster_odmr(lab.nv, 600, 10)
        (uid,) = lab.RE(plan, lambda *each: live.append(deepcopy(each))).run_start_uids
        pages = [each for each in lab.archive.documents(uid) if each[0] == "event_page"]
    assert_same(pages, [each for each in live if each[0] == "event_page"])
    records = read_records(tmp_path / "journals" / f"{uid}.journal")
    stored = sum(each.end - each.offset for each in records if each.name == "event_page")
    fields = len(pages[0][1]["data"])
    assert stored / 6000 < 8 * fields + 32
