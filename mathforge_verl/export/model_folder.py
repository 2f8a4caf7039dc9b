"""Builds the model of a checkpoint, and writes it with its tokenizer and prompt format."""

import json
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from mathforge_verl.data.prompt_format import PromptFormat
from mathforge_verl.errors import MathforgeError
from mathforge_verl.runs import RunFolder
from mathforge_verl.runs.checkpoints import ADAPTER_FILE
from mathforge_verl.storage import write_state

RECORD_FILE = "mathforge_export.json"

_PEFT_PREFIX = "base_model.model."


@dataclass(frozen=True)
class Exported:
    run_id: str
    step: int
    dtype: str
    merged_lora: bool


def export_run(
    run_path: str | Path, out_path: str | Path, step: int | None = None, dtype: str | None = None
) -> Exported:
    """By default the last checkpoint, in the dtype that it was saved in. The folder appears whole or not at all."""
    run, out = RunFolder(run_path), Path(out_path).absolute()
    step = run.checkpoint_step(step)
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise MathforgeError(f"{out} exists, and is not overwritten. Name a new folder.")
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=f".{out.name}.", dir=out.parent) as scratch:
            folder = Path(scratch, "model")
            exported = _write(run, step, dtype, folder)
            folder.replace(out)
    except OSError as error:
        raise MathforgeError(f"Cannot export to {out}: {error}") from error
    return exported


def _write(run: RunFolder, step: int, dtype: str | None, folder: Path) -> Exported:
    # Seconds to import, which a mistake in the arguments should not cost.
    import torch
    from transformers import AutoTokenizer, logging

    logging.disable_progress_bar()
    actor, settings = run.checkpoints.path(step) / "actor", OmegaConf.load(run.config).actor_rollout_ref.model
    model = _build_model(actor, settings)
    if dtype:
        model = model.to(getattr(torch, dtype))
    tokenizer = AutoTokenizer.from_pretrained(actor / "huggingface", trust_remote_code=settings.trust_remote_code)
    prompt_format = PromptFormat.load(run.path)
    assert prompt_format
    tokenizer.chat_template = prompt_format.chat_template
    model.generation_config.eos_token_id = list(prompt_format.stop_tokens)  # So that any server stops as training did.
    for part in (model, tokenizer):
        part.save_pretrained(folder)
    prompt_format.save(folder)
    exported = Exported(
        run.checkpoints.run_id, step, str(model.dtype).removeprefix("torch."), (actor / ADAPTER_FILE).exists()
    )
    write_state(folder / RECORD_FILE, asdict(exported))
    return exported


def _build_model(actor: Path, settings: Any) -> Any:
    from accelerate import init_empty_weights
    from transformers import AutoConfig, AutoModelForCausalLM

    from mathforge_verl.export.shards import read_weights
    from mathforge_verl.modeling.adapters import merge_adapter

    trust = {"trust_remote_code": settings.trust_remote_code}
    if not any(actor.glob("model_world_size_*.pt")):  # checkpoint.save_contents had only hf_model.
        if (actor / ADAPTER_FILE).exists():
            raise MathforgeError(f"{actor} has no shards to merge LoRA from: checkpoint.save_contents lacks model.")
        return AutoModelForCausalLM.from_pretrained(actor / "huggingface", **trust)
    config, weights = AutoConfig.from_pretrained(actor / "huggingface", **trust), read_weights(actor)
    adapter = {name.replace(".default", ""): weights.pop(name) for name in list(weights) if "lora_" in name}
    if weights:
        with init_empty_weights():
            model = AutoModelForCausalLM.from_config(config, **trust)
        own = {name.removeprefix(_PEFT_PREFIX).replace(".base_layer", ""): value for name, value in weights.items()}
        model.load_state_dict(own, assign=True)
        model.tie_weights()
    else:  # The checkpoint has the adapter alone.
        model = AutoModelForCausalLM.from_pretrained(settings.path, config=config, dtype="float32", **trust)
    return merge_adapter(model, json.loads((actor / ADAPTER_FILE).read_bytes()), adapter) if adapter else model
