"""Currents, magnets and dipoles from maps, with Magpylib as the truth, and on other labs' maps."""

import argparse
import os
import sys
import time
import tracemalloc
from collections import defaultdict
from pathlib import Path

import numpy as np
from scipy import ndimage

from spinsky.models import continue_upward, current_density, fit_dipole, magnetisation, vector_field

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.magnets import View, bend, dipoles, flakes, strip
from support.real_maps import cri3, cri3_step, niobium_wire, relative_error

# No constant was chosen with this seed's scenes.
SEED = 70419
DIAGONAL = np.ones(3) / np.sqrt(3)


def show(name, measured, target="-"):
    print(f"{name:50}{measured:>40}   target {target}", flush=True)


def spread(values, form=".3f"):
    return f"median {np.median(values):{form}}, worst {np.max(values):{form}}"


def noisy(rng, field_ut, share=1 / 72):
    return field_ut + share * np.abs(field_ut).max() * rng.normal(size=field_ut.shape)


def along(axis, field_ut):
    return field_ut if axis is None else np.tensordot(axis, field_ut, 1)


def nv_axis(rng):
    azimuth = rng.uniform(0, 2 * np.pi)
    return np.array([2**0.5 * np.cos(azimuth), 2**0.5 * np.sin(azimuth), 1]) / 3**0.5


def random_strip(rng, view, profile, widths=(2, 5)):
    """Its field and current, and a cut across it that starts and ends well clear of it."""
    side_um, heading = view.pixel_um * min(view.shape), rng.uniform(0, 360)
    corner_um, width_um = (
        side_um * rng.uniform(0.4, 0.6, 2),
        view.standoff_um * rng.uniform(*widths),
    )
    path = bend(corner_um, width_um * rng.uniform(1.5, 2.5), heading, rng.uniform(20, 100), 5)
    left = np.array([-np.sin(np.radians(heading)), np.cos(np.radians(heading))]) * side_um
    middle_um = corner_um - 0.1 * left[::-1] * (1, -1)
    cut_um = middle_um + 0.25 * left, middle_um - 0.25 * left
    return *strip(view, path, width_um, 1.0, profile), cut_um[::-1]


def random_flakes(rng, view, direction=(0, 0, 1)):
    side_um = view.pixel_um * min(view.shape)
    low, high = (0.2, 0.2, 0.1, 0.1, 0, 0.4), (0.8, 0.8, 0.4, 0.4, 1, 1)
    scales = [[*[side_um] * 4, 180, 30 * sign] for sign in (1, 1, -1)]
    return flakes(view, rng.uniform(low, high, (3, 6)) * scales, direction)


def tuned_filter(field_ut, view, axis, truth):
    """The error of qdmpy's method: edge padding and a Hann window, at the best of 15 cut-offs."""
    padded = np.pad(field_ut, [(n, n) for n in view.shape], mode="edge")
    ky, kx = (2 * np.pi * np.fft.fftfreq(n, view.pixel_um) for n in padded.shape)
    ky, k = ky[:, None], np.hypot(ky[:, None], kx) + 1e-12
    gain = 0.2 * np.pi * np.exp(-k * view.standoff_um)
    stream = np.fft.fft2(padded) / gain / (k * axis[2] - 1j * (kx * axis[0] + ky * axis[1]))
    errors, inner = [], np.s_[:, view.shape[0] : -view.shape[0], view.shape[1] : -view.shape[1]]
    for cut in 2 * np.pi / view.standoff_um / np.geomspace(1, 5, 15):
        kept = stream * np.where(k < cut, np.cos(np.pi / 2 * k / cut) ** 2, 0)
        j = np.fft.ifft2([1j * ky * kept, -1j * kx * kept]).real[inner]
        errors.append(relative_error(j - np.median(j, axis=(1, 2), keepdims=True), truth))
    return min(errors)


