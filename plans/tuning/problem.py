"""From the arguments of `optimise` to a checked statement of what to tune, and for what."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from bluesky.protocols import Checkable, Movable, Readable, Stageable
from bluesky.utils import root_ancestor

from ...devices.instrument import Instrument
from ...devices.nv import NvRig
from ...devices.opm import OpmRig
from ...devices.rig import Rig
from ...models.optimise.goal import Goal
from ...models.optimise.space import LabSeconds, Point, Space
from ...models.optimise.verdict import TRIAL_FIELDS
from ...models.optimise.vocs import from_vocs
from .cost import Cost, Tunables, detector_cost, function_cost
from .nv import nv_tunables
from .opm import BOUNDS, SCHEME_DEFAULTS, SCHEMES, opm_tunables


class Problem:
    """What to move and to measure, chosen from what the rig offers and a lab's own devices."""

    def __init__(self, rig: Rig | None, args: Mapping[str, Any]) -> None:
        #: Settings that are not tuned, but have to be made first.
        self.holding: Point = {}
        if args["scheme"] is None:
            offered = self._offered = _tunables_of(rig, args)
        else:
            cost, tuned, self.holding = _scheme(rig, args)
            offered = self._offered = _tunables_of(rig, {**args, "parameters": [*BOUNDS]})
            args = {**args, "cost": cost, "parameters": tuned}
        self.cost = self._cost(args["cost"])
        if vocs := getattr(args["method"], "vocs", None):
            args = _with_vocs(args, from_vocs(vocs))
            # A generator may have any name for a cost that is one number.
            self.cost = replace(self.cost, alias=next(iter(args["objectives"]), ""))
        self.movables = self._parameters(args["parameters"])
        if vocs and set(vocs.variables) != set(self.movables):
            raise ValueError(f"the generator varies {[*vocs.variables]}, not {[*self.movables]}")
        #: The rig's settings that are not tuned.
        self.others = {k: v for k, v in offered.movables.items() if k not in self.movables}
        self.space = Space(self._bounds(args["bounds"] or {}), args["allowed"], args["max_step"])
        for name, movable in self.movables.items():
            for bound in self.space.ranges[name][:2] if isinstance(movable, Checkable) else ():
                movable.check_value(bound)  # pyright: ignore[reportAttributeAccessIssue]
        self.goal = self._goal(args)
        #: The expected length of a trial.
        self.lab_seconds: LabSeconds | None = args["lab_seconds"]
        if not self.lab_seconds and (moving_s := offered.moving_s):
            self.lab_seconds = lambda here, there: moving_s(here, there) + self.cost.seconds
        used: list[Any] = [*self.movables.values(), *self.cost.stage]
        roots = [root_ancestor(each) if hasattr(each, "parent") else each for each in used]
        if rig is None and any(isinstance(each, Instrument) for each in roots):
            raise ValueError(
                "to tune or read a rig's instruments, give the rig as the first argument"
            )
        own = [each for each in roots if each not in offered.stage and isinstance(each, Stageable)]
        #: What to stage, each once.
        self.devices = [*dict.fromkeys(own), *offered.stage]

    def _cost(self, cost: Any) -> Cost:
        """One of the rig's by its name, or a lab's own detector or function."""
        if isinstance(cost, Readable):
            return detector_cost(cost)
        if callable(cost):
            return function_cost(cost)
        costs = self._offered.costs
        if (name := next(iter(costs), "") if cost is None else str(cost).lower()) not in costs:
            choices = ", ".join([*map(repr, costs), "a detector"])
            raise ValueError(f"cost must be {choices} or a function, not {cost!r}")
        return costs[name]

    def _parameters(self, parameters: Any) -> dict[str, Movable[Any]]:
        """All of the rig's, its first few, or a list of its names and any other Movables."""
        ours, chosen = self._offered.movables, {}
        if parameters is None or (isinstance(parameters, int) and 0 < parameters <= len(ours)):
            parameters = list(ours)[:parameters]
        if isinstance(parameters, int) or not parameters:
            raise ValueError(f"parameters must be a list of what to tune, not {parameters!r}")
        for each in parameters:
            named = {name: movable for name, movable in ours.items() if each in (name, movable)}
            if not named and isinstance(each, str):
                choices = ", ".join([*map(repr, ours), "any Movable"])
                raise ValueError(f"cannot tune {each!r}: the choices are {choices}")
            chosen |= named or {each.name: each}
        if len(chosen) < len(parameters) or set(chosen) & set(TRIAL_FIELDS):
            raise ValueError(f"parameters need different names, other than {TRIAL_FIELDS}")
        return chosen

    def _bounds(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Those given, or else the rig's."""
        names, known = list(self.movables), {**self._offered.bounds, **given}
        if unknown := set(given) - set(names):
            raise ValueError(f"bounds name {unknown}, but the parameters are {names}")
        if missing := set(names) - set(known):
            raise ValueError(f"bounds must give (low, high) for {missing}")
        return {name: known[name] for name in names}

    def _goal(self, args: Mapping[str, Any]) -> Goal:
        cost, maximise = self.cost, args["maximise"]
        wanted = args["constraints"], args["objectives"]
        goal = Goal(cost.maximise if maximise is None else maximise, *wanted)
        if maximise not in (None, goal.maximise):
            raise ValueError(f"maximise={maximise} contradicts the objectives {args['objectives']}")
        for name in set(goal.names) - {"cost"}:
            if name in TRIAL_FIELDS or {*name} & {*"./"}:
                raise ValueError(f"a measured quantity cannot be called {name!r}")
        known = {"cost", cost.name, cost.alias, *cost.extras}
        if cost.extras and (unknown := set(goal.names) - known):
            raise ValueError(
                f"the rig's cost measures {cost.name} and {cost.extras}, not {unknown}"
            )
        return goal


def _scheme(rig: Rig | None, args: Mapping[str, Any]) -> tuple[str, list[str], Point]:
    """Its cost, what it tunes and what it holds."""
    if not (isinstance(rig, OpmRig) and args["scheme"] in SCHEMES):
        raise ValueError(f"scheme is 1, 2, 3 or 4, and for the OPM; not {args['scheme']!r}")
    if given := [name for name in ("cost", "parameters", "objectives") if args[name] is not None]:
        raise ValueError(f"a scheme sets {given[0]} itself")
    (cost, count), names = SCHEMES[args["scheme"]], ["temperature_c", *BOUNDS]
    return cost, names[:count], {name: SCHEME_DEFAULTS[name] for name in names[count:]}


def _tunables_of(rig: Rig | None, args: Mapping[str, Any]) -> Tunables:
    if isinstance(rig, OpmRig):
        return opm_tunables(rig, args["duration_s"], args["parameters"], args["band_hz"])
    for name in ("duration_s", "band_hz"):
        if args[name] is not None:
            raise ValueError(f"{name} is that of the OPM's noise record, and for it alone")
    return nv_tunables(rig) if isinstance(rig, NvRig) else Tunables()


def _with_vocs(args: Mapping[str, Any], stated: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments, with what a generator states in the place of those not given."""
    if args["objectives"] is not None:
        raise ValueError("the generator's VOCS states the objectives itself")
    bounds = stated["bounds"]
    return {
        **args,
        "parameters": list(bounds) if args["parameters"] is None else args["parameters"],
        "bounds": bounds | (args["bounds"] or {}),
        "objectives": stated["objectives"],
        "constraints": stated["constraints"] | (args["constraints"] or {}),
    }
