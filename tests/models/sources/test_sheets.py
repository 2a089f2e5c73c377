import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from spinsky.models import current_density, magnetisation
from support.magnets import View, bend, flakes, strip
from support.real_maps import cri3_step, niobium_wire, relative_error

VIEW = View((56, 72), 1.0, 2.0)
AXIS = np.array([1, -1, 1]) / np.sqrt(3)
Y, X = np.mgrid[:56, :72] / 64
FLAKES = [(28, 24, 24, 16, 20, 15), (56, 42, 10, 10, 0, -30)]


def noisy(field_ut, share=0.01):
    noise = np.random.default_rng(0).normal(size=field_ut.shape)
    return field_ut + share * np.abs(field_ut).max() * noise


def along(field_ut):
    return np.tensordot(AXIS, field_ut, 1)


@pytest.fixture(scope="module")
def bent():
    return strip(VIEW, bend((28, 18), 10, 10, pieces=4), 7.0)


@pytest.mark.parametrize("axis", [None, AXIS])
def test_a_current_that_leaves_the_view_survives_a_bad_map(bent, axis):
    field_ut = noisy(bent[0] if axis is None else along(bent[0])) + 500 + 60 * (X - Y)
    field_ut[..., np.random.default_rng(1).random(VIEW.shape) < 0.1] = np.nan
    field_ut[..., 12:18, 10:16], field_ut[..., 40, 20] = np.nan, 1e5
    found = current_density(field_ut, 1, 2, axis)
    assert found.ok, found.reason
    assert relative_error(found.j_a_per_m, bent[1]) < 0.13
    assert found.current_ma((20, 0), (20, 40)) == pytest.approx(1, rel=0.03)
    assert 1 <= found.resolution_um < 3
    assert np.nanstd(found.residual_ut) == pytest.approx(found.noise_ut, rel=0.3)


def test_offsets_between_rows_or_columns_are_no_source():
    field_ut, j = strip(VIEW, bend((20, 16), 8, 0, 80, 2), 6.0)  # Partly along the rows.
    rng = np.random.default_rng(3)
    stripes_ut = 0.1 * field_ut[2].max() * rng.normal(size=(56, 1))
    found = current_density(noisy(field_ut[2]) + stripes_ut, 1, 2)
    assert "offsets of" in found.summary()
    assert relative_error(found.j_a_per_m, j) < 0.15
    assert not current_density((stripes_ut + rng.normal(size=VIEW.shape)).T, 1, 2).ok


def test_too_small_a_standoff_is_pointed_out(bent):
    found = current_density(noisy(bent[0][2]), 1, 1)
    assert found.sharp_standoff_um == pytest.approx(2, rel=0.25)
    assert "assuming a stand-off of 1 µm (if its edges are sharp" in found.summary()


def test_oblong_pixels_and_lists_of_integers(bent):
    found = current_density(np.rint(noisy(bent[0][2, :, ::2])).astype(int).tolist(), (2, 1), 2)
    assert relative_error(found.j_a_per_m, bent[1][..., ::2]) < 0.2


def test_fine_pixels_keep_their_places():
    view = View((61, 50), 0.4, 4.5)
    field_ut, j = strip(view, bend((10, 12), 5, 0, 1, 1), 9.0, profile="cosine")
    assert relative_error(current_density(noisy(field_ut), 0.4, 4.5).j_a_per_m, j) < 0.2


def test_a_wide_strip_is_not_taken_for_a_sloping_background():
    field_ut, j = strip(VIEW, bend((30, 28), 10, 0, 1, 1), 34.0)
    assert relative_error(current_density(noisy(field_ut[2]), 1, 2).j_a_per_m, j) < 0.1


@pytest.mark.parametrize("direction", [(0, 0, 1), (1, 1, 0)])
def test_magnets_of_both_signs(direction):
    field_ut, moment = flakes(VIEW, FLAKES, direction)
    found = magnetisation(noisy(along(field_ut)) + 3 * X, 1, 2, AXIS, direction)
    assert found.ok, found.reason
    assert relative_error(found.mub_per_nm2, moment) < 0.13


def test_what_cannot_be_right_is_not_ok(bent):
    noise = np.random.default_rng(2).normal(size=VIEW.shape)
    beside, outside = (strip(VIEW, bend((30, y), 10, 0, 1, 1), 6.0)[0] for y in (1, -6))
    hidden = np.where(ndimage.binary_dilation(np.hypot(*bent[1]) > 0, iterations=3), np.nan, 1)
    flat = noisy(flakes(VIEW, FLAKES, (1, 0, 0))[0][2])
    for words, found in [
        ("nothing in the map", current_density(noise + 30 * (X**2 - Y**2), 1, 2)),
        ("nothing in the map", magnetisation(0 * noise, 1, 2)),
        ("filtered noise", magnetisation(ndimage.gaussian_filter(noise, 1.5), 1, 1)),
        ("too large", current_density(noisy(bent[0][2]), 1, 3.2)),
        ("rows are +y", current_density(noisy(bent[0])[:, ::-1], 1, 2)),
        ("in the plane", current_density(noisy(bent[0][0]), 1, 2, (1, 0, 0))),
        ("border", current_density(noisy(beside[2]), 1, 2)),
        ("outside the view", current_density(noisy(outside), 1, 2)),
        ("far from any measured", current_density(hidden * noisy(bent[0]), 1, 2)),
        ("far simpler", magnetisation(flat, 1, 2)),
        ("`axis` near", current_density(noisy(along(bent[0])), 1, 2)),
    ]:
        assert not found.ok
        assert words in found.reason


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((np.ones((20, 20, 3)), 1, 1), r"\(3, y, x\)"),
        ((np.ones((4, 20)), 1, 1), "8 pixels a side"),
        ((np.full((20, 20), np.nan), 1, 1), "only 0 pixels"),
        ((np.ones((20, 20)), -1, 1), "pixel_um"),
        ((np.ones((20, 20)), 1e12, 1), "pixel_um.*is it in µm"),
        ((np.ones((20, 20)), 1), "standoff_um is not known"),
        ((np.ones((20, 20)), 0.05, 60), "is it in µm"),
        ((np.ones((20, 20)), 1, 1, (0, 0, 0)), "axis"),
        ((np.ones((3, 20, 20)), 1, 1, (0, 0, 1)), "single projection"),
    ],
)
def test_bad_input_is_named(arguments, words):
    with pytest.raises(ValueError, match=words):
        current_density(*arguments)


def test_other_labs_maps(real_data):
    found, ours, authors = cri3_step(real_data)
    assert found.ok
    assert ours == pytest.approx(authors, rel=0.1)
    found, currents_ma = niobium_wire(real_data)
    assert found.ok
    assert currents_ma.mean() == pytest.approx(17.3, rel=0.02)
    assert np.ptp(currents_ma) < 0.05 * currents_ma.mean()


@settings(max_examples=2, deadline=None, derandomize=True)
@given(st.integers(-5, 5), st.integers(-2, 3))
def test_no_penalty_depends_on_the_scale_of_field_or_length(bent, field_decades, length_decades):
    size, length = -(10.0**field_decades), 10.0**length_decades
    found = current_density(size * noisy(bent[0][2]), length, 2 * length)
    assert found.ok
    assert relative_error(found.j_a_per_m / size, bent[1]) < 0.1
