"""The optimise plan on the simulated rigs, judged by the physics behind them."""

import numpy as np
import pytest
from ophyd.utils import LimitError

from spinsky.models.nv.hamiltonian import GAMMA_MHZ_PER_MT
from spinsky.models.opm import Cell
from spinsky.models.optimise.odmr_cost import line_sensitivity
from spinsky.models.results import fields_of
from spinsky.plans import optimise
from support.interrupting import pause_at

SETTINGS = ("temperature_c", "power_mw", "detuning_ghz", "a_mod", "f_mod")


def run(lab, rig, **options):
    outcome = lab.RE(optimise(rig, seed=0, **options))
    return outcome.plan_result, outcome.run_start_uids[0]


def truth(opm):
    return Cell().steady_state(*(getattr(opm, name).get() for name in SETTINGS))


def test_the_opm_is_left_quieter_and_poor_points_are_cut_short(lab):
    before = truth(lab.opm).ft_per_rthz
    result, uid = run(lab, lab.opm, max_trials=22)
    assert result.ok and truth(lab.opm).ft_per_rthz < 0.8 * before
    assert result.remeasured_cost == pytest.approx(truth(lab.opm).ft_per_rthz, rel=0.12)

    trials, noise = lab.archive.columns(uid), lab.archive.columns(uid, "noise")
    times_s = (noise["lab_time_s"][noise["trial"] == number] for number in trials["trial"])
    seconds = np.round([np.ptp(each) if len(each) else 0 for each in times_s])
    poor = trials["cost"] > 2.5 * before
    assert seconds[-1] == 20 and poor.any() and (seconds[poor] <= 4).all()
    assert set(lab.archive.columns(uid, "demodulated")["trial"]) >= set(
        trials["trial"][trials["ok"]]
    )


def test_a_scheme_starts_afresh_and_gives_the_papers_table_and_figures(lab):
    lab.opm.a_mod.put(1.2)
    began_mw = lab.opm.power_mw.get()
    result, uid = run(lab, lab.opm, scheme=1, max_trials=15, duration_s=1)
    trials, true = (
        lab.archive.columns(uid),
        Cell().steady_state(*result.recommended.values(), 0.5, 1),
    )
    assert list(result.recommended) == list(SETTINGS[:3]) and trials["power_mw"][0] != began_mw
    assert result.held == {"a_mod": 0.5, "f_mod": 1.0} and not result.left_at
    assert (lab.opm.a_mod.get(), lab.opm.power_mw.get()) == pytest.approx((1.2, began_mw))
    assert true.slope_mv_per_nt > 0.93 * 2.92  # the cell's best with these held
    assert "power_mw is at its upper bound" in result.summary()
    np.testing.assert_array_equal(trials["cost"], trials["slope_mv_per_nt"])

    (row,) = lab.optima(uid).itertuples()
    assert (row.method, row.parameters, row.modulation_index) == ("gp", 3, pytest.approx(0.55))
    assert (row.slope_mv_per_nt, row.hwhm_nt) == pytest.approx(
        (true.slope_mv_per_nt, true.hwhm_nt), rel=0.03
    )
    axes = lab.compare_optima(uid).axes
    field_nt, mv = axes["line0"].lines[0].get_xydata()[11:14].T
    assert abs(np.polyfit(field_nt, mv, 1)[0]) == pytest.approx(true.slope_mv_per_nt, rel=0.03)
    assert axes["noise0"].lines[1].get_ydata()[0] == pytest.approx(trials["ft_per_rthz"][-1])

    with pytest.raises(ValueError, match="a_mod was"):
        run(lab, lab.opm, cost="C1", parameters=3, warm_start=uid)


@pytest.mark.parametrize(("method", "max_lab_s"), [("gp", 10), ("gp", 150), ("ga", 220)])
def test_the_time_budget_is_never_overrun(lab, method, max_lab_s):
    result, uid = run(lab, lab.opm, method=method, max_lab_s=max_lab_s, duration_s=4)
    assert result.stopped_by == "max_lab_s"
    assert lab.archive.columns(uid, "result")["lab_time_s"] <= max_lab_s
    assert result.ok == (max_lab_s > 10)


