import math
import time
from contextlib import closing

import numpy as np
import pytest
from ophyd.utils import LimitError
from pydantic import ValidationError

from spinsky.devices.clock import WallClock
from spinsky.devices.drivers.ctl200 import Ctl200, Errors
from spinsky.devices.errors import InstrumentError
from spinsky.devices.opm import OpmRig, OpmSettings, heater
from spinsky.devices.opm.readout import Modulation
from spinsky.devices.sim.bench import SimulatedBench
from spinsky.devices.sim.opm import SIMULATED_OPM, OpmSimulation, plug_in_opm, simulate_opm
from spinsky.devices.sim.opm.ctl200 import Ctl200Emulator


def changed(table, **values):
    tables = SIMULATED_OPM.model_dump()
    tables[table] |= values
    return OpmSettings.model_validate(tables)


@pytest.fixture
def bench():
    with closing(SimulatedBench()) as bench:
        yield bench


@pytest.fixture
def rig(bench):
    opm, head = simulate_opm(bench, seed=1)
    yield opm, head
    opm.shut_down()


@pytest.fixture
def cold(bench):
    """As a real rig is first met: the cell at room temperature, the controller as delivered."""
    settings = changed("heater", start_c=None)
    head = plug_in_opm(bench, settings, OpmSimulation(temperature_c=22), 1)
    head.laser = bench.emulators["ctl200"] = Ctl200Emulator(bench.clock)
    opm = OpmRig(settings, bench)
    yield opm, head
    opm.shut_down()


def writes(emulator):
    return [line.decode().split() for line in emulator.received if b" " in line]


def heating(bench, head):
    now_s = bench.clock.now_s()
    return head.oven.power(now_s, now_s + 1) > 0


class Scripted:
    """A port that gives set replies."""

    def __init__(self, *replies):
        self.replies, self.sent = list(replies), []
        self.write = self.sent.append

    def read_until(self, *_):
        return self.replies.pop(0)

    def reset_input_buffer(self):
        pass

    close, bytes_per_s = reset_input_buffer, None


def test_the_controllers_dialect(bench):
    port = bench.emulators["port"] = Scripted(
        b"ilaser 52.500\r\n52.500\r\n>>",
        b"\x00ilaser\r\n\r\n52.5\r\n>>",
        b"lason 0\r\n>>",
        b"lason\r\n0\r\n>>",
        b"err\r\n88\r\n>>",
    )
    driver = Ctl200(bench.serial("laser", "port", 115200))
    driver.write("ilaser", 52.5)
    driver.write("lason", 0)
    assert driver.errors() == Errors.INTERLOCK_TRIPPED | Errors.LASER_TOO_HOT
    assert b"".join(port.sent) == b"ilaser 52.500\r\nilaser\r\nlason 0\r\nlason\r\nerr\r\n"


def test_a_refused_setting_is_reported(bench):
    bench.emulators["port"] = Ctl200Emulator(bench.clock)
    with pytest.raises(InstrumentError, match=r"laser on port: rtset is 10000 .*bad argument"):
        Ctl200(bench.serial("laser", "port", 115200)).write("rtset", 100)


def test_opening_and_probing_turn_nothing_on(bench, cold):
    _, head = cold
    assert "22.0 °C" in " ".join(probe() for probe in SIMULATED_OPM.probes(bench).values())
    bench.clock.sleep(10)
    assert not writes(head.laser)
    assert not bench.emulators["Dev2"].pulses


@pytest.mark.parametrize("answers_writes", [True, False])
def test_the_laser_starts_in_a_safe_order_and_closing_turns_it_off(cold, answers_writes):
    opm, head = cold
    head.laser.answers_writes = answers_writes
    with pytest.raises(LimitError, match="power_mw"):
        opm.laser.emission.put(True)
    opm.power_mw.put(4)
    opm.detuning_ghz.put(-12)
    assert head.light()[0] == 0
    opm.laser.emission.put(True)
    assert head.light() == pytest.approx((4, -12), abs=0.02)
    order = list(dict.fromkeys(name for name, _ in writes(head.laser)))
    assert order == [
        "ilmax",
        "rtmin",
        "rtmax",
        "tprot",
        "lckon",
        "rtset",
        "ilaser",
        "tecon",
        "lason",
    ]
    opm.shut_down()
    assert head.light()[0] == 0


