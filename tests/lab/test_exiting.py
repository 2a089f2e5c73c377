import contextlib
import itertools
import multiprocessing
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from bluesky import plan_stubs as bps
from bluesky import preprocessors as bpp
from bluesky.utils import RunEngineInterrupted

import spinsky
from spinsky.devices.clock import VirtualClock
from spinsky.devices.errors import InstrumentError
from spinsky.devices.sim.nv.windfreak import SynthHdEmulator
from support.terminals import on_a_terminal

REAL_SOURCE = """
[nv]
source = {{port = "{port}", power_dbm = -10, max_power_dbm = 0}}
own_detector = {{device = "ophyd.sim:det"}}
"""
ENDLESS_RASTER = """
import resource, signal, sys, spinsky
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
signal.signal(signal.SIGQUIT, signal.SIG_DFL)  # A background job inherits it as ignored.
lab = spinsky.open_lab(sys.argv[1], plots=False)
def announce(name, document):
    if name.startswith("event") and "signal" in document["data"]:
        print("measuring", flush=True)
lab.RE(spinsky.plans.raster_odmr(lab.nv, 20, 10_000), announce)
"""
# Starts the thread that Windows starts when the console closes, and then ends the process.
CLOSED_CONSOLE = """
import ctypes, os, threading, time, spinsky
lab = spinsky.open_lab(plots=False)
lab.nv.source.turn_on_at(2870)
synth = lab.nv.bench.emulators["synth"]
synth.respond = lambda data, respond=synth.respond: os.write(1, data) and respond(data)
def closed():
    time.sleep(0.2)
    ctypes.WinDLL("kernelbase").CtrlRoutine(2)
    os._exit(0)
threading.Thread(target=closed).start()
ctypes.windll.kernel32.Sleep(5000)  # Python's own handlers do not get their turn.
os._exit(0)
"""


def everything_on(lab):
    """Gives a function that lists the outputs that are on, as the emulators see them."""
    nv, opm, ports = lab.nv, lab.opm, lab.nv.bench.emulators
    for laser in (nv.laser, opm.laser):
        laser.emission.put(False)
        laser.emission.put(True)
    nv.source.turn_on_at(2870)
    nv.coils.x.put(1.0)
    states = {
        "pump": lambda: ports["sprout"].mode == "ON",
        "microwaves": lambda: ports["synth"].emitting,
        "coils": lambda: ports["coils"].currents_ma().any(),
        "diode": lambda: lab.truth["opm"].laser.values["lason"],
        "heater": opm.heater.regulating.get,
    }
    assert all(on() for on in states.values())
    return lambda: [name for name, on in states.items() if on()]


@contextlib.contextmanager
def handled_by(number, handler):
    previous = signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, previous)


def close_under_signals(lab, number, first_step):
    """Sends the signal before every line of ours from `first_step` on. Gives how many it sent."""
    steps, sent = itertools.count(), []
    source = str(Path(spinsky.__file__).parent)

    def trace(frame, event, _):
        if event == "line" and next(steps) >= first_step:
            sent.append(number)
            signal.raise_signal(number)
        return trace if frame.f_code.co_filename.startswith(source) else None

    with contextlib.suppress(KeyboardInterrupt):
        sys.settrace(trace)
        try:
            lab.close()
        finally:
            sys.settrace(None)
    return len(sent)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_at_any_step_of_closing_waits_until_all_is_off(lab_from, number):
    arrived = []

    def interrupt(*_):
        arrived.append(left_on())
        raise KeyboardInterrupt

    # Before the third line nothing has begun. Once signals are held, one close tries all the rest.
    for first_step in itertools.count(2):
        with handled_by(number, interrupt):
            lab = lab_from("[simulation]")
            left_on = everything_on(lab)
            sent = close_under_signals(lab, number, first_step)
            assert signal.getsignal(number) is interrupt
        assert (left_on(), lab.RE.loop.is_closed()) == ([], True), first_step
        assert arrived[-1] == [] or number == signal.SIGINT
        if sent > 1:
            break
    assert sent > 200
    assert arrived[-1] == []


