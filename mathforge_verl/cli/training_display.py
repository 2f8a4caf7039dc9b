"""The terminal during training: a progress bar, and one short line a step."""

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn, TimeRemainingColumn

from mathforge_verl.training.events import Event, Logged, Note, Started

_COLUMNS = {
    "train/accuracy": "accuracy {:4.0%}",
    "groups/silent_share": "silent {:4.0%}",
    "train/cut_off_share": "cut off {:4.0%}",
    "curriculum/target": "target {:5.1f}",
    "timing_s/step": "{:5.1f} s",
    "val/accuracy": "validation {:.1%}",
}


class TrainingDisplay:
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
        self._task = self._progress.add_task("Starting", total=None)
        self._validations: list[float] = []
        self.can_checkpoint = False

    def __enter__(self) -> "TrainingDisplay":
        self._progress.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._progress.stop()

    def show(self, event: Event) -> None:
        match event:
            case Note(text):
                self._console.print(text)
            case Started(done_steps, total_steps, saves_checkpoints):
                self.can_checkpoint = saves_checkpoints
                self._progress.update(self._task, description="Training", completed=done_steps, total=total_steps)
            case Logged(metrics):
                parts = [column.format(metrics[key]) for key, column in _COLUMNS.items() if key in metrics]
                if metrics.get("actor/update_skipped"):
                    parts.append("(no update)")
                self._console.print("  ".join([f"step {metrics['step']:>4}", *parts]))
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
