"""What `mathforge submit` uploads and runs, and what it says without a cluster."""

import os
import socket
import stat
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import chain, repeat
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
from ray.job_submission import JobStatus

from mathforge_verl.cli.main import main
from mathforge_verl.cluster import connect, jobs
from mathforge_verl.cluster.bundle import ENTRY_POINT, Bundle, files_under
from mathforge_verl.errors import MathforgeError
from mathforge_verl.training.compose import compose
from mathforge_verl.training.submission import bundle


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    for name in ("HF_TOKEN", "WANDB_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def unpacked(job, tmp_path):
    folder = tmp_path / "working_dir_files" / "package"
    folder.mkdir(parents=True)
    return folder, job.write(folder)


def test_the_job_has_the_same_settings_and_only_the_files_that_it_uses(tmp_path, monkeypatch):
    plugins = ["a/plug.py", "../b/plug.py", "/far.py"]
    used = {
        "recipe/mine.yaml": f"# @package _global_\ndefaults: [/sizes, _self_]\nplugins: {plugins}",
        "sizes.yaml": "# @package _global_\nsteps: 7",
        "verl/script.yaml": "custom_reward_function: {path: my reward.py, name: score}",
        **{name: f"# {name}" for name in ("a/plug.py", "../b/plug.py", "my reward.py", "lib/helper.py")},
    }
    write(used | dict.fromkeys(["keys.yaml", "recipe/old.yaml", "lib/.env", "data/one.parquet", "a/other.py"], "no"))
    overrides = ["recipe=mine", "data.train_files=[data/*.parquet,org/set:train]", "model_path=org/model"]
    job = bundle("train", ["--config-dir=.", *overrides, "-cp", "verl", "-cn", "script"], overrides, ["lib"])
    assert sorted(file.read_text() for file in job.files.values()) == sorted(used.values())
    assert job.left_here == (f"{Path.cwd()}/data/*.parquet",)

    monkeypatch.chdir(unpacked(job, tmp_path)[0])
    options = {flag: job.arguments[job.arguments.index(flag) + 1] for flag in ("--config-dir", "--config-path")}
    overrides = [argument for argument in job.arguments if "=" in argument]
    config = compose(overrides, [options["--config-dir"]], f"{options['--config-path']}/script")
    assert config.steps == 7 and config.model_path == "org/model"
    assert config.data.train_files == [*job.left_here, "org/set:train"]
    *carried, far = [config.reward.custom_reward_function.path, *config.plugins]
    assert [Path(file).read_text() for file in carried] == ["# my reward.py", "# a/plug.py", "# ../b/plug.py"]
    assert far == "/far.py" and not any(Path(file).is_absolute() for file in carried)
    assert Path(config.run_dir).is_relative_to(Path.home())


def test_a_grid_takes_the_files_of_all_its_runs():
    write({f"configs/recipe/{name}.yaml": "# @package _global_\nsteps: 1" for name in "abc"})
    overrides = ["recipe=a,b", "seed=0,1"]
    job = bundle("compare", ["--config-dir", "configs", *overrides], overrides)
    assert [file.name for file in job.files.values()] == ["a.yaml", "b.yaml"]
    assert job.arguments[:3] == ["compare", *overrides]


def test_text_stays_text_and_keys_stay_out_of_the_jobs_record(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_notARealToken1234")
    variable = "+ray_kwargs.ray_init.runtime_env.env_vars.JUDGE=notARealKey"
    overrides = ["prompt.system='$(touch x); `y` \"z\"\n$HF_TOKEN'", variable]
    job = bundle("train", overrides, overrides)
    folder, runtime_env = unpacked(job, tmp_path)
    assert "notAReal" not in f"{ENTRY_POINT} {runtime_env} {job.shown}"
    holders = [file for file in folder.rglob("*") if file.is_file() and "notAReal" in file.read_text()]
    assert [stat.S_IMODE(file.stat().st_mode) for file in holders] == [0o600, 0o600]

    def run():
        path = f"{Path('bin').absolute()}:{os.defpath}"
        return subprocess.run(ENTRY_POINT, shell=True, cwd=folder, env={"PATH": path}, capture_output=True, text=True)

    write({"bin/mathforge": '#!/bin/sh\nprintf "%s|" "$HF_TOKEN" "$@"'})
    Path("bin/mathforge").chmod(0o700)
    assert run().stdout.split("|") == ["hf_notARealToken1234", "train", *overrides, ""]


def test_a_node_without_the_package_says_so(tmp_path):
    folder, _ = unpacked(Bundle(["train"], {}, ""), tmp_path)
    node = subprocess.run(["/bin/sh", ".mathforge/job.sh"], cwd=folder, env={"PATH": "."}, capture_output=True)
    assert node.returncode == 127 and b"has no mathforge command. Install mathforge-verl" in node.stderr


@pytest.mark.parametrize(("name", "cause"), [("..", "outside the current folder"), ("absent", "nothing to include")])
def test_include_refuses_what_has_no_place(name, cause):
    with pytest.raises(MathforgeError, match=cause):
        files_under(name)


@pytest.fixture
def closed_port(monkeypatch):
    monkeypatch.setenv("RAY_AUTH_TOKEN", "0" * 64)
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{bound.getsockname()[1]}"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["train", "steps=1"], "Cannot reach the Ray cluster at http://127.0.0.1"),
        (["train", "stepz=1"], "Did you mean steps?"),
        (["grade"], "Choose from: train"),
        (["stop"], "mathforge submit stop JOB"),
        (["list", "--address", "ray://127.0.0.1:1"], "no address of a Ray dashboard"),
        (["list", "--address", ""], "no address of a Ray dashboard"),
    ],
)
def test_bad_input_is_named(closed_port, arguments, cause, capsys):
    assert main(["submit", "--address", closed_port, *arguments]) == 1
    assert cause in capsys.readouterr().err