def currents(rng):
    view = View((256, 256), 0.4, 2.0)
    for profile in ("flat", "parabolic"):
        field_ut, j = strip(view, bend((50, 40), 12), 5.0, 1.0, profile)
        ours = [
            relative_error(current_density(noisy(rng, along(a, field_ut)), 0.4, 2, a).j_a_per_m, j)
            for a in (None, DIAGONAL)
        ]
        peer = tuned_filter(noisy(rng, along(DIAGONAL, field_ut)), view, DIAGONAL, j)
        told = "{:.3f}, {:.3f}; filter {:.3f}".format(*ours, peer)
        show(f"bent strip, {profile}: vector, projection", told)
    rows = defaultdict(list)
    for profile in ["flat"] * 12 + ["parabolic", "cosine"] * 4:
        view = View((160, 176), rng.uniform(0.4, 0.7), rng.uniform(1.5, 2.5))
        field_ut, j, cut_um = random_strip(rng, view, profile)
        for name, axis in (("vector", None), ("projection", nv_axis(rng))):
            seen_ut = noisy(rng, along(axis, field_ut))
            found = current_density(seen_ut, *view[1:], axis)
            error = relative_error(found.j_a_per_m, j)
            rows[f"{'sharp' if profile == 'flat' else 'smooth'} strips, {name}"].append(error)
            rows[f"current through a cut, {name}"].append(abs(found.current_ma(*cut_um) - 1))
            rows["not ok"].append(not found.ok)
            if axis is not None and profile != "flat":
                rows["smooth, over the tuned filter"].append(
                    error / tuned_filter(seen_ut, view, axis, j)
                )
    show("strips that are not ok", f"{sum(rows['not ok'])} of {len(rows.pop('not ok'))}")
    targets = {"sharp strips, vector": 0.13, "sharp strips, projection": 0.16}
    for name, values in sorted(rows.items()):
        target = 0.03 if "cut" in name else 1 if "filter" in name else targets.get(name, "-")
        show(f"{name} ({len(values)})", spread(values), target)


def magnets(rng):
    view = View((128, 144), 0.05, 0.08)
    for name, direction in (("upright", (0, 0, 1)), ("flat", (0.6, 0.8, 0))):
        errors, ok = [], 0
        for _ in range(8):
            (field_ut, moment), axis = random_flakes(rng, view, direction), nv_axis(rng)
            found = magnetisation(noisy(rng, along(axis, field_ut)), *view[1:], axis, direction)
            errors.append(relative_error(found.mub_per_nm2, moment))
            ok += found.ok
        show(f"{name} flakes, one projection ({ok} of 8 ok)", spread(errors))


def verdicts(rng):
    view, rows = View((96, 112), 0.6, 2.0), defaultdict(list)
    y, x = np.mgrid[:96, :112] / 100
    for _ in range(8):
        (field_ut, j, cut_um), axis = random_strip(rng, view, "flat", (2, 3.5)), nv_axis(rng)
        seen_ut, peak_ut = noisy(rng, along(axis, field_ut)), np.abs(field_ut).max()
        noise = rng.normal(size=view.shape)
        cases = {f"stand-off × {n}": (seen_ut, 2 * n, axis) for n in (0.5, 1.5, 2)} | {
            "offset and slopes": (seen_ut + peak_ut * (9 + x - y), 2, axis),
            "curved background": (seen_ut + peak_ut * (x * x - y * y) / 2, 2, axis),
            "40 % missing": (np.where(rng.random(x.shape) < 0.4, np.nan, seen_ut), 2, axis),
            "1 % hot": (np.where(rng.random(x.shape) < 0.01, 30 * peak_ut, seen_ut), 2, axis),
            "row offsets": (seen_ut + 0.1 * peak_ut * noise[:, :1], 2, axis),
            "row offsets alone": (noise + noise.T[0, :, None], 2, axis),
            "vector upside down": (noisy(rng, field_ut)[:, ::-1], 2, None),
            "axis left out": (seen_ut, 2, None),
            "axis turned by 90°": (seen_ut, 2, np.cross((0, 0, 1), axis) + axis * (0, 0, 1)),
            "white noise": (noise, 2, axis),
            "filtered noise": (ndimage.gaussian_filter(noise, rng.uniform(1, 4)), 2, axis),
        }
        for name, (values_ut, *known) in cases.items():
            found = current_density(values_ut, 0.6, *known)
            total = abs(found.current_ma(*cut_um) - 1)
            sharp = found.sharp_standoff_um / view.standoff_um
            rows[name].append((found.ok, relative_error(found.j_a_per_m, j), total, sharp))
    for name, each in rows.items():
        ok, errors, totals, sharp = np.transpose(each)
        told = f"{ok.sum():.0f} of 8 ok; error {np.median(errors):.2f}, cut {np.median(totals):.2f}"
        show(name, f"{told}; depth {sharp.min():.2f} to {sharp.max():.2f}")


