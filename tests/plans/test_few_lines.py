"""Adaptive scans and tracks of one or two lines, of derivatives, and of uneven diamonds."""

import numpy as np
import pytest

from spinsky.models import FieldRecord
from spinsky.plans import adaptive_odmr, track_field
from support.nv_spectra import BONDS, lines_by_axis

FIELD_MT = np.array([2.2, 4.1, 8.3])
LINES_MHZ = lines_by_axis(FIELD_MT)
SINGLE_NV = "axes = [0]\ncontrast = 0.1"
LOCK_IN = "lockin_deviation_mhz = 2.5"
UNEVEN = "strain_mhz = [1.0, -0.6, 0.4, -0.8]\ndrive_direction = [1, 0.3, 0]"


def around(*lines_mhz):
    return [(line_mhz - 25, line_mhz + 25) for line_mhz in lines_mhz]


@pytest.fixture
def lab_with(lab_from):
    return lambda diamond: lab_from(f"[nv]\n[simulation.nv]\n{diamond}")


def scan(lab, **arguments):
    return lab.RE(adaptive_odmr(lab.nv, seed=0, **arguments)).plan_result


def track(lab, duration_s, **arguments):
    """The summary, the record, and the times and true fields of its rows that hold a value."""
    diamond, began_s = lab.truth["nv"], lab.nv.clock.now_s()
    result = lab.RE(track_field(lab.nv, duration_s, seed=0, **arguments)).plan_result
    record = FieldRecord.from_columns(lab.archive.columns(-1))
    return result, record, diamond.field_mt(began_s + record.time_s[record.locked])


def sway(lab):
    lab.truth["nv"].extra_field_mt = lambda time_s: np.outer(np.sin(2 * time_s), (0.03, 0.02, 0.04))


def assert_honest(found, truth, errors):
    pulls = (found - truth) / errors
    assert len(pulls) > 30
    assert 0.6 < np.sqrt(np.mean(pulls**2)) < 1.35
    assert np.abs(pulls).max() < 4.5


@pytest.mark.parametrize(
    ("diamond", "windows_mhz"),
    [(SINGLE_NV, None), ("", around(*LINES_MHZ[0]))],
    ids=["single NV", "one axis of an ensemble"],
)
def test_a_scan_of_one_axis_gives_its_lines_and_projection(lab_with, diamond, windows_mhz):
    lab = lab_with(diamond)
    result = scan(lab, target_ut=2, windows_mhz=windows_mhz)
    assert (result.ok, result.lines.ok, result.axis.ok) == (False, True, True)
    assert result.lines.centres_mhz == pytest.approx(LINES_MHZ[0], abs=0.3)
    assert result.axis.projection_error_mt <= 0.002
    assert result.axis.projection_mt == pytest.approx(BONDS[0] @ FIELD_MT, abs=0.007)
    assert len(lab.archive.columns(-1)["signal"]) < 300
    assert lab.reanalyse(-1).summary() == result.summary()


@pytest.mark.parametrize("lines_mhz", [[LINES_MHZ[0, 0]], [LINES_MHZ[2, 0], LINES_MHZ[0, 1]]])
def test_lines_that_fix_no_projection_are_given_alone(lab, lines_mhz):
    result = scan(lab, windows_mhz=around(*lines_mhz))
    assert result.lines.centres_mhz == pytest.approx(lines_mhz, abs=0.6)
    assert (result.ok, result.lines.ok, result.axis.ok) == (False, True, False)


def test_a_single_nv_is_not_taken_for_a_field_along_100(lab_with):
    result = scan(lab_with(SINGLE_NV), windows_mhz=around(*LINES_MHZ[0]), bias_mt=(2, 4, 8))
    assert not result.ok
    assert result.axis.projection_mt == pytest.approx(BONDS[0] @ FIELD_MT, abs=0.02)


