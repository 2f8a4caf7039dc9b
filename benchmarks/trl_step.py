"""TRL's side of step.py, which runs it in TRL's environment as: trl_step.py SETTINGS_JSON QUESTIONS RESULT."""

import json
import os
import sys
import time
from pathlib import Path

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["THP_MEM_ALLOC_ENABLE"] = "1"  # As our CPU ranks have it.
sys.path.append(str(Path(__file__).parents[1]))

from datasets import Dataset
from transformers import AutoTokenizer, TrainerCallback
from trl import GRPOConfig, GRPOTrainer

from mathforge_verl.grading import grade


class StepTimer(TrainerCallback):
    def __init__(self):
        self.seconds = []

    def on_step_begin(self, *_, **__):
        self._begun = time.perf_counter()

    def on_step_end(self, *_, **__):
        self.seconds.append(time.perf_counter() - self._begun)


def main():
    shape, questions, result = json.loads(sys.argv[1]), Path(sys.argv[2]), Path(sys.argv[3])
    end_token = AutoTokenizer.from_pretrained(shape["model"]).eos_token_id

    def reward(completions, completion_ids, reward_model, **_):
        return [
            float(
                grade(reply["content"], gold["ground_truth"], last_number=True, truncated=ids[-1] != end_token).correct
            )
            for (reply,), ids, gold in zip(completions, completion_ids, reward_model, strict=True)
        ]

    config = GRPOConfig(
        output_dir=str(result.with_name("trl")),
        model_init_kwargs={"dtype": "float32"},
        use_cpu=True,
        bf16=False,
        gradient_checkpointing=False,
        per_device_train_batch_size=shape["micro_batch"],
        gradient_accumulation_steps=shape["questions"] * shape["responses"] // shape["micro_batch"],
        num_generations=shape["responses"],
        max_completion_length=shape["tokens"],
        learning_rate=shape["lr"],
        lr_scheduler_type="constant",
        max_steps=shape["steps"],
        shuffle_dataset=False,
        logging_steps=1,
        save_strategy="no",
        report_to="none",
    )
    dataset = Dataset.from_list([json.loads(line) for line in questions.read_text(encoding="utf-8").splitlines()])
    timer = StepTimer()
    trainer = GRPOTrainer(shape["model"], reward, config, train_dataset=dataset, callbacks=[timer])
    trainer.train()
    logs = [log for log in trainer.state.log_history if "frac_reward_zero_std" in log]
    steps = [
        {
            "timing_s/step": seconds,
            "groups/silent_share": log["frac_reward_zero_std"],
            "response_length/mean": log["completions/mean_length"],
        }
        for seconds, log in zip(timer.seconds, logs, strict=True)
    ]
    result.write_text(json.dumps(steps), encoding="utf-8")


if __name__ == "__main__":
    main()
