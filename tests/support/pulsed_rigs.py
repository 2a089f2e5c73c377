"""Rig files of simulated pulsed rigs, from any model of each role."""

LINES = "laser = 0, microwaves = 1, gate = 2, phase_90 = 3, phase_180 = 4, rf = 5"
GENERATORS = {
    "spincore-pulseblaster": "clock_mhz = 300\nesr_pro = true",
    "swabian-pulse-streamer": 'address = "streamer"',
}
COUNTERS = {
    "ni-gated-counter": 'daq = "Dev1"\ngate = "PFI0"',
    "ni-gated-photodiode": 'daq = "Dev1"\ngate = "PFI0"',
    "swabian-time-tagger": "photon_channel = 1\ngate_channel = 2",
}
SCANNERS = {
    "ni-scanner": """daq = "Dev1"
        gate = "PFI0"
        channels = ["ao0", "ao1", "ao2"]
        um_per_v = [2, -2, 1]""",
    "own": """own.device = "support.pulsed_rigs:stage"
        own.simulated = true
        own.axes = ["x", "y", "z"]
        own.position_unit = 'mm'""",
}
KNOWN_SPIN = (
    "freq_mhz = 2642.01\npower_dbm = 0\npi_ns = 53\nhalf_pi_ns = 28.5\nlaser_delay_ns = 360"
)
#: Bright enough that a plan needs a second or two.
BRIGHT = "counts_per_s = 5e6\n"


def stage(name):
    from ophyd import Component, Device, Signal

    axes = {axis: Component(Signal, value=0.0) for axis in "xyz"}
    return type("Stage", (Device,), axes)(name=name)


def rig_text(
    generator="spincore-pulseblaster",
    counter="ni-gated-counter",
    scanner="ni-scanner",
    spins=BRIGHT,
    spin=KNOWN_SPIN,
    lines=LINES,
):
    text = f"""
        [simulation.nv]
        d_drift_mhz = 0
        [simulation.nv.spins]
        {spins}
        [nv.spin]
        {spin}
        [nv.source]
        port = "synth"
        power_dbm = -5
        max_power_dbm = 10
        [nv.pulses]
        model = "{generator}"
        lines = {{ {lines} }}
        delays_ns = {{ microwaves = 30 }}
        {GENERATORS[generator]}
        [nv.counter]
        model = "{counter}"
        {COUNTERS[counter]}
    """
    ranges = "x_um = [-8, 8]\ny_um = [-8, 8]\nz_um = [-5, 5]"
    return text + (
        f'[nv.scanner]\nmodel = "{scanner}"\n{ranges}\n{SCANNERS[scanner]}' if scanner else ""
    )
