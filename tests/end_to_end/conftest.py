import pytest

from tests.tiny import graded_problems, save_tiny_model, write_problems


@pytest.fixture(scope="session")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    save_tiny_model(folder / "model")
    write_problems(folder / "train.parquet", graded_problems())
    # As the example scripts expect them.
    rows = graded_problems(84)
    for name, part in {"gsm8k/train": rows[:48], "gsm8k/test": rows[48:52], "math/train": rows[52:]}.items():
        (folder / name).parent.mkdir(exist_ok=True)
        write_problems(folder / f"{name}.parquet", part)
    return folder
