"""What every model of pulse generator, gated counter and scanner has to do."""

import contextlib

import numpy as np
import pytest
from bluesky.plan_stubs import mv
from bluesky.plans import count
from ophyd.utils import LimitError
from typer.testing import CliRunner

from spinsky import plans
from spinsky.devices.errors import InstrumentError
from spinsky.devices.pulsed.counter import GatedCounterSettings
from spinsky.devices.pulsed.generator import PulsesSettings
from spinsky.devices.pulsed.scanner import ScannerSettings
from spinsky.lab.cli import app
from support.interrupting import fail_at, messages_in, pause_at
from support.pulsed_rigs import COUNTERS, GENERATORS, SCANNERS, rig_text

generators = pytest.mark.parametrize("model", PulsesSettings.models())
counters = pytest.mark.parametrize("model", GatedCounterSettings.models())
scanners = pytest.mark.parametrize("model", ScannerSettings.models())


def short_rabi(nv, **arguments):
    return plans.rabi(nv, 220, 14, **{"target_percent": None, "max_time_s": 0.1} | arguments)


@generators
def test_a_generator_plays_the_times_that_are_stored(lab_from, model):
    lab = lab_from(rig_text(generator=model))
    result = lab.RE(short_rabi(lab.nv, max_time_s=0.5)).plan_result
    assert (
        result.pi_ns == pytest.approx(53.3, abs=4 * result.pi_error_ns) and result.pi_error_ns < 1.5
    )
    tick_ns = {"spincore-pulseblaster": 10 / 3, "swabian-pulse-streamer": 1}[model]
    stored = lab.archive.columns(-1, "sequence")
    assert stored["value"] / tick_ns == pytest.approx(np.rint(stored["value"] / tick_ns))
    assert all(
        f", {ns:.12g} microwaves," in steps
        for ns, steps in zip(stored["value"], stored["steps"], strict=True)
    )


@generators
def test_the_microwave_gate_is_low_however_a_plan_ends(lab_from, model):
    lab = lab_from(rig_text(generator=model))
    nv, sample = lab.nv, lab.truth["nv"].confocal
    lab.RE(mv(nv.pulses.laser, True))
    for plan in (lambda: short_rabi(nv, max_time_s=0.002), lambda: plans.raster_odmr(nv, 3, 1)):
        for step in range(6, messages_in(lab.RE, plan()), 19):
            with contextlib.suppress(RuntimeError):
                lab.RE(fail_at(plan(), step))
            assert sample.high == {"laser"}
            pause_at(lab.RE, plan(), step)
            assert "microwaves" not in sample.high
            if lab.RE.state == "paused":
                lab.RE.halt()
            assert sample.high == {"laser"}
    lab.RE(mv(nv.pulses.microwaves, True))
    assert sample.high == {"laser", "microwaves"}
    lab.close()
    assert not sample.high


@generators
def test_a_plan_that_is_cut_off_while_it_plays_leaves_every_line_low(lab_from, monkeypatch, model):
    lab = lab_from(rig_text(generator=model))
    sample, sleep = lab.truth["nv"].confocal, lab.nv.clock.sleep

    def cut_off(seconds):
        if "microwaves" in sample.high:
            raise KeyError("while playing")
        sleep(seconds)

    monkeypatch.setattr(lab.nv.clock, "sleep", cut_off)
    with pytest.raises(KeyError, match="while playing"):
        lab.RE(short_rabi(lab.nv))
    assert not sample.high


@generators
def test_a_silent_generator_is_named_and_the_source_goes_off(lab_from, model):
    lab = lab_from(rig_text(generator=model))
    wires = lab.nv.bench.emulators
    generator = wires.get("streamer") or wires["PulseBlaster 0"]
    generator.unplugged = True
    with pytest.raises(InstrumentError, match="pulses on "):
        lab.RE(short_rabi(lab.nv))
    assert not wires["synth"].emitting
    generator.unplugged = False


def test_continuous_plans_open_the_switches_for_another_detector(lab_from):
    lab, seen = lab_from(f'{rig_text()}\n[nv.photodiode]\ndaq = "Dev1"'), []
    sample, daq = lab.truth["nv"].confocal, lab.nv.bench.emulators["Dev1"]
    daq.inputs["ai0"] = lambda times_s: seen.append(sample.high) or np.ones_like(times_s)
    lab.RE(plans.raster_odmr(lab.nv, 3, 1))
    assert (seen, sample.high) == ([{"laser", "microwaves"}] * 3, set())


