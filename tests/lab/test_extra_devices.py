"""Devices that fill no role: at the prompt, in the baseline and in the queue."""

from dataclasses import dataclass

import pytest
from bluesky.plan_stubs import mv, null, rd
from ophyd import Component, PseudoPositioner, PseudoSingle, SoftPositioner
from ophyd.utils import LimitError

from spinsky.devices.errors import InstrumentError
from spinsky.lab.prompt.namespace import names_for
from spinsky.plans import series
from spinsky.plans.stubs.runs import in_run

RIG = """
[simulation]
[devices.stage]
device = "ophyd.sim:SynAxis"
limits = [-2, 2]
[devices.turntable]
device = "ophyd_async.sim:SimMotor"
arguments = { instant = true }
simulated = true
[devices.unread]
device = "ophyd:Signal"
baseline = false
"""


@dataclass
class Done:
    ok: bool = True


def nothing(run):
    yield from null()
    return Done()


class Doubler(PseudoPositioner):
    x, y = Component(PseudoSingle), Component(PseudoSingle)
    motor = Component(SoftPositioner, init_pos=0)

    def forward(self, pseudo):
        return self.RealPosition(2 * self.PseudoPosition(*pseudo).x)

    def inverse(self, real):
        return self.PseudoPosition(self.RealPosition(*real).motor / 2, 0)


def test_the_limits_hold_for_pseudo_axes_that_move_together(lab_from):
    lab = lab_from(f'[devices.arm]\ndevice = "{__name__}:Doubler"\nlimits.x = [-1, 1]')
    lab.RE(mv((arm := lab.devices["arm"]).x, 1, arm.y, 0))
    with pytest.raises(LimitError, match="arm_x: 3 is outside"):
        lab.RE(mv(arm.x, 3, arm.y, 0))
    assert arm.motor.position == 2


def test_they_are_named_moved_and_recorded(lab_from):
    lab = lab_from(RIG)
    names = names_for(lab)
    lab.RE(mv(names["stage"], 1.5, names["turntable"], -2))
    with pytest.raises(LimitError, match="stage: nan is outside"):
        lab.RE(mv(names["stage"], float("nan")))
    lab.RE(in_run(lab.nv, nothing, plan_name="nothing", plan_args={}))
    baseline = lab.archive.columns(-1, "baseline")
    assert (baseline["stage"], baseline["turntable"], baseline["mw_power_dbm"]) == (1.5, -2, 0)
    assert "unread" not in baseline
    ops = pytest.importorskip("bluesky_queueserver.manager.profile_ops")
    offered = ops.existing_plans_and_devices_from_nspace(nspace=names)[1]
    assert offered["stage"]["is_movable"] and offered["turntable"]["is_movable"]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("[devices.a]\ndevice = 'ophyd:Signal'\narguments = {name = 'stage'}", "a: .*take stage"),
        ("[devices.mw_output]\ndevice = 'ophyd:Signal'", "cannot take mw_output"),
        ("[devices.a]\ndevice = 'ophyd:Signal'\nsimulated = true\narguments.oops = 1", "a: .*oops"),
        ("[devices.scan]\ndevice = 'ophyd:Signal'", "devices.scan: the prompt needs that name"),
    ],
)
def test_a_clash_or_a_mistake_is_named(lab_from, table, message):
    with pytest.raises((InstrumentError, ValueError), match=message):
        names_for(lab_from(RIG + table))


@pytest.mark.parametrize("table", ["", "[simulation]"])
def test_a_lab_may_have_nothing_but_its_own_devices(lab_from, table):
    lab = lab_from(f'[devices.knob]\ndevice = "ophyd:Signal"\n{table}')
    knob = lab.devices["knob"]

    def square(_):
        return (yield from rd(knob)) ** 2

    assert lab.RE(series(None, square, {knob: [2, 3]})).plan_result.table["value"].tolist() == [
        4,
        9,
    ]
    assert bool(lab.rigs) == lab.archive.start(-1)["simulated"] == bool(table)
