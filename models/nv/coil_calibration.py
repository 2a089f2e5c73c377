"""The coils' matrix, the ambient field and the diamond's orientation, from fields at many settings.

ODMR gives `B = ambient + matrix @ setting` in the crystal's frame, up to one of the 48 symmetries
for all settings together. That fixes the coils' strengths and the angles between them, but no
direction in the room. So the laboratory's axes are defined as the three perpendicular ones that
lie nearest the coils' directions, each positive where its coil's field points.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from ..drafts import write_atomically
from ..formatting import Result, with_errors
from ..results import HIDDEN, Quantity
from .orientation import nearest_orthonormal, rotation_to_lab
from .result import FieldEstimate
from .symmetry import (
    CLEAR_LEAD,
    OPERATIONS,
    images_mt,
    lead_of_nearest,
    nearest_image_mt,
    sorted_image_mt,
)

FORMAT, VERSION = "spinsky-coil-calibration", 1
# Four settings fix the twelve numbers. The rest must show that no other images fit as well.
FEWEST_SETTINGS = 10
# A fit is dropped at so many σ, but no more than this share of them.
OUTLIER_SIGMAS, MOST_DROPPED = 4.5, 0.15
# Errors grow to cover a scatter beyond the noise, up to this share of the coils' swing.
LARGEST_MISFIT = 0.01
LARGEST_ERROR = 0.02  # of a coil's strength
# Coils whose directions span less than this volume do not define three axes.
LEAST_VOLUME = 0.3
RIVAL_CHI2 = 25.0
_MEDIAN_CHI2 = 2.37  # of three components
_STARTS, _ITERATIONS, _DRAWS = 400, 12, 400


@dataclass(frozen=True, eq=False)
class CoilCalibration(Result):
    """What `calibrate_coils` learns, with 1σ errors; only a best guess unless `ok`.

    Attributes
    ----------
    strengths
        The size of each coil's field, for each mT that it is set to.
    angles_deg
        The angles between the coils y and z, z and x, and x and y.
    ambient_mt
        The field with the coils at zero, in the laboratory's frame.
    matrix
        A column for each coil: its field in the laboratory's frame, for each mT set.
    orientation
        The rotation from the crystal's frame to the laboratory's.
    orientation_error_deg
        Its error about each axis.
    settings_mt
        The coils' settings that were used.
    fields_mt
        The fields measured at them, in the laboratory's frame.
    """

    ok: bool
    reason: str
    strengths: Annotated[
        np.ndarray, Quantity(("x coil strength", "y coil strength", "z coil strength"), "mT/mT")
    ]
    strength_errors: np.ndarray
    angles_deg: Annotated[np.ndarray, Quantity(("y-z angle", "z-x angle", "x-y angle"), "°")]
    angle_errors_deg: np.ndarray
    ambient_mt: Annotated[np.ndarray, Quantity(("ambient Bx", "ambient By", "ambient Bz"))]
    ambient_errors_mt: np.ndarray
    matrix: Annotated[np.ndarray, Quantity(unit="mT/mT", error="matrix_errors", show=False)]
    matrix_errors: np.ndarray
    orientation: Annotated[np.ndarray, HIDDEN]
    orientation_error_deg: Annotated[float, Quantity("orientation error", "°")]
    settings_mt: Annotated[np.ndarray, HIDDEN]
    fields_mt: Annotated[np.ndarray, HIDDEN]

    def summary(self) -> str:
        """One line, with units."""
        if not self.ok:
            return f"the coils are not calibrated: {self.reason}"

        normal = ", ".join(f"{each:.4f}" for each in self.orientation[2])
        return (
            f"coils of ({with_errors(self.strengths, self.strength_errors)}) mT/mT "
            f"at ({with_errors(self.angles_deg, self.angle_errors_deg)})°, "
            f"ambient field ({with_errors(self.ambient_mt, self.ambient_errors_mt)}) mT, "
            f"z along [{normal}] of the crystal ± {self.orientation_error_deg:.2g}°"
        )

    def save(self, path: str | Path) -> None:
        """Write the JSON file that a rig file names under `coil_calibration`.

        Parameters
        ----------
        path
            The file to write.
        """
        if not self.ok:
            raise ValueError(f"a calibration that failed is not saved: {self.reason}")
        values = {name: np.asarray(value).tolist() for name, value in vars(self).items()}
        text = json.dumps({"format": FORMAT, "version": VERSION, **values}, indent=2)
        write_atomically(path, text.encode() + b"\n")

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read a file written by `save`.

        Parameters
        ----------
        path
            The file to read.

        Returns
        -------
        CoilCalibration
        """
        try:
            stored = json.loads(Path(path).read_bytes())
            if (stored["format"], stored["version"]) != (FORMAT, VERSION):
                raise ValueError(f"it is {stored['format']}, version {stored['version']}")
            values: list[Any] = [np.float64(stored[each.name]) for each in fields(cls)[2:]]
            loaded = cls(True, "", *values)
            field_mt = np.linalg.solve(loaded.matrix, loaded.ambient_mt)
            if not np.isfinite(rotation_to_lab(loaded.orientation) @ field_mt).all():
                raise ValueError("its numbers are not all finite")
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError(f"{path} is no coil calibration that can be read: {error}") from error
        return loaded


