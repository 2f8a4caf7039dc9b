"""Log-probs plus update on the papers' shape, on veRL's FSDP worker: the fast step beside the plain one.

Only the savings that apply under flash attention are on, so no prefix is shared. A micro-batch is one response, so
neither step pads, as under remove-padding. The output layer is 15% of the model, as in Qwen2.5-1.5B.
"""

import json
import os
import pickle
import resource
import subprocess
import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

from transformers import Qwen2Config, Qwen2ForCausalLM, Qwen2Tokenizer
from watch import machine

from mathforge_verl.checking.measuring import median_seconds
from mathforge_verl.checking.workload import Workload
from mathforge_verl.training.compose import compose
from mathforge_verl.training.keys import ACTOR
from mathforge_verl.training.worker_check import lone_rank_environment

VOCABULARY = 2048
PAPERS = Workload(questions=9, prompt_tokens=128, response_tokens=820, silent_share=0.44)
NONE_SILENT = replace(PAPERS, questions=4, silent_share=0)


def run_rank(case: Path) -> None:
    from mathforge_verl.training.runtime.lone_worker import LoneWorker, dgpo_rows

    config, workload = pickle.loads(case.read_bytes())
    worker, rows = LoneWorker(config), dgpo_rows(workload.groups(VOCABULARY))
    if config.fast_step:
        worker.go_fast(workload.longest, as_on_gpus=True)
    worker.update(rows)
    seconds = median_seconds(partial(worker.update, rows), "cpu")
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    case.with_name(f"rank{os.environ['RANK']}.json").write_text(json.dumps([seconds, megabytes]))


def measure(model: Path, workload: Workload, ranks: int, fast_step: bool) -> tuple[float, float]:
    """Seconds and peak megabytes, in fresh processes."""
    overrides = ["hardware=cpu", f"model_path={model}", f"fast_step={fast_step}", f"trainer.n_gpus_per_node={ranks}"]
    overrides += [f"data.train_batch_size={workload.questions}", f"{ACTOR}.ppo_micro_batch_size_per_gpu=1"]
    config = compose(overrides)
    with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("w+") as log:
        (case := Path(folder, "case")).write_bytes(pickle.dumps((config, workload)))
        environments = [os.environ | lone_rank_environment(config, Path(folder), rank, ranks) for rank in range(ranks)]
        command = [sys.executable, __file__, case]
        processes = [subprocess.Popen(command, env=each, stdout=log, stderr=log) for each in environments]
        if any([process.wait() for process in processes]):  # noqa: C419  (Waits for all.)
            sys.exit(Path(log.name).read_text()[-4000:])
        seconds, megabytes = zip(*(json.loads(file.read_text()) for file in Path(folder).glob("rank*")), strict=True)
    return max(seconds), max(megabytes)


def main() -> None:
    print(f"The median of three updates on {machine()}\n")
    print("| Batch | Ranks | Plain s | Fast s | Times as fast | Plain MB | Fast MB |\n|---|--:|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as model:
        shape = {"hidden_size": 192, "intermediate_size": 768, "num_attention_heads": 3, "num_key_value_heads": 1}
        Qwen2ForCausalLM(Qwen2Config(vocab_size=VOCABULARY, num_hidden_layers=4, **shape)).save_pretrained(model)
        Qwen2Tokenizer().save_pretrained(model)
        for workload, ranks in ((PAPERS, 1), (PAPERS, 2), (NONE_SILENT, 1)):
            (plain, plain_memory), (fast, memory) = (measure(Path(model), workload, ranks, on) for on in (False, True))
            cells = f"{plain:.1f} | {fast:.1f} | {plain / fast:.2f} | {plain_memory:,.0f} | {memory:,.0f}"
            print(f"| {workload} | {ranks} | {cells} |", flush=True)


if __name__ == "__main__":
    run_rank(Path(sys.argv[1])) if sys.argv[1:] else main()