def test_a_cold_cell_is_warmed_without_giving_up_the_rest_of_the_budget(lab):
    lab.opm.heater.regulating.put(False)
    lab.opm.clock.sleep(600)
    result, uid = run(lab, lab.opm, cost="c1", parameters=3, max_lab_s=230)
    assert lab.archive.columns(uid)["lab_time_s"][0] > 230 / 3
    assert result.ok and result.trials > 4
    assert lab.opm.heater.regulating.get()


def test_a_measurement_that_runs_past_the_time_budget_is_ended(lab):
    result, uid = run(lab, lab.opm, max_lab_s=10, lab_seconds=lambda current, proposed: 1.0)
    assert "time budget ran out" in result.reason
    assert lab.archive.columns(uid, "result")["lab_time_s"] < 12


def test_bounds_beyond_the_rigs_limits_are_refused(lab):
    with pytest.raises(LimitError, match="temperature_c"):
        run(lab, lab.opm, bounds={"temperature_c": (120, 400)})
    with pytest.raises(ValueError, match="give the rig"):
        run(lab, None, parameters=[lab.opm.a_mod], bounds={"sensor_a_mod": (0.5, 1)}, cost=float)
    assert lab.opm.clock.now_s() < 10


def test_an_abort_puts_the_settings_back_without_a_jump(lab):
    before, detunings_ghz = [getattr(lab.opm, name).get() for name in SETTINGS], []
    lab.opm.detuning_ghz.subscribe(lambda value, **_: detunings_ghz.append(value))
    plan = optimise(lab.opm, "ga", duration_s=2, max_step={"detuning_ghz": 3}, seed=0)
    pause_at(lab.RE, plan, 400)
    assert lab.opm.a_mod.get() != before[3]
    lab.RE.abort()
    assert [getattr(lab.opm, name).get() for name in SETTINGS] == pytest.approx(before)
    assert np.ptp(detunings_ghz) > 6 and abs(np.diff([*detunings_ghz, before[2]])).max() <= 3.01


def test_the_nv_rig_is_left_at_the_powers_that_give_the_steepest_line(lab):
    nv, diamond = lab.nv, lab.truth["nv"]
    offsets_mhz = np.linspace(0, 30, 600)

    def relative_slope_and_light(power_dbm, power_w):
        detunings_mhz = offsets_mhz[:, None] + 1e4 * (np.arange(8) != 4)  # the best-driven line
        dip = diamond.dip(detunings_mhz, 10 ** (power_dbm / 10), power_w)
        return np.abs(np.gradient(dip, offsets_mhz)).max(), diamond.pumping(power_w)

    def shot_limit_ut_per_rthz(*powers):
        slope, light = relative_slope_and_light(*powers)
        return 1e3 / (GAMMA_MHZ_PER_MT * slope * np.sqrt(light * diamond.simulation.photons_per_s))

    best = min(shot_limit_ut_per_rthz(dbm, w) for dbm in range(-10, 16) for w in (0.5, 1, 2, 3))
    result, uid = run(lab, nv, max_trials=14)
    left_at = nv.source.power_dbm.get(), nv.laser.power_w.get()
    assert left_at == pytest.approx(tuple(result.recommended.values()), abs=0.01)
    assert shot_limit_ut_per_rthz(*left_at) < 1.08 * best
    assert result.remeasured_cost == pytest.approx(shot_limit_ut_per_rthz(*left_at), rel=0.2)
    assert not nv.source.output.get()
    labels = [each.description.get("label") for each in fields_of(result).values()]
    assert {"left at power_dbm", "left at power_w"} <= set(labels)
    assert set(lab.archive.columns(uid, "sweeps")["trial"]) == set(range(1, result.trials + 1))
    # The dead time counts: the cost is that of the last six sweeps at their true pace.
    last = {k: v[-720:].reshape(6, -1) for k, v in lab.archive.columns(uid, "sweeps").items()}
    point_s = np.diff(last["lab_time_s"]).mean()
    assert point_s > 1.02 * nv.detector.exposure_s.get()
    again = line_sensitivity(last["freq_mhz"], last["signal"], point_s).ut_per_rthz
    assert lab.archive.columns(uid)["cost"][-1] == pytest.approx(again, rel=1e-3)
