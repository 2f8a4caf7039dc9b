"""`mathforge submit` and plain Ray jobs on a real cluster of two nodes, with one FSDP rank on each."""

import json
import shutil
import signal
import sys

import pytest
import requests

from mathforge_verl.runs import RunFolder
from tests.cluster.two_nodes import RAY, two_nodes
from tests.end_to_end.harness import MATHFORGE, tiny_overrides, watch_safely
from tests.tiny import graded_problems, save_tiny_model, write_problems

pytestmark = pytest.mark.ray

KEYS = {"HF_TOKEN": "hf_notARealToken1234", "WANDB_API_KEY": "not a real 'key' $HOME"}
AWKWARD_TEXT = 'a $(touch b) `c`; "d"'

# Each process that loads it leaves what it sees.
PLUGIN = """
import json, os, pathlib, sys
from huggingface_hub import get_token
from mathforge_verl.algorithms import QUESTION_WEIGHTS

QUESTION_WEIGHTS.register("mine")(lambda groups: 1 + groups.accuracy)
seen = {name: os.environ.get(name) for name in ("RANK", "WANDB_API_KEY")}
seen["node"] = seen["RANK"] and sys.modules["ray"].get_runtime_context().get_node_id()
files = [file for file in pathlib.Path().rglob("*") if file.is_file() and file.suffix != ".pyc"]
seen |= {"HF_TOKEN": get_token(), "files": {file.name: file.stat().st_mode & 0o777 for file in files}}
pathlib.Path(%r, str(os.getpid())).write_text(json.dumps(seen))
"""

RECIPE = """# @package _global_
plugins: [mine.py]
method:
  question_weight: {name: mine}
trainer: {nnodes: 2, val_before_train: false}
"""

JOINING = """
import sys, time
from unittest import mock
import ray
from mathforge_verl.cluster import connect, nodes
from mathforge_verl.errors import MathforgeError

def refusal(function, *arguments):
    try:
        function(*arguments)
    except MathforgeError as error:
        print("refused:", error)

def join(nodes, gpus):
    ray.shutdown()
    connect.join(sys.argv[1], connect.Needs(nodes, gpus, 3, 1), {"num_cpus": 64})

refusal(join, 1, 2)
join(2, 1)
refusal(nodes.check_nodes, {"the data": "on_the_head"})
with mock.patch.object(nodes, "version", lambda name: "0.0"):
    refusal(nodes.check_nodes, {})
connect.let_others_start()
ray.get((held := ray.util.placement_group([{"GPU": 1}])).ready())
with mock.patch.object(connect, "connect"), mock.patch.object(connect, "_SECONDS_TO_RELEASE", 0):
    time.sleep(1)
    refusal(connect.join, sys.argv[1], connect.Needs(2, 1, 3, 1), {})
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with two_nodes(tmp_path_factory.mktemp("nodes")) as cluster:
        yield cluster


@pytest.fixture
def project(tmp_path):
    """A user's folder, with things in it that are not for the cluster."""
    save_tiny_model(tmp_path / "model")
    write_problems(tmp_path / "train.parquet", graded_problems())
    (tmp_path / "seen").mkdir()
    (tmp_path / "recipe").mkdir()
    (tmp_path / "recipe" / "mine.yaml").write_text(RECIPE)
    (tmp_path / "mine.py").write_text(PLUGIN % str(tmp_path / "seen"))
    (tmp_path / "passwords.yaml").write_text("bank: 1234")
    return tmp_path


def submit(cluster, folder, *arguments, meddle=None, **variables):
    command = [MATHFORGE, "submit", "--address", cluster.dashboard, *arguments]
    return watch_safely(command, folder, meddle, **(cluster.variables | variables))


def settings(project):
    """torch's TCP store would listen on every interface, and a file store serves one run."""
    store = f"+ray_kwargs.ray_init.runtime_env.env_vars.DIST_INIT_METHOD='file://{project}/store'"
    return [*tiny_overrides(project), "recipe=mine", "method=grpo", store]


