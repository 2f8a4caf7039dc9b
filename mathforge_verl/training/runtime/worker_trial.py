"""The supervised process of `mathforge check`: the plain step and the fast one on the same worker and batch."""

from functools import partial

import torch

from mathforge_verl.checking.measuring import difference, median_seconds
from mathforge_verl.checking.results import Result, gradient_result, speed_result
from mathforge_verl.cluster.supervisor import Supervisor, serve
from mathforge_verl.training.runtime import plugin  # noqa: F401  (veRL hides an error in it; this import does not.)
from mathforge_verl.training.runtime.lone_worker import LoneWorker, dgpo_rows
from mathforge_verl.training.worker_check import Trial


def run_trial(trial: Trial, supervisor: Supervisor) -> None:
    worker, device = LoneWorker(trial.config), trial.config.trainer.device
    rows = dgpo_rows(trial.workload.groups(worker.engine.model_config.hf_config.get_text_config().vocab_size))

    def measure() -> tuple[list[torch.Tensor], float]:
        with worker.recording_gradients() as gradients:
            worker.update(rows)
        # veRL takes no optimizer step on a gradient that is not finite.
        if not gradients:
            raise FloatingPointError("the gradient is not finite")
        return gradients[0], median_seconds(partial(worker.update, rows), device)

    plain, plain_seconds = measure()
    worker.go_fast(trial.workload.longest)
    fast, fast_seconds = measure()
    supervisor.report(gradient_result("gradient in veRL", difference(fast, plain), trial.limit))
    supervisor.report(speed_result("speed in veRL", plain_seconds, fast_seconds))
    if device == "cuda":
        peak = torch.cuda.max_memory_allocated() / 2**30
        supervisor.report(Result("memory in veRL", None, f"{peak:.1f} GiB at most, without vLLM", {"gib": peak}))
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    serve(run_trial, lambda error: f"{type(error).__name__}: {error}")
