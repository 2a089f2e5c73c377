"""The OPM as a magnetometer, through the whole chain: tones, feedback, bandwidth and cost."""

import io
import sys
import tempfile
import time
from contextlib import closing, contextmanager, redirect_stdout
from pathlib import Path

import numpy as np
import psutil
from bluesky import RunEngine

import spinsky
from spinsky.devices.sim.bench import SimulatedBench
from spinsky.devices.sim.opm import SIMULATED_OPM, OpmSimulation, simulate_opm
from spinsky.models.opm import Cell
from spinsky.plans import frequency_response, noise_record, null_field, record_field

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.opm import NARROW_CELL, noise_of
from support.opm_fields import along_y, sine_phasors, sines, true_bandwidth_hz

ENGINE = RunEngine(call_returns_result=True)
TONES_HZ = [1, 2.3, 4, 10, 17, 31, 45, 64, 77, 90, 100]
LONG_RECORDS_S = {False: 600, True: 200}


def show(name, measured, target="-"):
    print(f"{name:62}{measured:>26}   target {target}", flush=True)


@contextmanager
def nulled(settings=SIMULATED_OPM, hwhm_nt=125.0, f_mod=1.0, **truth):
    with closing(SimulatedBench()) as bench:
        opm, head = simulate_opm(bench, OpmSimulation(**truth), 1, settings)
        opm.hwhm_nt = hwhm_nt
        opm.f_mod.put(f_mod)
        ENGINE(null_field(opm))
        yield opm, head
        opm.shut_down()


def recorded(opm, *arguments):
    began_s = opm.clock.now_s()
    result, streams = noise_of(ENGINE, record_field(opm, *arguments))
    assert result.ok, result.reason
    return result, streams["primary"], began_s + streams["primary"]["time_s"]


def errors(gains):
    return f"{abs(abs(gains) - 1).max():.2%}, {abs(np.angle(gains, deg=True)).max():.2f}°"


def tones():
    for feedback, coil_hz in ((False, 1e9), (True, 1e9), (True, 50)):
        with nulled() as (opm, head):
            head.extra_field_nt, head.coil_bandwidth_hz = sines(TONES_HZ, 0.5), coil_hz
            _, rows, time_s = recorded(opm, 10, feedback)
        gains = sine_phasors(time_s, rows["field_nt"], TONES_HZ) / 0.5
        show(f"Worst tone, feedback={feedback}, coil of {coil_hz:g} Hz", errors(gains), "2 %, 2°")


def feedback():
    with nulled() as (opm, head):
        open_loop, closed = (recorded(opm, 80, each)[0].noise.ft_per_rthz for each in (False, True))
        show("Floor with feedback over that without", f"{closed / open_loop:.2f}", "1.2")
        nt_per_s, from_s = 3 * opm.last_hwhm_nt / 60, opm.clock.now_s()
        head.extra_field_nt = along_y(lambda t: nt_per_s * (t - from_s))
        result, rows, time_s = recorded(opm, 60, True)
        found = np.polyfit(time_s, rows["field_nt"], 1)[0] / nt_per_s - 1
        show("A drift of 3Γ in 60 s: error of its rate", f"{found:+.2%}", "followed")
        show(
            "  floor meanwhile, over the open loop's", f"{result.noise.ft_per_rthz / open_loop:.2f}"
        )


def large_swing():
    with nulled() as (opm, head):
        opm.coils.apply([0, 0, 0])
        head.extra_field_nt = sines([0.7], 250)
        result, rows, time_s = recorded(opm, 20, True)
        gain = sine_phasors(time_s, rows["field_nt"], [0.7]) / 250
        show("250 nT at 0.7 Hz, present from before the nulling", errors(gain), "2 %")
        show("  floor meanwhile", f"{result.noise.ft_per_rthz:.0f} fT/√Hz")


def bandwidths():
    narrow = {"cell": NARROW_CELL, "residual_nt": (5, -9, 7), "hwhm_nt": 7.0, "f_mod": 3.0}
    for name, options in (
        ("default", {}),
        ("default, f_mod 0.4", {"f_mod": 0.4}),
        ("narrow", narrow),
    ):
        with nulled(**options) as (opm, head):
            found = ENGINE(frequency_response(opm)).plan_result
            modulation = opm.sensor.modulation_for(opm.last_hwhm_nt)
        vapour = head.cell.vapour(120, 5, 8)
        true_hz = true_bandwidth_hz(vapour, modulation.peak_nt, modulation.freq_hz)
        rate_hz = vapour.total_rate(modulation.peak_nt) / vapour.slowing_down / (2 * np.pi)
        measured = f"{found.bandwidth_hz:.1f} ± {found.bandwidth_error_hz:.1f} Hz"
        show(f"Bandwidth, {name} (R/2πq is {rate_hz:.1f} Hz)", measured, f"{true_hz:.1f} ± 10 %")


def wide_band():
    quiet = Cell(field_noise_ft_per_rthz=0.0)
    with nulled(cell=quiet) as (opm, _):
        floor = ENGINE(noise_record(opm, 60, band_hz=(3, 80))).plan_result.ft_per_rthz
    error = floor / quiet.steady_state(120, 5, 8).ft_per_rthz - 1
    show("Floor over 3-80 Hz, against the cell's at low frequency", f"{error:+.1%}")


def gradiometer():
    sensor = SIMULATED_OPM.sensor.model_copy(update={"second_photodiode": "ai1"})
    with nulled(SIMULATED_OPM.model_copy(update={"sensor": sensor})) as (opm, head):
        head.extra_field_nt = sines(TONES_HZ, 0.5)
        result, rows, time_s = recorded(opm, 10)
    left_nt = np.median(abs(sine_phasors(time_s, rows["difference_nt"], TONES_HZ)))
    both = f"{result.common_mode_rejection:.0f}, {0.5 / left_nt:.0f}"
    show("Common-mode rejection: as reported, and of ambient tones", both)


def cost():
    """Archived, and with the simulation's own work counted in."""
    process = psutil.Process()
    for with_feedback, duration_s in LONG_RECORDS_S.items():
        sizes = []

        def weigh(*_, sizes=sizes):
            sizes.append(process.memory_info().rss / 2**20)

        with (
            tempfile.TemporaryDirectory() as folder,
            spinsky.open_lab(archive=folder, plots=False) as lab,
            redirect_stdout(io.StringIO()),
        ):
            start_s = time.process_time()
            result = lab.RE(record_field(lab.opm, duration_s, with_feedback), weigh).plan_result
            share = (time.process_time() - start_s) / duration_s
        assert result.ok, result.reason
        show(
            f"Processor time over {duration_s} s, feedback={with_feedback}", f"{share:.1%}", "10 %"
        )
        growth = sizes[-10] - sizes[len(sizes) // 4]
        show("  memory gained over the last three quarters", f"{growth:.1f} MB", "flat")


if __name__ == "__main__":
    print("Everything is simulated.")
    for part in (tones, feedback, large_swing, bandwidths, wide_band, gradiometer, cost):
        part()
