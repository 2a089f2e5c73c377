"""Both rigs on lock-in amplifiers, from their example rig files."""

from importlib.resources import files

import numpy as np
import pytest

from spinsky import plans
from spinsky.devices.clock import VirtualClock
from spinsky.devices.drivers.serial_link import SerialLink
from spinsky.devices.drivers.srs_lockins import Sr860, SrsSettings
from spinsky.devices.sim.lockins import Sr830Emulator, Sr860Emulator
from spinsky.models import AdaptiveOdmr
from spinsky.models.nv.hamiltonian import resonances_mhz
from support import own_roles
from support.opm_fields import sine_phasors, sines, true_bandwidth_hz
from support.sockets import on_a_socket

TONES_HZ = [1, 7, 31, 90]
OWN = """
[opm.sensor]
nt_per_v = 100
max_modulation_v = 2.5
light_filter_s = 0.005
coil_bandwidth_hz = 159
[opm.sensor.own]
device = "support.own_roles:LockIn"
simulated = true
x = "x"
y = "y"
light = "aux"
amplitude = "slvl"
frequency = "freq"
harmonic = "harm"
time_constant = "tau"
volts = "rms"
poles = 2
time_constants_s = [1e-4, 3e-4, 1e-3, 3e-3, 1e-2]
buffer = { storing = "storing", x = "xs", y = "ys", rate_hz = 610.3515625, points = 100_000 }
"""


def example(name):
    return (files("spinsky") / "lab" / "rigs" / f"{name}.toml").read_text(encoding="utf-8")


def own_lock_in(lab_from):
    rig = example("opm-lockin")
    rig = rig[: rig.index("[opm.sensor]")] + rig[rig.index("[opm.coils]") :]
    lab = lab_from(f"{rig}{OWN}[simulation]")
    device, head = own_roles.made[-1], lab.truth["opm"]
    device.emulator = wire = Sr860Emulator(lab.opm.clock)
    settings = SrsSettings.model_construct(slope_db_per_octave=12)
    device.driver = Sr860(SerialLink("amplifier", wire), lab.opm.clock, settings)
    wire.input_volts, wire.aux_filter_s, head.coil_bandwidth_hz = head.photodiode_volts, 0.005, 159
    head.modulation_nt = lambda times_s: 100 * wire.sine_volts(times_s)
    head.sine_peak_nt = lambda: 100 * wire.peak_v
    return lab, wire


@pytest.mark.parametrize("model", ["srs-sr830", "srs-sr860", "own"])
def test_an_opm_records_a_field_truly_and_its_modulation_ends(lab_from, model):
    if model == "own":
        lab, wire = own_lock_in(lab_from)
    else:
        lab = lab_from(
            example("opm-lockin").replace('"srs-sr830" ', f'"{model}" ') + "[simulation]"
        )
        wire = lab.opm.bench.emulators["GPIB0::8::INSTR"]
    opm, head = lab.opm, lab.truth["opm"]
    opm.coils.apply(head.null_nt())
    head.extra_field_nt, began_s = sines(TONES_HZ, 0.5), opm.clock.now_s()
    result = lab.RE(plans.record_field(opm, 2)).plan_result
    assert result.ok, result.reason
    rows = lab.archive.columns(-1)
    gains = sine_phasors(began_s + rows["time_s"], rows["field_nt"], TONES_HZ) / 0.5
    assert abs(gains) == pytest.approx(1, abs=0.03)
    assert np.all(abs(np.angle(gains)) < 2 * np.pi * 1e-3 * np.array(TONES_HZ) + 0.03)
    assert wire.peak_v == 0
    with pytest.raises(ValueError, match="feedback needs the sensor on a DAQ"):
        lab.RE(plans.record_field(opm, 2, feedback=True))
    with pytest.raises(ValueError, match="buffer holds an unbroken record of at most"):
        lab.RE(plans.record_field(opm, 5000))


@pytest.mark.parametrize(("modulation_hz", "rate_hz"), [(256 + 64, 512), (512 + 64, 256)])
def test_a_weak_field_where_the_ripple_would_fold_to_reads_true(lab_from, modulation_hz, rate_hz):
    lab = lab_from(example("opm-lockin") + "[simulation]")
    lab.opm.coils.apply(lab.truth["opm"].null_nt())
    lab.truth["opm"].extra_field_nt = sines([64], 0.003)
    lab.opm.modulation_hz.put(modulation_hz)
    result = lab.RE(plans.record_field(lab.opm, 3)).plan_result
    assert (result.ok, result.rate_hz, result.top_hz) == (True, rate_hz, 100)
    rows = lab.archive.columns(-1)
    assert abs(sine_phasors(rows["time_s"], rows["field_nt"], [64])) == pytest.approx(0.003, 0.1)


