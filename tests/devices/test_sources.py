"""What every model of microwave source has to do. A new one in the catalogue is tested here too."""

from contextlib import ExitStack, closing
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from bluesky import RunEngine
from bluesky.plan_stubs import mv
from bluesky.plans import scan
from bluesky.preprocessors import stage_wrapper
from hypothesis import given
from hypothesis import strategies as st
from ophyd.utils import LimitError

from spinsky.devices.errors import InstrumentError
from spinsky.devices.nv import NvSettings
from spinsky.devices.nv.source import SourceSettings
from spinsky.devices.sim.bench import SimulatedBench
from spinsky.devices.sim.nv import NvSimulation, simulate_nv
from spinsky.plans.stubs.odmr import measure

MODELS = {name: entry for name, entry in SourceSettings.models().items() if name != "own"}
TRIGGERED = [name for name, entry in MODELS.items() if entry.steps_on_pulses]
MODULATED = [name for name, entry in MODELS.items() if "fm" in entry.model_fields]
every_model = pytest.mark.parametrize("model", MODELS)


@pytest.fixture(scope="module")
def engine():
    return RunEngine(call_returns_result=True, context_managers=[])


def simulated(bench, model, **keys):
    table = {"model": model, "power_dbm": -3, "max_power_dbm": 5, "limits_mhz": (2000, 4000)}
    table["port" if "port" in MODELS[model].model_fields else "address"] = "source"
    if model in TRIGGERED:
        table["trigger"] = {"counter": "ctr0", "first_pulse": "steps"}
    settings = NvSettings.model_validate({"source": table | keys, "photodiode": {"daq": "Dev1"}})
    nv, diamond = simulate_nv(bench, NvSimulation(photons_per_s=8e9), 1, settings)
    wire = bench.emulators["source"]
    return SimpleNamespace(nv=nv, source=nv.source, wire=wire, diamond=diamond, settings=settings)


@pytest.fixture
def rig():
    with ExitStack() as stack:
        yield lambda *given, **keys: simulated(
            stack.enter_context(closing(SimulatedBench())), *given, **keys
        )


def playing_mhz(wire):
    return wire.emitting * wire.frequency_mhz(np.zeros(1))[0]


@every_model
def test_it_opens_off_and_emits_what_it_is_asked(rig, model):
    made = rig(model)
    assert not made.wire.emitting
    made.source.output.put(True)  # Wherever it was left, it comes on within the limits.
    assert 2000 <= playing_mhz(made.wire) <= 4000
    made.source.freq_mhz.put(2870.1234)
    made.source.power_dbm.put(2.5)
    assert playing_mhz(made.wire) == pytest.approx(2870.1234, abs=1e-6)
    assert made.wire.power_mw() == pytest.approx(10**0.25)
    read = [each["value"] for each in made.source.read().values()]
    assert read == pytest.approx([2870.1234, 2.5, True, True], abs=1e-6)
    assert not getattr(made.wire, "refusals", None)


@every_model
def test_identifying_changes_nothing(rig, model):
    made = rig(model)
    made.source.output.put(True)
    before = made.source.read()
    assert made.settings.probes(made.nv.bench)["source"]()
    assert all(each["value"] == before[key]["value"] for key, each in made.source.read().items())


@every_model
def test_nothing_beyond_the_limits_is_sent_or_emitted(rig, model):
    made = rig(model)
    sent = list(made.wire.received)
    for setting, value in [("freq_mhz", 4001), ("freq_mhz", np.nan), ("power_dbm", 5.1)]:
        with pytest.raises(LimitError):
            getattr(made.source, setting).put(value)
    with pytest.raises(LimitError), made.source.triggered_list(np.array([2870.0, 4001.0]), 0.01):
        pass
    assert list(made.wire.received) == sent
    made.source.driver.set_power_dbm(9)  # As someone at its front panel might.
    with pytest.raises(InstrumentError, match=r"mw stays off: .* 9 dBm"):
        made.source.output.put(True)
    assert not made.wire.emitting


@every_model
@pytest.mark.parametrize("reference", [False, True])
def test_each_point_is_measured_at_its_own_frequency(rig, engine, model, reference):
    rig = partial(rig, mechanical_attenuator=False)
    made = rig(model)
    line_mhz = made.diamond.lines_mhz(0.0).min()
    even_mhz = line_mhz + np.arange(-240.0, 0.1, 20)
    for freq_mhz in even_mhz, np.random.default_rng(0).permutation(even_mhz), even_mhz[::-1]:
        measured = engine(measure(made.nv, freq_mhz, reference=reference)).plan_result
        assert measured.freq_mhz == pytest.approx(freq_mhz, abs=1e-4)
        dips = measured.signal < 0.99 * np.median(measured.signal)
        assert list(measured.freq_mhz[dips]) == pytest.approx([line_mhz], abs=1e-4)
    assert not made.wire.emitting
    assert not getattr(made.wire, "refusals", None)


