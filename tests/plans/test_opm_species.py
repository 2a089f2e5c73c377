"""Rubidium and potassium, and a modulation in nT and Hz, from the rig file to the result."""

import math

import pytest
from bluesky.plan_stubs import mv
from bluesky.plans import scan
from ophyd.utils import LimitError

from spinsky.plans import characterise, modulated_sweep, optimise


@pytest.fixture
def lab_with(lab_from):
    return lambda tables: lab_from(f"[simulation]\n[opm]\n{tables}")


def truth(lab, **modulation):
    head = lab.truth["opm"]
    return head.cell.steady_state(head.temperature_c(), *head.light(), **modulation)


@pytest.mark.parametrize(("species", "coolest_c"), [("rubidium-87", 130), ("potassium", 170)])
def test_another_species_is_characterised_and_tuned(lab_with, species, coolest_c):
    lab = lab_with(f'species = "{species}"')
    found, true = lab.RE(characterise(lab.opm, 4)).plan_result, truth(lab)
    assert found.ok and lab.truth["opm"].cell.species == species
    assert found.hwhm_nt == pytest.approx(true.hwhm_nt, rel=0.02)
    assert found.slope_mv_per_nt == pytest.approx(true.slope_mv_per_nt, rel=0.03)
    assert found.ft_per_rthz == pytest.approx(true.ft_per_rthz, rel=0.2)
    assert found.modulation_hz == pytest.approx(7 * found.hwhm_nt, rel=0.01)

    tuning = optimise(lab.opm, cost="c1", parameters=1, max_trials=4, duration_s=1, seed=0)
    tuned = lab.RE(tuning).plan_result
    assert tuned.ok and coolest_c <= lab.opm.temperature_c.get() <= coolest_c + 30


def test_a_modulation_in_nt_and_hz_takes_the_place_of_the_factors(lab_with):
    lab = lab_with("modulation_nt = 70\nmodulation_hz = 900")
    opm, found = lab.opm, lab.RE(modulated_sweep(lab.opm)).plan_result
    true = truth(lab, modulation_nt=70, modulation_hz=900)
    assert (found.modulation_nt, found.modulation_hz) == pytest.approx((70, 900), rel=1e-3)
    assert found.slope_mv_per_nt == pytest.approx(true.slope_mv_per_nt, rel=0.03)

    lab.RE(scan([opm.sensor], opm.f_mod, 0.5, 1, 2))
    assert opm.modulation_hz.get() == 900 and math.isnan(opm.f_mod.get())
    lab.RE(mv(opm.a_mod, 1))
    assert opm.sensor.modulation_for(100).peak_nt == 50 and math.isnan(opm.modulation_nt.get())
    with pytest.raises(LimitError, match="500"):
        opm.modulation_nt.set(501)

    with pytest.raises(ValueError, match="not both"):
        lab.RE(optimise(opm, parameters=["f_mod", opm.modulation_hz]))
    tuning = optimise(opm, cost="c1", parameters=["modulation_nt"], max_trials=3, duration_s=1)
    assert lab.RE(tuning).plan_result.left_at == {"modulation_nt": opm.modulation_nt.get()}
    assert opm.modulation_hz.get() == 900 and math.isnan(opm.a_mod.get())
    opm.f_mod.put(1)
    with pytest.raises(ValueError, match="modulation_hz was 900"):
        lab.RE(optimise(opm, resume=-1, max_trials=5))


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ('species = "rubidium"', "rubidium-87"),
        ("species = [1]", "rubidium-87"),
        ("modulation_nt = 600", "modulation_nt"),
        ("modulation_hz = 1", "modulation_hz"),
        ('[simulation.opm.cell]\nspecies = "potassium"', r"in the \[opm\] table"),
    ],
)
def test_a_wrong_species_or_modulation_is_refused(lab_with, tables, message):
    with pytest.raises(ValueError, match=message):
        lab_with(tables)
