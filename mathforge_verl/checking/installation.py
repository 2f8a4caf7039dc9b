"""Imports what training needs. A compiled package that does not fit torch or the driver fails here."""

import contextlib
import sys
from collections.abc import Iterator
from importlib import import_module
from importlib.metadata import PackageNotFoundError, version

from mathforge_verl.checking.results import Result

# For each package, a module that needs all of it.
_ALWAYS = {
    "torch": "torch",
    "transformers": "transformers",
    "ray": "ray",
    "verl": "verl.workers.engine_workers",
}
_FOR_GPUS = {"vllm": "verl.workers.rollout.vllm_rollout.vllm_async_server"}
_FOR_FLASH_ATTENTION = {"flash-attn": "flash_attn.ops.triton.cross_entropy"}


def check_packages(gpu: bool, flash_attention: bool) -> Iterator[Result]:
    for name, module in (
        _ALWAYS | (_FOR_GPUS if gpu else {}) | (_FOR_FLASH_ATTENTION if flash_attention else {})
    ).items():
        try:
            release = version(name)
        except PackageNotFoundError:
            yield Result(name, False, f"not installed. Run `make {'install-gpu' if gpu else 'install'}`")
            continue
        try:
            with contextlib.redirect_stdout(sys.stderr):
                import_module(module)
        except Exception as error:  # A compiled package may raise anything.
            yield Result(name, False, f"{release} does not load. {type(error).__name__}: {error}")
        else:
            yield Result(name, True, release)
