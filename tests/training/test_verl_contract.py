"""The private names of veRL and Ray that we override, call or replace. An upgrade that moves one fails here first."""

import inspect
import pkgutil
from pathlib import Path

import hydra
import pytest
import verl
from omegaconf import OmegaConf
from verl.single_controller.ray import ResourcePoolManager

from mathforge_verl.runs.settings import flatten
from mathforge_verl.training.compose import _verls_defaults
from mathforge_verl.training.resources import CPUS_PER_RANK

TRAINER = "verl.trainer.ppo.v1.trainer_sync:PPOTrainerSync"
FSDP = "verl.workers.engine.fsdp.transformer_impl"
AGENT = "verl.trainer.ppo.v1.agent_loop_tq:AgentLoopWorkerTQ.__ray_actor_class__"

SIGNATURES = {
    f"{TRAINER}._build_replay_buffer": "self",
    f"{TRAINER}._init_dataloader": "self",
    f"{TRAINER}._init_resource_pool_mgr": "self",
    f"{TRAINER}._next_train_batch": "self num_prompts",
    f"{TRAINER}._add_prompts_to_generate": "self num_prompts",
    f"{TRAINER}._compute_old_log_prob": "self batch metrics",
    f"{TRAINER}._compute_advantage": "self batch metrics",
    f"{TRAINER}._update_actor": "self batch metrics",
    f"{TRAINER}._save_checkpoint": "self",
    f"{TRAINER}._load_checkpoint": "self",
    f"{TRAINER}._validate": "self",
    f"{AGENT}._run_agent_loop": "self sampling_params trajectory agent_name trace kwargs",
    f"{AGENT}._compute_score": "self outputs kwargs",
    f"{FSDP}:FSDPEngine._build_module": "self",
    f"{FSDP}:FSDPEngine._build_fsdp_module": "self module",
    "verl.utils.model:load_valuehead_model": "local_path torch_dtype model_config trust_remote_code",
    "ray._private.state:available_resources_per_node": "",
    "ray._private.state:actors": "actor_id job_id actor_state_name",
    "ray._private.utils:get_num_cpus": "override_docker_cpu_warning truncate",
}

# Where a name is looked up or set, which is what our subclasses and replacements depend on.
USES = {
    f"{TRAINER}._balance_batch": "worker_group._dispatch_info[role] = dp_rank_mapping",
    f"{TRAINER}._init_dataloader": "self.train_dataset = create_rl_dataset(",
    f"{TRAINER}.__init__": "self.kl_ctrl_in_reward =",
    "verl.utils.tracking:_TensorboardAdapter.__init__": "self.writer = SummaryWriter(",
    f"{TRAINER}.fit": "self.logger = Tracking(",
    "verl.utils.tracking:Tracking.log": "self.logger.items()",
    f"{FSDP}:FSDPEngine.forward_backward_batch": "micro_batches, indices = prepare_micro_batches(",
    f"{FSDP}:FSDPEngine._build_fsdp_module": "CPUOffloadPolicy(pin_memory=True)",
    f"{FSDP}:FSDPEngine._build_module": "from verl.utils.model import load_valuehead_model",
    f"{FSDP}:FSDPEngine.__init__": "self._autocast_dtype =",
    "verl.workers.rollout.base:get_rollout_class": "_ROLLOUT_REGISTRY[(rollout_name, mode)]",
    "verl.single_controller.ray.base:create_colocated_worker_cls": "self.worker_dict = {}",
    f"{AGENT}._agent_loop_postprocess": "fields=list_of_dict_to_tensordict(fields)",
    "verl.experimental.agent_loop.agent_loop:AgentLoopWorker._run_agent_loop": "hydra.utils.instantiate(",
    "transfer_queue.interface:init": "_TQ_CONTROLLER = TransferQueueController.options(",
    "transfer_queue.interface:_init_from_existing": "if _TQ_CONTROLLER is None:",
    "ray._private.node:Node.start_head_processes": "self.start_api_server(",
}


@pytest.mark.parametrize("name", SIGNATURES)
def test_signature(name):
    parameters = inspect.signature(pkgutil.resolve_name(name)).parameters
    assert [name for name in parameters if name != "_ray_trace_ctx"] == SIGNATURES[name].split()


@pytest.mark.parametrize("name", USES)
def test_use(name):
    assert USES[name] in inspect.getsource(pkgutil.resolve_name(name))


def test_a_rank_asks_for_its_backend_before_it_looks_for_a_group():
    source = inspect.getsource(pkgutil.resolve_name("verl.utils.distributed:initialize_global_process_group_ray"))
    assert source.index("get_nccl_backend()") < source.index("is_initialized()")


def test_cpus_reserved_by_a_rank():
    assert ResourcePoolManager({}, {}).max_colocate_count == CPUS_PER_RANK


def test_verls_listing_holds_the_defaults_that_hydra_composes():
    folder = Path(verl.__file__).parent / "trainer" / "config"
    with hydra.initialize_config_dir(str(folder), version_base=None):
        assert _verls_defaults(folder) == dict(flatten(OmegaConf.to_container(hydra.compose("ppo_trainer"))))
