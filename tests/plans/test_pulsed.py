"""The pulsed plans find what the simulated spin really has."""

from functools import partial

import numpy as np
import pytest
from bluesky.preprocessors import run_wrapper
from ophyd.utils import LimitError

from spinsky import open_lab, plans
from spinsky.models.sequences import half_pi, pi, pulse, sequence, wait
from spinsky.plans.declaring.declarations import declarations
from support.interrupting import pause_at
from support.pulsed_rigs import BRIGHT, rig_text
from support.quick_plans import LIKE_ANOTHER

SHORT_LIVED = f"{BRIGHT}t1_us = 300\nt2_us = 30\n"
LINE_MHZ = 2642.0127
# By plan: its arguments, and a field of its result with that field's error and true value.
T1, T2 = (("time_constant_us", "time_constant_error_us", us) for us in (300, 30))
DETUNING = "detuning_mhz", "detuning_error_mhz", 2642.01 + 4 - LINE_MHZ
KNOWN = {
    "adaptive_ramsey": ({"target_khz": 10}, *DETUNING),
    "adaptive_t1": ({"range_us": (5, 5000)}, *T1),
    "adaptive_t2": ({"target_percent": 5}, *T2),
    "hahn_echo": ({"longest_us": 60, "points": 20, "target_percent": 5}, *T2),
    "pulsed_odmr": ({"points": 20, "max_time_s": 0.5}, "freq_mhz", "freq_error_mhz", LINE_MHZ),
    "ramsey": ({"longest_ns": 2000, "points": 40, "max_time_s": 0.5}, *DETUNING),
    "t1_relaxation": ({"range_us": (5, 1000), "points": 12}, *T1),
    "xy8": (
        {"range_ns": (220, 280), "points": 20, "max_time_s": 4},
        "spacing_ns",
        "spacing_error_ns",
        250,
    ),
}


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pulsed")
    (folder / "rig.toml").write_text(rig_text(spins=SHORT_LIVED))
    with open_lab(folder / "rig.toml", folder / "archive", plots=False, seed=1) as lab:
        yield lab


@pytest.mark.parametrize("name", KNOWN)
def test_it_finds_the_truth_and_so_does_reanalysis(shared, name):
    assert {*KNOWN, "calibrate_spin", "pulse_sweep", "refocus"} == set(LIKE_ANOTHER)
    arguments, field, error, truth = KNOWN[name]
    result = shared.RE(getattr(plans, name)(shared.nv, **arguments)).plan_result
    assert result.ok, result.reason
    assert getattr(result, field) == pytest.approx(truth, abs=3.5 * getattr(result, error))
    assert getattr(result, error) < 0.11 * truth
    assert shared.reanalyse(-1).summary() == result.summary()
    assert shared.nv.source.power_dbm.get() == -5


def test_averaging_ends_at_the_target_a_time_or_a_stop(lab):
    nv = lab.nv
    result = lab.RE(plans.rabi(nv, 220, 14, target_percent=2)).plan_result
    rows = lab.archive.columns(-1)
    assert 0.01 < result.pi_error_ns / result.pi_ns <= 0.02
    assert nv.player.played_s > 0.9 * rows["lab_time_s"][-1]
    first, second = (rows["pulse_ns"][rows["sweep"] == each] for each in (0, 1))
    assert sorted(first) == sorted(second) and list(first) != list(second)
    assert lab.archive.columns(-1, "estimates")["summary"][-1] == result.summary()

    lab.RE(plans.rabi(nv, target_percent=None, max_time_s=1.5))
    assert lab.archive.columns(-1)["lab_time_s"][-1] == pytest.approx(1.5, abs=0.3)
    pause_at(lab.RE, plans.rabi(nv, 220, 14, target_percent=None), 60)
    assert lab.RE.stop().plan_result.pi_ns == pytest.approx(53, abs=6)


def test_a_rabi_oscillation_that_is_too_fast_for_the_sweep_is_not_ok(shared):
    assert not shared.RE(plans.rabi(shared.nv, 3600, max_time_s=0.5)).plan_result.ok


def test_a_weak_drive_gets_longer_pulses(shared):
    fit = shared.RE(plans.rabi(shared.nv, power_dbm=-15, nitrogen=14, target_percent=5)).plan_result
    assert fit.rabi_mhz == pytest.approx(10 ** (5 / 20), abs=4 * fit.rabi_error_mhz)


def test_a_ramsey_line_that_is_not_where_it_was_due_is_not_ok():
    tau_ns = np.linspace(0, 2000, 60)
    rows = {"tau_ns": tau_ns, "signal": np.cos(2e-3 * np.pi * 1.84 * tau_ns), "noise": 0.02}
    settings = {"swept": "tau_ns", "detuning_mhz": 4, "nitrogen": None}
    result = partial(declarations()["ramsey"].result, {"primary": rows}, settings)
    assert "outer hyperfine line" in result().reason
    assert result({"nitrogen": 0}).ok and result({"detuning_mhz": 2}).ok


def test_the_first_collapse_of_an_echo_does_not_pass_for_t2(lab_from):
    lab = lab_from(rig_text(spins=f"{BRIGHT}carbon_depth = 4"))
    assert "revives near" in lab.RE(plans.adaptive_t2(lab.nv, 10)).plan_result.reason
    short = lab.RE(plans.hahn_echo(lab.nv, 11, 20, target_percent=10)).plan_result
    assert "revives near" in short.reason and lab.reanalyse(-1).reason == short.reason
    result = lab.RE(plans.adaptive_t2(lab.nv, 10, revival_us=19.59)).plan_result
    assert result.time_constant_us == pytest.approx(150, abs=3.5 * result.time_constant_error_us)


