import shutil
import tempfile
from datetime import datetime

import event_model
import numpy as np
import pytest
import typer
from bluesky.plans import scan
from typer.testing import CliRunner

from spinsky import plans
from spinsky.archive import Archive, read_frames
from spinsky.archive.exporting import export_run
from spinsky.callbacks.views import view_of
from spinsky.lab.commands import export, importing
from spinsky.lab.file_analysis.analyse import Options
from spinsky.lab.file_analysis.importing import import_files
from spinsky.models.nv.hamiltonian import centres_mhz
from spinsky.models.opm.scope import OpmScale
from support.free_lines import resonance
from support.lab_files import as_workbook, files_in_use

FREQ_MHZ = np.linspace(2650, 3100, 226)
FIELD_MT = [1.1, 2.4, 6.0]
HEADER = "Measured 2021-06-05 14:30:00\nsample: D7\npower (dBm): -3\nfreq,sweep 1,sweep 2,sweep 3"

app = typer.Typer(rich_markup_mode=None)
app.command("import")(importing.import_files)
app.command("export")(export.export)


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def sweeps(centres, count):
    lines = sum(resonance(FREQ_MHZ, centre, 8) for centre in centres)
    return 1000 + 25 * lines + np.random.default_rng(0).normal(size=(count, len(FREQ_MHZ)))


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "data"
    (folder / "day 2").mkdir(parents=True)
    table = np.c_[FREQ_MHZ, sweeps(centres_mhz(FIELD_MT), 3).T]
    np.savetxt(folder / "eight.csv", table, delimiter=",", header=HEADER)
    np.save(folder / "day 2/freq.npy", FREQ_MHZ)
    np.save(folder / "day 2/one.npy", sweeps([2800], 1))
    (folder / "day 2/broken.mat").write_bytes(bytes(200))
    (folder / "figure.png").write_bytes(bytes(200))
    return folder


@pytest.fixture
def archive(tmp_path):
    with Archive(tmp_path / "imports") as opened:
        yield opened


def import_one(archive, path):
    [outcome] = import_files(archive, [path])
    assert outcome.status == "imported", outcome.detail
    for name, doc in archive.documents(outcome.uids[0]):
        event_model.schema_validators[event_model.DocumentNames[name]].validate(doc)
    return outcome.uids[0]


def test_a_bad_file_stops_no_other_and_nothing_is_imported_twice(folder, tmp_path):
    first = run("import", folder, "--archive", tmp_path / "new")
    assert first.exit_code == 1
    assert str(first.exception) == "files: 1 failed, 1 skipped, 2 imported"
    (folder / "day 2/broken.mat").unlink()
    shutil.copy(folder / "eight.csv", folder / "copy.csv")
    second = run("import", folder, "--archive", tmp_path / "new")
    assert second.exit_code == 0
    assert second.stdout.endswith("3 present, 1 skipped\n")


def test_an_import_searches_and_plots_like_a_scan_of_our_own(lab, folder, tmp_path):
    own = lab.RE(plans.raster_odmr(lab.nv, points=60, sweeps=1)).run_start_uids[0]
    uid = import_one(lab.archive, folder / "eight.csv")
    for stream in ("primary", "result"):
        lacking = set(lab.archive.columns(own, stream)) - set(lab.archive.columns(uid, stream))
        assert lacking <= {"lines_spikes_mhz", "lines_faint_mhz"}  # stored only if there are any
    signal = lab.archive.columns(uid)["signal"]
    np.testing.assert_allclose(signal, sweeps(centres_mhz(FIELD_MT), 3).ravel())
    assert lab.archive.columns(uid, "result")["field_mt"][0] == pytest.approx(FIELD_MT, abs=0.01)
    [header] = lab.db(sample="D7")
    assert header.start["header"]["power (dBm)"] == -3
    assert header.start["time"] == datetime(2021, 6, 5, 14, 30).timestamp()
    lab.display.save_figure(uid, tmp_path / "figure.png")
    assert (tmp_path / "figure.png").stat().st_size > 20_000