def test_a_submitted_run_trains_on_both_nodes_and_stops_at_a_checkpoint(cluster, project):
    overrides = [*settings(project), "model_path=model", "data.train_files=train.parquet", "steps=9999"]
    overrides += [f"run_dir={project / 'run'}", f"prompt.system='{AWKWARD_TEXT}'", "trainer.save_freq=5000"]

    def interrupt(process, output):
        if "step    2" in output:
            process.send_signal(signal.SIGINT)
        return "step    2" in output

    # Ray's own client would send the job to RAY_ADDRESS, where nothing listens.
    variables = KEYS | {"RAY_ADDRESS": "http://127.0.0.1:1"}
    started = submit(cluster, project, "train", "--config-dir", ".", *overrides, meddle=interrupt, **variables)
    assert started.code == 130, started.output
    name = started.output.split()[-1]
    listed = submit(cluster, project, "list").output
    assert f"{name}  running" in listed and "steps=9999" in listed
    assert f"{name} stopped." in submit(cluster, project, "stop", name).output
    followed = submit(cluster, project, "follow", name)

    run = RunFolder(project / "run")
    last = run.read_metrics()[-1]["step"]
    assert followed.code == 143
    assert f"Run the same command to continue from step {last}." in followed.output
    assert run.checkpoints.latest == last >= 2
    assert json.loads((run.path / "prompt_format.json").read_text())["system"] == AWKWARD_TEXT

    seen = [json.loads(file.read_text()) for file in (project / "seen").iterdir()]
    ranks = {process["RANK"]: process for process in seen if process["RANK"]}
    assert ranks.keys() == {"0", "1"} and ranks["0"]["node"] != ranks["1"]["node"]
    assert {process["HF_TOKEN"] for process in seen} == {KEYS["HF_TOKEN"]}
    assert KEYS["WANDB_API_KEY"] in {process["WANDB_API_KEY"] for process in seen}
    uploaded = ranks["1"]["files"]
    assert uploaded.keys() == {"mine.py", "mine.yaml", "job.sh", "hub_token"}
    assert uploaded["job.sh"] == uploaded["hub_token"] == 0o600

    token = (cluster.home.parent / "token").read_text()
    with requests.Session() as session:
        session.trust_env = False
        records = session.get(f"{cluster.dashboard}/api/jobs/", headers={"Authorization": f"Bearer {token}"}).text
    assert name in records
    files = [file for folder in (cluster.logs, run.path) for file in folder.rglob("*") if file.is_file()]
    for text in (records, started.output, listed, followed.output, *(file.read_text("latin-1") for file in files)):
        assert not any(secret in text for secret in (*KEYS.values(), token))


@pytest.mark.slow
def test_a_plain_ray_job_keeps_its_run_out_of_rays_folder(cluster, project):
    shutil.copytree(project / "recipe", project / "job" / "recipe")
    (project / "job" / "library").mkdir()
    (project / "job" / "library" / "weights.py").write_text((project / "mine.py").read_text())
    (project / "job" / "mine.py").write_text("import weights")
    # veRL sets the second variable too, which Ray would call a conflict.
    environment = {"env_vars": {"PYTHONPATH": "library", "VERL_FULL_DETERMINISM": "0"}}
    command = [RAY, "job", "submit", "--address", cluster.dashboard, "--submission-id", "plain", "--working-dir", "job"]
    command += ["--runtime-env-json", json.dumps(environment), "--", "mathforge", "train", "--config-dir", "."]
    job = watch_safely([*command, *settings(project), "steps=1"], project, **cluster.variables)
    assert job.code == 0, job.output
    followed = submit(cluster, project, "follow", "plain")
    assert (followed.code, "Done." in followed.output) == (0, True)
    (folder,) = (cluster.home / "runs").iterdir()
    assert RunFolder(folder).checkpoints.latest == 1


@pytest.mark.slow
def test_a_submitted_comparison_trains_and_reports(cluster, project):
    shutil.copytree(project / "model", project / "other")
    store = "+ray_kwargs.ray_init.runtime_env.env_vars.DIST_INIT_METHOD='file://${run_dir}/store'"
    grid = [*tiny_overrides(project), store, "model_path=model,other", "steps=2", f"run_dir={project / 'grid'}"]
    job = submit(cluster, project, "compare", *grid, "--target", "0.5")
    assert job.code == 0, job.output
    report = json.loads((project / "grid" / "report.json").read_text())
    assert [(arm["name"], arm["step"]) for arm in report["arms"]] == [
        ("dgpo, model_path=model", 2),
        ("dgpo, model_path=other", 2),
    ]
    assert report["target"] == 0.5


def test_a_failed_job_gives_its_log_and_exit_code(cluster, project):
    overrides = [*tiny_overrides(project), f"data.train_files={project / 'absent.parquet'}"]
    detached = submit(cluster, project, "train", *overrides, "--detach")
    assert detached.code == 0
    followed = submit(cluster, project, "follow", detached.output.split()[-1])
    assert followed.code == 1
    assert f"error: There is no data file at {project / 'absent.parquet'}" in followed.output


def test_a_wrong_token_and_an_unknown_job_are_named(cluster, tmp_path):
    wrong = submit(cluster, tmp_path, "list", RAY_AUTH_TOKEN="f" * 64)
    assert (wrong.code, "Cannot authenticate" in wrong.output, "f" * 64 in wrong.output) == (1, True, False)
    unknown = submit(cluster, tmp_path, "stop", "nothing")
    assert (unknown.code, "has no job nothing" in unknown.output) == (1, True)


def test_a_cluster_that_cannot_hold_the_run_is_refused(cluster, tmp_path):
    (cluster.home / "on_the_head").touch()
    joined = watch_safely([sys.executable, "-c", JOINING, cluster.head], tmp_path, **cluster.variables)
    assert joined.code == 0, joined.output
    gpus, path, package, taken = [line for line in joined.output.splitlines() if line.startswith("refused:")]
    assert "needs 1 node(s) with 2 GPU(s)" in gpus and "Ray has 2 GPU(s) and 10 CPUs in all on 2 node(s)" in gpus
    assert "cannot see the data (on_the_head)" in path
    assert "the package mathforge-verl 0.0" in package
    assert "Ray has 1 GPU(s) and 10 CPUs free" in taken
