"""Trains the runs of a grid on one Ray, as many at once as it holds."""

import os
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from pathlib import Path

from omegaconf import DictConfig

from mathforge_verl.cluster.environment import loopback_environment, token_environment
from mathforge_verl.cluster.secrets import Secrets
from mathforge_verl.cluster.supervisor import supervise
from mathforge_verl.errors import MathforgeError
from mathforge_verl.runs import RunFolder
from mathforge_verl.runs.collection import check_collection, list_runs
from mathforge_verl.storage import locked
from mathforge_verl.training.events import Ended, Event, Note, Started
from mathforge_verl.training.grid import Grid
from mathforge_verl.training.keys import settings_of
from mathforge_verl.training.launch import SharedRay, cluster_address, is_finished, train

Report = Callable[[str | None, Event | Ended], None]  # gets the run's name, from any thread

_SECONDS_BETWEEN_LOOKS = 0.2
_SECONDS_FOR_RAY = 300


def compare(
    grid: Grid, report: Report, stop: threading.Event | None = None, at_once: int | None = None
) -> dict[str, str]:
    """Returns why each run that failed did. Setting `stop` ends those under way at a checkpoint."""
    if at_once is not None and at_once < 1:
        raise MathforgeError("At least one run must train at once.")
    check_collection(grid.folder)
    failures: dict[str, str] = {}

    def tell(name: str | None, event: Event | Ended) -> None:
        if name and isinstance(event, Ended) and event.failure:
            failures[name] = event.failure
        report(name, event)

    with locked(grid.folder):
        list_runs(grid.folder, list(grid.runs), grid.marks)
        runs = [run for name, config in grid.runs.items() if (run := _Run(name, config, tell)).has_work()]
        runs.sort(key=lambda run: run.config.seed)  # So that a comparison that is cut short has whole pairs.
        if runs:
            with _shared_ray([run.config for run in runs], at_once, grid.folder / "ray.log") as shared:
                tell(None, Note(f"Training {len(runs)} run(s), {shared.runs_at_once} at a time, in {grid.folder}"))
                _train_all(runs, shared, stop or threading.Event())
    return failures


class _Run:
    def __init__(self, name: str, config: DictConfig, report: Report) -> None:
        self.name, self.config, self._report = name, config, report
        self.interrupt = threading.Event()
        self.can_checkpoint = False
        self._working_folder = Path.cwd()
        self._total_steps: int | None = None

    def has_work(self) -> bool:
        try:
            if not is_finished(self.config):
                return True
            self._report(self.name, Ended(was_finished=True))
        except Exception as error:
            self._fail(error)
        return False

    def _fail(self, error: Exception) -> None:
        """Whatever goes wrong with one run, a plug-in's error too, must not end the others."""
        cause = str(error) if isinstance(error, MathforgeError) else f"{type(error).__name__}: {error}"
        self._report(self.name, Ended(failure=cause))

    def train(self, shared: SharedRay, stop: threading.Event) -> None:
        if stop.is_set() or self.interrupt.is_set():
            return
        try:
            os.chdir(self._working_folder)  # A job's is replaced when a node that shares the disk unpacks it.
            folder = train(self.config, self._hear, stop, interrupt=self.interrupt, shared=shared)
        except KeyboardInterrupt:
            self._report(self.name, Ended(was_stopped=True))
        except Exception as error:
            self._fail(error)
        else:
            self._report(self.name, self._ending(folder))

    def _hear(self, event: Event) -> None:
        if isinstance(event, Started):
            self.can_checkpoint, self._total_steps = event.saves_checkpoints, event.total_steps
        self._report(self.name, event)

    def _ending(self, folder: RunFolder) -> Ended:
        if self._total_steps is None:
            return Ended(was_finished=True)
        return Ended(was_stopped=folder.read_manifest()["finished_step"] != self._total_steps)


def _train_all(runs: Sequence[_Run], shared: SharedRay, stop: threading.Event) -> None:
    with ThreadPoolExecutor(shared.runs_at_once) as threads:
        try:
            pending = {threads.submit(run.train, shared, stop) for run in runs}
            while pending:
                done, pending = wait(pending, _SECONDS_BETWEEN_LOOKS)
                for future in done:
                    future.result()
                for run in runs:
                    if stop.is_set() and not run.can_checkpoint:
                        run.interrupt.set()
        finally:
            for run in runs:
                run.interrupt.set()


@contextmanager
def _shared_ray(configs: list[DictConfig], at_once: int | None, log: Path) -> Iterator[SharedRay]:
    address, *others = set(map(cluster_address, configs))
    if others:
        raise MathforgeError("The runs of a comparison must name the same Ray cluster.")
    ready: Future[tuple[str, int]] = Future()
    end, token = threading.Event(), {} if address else token_environment()
    with tempfile.TemporaryDirectory(prefix="mf") as scratch, ThreadPoolExecutor(1) as thread:
        hosting = thread.submit(
            supervise,
            "mathforge_verl.training.host",
            (configs, address, at_once),
            ready.set_result,
            environment={} if address else loopback_environment(Path(scratch)) | token,
            log=log,
            scratch=Path(scratch),
            secrets=Secrets(settings_of(configs[0]).items()),
            interrupt=end,
        )
        try:
            either: list[Future] = [ready, hosting]
            if not wait(either, _SECONDS_FOR_RAY, FIRST_COMPLETED).done:
                raise MathforgeError(f"Ray did not answer within {_SECONDS_FOR_RAY} seconds. Full log: {log}")
            if not ready.done():
                hosting.result()
            found, runs_at_once = ready.result()
            yield SharedRay(found, not address, token, runs_at_once)
        finally:
            end.set()
