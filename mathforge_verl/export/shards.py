"""Joins the weights that FSDP's ranks saved. veRL's merger would cast them to bf16."""

import json
import logging
from pathlib import Path

import torch
from torch.distributed.tensor import DTensor, Shard

from mathforge_verl.errors import MathforgeError


def read_weights(folder: Path) -> dict[str, torch.Tensor]:
    """`folder` is a checkpoint's actor folder."""
    ranks = json.loads((folder / "fsdp_config.json").read_bytes())["world_size"]
    logging.getLogger("torch.distributed.device_mesh").setLevel(logging.ERROR)  # It warns that no ranks are running.
    shards = [_read(folder / f"model_world_size_{ranks}_rank_{rank}.pt") for rank in range(ranks)]
    return {name: _join([shard[name] for shard in shards]) for name in shards[0]}


def _read(file: Path) -> dict[str, torch.Tensor]:
    try:
        return torch.load(file, map_location="cpu", mmap=True, weights_only=True)
    except Exception as error:  # torch has no one error for a damaged file.
        raise MathforgeError(f"Cannot read {file}: {error}") from error


def _join(parts: list[torch.Tensor]) -> torch.Tensor:
    first = parts[0]
    if not isinstance(first, DTensor):
        return first  # Every rank has all of it.
    placement = first.placements[-1]
    if not isinstance(placement, Shard):
        return first.to_local()
    # With hybrid sharding, the further rows of the mesh are copies.
    ranks = first.device_mesh.mesh.reshape(-1, first.device_mesh.mesh.shape[-1])[0].tolist()
    return torch.cat([parts[rank].to_local() for rank in ranks], placement.dim)
