"""The measurements that have been declared, by kind. Runs name their kind when they start."""

import importlib
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ... import plans

Streams = Mapping[str, Mapping[str, Any]]

_DECLARED: dict[str, "Declaration"] = {}


@dataclass(frozen=True)
class Declaration:
    """See `measurement`. A kind that comes only from imported files has no `plan`."""

    kind: str
    analyse: Callable[..., Any]
    view: Any = None
    model_input: Callable[..., tuple[Any, ...]] | None = None
    plan: Callable[..., Any] | None = None

    def check_changes(self, changes: Mapping[str, Any]) -> None:
        """Refuse to change any setting but the keyword-only parameters of the analysis."""
        allowed = self._parameters(inspect.Parameter.KEYWORD_ONLY)
        unknown = [key for key in changes if key not in allowed]
        if unknown and not self._parameters(inspect.Parameter.VAR_KEYWORD):
            choices = ", ".join([*allowed, "model"])
            raise ValueError(
                f"{unknown[0]} cannot be changed in a run of {self.kind}, only {choices}"
            )

    def result(
        self,
        streams: Streams,
        settings: Mapping[str, Any],
        changes: Mapping[str, Any] | None = None,
    ) -> Any:
        """The result of a run with these rows and settings, of which some may be changed."""
        passed_on = changes if changes and self._parameters(inspect.Parameter.VAR_KEYWORD) else {}
        return called_by_name(self.analyse, streams, {**settings, **(changes or {})}, passed_on)

    def _parameters(self, kind: Any) -> list[str]:
        parameters = inspect.signature(self.analyse).parameters.values()
        return [each.name for each in parameters if each.kind is kind]


def called_by_name(
    function: Callable[..., Any],
    streams: Streams,
    settings: Mapping[str, Any],
    more: Mapping[str, Any] | None = None,
) -> Any:
    """Call a function with those of a run's columns and settings that it names."""
    primary = streams.get("primary", {})
    offered = {**settings, **primary, "streams": streams, "settings": settings}
    every = inspect.signature(function).parameters
    parameters = {name: each for name, each in every.items() if each.kind is not each.VAR_KEYWORD}
    for name, parameter in parameters.items():
        if name not in offered and parameter.default is parameter.empty:
            if not primary:
                raise ValueError("the run ended before it had any data")
            known = ", ".join(offered)
            raise ValueError(f"{function.__name__} takes {name}, but the run has only {known}")
    return function(
        **{name: offered[name] for name in parameters if name in offered}, **(more or {})
    )


def register(declaration: Declaration) -> None:
    """Add a kind. A user's own replaces an earlier one of its name, as when a cell is run again."""
    is_ours = (declaration.plan or declaration.analyse).__module__.startswith(f"{plans.__name__}.")
    if not is_ours and declaration.kind in dir(plans):
        raise ValueError(f"{declaration.kind} is one of spinsky's own plans: choose another name")
    _DECLARED[declaration.kind] = declaration


def declarations() -> dict[str, Declaration]:
    """Ours, and those that the user has declared so far."""
    importlib.import_module(f"{plans.__name__}.imported")  # Kinds that have no plan.
    for name in dir(plans):
        getattr(plans, name)  # Importing a plan declares it.
    return dict(_DECLARED)
