"""Results across runs, and searches by plain names."""

import csv
import io

import numpy as np
import pytest
from bluesky.plan_stubs import mv
from bluesky.plans import count
from ophyd import Signal
from typer.testing import CliRunner

from spinsky import open_lab
from spinsky.lab.cli import app
from spinsky.plans import raster_odmr


@pytest.fixture(scope="module")
def week(tmp_path_factory):
    """Fields of 9.5 and 10.4 mT, a sweep that is too weak to give one, and a stock plan."""
    with open_lab(archive=tmp_path_factory.mktemp("week"), plots=False, seed=1) as lab:
        results = []
        for z_mt, power_dbm, sample in [(0, -5, "D7"), (1, 0, "=D8"), (1, -40, "D7")]:
            lab.RE(mv(lab.nv.coils.z, z_mt))
            plan = raster_odmr(lab.nv, 120, power_dbm=power_dbm)
            results.append(lab.RE(plan, sample=sample, status="new").plan_result)
        lab.RE(count([Signal(name="room_c")]))
        yield lab, results


def test_a_row_has_the_notes_the_arguments_and_the_trusted_numbers(week):
    lab, results = week
    table = lab.results()
    assert table["scan_id"].tolist() == [1, 2, 3, 4]
    assert table["plan"].tolist() == [*["raster_odmr"] * 3, "count"]
    row = table.iloc[1]
    assert (row["sample"], row["power_dbm"], row["points"], row["ok"]) == ("=D8", 0, 120, True)
    assert (row["bz_mt"], row["bz_error_mt"]) == (
        results[1].field_mt[2],
        results[1].field_errors_mt[2],
    )
    assert row["lines_centres_8_mhz"] == results[1].lines.centres_mhz[7]
    assert not table["ok"][2] and lab.results(3)[["magnitude_mt", "baseline"]].isna().all(axis=None)
    assert lab.results(2, [1, 3], sample="D7")["scan_id"].tolist() == [1, 3]
    assert lab.results(sample="none such").empty


@pytest.mark.parametrize(
    ("search", "scan_ids"),
    [
        ({"plan": "raster_odmr"}, [1, 2, 3]),
        ({"power_dbm": -5}, [1]),
        ({"scan_id": {"$gt": 2}}, [3, 4]),
        ({"magnitude_mt": {"$gte": 0, "$lt": 10}}, [1]),
        ({"power_dbm": {"$nin": [0, -5]}}, [3]),
        ({"bz_mt": {"$exists": False}}, [4]),
        ({"result.ok": False}, [3]),
        ({"status": "new", "ok": True}, [1, 2]),
        ({"plan": raster_odmr, "points": np.int64(120), "scan_id": range(2, 9)}, [2, 3]),
        ({"mw_power_dbm": {-5, -40}}, [1, 3]),
    ],
)
def test_both_searches_take_plain_names_and_ranges(week, search, scan_ids):
    lab, _ = week
    assert lab.results(**search)["scan_id"].tolist() == scan_ids
    assert sorted(header.start["scan_id"] for header in lab.db(**search)) == scan_ids


@pytest.mark.parametrize("way", ["results", "db"])
def test_a_slip_in_a_search_is_named(week, way, caplog):
    search = getattr(week[0], way)
    with pytest.raises(ValueError, match=r"scan_id cannot be searched by \$over, only \$lt"):
        search(scan_id={"$over": 2})
    search(smaple="D7", sample="d7", power_dbm=(-5, 0))
    assert "No run has a value named 'smaple'" in caplog.text
    assert "No run has sample='d7'. The latest values are 'D7', '=D8'." in caplog.text
    assert "A range is written" in caplog.text


def test_the_command_gives_numbers_and_keeps_text_from_a_spreadsheet(week):
    lab, results = week
    runs = ["runs", "--archive", str(lab.archive.folder), "--where", "magnitude_mt>10"]
    (row,) = csv.DictReader(io.StringIO(CliRunner().invoke(app, [*runs, "--csv"]).stdout))
    assert (float(row["magnitude_mt"]), row["sample"]) == (results[1].magnitude_mt, "'=D8")
    shown = CliRunner().invoke(app, [*runs, "--show", "bz_mt"]).stdout.splitlines()
    assert float(shown[1].split()[-1]) == pytest.approx(9.3, abs=0.03) and len(shown) == 2


def test_an_archive_named_before_the_command_wins_over_the_environment(week):
    listed = CliRunner().invoke(app, ["--archive", str(week[0].archive.folder), "runs"])
    assert "raster_odmr" in listed.stdout
