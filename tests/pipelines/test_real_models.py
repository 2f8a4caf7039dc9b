"""The commands on tiny models: in this process, from a run's checkpoint, on Ray, and behind a real server."""

import os
import socket
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest
from transformers import GenerationConfig

from mathforge_verl.data.prompt_format import PromptFormat
from mathforge_verl.generation.pytorch import PlainGenerator
from mathforge_verl.generation.requests import Sample
from mathforge_verl.runs import RunFolder
from tests.data.test_prompt_format import CHAT, QUESTION, REASONING, tokenizer_with
from tests.end_to_end.harness import MATHFORGE, watch_safely
from tests.generation.mock_server import serving
from tests.pipelines.files import info, read_rows, run_with, untimed_rows, write_rows
from tests.tiny import graded_problems, problem, save_tiny_model, tiny_model

CPU = ("--hardware", "cpu")


def save_model(template, ends=1, **trained_with):
    tokenizer = tokenizer_with(template)
    model = tiny_model(vocab_size=len(tokenizer))
    model.generation_config = GenerationConfig(eos_token_id=ends)
    model.save_pretrained("model")
    tokenizer.save_pretrained("model")
    if trained_with:
        PromptFormat.of_model("model")[0].changed(tokenizer, **trained_with).save("model")
    return tokenizer


@pytest.fixture
def model_says(monkeypatch):
    """Puts the given tokens in the model's mouth, up to a stop token or the limit. Returns the prompts it then gets."""

    def use(tokens):
        prompts = set()

        def generate(self, requests):
            prompts.update(request.prompt for request in requests)
            sampling = requests[0].sampling
            ends = [place + 1 for place, token in enumerate(tokens) if token in sampling.stop_tokens]
            return [Sample(tokens[: min([*ends, sampling.max_tokens])]) for _ in requests]

        monkeypatch.setattr(PlainGenerator, "generate", generate)
        return prompts

    return use


@pytest.mark.parametrize(
    ("template", "ends", "trained_with", "prompt", "response", "verdict"),
    [
        (None, 1, {}, "<s>Question: 1+1?\n\nAnswer:", r"\boxed{2}</s>", "correct"),
        (None, [1, 3], {}, "<s>Question: 1+1?\n\nAnswer:", r"\boxed{2}<other>\boxed{3}</s>", "correct"),
        (CHAT, 1, {}, "user:1+1?<turn>bot:", "The answer is 2<turn>0</s>", "correct"),
        (CHAT, 1, {}, "user:1+1?<turn>bot:", "So, in the end, the answer is 20</s>", "no_answer"),
        (
            CHAT,
            1,
            {"system": "S", "instruction": "I"},
            "system:S<turn>user:1+1? I<turn>bot:",
            r"\boxed{3}</s>",
            "wrong",
        ),
        (REASONING, 1, {}, "user:1+1?<turn>bot:<think>", r"\boxed{3}</think>\boxed{2}<turn>", "correct"),
        (REASONING, 1, {}, "user:1+1?<turn>bot:<think>", r"\boxed{2}<turn>", "no_answer"),
        (REASONING, 1, {"thinking": False}, "user:1+1?<turn>bot:<think></think>", r"\boxed{2}<turn>", "correct"),
    ],
)
def test_score_and_eval_prompt_and_grade_as_training_does(
    mathforge, model_says, template, ends, trained_with, prompt, response, verdict
):
    tokenizer = save_model(template, ends, **trained_with)
    prompts = model_says(tokenizer.encode(response))
    flags = ["--model", "model", *CPU, "--max-tokens", "31"]
    file = write_rows("in.jsonl", [problem("1+1?", "2")])
    scored = mathforge("score", file, "out.jsonl", *flags, "--rollouts", "4", "--fixed", "--cut-off-is-wrong")
    evaluated = mathforge("eval", file, *flags)["benchmarks"][file]
    assert scored["verdicts"][verdict] == evaluated["verdicts"][verdict] == 4
    (trained_on,) = PromptFormat.of_model("model")[0].tokens(tokenizer, [QUESTION])
    assert (prompts, tokenizer.decode(trained_on)) == ({tuple(trained_on)}, prompt)


def test_a_rewriter_is_not_told_to_solve_even_if_it_was_trained_so(mathforge, model_says):
    tokenizer = save_model(CHAT, system="SOLVE", instruction="SOLVE")
    prompts = model_says(tokenizer.encode("New?</s>"))
    mathforge("reformulate", write_rows("in.jsonl", [problem("1+1?")]), "out.jsonl", "--model", "model", *CPU)
    assert len(prompts) == 3 + 1 and not any("SOLVE" in tokenizer.decode(prompt) for prompt in prompts)


def test_a_local_model_can_judge_an_endpoints_rewrites(mathforge, model_says):
    model_says(save_model(CHAT).encode("Verdict: same</s>"))
    judge = ["--judge-endpoint", "local", "--judge-model", "model", *CPU, "--batch-size", "2"]
    with serving(lambda _: "New?") as server:
        summary = mathforge("reformulate", write_rows("in.jsonl", [problem("?a")]), "out.jsonl", *server.flags, *judge)
    assert (summary["accepted"], summary["models"]["judge"]["settings"]["engine"]) == (1, "torch")


