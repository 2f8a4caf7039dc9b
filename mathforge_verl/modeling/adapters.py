"""Folds a LoRA adapter into its base model."""

from collections.abc import Mapping
from typing import Any

import torch

from mathforge_verl.errors import MathforgeError


def merge_adapter(base: Any, config: Mapping[str, Any], weights: dict[str, torch.Tensor]) -> Any:
    """`config` and `weights` are as PEFT saves them. `base` is changed and returned."""
    from peft import PeftConfig, get_peft_model, set_peft_model_state_dict  # Seconds to import.

    # A new adapter draws random weights, which must not move the trainer's random state.
    with torch.random.fork_rng(devices=[]):
        model = get_peft_model(base, PeftConfig.from_peft_type(**config))
    loaded: Any = set_peft_model_state_dict(model, weights)
    if misfits := [*loaded.unexpected_keys, *(key for key in loaded.missing_keys if "lora_" in key)]:
        raise MathforgeError(f"The adapter does not fit its base model, at {misfits[0]}.")
    return model.merge_and_unload()