def test_outputs_go_off_before_a_plan_that_is_stuck_has_ended(lab):
    left_on, seen = everything_on(lab), []
    closer = threading.Thread(target=lab.close)

    def stuck():
        closer.start()
        deadline_s = time.monotonic() + 20
        while left_on() and time.monotonic() < deadline_s:  # This blocks the engine's thread.
            time.sleep(0.01)
        seen.extend(left_on())
        yield from bps.sleep(20)

    def turns_it_on_again():
        yield from bps.mv(lab.nv.source.output, True)

    with pytest.raises(Exception, match="stays off"):
        lab.RE(bpp.finalize_wrapper(stuck(), turns_it_on_again()))
    closer.join()
    assert seen == left_on() == []


def test_closing_aborts_a_running_plan_and_lets_it_clean_up(lab_from):
    lab = lab_from("[simulation]\nreal_time = true")
    closer, documents = threading.Thread(target=lab.close), []

    def plan():
        yield from bps.abs_set(lab.nv.laser.power_w, 0.7, group="ramp")
        closer.start()
        yield from bps.wait("ramp")

    def clean_up():
        yield from bps.mv(lab.nv.detector.exposure_s, 0.5)

    with pytest.raises(RunEngineInterrupted):
        lab.RE(
            bpp.finalize_wrapper(bpp.run_wrapper(plan()), clean_up()),
            lambda _, document: documents.append(document),
        )
    closer.join()
    assert (documents[-1]["exit_status"], lab.nv.detector.exposure_s.get()) == ("abort", 0.5)


def test_a_silent_instrument_holds_up_no_other(lab):
    left_on, seen = everything_on(lab), []

    def silent(data):
        deadline_s = time.monotonic() + 20
        while left_on() != ["microwaves"] and time.monotonic() < deadline_s:
            time.sleep(0.01)
        seen.append(left_on())
        return b""

    lab.nv.bench.emulators["synth"].respond = silent
    with pytest.raises(InstrumentError, match="mw on synth: no reply"):
        lab.close()
    assert seen[0] == ["microwaves"]


def test_a_signal_in_the_middle_of_an_exchange_turns_that_laser_off_too(lab_from):
    seen, number = [], getattr(signal, "SIGHUP", signal.SIGTERM)  # As from a closed terminal.
    with handled_by(number, lambda *_: seen.append(left_on())):
        lab = lab_from("[simulation]")
        left_on, sprout = everything_on(lab), lab.nv.bench.emulators["sprout"]

        def interrupted(data):
            del sprout.respond
            signal.raise_signal(number)
            return sprout.respond(data)

        sprout.respond = interrupted
        lab.nv.laser.measured_w.get()
    assert seen == [[]]


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_worker_that_is_terminated_leaves_the_lab_alone(lab):
    fork = multiprocessing.get_context("fork")
    spoken_to = fork.Value("b", False, lock=False)
    synth = lab.nv.bench.emulators["synth"]
    synth.respond = lambda data: setattr(spoken_to, "value", True) or b"0\n"
    worker = fork.Process(target=signal.raise_signal, args=[signal.SIGTERM])
    worker.start()
    worker.join(20)
    del synth.respond
    assert (worker.exitcode, spoken_to.value) == (-signal.SIGTERM, False)


@pytest.mark.skipif(sys.platform != "win32", reason="needs Windows")
def test_closing_the_console_turns_outputs_off():
    child = subprocess.run([sys.executable, "-P", "-c", CLOSED_CONSOLE], capture_output=True)
    assert b"E0r0h0" in child.stdout, child.stderr


def test_a_signal_turns_a_real_port_off_and_frees_it(lab_from, tmp_path):
    synth = SynthHdEmulator(VirtualClock())
    with on_a_terminal(synth) as port:
        rig, number = tmp_path / "child.toml", signal.SIGQUIT
        rig.write_text(REAL_SOURCE.format(port=port))
        command = [sys.executable, "-c", ENDLESS_RASTER, rig]
        with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=tmp_path) as child:
            try:
                assert b"measuring\n" in iter(child.stdout.readline, b"")
                with pytest.raises(InstrumentError, match="in use by another spinsky lab"):
                    lab_from(rig.read_text())
                assert synth.emitting
                child.send_signal(number)
                child.communicate(timeout=60)
            finally:
                child.kill()
        assert (child.returncode, synth.emitting) == (-number, False)
        lab = lab_from(rig.read_text())
        assert lab.RE.md["simulated"] is False
        lab.close()