def point_dipoles(rng):
    view = View((96, 128), 1.0, 0.0)
    y, x = np.mgrid[:96, :128] / 100
    for name, count in {"white noise": 100, "filtered noise": 40, "noisy rows": 40}.items():
        sizes, angles, pulls = [], [], []
        for index in range(count):
            place, moment = rng.uniform((25, 25, -15), (100, 70, -4)), 1e-14 * rng.normal(size=3)
            axis = (None, (0, 0, 1), nv_axis(rng))[index % 3]
            field_ut = along(axis, dipoles(view, [place], [moment]))
            noise = rng.normal(size=field_ut.shape)
            if name == "filtered noise":
                noise = 3 * ndimage.gaussian_filter(noise, 2, axes=(-2, -1))
            noise = noise + (name == "noisy rows") * noise[..., :1]
            found = fit_dipole(
                field_ut + np.abs(field_ut).max() * (noise / 72 + 3 + x - y), 1, axis
            )
            if found.ok:
                ours, size = np.linalg.norm([found.moment_a_m2, moment], axis=1)
                sizes.append(100 * abs(ours / size - 1))
                angles.append(np.degrees(np.arccos(found.moment_a_m2 @ moment / ours / size)))
                pulls.append((found.moment_a_m2 - moment) / found.moment_errors_a_m2)
        show(f"{name}: size, % ({len(sizes)} of {count} ok)", spread(sizes, ".2f"), 2)
        show(f"{name}: direction, degrees", spread(angles, ".2f"), 2)
        show(f"{name}: misses over errors, RMS", f"{np.std(pulls):.2f}", 1)
    view, errors, pulls = View((256, 256), 1.0, 0.0), [], []
    for _ in range(5):
        places, moments = (
            rng.uniform((10, 10, -9), (246, 246, -5), (20, 3)),
            rng.normal(size=(20, 3)),
        )
        field_ut = dipoles(view, places, 1e-14 * moments)[2] + 0.05 * rng.normal(size=view.shape)
        for each in filter(lambda each: each.ok, fit_dipole(field_ut, 1).dipoles):
            moment = 1e-14 * moments[np.linalg.norm(places - each.position_um, axis=1).argmin()]
            errors.append(100 * relative_error(each.moment_a_m2, moment))
            pulls.append(np.abs((each.moment_a_m2 - moment) / each.moment_errors_a_m2).max())
    show(f"five maps of 20: error, % ({len(errors)} ok)", spread(errors, ".2f"))
    show("of those, beyond four times their errors", f"{np.sum(np.array(pulls) > 4)}")


