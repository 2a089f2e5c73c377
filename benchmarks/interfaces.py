"""The time and memory of each feature as a function, a plan and a command. All simulated.

Name parts to run only those: startup, features, or words that features' labels begin with.
"""

import multiprocessing
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path

from features import COMMANDS, IN_PYTHON, OF_ONE_SIZE, Place

# Linux gives a child its parent's peak memory, so each command has a small parent of its own.
PARENT = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def quietly(call, *arguments):
    with redirect_stdout(StringIO()), redirect_stderr(StringIO()):
        return call(*arguments)


def cpu_s():
    return sum(os.times()[2:4]) + time.process_time()


def timed(call):
    """Wall time, CPU time, and what the call gave."""
    start_s, start_cpu_s = time.perf_counter(), cpu_s()
    result = quietly(call)
    return time.perf_counter() - start_s, cpu_s() - start_cpu_s, result


def command(folder, *arguments, **variables):
    """A call that runs `spinsky`, and gives its peak memory in kB."""
    line = [sys.executable, "-c", PARENT, Path(sys.executable).with_name("spinsky"), *arguments]
    environment = os.environ | {"SPINSKY_ARCHIVE": str(folder / "archive"), **variables}
    options = {"cwd": folder, "env": environment | {"MPLBACKEND": "Agg"}, "input": b""}
    return lambda: int(subprocess.check_output(list(map(str, line)), **options))


def startup(folder):
    for label, arguments, target_s in (("--help", ["--help"], 0.3), ("prompt, and exit", [], 4)):
        median_s = statistics.median(timed(command(folder, *arguments))[0] for _ in range(5))
        print(f"spinsky {label}: {median_s:.2f} s (target {target_s} s)")
    for label, target_s in (("with nothing compiled", 180), ("warm", 60)):
        taken_s = timed(command(folder, "demo", NUMBA_CACHE_DIR=str(folder / "numba")))[0]
        print(f"spinsky demo, {label}: {taken_s:.0f} s (target {target_s} s)")


def time_feature(label, folder):
    """Print a row: the first call, another, and one of ten times the size."""
    place, times, peaks_kb, refusals = Place(folder), [], [], set()
    sizes = [1, 10] if label in COMMANDS else [1, 1] if label in OF_ONE_SIZE else [1, 1, 10]
    for size in sizes:
        call = quietly((COMMANDS | IN_PYTHON)[label], place, size)
        *seconds, result = timed(command(folder, *call) if label in COMMANDS else call)
        times.append(seconds)
        own_kb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        peaks_kb.append(result if label in COMMANDS else own_kb)
        if getattr(result, "ok", True) is False:
            refusals.add(result.reason)
    cells = [f"{float(f'{wall_s:.2g}'):g} ({float(f'{used_s:.2g}'):g})" for wall_s, used_s in times]
    cells = [cells[0], "", cells[1]] if label in COMMANDS else [*cells, ""][:3]
    memory = ", ".join(f"{each / 1024:.0f}" for each in (peaks_kb[0], peaks_kb[-1]))
    print(f"| {label} | {' | '.join(cells)} | {memory} |", *refusals, flush=True)


def main():
    wanted = sys.argv[1:] or ["startup", "features"]
    if "startup" in wanted:
        with tempfile.TemporaryDirectory() as folder:
            startup(Path(folder))
    if wanted == ["startup"]:
        return
    print("| Seconds (CPU) | First call | Again | Ten times the size | Peak MB at each size |")
    print("|---|---|---|---|---|", flush=True)
    for label in (*IN_PYTHON, *COMMANDS):
        if "features" in wanted or label.startswith(tuple(wanted)):
            with tempfile.TemporaryDirectory() as folder:
                fresh = multiprocessing.get_context("spawn")
                process = fresh.Process(target=time_feature, args=(label, Path(folder)))
                process.start()
                process.join()


if __name__ == "__main__":
    main()
