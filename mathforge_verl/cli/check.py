"""`mathforge check`."""

import argparse
import json
import math
import tempfile
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

from mathforge_verl.checking.results import Result
from mathforge_verl.errors import MathforgeError

_MARKS = {True: "ok", False: "FAILED", None: ""}
# Questions, prompt tokens and response tokens.
_SIZES = {"cuda": (8, 128, 1024), "cpu": (4, 24, 32)}


def add_parser(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser(
        "check",
        help="check the installation, and the fast step's gradient and speed",
        description="Check the installation, compare the fast step's gradient with the plain one's, and time both. "
        "It uses one device, and starts neither Ray nor vLLM's engine.",
    )
    parser.add_argument("--device", choices=_SIZES, default="cuda")
    parser.add_argument("--model", help="a folder or a hub id (default: random weights; Qwen2.5-1.5B's shape on a GPU)")
    parser.add_argument("--sdpa", action="store_true", help="use torch's attention in place of flash attention")
    for name, default in zip(("questions", "prompt-tokens", "response-tokens"), _SIZES["cuda"], strict=True):
        parser.add_argument(f"--{name}", type=int, metavar="N", help=f"default on a GPU: {default}")
    parser.add_argument(
        "--silent-share", type=float, default=0.5, metavar="SHARE", help="of groups with equal rewards (default: 0.5)"
    )
    parser.add_argument("--json", action="store_true", help="print the results as JSON")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    results: list[Result] = []

    def report(result: Result) -> None:
        results.append(result)
        if not arguments.json:
            print(f"{_MARKS[result.passed]:<7}{result.name:<18}{result.text}", flush=True)

    _check(arguments, report, results)
    failed = [result.name for result in results if result.passed is False]
    if arguments.json:
        rows = [asdict(result) for result in results]
        for row in rows:
            row["figures"] = {name: value if math.isfinite(value) else None for name, value in row["figures"].items()}
        print(json.dumps({"passed": not failed, "results": rows}))
    else:
        print(f"Failed: {', '.join(failed)}." if failed else "All checks passed.")
    return int(bool(failed))


def _check(arguments: argparse.Namespace, report: Callable[[Result], None], results: list[Result]) -> None:
    from mathforge_verl.checking.installation import check_packages
    from mathforge_verl.checking.workload import Workload

    device, given = arguments.device, (arguments.questions, arguments.prompt_tokens, arguments.response_tokens)
    questions, prompt, response = (usual if n is None else n for n, usual in zip(given, _SIZES[device], strict=True))
    if min(questions, prompt, response) < 1 or not 0 <= arguments.silent_share < 1:
        raise MathforgeError("Counts must be at least 1, and --silent-share at least 0 and below 1.")
    workload = Workload(questions, prompt, response, arguments.silent_share)
    flash_attention = device == "cuda" and not arguments.sdpa

    def passed(*names: str) -> bool:
        return all(result.passed for result in results if result.name in names)

    for result in check_packages(device == "cuda", flash_attention):
        report(result)
    if not passed("torch", "transformers"):
        return
    from mathforge_verl.checking import tensors

    report(tensors.check_device(device))
    if not passed("device"):
        return
    report(Result("batch", None, str(workload)))
    with tempfile.TemporaryDirectory(prefix="mf") as scratch:
        model = arguments.model or tensors.save_random_model(Path(scratch, "model"), device)
        for result in tensors.check_tensors(model, workload, device):
            report(result)
        if not passed("ray", "verl", "flash-attn"):
            report(Result("veRL's worker", None, "not run, for want of the packages above"))
            return
        from mathforge_verl.training.worker_check import check_worker

        tensors.free_memory()
        # The last one is for the precision that the worker trains in.
        *_, limit = (result.figures["limit"] for result in results if "limit" in result.figures)
        check_worker(model, workload, device, flash_attention, limit, Path(scratch), report)
