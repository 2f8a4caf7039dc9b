"""Small files of problems, and what the reader makes of them."""

import json

import pyarrow as pa
import pyarrow.parquet

from mathforge_verl.data.reader import read_problems


def save(path, content):
    """Text and bytes are written as they are, and rows in the format of the file's name."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str | bytes):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    elif path.suffix == ".parquet":
        pyarrow.parquet.write_table(content if isinstance(content, pa.Table) else pa.Table.from_pylist(content), path)
    else:
        path.write_text("".join(json.dumps(row) + "\n" for row in content))
    return path


def read(*paths, **options):
    return read_problems([str(path) for path in paths], **options)


def verl_row(text, gold="1", **extra_info):
    row = {"data_source": "s", "prompt": [{"role": "user", "content": text}], "reward_model": {"ground_truth": gold}}
    return row | ({"extra_info": extra_info} if extra_info else {})


def golds(problems):
    return [each["ground_truth"] for each in problems.table["reward_model"].to_pylist()]


def texts(problems):
    return [prompt[-1]["content"] for prompt in problems.prompts]
