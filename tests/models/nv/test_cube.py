import h5py
import numpy as np
import pytest
import xarray
from lmfit.models import LinearModel, PseudoVoigtModel
from scipy.io import loadmat

from spinsky.models import FieldRange, calibrate, fit_cube
from spinsky.models.nv.cube import CubeMaps, chunks, fit
from support.isolated_ray import run_isolated
from support.nv_spectra import (
    BONDS,
    DOUBLET,
    FIELD_MT,
    FREQ_MHZ,
    TRIPLET,
    dips,
    lines_by_axis,
    peaks,
    true_centres,
)

Y, X = np.mgrid[-1:1:36j, -1:1:30j]
# A swing of many linewidths, with a cliff down the middle.
OWN_MT = np.stack([0.5 * X, 0.6 * Y * X, 1.2 * Y + 0.8 * (X > 0)])
D_MHZ = 2870 + 2 * X
LIGHT = 4e6 * np.exp(-(X**2 + Y**2))


def frames(spectra):
    return np.moveaxis(spectra, -1, 0)


def camera(field_mt, freq_mhz=FREQ_MHZ, seed=0, **shape):
    clean = dips(freq_mhz, np.moveaxis(field_mt, 0, -1), snr=np.inf, d_mhz=D_MHZ, **shape)
    return np.random.default_rng(seed).poisson(LIGHT * frames(clean)).astype(np.uint32)


TOTAL_MT = FIELD_MT[:, None, None] + OWN_MT
CUBE = camera(TOTAL_MT)


@pytest.fixture(scope="module")
def maps():
    return fit_cube(FREQ_MHZ, CUBE)


def coverage(found, truth, errors):
    return np.mean(np.abs(found - truth) < errors)


def test_every_map_agrees_with_the_scene_within_honest_errors(maps):
    centres = frames(true_centres(np.moveaxis(TOTAL_MT, 0, -1), D_MHZ))
    assert maps.ok.all()
    assert np.abs(maps.centres_mhz - centres).max() < 1.5
    assert 0.63 < coverage(maps.centres_mhz, centres, maps.centre_errors_mhz) < 0.73
    assert 0.63 < coverage(maps.field_mt, TOTAL_MT, maps.field_errors_mt) < 0.73
    assert 0.63 < coverage(maps.d_mhz, D_MHZ, maps.d_error_mhz) < 0.73
    assert np.median(maps.hwhm_mhz) == pytest.approx(5, rel=0.05)
    assert np.median(maps.contrasts[0]) == pytest.approx(-0.024, rel=0.05)
    np.testing.assert_allclose(maps.baseline, LIGHT, rtol=0.002)
    assert "100.0% ok, 8 lines" in maps.summary()


def test_sixty_shuffled_points_of_peaks():
    freq_mhz = np.random.default_rng(0).permutation(np.linspace(2530, 3250, 60))
    maps = fit_cube(freq_mhz, 1 - camera(TOTAL_MT, freq_mhz) / LIGHT)
    assert maps.ok.mean() > 0.99
    assert np.abs(maps.field_mt - TOTAL_MT)[:, maps.ok].max() < 0.2
    assert np.median(maps.contrasts[0]) == pytest.approx(0.024, rel=0.1)


@pytest.mark.parametrize("bias_mt", [(0.1, 3, 8), (3, 3.1, 8)])
def test_sixty_points_follow_lines_that_merge_and_part(bias_mt):
    freq_mhz = np.linspace(2530, 3250, 60)
    field_mt = np.stack([0.5 * X, 0.3 * Y, 0.2 * X * Y], axis=-1) + bias_mt
    centres = true_centres(field_mt)
    noise = np.random.default_rng(0).normal(0, 0.04, (60, *X.shape))
    maps = fit_cube(freq_mhz, frames(peaks(freq_mhz, centres)) + noise)
    wrong = np.abs(maps.centres_mhz - frames(centres)).max(axis=0) > 3
    assert maps.ok.mean() > 0.9
    assert np.mean(maps.ok & wrong) < 0.005


@pytest.mark.parametrize("unit", [1e-30, 1e25])
def test_the_unit_does_not_matter(maps, unit):
    scaled = fit_cube(FREQ_MHZ, unit * CUBE[:, :2, :2])
    assert scaled.field_mt == pytest.approx(maps.field_mt[:, :2, :2], abs=0.02)


