"""A veRL platform whose devices are CPU processes."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import psutil
import torch
import torch.distributed
from verl.plugin.platform import PlatformBase, PlatformRegistry


def _device_module() -> ModuleType:
    """torch.cpu, plus the calls that veRL expects of torch.cuda. There is no device memory to measure or free."""
    module = ModuleType("mathforge_cpu")
    vars(module).update(
        {name: getattr(torch.cpu, name) for name in torch.cpu.__all__},
        empty_cache=lambda: None,
        get_device_name=lambda *_: "CPU",
        get_rng_state=torch.get_rng_state,
        set_rng_state=torch.set_rng_state,
        manual_seed=torch.manual_seed,
        mem_get_info=lambda *_: (psutil.virtual_memory().available, psutil.virtual_memory().total),
    )
    for name in ("memory_allocated", "memory_reserved", "max_memory_allocated", "max_memory_reserved"):
        setattr(module, name, lambda *_: 0)
    return module


@PlatformRegistry.register(platform="cpu")
class PlatformCPU(PlatformBase):
    device_name = "cpu"
    vendor_name = "generic"
    device_module = _device_module()

    def is_available(self) -> bool:
        return True

    def is_platform_available(self, use_smi_check: bool = False) -> bool:
        """Never detected, only chosen: the head node of a GPU cluster often has no GPU."""
        return False

    def communication_backend_name(self) -> str:
        """veRL asks for this just before a rank joins its group, to build "cpu:gloo,cpu:gloo", which torch rejects.

        It leaves an existing group alone, so the rank joins here.
        """
        if os.environ.get("WG_BACKEND") == "ray" and not torch.distributed.is_initialized():
            rank, world_size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
            init_method = os.environ.get("DIST_INIT_METHOD")
            torch.distributed.init_process_group("gloo", init_method, rank=rank, world_size=world_size)
        return "gloo"

    def ray_resource_name(self) -> str:
        """veRL counts only GPUs and NPUs, so each rank takes a logical GPU."""
        return "GPU"

    def visible_devices_envvar(self) -> str:
        return "CUDA_VISIBLE_DEVICES"

    def ray_noset_envvars(self) -> list[str]:
        return ["RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES"]

    def current_device(self) -> str:
        return "cpu"

    def device_count(self) -> int:
        return 1

    def manual_seed(self, seed: int) -> None:
        torch.manual_seed(seed)

    manual_seed_all = manual_seed

    def get_device_capability(self, device_index: int = 0) -> tuple[None, None]:
        return None, None

    def is_ipc_supported(self) -> bool:
        return False

    @contextmanager
    def nvtx_range(self, msg: str) -> Iterator[None]:
        yield

    def _does_not_apply(self, *_: Any, **__: Any) -> None:
        return None

    set_device = synchronize = set_allocator_settings = empty_cache = _does_not_apply
    profiler_start = profiler_stop = cudart = _does_not_apply
