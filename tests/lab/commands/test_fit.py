import json
import subprocess
import sys

import numpy as np
import pytest
import typer
from scipy.io import loadmat, savemat
from typer.testing import CliRunner

from spinsky.lab.commands.fit import fit
from spinsky.models.nv.hamiltonian import centres_mhz
from support import real_files
from support.free_lines import resonance

FREQ_MHZ = np.linspace(2650, 3100, 451)
FIELD_MT = [1.1, 2.4, 6.0]

app = typer.Typer(rich_markup_mode=None)
app.command()(fit)


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def answer(*arguments):
    return json.loads(run(*arguments, "--json").stdout, parse_constant=pytest.fail)


def spectrum(centres, seed=0, **form):
    lines = sum(resonance(FREQ_MHZ, centre, 7, **form) for centre in centres)
    return 1000 + 25 * lines + np.random.default_rng(seed).normal(size=len(FREQ_MHZ))


def table(tmp_path, *columns, header=""):
    np.savetxt(tmp_path / "a.csv", np.c_[columns], delimiter=",", header=header)
    return tmp_path / "a.csv"


@pytest.mark.parametrize("kind", ["dips", "derivative"])
def test_eight_lines_give_the_field(tmp_path, kind):
    path = table(tmp_path, FREQ_MHZ, spectrum(centres_mhz(FIELD_MT), kind=kind))
    found = answer(path)
    assert (found["ok"], found["reason"]) == (True, "")
    assert found["field_mt"] == pytest.approx(FIELD_MT, abs=0.01)
    printed_mt = run(path).stdout.partition("|B| = ")[2].split()[0]
    assert float(printed_mt) == pytest.approx(found["magnitude_mt"], abs=1e-4)


@pytest.mark.parametrize(
    "centres", [[2800, 2940], centres_mhz(FIELD_MT)[:4], [2680, 2705, 2790, 2850, 2880, 2905, 3060]]
)
def test_lines_that_determine_no_field_give_none(tmp_path, centres):
    found = answer(table(tmp_path, FREQ_MHZ, spectrum(centres)))
    assert found["centres_mhz"] == pytest.approx(centres, abs=0.3)
    assert (found["ok"], found["field_mt"]) == (True, None)
    assert found["field_reason"]


def test_no_resonance_is_an_answer_and_a_bad_file_is_an_error(tmp_path):
    path = table(tmp_path, FREQ_MHZ, spectrum([]))
    assert run(path).exit_code == 0
    assert "no resonance" in answer(path)["reason"]
    path.write_text("")
    assert run(path).exit_code == 1
    assert answer(path) == {
        "ok": False,
        "reason": "the file is empty",
        "centres_mhz": [],
        "centre_errors_mhz": [],
        "field_mt": None,
    }


def test_the_data_settle_which_unnamed_column_is_the_signal_unless_they_disagree(tmp_path):
    path = table(tmp_path, FREQ_MHZ, spectrum([], seed=1), spectrum([2800]))
    assert answer(path)["centres_mhz"] == pytest.approx([2800], abs=0.3)
    path = table(tmp_path, FREQ_MHZ, spectrum([2900], seed=1), spectrum([2800]))
    assert "--column" in answer(path)["reason"]
    assert answer(path, "--column", 2)["centres_mhz"] == pytest.approx([2900], abs=0.3)


def test_an_unnamed_tuning_voltage_does_not_pass_for_gigahertz(tmp_path):
    signal = spectrum([2800, 2942])
    path = table(tmp_path, np.linspace(2, 3, len(signal)), signal)
    assert "tuning voltage" in answer(path)["reason"]
    assert answer(path, "--unit", "GHz")["ok"]
    assert answer(table(tmp_path, FREQ_MHZ / 1e3, signal))["ok"]


def test_many_spectra_get_an_answer_each(tmp_path):
    centres = [2750, 2800, 2850]
    np.savez(tmp_path / "a.npz", f=FREQ_MHZ, pl=[spectrum([each], each) for each in centres])
    found = answer(tmp_path / "a.npz")
    assert "--row" in found["reason"]
    assert [each["centres_mhz"][0] for each in found["spectra"]] == pytest.approx(centres, abs=0.3)
    assert answer(tmp_path / "a.npz", "--row", 1)["centres_mhz"] == pytest.approx([2800], abs=0.3)


def test_a_cube_gives_the_range_of_its_pixels_and_their_maps(tmp_path):
    pixels = [[spectrum([2800 + x / 2], 9 * y + x) for x in range(5)] for y in range(3)]
    savemat(tmp_path / "a.mat", {"M": pixels, "F": FREQ_MHZ / 1e3})
    found = answer(tmp_path / "a.mat", "--maps", tmp_path / "maps.nc")
    assert found["centres_mhz"] == pytest.approx([2801], abs=0.2)
    assert found["pixels"]["centre_ranges_mhz"][0] == pytest.approx([2800, 2802], abs=0.4)
    assert (tmp_path / "maps.nc").exists()


