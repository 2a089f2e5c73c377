"""Checks of the drivers on a lab's real instruments. Set SPINSKY_HARDWARE_RIG to a rig file.

They emit microwaves at the rig file's power and move the coils by 1 % of their range. They turn on
no laser and no heater.
"""

import os
from pathlib import Path

import numpy as np
import pytest
from bluesky import plans as bp

from spinsky import open_lab
from spinsky.lab.commands.doctor import doctor
from spinsky.plans import raster_odmr

RIG = os.environ.get("SPINSKY_HARDWARE_RIG")
pytestmark = pytest.mark.skipif(not RIG, reason="SPINSKY_HARDWARE_RIG names no rig file")


@pytest.fixture
def real(tmp_path):
    with open_lab(RIG, tmp_path, plots=False) as lab:
        yield lab


@pytest.fixture
def nv(real):
    return real.rigs.get("nv") or pytest.skip("the rig file has no [nv] table")


def test_every_instrument_identifies_itself():
    doctor(Path(RIG))  # It exits with an error if any fails.


def test_the_coils_move_and_come_back(real):
    for coils in filter(None, (rig.coils for rig in real.rigs.values())):
        before = coils.field()
        for axis, start in zip(coils.axes, before, strict=True):
            step = 0.01 * axis.limits[1] * (-1 if start > 0 else 1)
            run = real.RE(bp.list_scan([], axis, [start + step]))
            reached = real.archive.columns(run.run_start_uids[0])[axis.name]
            assert reached == pytest.approx([start + step], abs=0.1 * abs(step))
        assert list(coils.field()) == list(before)


def test_the_source_locks_across_the_window(real, nv):
    nv.source.output.put(True)
    run = real.RE(bp.scan([nv.source], nv.source.freq_mhz, *nv.window_mhz, 5))
    columns = real.archive.columns(run.run_start_uids[0])
    assert columns["mw_freq_mhz"] == pytest.approx(np.linspace(*nv.window_mhz, 5), abs=1e-3)
    assert columns["mw_locked"].all()
    assert not nv.source.output.get()


def test_a_raster_agrees_with_one_stepped_in_random_order(real, nv):
    ordered, shuffled = (
        real.RE(raster_odmr(nv, order=order)).plan_result for order in ("alternate", "shuffled")
    )
    assert ordered.ok, ordered.reason
    limit_mhz = 5 * np.hypot(ordered.centre_errors_mhz, shuffled.centre_errors_mhz) + 0.2
    assert np.all(np.abs(ordered.centres_mhz - shuffled.centres_mhz) < limit_mhz)