def test_resolved_hyperfine_structure_counts_as_one_line(lab_with):
    narrow = 'hyperfine = "14N"\nhwhm_mhz = 0.3\noptical_hwhm_mhz = 0.2'
    lab = lab_with(f"{SINGLE_NV}\n{narrow}")
    result = scan(lab, windows_mhz=around(*LINES_MHZ[0]))
    assert result.lines.hyperfine == "14N"
    assert result.axis.projection_mt == pytest.approx(BONDS[0] @ FIELD_MT, abs=0.003)
    lab.truth["nv"].extra_field_mt = lambda time_s: np.outer(np.sin(time_s), 0.003 * BONDS[0])
    _, record, truth_mt = track(lab, 1.8, windows_mhz=around(*LINES_MHZ[0]))
    along = record.projection_mt[record.locked], record.projection_error_mt[record.locked]
    assert_honest(along[0], truth_mt @ BONDS[0], along[1])


@pytest.mark.parametrize("diamond", ["", LOCK_IN], ids=["dips", "lock-in"])
def test_one_axis_is_tracked_across_a_jump(lab_with, diamond):
    lab = lab_with(diamond)
    jump_s = lab.nv.clock.now_s() + 1.5
    lab.truth["nv"].extra_field_mt = lambda time_s: np.outer(
        0.03 * np.sin(2 * time_s) + 0.4 * (time_s > jump_s), BONDS[0]
    )
    result, record, truth_mt = track(lab, 3, windows_mhz=around(*LINES_MHZ[0]))
    assert (result.ok, result.gaps) == (True, 1)
    assert np.isnan(record.field_mt).all()
    assert np.isnan(record.d_mhz).all()
    # The doubt about D counts in the result, and not in the scatter of the rows.
    assert result.projection_error_mt > record.projection_error_mt[record.locked][-1]
    along = record.projection_mt[record.locked], record.projection_error_mt[record.locked]
    assert_honest(along[0], truth_mt @ BONDS[0], along[1])
    assert record.noise_spectrum()[1].shape[1] == 1


def test_a_lone_line_is_tracked_and_gives_no_field(lab):
    sway(lab)
    result, record, truth_mt = track(lab, 1.6, windows_mhz=around(LINES_MHZ[0, 0]))
    line = record.centres_mhz[record.locked, 0], record.centre_errors_mhz[record.locked, 0]
    assert_honest(line[0], lines_by_axis(truth_mt)[:, 0, 0], line[1])
    assert np.isnan(record.projection_mt).all()
    assert "MHz" in result.summary()


def test_a_zero_field_doublet_gives_the_temperature(lab_with):
    lab = lab_with("field_mt = [0, 0, 0]\ne_mhz = 8.0")
    warm_s = lab.nv.clock.now_s() + 1.3
    lab.truth["nv"].extra_temperature_k = lambda time_s: 10.0 * (time_s > warm_s)
    result, record, _ = track(lab, 1.8, windows_mhz=[(2835, 2905)])
    assert result.temperature_change_k == pytest.approx(
        10, abs=4 * result.temperature_change_error_k
    )
    assert record.temperature_change_k[-10:].mean() == pytest.approx(10, abs=0.6)


def test_a_scan_of_an_uneven_diamond_gives_its_field_and_strain(lab_with):
    lab = lab_with(UNEVEN)
    result = scan(lab)
    assert result.ok, result.reason
    assert np.all(np.abs(result.field_mt - FIELD_MT) < 4 * result.field_errors_mt)
    strain_mhz = lab.truth["nv"].simulation.strain_mhz
    assert np.all(np.abs(result.strain_mhz - strain_mhz) < 4 * result.strain_errors_mhz)
    assert np.isnan(result.temperature_change_k)


@pytest.mark.parametrize("diamond", [UNEVEN, LOCK_IN], ids=["uneven", "lock-in"])
def test_an_ensemble_is_tracked_with_honest_errors(lab_with, diamond):
    lab = lab_with(diamond)
    lab.truth["nv"].extra_field_mt = lambda time_s: np.outer(np.sin(time_s), (0.01, 0.02, 0))
    _, record, truth_mt = track(lab, 2.8, windows_mhz=[(2620, 3140)])
    assert_honest(record.field_mt[record.locked], truth_mt, record.field_errors_mt[record.locked])
