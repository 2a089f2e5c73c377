import numpy as np
import pytest

from spinsky.models import AdaptiveOdmr
from spinsky.models.nv.sweeps import analyse_raster
from support.live_diamond import CHOICES_MHZ, diamond, drive, rig_calibration
from support.nv_spectra import FIELD_MT, dips

SWEEP_MHZ = np.linspace(2580, 3200, 200)


@pytest.mark.parametrize(
    ("points", "step_mt", "d_mhz"), [(30, 0.08, 2870), (30, 0, 2868.5), (42, 0.5, 2870)]
)
def test_a_step_of_field_or_temperature_during_a_scan_is_not_ok(points, step_mt, d_mhz):
    search = AdaptiveOdmr(CHOICES_MHZ, rig_calibration(), seed=0)
    drive(search, diamond(), points)
    assert search.estimate().ok
    drive(search, diamond(FIELD_MT + np.array([0, step_mt, 0]), 1, d_mhz=d_mhz), 50 - points)
    assert not search.estimate().ok
    assert step_mt > 0.1 or search.estimate(may_move=True).ok


def swept(d_mhz, lag_mhz=0.0):
    signs = 1, -1, 1, -1
    sweeps = [
        dips(SWEEP_MHZ[::sign] - sign * lag_mhz, FIELD_MT, rng=seed, d_mhz=d, snr=200)
        for seed, (sign, d) in enumerate(zip(signs, d_mhz, strict=True))
    ]
    freq_mhz = np.concatenate([SWEEP_MHZ[::sign] for sign in signs])
    return analyse_raster(freq_mhz, np.concatenate(sweeps), np.repeat(signs, len(SWEEP_MHZ)))


def test_a_slight_warming_between_sweeps_widens_the_error_of_d_and_a_lag_does_not():
    lagging, warming = swept([2870] * 4, lag_mhz=0.4), swept([2870, 2869.9, 2869.8, 2869.7])
    assert (lagging.ok, warming.ok) == (True, True)
    assert lagging.d_error_mhz < 0.02
    assert 0.15 < warming.d_error_mhz < 0.45
    assert warming.field_errors_mt.max() < 0.003