def test_one_line_keeps_its_centre_but_claims_no_field(archive, folder):
    result = archive.columns(import_one(archive, folder / "day 2/one.npy"), "result")
    assert (result["ok"][0], result["lines_ok"][0]) == (False, True)
    assert result["lines_centres_mhz"][0] == pytest.approx([2800], abs=0.4)


def test_each_of_many_spectra_becomes_a_run(archive, tmp_path):
    rows = np.vstack([sweeps([centre], 1) for centre in (2750, 2950)])
    np.savez(tmp_path / "a.npz", f=FREQ_MHZ, pl=rows)
    [outcome] = import_files(archive, [tmp_path / "a.npz"])
    np.testing.assert_array_equal([archive.columns(uid)["signal"] for uid in outcome.uids], rows)


def test_an_opm_record_keeps_its_channels(archive, tmp_path):
    volts = np.random.default_rng(0).normal(0, 1e-5, 2000).round(14)
    rows = np.c_[np.arange(2000) / 200, volts]  # pandas 2 rounds over 15 digits imperfectly.
    np.savetxt(tmp_path / "a.txt", rows, "%.14f", header="t (s)\tCh. 1 (V)")
    uid = import_one(archive, tmp_path / "a.txt")
    np.testing.assert_array_equal(archive.columns(uid)["ch_1_v"], volts)
    assert archive.columns(uid, "result")["v_per_rthz"][0] == pytest.approx(1e-6, rel=0.15)


def test_a_noise_file_gets_each_channels_floor_and_spectrum(archive, tmp_path):
    time_s, white = np.arange(2000) / 200, np.random.default_rng(0).normal(0, 10, (2, 2000))
    header = "t (s)\tx (pT)\ty (pT)"  # 1 and 3 pT/√Hz
    np.savetxt(tmp_path / "a.txt", np.c_[time_s, white[0], 3 * white[1]], "%.3f", header=header)
    uid = import_one(archive, tmp_path / "a.txt")
    result, view = archive.columns(uid, "result"), view_of(archive.documents(uid))
    for name, level in (("x", 1000), ("y", 3000)):
        floor, error = (result[f"floor_{name}{mark}_ft_per_rthz"][0] for mark in ("", "_error"))
        assert floor == pytest.approx(level, abs=4 * error) and error < 0.06 * level
        freq_hz, density = (
            result[f"spectrum_{name}_{end}"][0] for end in ("freq_hz", "ft_per_rthz")
        )
        assert freq_hz[-1] == pytest.approx(100)
        assert np.mean(density**2) ** 0.5 == pytest.approx(level, rel=0.06)
        assert any(np.array_equal(each.get_ydata(), density) for each in view.axes["noise"].lines)


def test_a_record_too_slow_for_the_band_still_gets_its_spectrum(archive, tmp_path):
    rows = np.c_[np.arange(500) / 2, np.random.default_rng(0).normal(0, 1, 500)]
    np.savetxt(tmp_path / "a.txt", rows, header="t (s)\tx (pT)")
    view = view_of(archive.documents(import_one(archive, tmp_path / "a.txt")))
    assert not view.result["ok"] and np.isnan(view.result["floor_x_ft_per_rthz"])
    assert np.median(view.curve().y) == pytest.approx(1000, rel=0.1)


def test_a_sweep_gets_its_field_axis_and_fits(archive, tmp_path):
    ramp_v = np.linspace(-1, 1, 1000)
    x, noise = (30 * ramp_v - 2) / 4, np.random.default_rng(0).normal(0, 1e-4, (2, 1000))
    rows = np.c_[ramp_v + 1, 1 / (1 + x**2) + noise[0], noise[1] - 0.1 * x / (1 + x**2), ramp_v]
    np.savetxt(tmp_path / "a.txt", rows, header="t (s)\tpd (V)\tout (V)\tcoil (V)")
    options = Options(scale=OpmScale(nt_per_volt=30))
    [outcome] = import_files(archive, [tmp_path / "a.txt"], options)
    sweep = archive.columns(outcome.uids[0], "sweep")
    x = (sweep["field_nt"] - 2) / 4
    assert sweep["field_nt"] == pytest.approx(30 * (sweep["lab_time_s"] - 1))
    assert sweep["transmission_fit"] == pytest.approx(1 / (1 + x**2), abs=1e-3)
    assert sweep["demodulated_tangent"] == pytest.approx(-0.1 * x, rel=0.02, abs=1e-3)
    view = view_of(archive.documents(outcome.uids[0]))
    assert view.axes["resonance"].get_xlabel() == view.axes["line"].get_xlabel() == "Field (nT)"
    assert view.axes["resonance"].lines[-1].get_ydata() == pytest.approx(sweep["transmission_fit"])
    with Archive(tmp_path / "other") as other:
        assert_round_trip(archive, outcome.uids[0], tmp_path / "run.csv", other)


