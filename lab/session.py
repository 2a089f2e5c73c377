"""`open_lab`: the engine, the archive, the rigs and the display, joined up."""

import os
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np

from ..archive import Archive
from ..archive.archive import RunReference, Runs
from ..archive.reading.replay import Callback
from ..devices.bench import Bench
from ..devices.extras import connect_extras
from ..devices.nv import NvRig
from ..devices.rig import Rig
from ..devices.sim.stand_ins import standing_in
from ..models.formatting import Result
from ..models.nv import Calibration
from ..models.nv.sweeps import analyse_raster, average_points
from ..plans.opm.detectors import OpmWithDetectors
from ..plans.stubs.runs import software_versions
from .benches import guard_outputs, open_stations
from .earlier_runs import serve_earlier_runs
from .engine import LabEngine
from .exiting import Shutdown
from .guard import Guard
from .prompt.describing import teach_the_shell
from .prompt.display import Display, each_run
from .reanalysis import reanalyse
from .results import results_table
from .rig_file import RigFile, read_rig_file
from .trials import optima

if TYPE_CHECKING:
    from bluesky_tiled_plugins import CatalogOfBlueskyRuns
    from matplotlib.axes import Axes
    from pandas import DataFrame

    from ..callbacks import OptimaPlot, Overlay
    from ..models.nv.cube import CubeMaps

PathLike = str | os.PathLike[str]
AnyRig = TypeVar("AnyRig", bound=Rig)


