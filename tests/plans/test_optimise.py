"""The optimise plan on a lab's own devices, where the optimum is known."""

import itertools
import math

import numpy as np
import pytest
from bluesky import RunEngine
from bluesky import plan_stubs as bps
from bluesky.plans import count
from ophyd import SoftPositioner
from ophyd.sim import SynSignal
from ophyd.utils import LimitError

from spinsky.devices.errors import InstrumentError
from spinsky.lab.trials import read_trials
from spinsky.models.optimise import summarise_trials
from spinsky.plans import optimise
from support.interrupting import messages_in, pause_at

BOUNDS = {"u": (-2, 2), "v": (-2, 2)}


class Bench:
    """Two positioners and a detector that reads least at u = 0.5, v = -1."""

    def __init__(self, lab):
        self.lab, self.calls, self.faults = lab, 0, {}
        self.u, self.v = (
            SoftPositioner(name=name, limits=(-3, 3), init_pos=0.0) for name in BOUNDS
        )
        self.detector = SynSignal(self.true_cost, name="detector")

    def true_cost(self):
        return 1 + (self.u.position - 0.5) ** 2 + (self.v.position + 1) ** 2

    def cost(self):
        """A stub, which on chosen calls raises or returns something else."""
        self.calls += 1
        reading = yield from bps.trigger_and_read([self.detector])
        outcome = self.faults.get(self.calls, reading["detector"]["value"])
        if isinstance(outcome, Exception):
            raise outcome
        return outcome, 0.01

    def plan(self, **options):
        own = {"parameters": [self.u, self.v], "bounds": BOUNDS, "cost": self.cost, "seed": 0}
        return optimise(**own | options)

    def run(self, **options):
        outcome = self.lab.RE(self.plan(**options))
        self.uid = outcome.run_start_uids[0]
        return outcome.plan_result, self.lab.archive.columns(self.uid)

    @property
    def position(self):
        return {"u": self.u.position, "v": self.v.position}


@pytest.fixture
def bench(lab):
    return Bench(lab)


@pytest.fixture
def uids(lab):
    started = []
    lab.RE.subscribe(lambda name, start: started.append(start["uid"]), "start")
    return started


def test_it_converges_and_leaves_the_devices_at_the_point_it_measured_last(bench):
    result, trials = bench.run()
    assert result.ok and result.stopped_by == "convergence" and result.trials < 40
    assert bench.position == result.recommended == pytest.approx({"u": 0.5, "v": -1}, abs=0.08)
    assert trials["trial"].tolist() == list(range(1, result.trials + 1))
    assert (trials["kind"][-1], trials["cost"][-1]) == ("final", result.remeasured_cost)
    assert result.best_measured_cost == trials["cost"][:-1].min()
    assert result.predicted_cost == pytest.approx(bench.true_cost(), abs=0.03)
    assert len(bench.lab.archive.columns(bench.uid, "readings")["detector"]) == result.trials


def test_the_result_can_be_computed_again_from_the_run(bench):
    result, _ = bench.run(max_trials=14)
    rows = read_trials(bench.lab.archive, bench.uid).rows
    assert summarise_trials(BOUNDS, rows, False, "cost", "max_trials") == result
    stored = bench.lab.archive.columns(bench.uid, "result")
    assert stored["recommended_u"] == result.recommended["u"]


@pytest.mark.parametrize("method", ["gp", "ga", "de", "gradient"])
def test_no_method_overruns_the_trial_budget(bench, method):
    result, _ = bench.run(method=method, max_trials=13, tolerance=None)
    assert (bench.calls, result.trials, result.stopped_by) == (13, 13, "max_trials")


@pytest.mark.parametrize("cost", ["detector", "true_cost"])
def test_a_detector_or_a_plain_function_can_be_maximised(bench, cost):
    result, _ = bench.run(cost=getattr(bench, cost), maximise=True, max_trials=12)
    assert result.remeasured_cost == bench.true_cost() > 12


