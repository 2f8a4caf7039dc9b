"""A model on our own devices: its prompts, its limits, and its replicas."""

import os
import signal
import threading
import time
from contextlib import contextmanager
from dataclasses import replace

import psutil
import pytest
import torch
from safetensors.torch import load_file, save_file

from mathforge_verl.data.prompt_format import PromptFormat
from mathforge_verl.errors import MathforgeError
from mathforge_verl.generation import replicas
from mathforge_verl.generation.engines import EngineSpec, fingerprint, load_engine
from mathforge_verl.generation.interface import Decoding, Query
from mathforge_verl.generation.local import LocalGenerator, LocalModel
from mathforge_verl.generation.pytorch import SharingGenerator
from mathforge_verl.generation.requests import Request, Sampling
from mathforge_verl.generation.spreading import spread
from tests.generation.test_pytorch_generator import PROMPTS, one_at_a_time
from tests.tiny import DEVICES, END, save_tiny_model, tiny_model

REQUESTS = [Request(Sampling(8, stop_tokens=(END,)), prompt, seed) for seed, prompt in enumerate(PROMPTS)]


@pytest.fixture(scope="module")
def spec(tmp_path_factory):
    folder = str(save_tiny_model(tmp_path_factory.mktemp("model")))
    return EngineSpec(folder, fingerprint(folder), "torch", on_gpu=False, dtype="float32")


def replica_processes():
    children = (child for child in psutil.Process().children() if child.status() != psutil.STATUS_ZOMBIE)
    return [child for child in children if "mathforge_verl.generation.replica_process" in child.cmdline()]


@pytest.mark.parametrize("device", DEVICES)
def test_prompts_that_the_context_leaves_different_room_share_a_batch_and_stay_inside_it(device):
    requests = [Request(Sampling(12 - len(prompt)), prompt, seed) for prompt in PROMPTS for seed in range(3)]
    generator = SharingGenerator(tiny_model("gpt2", n_positions=12).to(device))
    assert len(list(generator._batches(requests))) == 1
    reference = tiny_model("gpt2", n_positions=12).to(device)
    expected = [one_at_a_time(reference, request)[0] for request in requests]
    assert [sample.tokens for sample in generator.generate(requests)] == expected


def test_a_reply_ends_at_the_context_and_a_prompt_that_fills_it_fails(spec):
    prompt_format, tokenizer = PromptFormat.of_model(spec.model)
    model = LocalModel(spec, replace(prompt_format, stop_tokens=()), tokenizer, context=10)

    @contextmanager
    def start(spec):
        yield [load_engine(spec).generate]

    queries = [Query(text, [{"role": "user", "content": text}], 0) for text in ("a", "aaaa", "aaaaaa")]
    batches = LocalGenerator(model, Decoding(max_tokens=4), start, 8).generate(queries, threading.Event())
    outcomes = {query.name: outcome for batch in batches for query, outcome in batch}
    assert [(outcomes[name].tokens, outcomes[name].truncated) for name in ("a", "aaaa")] == [(4, True), (2, True)]
    assert outcomes["aaaaaa"].lasting and "context of 10" in outcomes["aaaaaa"].cause


@pytest.mark.parametrize("device", DEVICES)
def test_replicas_in_processes_agree_and_one_that_hangs_or_dies_is_an_error(spec, device):
    spec = replace(spec, on_gpu=device == "cuda")
    expected = [sample.tokens for sample in load_engine(spec).generate(REQUESTS)]
    with replicas.local_replicas(spec, None if spec.on_gpu else 2, stall_seconds=300) as started:
        assert len(started) == (torch.cuda.device_count() if spec.on_gpu else 2)
        results = spread(started, [REQUESTS] * 4, threading.Event())
        assert [[sample.tokens for sample in samples] for _, samples in results] == [expected] * 4
        for process in replica_processes():
            process.kill()
        with pytest.raises(MathforgeError, match="died with status -9"):
            started[0](REQUESTS)
    with replicas.process_replica(spec, {}, stall_seconds=0.1) as replica:
        deadline = time.monotonic() + 30
        while not replica_processes():  # A new process has no command line at first.
            assert time.monotonic() < deadline
        replica_processes()[0].send_signal(signal.SIGSTOP)
        with pytest.raises(MathforgeError, match="--stall-minutes"):
            replica(REQUESTS)
    assert replica_processes() == []


def test_each_replica_sees_one_of_the_visible_gpus(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    monkeypatch.setitem(os.environ, "CUDA_VISIBLE_DEVICES", "5, 2,GPU-ab")
    assert [each["CUDA_VISIBLE_DEVICES"] for each in replicas._gpu_environments(None)] == ["5", "2", "GPU-ab"]
    with pytest.raises(MathforgeError, match="needs 4 GPUs"):
        replicas._gpu_environments(4)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    with pytest.raises(MathforgeError, match="--hardware cpu"):
        replicas._gpu_environments(None)


def test_weights_that_changed_or_are_missing_are_refused(spec, tmp_path):
    file = save_tiny_model(tmp_path) / "model.safetensors"
    save_file({name: value for name, value in load_file(file).items() if "up_proj" not in name}, file)
    with pytest.raises(MathforgeError, match="other weights"):
        load_engine(replace(spec, model=str(tmp_path)))
    with pytest.raises(MathforgeError, match="lacks 2 of the model's weights"):
        load_engine(replace(spec, model=str(tmp_path), fingerprint=fingerprint(str(tmp_path))))


def test_after_an_error_no_job_starts_but_those_under_way_are_kept():
    failed, kept = threading.Event(), []

    def work(job):
        if job == 1:
            failed.set()
            raise OSError("broken")
        failed.wait(30)
        time.sleep(1)
        return -job

    with pytest.raises(OSError, match="broken"):
        for result in spread([work] * 3, range(1, 100), threading.Event()):
            kept.append(result)
    assert sorted(kept) == [(2, -2), (3, -3)]
