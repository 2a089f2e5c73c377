"""Simulated NV rigs whose diamond lies any way, between coils that are neither square nor true."""

import numpy as np
from scipy.linalg import polar
from scipy.spatial.transform import Rotation

INSTRUMENTS = """
[nv.source]
port = "synth"
power_dbm = 0
max_power_dbm = 15
trigger = { counter = "ctr0", first_pulse = "stays" }
[nv.photodiode]
daq = "Dev1"
[nv.camera]
region = [1152, 952, 256, 256]
binning = 4
"""
COILS = """
[nv.coils]
port = "coils"
full_scale_ma = 192
mt_per_ma = [0.02, 0.02, 0.02]
limit_mt = 3.5
step_mt = 0.3
"""


def rig_text(nv="", simulation="", coils=COILS):
    return f"format = 1\n[simulation.nv]\n{simulation}\n[nv]\n{nv}\n{INSTRUMENTS}{coils}"


def turned_rig(seed, ambient_mt=None, skew=0.06):
    """The lines of `[simulation.nv]`, and the true rotation, coil matrix and ambient field.

    The laboratory's axes are the square ones nearest the coils, as in `calibrate_coils`.
    """
    rng = np.random.default_rng(seed)
    rotation = Rotation.from_quat(rng.normal(size=4)).as_matrix()
    directions = np.eye(3) + rng.normal(0, skew, (3, 3))
    matrix = polar(directions / np.linalg.norm(directions, axis=0))[1] * rng.uniform(0.8, 1.2, 3)
    lab_mt = rng.normal(size=3)
    lab_mt *= (rng.uniform(5, 9) if ambient_mt is None else ambient_mt) / np.linalg.norm(lab_mt)
    simulation = (
        f"orientation = {rotation.tolist()}\ncoil_matrix = {matrix.tolist()}\n"
        f"field_mt = {(rotation.T @ lab_mt).tolist()}"
    )
    return simulation, rotation, matrix, lab_mt


def degrees_between(rotation, other):
    """The least angle between two orientations of a cube."""
    cube = Rotation.create_group("O")
    between = rotation.T @ other
    return np.degrees(
        (cube * Rotation.from_matrix(between * np.linalg.det(between))).magnitude()
    ).min()