def fit_coils(
    settings_mt: ArrayLike,
    estimates: Sequence[FieldEstimate],
    near_matrix: ArrayLike | None = None,
    bias_mt: ArrayLike | None = None,
) -> CoilCalibration:
    """Fit one linear law to fields whose order and signs are unknown.

    Parameters
    ----------
    settings_mt
        What the coils were set to, `(setting, 3)`.
    estimates
        The field at each setting, in any image. Those that are not ok are left out.
    near_matrix, bias_mt
        These only name the crystal's axes: so that the ambient field lies near the bias, if that
        picks one image, and else so that the coils' matrix in the crystal lies near this one.

    Returns
    -------
    CoilCalibration
    """
    good = [each for each in estimates if each.ok]
    if len(good) < FEWEST_SETTINGS:
        why = next((f": {each.reason}" for each in estimates if not each.ok), "")
        return _failed(f"only {len(good)} settings gave a field, of {FEWEST_SETTINGS} needed{why}")
    design = np.c_[np.asarray(settings_mt)[[each.ok for each in estimates]], np.ones(len(good))]
    if np.linalg.matrix_rank(design) < 4:
        return _failed("the settings do not move all three coils independently")
    measured_mt = np.array([each.field_mt for each in good])
    covariances = np.array([each.field_covariance_mt2 for each in good])
    errors_mt = np.sqrt(np.trace(covariances, axis1=1, axis2=2) / 3)
    law, is_unique = _unfolded(design, measured_mt, errors_mt)

    operation = _naming(law, np.eye(3) if near_matrix is None else near_matrix, bias_mt)
    expected_mt = design @ law @ operation.T
    into = OPERATIONS[np.einsum("nsi,ni->ns", images_mt(measured_mt), expected_mt).argmax(axis=1)]
    fields_mt = np.einsum("nij,nj->ni", into, measured_mt)
    whitening = np.linalg.inv(np.linalg.cholesky(into @ covariances @ into.mT))
    law, covariance, kept = _least_squares(design, fields_mt, whitening)

    rng = np.random.default_rng(0)
    draws = rng.multivariate_normal(law.ravel(), covariance, _DRAWS).reshape(-1, 4, 3)
    best, drawn = _described(law), _described(draws)
    errors = {name: each.std(axis=0) for name, each in drawn.items()}
    misfit_mt = np.sqrt(np.mean((fields_mt - design @ law)[kept] ** 2))
    strengths = np.maximum(best["strengths"], 1e-12)
    swing_mt = np.linalg.norm(design[:, :3].std(axis=0) * strengths)
    allowed_mt = np.hypot(LARGEST_MISFIT * swing_mt, 2 * np.sqrt(np.mean(errors_mt**2)))
    reason = "" if is_unique else "two different matrices fit: step further, or add settings"
    if misfit_mt > allowed_mt or kept.mean() < 1 - MOST_DROPPED:
        reason = f"the field misses a linear law by {1e3 * misfit_mt:.0f} µT: it drifts, or iron "
        reason += "saturates or remembers, or a supply is at its limit"
    elif (weak := np.flatnonzero(errors["strengths"] > LARGEST_ERROR * strengths)).size:
        reason = f"the {'xyz'[weak[0]]} coil moves the field too little to be measured"
    elif abs(np.linalg.det(best["matrix"] / strengths)) < LEAST_VOLUME:
        reason = "the three coils' fields lie nearly in one plane"
    return CoilCalibration(
        ok=not reason,
        reason=reason,
        **best,
        strength_errors=errors["strengths"],
        angle_errors_deg=errors["angles_deg"],
        ambient_errors_mt=errors["ambient_mt"],
        matrix_errors=errors["matrix"],
        # A turn by θ about each axis changes the nine entries by √6 θ together.
        orientation_error_deg=float(np.degrees(np.linalg.norm(errors["orientation"]) / 6**0.5)),
        settings_mt=design[kept, :3],
        fields_mt=fields_mt[kept] @ best["orientation"].T,
    )


def _failed(reason: str) -> CoilCalibration:
    nan, matrix, none = np.full(3, np.nan), np.full((3, 3), np.nan), np.empty((0, 3))
    return CoilCalibration(False, reason, *[nan] * 6, *[matrix] * 3, np.nan, none, none)  # pyright: ignore


