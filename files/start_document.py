"""What a run's start document holds: the user's notes, and our record of how it was measured."""

from collections.abc import Mapping
from typing import Any

#: Holds a measurement's kind and settings. No note can replace it.
MEASUREMENT_KEY = "spinsky"
#: Under this key a corrected run lists what its notes said before.
HISTORY_KEY = "corrected_notes"
#: What Bluesky and the lab record of how a run was measured.
NOT_NOTES = {
    *("uid", "time", "scan_id", "versions", "hints", "detectors", "motors"),
    *("num_points", "num_intervals", "plan_name", "plan_type", "plan_args", "plan_pattern"),
    *("plan_pattern_args", "plan_pattern_module", "rig", "rig_settings", "simulated"),
    *(MEASUREMENT_KEY, HISTORY_KEY),
}


def measurement_of(start: Mapping[str, Any]) -> dict[str, Any]:
    """Its `kind`, `settings`, and what its steps call `primary`; empty in others' runs."""
    return {"kind": "", "settings": {}, "primary": "primary"} | _dict(start.get(MEASUREMENT_KEY))


def notes_of(start: Mapping[str, Any]) -> dict[str, Any]:
    """What was noted with a run, such as `sample`."""
    settings = measurement_of(start)["settings"]
    return {k: v for k, v in start.items() if k not in NOT_NOTES and k not in settings}


def choices_of(start: Mapping[str, Any]) -> dict[str, Any]:
    """The notes that are single values, and the plan's arguments."""
    settings = measurement_of(start)["settings"]
    notes = {k: v for k, v in notes_of(start).items() if isinstance(v, str | int | float)}
    # Where an argument was left to the rig, the settings say what the rig made of it.
    arguments = _dict(start.get("plan_args")).items()
    return notes | {key: settings.get(key) if value is None else value for key, value in arguments}


def check_no_note_is_reserved(notes: Mapping[str, Any]) -> None:
    """Refuse a note that would replace the run's settings."""
    if MEASUREMENT_KEY in notes:
        raise ValueError(f"{MEASUREMENT_KEY!r} holds the run's settings, and cannot name a note")


def _dict(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
