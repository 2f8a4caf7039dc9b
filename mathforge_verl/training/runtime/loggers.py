"""Has veRL's loggers go on with a run's earlier record, where each would start a new one or empty it."""

import os
from pathlib import Path
from typing import Any

from omegaconf import DictConfig

from mathforge_verl.cluster.paths import for_writing
from mathforge_verl.runs import RunFolder

_VERLS_NAMES = ("verl_examples", "gsm8k")
_NAME_ONE_RUN = ("WANDB_RUN_ID", "WANDB_NAME", "TENSORBOARD_DIR", "VERL_FILE_LOGGER_PATH", "MLFLOW_RUN_ID")


def name_logs(config: DictConfig, run: RunFolder, is_one_of_several: bool) -> None:
    """Call before veRL starts its loggers. What the environment sets stays, unless runs would share it."""
    project, experiment = config.trainer.project_name, config.trainer.experiment_name
    if is_one_of_several:
        for name in _NAME_ONE_RUN:
            os.environ.pop(name, None)
        os.environ.setdefault("WANDB_RUN_GROUP", run.path.parent.name)
    if is_one_of_several or (project, experiment) == _VERLS_NAMES:  # Every unnamed run would share these.
        tensorboard, root = run.path / "tensorboard", run.path
    else:
        tensorboard, root = for_writing(f"tensorboard_log/{project}/{experiment}"), for_writing(".")
    defaults = {
        "WANDB_RUN_ID": run.read_manifest()["run_id"],
        "WANDB_RESUME": "allow",
        "WANDB_DIR": root,
        "TENSORBOARD_DIR": tensorboard,
        "VERL_FILE_LOGGER_ROOT": root,
    }
    for name, value in defaults.items():
        os.environ.setdefault(name, str(value))


def replay(loggers: dict[str, Any], rows: list[dict[str, Any]]) -> None:
    """`rows` are the metrics up to the checkpoint. A kill loses those that a logger had not yet written."""
    first_steps = {"file": 0}
    if "wandb" in loggers:
        first_steps["wandb"] = loggers["wandb"].run.step  # It keeps what it has, and ignores a step that comes again.
    if board := loggers.get("tensorboard"):
        folder = Path(board.writer.get_logdir())
        board.writer.close()
        board.writer = type(board.writer)(folder, purge_step=0)  # TensorBoard then forgets the earlier attempts.
        first_steps["tensorboard"] = 0
    for name in first_steps.keys() & loggers.keys():
        for row in rows:
            if row["step"] >= first_steps[name]:
                data = {key: value for key, value in row.items() if key != "step" and value is not None}
                loggers[name].log(data=data, step=row["step"])
