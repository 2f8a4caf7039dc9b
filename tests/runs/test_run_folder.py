import json
import shutil

import pytest

from mathforge_verl.errors import MathforgeError
from mathforge_verl.runs import RunFolder


@pytest.fixture
def run(tmp_path):
    return RunFolder(tmp_path / "run")


def claim(run, settings="first", checkpoints=None):
    def check(saved):
        if saved != settings:
            raise MathforgeError("other settings")

    return run.claim(checkpoints or run.path / "checkpoints", settings, check)


def save(run, step, keep=None):
    run.checkpoints.begin(step)
    (run.checkpoints.path(step) / "weights").write_text("weights")
    run.add_metrics({"step": step})
    run.checkpoints.commit(step, {"log_sizes": run.log_sizes()}, keep)


def test_rows_are_strict_json_and_a_torn_last_row_is_left_out(run):
    with claim(run):
        run.add_metrics({"step": 1, "loss": float("nan")})
    with run.metrics.open("a") as stream:
        stream.write('{"step": 2, "lo')
    assert run.read_metrics() == [{"step": 1, "loss": None}]
    assert json.loads(run.manifest.read_text())["format_version"] == 1


@pytest.mark.parametrize(("step", "is_kept"), [(0, False), (1, True)])
def test_a_folder_goes_to_other_settings_only_before_its_first_step(run, step, is_kept):
    with claim(run):
        run.add_metrics({"step": step})
    try:
        with claim(run, "second"):
            pass
    except MathforgeError:
        assert is_kept
    assert run.read_manifest()["settings"] == ("first" if is_kept else "second")


def test_two_runs_share_neither_a_folder_nor_a_checkpoint_folder(run, tmp_path):
    with claim(run, checkpoints=tmp_path / "shared"):
        for other in (RunFolder(run.path), RunFolder(tmp_path / "other")):
            with pytest.raises(MathforgeError, match="Another run"), claim(other, checkpoints=tmp_path / "shared"):
                pass
        save(run, 1)
    with pytest.raises(MathforgeError, match="saved by another run"), claim(other, checkpoints=tmp_path / "shared"):
        pass


def test_someone_elses_files_are_left_alone(tmp_path):
    (tmp_path / "train.parquet").write_text("mine")
    with pytest.raises(MathforgeError, match="not a run folder"), claim(RunFolder(tmp_path)):
        pass
    assert [file.name for file in tmp_path.iterdir()] == ["train.parquet"]


def test_plain_verls_checkpoints_are_neither_continued_nor_removed(run):
    with claim(run):
        save(run, 1)
    run.checkpoints.path(2).mkdir()
    run.checkpoints.remove_unfinished()
    with pytest.raises(MathforgeError, match="global_step_2 was saved by another run"), claim(run):
        pass
    with pytest.raises(MathforgeError, match="not overwritten"):
        run.checkpoints.begin(2)


@pytest.mark.parametrize("dies_in", ["flush_to_disk", "write_state", "shutil.rmtree"])
def test_the_last_good_checkpoint_outlives_a_failure_at_any_point(run, monkeypatch, dies_in):
    with claim(run):
        save(run, 9, keep=1)
        with monkeypatch.context() as fault, pytest.raises(ZeroDivisionError):
            fault.setattr(f"mathforge_verl.runs.checkpoints.{dies_in}", lambda *_: 1 / 0)
            save(run, 10, keep=1)
    with claim(run):
        run.checkpoints.remove_unfinished()
    latest = 10 if dies_in == "shutil.rmtree" else 9
    assert run.checkpoints.latest == latest
    assert list(run.path.rglob("weights")) == [run.checkpoints.path(latest) / "weights"]


def test_rows_after_a_checkpoint_are_set_aside(run):
    with claim(run):
        run.add_metrics({"step": 1})
        sizes = run.log_sizes()
        run.add_metrics({"step": 2})
        run.add_questions([{"step": 2}])
        run.rewind(sizes)
    assert (run.read_metrics(), run.read_questions()) == ([{"step": 1}], [])
    assert (run.path / "metrics.abandoned.jsonl").read_text() == '{"step": 2}\n'
    run.metrics.write_text("")
    with pytest.raises(MathforgeError, match="shorter than when"):
        run.rewind(sizes)


def test_a_run_can_be_moved(run, tmp_path):
    with claim(run):
        save(run, 1)
    moved = RunFolder(shutil.move(run.path, tmp_path / "moved"))
    with claim(moved):
        assert moved.checkpoints.latest == 1


def test_a_later_format_is_not_misread(run):
    with claim(run):
        run.manifest.write_text('{"format_version": 2}')
    with pytest.raises(MathforgeError, match="format version 2"):
        run.read_metrics()
