"""Which models can share prefixes without a change in their output."""

from typing import Any

# Pure attention models that take all order from `position_ids` and the mask. tests/modeling checks each one.
SHARING_MODEL_TYPES = frozenset(
    {"gemma", "gpt2", "gpt_neox", "granite", "llama", "mistral", "olmo2", "phi3", "qwen2", "qwen3", "smollm3"}
)


def why_no_prefix_sharing(model_config: Any, longest: int) -> str | None:
    """None if sequences of up to `longest` tokens can go under a mask of ours."""
    if model_config.model_type not in SHARING_MODEL_TYPES:
        return f"it is untested on '{model_config.model_type}' models"
    window = getattr(model_config, "sliding_window", None)
    if window is not None and window < longest:
        return "the model attends through a sliding window"
    rope_type = (getattr(model_config, "rope_parameters", None) or {}).get("rope_type")
    if rope_type in ("dynamic", "longrope"):
        return "the model's position encoding depends on the length of the batch"
    return None


def has_dropout(model_config: Any) -> bool:
    """Whether two passes over the same tokens can differ in training mode."""
    return any(
        any(word in name for word in ("dropout", "pdrop", "layerdrop", "jitter"))
        and not name.startswith(("classifier", "summary"))  # Heads that a language model does not have.
        and isinstance(value, float)
        and value > 0
        for name, value in model_config.get_text_config().to_dict().items()
    )