def _unfolded(
    design: np.ndarray, measured_mt: np.ndarray, errors_mt: np.ndarray
) -> tuple[np.ndarray, bool]:
    """The best law `(4, 3)`, and whether it is the only one, but for symmetry.

    From coils turned every way, take the images nearest the law, then the law nearest those. The
    coils are ideal ones, and those that fit the fields' sizes, which no symmetry changes.
    """
    rng = np.random.default_rng(0)
    matrices = Rotation.from_quat(rng.normal(size=(_STARTS, 4))).as_matrix()
    matrices *= rng.choice([-1, 1], (_STARTS, 1, 1))
    anchors = rng.integers(len(design), size=_STARTS)
    moves = design[None, :, :3] - design[anchors, None, :3]
    expected_mt = measured_mt[anchors, None] + moves @ matrices
    sizes_mt = np.linalg.norm(measured_mt, axis=1)

    def size_misses(law: np.ndarray) -> np.ndarray:
        return (np.linalg.norm(design @ law.reshape(4, 3), axis=1) - sizes_mt) / errors_mt

    nearest = np.argmin(np.std(np.linalg.norm(expected_mt, axis=-1) - sizes_mt, axis=1))
    start = np.linalg.lstsq(design, expected_mt[nearest])[0]
    sized = least_squares(size_misses, start.ravel(), max_nfev=50).x.reshape(4, 3)
    expected_mt = np.concatenate([expected_mt, design @ sized @ matrices])
    solver = np.linalg.pinv(design / errors_mt[:, None]) / errors_mt
    for _ in range(_ITERATIONS):
        expected_mt = design @ solver @ nearest_image_mt(measured_mt, expected_mt)
    misses = (sorted_image_mt(expected_mt) - sorted_image_mt(measured_mt)) / errors_mt[:, None]
    costs = np.sum(misses**2, axis=(1, 2))
    best_mt, least = expected_mt[np.argmin(costs)], costs.min()
    close_mt = expected_mt[costs < least + RIVAL_CHI2 * max(least / measured_mt.size, 1)]
    apart_mt = max(np.abs(images_mt(x) - best_mt[:, None]).max(axis=(0, 2)).min() for x in close_mt)
    return solver @ best_mt, bool(apart_mt < OUTLIER_SIGMAS * errors_mt.max())


def _naming(law: np.ndarray, near_matrix: ArrayLike, bias_mt: ArrayLike | None) -> np.ndarray:
    """The symmetry that names the crystal's axes as the rig already does."""
    if bias_mt is not None and lead_of_nearest(law[3], bias_mt, 0.0) > CLEAR_LEAD:
        return OPERATIONS[np.argmax(images_mt(law[3]) @ bias_mt)]
    return OPERATIONS[np.argmax(np.sum(OPERATIONS @ law[:3].T * near_matrix, axis=(1, 2)))]


def _least_squares(
    design: np.ndarray, fields_mt: np.ndarray, whitening: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The law, its covariance, and which settings are no outliers."""
    slopes = np.einsum("nk,nij->nikj", design, whitening).reshape(-1, 3, 12)
    whitened, kept = np.einsum("nij,nj->ni", whitening, fields_mt), np.ones(len(design), bool)
    while True:
        solver = np.linalg.pinv(slopes[kept].reshape(-1, 12))
        law = solver @ whitened[kept].ravel()
        squares = np.sum((whitened - slopes @ law) ** 2, axis=1) * kept
        usual = max(np.median(squares[kept]) / _MEDIAN_CHI2, 1)
        if squares.max() < OUTLIER_SIGMAS**2 * usual or kept.mean() < 1 - MOST_DROPPED:
            scatter = max(squares.sum() / (3 * kept.sum() - 12), 1)
            return law.reshape(4, 3), scatter * solver @ solver.T, kept
        kept[np.argmax(squares)] = False


def _described(laws: np.ndarray) -> dict[str, Any]:
    """What laws `(..., 4, 3)` in the crystal's frame mean in the laboratory's."""
    strengths = np.linalg.norm(laws[..., :3, :], axis=-1)
    directions = laws[..., :3, :] / np.maximum(strengths[..., None], 1e-12)
    rotation = nearest_orthonormal(directions)
    cosines = (directions @ directions.mT)[..., (1, 2, 0), (2, 0, 1)]
    in_lab = rotation @ laws.mT
    return {
        "strengths": strengths,
        "angles_deg": np.degrees(np.arccos(cosines.clip(-1, 1))),
        "ambient_mt": in_lab[..., 3],
        "matrix": in_lab[..., :3],
        "orientation": rotation,
    }
