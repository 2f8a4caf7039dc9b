"""`mathforge check` passes a sound installation, and fails each kind of fault."""

import json
import sys

import pytest
import torch

from mathforge_verl.checking import installation, tensors
from mathforge_verl.checking.workload import Workload
from mathforge_verl.cli.main import main
from mathforge_verl.training.worker_check import check_worker
from tests.end_to_end.harness import MATHFORGE, watch_safely
from tests.tiny import DEVICES, save_tiny_model

WORKLOAD = Workload(questions=4, prompt_tokens=12, response_tokens=8, silent_share=0.5)


def verdicts(results):
    return {result.name: result.passed for result in results}


@pytest.fixture
def model(tmp_path):
    return str(save_tiny_model(tmp_path / "model"))


def test_the_command_checks_the_real_worker_and_stays_on_this_machine(tmp_path):
    command = [MATHFORGE, "check", "--device", "cpu", "--questions", "2", "--response-tokens", "8", "--json"]
    watched = watch_safely(command, tmp_path, OMP_NUM_THREADS="1")
    assert watched.code == 0, watched.output
    results = {result["name"]: result for result in json.loads(watched.output.splitlines()[-1])["results"]}
    assert 0 < results["fp32 gradient"]["figures"]["error"] < 1e-5
    assert 0 < results["gradient in veRL"]["figures"]["error"] < 1e-5
    assert results["speed in veRL"]["figures"].keys() == {"plain_seconds", "fast_seconds"}


@pytest.mark.parametrize("device", DEVICES)
def test_responses_that_see_each_other_fail_it(model, device, monkeypatch):
    assert False not in verdicts(tensors.check_tensors(model, WORKLOAD, device)).values()
    monkeypatch.setattr("mathforge_verl.modeling.packing._ancestor_mask", lambda *_: None)
    found = verdicts(tensors.check_tensors(model, WORKLOAD, device))
    assert not found["fp32 gradient"] and not found.get("bf16 gradient")


def test_a_worker_that_fails_gives_its_cause(tmp_path):
    (tmp_path / "empty").mkdir()
    results = []
    check_worker(str(tmp_path / "empty"), WORKLOAD, "cpu", False, 1e-4, tmp_path, results.append)
    assert verdicts(results) == {"veRL's worker": False}
    assert "Error" in results[0].text


def test_without_verl_the_tensor_part_runs_and_the_check_fails(model, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, installation._ALWAYS["verl"], None)
    assert main(["check", "--device", "cpu", "--model", model]) == 1
    lines = capsys.readouterr().out.splitlines()
    assert any(line.startswith("ok") and "fp32 gradient" in line for line in lines)
    assert lines[-1] == "Failed: verl."


def test_it_never_falls_back_to_the_cpu(monkeypatch, capsys):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert main(["check"]) == 1
    output = capsys.readouterr().out
    assert "finds no GPU" in output and "gradient" not in output


@pytest.mark.parametrize("option", ["--questions=0", "--silent-share=1", "--silent-share=nan"])
def test_a_batch_with_nothing_to_compare_is_refused(option, capsys):
    assert main(["check", option]) == 1
    assert "at least" in capsys.readouterr().err