class Lab:
    """An open lab. Close it, or use it in a `with` statement, to turn off what it turned on.

    Parameters
    ----------
    rig_file
        The rig file, as read. `open_lab` does that for you.
    archive, plots, seed
        As for `open_lab`.

    Attributes
    ----------
    RE
        The RunEngine, which runs plans and archives them.
    archive
        The `Archive` of runs.
    """

    def __init__(
        self, rig_file: RigFile, archive: PathLike | None, plots: bool, seed: int | None
    ) -> None:
        rig_file.declare_measurements()
        # Things are undone in the opposite order, also when opening fails half-way.
        with ExitStack() as stack:
            folder = archive or os.environ.get("SPINSKY_ARCHIVE") or rig_file.archive.folder
            self.archive = stack.enter_context(Archive(folder, remote=rig_file.archive.remote))
            self.display = stack.enter_context(closing(Display(self.archive, plots)))
            self.RE = stack.enter_context(
                closing(LabEngine(self.archive, self.display.during_task))
            )
            simulated = rig_file.simulation is not None
            guard = None if simulated else stack.enter_context(closing(Guard("instruments")))
            stations = stack.enter_context(open_stations(rig_file, seed))
            #: The rigs that the rig file describes, by name.
            self.rigs: dict[str, Rig] = {}
            for name, station in stations.items():
                kind = {"nv": NvRig, "opm": OpmWithDetectors}[name]
                self.rigs[name] = kind(station.settings, station.bench)
                stack.callback(self.rigs[name].shut_down)
                for couple in station.bench.couplings:
                    couple(self.rigs[name])
            if guard:
                guard_outputs(guard, self.rigs, stations)
            #: The further devices that the rig file names.
            self.devices = self._connect_devices(rig_file, stack)
            outputs = [each for rig in self.rigs.values() for each in rig.instruments]
            self._shutdown = Shutdown(outputs, self.RE, stack.pop_all())

        #: The simulated physics behind each rig, to compare results with. Empty on hardware.
        self.truth = {name: each.truth for name, each in stations.items() if each.truth}
        if "nv" in self.rigs:
            self.nv.assets_folder = self.archive.assets_folder
            self.RE.hazards += filter(None, (self.nv.pulses, self.nv.source))
        if "opm" in self.rigs:
            self.RE.hazards.append(self.opm.sensor)
            self.RE.preprocessors.insert(0, self.opm.storing_rows)
        described = {*self.rigs, "devices"} if self.devices else set(self.rigs)
        self.RE.md.update(
            simulated=simulated,
            versions=self.RE.md["versions"] | software_versions(),
            rig_settings=rig_file.model_dump(mode="json", include=described),
        )
        serve_earlier_runs(self.RE, self.archive)
        self.RE.subscribe(self.display)
        teach_the_shell()

    @property
    def nv(self) -> NvRig:
        """The NV rig."""
        return self._rig("nv", NvRig)

    @property
    def opm(self) -> OpmWithDetectors:
        """The optically pumped magnetometer."""
        return self._rig("opm", OpmWithDetectors)

    @property
    def db(self) -> Any:
        """The archive through databroker: `db[-1].table()`, `db(sample="D7")`."""
        return self.archive.db

    @property
    def runs(self) -> "CatalogOfBlueskyRuns":
        """The archive through Tiled: `runs[-1]["primary"].read()`."""
        return self.archive.runs

    def results(self, *runs: Runs, **search: object) -> "DataFrame":
        """Results across runs: `lab.results(plan="raster_odmr", magnitude_mt={"$gt": 4})`.

        Parameters
        ----------
        runs
            Runs, lists of runs or search results; by default the whole archive.
        search
            As for `Archive.select`: `since`, `until`, `text`, and any column of the table.

        Returns
        -------
        pandas.DataFrame
            A row for each run, with its `scan_id`, `plan`, `sample` and other notes, the plan's
            arguments, and the result's numbers. An answer that is not ok is NaN.
        """
        return results_table(self.archive, runs, search)

    def replay(self, run: RunReference, *callbacks: Callback, pace: float | None = None) -> None:
        """Feed an archived run to callbacks, or with none given, draw its own plots.

        Parameters
        ----------
        run
            A scan id, a negative index, a uid or its beginning, or a run from a search.
        callbacks
            Functions of `(name, doc)`, such as plots and tables.
        pace
            How many times faster than it was measured to play it; by default at once.
        """
        self.display.replay(run, *callbacks, pace=pace)

    def overlay(self, *runs: Runs, ax: "Axes | None" = None) -> "Overlay":
        """Draw the main curves of runs, or of search results, on one pair of axes.

        Parameters
        ----------
        runs
            Runs, lists of runs or search results.
        ax
            The axes to draw on; by default those of a new figure.

        Returns
        -------
        Overlay
            The view, with its `figure`.
        """
        return self.display.overlay(*runs, ax=ax)

    def optima(self, *runs: Runs) -> "DataFrame":
        """List what optimisations found.

        Parameters
        ----------
        runs
            Runs, lists of runs or search results. By default all the optimisations.

        Returns
        -------
        pandas.DataFrame
            A row for each optimisation.
        """
        return optima(self.archive, runs)

    def compare_optima(self, *runs: Runs) -> "OptimaPlot":
        """Draw the progress of optimisations, and the OPM's noise and line at each optimum.

        Parameters
        ----------
        runs
            Runs, lists of runs or search results.

        Returns
        -------
        OptimaPlot
            The view, with its `figure`.
        """
        return self.display.compare_optima(*runs)

    def report(self, run: RunReference, path: PathLike | None = None) -> Path:
        """Write a run's report, which is one self-contained HTML page.

        Parameters
        ----------
        run
            A scan id, a negative index, a uid or its beginning, or a run from a search.
        path
            The file to write; by default one named after the run, in the working folder.

        Returns
        -------
        pathlib.Path
            Where it was written.
        """
        return self.display.report(run, path)

    def reanalyse(self, runs: Runs, **changes: Any) -> Result | dict[str, Result]:
        """Compute results again from the raw data, and store each beside its run.

        With no changes, the numbers are those that the plan gave.

        Parameters
        ----------
        runs
            A run, a list of runs or a search result.
        changes
            What to analyse with, such as `calibration`, `network` or `band_hz`; or `model`, a
            function to use in place of the analysis. `name` names what is stored.

        Returns
        -------
        Result or dict
            One run's result, or for several a dict of them by uid. Runs that do not suit are named
            in a warning and left out.
        """
        return reanalyse(self.archive, runs, **changes)

    def correct_notes(self, run: RunReference, /, **notes: object) -> None:
        """Correct what was noted with a run: `lab.correct_notes(12, sample="D7")`.

        Parameters
        ----------
        run
            A scan id, a negative index, a uid or a run.
        notes
            The new values; None removes a note. What they said before is kept.
        """
        self.archive.correct_notes(run, **notes)

    def spectrum(self, run: RunReference) -> tuple[np.ndarray, np.ndarray]:
        """Read the averaged spectrum of an ODMR run.

        Parameters
        ----------
        run
            A scan id, a negative index, a uid or its beginning, or a run from a search.

        Returns
        -------
        tuple of numpy.ndarray
            The frequencies in MHz, rising, and the mean signal at each.
        """
        return average_points(*self._odmr_columns(run)[:2])

    def calibrate(self, *runs: Runs) -> Calibration:
        """Learn a calibration from full sweeps at different fields.

        Parameters
        ----------
        runs
            Runs, lists of runs or search results.

        Returns
        -------
        Calibration
            For `nv.calibration`, or for a plan's `calibration`.
        """
        from ..models.nv.learning import calibration_from

        if not (found := each_run(runs)):
            raise ValueError("there are no runs to calibrate on")
        spectra = [self._odmr_columns(run) for run in found]
        # As the plan would, so that a run which it rejected teaches nothing.
        return calibration_from([analyse_raster(*columns) for columns in spectra])

    def maps(self, run: RunReference, point: int | None = None) -> "CubeMaps":
        """Open the maps that a wide-field run stored.

        Parameters
        ----------
        run
            A scan id, a negative index, a uid or its beginning, or a run from a search.
        point
            For a series, the number of the point whose maps are wanted.

        Returns
        -------
        CubeMaps
            They are read from disk as they are used.
        """
        from ..models.datasets import maps_file
        from ..models.nv.cube import CubeMaps

        return CubeMaps.load(maps_file(self.archive.assets(run), run, point))

    def close(self) -> None:
        """Turn off what was turned on, end any plan, and let go of instruments and archive."""
        self._shutdown.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _connect_devices(self, rig_file: RigFile, stack: ExitStack) -> dict[str, Any]:
        if not rig_file.devices:
            return {}
        rigs = list(self.rigs.values())
        fields = {"lab_time_s", *(key for rig in rigs for key in rig.describe())}
        clock = rigs[0].clock if rigs else stack.enter_context(closing(Bench())).clock
        tables = rig_file.devices
        if rig_file.simulation:
            tables = {name: standing_in(table) for name, table in tables.items()}
            self.RE.has_stand_ins = tables != rig_file.devices
        devices, in_baseline, self.RE.limits = connect_extras(tables, clock, fields)
        for rig in rigs:
            rig.also_in_baseline = in_baseline
        return devices

    def _odmr_columns(self, run: RunReference) -> tuple[Any, Any, Any]:
        columns = self.archive.columns(run)
        if not {"freq_mhz", "signal"} <= set(columns):
            raise ValueError(f"run {run} holds no ODMR spectrum")
        return columns["freq_mhz"], columns["signal"], columns.get("direction")

    def _rig(self, name: str, kind: type[AnyRig]) -> AnyRig:
        rig = self.rigs.get(name)
        if not isinstance(rig, kind):
            raise AttributeError(f"the rig file has no [{name}] table")
        return rig


def open_lab(
    rig: PathLike | None = None,
    archive: PathLike | None = None,
    plots: bool = True,
    seed: int | None = None,
) -> Lab:
    """Open a lab for a script or a notebook.

    Parameters
    ----------
    rig
        A rig file. Without one, both rigs are simulated.
    archive
        The archive's folder; by default `SPINSKY_ARCHIVE`, the rig file's, or the user's own.
    plots
        Whether plans draw live plots.
    seed
        Makes a simulation repeat.

    Returns
    -------
    Lab
        It has the RunEngine as `RE`, and the rigs as `nv` and `opm`.
    """
    return Lab(read_rig_file(rig), archive, plots, seed)