def transforms(rng):
    view, rows = View((96, 112), 0.6, 2.0), defaultdict(list)
    for name, scene in [("flakes", random_flakes), ("strips", lambda *a: random_strip(*a, "flat"))]:
        for _ in range(8):
            field_ut, axis = scene(rng, view)[0], nv_axis(rng)
            found = vector_field(noisy(rng, along(axis, field_ut), 0.003), 0.6, axis)
            rows[f"vector from a projection, {name}"].append((found, field_ut))
    for _ in range(8):
        rectangle = rng.uniform((15, 15, 8, 8, 0, 10), (50, 45, 40, 40, 180, 30), (1, 6))
        near, far = (flakes(view._replace(standoff_um=z), rectangle)[0][2] for z in (2, 5))
        rows["3 µm upward, flakes"].append((continue_upward(noisy(rng, near), 0.6, 3), far))
    for name, each in rows.items():
        errors = [relative_error(found.field_ut, truth) for found, truth in each if found.ok]
        show(f"{name} ({len(errors)} of 8 ok)", spread(errors))


def real(_):
    if not (folder := os.environ.get("SPINSKY_DATA")):
        show("other labs' maps", "set SPINSKY_DATA")
        return
    found, ours, authors = cri3_step(Path(folder))
    show(f"CrI₃ step, µB/nm² (ok: {found.ok})", f"{ours:.2f}; the authors' {authors:.2f}", "10 %")
    found, authors = cri3(Path(folder), "domains")
    ours, authors = (
        (ndimage.gaussian_filter(each, 1.5) - ndimage.gaussian_filter(each, 6)).ravel()
        for each in (found.mub_per_nm2, authors)
    )
    slope = ours @ authors / (authors @ authors)
    told = f"slope {slope:.2f}, r {np.corrcoef(ours, authors)[0, 1]:.3f}"
    show(f"CrI₃ domains, band-passed (ok: {found.ok})", told)
    for components in ("xyz", "z"):
        found, currents_ma = niobium_wire(Path(folder), components)
        told = f"{currents_ma.min():.2f} to {currents_ma.max():.2f} mA"
        show(f"Nb wire from B{components}, each column (ok: {found.ok})", told, "5 %")


def speed(rng):
    for side, target in ((256, "2 s"), (1024, "30 s, 2 GB")):
        y, x = 0.4 * (np.mgrid[:side, :side] - side / 2)
        edges = (0.6 * x + 0.8 * y + 2j) + np.reshape([-side / 20, side / 20], (2, 1, 1))
        flat = np.log(edges[1] / edges[0])  # The field of a straight strip, as a complex number.
        field_ut = noisy(rng, np.array([0.6 * flat.imag, 0.8 * flat.imag, flat.real]))
        places = rng.uniform((0, 0, -5), (0.4 * side, 0.4 * side, -2), (side // 32, 3))
        grains_ut = dipoles(View((side, side), 0.4, 0), places, [(0, 0, 1e-14)] * len(places))[2]
        for name, analyse, arguments in [
            ("current, vector", current_density, (field_ut, 0.4, 2)),
            ("current, Bz", current_density, (field_ut[2], 0.4, 2)),
            ("magnetisation, Bz", magnetisation, (field_ut[2], 0.4, 2)),
            (f"{len(places)} dipoles, Bz", fit_dipole, (noisy(rng, grains_ut, 0.003), 0.4)),
        ]:
            tracemalloc.start()
            start_s = time.process_time()
            ok = analyse(*arguments).ok
            peak_mb = tracemalloc.get_traced_memory()[1] / 1e6
            told = f"{time.process_time() - start_s:.2f} s, {peak_mb:.0f} MB"
            tracemalloc.stop()
            show(f"{side}², {name} (ok: {ok})", told, target)


if __name__ == "__main__":
    sections = [currents, magnets, verdicts, point_dipoles, transforms, real, speed]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=", ".join(each.__name__ for each in sections))
    parser.add_argument("--seed", type=int, default=SEED)
    asked = parser.parse_args()
    for section in sections:
        if section.__name__ in asked.names or not asked.names:
            section(np.random.default_rng(asked.seed))