def test_failed_trials_are_recorded_and_the_search_goes_on(bench):
    bench.faults = {1: math.nan, 2: ZeroDivisionError("no signal"), 5: math.inf}
    result, trials = bench.run(max_trials=20)
    assert np.flatnonzero(~trials["ok"]).tolist() == [0, 1, 4]
    assert "no signal" in trials["reason"][1]
    assert result.ok and result.failures == 3 and bench.true_cost() < 1.05


def test_when_every_trial_fails_it_says_so_and_goes_back(bench):
    result, _ = bench.run(cost=lambda: None, max_trials=8)
    assert not result.ok and "every trial failed" in result.summary()
    assert bench.position == {"u": 0, "v": 0}


@pytest.mark.parametrize(
    ("faults", "calls"),
    [({3: InstrumentError("interlock")}, 3), (dict.fromkeys(range(9), TypeError("a bug")), 5)],
)
def test_an_instrument_fault_or_a_lasting_error_ends_it(bench, faults, calls):
    bench.faults = faults
    with pytest.raises(type(faults[3])):
        bench.run()
    assert bench.calls == calls and bench.position == {"u": 0, "v": 0}


@pytest.mark.parametrize("last", [math.nan, 9.0])
@pytest.mark.parametrize("trial", [13, 15])
def test_a_disappointment_gives_way_to_the_best_point_only_if_that_is_checked(bench, trial, last):
    bench.faults = {trial: last}
    result, trials = bench.run(max_trials=15, tolerance=None)
    assert not result.ok and "the recommended point" in result.reason
    assert trials["kind"][-1] == ("check" if trial == 13 else "final")
    assert bench.position == (result.best_measured if trial == 13 else {"u": 0, "v": 0})


def test_revisits_of_the_first_point_show_drift(bench):
    ticks = itertools.count()
    result, trials = bench.run(
        cost=lambda: (bench.true_cost() + 0.01 * next(ticks), 0.001), method="ga", max_trials=30
    )
    (visits,) = np.nonzero(trials["kind"] == "reference")
    assert len(visits) == 2 and not trials["u"][visits].any()
    assert result.drift == pytest.approx(0.01 * visits[-1])
    assert "drifted" in result.summary()


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"bounds": {"u": (0, 1), "v": (0, 4)}}, LimitError, "limits"),
        ({"bounds": {"u": (0, 1)}}, ValueError, "must give"),
        ({"bounds": BOUNDS | {"w": (0, 1)}}, ValueError, "bounds name"),
        ({"parameters": ["u"]}, ValueError, "cannot tune"),
        ({"parameters": None}, ValueError, "list of what to tune"),
        ({"cost": "c1"}, ValueError, "cost must be"),
        ({"method": "simplex"}, ValueError, "method must be"),
        ({"max_trials": 1}, ValueError, "max_trials"),
        ({"max_lab_s": math.nan}, ValueError, "max_lab_s"),
        ({"tolerance": -1}, ValueError, "tolerance"),
        ({"lab_seconds": 20}, ValueError, "lab_seconds"),
        ({"rig": "opm"}, ValueError, "takes `rig` first"),
    ],
)
def test_bad_arguments_are_refused_before_anything_moves(options, error, message):
    bench, messages = Bench(None), []
    with pytest.raises(error, match=message):
        messages.extend(bench.plan(**options))
    assert not messages


def test_a_pause_anywhere_repeats_and_loses_no_trial():
    engine, bench, events = RunEngine(), Bench(None), []
    engine.subscribe(lambda name, event: events.append(event["data"]), "event")
    plans = (bench.plan(method="ga", max_trials=2, cost=bench.detector) for _ in itertools.count())

    def trials():
        found = [[row[k] for k in ("trial", "u", "v", "cost")] for row in events if "kind" in row]
        events.clear()
        return found

    steps, expected = messages_in(engine, next(plans)), trials()
    assert len(expected) == 2
    for step in range(steps - 6):
        pause_at(engine, next(plans), step)
        engine.resume()
        assert trials() == expected, step


