import numpy as np
import pytest

from spinsky.devices.errors import InstrumentError
from spinsky.plans import adaptive_odmr, raster_odmr
from support.interrupting import pause_at

TRUE_MT = (2.2, 4.1, 8.3)
STEPPED = """
[simulation]
[nv]
source = {port = "synth", power_dbm = -1, max_power_dbm = 0}
photodiode = {daq = "Dev1"}
"""


def recorded(lab, run):
    uid = run.run_start_uids[0]
    return run.plan_result, next(iter(lab.archive.documents(uid)))[1], lab.archive.columns(uid)


def adaptive(lab, **arguments):
    return recorded(lab, lab.RE(adaptive_odmr(lab.nv, **{"seed": 0} | arguments)))


def test_it_reaches_the_target_sooner_than_a_raster(lab):
    result, _, rows = adaptive(lab, target_ut=5)
    assert result.ok
    assert result.field_errors_mt.max() <= 0.005
    assert np.all(np.abs(result.field_mt - TRUE_MT) < 4 * result.field_errors_mt)
    running = lab.archive.columns(-1, "estimates")
    assert np.array_equal(running["field_mt"][-1], result.field_mt)
    assert running["points"][-1] == len(rows["signal"])

    swept, _, sweep = recorded(lab, lab.RE(raster_odmr(lab.nv, points=160, sweeps=1)))
    assert swept.field_errors_mt.max() > result.field_errors_mt.max()
    assert sweep["lab_time_s"][-1] > rows["lab_time_s"][-1]


def test_the_result_can_be_computed_again_from_the_run(lab):
    result, _, _ = adaptive(lab, seed=None, reference=True, bias_mt=[-2, 8, 4])
    again = lab.reanalyse(-1)
    assert again.summary() == result.summary()
    assert np.array_equal(again.field_mt, result.field_mt)
    assert result.field_mt == pytest.approx([-2.2, 8.3, 4.1], abs=0.03)


@pytest.mark.parametrize("step", [30, 33, 34, 39, 44])
def test_a_pause_loses_and_repeats_no_point(lab, step):
    pause_at(lab.RE, adaptive_odmr(lab.nv, target_ut=0.1, max_points=70, seed=0), step)
    result, _, rows = recorded(lab, lab.RE.resume())
    assert np.isfinite(rows["signal"]).sum() == 70
    again = lab.reanalyse(-1)
    assert np.array_equal(again.field_mt, result.field_mt)


@pytest.mark.parametrize("step", [45, 54])
def test_stopping_keeps_the_points_behind_the_result(lab, step):
    pause_at(lab.RE, adaptive_odmr(lab.nv, target_ut=0.1, seed=0), step)
    uid = lab.RE.stop().run_start_uids[0]
    again = lab.reanalyse(-1)
    assert np.array_equal(lab.archive.columns(uid, "result")["field_mt"][0], again.field_mt)


def test_a_failure_during_one_block_keeps_the_block_before(lab):
    def unplug(name, _):
        lab.nv.bench.emulators["Dev1"].unplugged |= name == "event_page"

    with pytest.raises(InstrumentError, match="photodiode"):
        lab.RE(adaptive_odmr(lab.nv, target_ut=0.1, seed=0), unplug)
    assert len(lab.archive.columns(-1)["signal"]) in (16, 32)


def test_a_source_with_no_lists_is_stepped_to_the_target(lab_from):
    lab = lab_from(STEPPED)
    result, start, rows = adaptive(lab, target_ut=10)
    assert result.field_mt == pytest.approx(TRUE_MT, abs=0.04)
    assert np.diff(rows["lab_time_s"]).min() > 0.008
    assert (start["dwell_s"], start["power_dbm"]) == (0.002, -1)


@pytest.mark.parametrize("plan", [adaptive_odmr, raster_odmr])
def test_a_field_that_moves_meanwhile_is_refused_without_spending_the_budget(lab, plan):
    lab.truth["nv"].extra_field_mt = lambda time_s: np.outer(time_s, (0.1, 0, 0.1))
    arguments = {"target_ut": 2, "seed": 0} if plan is adaptive_odmr else {}
    result, _, rows = recorded(lab, lab.RE(plan(lab.nv, **arguments)))
    assert (result.ok, result.lines.ok) == (False, False)
    assert "moved" in result.reason
    assert len(rows["signal"]) < 1000
    assert lab.reanalyse(-1).reason == result.reason


def test_budgets(lab, caplog):
    result, _, rows = adaptive(lab, max_points=10)
    assert (result.ok, len(rows["signal"])) == (False, 10)
    assert "budget ran out" in caplog.text
    _, _, rows = adaptive(lab, target_ut=0.01, max_time_s=0.4)
    assert 0.4 <= rows["lab_time_s"][-1] < 0.45


def test_a_field_outside_the_range_is_found_and_reported(lab, caplog):
    result, _, _ = adaptive(lab, target_ut=10, field_range={"magnitude_mt": [3, 5]})
    assert result.ok
    assert result.field_mt == pytest.approx(TRUE_MT, abs=0.05)
    assert "outside the given range" in caplog.text


def test_only_the_windows_are_measured(lab):
    result, _, rows = adaptive(lab, target_ut=10, windows_mhz=[(2600, 2830), (2910, 3150)])
    assert result.ok
    assert not np.any((rows["freq_mhz"] > 2830) & (rows["freq_mhz"] < 2910))


@pytest.mark.parametrize(
    "arguments",
    [{"target_ut": 0}, {"target_ut": "5"}, {"max_points": 0}, {"max_time_s": -1}, {"seed": -1}],
)
def test_bad_arguments_are_refused_before_a_run_opens(lab, arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        next(iter(adaptive_odmr(lab.nv, **arguments)))
