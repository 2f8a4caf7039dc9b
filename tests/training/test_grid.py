from dataclasses import replace
from pathlib import Path

import pytest
from omegaconf import OmegaConf

from mathforge_verl.cli.compare import _check_baseline
from mathforge_verl.cli.main import main
from mathforge_verl.errors import MathforgeError
from mathforge_verl.reports.analysis import Options, analyse
from mathforge_verl.runs.collection import list_runs
from mathforge_verl.training.compose import compose
from mathforge_verl.training.grid import plan_grid
from mathforge_verl.training.questions import read_questions
from tests.reports.folders import write_run
from tests.tiny import graded_problems, problem, save_tiny_model, write_problems

BASE = ["hardware=cpu", "model_path=org/model", "data.train_files=train.parquet", "steps=25"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_problems("train.parquet", graded_problems())


def test_each_run_has_its_own_folders_and_name_and_all_share_their_validation(tmp_path):
    grid = plan_grid([*BASE, "method=grpo,dgpo", "seed=range(2)", "run_dir=grid", "trainer.rollout_data_dir=dump"])
    assert list(grid.runs) == [f"{method}-uniform-seed{seed}" for method in ("grpo", "dgpo") for seed in (0, 1)]
    for name, config in grid.runs.items():
        trainer = config.trainer
        assert name == f"{config.method.name}-uniform-seed{config.actor_rollout_ref.rollout.seed}"
        assert (trainer.experiment_name, trainer.test_freq) == (name, 3)
        assert Path(trainer.default_local_dir) == Path(config.run_dir, "checkpoints")
        assert (Path(config.run_dir), Path(trainer.rollout_data_dir)) == (grid.folder / name, tmp_path / "dump" / name)
    assert len({tuple(read_questions(config).val.ids) for config in grid.runs.values()}) == 1
    assert len({tuple(read_questions(compose([*BASE, f"seed={seed}"])).val.ids) for seed in (0, 1)}) == 2


def test_a_seed_reaches_every_key_that_hydra_would_give_it_to_and_no_other_run():
    earlier = {}
    shared = [compose([*BASE, f"seed={seed}"], earlier=earlier) for seed in (3, 4)]
    assert len(earlier) == 1
    assert shared == [compose([*BASE, f"++seed={seed}"]) for seed in (3, 4)]


def test_a_grid_that_grows_keeps_its_folders():
    (small,) = plan_grid([*BASE, "method=grpo"]).runs.values()
    larger = plan_grid([*BASE, "steps=50", "stall_minutes=9", "method=grpo,grpo", "seed=0,1"]).runs.values()
    assert [config.run_dir for config in larger] == [small.run_dir, small.run_dir.replace("seed0", "seed1")]


def test_a_run_keeps_its_folder_when_another_key_begins_to_vary():
    first = plan_grid([*BASE, "run_dir=grid", "actor_rollout_ref.actor.optim.lr=1e-5"])
    first.folder.mkdir()
    list_runs(first.folder, list(first.runs), first.marks)
    wider = plan_grid([*BASE, "run_dir=grid", "steps=50", "actor_rollout_ref.actor.optim.lr=1e-5,2e-5"])
    longer = plan_grid([*BASE, "run_dir=grid", "steps=25,50", "actor_rollout_ref.actor.optim.lr=1e-5"])
    assert list(wider.runs) == [*first.runs, "dgpo-uniform-lr_2e-05-seed0"]
    assert list(longer.runs) == [*first.runs, "dgpo-uniform-steps_50-seed0"]


def test_a_damaged_run_fails_alone_and_a_wrong_baseline_before_training(tmp_path, capsys):
    (tmp_path / "grid" / "dgpo-uniform-seed0").mkdir(parents=True)
    (tmp_path / "grid" / "dgpo-uniform-seed0" / "run.json").write_text('{"format_version": 1}')
    assert main(["compare", *BASE, "run_dir=grid", "--baseline", "grop"]) == 1
    assert "--baseline grop names no method" in capsys.readouterr().err
    assert main(["compare", *BASE, "run_dir=grid"]) == 1
    assert "error: dgpo-uniform-seed0 failed: KeyError" in capsys.readouterr().err


@pytest.mark.parametrize("varied", ["data.max_prompt_length=50,200", f"prompt.system=a,{'b' * 150}"])
def test_a_grid_that_would_drop_different_validation_questions_is_refused(varied):
    save_tiny_model(Path("model"))
    overrides = [*BASE, "model_path=model", "data.val_files=val.parquet", "data.filter_overlong_prompts=true"]
    overrides += ["data.max_prompt_length=200", varied]
    write_problems("val.parquet", [problem("1"), problem("1" * 300)])
    assert len(plan_grid(overrides).runs) == 2
    write_problems("val.parquet", [problem("1"), problem("1" * 100)])
    with pytest.raises(MathforgeError, match="drop different validation questions"):
        plan_grid(overrides)


def test_awkward_values_give_safe_and_different_folders():
    grid = plan_grid([*BASE, "prompt.system='a, b','a; b','../..'", "+trainer.extra=[1,2]", "trainer.test_freq=-1"])
    assert [config.prompt.system for config in grid.runs.values()] == ["a, b", "a; b", "../.."]
    for config in grid.runs.values():
        assert (Path(config.run_dir).resolve().parent, config.trainer.test_freq) == (grid.folder, -1)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["method=grpo,dgop"], "With method=dgop: Unknown method 'dgop'"),
        (["seed=range(1000000000)"], "the limit is 1,000"),
        (["seed=range(0)"], "has no values"),
        (["seed=interval(0,1)"], "List the values of seed"),
        (["run_dir=a,b"], "run_dir takes one folder"),
        (["data.train_files=a.parquet,b.parquet"], "differ in data.train_files, so they would validate on different"),
        (["data.val_files=a.parquet,b.parquet"], "differ in data.val_files"),
    ],
)
def test_refusals(overrides, message):
    with pytest.raises(MathforgeError, match=message):
        plan_grid([*BASE, *overrides])


@pytest.mark.parametrize(
    ("wanted", "arm"),
    [
        ("grpo,uniform", "grpo, lr=2e-05"),
        ("lr=1e-5", "dapo, lr=1e-05"),  # Also the default of a critic.
        ("method=grpo, optim.lr=1e-5", "grpo, lr=1e-05"),
        ("grid/dapo-uniform-lr_2e-05-seed0", "dapo, lr=2e-05"),
        *((wrong, None) for wrong in ("dgae", "grpo,online", "lr=typo", "seed=0", "other/dapo-uniform-lr_2e-05-seed0")),
    ],
)
def test_a_baseline_passes_before_training_just_if_the_report_will_find_it(wanted, arm, planned):
    grid = replace(planned, folder=Path("grid"))
    for name, config in grid.runs.items():
        write_run(grid.folder / name, [0.1, 0.2], config.method.name, 0, more=OmegaConf.to_container(config))
    folders = [grid.folder / name for name in grid.runs]
    checks = [
        lambda: _check_baseline(wanted, grid) or arm,
        lambda: next(each.name for each in analyse(folders, Options(wanted)).arms if each.final.verdict == "baseline"),
    ]
    for check in checks:
        if arm:
            assert check() == arm
        else:
            with pytest.raises(MathforgeError, match="--baseline"):
                check()


@pytest.fixture(scope="module")
def planned():
    return plan_grid([*BASE, "method=dapo,grpo", "actor_rollout_ref.actor.optim.lr=2e-5,1e-5", "run_dir=grid"])