def test_a_server_that_is_silent_or_not_ray_is_named(closed_port, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as server:
        address = f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.handle_request, daemon=True).start()
        with pytest.raises(MathforgeError, match="does not answer as Ray's Jobs API"):
            jobs.Jobs(address)
        monkeypatch.setattr(jobs, "_SECONDS_TO_ANSWER", 0.2)
        with pytest.raises(MathforgeError, match="Cannot reach"):
            jobs.Jobs(address)


def test_train_names_an_address_that_it_cannot_join(closed_port):
    for address, cause in {closed_port: "Cannot reach", f"http://{closed_port}": "mathforge submit train"}.items():
        with pytest.raises(MathforgeError, match=cause):
            connect.join(address, connect.Needs(1, 1, 1, 1), {})


@pytest.mark.parametrize(("drivers", "ours"), [(3, 3), (-9, 137), (None, 1), (0, 1)])
def test_a_failed_job_never_gives_zero(drivers, ours):
    assert jobs.exit_code(SimpleNamespace(status=JobStatus.FAILED, driver_exit_code=drivers)) == ours


def test_following_outlasts_a_short_outage_but_not_a_long_one(monkeypatch):
    running, done = (SimpleNamespace(status=status) for status in (JobStatus.RUNNING, JobStatus.SUCCEEDED))
    client = mock.Mock()
    client.get_job_info.side_effect = chain([running, ConnectionError(), done], repeat(ConnectionError()))
    client.get_job_logs.side_effect = ["one\ntw", "one\ntwo\nend"]
    monkeypatch.setattr(jobs, "_Client", lambda address: client)
    monkeypatch.setattr(jobs, "_SECONDS_BETWEEN_LOOKS", 0.01)
    cluster, shown = jobs.Jobs("127.0.0.1:1"), []
    assert cluster.follow("job", shown.append) is done
    assert shown == ["one\n", "two\nend"]
    monkeypatch.setattr(jobs, "_SECONDS_OF_OUTAGE", 0.1)
    with pytest.raises(MathforgeError, match="may still be running"):
        cluster.follow("job", shown.append)
