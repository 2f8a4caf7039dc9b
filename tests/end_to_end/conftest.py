import pytest

from tests.tiny import graded_problems, save_tiny_model, write_problems


@pytest.fixture(scope="session")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    save_tiny_model(folder / "model")
    write_problems(folder / "train.parquet", graded_problems())
    return folder
