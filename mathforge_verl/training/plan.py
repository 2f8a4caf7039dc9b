"""A run's effective settings, in a few lines."""

from omegaconf import DictConfig

from mathforge_verl.data.prompt_format import PLAIN_TEMPLATE, PromptFormat
from mathforge_verl.training.parts import can_continue, has_critic, total_steps, uses_our_grader
from mathforge_verl.training.questions import RunQuestions


def describe(config: DictConfig, questions: RunQuestions, prompt_format: PromptFormat, longest_prompt: int) -> str:
    data, trainer = config.data, config.trainer
    model, actor, rollout = (config.actor_rollout_ref[name] for name in ("model", "actor", "rollout"))
    updates = actor.ppo_epochs * -(-data.train_batch_size // actor.ppo_mini_batch_size)
    function, threshold = config.reward.custom_reward_function, config.grading.accuracy_threshold
    steps, keep = total_steps(config, len(questions.train)), checkpoints_to_keep(config)
    lines = {
        "Method": [
            config.method.name != "verl" and config.method.name,
            f"estimator {config.algorithm.adv_estimator}",
            config.method.question_weight.name != "equal" and f"weights {config.method.question_weight.name}",
            config.method.valid_mean and "mean over valid groups",
            config.algorithm.filter_groups.enable and "silent groups resampled",
            f"curriculum {config.curriculum.name}",
            f"seed {config.seed}",
        ],
        "Model": [
            config.model_path,
            model.lora_rank and f"LoRA rank {model.lora_rank}",
            has_critic(config) and "with a critic",
            f"{trainer.n_gpus_per_node * trainer.nnodes} {trainer.device} rank(s)",
            f"{rollout.name} rollout",
            "fast step" if config.fast_step else "plain step",
        ],
        "Steps": [
            f"{steps:,} of {data.train_batch_size} questions × {rollout.n} responses",
            f"{updates} update(s) each",
            updates > 1 and f"clips {actor.clip_ratio_low} and {actor.clip_ratio_high}",
            f"lr {actor.optim.lr:g}",
            actor.use_kl_loss and f"KL loss {actor.kl_loss_coef:g}",
            config.algorithm.use_kl_in_reward and f"KL in the reward {config.algorithm.kl_ctrl.kl_coef:g}",
            actor.entropy_coeff and f"entropy {actor.entropy_coeff:g}",
        ],
        "Data": [
            f"{len(questions.train):,} questions train and {len(questions.val):,} validate",
            f"prompts up to {longest_prompt} tokens",
            f"responses up to {data.max_response_length}",
            prompt_format.chat_template == PLAIN_TEMPLATE and "no chat template, so as 'Question: ... Answer:'",
        ],
        "Reward": [
            "mathforge's grader" if uses_our_grader(config) else f"{function.name} in {function.path}",
            uses_our_grader(config) and config.grading.last_number and "taking a last number too",
            threshold is not None and f"right from {threshold:g}",
            config.reward.reward_manager.name != "naive" and f"manager {config.reward.reward_manager.name}",
        ],
        "Output": [
            config.run_dir,
            f"a checkpoint every {trainer.save_freq} steps" if trainer.save_freq > 0 else "no checkpoints",
            trainer.save_freq > 0 and (f"keeping the last {keep}" if keep else "keeping all"),
            trainer.save_freq > 0 and not can_continue(config) and "which lack what it takes to continue",
            not trainer.default_local_dir.startswith(config.run_dir) and f"in {trainer.default_local_dir}",
        ],
    }
    if trainer.val_only:
        lines["Steps"] = [f"none: only a validation of {trainer.resume_from_path or 'the untrained model'}"]
    return "\n".join(f"{name:<7}{', '.join(str(part) for part in parts if part)}" for name, parts in lines.items())


def checkpoints_to_keep(config: DictConfig) -> int | None:
    """An actor and its critic stay together, so the larger of the two limits holds."""
    keep = config.trainer.max_actor_ckpt_to_keep
    return max(keep, config.trainer.max_critic_ckpt_to_keep or 0) if keep else None