def test_an_smb_learns_a_list_once_and_plays_it_right_when_it_comes_back(rig, engine):
    made = rig("rs-smb")
    made.source.driver.kept_lists = 2
    line_mhz = made.diamond.lines_mhz(0.0).min()

    def plan():
        for length in 9, 12, 9, 10, 9, 12:
            points = yield from measure(
                made.nv, line_mhz - 20 * np.roll(np.arange(length), length - 6)
            )
            assert list(points.signal < 0.99 * np.median(points.signal)).index(True) == length - 6

    engine(plan())
    assert sum(b"LIST:LEAR" in each for each in made.wire.received) == 4
    assert not made.wire.refusals


@every_model
@pytest.mark.parametrize("fault", ["silence", "garbage", "late"])
@given(spared=st.integers(0, 25))
def test_one_bad_reply_changes_nothing(model, fault, spared):
    with closing(SimulatedBench()) as bench:
        made = simulated(bench, model)
        made.wire.faults.extend([None] * spared + [fault])
        made.source.turn_on_at(2800)
        assert made.source.tune(2900) == pytest.approx(playing_mhz(made.wire)) == 2900


@every_model
def test_a_failing_plan_leaves_it_off_even_if_it_answers_no_more(rig, engine, model):
    made = rig(model)

    def plan():
        yield from measure(made.nv, np.linspace(2800, 2900, 11))
        yield from mv(made.source.output, True)
        made.wire.faults.extend(["silence"] * 100)
        raise KeyError

    with pytest.raises(InstrumentError, match="mw on source: no reply"):
        engine(stage_wrapper(plan(), [made.source]))
    assert not made.wire.emitting


@every_model
def test_an_unplugged_source_is_named(rig, model):
    made = rig(model)
    made.wire.unplugged = True
    with pytest.raises(InstrumentError, match="mw on source: the connection failed"):
        made.source.tune(2870)


@pytest.mark.parametrize("model", sorted(set(TRIGGERED) - {"rs-smiq"}))  # It cannot be asked.
def test_a_missing_trigger_cable_is_noticed(rig, model):
    made = rig(model)
    made.source.turn_on_at(2800)
    with (
        pytest.raises(InstrumentError, match="check the trigger cable"),
        made.source.triggered_list(np.linspace(2800, 2900, 11), 0.01),
    ):
        pass
    assert made.source.tune(2850) == pytest.approx(playing_mhz(made.wire)) == 2850


@pytest.mark.parametrize("model", MODULATED)
def test_fm_is_the_rig_files_and_no_other_programs(rig, model):
    made = rig(model, fm={"deviation_mhz": 1.5, "rate_hz": 1234.5})
    made.source.output.put(True)
    assert (made.wire.fm_deviation_mhz, made.wire.fm_rate_hz) == (1.5, 1234.5)
    plain = made.settings.source.model_copy(update={"fm": None}).connect(made.nv.bench, "mw")
    plain.output.put(True)
    assert made.wire.fm_deviation_mhz == 0
    assert not made.wire.refusals


@pytest.mark.parametrize("model", MODULATED)
def test_its_own_refusal_is_reported_and_an_old_one_is_not(rig, model):
    made = rig(model, fm={"deviation_mhz": 90})
    made.wire.write(b"OOPS\n")
    made.source.tune(2870)
    with pytest.raises(InstrumentError, match=r"reports .*(out of range|illegal value).*90000000"):
        made.source.output.put(True)
    assert not made.wire.emitting


@pytest.mark.parametrize("on", [False, True])
def test_a_frequency_scan_without_microwaves_says_so_once(rig, engine, caplog, on):
    made = rig("srs-sg380")
    engine(mv(made.source.output, on))
    engine(scan([made.nv.detector], made.source.freq_mhz, 2800, 2900, 4))
    assert caplog.text.count("the microwaves are off") == (not on)


def test_references_that_would_wear_an_attenuator_are_refused_before_any_is_taken(rig, engine):
    made = rig("rs-smiq")
    made.wire.received.clear()
    with pytest.raises(ValueError, match="wear out its mechanical attenuator"):
        engine(measure(made.nv, [2870], reference=True))
    assert not any(b"OUTP 1" in each for each in made.wire.received)