def assert_round_trip(source, uid, path, target):
    export_run(source, uid, path)
    assert import_one(target, path) == uid
    streams = [doc["name"] for name, doc in source.documents(uid) if name == "descriptor"]
    for stream in streams:
        np.testing.assert_equal(target.columns(uid, stream), source.columns(uid, stream))
    assert next(import_files(target, [path])).status == "present"


@pytest.mark.parametrize("name", ["run.csv", "run.nc"])
def test_runs_of_any_plan_import_back_to_the_same_numbers(lab, archive, tmp_path, name):
    for plan in (
        plans.raster_odmr(lab.nv, points=70, sweeps=2, reference=True),
        scan([lab.nv.detector], lab.nv.source.freq_mhz, 2860, 2880, 5),
    ):
        assert_round_trip(lab.archive, lab.RE(plan).run_start_uids[0], tmp_path / name, archive)


def test_a_cube_travels_with_its_frames_and_maps(archive, tmp_path):
    cube = sweeps([2800], 12).T.reshape(-1, 3, 4).astype(np.uint16)
    np.savez(tmp_path / "cube.npz", f=FREQ_MHZ, frames=cube)
    uid = import_one(archive, tmp_path / "cube.npz")
    with Archive(tmp_path / "other") as other:
        assert_round_trip(archive, uid, tmp_path / "run.nc", other)
        np.testing.assert_array_equal(
            read_frames(dict(other.documents(uid))["stream_resource"]), cube
        )
        assert (other.assets_folder / other.columns(uid, "result")["maps_file"][0]).exists()


def test_export_replaces_a_file_only_when_told_to(archive, folder):
    uid = import_one(archive, folder / "eight.csv")
    command = ("export", uid, folder / "eight.csv", "--archive", archive.folder)
    assert "--force" in str(run(*command).exception)
    assert (folder / "eight.csv").read_text().startswith("# Measured")
    assert run(*command, "--force").exit_code == 0
    assert "|B| = 6.55" in (folder / "eight.csv").read_text(encoding="utf-8")


def test_a_cubes_maps_are_let_go_before_their_folder_is_removed(archive, tmp_path, monkeypatch):
    in_use, cleanup = [], tempfile.TemporaryDirectory.cleanup

    def watched(folder):
        in_use.append(files_in_use(folder.name))
        cleanup(folder)

    monkeypatch.setattr(tempfile.TemporaryDirectory, "cleanup", watched)
    np.savez(tmp_path / "cube.npz", f=FREQ_MHZ, frames=sweeps([2800], 12).T.reshape(-1, 3, 4))
    import_one(archive, tmp_path / "cube.npz")
    assert in_use == [[]]


def test_a_folders_workbooks_are_imported_and_its_settings_files_are_not(archive, tmp_path):
    (folder := tmp_path / "books").mkdir()
    as_workbook(folder, {"f": FREQ_MHZ, "pl": sweeps([2800], 1)[0]})
    (folder / "scan-InfoFile.txt").write_text("Laser Power = 5.0mW")
    (folder / "~$scan.xlsx").write_bytes(bytes(165))  # Excel's lock
    outcomes = import_files(archive, [folder])
    assert [(each.path.name, each.status) for each in outcomes] == [("scan.xlsx", "imported")]