@counters
def test_a_counters_stated_noise_is_its_scatter(lab_from, model):
    lab = lab_from(rig_text(counter=model, spins="counts_per_s = 1e6"))
    lab.RE(plans.pulse_sweep(lab.nv, lambda n, flipped: [], range(150), max_time_s=0.05))
    rows = lab.archive.columns(-1)
    assert np.std(rows["signal"] / rows["noise"]) == pytest.approx(1, abs=0.17)
    assert not lab.archive.columns(-1, "result")["ok"][0]
    lab.RE(count([lab.nv.detector]))
    (level,) = (value[0] for key, value in lab.archive.columns(-1).items() if "detector" in key)
    assert level == pytest.approx(1 if "photodiode" in model else 1e6, rel=0.05)


@counters
@pytest.mark.parametrize("extra", [1, -1])
def test_a_gate_too_many_or_too_few_is_an_error(lab_from, model, extra):
    lab = lab_from(rig_text(counter=model))
    lab.truth["nv"].confocal.extra_gates = extra
    with pytest.raises(InstrumentError, match=r"counter saw .* gates where .* were played"):
        lab.RE(short_rabi(lab.nv, max_time_s=0.002))


def test_a_block_during_which_the_tagger_overflowed_is_played_again(lab_from, caplog):
    lab = lab_from(rig_text(counter="swabian-time-tagger"))
    lab.nv.bench.emulators["Time Tagger"].overflows = 1
    lab.RE(short_rabi(lab.nv, max_time_s=0.002))
    assert "again, after: counter overflowed" in caplog.text


@scanners
def test_a_scanner_finds_the_spots_and_keeps_to_its_range(lab_from, model):
    spots = "positions_um = [[0.31, -0.2, 0.4], [-0.6, 0.55, 0.0]]\ndrift_um = [0, 0, 0]"
    lab = lab_from(rig_text(scanner=model, spins=spots))
    nv = lab.nv
    found = lab.RE(plans.confocal_image(nv, 2.0, 15, dwell_s=0.002)).plan_result
    assert np.c_[found.x_um, found.y_um] == pytest.approx(
        np.array([[-0.6, 0.55], [0.31, -0.2]]), abs=0.04
    )
    assert nv.scanner.position_um == pytest.approx([0, 0, 0], abs=1e-3)
    assert lab.RE(plans.refocus(nv, (0.2, 0.0))).plan_result.ok
    assert nv.scanner.position_um == pytest.approx([0.31, -0.2, 0.4], abs=0.02)
    assert not lab.RE(plans.refocus(nv, (7.9, 0.0))).plan_result.ok
    assert lab.truth["nv"].confocal.path_um()[0] == pytest.approx([0.31, -0.2, 0.4], abs=0.02)
    with pytest.raises(LimitError, match=r"scanner_x_um: 8\.5 is outside"):
        lab.RE(plans.confocal_image(nv, 2.0, centre_um=(7.5, 0)))


def test_a_scanner_is_taken_over_where_another_program_left_it(lab_from):
    lab = lab_from(rig_text())
    held_volts = lab.nv.bench.emulators["Dev1"].held_volts
    held_volts["ao1"] = 1.5
    lab.RE(mv(lab.nv.scanner.x_um, 1.0))
    assert [held_volts["ao0"], held_volts["ao1"]] == pytest.approx([0.5, 1.5], abs=1e-3)


def test_every_model_is_here_and_the_doctor_names_a_missing_library(tmp_path):
    roles = PulsesSettings, GatedCounterSettings, ScannerSettings
    assert [set(each.models()) for each in roles] == [*map(set, (GENERATORS, COUNTERS, SCANNERS))]
    text = rig_text(scanner=None, counter="ni-gated-counter")
    text = text[text.index("[nv.spin]") :].replace("esr_pro", "library = 'absent.so'\nesr_pro")
    (rig := tmp_path / "rig.toml").write_text(text)
    output = CliRunner().invoke(app, ["doctor", "--rig", str(rig)]).output
    assert "nv.pulses: PulseBlaster 0: cannot open it: the SpinAPI library does not load" in output
    assert "To fix: install SpinCore's SpinAPI" in output