def test_pixels_need_not_resemble_their_neighbours():
    fields = FieldRange((4, 10)).sample(X.size, 0).T.reshape(3, *X.shape)
    maps = fit_cube(FREQ_MHZ, camera(fields))
    wrong = np.abs(maps.field_mt - np.sort(np.abs(fields), axis=0)).max(axis=0) > 0.2
    assert maps.ok.mean() > 0.97
    assert np.mean(maps.ok & wrong) < 0.002


@pytest.mark.parametrize(("sign", "lines"), [(1, 8), (-1, 8), (-1, 1)])
def test_a_lock_in_cameras_derivatives(sign, lines):
    field_mt = np.moveaxis(TOTAL_MT[:, ::3, ::3], 0, -1)
    centres_mhz, freq_mhz = true_centres(field_mt)[..., :lines], np.arange(2540, 3240, 2.5)
    distances = (freq_mhz[:, None] - centres_mhz[..., None, :]) / 5
    slopes = sign * np.sum(distances / (1 + distances**2) ** 2, axis=-1)
    maps = fit_cube(freq_mhz, np.random.default_rng(0).normal(frames(slopes), 0.01))
    assert maps.ok.mean() > 0.98
    assert 0.6 < coverage(maps.centres_mhz, frames(centres_mhz), maps.centre_errors_mhz) < 0.8


def test_eight_resolved_triplets():
    freq_mhz, field_mt = np.linspace(2740, 3000, 600), 0.4 * TOTAL_MT
    cube = camera(field_mt, freq_mhz, hwhm_mhz=0.6, offsets_mhz=TRIPLET)
    maps, field_mt = fit_cube(freq_mhz, cube[:, :10]), field_mt[:, :10]
    assert maps.ok.mean() > 0.99
    assert np.abs(maps.field_mt - field_mt)[:, maps.ok].max() < 0.02


@pytest.mark.parametrize(
    ("window", "signs", "swing_mt", "shape"),
    [
        ((2700, 2850), [-1], 1.5, {}),
        ((2700, 3040), [-1, 1], 1.5, {}),
        ((2776, 2796), [-1], 0.15, {"hwhm_mhz": 0.5, "offsets_mhz": TRIPLET}),
        ((2780, 2792), [-1], 0.08, {"hwhm_mhz": 0.4, "offsets_mhz": DOUBLET}),
    ],
)
def test_one_or_two_lines_give_the_field_along_their_axis(window, signs, swing_mt, shape):
    freq_mhz, along_mt = np.linspace(*window, 100), 3 + swing_mt * X * Y
    centres = 2870 + 28.0249 * along_mt[..., None] * signs
    cube = frames(np.random.default_rng(0).normal(50 - peaks(freq_mhz, centres, **shape), 0.03))
    is_pair = len(signs) == 2
    maps = fit_cube(freq_mhz, cube, bias_mt=None if is_pair else np.full(3, np.sqrt(3)))
    assert maps.ok.all()
    assert maps.centres_mhz == pytest.approx(frames(centres), abs=1)
    assert np.isnan(maps.field_mt).all()
    own = maps.minus(3.0)
    assert own.projection_mt == pytest.approx(along_mt - 3, abs=0.03)
    covered = coverage(own.projection_mt, along_mt - 3, own.projection_error_mt)
    # A lone line's error includes that of D, which here is exactly as assumed.
    assert 0.6 < covered < 0.76 if is_pair else covered == 1


def windows_on(chosen, swing_mt=0.15):
    """A cube of the two windows about these (axis, branch) of an ensemble, and the projection."""
    field_mt = np.array([2.2, 4.1, 8.3]) + swing_mt * np.stack([X, Y, X * Y], axis=-1)[::3, ::3]
    lines_mhz = lines_by_axis(field_mt)
    freq_mhz = np.concatenate([lines_mhz[6, 5][at] + np.linspace(-22, 22, 40) for at in chosen])
    along_mt = field_mt @ BONDS[chosen[0][0]]
    return freq_mhz, frames(dips(freq_mhz, field_mt, hwhm_mhz=3)), along_mt


