"""Putting each rig of a rig file on its bench, real or simulated, and guarding the real ones."""

import logging
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from bluesky import RunEngine

from ..devices.bench import Bench
from ..devices.drivers.serial_link import transcript
from ..devices.instrument import attempt_all
from ..devices.roles import Entry
from ..devices.sim.bench import SimulatedBench
from ..devices.sim.nv import plug_in_nv
from ..devices.sim.opm import plug_in_opm
from ..devices.sim.stand_ins import with_stand_ins
from .guard import Guard
from .rig_file import RigFile

_PLUG_IN = {"nv": plug_in_nv, "opm": plug_in_opm}


class Station(NamedTuple):
    """One rig's settings and bench, and the simulated physics behind it if there is any."""

    settings: Any
    bench: Bench
    truth: Any = None


@contextmanager
def open_stations(rig_file: RigFile, seed: int | None = None) -> Iterator[dict[str, Station]]:
    """The stations by rig name. No instrument is opened yet."""
    described = {name: table for name in _PLUG_IN if (table := getattr(rig_file, name))}
    with ExitStack() as stack:
        if rig_file.serial_transcript:
            _transcribe(rig_file.serial_transcript, stack)
        if (simulation := rig_file.simulation) is None:
            bench = stack.enter_context(closing(Bench()))  # One, since rigs may share a DAQ.
            yield {name: Station(settings, bench) for name, settings in described.items()}
            return
        seed = simulation.seed if seed is None else seed
        stations = {}
        for name, settings in described.items():
            # Each has its own clock, so that using one rig does not change the other's results.
            bench = stack.enter_context(closing(SimulatedBench(simulation.real_time)))
            physics = getattr(simulation, name)
            settings = with_stand_ins(settings, physics)
            truth = _PLUG_IN[name](bench, settings, physics, seed)
            stations[name] = Station(settings, bench, truth)
        yield stations


def _transcribe(path: Path, until: ExitStack) -> None:
    handler = until.enter_context(closing(logging.FileHandler(path, encoding="utf-8")))
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    transcript.addHandler(handler)
    transcript.setLevel(logging.DEBUG)
    until.callback(transcript.removeHandler, handler)
    until.callback(transcript.setLevel, logging.NOTSET)


def guard_outputs(guard: Guard, rigs: dict[str, Any], stations: dict[str, Station]) -> None:
    """Have the guard told of each output before that is first turned on."""
    outputs, adding = [], threading.RLock()

    def add(*output: Any) -> None:
        with adding:
            outputs.append(output)
            guard.if_killed(partial(_turn_off, outputs))

    for name, rig in rigs.items():
        # The detector's role has three names, of which the first counts.
        for table, entry in reversed(stations[name].settings.entries.items()):
            if (device := getattr(rig, table, None) or rig.detector).has_output:
                device.before_first_on = partial(add, entry, device.name, device.found)
                if device.has_been_on:  # As a heater is by opening the lab.
                    device.before_first_on()


def _turn_off(outputs: list[tuple[Entry, str, Any]]) -> None:
    """In the guard's process. Side by side, so that a silent instrument holds up no other."""
    RunEngine(context_managers=[])  # A lab's own devices are called on its loop.
    with closing(Bench()) as bench, ThreadPoolExecutor(len(outputs)) as pool:
        attempt_all([pool.submit(entry.turn_off, bench, *rest).result for entry, *rest in outputs])
