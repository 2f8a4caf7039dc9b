"""veRL's own `main_ppo`, with veRL's own keys, on a Ray that stays on loopback."""

import os
import runpy
import sys
import tempfile
from pathlib import Path

from mathforge_verl.cluster.environment import loopback_environment

inputs = Path(sys.argv[1])
sys.argv[1:] = (
    f"""
algorithm.adv_estimator=dgpo
data.train_files={inputs}/train.parquet data.val_files={inputs}/train.parquet data.seed=0
data.train_batch_size=16 data.max_response_length=6 data.dataloader_num_workers=0
actor_rollout_ref.model.path={inputs}/model actor_rollout_ref.model.use_remove_padding=false
+actor_rollout_ref.model.override_config.attn_implementation=sdpa
actor_rollout_ref.actor.strategy=fsdp2 actor_rollout_ref.actor.fsdp_config.use_torch_compile=false
actor_rollout_ref.actor.ppo_mini_batch_size=16 actor_rollout_ref.actor.use_dynamic_bsz=true
actor_rollout_ref.rollout.name=torch actor_rollout_ref.rollout.n=8
actor_rollout_ref.rollout.tensor_model_parallel_size=1 actor_rollout_ref.rollout.agent.num_workers=1
reward.num_workers=1 reward.custom_reward_function.path=pkg://mathforge_verl.grading.reward
+reward.custom_reward_function.reward_kwargs.last_number=true
transfer_queue.backend.SimpleStorage.num_data_storage_units=1
trainer.device=cpu trainer.n_gpus_per_node=1 trainer.total_training_steps=1
trainer.val_before_train=false trainer.logger=[file]
""".split()
    + sys.argv[2:]
)

with tempfile.TemporaryDirectory(prefix="mf") as scratch:
    os.environ |= loopback_environment(Path(scratch))
    os.environ |= {"VERL_PLATFORM": "cpu", "VERL_FILE_LOGGER_PATH": str(Path("metrics.jsonl").resolve())}
    import ray

    from mathforge_verl.cluster.connect import Needs, start_embedded

    start_embedded(Needs(nodes=1, gpus_per_node=1, cpus_per_node=3, other_cpus=5), Path(scratch), {})
    try:
        runpy.run_module("verl.trainer.main_ppo", run_name="__main__", alter_sys=True)
    finally:
        ray.shutdown()
