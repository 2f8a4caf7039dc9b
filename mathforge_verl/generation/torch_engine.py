"""The PyTorch rollout, with weights from a model's files."""

from typing import Any

from transformers import AutoModelForCausalLM
from transformers.utils import logging

from mathforge_verl.errors import MathforgeError
from mathforge_verl.generation.engines import EngineSpec
from mathforge_verl.generation.pytorch import PlainGenerator, SharingGenerator
from mathforge_verl.modeling.support import why_no_prefix_sharing


def load_torch_engine(spec: EngineSpec) -> PlainGenerator:
    logging.disable_progress_bar()
    try:
        loaded: Any = AutoModelForCausalLM.from_pretrained(
            spec.model, dtype=spec.dtype, trust_remote_code=spec.trust_remote_code, output_loading_info=True
        )
    except Exception as error:  # safetensors, the hub and torch each have their own.
        raise MathforgeError(f"Cannot load the model {spec.model}: {error}") from error
    model, loading = loaded
    if missing := sorted(loading["missing_keys"]):  # transformers would fill them with random numbers.
        raise MathforgeError(f"{spec.model} lacks {len(missing)} of the model's weights, such as {missing[0]}.")
    generator = PlainGenerator if why_no_prefix_sharing(model.config, spec.longest) else SharingGenerator
    return generator(model.to("cuda" if spec.on_gpu else "cpu"))
