import json

import pytest

from mathforge_verl.errors import MathforgeError
from mathforge_verl.runs import RunFolder


@pytest.fixture
def run(tmp_path):
    return RunFolder(tmp_path / "run")


def test_rows_are_strict_json_and_a_torn_last_row_is_left_out(run):
    with run.claim("seed: 0\n"):
        run.add_metrics({"step": 1, "loss": float("nan")})
    with run.metrics.open("a") as stream:
        stream.write('{"step": 2, "lo')
    assert run.read_metrics() == [{"step": 1, "loss": None}]
    assert run.config.read_text() == "seed: 0\n"
    assert json.loads(run.manifest.read_text())["format_version"] == 1


def test_results_are_never_overwritten(run):
    with run.claim("first"):
        run.add_metrics({"step": 0})
    with pytest.raises(MathforgeError, match="already holds"), run.claim("second"):
        pass
    assert (run.config.read_text(), run.read_metrics()) == ("first", [{"step": 0}])


def test_a_run_that_never_started_can_be_tried_again(run):
    for config in ("first", "second"):
        with run.claim(config):
            pass
    assert (run.config.read_text(), run.read_metrics()) == ("second", [])


def test_two_runs_cannot_share_a_folder(run):
    with run.claim("first"), pytest.raises(MathforgeError, match="Another run"), RunFolder(run.path).claim("second"):
        pass


def test_someone_elses_files_are_left_alone(tmp_path):
    (tmp_path / "train.parquet").write_text("mine")
    with pytest.raises(MathforgeError, match="not a run folder"), RunFolder(tmp_path).claim(""):
        pass
    assert [file.name for file in tmp_path.iterdir()] == ["train.parquet"]


def test_a_later_format_is_not_misread(run):
    with run.claim(""):
        run.manifest.write_text('{"format_version": 2}')
    with pytest.raises(MathforgeError, match="format version 2"):
        run.read_metrics()
