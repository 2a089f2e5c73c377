"""What every model of the NV rig's detector has to do, and what is special to each."""

from contextlib import ExitStack, closing
from types import SimpleNamespace

import numpy as np
import pytest
from ophyd.utils import LimitError

from spinsky.devices.errors import InstrumentError
from spinsky.devices.nv import NvSettings
from spinsky.devices.nv.detectors import DetectorSettings
from spinsky.devices.nv.sweeper import Block
from spinsky.devices.sim.bench import SimulatedBench
from spinsky.devices.sim.nv import NvSimulation, simulate_nv

LOCK_IN = {"address": "wire", "sensitivity_v": 0.02, "time_constant_s": 0.003}
KEYS = {"srs-sr830": LOCK_IN, "srs-sr860": LOCK_IN}
every_model = pytest.mark.parametrize("model", sorted(DetectorSettings.models().keys() - {"own"}))


def settings_for(model, **keys):
    source = {"model": "rs-smb", "address": "source", "power_dbm": 0, "max_power_dbm": 5}
    if model in KEYS:
        source["fm"] = {"deviation_mhz": 2, "rate_hz": 1000}
    else:
        source["trigger"] = {"counter": "ctr0"}
    detector = {"model": model} | KEYS.get(model, {"daq": "wire"}) | keys
    return NvSettings.model_validate({"source": source, "detector": detector})


@pytest.fixture
def rig():
    with ExitStack() as stack:

        def made(model, photons_per_s=2e9, **keys):
            bench = stack.enter_context(closing(SimulatedBench()))
            simulation = NvSimulation(photons_per_s=photons_per_s, light_drift=0)
            nv, diamond = simulate_nv(bench, simulation, 1, settings_for(model, **keys))
            stack.callback(nv.detector.make_safe)
            wire = bench.emulators["wire"]
            return SimpleNamespace(nv=nv, detector=nv.detector, wire=wire, diamond=diamond)

        yield made


def swept(nv, freq_mhz, dwell_s):
    nv.sweeper.points.set(Block(np.array(freq_mhz, float), dwell_s)).wait()
    return nv.sweeper.points.outcome.signal


@every_model
@pytest.mark.parametrize("points", [5, 11], ids=["stepped", "listed"])
def test_it_sees_a_line_where_it_is(rig, model, points):
    made = rig(model)
    line_mhz = made.diamond.lines_mhz(0.0).max()
    signal = swept(
        made.nv, line_mhz + np.linspace(-12, 12, points), 0.3 if model not in KEYS else 0.05
    )
    middle = points // 2
    if made.detector.has_level:
        assert signal.argmin() == middle
    else:
        assert signal[:middle].max() < 0 < signal[middle + 1 :].min()
        assert abs(signal[middle]) < 1e-3  # Its shot noise is 0.4 mV.


@every_model
def test_an_exposure_beyond_its_limits_is_refused(rig, model):
    detector = rig(model).detector
    for exposure_s in (0, 1e4, np.nan):
        with pytest.raises(LimitError):
            detector.checked_exposure_s(exposure_s)


@every_model
def test_a_pulled_cable_is_named_and_it_works_again_afterwards(rig, model):
    made = rig(model)
    made.wire.unplugged = True
    with pytest.raises(InstrumentError, match="detector on wire"):
        swept(made.nv, 2800 + np.arange(10), 0.05)
    made.wire.unplugged = False
    assert np.isfinite(swept(made.nv, 2800 + np.arange(10), 0.05)).all()
    made.nv.make_safe()
    assert not getattr(made.wire, "pulses", None)
    assert not made.nv.bench.emulators["source"].emitting


def test_counts_are_poissonian_leave_out_the_settling_and_may_wrap_round(rig):
    made = rig("ni-counter", photons_per_s=4e5)
    made.wire.first_count = 2**32 - 5000
    counts = 0.001 * swept(made.nv, np.linspace(2000, 2100, 400), 0.001)  # It settles as long.
    assert counts.mean() == pytest.approx(4e5 * 0.25 * 0.001, rel=0.02)
    assert counts.var() == pytest.approx(counts.mean(), rel=0.2)


def test_a_counter_on_the_wrong_pin_says_so(rig):
    made = rig("ni-counter")
    made.wire.edges.clear()
    with pytest.raises(InstrumentError, match="not one pulse has come to PFI8"):
        swept(made.nv, 2800 + np.arange(20), 1)


def test_a_counter_cannot_both_count_and_trigger():
    with pytest.raises(ValueError, match="wire/ctr0 is given to two"):
        settings_for("ni-counter", gate_counter="ctr0")


@pytest.mark.parametrize("model", KEYS)
def test_a_lock_in_names_an_overload_and_a_lost_reference(rig, model):
    made = rig(model, sensitivity_v=1e-4)
    flank_mhz = made.diamond.lines_mhz(0.0).max() + 3
    with pytest.raises(InstrumentError, match="overloaded"):
        swept(made.nv, [flank_mhz], 0.05)
    made.wire.reference_hz = lambda: 0.0
    with pytest.raises(InstrumentError, match="not locked to its reference"):
        swept(made.nv, [2500], 0.05)


@pytest.mark.parametrize("model", KEYS)
def test_a_lock_ins_own_sine_ends_with_the_plan(rig, model):
    made = rig(model, reference=1000, sine_v=0.5)
    swept(made.nv, [2500], 0.05)
    assert made.wire.peak_v == pytest.approx(0.5 * 2**0.5)
    made.nv.make_safe()
    assert made.wire.peak_v == 0


def test_photon_rates_are_corrected_for_the_dead_time(rig):
    def registered(rate_hz):
        """Poisson photons, of which those within 50 ns of a registered one are lost."""
        pulses_s = np.cumsum(50e-9 + np.random.default_rng(0).exponential(1 / rate_hz, 200_000))
        return lambda begin_s, end_s: np.searchsorted(pulses_s, end_s - begin_s)

    made = rig("ni-counter", dead_time_ns=50)
    made.wire.edges["PFI8"] = registered(8e6)
    assert made.detector.expose(0.01) == pytest.approx(8e6, rel=0.015)
    made.wire.edges["PFI8"] = registered(5e7)
    with pytest.raises(InstrumentError, match="saturated"):
        made.detector.expose(0.01)


def test_analog_coils_are_taken_as_found_and_left_so():
    coils = {"daq": "Dev2", "ma_per_v": 20, "mt_per_ma": [0.02] * 3, "limit_mt": 3}
    settings = settings_for("ni-photodiode")
    settings = NvSettings.model_validate(dict(settings) | {"coils": coils})
    with closing(SimulatedBench()) as bench:
        volts = bench.daq_emulator("Dev2", outputs=4).held_volts
        volts["ao1"] = 2.50001
        nv, _ = simulate_nv(bench, settings=settings)
        assert nv.coils.field() == pytest.approx([0, 1, 0], abs=1e-3)
        nv.shut_down()
        assert volts["ao1"] == 2.50001
        nv.coils.apply([1, 2, 0])
        nv.shut_down()
        assert [volts["ao0"], volts["ao1"]] == pytest.approx([0, 2.5], abs=1e-3)
