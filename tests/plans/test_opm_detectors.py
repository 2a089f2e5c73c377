"""The OPM's figures as detectors in Bluesky's own plans, judged by the simulated cell."""

import asyncio
import time

import numpy as np
import pytest
from bluesky import plan_stubs as bps
from bluesky import plans as bp
from bluesky.utils import FailedStatus, RunEngineInterrupted
from ophyd import Signal

from spinsky.models.opm import Cell, fit_slope
from spinsky.plans import optimise

NEAR_THE_NULL_NT = (-105.0, 66.0, -175.0)


@pytest.fixture
def opm(lab):
    lab.opm.coils.apply(NEAR_THE_NULL_NT)
    lab.opm.floor.duration_s.put(2)
    return lab.opm


def state(opm):
    daq = opm.bench.emulators["Dev2"]
    return *opm.coils.field(), opm.power_mw.get(), bool(daq.waveforms), daq.held_volts["ao0"]


def after(opm, seconds, action):
    """Acts once, in the middle of whatever the instruments are doing by then."""
    cancel = opm.clock.every(seconds, lambda: (cancel(), action()))


def test_the_figures_are_scanned_with_errors_and_units_and_nan(either_engine, lab, opm):
    before, keys = state(opm), {}
    plan = bp.list_scan([opm.floor, opm.width, opm.slope], opm.power_mw, [4, 0.5, 6])
    either_engine(plan, {"descriptor": lambda _, document: keys.update(document["data_keys"])})
    rows, true = lab.archive.columns(-1), [Cell().steady_state(120, mw, 8) for mw in (4, 0.5, 6)]
    for detector, rel in ((opm.width, 0.02), (opm.slope, 0.03), (opm.floor, 0.35)):
        name, error = detector.fields[:2]
        expected = [getattr(each, name) if each.ok else np.nan for each in true]
        assert rows[name] == pytest.approx(expected, rel=rel, nan_ok=True)
        assert list(rows[error] > 0) == list(rows[f"{detector.name}_ok"]) == [True, False, True]
        assert "no resonance" in rows[f"{detector.name}_reason"][1]
        assert keys[name]["units"] == keys[error]["units"] != ""
    assert state(opm) == before
    if either_engine is lab.RE:  # Its preprocessor keeps the rows behind each figure.
        swept = lab.archive.columns(-1, "opm_demodulated")
        last = [swept[key][swept["reading"] == 3] for key in ("by_nt", "x_volts", "y_volts")]
        assert fit_slope(*last).slope_mv_per_nt == rows["slope_mv_per_nt"][2]
        assert set(lab.archive.columns(-1, "opm_noise")["reading"]) == {1, 3}


def test_detectors_of_one_point_share_their_steps_and_the_next_point_has_its_own(lab, opm):
    def lab_s(detectors):
        began_s = opm.clock.now_s()
        lab.RE(bp.count(detectors, 2))
        return opm.clock.now_s() - began_s

    lab_s([opm.width])
    assert lab_s([opm.width, opm.slope]) == pytest.approx(lab_s([opm.slope]), rel=0.1)
    assert len(set(lab.archive.columns(-1)["slope_mv_per_nt"])) == 2


def test_the_lock_in_follows_the_coils_with_the_slope(lab, opm):
    lab.RE(bp.count([opm.width, opm.slope]))
    found = {key: column[0] for key, column in lab.archive.columns(-1).items()}
    opm.coils.apply([found[f"b{axis}0_nt"] for axis in "xyz"])
    lab.RE(bps.mv(opm.lockin.phase_deg, found["phase_deg"]))
    lab.RE(bp.rel_scan([opm.lockin], opm.coils.y, -3, 3, 3))
    rows, true = lab.archive.columns(-1), Cell().steady_state(120, 5, 8)
    x, y = (np.polyfit(rows["opm_coils_y_nt"], rows[f"{key}_volts"], 1)[0] for key in "xy")
    assert 1e3 * x == pytest.approx(true.slope_mv_per_nt, rel=0.02) and abs(y) < 0.01 * x
    assert (rows["x_error_volts"] > 0).all() and (rows["x_error_volts"] < 1e-5).all()


@pytest.mark.parametrize("ending", ["resume", "stop", "abort", "halt"])
def test_a_pause_in_mid_record_leaves_nothing_on(either_engine, lab, opm, ending):
    engine, before = either_engine, state(opm)

    def pause():
        asyncio.run_coroutine_threadsafe(engine._request_pause_coro(False), engine.loop).result()

    opm.floor.duration_s.put(3 if ending == "resume" else 600)
    opm.settle.put(None)
    after(opm, 3, pause)
    with pytest.raises(RunEngineInterrupted):
        engine(bp.count([opm.floor]))
    assert state(opm) == before
    getattr(engine, ending)()
    assert state(opm) == before
    if ending == "resume":
        assert lab.archive.columns(-1)["ft_per_rthz"] == pytest.approx([150], rel=0.3)


def test_a_failure_beside_it_stops_it_and_puts_a_scanned_coil_back(either_engine, opm):
    class Broken(Signal):
        def trigger(self):
            while not opm.bench.emulators["Dev2"].waveforms and opm.clock.now_s() < 100:
                time.sleep(0.001)  # Until the floor is being measured.
            raise RuntimeError("broken")

    before = state(opm)
    opm.floor.duration_s.put(600)
    with pytest.raises(RuntimeError, match="broken"):
        either_engine(bp.scan([opm.floor, Broken(name="broken")], opm.coils.x, -90, -80, 2))
    assert state(opm) == before and opm.clock.now_s() < 300


def test_a_dark_laser_or_a_bad_setting_is_an_error(lab, opm):
    opm.floor.duration_s.put(-1)
    with pytest.raises(ValueError, match="duration_s"):
        lab.RE(bp.scan([opm.floor], opm.power_mw, 1, 6, 2))
    opm.laser.emission.put(False)
    with pytest.raises(FailedStatus, match="opm_laser is off"):
        lab.RE(bp.count([opm.width]))


def test_they_serve_as_costs(lab, opm):
    tuning = {"parameters": ["a_mod"], "max_trials": 4, "method": "de", "seed": 1}
    left_at = lab.RE(optimise(opm, cost=opm.slope, **tuning)).plan_result.left_at
    trials = lab.archive.columns(-1)
    assert left_at["a_mod"] == trials["a_mod"][trials["cost"].argmax()]
    assert (trials["uncertainty"] > 0).all()

    def slope_by_width():
        read = yield from bps.trigger_and_read([opm.slope, opm.width])
        return -read["slope_mv_per_nt"]["value"] * read["hwhm_nt"]["value"]

    lab.RE(optimise(opm, cost=slope_by_width, **tuning))
    trials = lab.archive.columns(-1)
    true = [Cell().steady_state(120, 5, 8, a_mod) for a_mod in trials["a_mod"]]
    expected = [-each.slope_mv_per_nt * each.hwhm_nt for each in true]
    assert trials["cost"] == pytest.approx(expected, rel=0.03)
