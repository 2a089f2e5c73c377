import numpy as np
import pytest

from spinsky import open_lab
from spinsky.models.nv.frames import AveragedFrames
from spinsky.plans import adaptive_widefield
from support.imaged_scenes import misses_mt, with_magnet, wrong_yet_ok
from support.interrupting import pause_at

TINY = {"region": (1264, 1064, 32, 32), "binning": 4}


@pytest.fixture(scope="module")
def imaged(tmp_path_factory):
    """A scan of a small strong magnet, under light that fades by 0.5 % a second."""
    with open_lab(archive=tmp_path_factory.mktemp("imaged"), plots=False, seed=2) as lab:
        diamond, began_s = lab.truth["nv"], lab.nv.clock.now_s()
        steady, diamond.sample_field_mt = diamond.glow, with_magnet(at_um=(0, 0, -3))
        diamond.glow = lambda time_s, laser_w: steady(0, laser_w) * (1 - (time_s - began_s) / 200)
        result = lab.RE(adaptive_widefield(lab.nv, 10, region=(1224, 1024, 112, 112))).plan_result
        yield lab, result, misses_mt(lab, result.maps, began_s)


def test_it_reaches_its_target_with_honest_errors(imaged):
    _, result, missed_mt = imaged
    maps = result.maps
    assert result.ok
    assert result.moved_ut < 10
    assert 7.5 < 1e3 * np.median(maps.field_errors_mt.max(axis=0)[maps.ok]) <= 10
    assert 0.62 < np.mean((np.abs(missed_mt) < maps.field_errors_mt)[:, maps.ok]) < 0.75
    assert wrong_yet_ok(maps, missed_mt).sum() <= 1


def test_most_frames_lie_on_the_lines_and_others_rescue_the_magnets_pixels(imaged):
    lab, result, _ = imaged
    freq_mhz, rounds = lab.archive.columns(-1)["freq_mhz"], lab.archive.columns(-1, "rounds")
    apart_mhz = np.abs(np.asarray(freq_mhz)[:, None] - lab.truth["nv"].lines_mhz(0)).min(axis=1)
    assert np.mean(apart_mhz < 9) > 0.45  # A uniform sweep has 0.2.
    before = rounds["ok_share"][list(rounds["purpose"]).index("rescue")]
    assert result.maps.ok.mean() > before + 0.005


def test_the_stored_frames_give_the_same_maps_and_no_others_are_left(imaged):
    lab, result, _ = imaged
    assert [each.name for each in lab.nv.assets_folder.glob("*.nc")] == [result.maps_file]
    np.testing.assert_array_equal(lab.reanalyse(-1).maps.field_mt, result.maps.field_mt)


def test_drift_is_removed_and_the_spectrum_is_not():
    rng = np.random.default_rng(0)
    which = rng.integers(40, size=400)
    spectrum, light = rng.uniform(0.97, 1, 40), 1 + 0.03 * np.sin(np.linspace(0, 5, 400))
    cube = AveragedFrames(2800 + which, (spectrum[which] * light)[:, None, None] * np.ones((2, 2)))
    assert np.std(cube[:][:, 0, 0] / spectrum) > 3e-3
    cube.remove_drift(np.zeros((2, 2), bool))
    assert np.std(cube[:][:, 0, 0] / spectrum) < 1e-4


def test_a_field_that_steps_meanwhile_is_not_ok(lab):
    at_s = lab.nv.clock.now_s() + 2.5
    lab.truth["nv"].extra_field_mt = lambda time_s: np.outer(time_s > at_s, (0, 0.1, 0.2))
    result = lab.RE(adaptive_widefield(lab.nv, 10, 500, **TINY)).plan_result
    assert not result.ok
    assert "the field moved" in result.summary()


def test_a_budget_ends_it_with_a_result(lab, caplog):
    known = {"bias_mt": (2.1, 4.0, 8.4), "max_time_s": 3}
    result = lab.RE(adaptive_widefield(lab.nv, 1, **known, **TINY)).plan_result
    assert result.ok
    assert result.maps.in_lab_frame
    assert 2.9 < lab.archive.columns(-1)["lab_time_s"][-1] < 3.2
    assert "budget ran out" in caplog.text


def test_one_axis_with_references(lab):
    lines_mhz = lab.truth["nv"].lines_mhz(0)[:2]
    known = {"windows_mhz": lines_mhz[:, None] + (-25, 25), "bias_mt": (2.2, 4.1, 8.3)}
    lab.truth["nv"].sample_field_mt = lambda x_um, y_um: np.array([0, 0, 0.1])
    result = lab.RE(adaptive_widefield(lab.nv, 20, reference=True, **known, **TINY)).plan_result
    assert result.median_error_ut <= 20
    assert np.median(result.maps.projection_mt) == pytest.approx(14.7 / 3**0.5, abs=0.01)


def test_without_lines_it_gives_up_and_says_why(lab):
    result = lab.RE(adaptive_widefield(lab.nv, windows_mhz=(3500, 3520), **TINY)).plan_result
    assert not result.ok
    assert "no resonance" in result.reason
    assert len(lab.archive.columns(-1)["freq_mhz"]) < 100


def test_a_pause_changes_no_frequency_and_a_stop_keeps_the_frames(lab):
    pause_at(lab.RE, adaptive_widefield(lab.nv, max_frames=100, **TINY), 230)
    lab.RE.resume()
    columns = lab.archive.columns(-1)
    assert len(columns["freq_mhz"]) == 100
    assert np.unique(columns["freq_mhz"][:32]) == pytest.approx(np.linspace(2530, 3250, 30))
    pause_at(lab.RE, adaptive_widefield(lab.nv, **TINY), 230)
    lab.RE.stop()
    assert 40 < len(lab.archive.columns(-1)["freq_mhz"]) < 100
    assert lab.archive.columns(-1, "result")["summary"][0]


@pytest.mark.parametrize("bad", [{"target_ut": 0}, {"max_frames": 3}, {"max_time_s": -1}])
def test_bad_arguments_are_named(lab, bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        lab.RE(adaptive_widefield(lab.nv, **bad))
