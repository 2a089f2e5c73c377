import math

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from support.ovens import FAULTS, Oven

ovens = st.builds(
    Oven,
    rise_k=st.floats(165, 320),
    slow_s=st.sampled_from([30, 60, 300]),
    lag_s=st.floats(3, 7),
    room_c=st.floats(17, 28),
    radiation=st.floats(0, 0.1),
    noise_k=st.sampled_from([0.005, 0.04]),
    cell_c=st.sampled_from([25.0, 120.0]),
)


@settings(max_examples=12, phases=[Phase.generate])
@given(ovens)
def test_a_healthy_oven_is_never_cut(oven):
    oven.visit(120, 145, 110)
    assert oven.cell_c == pytest.approx(110, abs=0.5)


@settings(max_examples=20, phases=[Phase.generate])
@given(ovens, st.sampled_from(list(FAULTS)))
def test_a_thermometer_that_fails_cuts_the_heater_before_the_cut_off(oven, fault):
    oven.visit(120)
    assert oven.fail(fault) < math.inf
    assert oven.hottest_c < 155


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("seconds", [0, 25])
def test_also_if_it_fails_before_or_during_the_warm_up(fault, seconds):
    oven = Oven()
    oven.heater.regulate(120)
    oven.clock.sleep(seconds)
    assert oven.fail(fault) < math.inf
    assert oven.hottest_c < 155


def test_a_stuck_thermometer_that_wanders_does_not_pass_for_a_warm_but_weak_oven():
    oven = Oven(cell_c=119)
    oven.heater.regulate(120)
    assert oven.fail("stuck at 119 °C, wandering") < math.inf
    assert oven.hottest_c < 155


@pytest.mark.parametrize("seconds", [0, 15])
def test_an_oven_far_stronger_than_its_rig_file_survives_a_stuck_thermometer(seconds):
    oven = Oven(rise_k=320)
    oven.heater.regulate(120)
    oven.clock.sleep(seconds)
    assert oven.fail("stuck at 117 °C") < math.inf
    assert oven.hottest_c < 155
