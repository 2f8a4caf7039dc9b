"""The AdaRFT authors' pools, for the tests that run where they are at hand."""

from functools import cache
from pathlib import Path

import pytest

from mathforge_verl.theory.pool_files import read_pool

SHARED = Path(__file__).parents[3] / "shared" / "data"


def shared_file(name):
    if not (SHARED / name).exists():
        pytest.skip(f"../shared/data/{name} is absent")
    return str(SHARED / name)


@cache
def real_pool(name):
    return read_pool(shared_file(f"pools/deepscaler_{name}.parquet"))