def test_a_laser_that_was_found_on_stays_on(rig):
    opm, head = rig
    opm.shut_down()
    assert head.light()[0] == pytest.approx(5)


def test_changing_the_power_holds_the_detuning(rig):
    opm, head = rig
    opm.power_mw.put(1)
    assert head.light() == pytest.approx((1, 8), abs=0.02)


def test_an_open_interlock_keeps_the_laser_off_until_it_is_asked_again(rig):
    opm, head = rig
    head.laser.interlock_open = True
    with pytest.raises(InstrumentError, match="interlock tripped"):
        opm.laser.emission.put(True)
    head.laser.interlock_open = False
    opm.make_safe()
    assert head.light()[0] == 0
    opm.laser.emission.put(True)
    assert head.light()[0] == pytest.approx(5)


def test_a_laser_that_never_settles_times_out(rig):
    opm, head = rig
    head.laser.runaway_ohm = 10_000.0
    with pytest.raises(InstrumentError, match="opm_laser: its temperature did not settle"):
        opm.detuning_ghz.put(15)


@pytest.mark.parametrize("value", [math.nan, math.inf, -1e4, 1e4])
def test_nothing_outside_the_limits_reaches_the_wire(bench, rig, value):
    opm, head = rig
    for setting in (opm.temperature_c, opm.power_mw, opm.detuning_ghz, opm.a_mod, opm.coils.y):
        with pytest.raises(LimitError):
            setting.set(value)
    for modulation in (Modulation(value, 400), Modulation(10, 9 * value)):
        status = opm.sensor.record.set((np.zeros(3), modulation, 100.0))
        assert isinstance(status.exception(10), LimitError)
    assert not writes(head.laser)
    assert bench.emulators["opm-coils"].codes == [32768] * 3
    assert not bench.emulators["Dev2"].waveforms
    assert opm.temperature_c.get() == 120


@pytest.mark.parametrize("rise_k", [150, 210, 300])
def test_the_cell_warms_up_and_holds_without_overshoot(bench, cold, rise_k):
    opm, head = cold
    head.oven.full_power_rise_k, history_c = rise_k, []
    bench.clock.every(1.0, lambda: history_c.append(head.temperature_c()))
    opm.temperature_c.put(120)
    bench.clock.sleep(200)
    assert max(history_c) < 123
    assert history_c[-100:] == pytest.approx([120] * 100, abs=0.1)


@pytest.mark.parametrize("to_c", [120.5, 115, 140])
def test_the_estimate_of_settling_time_is_near(bench, rig, to_c):
    opm, head = rig
    opm.temperature_c.put(120)
    start_s = bench.clock.now_s()
    opm.temperature_c.put(to_c)
    assert head.temperature_c() == pytest.approx(to_c, abs=0.11)
    assert opm.settling_s(120, to_c) == pytest.approx(bench.clock.now_s() - start_s, rel=0.7)


def test_heating_ends_by_itself_with_both_legs_together(bench, rig):
    opm, _ = rig
    daq, cut_short = bench.emulators["Dev2"], []
    daq.before_pulses_change.append(
        lambda: cut_short.extend(
            leg
            for leg in daq.pulses.values()
            if leg.start_s < bench.clock.now_s() < leg.end_s - 1e-5
        )
    )
    bench.clock.sleep(10.5)
    first, second = daq.pulses.values()
    assert 1 / first.period_s == pytest.approx(274_699, rel=1e-4)
    assert first.end_s == pytest.approx(second.end_s, abs=first.period_s)
    assert first.end_s - first.start_s < 1
    opm.shut_down()
    bench.clock.sleep(5)
    assert not daq.pulses
    assert not cut_short


