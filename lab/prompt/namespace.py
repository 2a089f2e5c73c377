"""The names that an IPython session or the queue server's worker starts with."""

import inspect
import os
import textwrap
from collections.abc import Callable, Iterable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
import wrapt
from bluesky import plan_stubs as bps
from bluesky import plans as bp

from ... import callbacks, models
from ...models.nv import Calibration, FieldRange
from ...plans.declaring.declarations import declarations
from ..session import Lab, open_lab
from .describing import teach_the_shell

_BANNER = """\
spinsky: {rigs}
Archive: {archive}
Plans:   {plans}
Try      {example}
         db[-1].table(); db(sample="D7"); replay(db[-1])
Help     help({name}) explains a plan, and help(lab) what you can do with runs
Ctrl-C twice pauses a plan; then RE.resume(), RE.stop() or RE.abort()."""


def lab_from_environment() -> Lab:
    """Open the lab that SPINSKY_RIG, SPINSKY_ARCHIVE and SPINSKY_PLOTS describe."""
    return open_lab(
        rig=os.environ.get("SPINSKY_RIG") or None,
        plots=os.environ.get("SPINSKY_PLOTS") != "0",
    )


def names_for(lab: Lab) -> dict[str, Any]:
    """The engine, the archive, the rigs and devices, our plans and Bluesky's everyday ones."""
    names = {
        "lab": lab,
        "RE": lab.RE,
        # Opened on first use, so that the prompt does not wait for Tiled.
        "db": wrapt.LazyObjectProxy(partial(getattr, lab, "db"), interface=Callable),
        "runs": wrapt.LazyObjectProxy(partial(getattr, lab, "runs"), interface=Iterable),
        "replay": lab.replay,
        "overlay": lab.overlay,
        "optima": lab.optima,
        "compare_optima": lab.compare_optima,
        "report": lab.report,
        "reanalyse": lab.reanalyse,
        "callbacks": callbacks,
        "models": models,
        "Calibration": Calibration,
        "FieldRange": FieldRange,
        **lab.rigs,
        **_plans(),
        **{plan.__name__: plan for plan in (bp.count, bp.scan, bp.grid_scan, bps.mv)},
    }
    if taken := sorted(names.keys() & lab.devices.keys()):
        raise ValueError(f"devices.{taken[0]}: the prompt needs that name, so choose another")
    return names | lab.devices


def greet(lab: Lab, shell: Any) -> None:
    """Print the banner, and add `spinsky`, `np` and `plt`, which the queue has no use for."""
    teach_the_shell()  # The lab may be older than the shell.
    shell.push(
        {
            "spinsky": import_module("spinsky"),
            "np": np,
            "plt": wrapt.LazyObjectProxy(partial(import_module, "matplotlib.pyplot")),
        }
    )
    kind = "simulated" if lab.RE.md["simulated"] else "connected"
    absent = {"nv", "opm"} - lab.rigs.keys()
    suited = [name for name, plan in _plans().items() if _first_parameter(plan) not in absent]
    plan = "raster_odmr(nv, points=60)" if "nv" in lab.rigs else "characterise(opm)"
    plan = plan if lab.rigs else "count([detector])"
    print(
        _BANNER.format(
            rigs=", ".join(
                [f"{' and '.join(lab.rigs) or 'your own devices'} ({kind})", *lab.devices]
            ),
            archive=lab.archive.folder,
            plans=textwrap.fill(", ".join(sorted(suited)), 90).replace("\n", "\n" + 9 * " "),
            name=plan.partition("(")[0],
            example=f'RE({plan}, sample="D7")',
        )
    )


def _first_parameter(plan: Callable[..., Any]) -> str:
    return next(iter(inspect.signature(plan).parameters))


def _plans() -> dict[str, Any]:
    """Ours, and the measurements that the rig file names."""
    return {kind: each.plan for kind, each in declarations().items() if each.plan}
