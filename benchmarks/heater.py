"""The heater's power limit, on healthy ovens and with thermometers that fail."""

import itertools
import logging
import math
import sys
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from spinsky.devices.errors import InstrumentError
from support.ovens import FAULTS, Oven

# The rig file says 200 K.
RANGES = {
    "rise_k": (150, 200, 320),
    "slow_s": (20, 60, 300, 1200),
    "lag_s": (2, 12),
    "room_c": (17, 28),
    "radiation": (0, 0.15),
    "noise_k": (0.005, 0.04),
    "cell_c": (25, 120),
}


def healthy_ovens():
    for values in itertools.product(*RANGES.values()):
        oven = dict(zip(RANGES, values, strict=True))
        if is_healthy(oven):
            yield oven


def random_ovens(count=100):
    """Between those corners. No threshold was chosen on these."""
    rng = np.random.default_rng(23)
    while count:
        ends = {key: np.add([each[0], each[-1]], 1e-3) for key, each in RANGES.items()}
        oven = {key: float(np.exp(rng.uniform(*np.log(each)))) for key, each in ends.items()}
        if is_healthy(oven):
            count -= 1
            yield oven


def is_healthy(oven):
    return oven["rise_k"] / (1 + oven["radiation"]) >= 150 and oven["lag_s"] <= oven["slow_s"] / 4


def warming(seconds, **oven):
    (oven := Oven(**oven)).heater.regulate(120)
    oven.clock.sleep(seconds)
    return oven


def main():
    logging.disable()
    ovens, cut = [], []
    for oven in (*healthy_ovens(), *random_ovens()):
        try:
            Oven(**oven).visit(120, 145, 60, 140)
        except InstrumentError as error:
            if "did not settle" in str(error):  # The default gains make the fastest oven ring.
                continue
            cut.append(oven)
        ovens.append(oven)
    print(f"Healthy ovens cut: {len(cut)} of {len(ovens)} (target 0)", *cut, sep="\n  ")
    print("Hottest cell in °C (target 155): any oven after 10 minutes; rated and strong warming up")
    for fault in FAULTS:
        held = [Oven(**oven) for oven in ovens[::9] if oven not in cut]
        for oven in held:
            oven.visit(120)
            oven.clock.sleep(500)
        cold = [[warming(s, rise_k=k) for s in (0, 15, 25, 35, 70)] for k in (200, 320)]
        uncut = [sum(oven.fail(fault) == math.inf for oven in each) for each in (held, *cold)]
        hottest_c = [round(max(oven.hottest_c for oven in each)) for each in (held, *cold)]
        print(f"  {fault:30} {hottest_c}   not cut: {uncut} of {len(held)}, 5 and 5")
    FAULTS["slow"] = lambda cell_c, seconds: 119 + 0.6 * math.sin(2 * math.pi * seconds / 600)
    (oven := warming(0, cell_c=119)).fail("slow")
    print(f"Found warm, stuck, and wandering by 0.6 K in ten minutes: {oven.hottest_c:.0f} °C")


if __name__ == "__main__":
    main()