# The last pairs are centred on D. Only their movement across the image could give them away.
@pytest.mark.parametrize(
    ("chosen", "swing_mt"),
    [([(2, 0), (0, 1)], 0.15), ([(0, 0)], 0.15), ([(2, 0), (3, 1)], 0.15), ([(2, 0), (3, 1)], 0)],
)
def test_lines_that_are_not_one_axis_give_no_projection(chosen, swing_mt):
    maps = fit_cube(*windows_on(chosen, swing_mt)[:2])
    assert maps.ok.all()
    assert np.isnan(maps.projection_mt).all()
    with pytest.raises(ValueError, match="bias_mt"):
        maps.minus(8.4)


@pytest.mark.parametrize(
    ("chosen", "bias_mt"),
    [([(0, 0), (0, 1)], None), ([(2, 0), (2, 1)], (2, 4, 8.2)), ([(0, 0)], (2, 4, 8.2))],
)
def test_one_axis_of_an_ensemble_in_an_oblique_field(chosen, bias_mt):
    freq_mhz, cube, along_mt = windows_on(chosen)
    maps = fit_cube(freq_mhz, cube, bias_mt=bias_mt)
    assert np.all(np.abs(maps.projection_mt - along_mt) < 4 * maps.projection_error_mt)
    assert np.median(maps.projection_error_mt) < (0.003 if len(chosen) == 2 else 0.06)


def test_each_line_has_its_width_and_each_axis_its_strain():
    bias_mt = np.array([-8.2, 1.8, 3.9])
    field_mt = np.moveaxis(0.3 * OWN_MT, 0, -1) + bias_mt
    strain_mhz = np.stack([0.8 * X, -0.8 * X + 0.5, 0.4 * Y - 0.5, -0.4 * Y], axis=-1)
    lines_mhz = (lines_by_axis(field_mt) + strain_mhz[..., None]).reshape(*X.shape, 8)
    hwhms_mhz, freq_mhz = np.array([3, 3.5, 7, 6, 4, 5, 6.5, 4.5]), np.linspace(2530, 3250, 240)
    each = (peaks(freq_mhz, lines_mhz[..., [n]], hwhms_mhz[n], 0.6 + n / 8) for n in range(8))
    maps = fit_cube(freq_mhz, frames(np.random.default_rng(0).normal(sum(each), 0.02)))
    assert maps.ok.all()
    in_rising_order = hwhms_mhz[np.argsort(lines_mhz[0, 0])]
    assert np.median(maps.hwhms_mhz, axis=(1, 2)) == pytest.approx(in_rising_order, rel=0.05)
    own = maps.minus(bias_mt)
    assert 0.6 < coverage(own.field_mt, 0.3 * OWN_MT, own.field_errors_mt) < 0.76
    # BONDS has the second to fourth of spinsky's axes, each pointing the other way.
    assert 0.6 < coverage(own.strain_mhz, frames(strain_mhz), own.strain_errors_mhz) < 0.8


def test_a_spike_does_not_move_a_line_that_has_only_one_point():
    freq_mhz, rng = np.linspace(2530, 3250, 60), np.random.default_rng(0)
    field_mt = FIELD_MT[:, None, None] + 0.1 * OWN_MT
    cube = camera(field_mt, freq_mhz) / LIGHT
    cube += 0.02 * rng.choice([-1, 0, 1], cube.shape, p=[0.002, 0.996, 0.002])
    maps = fit_cube(freq_mhz, cube)
    assert maps.ok.mean() > 0.97
    assert np.mean((np.abs(maps.field_mt - field_mt) > 5 * maps.field_errors_mt)[:, maps.ok]) < 1e-3


def test_steps_beside_a_line_are_not_taken_for_it():
    freq_mhz, rng = np.linspace(2700, 2900, 60), np.random.default_rng(0)
    steps = np.arange(60)[:, None, None] > np.arange(60)
    cube = np.concatenate(
        [np.tile(-peaks(freq_mhz, [2780])[:, None, None], (8, 60)), steps], axis=1
    )
    maps = fit_cube(freq_mhz, rng.normal(50 + cube, 0.05))
    assert maps.ok[:8].all()
    assert not maps.ok[8].any()


def test_a_calibration_gives_the_temperature_of_each_pixel():
    calibration = calibrate(FREQ_MHZ, dips(snr=300))
    maps = fit_cube(FREQ_MHZ, CUBE[:, :6], calibration=calibration)
    truth_k = (2870 - D_MHZ[:6]) / 0.0742
    assert (
        0.55 < coverage(maps.temperature_change_k, truth_k, maps.temperature_change_error_k) < 0.8
    )


