"""Reads one split of a data set on the Hugging Face Hub, or of a folder laid out like one."""

from collections.abc import Collection
from pathlib import Path

import pyarrow as pa

from mathforge_verl.data.columns import Columns
from mathforge_verl.data.files import FORMATS, format_of, read_file
from mathforge_verl.data.findings import listed, printable
from mathforge_verl.data.tables import stack
from mathforge_verl.errors import MathforgeError


def read_data_set(name: str, config: str | None, split: str | None, columns: Columns, notes: list[str]) -> pa.Table:
    import datasets  # Seconds that a plain file should not pay.

    try:
        if any(Path(name, marker).is_file() for marker in ("state.json", "dataset_dict.json")):
            saved = datasets.load_from_disk(name)
            splits = saved if isinstance(saved, dict) else {split or "train": saved}
            return splits[_choose(splits, split)].with_format("arrow")[:]
        builder = datasets.load_dataset_builder(name, config)
        files = builder.config.data_files or {}
        split = _choose(files or builder.info.splits, split)
        addresses = list(files.get(split, ()))
        kinds = set(map(format_of, addresses))
        # `datasets` would read the answer 073 as 73. Parquet is left to it, as its cache also serves offline.
        if kinds and kinds <= set(FORMATS) and not (kinds == {".parquet"} and builder.name == "parquet"):
            paths = datasets.DownloadManager().download(addresses)
            pairs = zip(paths, addresses, strict=True)
            return stack([read_file(Path(path), address, columns, notes) for path, address in pairs], columns.exact)[0]
        builder.download_and_prepare()
        return builder.as_dataset(split).with_format("arrow")[:]
    except MathforgeError:
        raise
    except Exception as error:  # `datasets` passes on the errors of every library under it.
        raise MathforgeError(
            f"it is no file, and cannot be loaded as a data set (NAME, NAME:SPLIT or NAME:CONFIG:SPLIT): "
            f"{printable(' '.join(str(error).split()))}"
        ) from error


def _choose(splits: Collection[str], wanted: str | None) -> str:
    """No split is the default: `train` would be a silently wrong validation set."""
    names = list(map(str, splits))
    if wanted is None and len(names) == 1:
        return names[0]
    if wanted is None or wanted not in names:
        raise MathforgeError(f"its splits are {listed(names)}. Name one, as NAME:SPLIT or NAME:CONFIG:SPLIT.")
    return wanted