def test_a_users_sequence_is_played_by_name_and_inside_another_run(shared):
    @sequence
    def turned_twice(gap_ns, flipped, rf_ns=0):
        return [half_pi(), wait(gap_ns), pulse(rf_ns, "rf"), half_pi("x" if flipped else "-x")]

    sweep = plans.pulse_sweep(shared.nv, "turned_twice", [131, 439], options={"rf_ns": 0})
    shared.RE(run_wrapper(sweep))
    rows = shared.archive.columns(-1, "pulse_sweep_primary")
    signal = dict(zip(rows["gap_ns"].tolist(), rows["signal"], strict=True))
    assert signal.keys() == {130, 440}
    assert signal[130] < 0.05 and signal[440] > 0.2  # The hyperfine lines beat.
    assert len(shared.archive.columns(-1, "pulse_sweep_sequence")["steps"]) == 4


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        (lambda nv: plans.rabi(nv, pulse_ns=[50, 7]), "at pulse_ns = 6.66667: two edges are"),
        (lambda nv: plans.rabi(nv, pulse_ns=[-50]), "zero or more nanoseconds"),
        (lambda nv: plans.rabi(nv, power_dbm=11), "outside the rig's limits"),
        (lambda nv: plans.rabi(nv, spin={"freq_mhz": None}), "resonance is not known"),
        (lambda nv: plans.xy8(nv, blocks=400), "and the generator holds 4,092"),
        (lambda nv: plans.ramsey(nv, 40_000), "too long for these fringes"),
        (lambda nv: plans.hahn_echo(nv, spin={"power_dbm": 3}), "π pulse is not known"),
        (lambda nv: plans.pulse_sweep(nv, "absent", [1]), "one of .*hahn_echo"),
        (lambda nv: plans.pulse_sweep(nv, lambda signal: [pi()], [1]), "cannot be called signal"),
    ],
)
def test_it_is_refused_before_anything_plays(shared, plan, message):
    before_s = shared.nv.clock.now_s()
    with pytest.raises((ValueError, LimitError), match=message):
        shared.RE(plan(shared.nv))
    assert shared.nv.clock.now_s() < before_s + 0.02


def test_a_spot_becomes_a_calibrated_spin_that_the_next_lab_uses(lab_from, tmp_path):
    truth = f"{BRIGHT}laser_delay_ns = 730\nrabi_mhz = 12\npositions_um = [[1, 2, 0.3]]"
    plain = "laser = 0, microwaves = 1, gate = 2"
    lab = lab_from(rig_text(spins=truth, spin="", lines=plain))
    plan = plans.calibrate_spin(lab.nv, (1.1, 2), windows_mhz=(2560, 2740), stage_time_s=1)
    found = lab.RE(plan).plan_result
    assert found.ok, found.reason
    assert found.position_um == pytest.approx([1, 2, 0.3], abs=0.03)
    assert found.laser_delay_ns == pytest.approx(730, abs=15)
    assert found.freq_mhz == pytest.approx(LINE_MHZ, abs=3.5 * found.freq_error_mhz)
    assert found.pi_ns == pytest.approx(4 + 500 / np.hypot(12 * 10 ** (-5 / 20), 1.76), rel=0.03)
    assert lab.reanalyse(-1).spin == lab.nv.spin == found.spin
    lab.nv.spin.save(tmp_path / "spin.json")
    lab.close()
    text = rig_text(spins=BRIGHT, spin='spin = "spin.json"').replace("[nv.spin]", "[nv]")
    assert lab_from(text).nv.spin == found.spin


def test_a_calibration_that_finds_no_resonance_changes_nothing(shared):
    before = shared.nv.spin
    plan = plans.calibrate_spin(shared.nv, windows_mhz=(4000, 4100), stage_time_s=0.2)
    assert "no resonance was found" in shared.RE(plan).plan_result.reason
    assert shared.nv.spin == before


@pytest.mark.parametrize(("jump_um", "refocused"), [(0.2, [True]), (0.9, [False] * 3)])
def test_a_run_refocuses_when_the_light_falls_or_ends_if_it_cannot(lab_from, jump_um, refocused):
    lab = lab_from(rig_text(spins="t1_us = 300\npositions_um = [[0, 0, 0]]"))
    sample = lab.truth["nv"].confocal
    sample.extra_drift_um = lambda time_s: (jump_um * (time_s > 3), 0, 0)
    lab.RE(plans.t1_relaxation(lab.nv, (1, 20), 8, target_percent=None, max_time_s=18))
    assert lab.archive.columns(-1, "refocus")["ok"].tolist() == refocused
    assert lab.nv.scanner.position_um[0] == pytest.approx(jump_um * refocused[0], abs=0.02)
    assert (lab.archive.columns(-1)["lab_time_s"][-1] > 17) == refocused[0]


def test_a_long_run_is_recorded_every_second_in_fewer_rows(shared):
    plan = plans.t1_relaxation(shared.nv, (500, 900), 12, target_percent=None, max_time_s=70)
    shared.RE(plan)
    rows = shared.archive.columns(-1)
    pages = [doc for name, doc in shared.archive.documents(-1) if name == "event_page"]
    ends_s = [page["data"]["lab_time_s"][-1] for page in pages if "signal" in page["data"]]
    assert np.diff(ends_s).max() < 1.2
    assert np.sum(rows["lab_time_s"] > 60) < 0.5 * np.sum(rows["lab_time_s"] < 10)
