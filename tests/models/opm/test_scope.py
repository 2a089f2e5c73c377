import numpy as np
import pytest

from spinsky.models.opm.scope import OpmScale, analyse_record
from support.opm import logged_noise_pt

TIME_S = np.arange(4000) / 200
WHITE = np.random.default_rng(0).normal(0, 10, TIME_S.size)  # 1 /√Hz at 200 samples a second


@pytest.mark.parametrize(
    ("unit", "slope_mv_per_nt", "ft_per_rthz"), [("pT", None, 1000), ("µV", 2, 500), ("mV", 2, 5e5)]
)
def test_units_scale_the_noise_floor(unit, slope_mv_per_nt, ft_per_rthz):
    scale = OpmScale(slope_mv_per_nt=slope_mv_per_nt)
    noise = analyse_record(TIME_S, {"a": WHITE}, {"a": unit}, scale)
    assert noise.ok
    assert noise.ft_per_rthz == pytest.approx(ft_per_rthz, rel=0.1)


def test_figures_without_a_scale_are_never_called_tesla():
    noise = analyse_record(TIME_S, {"a": WHITE, "b": 3 * WHITE}, {"b": "mV"}, signal="b")
    assert not noise.ok
    assert np.isnan(noise.ft_per_rthz)
    assert noise.to_dict()["v_per_rthz"] == pytest.approx(3e-3, rel=0.1)

    ramp_mv = np.linspace(-500, 500, TIME_S.size)
    channels = {"{pd}": 1 / (1 + (ramp_mv / 60) ** 2) + 1e-4 * WHITE, "coil": ramp_mv}
    sweep = analyse_record(TIME_S, channels, {"coil": "mV"})
    assert not sweep.ok
    assert np.isnan(sweep.fwhm_nt)
    assert sweep.to_dict()["fwhm_ramp_v"] == pytest.approx(0.12, rel=0.01)
    assert sweep.summary().startswith("{pd}: HWHM 0.0")
    scaled = analyse_record(TIME_S, channels, {"coil": "mV"}, OpmScale(nt_per_volt=100))
    assert scaled.fwhm_nt == pytest.approx(12, rel=0.01)


def test_a_long_spectrum_is_thinned_without_changing_its_level():
    white = np.random.default_rng(1).normal(0, 10, 200_000)
    spectrum = analyse_record(
        np.arange(white.size) / 200, {"a (pT)": white}, {"a (pT)": "pT"}
    ).spectrum
    freq_hz, density = spectrum["a_freq_hz"], spectrum["a_ft_per_rthz"]
    assert len(freq_hz) < 4000 and (np.diff(freq_hz) > 0).all() and freq_hz[-1] > 99
    assert np.mean(density**2) ** 0.5 == pytest.approx(1000, rel=0.02)


@pytest.mark.parametrize(
    ("corner_hz", "poles", "ok"), [(16, 1, True), (30, 4, True), (5, 4, False)]
)
def test_a_lock_ins_roll_off_is_divided_out_or_named(corner_hz, poles, ok):
    field_pt = logged_noise_pt(np.random.default_rng(2), 30, corner_hz, poles)
    noise = analyse_record(np.arange(len(field_pt)) / 1000, {"a": field_pt}, {"a": "pT"})
    assert noise.ok == ok and "roll" in noise.summary()
    assert noise.ft_per_rthz == pytest.approx(1000 if ok else np.nan, rel=0.1, nan_ok=True)