def test_a_cell_of_7_nt_gives_its_noise_floor_and_bandwidth(lab_from):
    rig = example("opm-lockin").replace("hwhm_nt = 125", "hwhm_nt = 7\nmodulation_hz = 75")
    cell = "cell = { wall_rate_per_s = 100, beam_area_cm2 = 6, length_cm = 0.1 }"
    lab = lab_from(f"{rig}[simulation.opm]\n{cell}")
    lab.opm.coils.apply((head := lab.truth["opm"]).null_nt())
    found, conditions = lab.RE(plans.noise_record(lab.opm, 10)).plan_result, (120, *head.light())
    true = head.cell.steady_state(*conditions, modulation_nt=found.modulation_nt, modulation_hz=75)
    true_hz = true_bandwidth_hz(head.cell.vapour(*conditions), found.modulation_nt, 75)
    # That floor is for slow signals. All but the field's own noise rises as the response falls.
    rise = (true.ft_per_rthz**2 - 90**2) * (np.linspace(5, 20) / true_hz) ** 2
    true_floor = np.exp(np.log(true.ft_per_rthz**2 + rise).mean() / 2)
    assert found.ft_per_rthz == pytest.approx(true_floor, rel=0.12), found.reason
    assert found.bandwidth_hz == pytest.approx(true_hz, rel=0.1)


def test_a_search_that_is_not_told_of_the_fm_finds_the_other_lobe():
    lines_mhz = resonances_mhz(np.array([2.2, 4.1, 8.3]), 2870).ravel()
    search, rng = AdaptiveOdmr(np.linspace(2530, 3250, 2001), seed=6), np.random.default_rng(6)
    taken = 0
    while taken < 112:  # By then, one lobe of each line could pass for a dip.
        detuned_mhz = (freq_mhz := search.suggest_several(8))[:, None] - lines_mhz
        lobes = 1 / (1 + (detuned_mhz / 2 + 2) ** 2) - 1 / (1 + (detuned_mhz / 2 - 2) ** 2)
        search.ingest(freq_mhz, rng.normal(0.01 * lobes.sum(axis=1), 2e-4))
        taken += len(freq_mhz)
    found = search.estimate()
    assert not found.ok or found.d_mhz == pytest.approx(2870, abs=0.5)


def test_a_sparse_survey_takes_no_lobe_of_a_derivative_for_a_dip(lab_from):
    rig = example("nv-lockin").replace("# phase_deg = 0", "phase_deg = 180")
    for old, new in ("-10", "0"), ("= 5000", "= 1000"), ("deviation_mhz = 2", "deviation_mhz = 4"):
        rig = rig.replace(old, new)
    lab = lab_from(rig + "[simulation]")
    result = lab.RE(plans.adaptive_odmr(lab.nv, target_ut=15, seed=6)).plan_result
    assert (result.ok, result.derivative) == (True, True)
    assert result.field_mt == pytest.approx([2.2, 4.1, 8.3], abs=0.04)
    assert result.d_mhz == pytest.approx(2870, abs=0.5)
    with pytest.raises(ValueError, match="leave `reference` out"):
        lab.RE(plans.raster_odmr(lab.nv, reference=True))


@pytest.mark.parametrize(
    ("model", "emulator"), [("SR830", Sr830Emulator), ("SR860", Sr860Emulator)]
)
def test_pymeasure_reads_a_known_sine_from_the_emulator(pymeasure, model, emulator):
    client = getattr(pymeasure.srs, model)
    clock = VirtualClock()
    wire = emulator(clock, True) if model == "SR830" else emulator(clock)
    wire.input_volts = lambda times_s: 0.1 * np.sin(2 * np.pi * 700 * times_s + 0.5)
    with on_a_socket(wire) as address:
        ends = {"read_termination": "\n", "write_termination": "\n"}
        lockin = client(address, visa_library="@py", **ends)
        lockin.frequency, lockin.time_constant, lockin.sine_voltage = 700, 0.01, 0.25
        assert (lockin.frequency, lockin.time_constant, lockin.sine_voltage) == (700, 0.01, 0.25)
        clock.sleep(0.3)
        measured = complex(lockin.x, lockin.y)
        lockin.adapter.close()
    clock.close()
    assert measured == pytest.approx(0.1 / 2**0.5 * np.exp(0.5j), abs=1e-4)
