"""What the OPM's tests and benchmark share."""

import numpy as np
import scipy

from spinsky.models.opm import Cell, analysis
from support.opm_fields import sine_phasors

#: About 7 nT wide, with a bandwidth inside the band in which noise is measured.
NARROW_CELL = Cell(wall_rate_per_s=100.0, beam_area_cm2=6.0, length_cm=0.1)


def moku_sweep(data_folder):
    """The rising ramp of a real sweep: field in nT, transmission and lock-in volts."""
    table = np.loadtxt(data_folder / "opm" / "moku_sweep.csv", comments="%", delimiter=",")
    _, transmission, demodulated, ramp = table[table[:, 3].argmin() : table[:, 3].argmax()].T
    return np.interp(ramp, [ramp.min(), ramp.max()], [-32.12, 32.12]), transmission, demodulated


def noise_of(engine, plan):
    """Runs the plan. Gives its result, and the columns of its streams."""
    names, pages = {}, {}

    def collect(name, document):
        if name == "descriptor":
            names[document["uid"]] = document["name"]
        elif name == "event_page":
            pages.setdefault(names[document["descriptor"]], []).append(document["data"])

    result = engine(plan, collect).plan_result
    return result, {
        stream: {key: np.concatenate([page[key] for page in each]) for key in each[0]}
        for stream, each in pages.items()
    }


def tone_nt(result, streams, freq_hz):
    """The peak field of a sinusoid in the record, by the plan's own response."""
    scale = analysis.scale_of(streams, result)
    rows = streams["primary"]
    (volts,) = abs(sine_phasors(rows["lab_time_s"], scale.signal_v(rows), [freq_hz]))
    return volts / abs(scale.transfer(freq_hz))


def after_first(stream, action):
    """A callback that acts once, when the first rows of a stream arrive."""
    descriptors, pending = set(), [action]

    def callback(name, document):
        if name == "descriptor" and document["name"] == stream:
            descriptors.add(document["uid"])
        if "event" in name and document["descriptor"] in descriptors and pending:
            pending.pop()()

    return callback


def logged_noise_pt(rng, seconds, corner_hz=np.inf, poles=1, knee_hz=0.0, exponent=1):
    """1 pT/√Hz with a rise below `knee_hz`, behind RC stages and sampled at 1 kHz."""
    freq_hz = np.fft.rfftfreq(count := 1000 * seconds, 1e-3).clip(1 / seconds)
    shape = (1 + (knee_hz / freq_hz) ** exponent) ** 0.5
    noise = np.fft.irfft(shape * np.fft.rfft(rng.normal(0, 500**0.5, count)))
    kept = np.exp(-2e-3 * np.pi * corner_hz)
    for _ in range(poles):
        noise = scipy.signal.lfilter([1 - kept], [1, -kept], noise)
    return noise + rng.normal(0, 0.05, count)