def test_the_ok_pixels_of_a_dim_cube_are_its_right_ones():
    freq_mhz, field_mt = np.linspace(2530, 3250, 60), FIELD_MT + 0.2 * np.moveaxis(OWN_MT, 0, -1)
    maps = fit_cube(freq_mhz, frames(dips(freq_mhz, field_mt, snr=6)))
    wrong = np.abs(maps.centres_mhz - frames(true_centres(field_mt))).max(axis=0) > 3
    assert wrong.mean() > 0.03
    assert maps.ok.mean() > 0.35
    assert np.mean(maps.ok & wrong) < 0.002


def test_a_real_cube_read_along_the_wrong_axis_has_no_ok_pixel(real_data):
    cube = np.load(real_data / "misread/cube_frequency_last.npy")
    for wrong in (cube, cube.swapaxes(0, 1)):
        assert not fit_cube(np.linspace(3080, 3279, len(wrong)), wrong).ok.any()


def test_lines_that_fix_no_field_are_still_mapped():
    centres = np.array([2600, 2700, 2760, 3100.0]) + 9 * X[:8, :8, None]
    cube = frames(np.random.default_rng(0).normal(peaks(FREQ_MHZ, centres), 0.02))
    for maps in (fit_cube(FREQ_MHZ, cube), fit_cube(FREQ_MHZ, cube, lines=4)):
        assert maps.centres_mhz == pytest.approx(frames(centres), abs=1)
        assert "centres" in maps.summary()


def test_faulty_pixels_are_masked_and_spare_their_neighbours():
    cube, bad, rng = CUBE.astype(float), np.zeros(X.shape, bool), np.random.default_rng(0)
    cube[:, 0, 0], cube[:, 3, 4], cube[:, 5, 6], bad[7, 8] = 0, 65535, np.nan, True
    cube[:, 20:24] = rng.poisson(1e4, cube[:, 20:24].shape)
    cube[:, 9, 9] -= 0.02 * LIGHT[9, 9] * peaks(FREQ_MHZ, [3200])
    cube[40], cube[::9, 12, 12] = np.nan, np.inf
    expected = np.ones(X.shape, bool)
    expected[[0, 3, 5, 7, 9], [0, 4, 6, 8, 9]] = expected[20:24] = False
    maps = fit_cube(FREQ_MHZ, cube, bad=bad)
    np.testing.assert_array_equal(maps.ok, expected)
    assert np.abs(maps.field_mt - TOTAL_MT)[:, maps.ok].max() < 0.06


@pytest.mark.parametrize("noise", [0, 1])
def test_a_cube_with_no_resonance_says_so(noise, tmp_path):
    cube = np.random.default_rng(0).normal(100, noise, (150, 2, 3))
    maps = fit_cube(FREQ_MHZ, cube, out=tmp_path / "maps.nc")
    assert not maps.ok.any()
    assert "no resonance" in maps.summary()


def test_the_bias_or_a_reference_run_leaves_the_samples_own_field():
    bias_mt = np.array([-8.2, 1.8, 3.9])
    uniform_mt = bias_mt[:, None, None] + 0 * OWN_MT
    sample = fit_cube(FREQ_MHZ, camera(uniform_mt + 0.5 * OWN_MT))
    reference = fit_cube(FREQ_MHZ, camera(uniform_mt, seed=1), bias_mt=bias_mt)
    assert np.median(reference.field_mt, axis=(1, 2)) == pytest.approx(bias_mt, abs=0.01)
    warmer = fit_cube(
        FREQ_MHZ, frames(dips(field_mt=bias_mt + 0 * X[..., None], d_mhz=D_MHZ - 0.742))
    )
    warming = warmer.minus(reference)
    assert (
        0.6 < coverage(warming.temperature_change_k, 10, warming.temperature_change_error_k) < 0.76
    )
    for own in (sample.minus(bias_mt), sample.minus(reference)):
        assert own.symmetry == "bias"
        assert 0.63 < coverage(own.field_mt, 0.5 * OWN_MT, own.field_errors_mt) < 0.73
        with pytest.raises(ValueError, match="no measured field"):
            own.minus(bias_mt)