@pytest.mark.parametrize(
    ("reading_c", "seconds", "fault"),
    [
        (math.inf, 2, "open"),
        (-math.inf, 2, "open"),
        (-30.0, 2, "open"),
        (156.0, 2, "above the cut-off"),
        (25.0, 40, "no longer warms"),
    ],
)
def test_a_bad_reading_cuts_the_heater_until_the_next_set_point(
    bench, rig, reading_c, seconds, fault
):
    opm, head = rig
    bench.clock.sleep(5.5)
    assert heating(bench, head)
    head.oven.stuck_reading_c = reading_c
    bench.clock.sleep(seconds)
    assert head.temperature_c() < SIMULATED_OPM.heater.cutoff_c
    head.oven.stuck_reading_c = None
    bench.clock.sleep(30)
    assert not heating(bench, head)
    with pytest.raises(InstrumentError, match=f"heater is cut.*{fault}"):
        opm.check_conditions()
    opm.temperature_c.put(120)
    assert head.temperature_c() == pytest.approx(120, abs=0.11)


def test_a_thermocouple_stuck_just_below_the_set_point_cannot_overheat_the_cell(bench, rig):
    opm, head = rig
    head.oven.stuck_reading_c, history_c = 119.9, []
    bench.clock.every(1.0, lambda: history_c.append(head.temperature_c()))
    bench.clock.sleep(900)
    assert max(history_c) < SIMULATED_OPM.heater.cutoff_c
    with pytest.raises(InstrumentError, match=r"reads 119.9 °C where that power implies 15\d °C"):
        opm.check_conditions()


def test_one_missed_reading_is_ridden_out_and_three_cut_the_heater(bench, rig):
    opm, head = rig
    bench.clock.sleep(5.5)
    bench.emulators["Dev3"].read_faults.append(-200284)
    bench.clock.sleep(5)
    assert head.temperature_c() == pytest.approx(120, abs=0.1)
    bench.emulators["Dev3"].unplugged = True
    bench.clock.sleep(4)
    assert not heating(bench, head)
    assert not opm.heater.regulating.get()


def test_on_a_real_clock_the_loop_runs_with_no_plan(bench, monkeypatch):
    monkeypatch.setattr(heater, "PERIOD_S", 0.01)
    bench.clock.close()
    bench.clock = WallClock()
    opm, _ = simulate_opm(bench, OpmSimulation(temperature_c=50), seed=1)
    while not bench.emulators["Dev2"].pulses:
        time.sleep(0.01)
    opm.shut_down()
    assert not bench.emulators["Dev2"].pulses


def test_any_readable_can_be_the_thermometer(lab_from):
    lab = lab_from(
        """
        [simulation]
        [opm]
        sensor = {daq = "Dev1", nt_per_v = 100, max_modulation_v = 5}
        coils = {port = "COM1", full_scale_ma = 10, nt_per_ma = [99, 99, 99], limit_nt = 900}
        [opm.heater]
        daq = "Dev1"
        limits_c = [25, 145]
        cutoff_c = 155
        full_power_rise_k = 200
        [opm.heater.own_thermometer]
        device = "ophyd:Signal"
        arguments = {name = "cell", value = 130.0}
        simulated = true
        """
    )
    lab.opm.temperature_c.put(130)
    assert lab.opm.heater.measured_c.get() == 130


@pytest.mark.parametrize(
    ("table", "values", "message"),
    [
        ("laser", {"max_current_ma": 90}, "needs 100.0 mA"),
        ("laser", {"window_ohm": (9900, 10100)}, "window_ohm"),
        ("heater", {"cutoff_c": 140}, "above `limits_c`"),
        ("heater", {"start_c": 150}, "start_c"),
        ("heater", {"thermocouple": {"daq": "Dev2", "polynomial_c": (0, 50)}}, "another DAQ"),
    ],
)
def test_an_unsafe_rig_file_is_refused(table, values, message):
    with pytest.raises(ValidationError, match=message):
        changed(table, **values)


def test_opening_zeroes_the_modulation_that_a_crash_left_on(bench):
    plug_in_opm(bench, SIMULATED_OPM, OpmSimulation(), 1)
    bench.emulators["Dev2"].held_volts["ao0"] = 0.7
    OpmRig(SIMULATED_OPM, bench)
    assert bench.emulators["Dev2"].held_volts["ao0"] == 0


def test_the_simulated_cell_starts_without_a_jolt(rig, bench):
    _, head = rig
    for _ in range(12):
        bench.clock.sleep(1)
        assert head.temperature_c() == pytest.approx(120, abs=0.02)
