"""Imports between the folders run in one direction."""

import ast
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MAY_IMPORT = {
    "models": set(),
    "files": {"models"},
    "devices": {"models"},
    "archive": {"files", "models"},
    "plans": {"models", "files", "devices"},
    "callbacks": {"models", "files", "archive", "plans"},
}
KEPT_OUT = {"models": {"bluesky", "ophyd"}}


def imports_of(folder):
    for path in (ROOT / folder).rglob("*.py"):
        package = ".".join(["spinsky", *path.relative_to(ROOT).parent.parts])
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((path, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                module = resolve_name("." * node.level + (node.module or ""), package)
                yield from ((path, f"{module}.{alias.name}") for alias in node.names)


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_each_folder_imports_only_those_beneath_it(folder):
    for path, module in imports_of(folder):
        library, *inner = module.split(".")
        assert library not in KEPT_OUT.get(folder, ()), path
        assert folder == "archive" or "tiled" not in library, path
        if library == "spinsky":
            assert inner[0] in {folder, *MAY_IMPORT[folder]}, (path, module)
            assert inner[1:2] != ["sim"] or {"sim", "catalogue"} & set(path.parts), (path, module)


def test_the_models_refuse_their_bare_name():
    attempt = subprocess.run([sys.executable, "-c", "import models"], cwd=ROOT, capture_output=True)
    assert b"import this package as spinsky.models" in attempt.stderr