def test_a_cube_on_disk_streams_to_the_same_maps(maps, tmp_path, monkeypatch, capsys):
    for module in (chunks, fit):
        monkeypatch.setattr(module, "SLAB_VALUES", 80_000)
    with h5py.File(tmp_path / "frames.h5", "w") as file:
        stored = file.create_dataset("frames", data=CUBE)
        streamed = fit_cube(FREQ_MHZ, stored, out=tmp_path / "maps.nc", workers=1, progress=True)
    assert "fitting" in capsys.readouterr().err
    xarray.testing.assert_identical(streamed.to_xarray(), maps.to_xarray())
    with xarray.open_dataset(tmp_path / "maps.nc", engine="h5netcdf") as dataset:
        assert dataset.field_mt.dims == ("component", "y", "x")
        assert dataset.field_mt.units == "mT"


def test_saved_maps_are_never_overwritten_and_a_newer_format_is_refused(maps, tmp_path):
    path = tmp_path / "maps.nc"
    maps.minus(FIELD_MT).save(path)
    assert CubeMaps.load(path).summary() == maps.minus(FIELD_MT).summary()
    with pytest.raises(FileExistsError):
        fit_cube(FREQ_MHZ, CUBE, out=path)
    with h5py.File(path, "r+") as file:
        file.attrs["version"] = 2
    with pytest.raises(ValueError, match="upgrade"):
        CubeMaps.load(path)


def test_a_cluster_gives_the_same_maps(maps, tmp_path):
    np.savez(tmp_path / "cube.npz", freq_mhz=FREQ_MHZ, cube=CUBE)
    run_isolated(
        "import numpy; from spinsky.models import fit_cube;"
        f"fit_cube(**numpy.load({str(tmp_path / 'cube.npz')!r}), cluster=True,"
        f" out={str(tmp_path / 'maps.nc')!r})"
    )
    # Freshly compiled kernels and cached ones differ in the last bits of a float32.
    np.testing.assert_allclose(CubeMaps.load(tmp_path / "maps.nc").field_mt, maps.field_mt, 1e-5)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"cube": CUBE.T}, "frequency, y, x"),
        ({"freq_mhz": FREQ_MHZ / 1e3}, "in MHz"),
        ({"bad": np.zeros(3)}, "image's shape"),
        ({"lines": 9}, "lines"),
        ({"workers": 0}, "workers"),
    ],
)
def test_bad_input_names_its_cause(change, cause):
    with pytest.raises(ValueError, match=cause):
        fit_cube(**{"freq_mhz": FREQ_MHZ, "cube": CUBE} | change)


def test_a_real_cube_agrees_with_lmfit(real_data):
    stored = loadmat(real_data / "arrays/widefield_cube.mat")
    freq_mhz, model = 1e3 * stored["Ftot"].ravel(), PseudoVoigtModel() + LinearModel()
    maps = fit_cube(freq_mhz, frames(stored["M"]))
    assert maps.centres_mhz.shape == (1, 21, 25)
    assert maps.ok.all()
    for y, x in list(np.ndindex(21, 25))[::40]:
        start = model.make_params(center=0, sigma=15, amplitude=-5, slope=0, intercept=1)
        signal = stored["M"][y, x] / stored["M"][y, x].mean()
        centre = model.fit(signal, start, x=freq_mhz - 3222).params["center"]
        assert abs(maps.centres_mhz[0, y, x] - 3222 - centre.value) < centre.stderr


def test_frequencies_weigh_by_the_frames_averaged_there():
    freq_mhz, counts = FREQ_MHZ[::-1], np.resize([1, 1, 60], len(FREQ_MHZ))
    clean = frames(dips(freq_mhz, np.broadcast_to(FIELD_MT, (12, 12, 3)), snr=np.inf))
    noise = 0.002 * np.random.default_rng(0).normal(size=clean.shape)
    cube = clean + noise / np.sqrt(counts)[:, None, None]
    plain, weighed = fit_cube(freq_mhz, cube), fit_cube(freq_mhz, cube, averages=counts)
    misses = [each.field_mt - FIELD_MT[:, None, None] for each in (plain, weighed)]
    assert weighed.ok.all()
    assert misses[1].std() < 0.5 * misses[0].std()
    assert 0.55 < coverage(misses[1], 0, weighed.field_errors_mt) < 0.85
    with pytest.raises(ValueError, match="averages"):
        fit_cube(freq_mhz, cube, averages=counts[1:])
