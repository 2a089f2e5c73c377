import json
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from spinsky.models import Calibration, FieldRange, estimate_field, load_network, train_network
from spinsky.models.networks.misfit import may_lack_lines
from support.networks import FREQ_MHZ, RANGE, brief_network, dips

FIELDS_MT = RANGE.sample(300, 7)
SPECTRA, CENTRES_MHZ = dips(FIELDS_MT)


@pytest.fixture(scope="module")
def network():
    return brief_network()


def test_it_finds_centres_and_fields_with_honest_errors(network):
    estimate = network.estimate(SPECTRA)
    misses = abs(estimate.centres_mhz - CENTRES_MHZ)
    assert np.array_equal(estimate.centres_mhz, network.predict(SPECTRA))
    assert misses.mean() < 0.5
    assert 0.55 < np.mean(misses < estimate.centre_errors_mhz) < 0.85
    assert 0.55 < np.mean(abs(estimate.field_mt - FIELDS_MT) < estimate.field_errors_mt) < 0.85
    assert estimate.ok.mean() > 0.97
    assert "MHz" in estimate.summary()


@given(st.sampled_from([-1, 1]), st.floats(-9, 9), st.floats(-100, 100), st.floats(-1e-3, 1e-3))
def test_unit_sign_offset_and_tilt_change_nothing(network, sign, decades, offset, tilt):
    changed = sign * 10**decades * (SPECTRA[:5] + offset + tilt * FREQ_MHZ)
    assert np.allclose(network.predict(changed), network.predict(SPECTRA[:5]), atol=0.01, rtol=0)


def test_it_reads_counts_one_spectrum_none_and_many(network):
    expected = network.predict(SPECTRA)
    counts = (SPECTRA * 6e4).astype(np.uint16)
    assert np.array_equal(network.predict(counts), network.predict(counts.astype(float)))
    assert np.allclose(network.predict(SPECTRA[0].tolist()), expected[:1], 0, 0.01)
    # A mean, since rounding can move the odd line's window by a point.
    assert abs(network.predict(np.tile(SPECTRA, (5, 1)))[-300:] - expected).mean() < 1e-3
    assert network.estimate(SPECTRA[:0]).centres_mhz.shape == (0, 8)


@pytest.mark.parametrize(
    "spectra",
    [
        dips(FieldRange((0, 6)).sample(200, 0))[0],
        dips(FieldRange((12, 30)).sample(200, 0))[0],
        dips(FieldRange((10.3, 10.6), (22, 32), (55, 70)).sample(200, 0))[0],
        np.random.default_rng(0).normal(size=(200, 60)),
        np.full((1, 60), 0.1),
    ],
    ids=["weaker", "stronger", "just outside", "noise", "flat"],
)
def test_it_flags_what_it_was_not_trained_for(network, spectra):
    estimate = network.estimate(spectra)
    assert estimate.ok.mean() <= 0.01
    assert all(estimate.reason[~estimate.ok])
    assert np.isfinite(estimate.centres_mhz).all()


@pytest.mark.parametrize("freq_mhz", [FREQ_MHZ[::-1], np.linspace(2500, 3300, 801)])
def test_a_reversed_or_finer_grid_is_read(network, freq_mhz):
    spectra, centres = dips(FIELDS_MT, freq_mhz)
    assert abs(network.predict(spectra, freq_mhz) - centres).mean() < 0.5


@pytest.mark.parametrize("freq_mhz", [FREQ_MHZ + 3, FREQ_MHZ[::2], np.linspace(2700, 3100, 900)])
def test_a_shifted_coarser_or_shorter_grid_is_refused(network, freq_mhz):
    spectra, _ = dips(FIELDS_MT[:1], freq_mhz)
    with pytest.raises(ValueError, match="misses"):
        network.predict(spectra, freq_mhz)
    estimate = network.estimate_field(freq_mhz, spectra[0])
    assert not estimate.ok
    assert "misses" in estimate.reason


@pytest.mark.parametrize("shift_mhz", [-7, 7])
def test_another_sweep_of_the_same_length_is_not_ok_without_its_frequencies(network, shift_mhz):
    spectra, _ = dips(FIELDS_MT, FREQ_MHZ + shift_mhz)
    assert network.estimate(spectra).ok.mean() < 0.02
    assert network.estimate(spectra, FREQ_MHZ).ok.mean() > 0.3  # Then it is a warm or cold diamond.