def test_an_interrupted_pass_ends_as_a_whole_one_does(mathforge, monkeypatch):
    save_tiny_model(Path("model"))
    flags = ["--model", "model", *CPU, "--max-tokens", "6", "--last-number", "--cut-off-is-wrong", "--rollouts", "32"]
    command = ["score", write_rows("in.jsonl", graded_problems(6)), "whole.jsonl", *flags, "--batch-size", "16"]
    mathforge(*command)
    command[2], generate, batches = "out.jsonl", PlainGenerator.generate, iter(range(4))

    with monkeypatch.context() as patch, pytest.raises(RuntimeError):
        patch.setattr(PlainGenerator, "generate", lambda *arguments: (next(batches), generate(*arguments))[1])
        mathforge(*command)
    cost = mathforge(*command)["cost"]
    assert cost["replies"] - cost["new_replies"] == 4 * 16
    assert untimed_rows("out.jsonl") == untimed_rows("whole.jsonl")
    assert len(set(info("out.jsonl", "difficulty"))) > 2

    save_tiny_model(Path("model"), initializer_range=0.1)
    mathforge(*command, "--overwrite", fails="model was 'files ")


def test_a_run_is_evaluated_at_its_checkpoint_with_its_format_and_keeps_the_results(mathforge):
    run = RunFolder(run_with(write_rows("in.jsonl", graded_problems(4)), [(0, 1, 1)]))
    mathforge("eval", "in.jsonl", "--model", "run", *CPU, fails="no such checkpoint")
    run.write_config("actor_rollout_ref: {model: {trust_remote_code: false}}")
    for step in (1, 2):
        run.checkpoints.begin(step)
        weights = save_tiny_model(run.checkpoints.path(step) / "actor/huggingface", initializer_range=0.2 * step)
        run.checkpoints.commit(step, {}, keep=None)
    replace(PromptFormat.of_model(str(weights))[0], system="ccc").save(run.path)

    def evaluate(*flags):
        results = mathforge("eval", "in.jsonl", *CPU, "--max-tokens", "8", "--model", *flags)
        return results, read_rows(Path(results["folder"], "responses.jsonl"))

    results, responses = evaluate("run")
    assert results["model"] == {"name": "run", "run_id": run.checkpoints.run_id, "step": 2}
    assert evaluate(weights, "--system", "ccc")[1] == responses != evaluate(weights)[1]
    assert evaluate("run", "--step", "1")[1] != responses
    assert sorted(folder.name[:6] for folder in (run.path / "evals").iterdir()) == ["step_1", "step_2"]
    assert not list(run.path.glob("evals/**/*.safetensors"))


ON_RAY = """
import os, subprocess, sys, tempfile
from pathlib import Path
from mathforge_verl.cluster.environment import loopback_environment

with tempfile.TemporaryDirectory(prefix="mf") as scratch:
    os.environ.update(loopback_environment(Path(scratch)), RAY_enable_worker_prestart="0")
    import psutil, ray
    from mathforge_verl.cluster.connect import Needs, start_embedded

    start_embedded(Needs(1, 1, 2, 0), Path(scratch), {"object_store_memory": 100_000_000})
    address = ray.get_runtime_context().gcs_address
    status = subprocess.call([*sys.argv[1:], "--ray-address", address])
    print("replicas:", sum(a["ActorClassName"] == "_RemoteEngine" for a in ray._private.state.actors().values()))
    processes = psutil.Process().children(recursive=True)
    ray.shutdown()
    for process in psutil.wait_procs(processes, timeout=3)[1]:
        process.kill()
sys.exit(status)
"""


@pytest.mark.ray
def test_replicas_on_ray_give_the_responses_that_one_process_does(mathforge, tmp_path):
    save_tiny_model(Path("model"))
    command = ["eval", write_rows("in.jsonl", graded_problems(6)), "--model", "model", *CPU, "--max-tokens", "8"]
    mathforge(*command, "--out", "here")
    watched = watch_safely([sys.executable, "-c", ON_RAY, MATHFORGE, *command, "--replicas=2", "--out=ray"], tmp_path)
    assert watched.code == 0 and "replicas: 2" in watched.output, watched.output
    assert read_rows("ray/responses.jsonl") == read_rows("here/responses.jsonl")


def test_a_real_server_gives_the_greedy_responses_that_we_do(mathforge):
    model = str(save_tiny_model(Path("model").absolute()))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    serve = [MATHFORGE.with_name("transformers"), "serve", model, "--host", "127.0.0.1", "--port", str(port)]
    quiet = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_UPDATE_CHECK": "1"}
    server = subprocess.Popen([*serve, "--device", "cpu"], env=os.environ | quiet)
    try:
        command = ["eval", write_rows("in.jsonl", graded_problems(12)), "--model", model, "--temperature", "0"]
        mathforge(*command, "--max-tokens", "9", *CPU, "--out", "ours")
        deadline = time.monotonic() + 180
        while True:
            with socket.socket() as probe:
                if not probe.connect_ex(("127.0.0.1", port)):
                    break
            assert server.poll() is None and time.monotonic() < deadline
            time.sleep(0.2)
        mathforge(*command, "--max-tokens", "9", "--endpoint", f"http://127.0.0.1:{port}/v1", "--out", "served")
    finally:
        server.kill()
        server.wait()
    ours = read_rows("ours/responses.jsonl")
    assert read_rows("served/responses.jsonl") == ours
    assert len({row["response"] for row in ours}) > 1 and any(row["truncated"] for row in ours)
