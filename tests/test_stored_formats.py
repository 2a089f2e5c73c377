"""What earlier releases stored still opens, whole. Never write the samples again."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from ophyd import Signal

from spinsky import models, open_lab
from spinsky.files import read_run
from spinsky.lab.file_analysis.importing import import_files
from spinsky.lab.rig_file import read_rig_file
from spinsky.models import Calibration, CoilCalibration
from spinsky.plans import optimise
from support.archived_runs import assert_same_numbers

STORED = Path(__file__).parent / "stored"


@pytest.fixture
def stored():
    return STORED / "format-1"


@pytest.fixture
def expected(stored):
    return json.loads((stored / "expected.json").read_bytes())


def test_an_archive(stored, expected, tmp_path):
    with open_lab(archive=shutil.copytree(stored / "archive", tmp_path / "a"), plots=False) as lab:
        (raster,) = lab.db(sample="D7")
        assert list(raster.table("result")["field_mt"].iloc[0]) == expected["field_mt"]
        assert lab.archive.analyses(1)[0].result["field_mt"][0] < -8
        assert lab.runs[2]["primary"]["frame"].read().shape == (240, 2, 2)
        np.testing.assert_array_equal(lab.maps(2).field_mt, expected["map_field_mt"])
        lab.RE(optimise(lab.opm, resume=3, max_trials=5))
        earlier, carried_on = (lab.archive.columns(scan_id)["cost"] for scan_id in (3, 4))
        np.testing.assert_array_equal(carried_on[:2], earlier[:2])


def test_rig_files_and_a_calibration(stored):
    assert read_rig_file(stored / "nv.toml").nv.coils.limit_mt == 3
    assert read_rig_file(stored / "opm.toml").opm.heater
    assert Calibration.load(stored / "calibration.json").hwhm_mhz == 4.3


@pytest.mark.parametrize("kind", ["line-finder", "paper-mlp"])
def test_a_network_predicts_what_it_did(stored, expected, kind):
    pytest.importorskip("torch")
    predicted_mhz = models.load_network(stored / f"{kind}.safetensors").predict(
        [expected["signal"]]
    )
    np.testing.assert_allclose(predicted_mhz, expected[kind], rtol=0, atol=0.01)


@pytest.mark.parametrize("name", ["run.csv", "run.nc"])
def test_an_export(stored, expected, name):
    run = read_run(stored / name)
    assert run.start["uid"] == expected["raster_uid"]
    assert list(run.streams["result"]["field_mt"][0]) == expected["field_mt"]


def test_an_archive_and_exports_of_format_2(tmp_path):
    with zipfile.ZipFile(STORED / "format-2" / "every-plan.zip") as sample:
        sample.extractall(tmp_path)
    expected = json.loads((tmp_path / "expected.json").read_bytes())
    with open_lab(archive=tmp_path / "archive", plots=False) as lab:
        for name, run in expected.items():
            assert not lab.archive.verify(run["uid"]).damage, name
            assert len(lab.db[run["uid"]].table()) == run["rows"], name
            assert lab.archive.columns(run["uid"], "result")["summary"][0] == run["summary"], name
        for name in ("hanle_1d", "characterise"):
            uid = expected[name]["uid"]
            assert_same_numbers(lab.reanalyse(uid), lab.archive.columns(uid, "result"))
        assert lab.maps(expected["widefield_odmr"]["uid"]).ok.shape == (2, 2)
        track = lab.archive.columns(expected["track_field"]["uid"])
    for export in ("track.csv", "track.nc"):
        with open_lab(archive=tmp_path / export[-2:], plots=False) as lab:
            (outcome,) = import_files(lab.archive, [tmp_path / export])
            np.testing.assert_equal(lab.archive.columns(*outcome.uids), track)


def test_an_optimisation_of_format_2(tmp_path):
    with zipfile.ZipFile(STORED / "format-2" / "optimisation.zip") as sample:
        sample.extractall(tmp_path)
    gain, turns = Signal(name="gain", value=0.01), Signal(name="turns", value=2)

    def coupling():
        cost = 1 + np.log10(gain.get() / 0.003) ** 2 + (turns.get() - 5) ** 2 / 9
        return {"cost": cost, "uncertainty": 0.01, "heat": turns.get()}

    with open_lab(archive=tmp_path, plots=False) as lab:
        stored = lab.archive.columns(1)
        assert_same_numbers(lab.reanalyse(1), lab.archive.columns(1, "result"))
        assert lab.optima().loc[1, ["trials", "turns", "ok"]].tolist() == [16, 4, True]
        lab.RE(optimise(parameters=[gain, turns], cost=coupling, resume=1, max_trials=20))
        np.testing.assert_array_equal(lab.archive.columns(2)["heat"][:16], stored["heat"])
        assert turns.get() == 4 and gain.get() == pytest.approx(0.003, rel=0.3)


def test_a_coil_calibration():
    coils = CoilCalibration.load(STORED / "format-2" / "coil-calibration.json")
    assert coils.strengths == pytest.approx((1.1015, 0.9017, 1.0008), abs=1e-4)


def test_a_calibration_of_version_2():
    calibration = Calibration.load(STORED / "format-2" / "calibration.json")
    stored = json.loads((STORED / "format-2" / "calibration.json").read_bytes())
    again = json.loads(json.dumps(calibration.to_dict()))
    assert all(again[key] == value for key, value in stored.items() if key != "version")