def test_an_opm_sweep_gives_width_and_slope(tmp_path):
    time_s = np.linspace(0, 1.4, 3000)
    ramp = 0.5 - np.abs(time_s - 1)
    u, noise = 100 * ramp / 6, np.random.default_rng(0).normal(0, 1e-4, (2, len(time_s)))
    channels = 0.03 * u / (1 + u**2) + noise[0], ramp, 1 + 0.2 / (1 + u**2) + noise[1]
    path = table(tmp_path, time_s, *channels, header="Time (s),A (V),B (V),C (V)")
    assert "--span-nt" in answer(path)["reason"]
    for option in ("--span-nt", "--nt-per-volt"):
        found = answer(path, option, 100)
        assert found["ok"]
        assert found["fwhm_nt"] == pytest.approx(12, rel=0.01)
        assert found["slope_mv_per_nt"] == pytest.approx(5, rel=0.02)


@pytest.mark.parametrize(("axis", "options"), [("B (pT)", []), ("t (ms)", ["--span-nt", 100])])
def test_an_opm_sweep_with_no_ramp_channel(tmp_path, axis, options):
    field_pt = np.linspace(-50_000, 50_000, 400)
    volts = 1 / (1 + (field_pt / 6000) ** 2) + np.random.default_rng(0).normal(0, 0.003, 400)
    found = answer(table(tmp_path, field_pt, volts, header=f"{axis},signal"), *options)
    assert found["fwhm_nt"] == pytest.approx(12, rel=0.01)


def test_an_opm_noise_record_gives_its_floor(tmp_path):
    # At 200 samples a second, 10 µV of white noise is 1 µV/√Hz.
    volts = np.random.default_rng(0).normal(0, 1e-5, 8000)
    path = table(tmp_path, np.arange(8000) / 200, 1 + 5 * volts, volts, header="t,A (V),B (V)")
    assert answer(path)["v_per_rthz"] == pytest.approx(1e-6, rel=0.08)
    assert answer(path, "--slope-mv-per-nt", 2)["ft_per_rthz"] == pytest.approx(500, rel=0.08)


def test_the_command_loads_neither_tiled_nor_torch(tmp_path):
    path = table(tmp_path, FREQ_MHZ, spectrum([2800]))
    code = (
        "import sys; from spinsky.lab.cli import app; app(sys.argv[1:], standalone_mode=False); "
        "print({'tiled', 'torch', 'bluesky'} & set(sys.modules))"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", code, "fit", path, "--json"], text=True
    )
    assert json.loads(printed.splitlines()[0])["ok"]
    assert printed.splitlines()[1] == "set()"


@pytest.mark.parametrize("pattern", real_files.SPECTRA)
def test_other_labs_spectra(real_data, pattern):
    centres, magnitude_mt = real_files.SPECTRA[pattern]
    found = answer(*real_data.glob(pattern))
    assert real_files.has_centres(found, centres, 1)
    if magnitude_mt:
        assert found["magnitude_mt"] == pytest.approx(magnitude_mt, abs=0.02)


@pytest.mark.parametrize("name", real_files.MISREAD)
def test_other_labs_awkward_spectra(real_data, name):
    found = answer(real_data / "misread" / name)
    assert real_files.has_centres(found, *real_files.MISREAD[name])
    assert found["field_mt"] is None or len(found["centres_mhz"]) > 2


@pytest.mark.parametrize("pattern", real_files.REFUSED)
def test_other_labs_files_without_an_answer(real_data, pattern):
    found = answer(*real_data.glob(pattern))
    assert not found["ok"]
    assert real_files.REFUSED[pattern] in found["reason"]


def test_the_fields_of_haim_et_al(real_data):
    for name, magnitude_mt in real_files.HAIM_SINGLE.items():
        assert answer(real_data / name)["magnitude_mt"] == pytest.approx(magnitude_mt, abs=0.02)
    folder = real_data / "haim2024/high_field"
    published_mt = loadmat(folder / "field_vals_x.mat")["field_vals_x"][0, 0] / 1000
    found = answer(folder / "norm_x_1.mat", folder / "freq.mat")
    assert found["magnitude_mt"] == pytest.approx(published_mt, abs=0.02)


def test_other_labs_arrays_and_opm_files(real_data):
    row = answer(real_data / "arrays/field_sweep.npz", "--row", 20)
    assert row["centres_mhz"] == pytest.approx(real_files.FIELD_SWEEP_ROW_20, abs=1)
    cube = answer(real_data / "arrays/widefield_cube.mat")
    assert cube["pixels"]["centre_ranges_mhz"] == [pytest.approx([3220.5, 3223.0], abs=1)]
    sweep = answer(real_data / "opm/moku_sweep.csv", "--span-nt", 64.24)
    assert (sweep["fwhm_nt"], sweep["slope_mv_per_nt"]) == pytest.approx((8.46, 0.92), rel=0.02)
    assert set(answer(real_data / "opm/quspin_background.csv")["channels"]) == set("xyz")


def test_unnamed_columns_that_flicker_together_are_a_signal_and_its_reference(tmp_path):
    laser = np.random.default_rng(2).normal(1, 0.05, len(FREQ_MHZ))
    path = table(tmp_path, FREQ_MHZ, laser * spectrum([], seed=1), laser * spectrum([2800]))
    found = answer(path)
    assert (found["kind"], found["centres_mhz"]) == ("dips", pytest.approx([2800], abs=0.4))


def test_a_plot_is_saved_where_it_is_asked_for_and_leaves_the_json_clean(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = table(tmp_path, FREQ_MHZ, spectrum([2800.0]))
    assert answer(path, "--plot")["ok"]
    assert run(path, "--plot", "own.svg").exit_code == 0
    assert len(list(tmp_path.glob("*.png"))) == 1
    assert "free lines" in (tmp_path / "own.svg").read_text("utf-8")