@pytest.mark.parametrize("spectra", [SPECTRA[:, 1:], SPECTRA[None], SPECTRA * np.nan, SPECTRA * 1j])
def test_bad_spectra_are_refused(network, spectra):
    with pytest.raises(ValueError, match="spectra"):
        network.predict(spectra)


def test_polishing_agrees_with_the_full_search_and_keeps_the_flag(network):
    for signal in SPECTRA[:5]:
        polished = network.estimate_field(FREQ_MHZ, signal)
        assert polished.ok
        searched = estimate_field(FREQ_MHZ, signal, field_range=RANGE)
        assert np.allclose(polished.field_mt, searched.field_mt, atol=0.003)
    outside = network.estimate_field(FREQ_MHZ, dips(1.2 * FIELDS_MT[:1])[0][0])
    assert not outside.ok
    assert "trained on" in outside.reason


def test_a_dark_axis_is_not_read_as_two_that_coincide():
    merged_mhz = np.array([2700, 2780, 2781, 2850, 2900, 2980, 2981, 3050.0])
    reading = SimpleNamespace(
        centres_mhz=np.array([merged_mhz, merged_mhz, merged_mhz - 165]),
        hwhm_mhz=np.full((3, 1), 5.0),
        centre_errors_mhz=np.full((3, 8), 0.5),
    )
    heights = np.array([np.ones(8), [1, 0.5, 0.5, 1, 1, 0.5, 0.5, 1], np.ones(8)])
    assert may_lack_lines(FREQ_MHZ, reading, heights).tolist() == [False, True, True]


def test_a_seed_repeats_and_torch_is_left_as_it_was():
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    first, again, other = (
        train_network(FREQ_MHZ, seed=seed, steps=2).predict(SPECTRA) for seed in (1, 1, 2)
    )
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
    assert torch.equal(state, torch.get_rng_state())
    assert threads == torch.get_num_threads()


def test_a_calibrated_network_on_a_dense_shuffled_grid_reports_the_image_in_its_range():
    freq_mhz = np.random.default_rng(0).permutation(np.linspace(2620, 3160, 250))
    field_range = FieldRange((8.5, 9), (150, 155), (200, 210))
    calibration = Calibration((-0.02,) * 8, hwhm_mhz=5.5, noise=6e-4, baseline=1)
    network = train_network(freq_mhz, field_range, 0, calibration=calibration, steps=120)
    fields_mt = field_range.sample(100, 0)
    estimate = network.estimate(dips(fields_mt, freq_mhz)[0])
    assert estimate.symmetry == "range"
    assert abs(estimate.field_mt - fields_mt).mean() < 0.03


@pytest.mark.parametrize(
    "freq_mhz", [FREQ_MHZ / 1e3, FREQ_MHZ * 1e6, FREQ_MHZ[:5], FREQ_MHZ * np.nan, [FREQ_MHZ]]
)
def test_a_sweep_that_cannot_work_is_refused(freq_mhz):
    with pytest.raises(ValueError, match=r"MHz|frequencies"):
        train_network(freq_mhz)


def test_a_saved_network_gives_the_same_answers(network, tmp_path):
    network.save(tmp_path / "a.safetensors")
    loaded = load_network(tmp_path / "a.safetensors")
    assert loaded.field_range == RANGE
    assert np.array_equal(loaded.freq_mhz, FREQ_MHZ)
    spectra = dips(FieldRange((7, 11)).sample(100, 0))[0]
    for name, value in vars(network.estimate(spectra)).items():
        assert np.array_equal(getattr(loaded.estimate(spectra), name), value)


def test_newer_damaged_and_foreign_files_are_refused(network, tmp_path):
    good, bad = tmp_path / "good", tmp_path / "bad"
    network.save(good)
    with safe_open(good, "pt") as file:
        metadata = file.metadata()
    huge = json.dumps(json.loads(metadata["settings"]) | {"window": 10**9})
    for change, cause in [
        ({"version": "2"}, "upgrade"),
        ({"format": "other"}, "not written by spinsky"),
        ({"settings": huge}, "not a usable"),
    ]:
        save_file(load_file(good), bad, metadata | change)
        with pytest.raises(ValueError, match=cause):
            load_network(bad)
    torch.save({"pickled": 1}, bad)
    with pytest.raises(ValueError, match="not a usable"):
        load_network(bad)
