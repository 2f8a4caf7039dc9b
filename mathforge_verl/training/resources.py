"""What a run takes of a Ray cluster."""

from omegaconf import DictConfig

from mathforge_verl.cluster.connect import Needs
from mathforge_verl.errors import MathforgeError

CPUS_PER_RANK = 3  # veRL's ResourcePoolManager.max_colocate_count


def needs_of(config: DictConfig) -> Needs:
    ranks = config.trainer.n_gpus_per_node
    storage_units = config.transfer_queue.backend.SimpleStorage.num_data_storage_units
    # Beside the ranks: TransferQueue's controller and storage, and one CPU that actors need while they start.
    return Needs(config.trainer.nnodes, ranks, ranks * CPUS_PER_RANK, other_cpus=storage_units + 2)


def local_gpus(wanted: int) -> int:
    """How many this machine has, if it has enough."""
    import torch  # Seconds that a comparison on a CPU or a cluster need not pay.

    if not (found := torch.cuda.device_count()):
        raise MathforgeError(
            "No GPU was found. Add hardware=cpu to train on the CPU, or name a cluster in RAY_ADDRESS."
        )
    if found < wanted:
        raise MathforgeError(f"trainer.n_gpus_per_node is {wanted}, but this machine has {found} GPU(s).")
    return found
