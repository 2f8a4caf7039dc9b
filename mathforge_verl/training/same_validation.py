"""Refuses a grid whose runs could not be compared, before it trains."""

from collections.abc import Sequence

from omegaconf import DictConfig, OmegaConf

from mathforge_verl.data.prompt_format import Messages, PromptFormat
from mathforge_verl.errors import MathforgeError
from mathforge_verl.training.keys import MODEL, ROLLOUT
from mathforge_verl.training.questions import configured_format, prompt_limit, read_questions

_DECIDE_WHAT_FITS = (
    *("prompt", "data.max_prompt_length", "data.apply_chat_template_kwargs", f"{ROLLOUT}.prompt_length"),
    *(f"{MODEL}.{key}" for key in ("path", "tokenizer_path", "custom_chat_template")),
)


def check_same_validation(configs: Sequence[DictConfig]) -> None:
    held_out = any(not config.data.val_files for config in configs)
    keys = ["data.val_files", "data.val_max_samples", "split_seed", *(["data.train_files", "hold_out"] * held_out)]
    keys += ["data.shuffle"] * any(config.data.val_max_samples > 0 for config in configs)
    for key in keys:
        if len({str(OmegaConf.select(config, key)) for config in configs}) > 1:
            raise MathforgeError(
                f"The runs differ in {key}, so they would validate on different questions. "
                "Give them all the same data.val_files, and choose from it in one way."
            )
    ours = [run for run in configs if not run.data.custom_cls.path]
    kinds = {repr([OmegaConf.select(run, key) for key in _DECIDE_WHAT_FITS]): run for run in ours}
    if len(kinds) > 1 and any(run.data.filter_overlong_prompts for run in ours):
        prompts = read_questions(ours[0]).val.prompts
        lengths = [(_lengths(run, prompts), prompt_limit(run)) for run in kinds.values()]
        if len({tuple(length <= limit for length in its) for its, limit in lengths}) > 1:
            longest = max(max(its) for its, _ in lengths)
            raise MathforgeError(
                "The runs would drop different validation questions as too long. Give data.val_files with only "
                f"questions that fit them all, or allow prompts of {longest} tokens in all."
            )


def _lengths(config: DictConfig, prompts: Sequence[Messages]) -> list[int]:
    model = config.actor_rollout_ref.model
    _, tokenizer = PromptFormat.of_model(model.tokenizer_path or model.path, model.trust_remote_code)
    return list(map(len, configured_format(config, model.path, tokenizer).tokens(tokenizer, prompts)))
