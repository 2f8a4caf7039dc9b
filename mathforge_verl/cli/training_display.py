"""The terminal during training: a progress bar, and one short line a step or, for several runs, a validation."""

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TimeElapsedColumn, TimeRemainingColumn

from mathforge_verl.training.events import Ended, Event, Logged, Note, Started

_COLUMNS = {
    "train/accuracy": "accuracy {:4.0%}",
    "groups/silent_share": "silent {:4.0%}",
    "train/cut_off_share": "cut off {:4.0%}",
    "curriculum/target": "target {:5.1f}",
    "timing_s/step": "{:5.1f} s",
    "val/accuracy": "validation {:.1%}",
}
_OF_ONE_RUN = ("Continuing", "Starting", "Step")


class _Display:
    def __init__(self) -> None:
        self._console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
        self._progress = Progress(
            "{task.description}",
            BarColumn(),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            TimeRemainingColumn(),
            console=self._console,
            transient=True,
            refresh_per_second=1,
            speed_estimate_period=3600,
            disable=not self._console.is_terminal,
        )

    def __enter__(self) -> None:
        self._progress.start()

    def __exit__(self, *_: object) -> None:
        self._progress.stop()

    def say(self, text: str) -> None:
        self._console.print(text)


def _line(metrics: dict[str, float]) -> str:
    parts = [column.format(metrics[key]) for key, column in _COLUMNS.items() if key in metrics]
    if metrics.get("actor/update_skipped"):
        parts.append("(no update)")
    return "  ".join([f"step {metrics['step']:>4}", *parts])


class TrainingDisplay(_Display):
    def __init__(self) -> None:
        super().__init__()
        self._task = self._progress.add_task("Starting", total=None)
        self._validations: list[float] = []
        self.can_checkpoint = False

    def show(self, event: Event) -> None:
        match event:
            case Note(text):
                self._console.print(text)
            case Started(done_steps, total_steps, saves_checkpoints):
                self.can_checkpoint = saves_checkpoints
                self._progress.update(self._task, description="Training", completed=done_steps, total=total_steps)
            case Logged(metrics):
                self.say(_line(metrics))
                self._progress.update(self._task, completed=metrics["step"])
                if "val/accuracy" in metrics:
                    self._validations.append(metrics["val/accuracy"])

    @property
    def reached_the_end(self) -> bool:
        return self._progress.tasks[0].finished

    def finish(self) -> None:
        if not self.reached_the_end:
            return
        change = ""
        if len(self._validations) > 1:
            change = f" Validation accuracy went from {self._validations[0]:.1%} to {self._validations[-1]:.1%}."
        self._console.print(f"Done.{change}")


class ComparisonDisplay(_Display):
    def __init__(self) -> None:
        super().__init__()
        self._tasks: dict[str | None, TaskID] = {}
        self._saving: set[str | None] = set()
        self._said: set[str] = set()
        self.started: set[str | None] = set()

    @property
    def can_checkpoint(self) -> bool:
        return bool(self._saving)

    def show(self, name: str | None, event: Event | Ended) -> None:
        match event:
            case Note(text) if name is None:
                self.say(text)
            # A plan takes several lines, and is in train.log. Most other notes are the same for every run.
            case Note(text) if "\n" not in text and (text not in self._said or text.startswith(_OF_ONE_RUN)):
                self._said.add(text)
                self.say(f"{name}: {text}")
            case Started(done_steps, total_steps, saves_checkpoints):
                self.started.add(name)
                self._tasks[name] = self._progress.add_task(str(name), completed=done_steps, total=total_steps)
                if saves_checkpoints:
                    self._saving.add(name)
            case Logged(metrics):
                if name in self._tasks:
                    self._progress.update(self._tasks[name], completed=metrics["step"])
                if "val/accuracy" in metrics:
                    self.say(f"{name}: {_line(metrics)}")
            case Ended(failure, was_finished, was_stopped):
                self._saving.discard(name)
                if name in self._tasks:
                    self._progress.remove_task(self._tasks.pop(name))
                ending = "already finished" if was_finished else "stopped" if was_stopped else "done"
                self.say(f"{name}: {f'failed: {failure}' if failure else ending}")
