"""Loads a model on this process's device, with PyTorch or vLLM."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from mathforge_verl.errors import MathforgeError
from mathforge_verl.generation.requests import Request, Sample

_WEIGHT_SAMPLES, _SAMPLE_BYTES = 256, 1024


class Engine(Protocol):
    def generate(self, requests: Sequence[Request]) -> list[Sample]: ...


@dataclass(frozen=True)
class EngineSpec:
    model: str  # a folder or a hub id
    fingerprint: str
    name: str  # torch or vllm
    on_gpu: bool
    dtype: str
    trust_remote_code: bool = False
    longest: int = 0  # tokens in a prompt and its response


def fingerprint(model: str) -> str:
    """A hub id, or a digest of samples from a folder's weights: reading all would take minutes."""
    if not Path(model).is_dir():
        return model
    digest = hashlib.sha256()
    for file in sorted(Path(model).iterdir()):
        if file.suffix in (".safetensors", ".bin") or file.name in ("config.json", "tokenizer.json"):
            size = file.stat().st_size
            with file.open("rb") as stream:
                for start in range(0, size, max(_SAMPLE_BYTES, size // _WEIGHT_SAMPLES)):
                    stream.seek(start)
                    digest.update(stream.read(_SAMPLE_BYTES))
    return f"files {digest.hexdigest()[:12]}"


def load_engine(spec: EngineSpec) -> Engine:
    if fingerprint(spec.model) != spec.fingerprint:
        raise MathforgeError(
            f"{spec.model} is missing on a node, or holds other weights than when the command began. "
            "Every node must see the same folder."
        )
    if spec.name == "vllm":
        from mathforge_verl.generation.vllm_engine import VllmEngine

        return VllmEngine(spec)
    from mathforge_verl.generation.torch_engine import load_torch_engine

    return load_torch_engine(spec)