def test_stopping_finishes_at_the_best_point_so_far(bench, uids):
    pause_at(bench.lab.RE, bench.plan(), 200)
    bench.lab.RE.stop()
    result = bench.lab.archive.columns(uids[0], "result")
    assert result["stopped_by"] == "the user" and 3 < result["trials"] < 20
    assert result["left_at_u"] == bench.u.position


def test_it_resumes_with_the_earlier_arguments_and_budget(bench, uids):
    bench.faults = {2: math.nan, 7: InstrumentError("gone"), 10: InstrumentError("gone again")}
    own = {"parameters": [bench.u, bench.v], "cost": bench.cost}
    with pytest.raises(InstrumentError):
        bench.run(max_trials=16, tolerance=None)
    with pytest.raises(InstrumentError):
        bench.lab.RE(optimise(resume=uids[0], **own))
    result = bench.lab.RE(optimise(resume=uids[1], **own)).plan_result
    first, last = (bench.lab.archive.columns(uids[index]) for index in (0, 2))
    assert last["trial"].tolist() == list(range(1, 17)) and bench.calls == 16 + 2
    assert (last["kind"] == "resumed").sum() == 8
    np.testing.assert_array_equal(last["cost"][:6], first["cost"])
    assert result.ok and result.failures == 1
    with pytest.raises(ValueError, match="max_trials must be above 16"):
        bench.lab.RE(optimise(resume=uids[2], **own))


def test_earlier_runs_give_a_head_start_at_no_charge(bench):
    bench.run(method="ga", max_trials=20)
    result, trials = bench.run(warm_start=[bench.uid], max_trials=3)
    assert (trials["kind"] == "earlier").sum() == 20
    assert result.trials == 3 and bench.true_cost() < 1.03


def test_runs_that_measured_something_else_are_refused(bench, monkeypatch):
    bench.run(max_trials=2)
    with pytest.raises(ValueError, match="had cost 'cost'"):
        bench.run(warm_start=bench.uid, cost=bench.detector)
    with pytest.raises(ValueError, match="but of count"):
        bench.run(resume=bench.lab.RE(count([bench.detector])).run_start_uids[0])
    with pytest.raises(ValueError, match="RunEngine of open_lab"):
        RunEngine(loop=bench.lab.RE.loop)(bench.plan(resume=bench.uid))
    with monkeypatch.context() as later:
        later.setattr("spinsky.plans.tuning.optimise.FORMAT", 99)
        bench.run(max_trials=2)
    with pytest.raises(ValueError, match="newer spinsky"):
        bench.run(warm_start=bench.uid)


RULES = {
    "corner": lambda p: p["u"] - p["v"] <= 1.2,
    "band": lambda p: abs(p["u"] + p["v"] / 2) < 0.2,
    "island": lambda p: math.hypot(p["u"] - 0.4, p["v"] + 0.5) > 0.45,
    "wall": lambda p: not -0.6 < p["v"] < -0.4,
}


@pytest.mark.parametrize("rule", RULES)
def test_no_move_breaks_the_rule_on_its_way_whichever_device_is_quicker(bench, rule):
    moves = []

    def watch(msg):
        if msg.command == "set":
            moves.append((bench.position, msg.obj.name, *msg.args))

    bench.lab.RE.msg_hook = watch
    result, trials = bench.run(method="de", allowed=RULES[rule], max_trials=10)
    for before, name, value in moves:
        assert all(
            RULES[rule](before | {name: each}) for each in np.linspace(before[name], value, 9)
        )
    assert result.left_at == bench.position
    is_cut_off = (rule == "wall") & (trials["v"] < -0.5)
    assert is_cut_off.any() == (rule == "wall")
    assert ["no way" in reason for reason in trials["reason"]] == is_cut_off.tolist()
