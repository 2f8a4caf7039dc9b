"""The options that `score`, `reformulate` and `eval` share: which model, where it runs, and how it is prompted."""

import argparse
import json
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mathforge_verl.errors import MathforgeError
from mathforge_verl.generation.interface import Decoding

if TYPE_CHECKING:
    from mathforge_verl.pipelines.models import ModelChoice

FOR_ENDPOINTS = ("api_key_env", "request_options", "thinking_open", "allow_repeats")
FOR_LOCAL_MODELS = ("engine", "dtype", "replicas", "batch_size", "ray_address")


def at_least(lowest: float, kind: Callable[[str], float] = int) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not lowest <= (value := kind(text)) < float("inf"):
            raise argparse.ArgumentTypeError(f"must be at least {lowest:g}, not {text}")
        return value

    return number


def json_object(text: str) -> dict[str, Any]:
    if not isinstance(value := json.loads(text), dict):
        raise ValueError
    return value


def add_files(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("inputs", nargs="+", metavar="IN", help="problems, in any form that `prepare` reads")
    add("out", type=Path, metavar="OUT", help="a .parquet or .jsonl file; replies are kept in OUT.work")


def add_model_options(parser: argparse.ArgumentParser, temperature: str, top_p: float) -> None:
    add = parser.add_argument
    add("--model", help="a model's folder or hub id, a run folder, or with --endpoint its name there")
    add("--step", type=at_least(1), metavar="N", help="the checkpoint of a run (its last)")
    add("--limit", type=at_least(1), metavar="N", help="only this many questions, the same ones each time")
    add("--skip-failed", action="store_true", help="leave failed requests out, instead of stopping")
    add("--price", type=at_least(0, float), nargs=2, metavar=("IN", "OUT"), help="of a million tokens, for the cost")
    add("--overwrite", action="store_true", help="replace earlier output; saved replies are used again")
    add("--json", action="store_true", help="print the result as JSON")

    add = parser.add_argument_group("sampling").add_argument
    add("--max-tokens", type=int, default=Decoding.max_tokens, metavar="N", help="in a reply (%(default)s)")
    add("--temperature", type=float, metavar="T", help=f"({temperature})")
    add("--top-p", type=float, default=top_p, metavar="P", help="(%(default)s)")
    add("--seed", type=int, default=0, help="(%(default)s)")
    add("--thinking", action=argparse.BooleanOptionalAction, help="the chat template's enable_thinking")
    add("--stop", nargs="+", action="extend", default=[], metavar="TOKEN", help="further end tokens")

    add = parser.add_argument_group("a model on your own devices").add_argument
    add("--hardware", choices=("gpu", "cpu"), default="gpu", help="(%(default)s)")
    add("--engine", choices=("torch", "vllm"), help="(vllm on a GPU if it is installed)")
    add("--dtype", choices=("float32", "bfloat16", "float16"), help="(bfloat16 on a GPU, float32 on a CPU)")
    add("--replicas", type=at_least(1), metavar="N", help="copies of the model (one a GPU, or one a CPU node)")
    add("--ray-address", metavar="HOST:PORT", help="run the replicas on this Ray cluster (RAY_ADDRESS)")
    add("--batch-size", type=at_least(1), metavar="N", help="requests that a replica finishes and saves together")
    add("--stall-minutes", type=at_least(0.01, float), default=120, metavar="M", help="for a batch (%(default)s)")
    add("--trust-remote-code", action="store_true", help="run the model's own code")

    add = parser.add_argument_group("an OpenAI-compatible endpoint").add_argument
    add("--endpoint", metavar="URL", help="such as http://127.0.0.1:8000/v1")
    add("--api-key-env", metavar="NAME", help="the variable with its key (OPENAI_API_KEY for api.openai.com only)")
    add("--concurrency", type=at_least(1), default=16, metavar="N", help="requests at once (%(default)s)")
    add("--retries", type=at_least(0), default=6, metavar="N", help="of a request (%(default)s)")
    add("--timeout", type=at_least(0.01, float), default=600, metavar="S", help="seconds a try (%(default)s)")
    add("--request-options", type=json_object, metavar="JSON", help='such as {"reasoning_effort": "low"}')
    add("--thinking-open", action=argparse.BooleanOptionalAction, help="the server's template ends in <think>")
    add("--allow-repeats", action="store_true", help="accept long samples that are all the same")


def add_solving_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("prompts (by default as the model was trained) and grading").add_argument
    add("--system", metavar="TEXT", help="the system message")
    add("--instruction", metavar="TEXT", help="added once to each question")
    add("--last-number", action="store_true", help="read the last number if no answer is marked (default: off)")


def model_choice(arguments: argparse.Namespace, temperature: float, solves: bool = True) -> "ModelChoice":
    """`temperature` is the default. A model that `solves` problems takes --system and --instruction."""
    from mathforge_verl.pipelines.models import Devices, ModelChoice, Prompting

    if not arguments.model:
        raise MathforgeError("Name the model with --model.")
    temperature = temperature if arguments.temperature is None else arguments.temperature
    address = arguments.ray_address or os.environ.get("RAY_ADDRESS")
    devices = Devices(
        arguments.hardware,
        arguments.engine,
        arguments.dtype,
        arguments.replicas,
        None if address == "local" else address,
        arguments.batch_size,
        arguments.stall_minutes,
        arguments.trust_remote_code,
    )
    prompting = Prompting(thinking=arguments.thinking, stop=tuple(arguments.stop))
    if solves:
        prompting = replace(prompting, system=arguments.system, instruction=arguments.instruction)
    choice = ModelChoice(
        arguments.model,
        Decoding(arguments.max_tokens, temperature, arguments.top_p),
        devices=devices,
        prompting=prompting,
        step=arguments.step,
        prices=tuple(arguments.price) if arguments.price else None,
    )
    if not arguments.endpoint:
        refuse_unused(arguments, FOR_ENDPOINTS, "needs --endpoint")
        return choice
    from mathforge_verl.generation.endpoint import Endpoint

    refuse_unused(arguments, FOR_LOCAL_MODELS, "does not apply to an endpoint")
    endpoint = Endpoint(
        arguments.endpoint,
        arguments.model,
        arguments.api_key_env,
        arguments.concurrency,
        arguments.retries,
        arguments.timeout,
        arguments.request_options or {},
        arguments.thinking_open,
        arguments.allow_repeats,
    )
    return replace(choice, endpoint=endpoint)


def refuse_unused(arguments: argparse.Namespace, names: tuple[str, ...], why: str) -> None:
    """An option that did nothing would let the user believe that it had."""
    for name in names:
        if (value := getattr(arguments, name)) is not None and value is not False:
            raise MathforgeError(f"--{name.replace('_', '-')} {why}.")
