"""Connects the NV rig's emulators to one diamond."""

import numpy as np

from ...nv import NvRig, NvSettings
from ..bench import SimulatedBench
from .diamond import Diamond, NvSimulation
from .optics import Optics
from .scene import STANDOFF_UM, UM_PER_PIXEL

SIMULATED_NV = NvSettings.model_validate(
    {
        "source": {
            "port": "synth",
            "power_dbm": 0.0,
            "max_power_dbm": 15.0,
            "trigger": {"counter": "ctr0", "first_pulse": "stays"},
        },
        "photodiode": {"daq": "Dev1"},
        "camera": {
            "region": (1152, 952, 256, 256),
            "binning": 4,
            "pixel_um": UM_PER_PIXEL,
            "standoff_um": STANDOFF_UM,
            "trigger": {"daq": "Dev1"},
        },
        "laser": {"port": "sprout", "max_power_w": 3.0},
        "coils": {
            **{"port": "coils", "full_scale_ma": 192, "mt_per_ma": [0.02] * 3},
            **{"limit_mt": 3.5, "step_mt": 0.3},
        },
        # A confocal path of its own, with the spin at zero already calibrated.
        "pulses": {
            "model": "spincore-pulseblaster",
            "clock_mhz": 500,
            "esr_pro": True,
            "lines": {"laser": 0, "microwaves": 1, "gate": 2, "phase_90": 3, "phase_180": 4},
            "delays_ns": {"laser": 360, "microwaves": 30},
            "gates_cw": False,
        },
        "counter": {"model": "ni-gated-counter", "daq": "Dev2", "gate": "PFI0"},
        "scanner": {
            "model": "ni-scanner",
            "daq": "Dev2",
            "channels": ("ao0", "ao1", "ao2"),
            "um_per_v": (5, 5, 5),
            "gate": "PFI0",
            **dict.fromkeys(("x_um", "y_um", "z_um"), (-50, 50)),
        },
        "spin": {
            **{"freq_mhz": 2642.01, "power_dbm": 0, "pi_ns": 53, "half_pi_ns": 28.5},
            **{"readout_ns": 600, "counts_per_s": 245e3},
        },
    }
)


def plug_in_nv(
    bench: SimulatedBench, settings: NvSettings, simulation: NvSimulation, seed: int | None
) -> Diamond:
    """Put an emulator at each address in `settings`. The laser has already been switched on."""
    if not simulation.orientation:
        simulation = simulation.model_copy(update={"orientation": settings.orientation})
    optics = Optics(simulation, bench.clock, np.random.default_rng(seed))
    for entry in settings.entries.values():
        entry.emulate(bench, optics)
    if trigger := settings.source.trigger:
        pulses = bench.daq_emulator(str(settings.triggering_daq)).pulses
        optics.source.pulses_by = lambda times_s: pulses[trigger.counter].pulses_by(times_s)
    return optics.diamond


def simulate_nv(
    bench: SimulatedBench,
    simulation: NvSimulation | None = None,
    seed: int | None = None,
    settings: NvSettings = SIMULATED_NV,
) -> tuple[NvRig, Diamond]:
    """An NV rig whose real drivers talk to emulators, and the diamond behind them."""
    diamond = plug_in_nv(bench, settings, simulation or NvSimulation(), seed)
    return NvRig(settings, bench), diamond
