"""Hub ids, through `datasets`, on local folders and on a stand-in for the hub's server."""

import json
import os
import subprocess
import sys
import threading
from hashlib import sha1
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import datasets
import pytest

from mathforge_verl.errors import MathforgeError
from tests.data.files import golds, read, save

CARD = """---
configs:
- config_name: Difficulty Score
  data_files:
  - {split: train, path: scored/train.csv}
- config_name: main
  data_files:
  - {split: train, path: main/train.parquet}
  - {split: test, path: main/test.parquet}
---
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    root = tmp_path / "set"
    save(root / "README.md", CARD)
    save(root / "scored" / "train.csv", "problem,ground_truth,solved_percentage\na,073,25.0\nb,1.50,100\n")
    for split, gold in (("train", 1), ("test", 2)):
        save(root / "main" / f"{split}.parquet", [{"problem": split, "solution": rf"So \boxed{{{gold}}}."}])
    return root


def test_config_and_split_are_named_and_answers_stay_text(folder):
    assert golds(read(f"{folder}:main:test", f"{folder}:main:train")) == ["2", "1"]
    scored = read(f"{folder}:Difficulty Score:train")
    assert (golds(scored), scored.difficulties.tolist()) == (["073", "1.50"], [75, 0])


@pytest.mark.parametrize(
    ("ending", "message"),
    [(":main:", "splits are 'train', 'test'"), (":main:dev", "splits are"), (":train", "Difficulty Score.*main")],
)
def test_no_config_or_split_is_guessed(folder, ending, message):
    with pytest.raises(MathforgeError, match=message):
        read(f"{folder}{ending}")


def test_a_folder_of_parquet_shards(folder):
    assert golds(read(f"{folder}/main:test")) == ["2"]


def test_a_data_set_saved_to_disk(tmp_path):
    rows = datasets.Dataset.from_list([{"problem": "a", "answer": "073"}, {"problem": "b", "answer": "2"}])
    datasets.DatasetDict(train=rows, test=rows.select([1])).save_to_disk(tmp_path / "both")
    assert golds(read(f"{tmp_path}/both:test", tmp_path / "both" / "train")) == ["2", "073", "2"]


def serve(folder):
    files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*.*")}
    entries = [{"type": "file", "path": name, "size": len(data), "oid": "0"} for name, data in files.items()]
    entries += [{"type": "directory", "path": name, "oid": "0"} for name in ("main", "scored")]
    commit = "a" * 40

    class Hub(BaseHTTPRequestHandler):
        def reply(self):
            path, _, query = unquote(self.path).partition("?")
            body = None
            if path.startswith("/datasets/org/set/resolve/"):
                body = files.get(path.split("/", 6)[6])
            elif path.startswith("/api/datasets/org/set/tree/"):
                inside = "/".join(path.split("/")[7:])
                deep = "recursive=true" in query.lower()
                under = [each for each in entries if each["path"].startswith(inside)]
                body = json.dumps(
                    [each for each in under if deep or each["path"].rpartition("/")[0] == inside]
                ).encode()
            elif path.startswith("/api/datasets/org/set"):
                body = json.dumps({"id": "org/set", "sha": commit}).encode()
            self.send_response(404 if body is None else 200)
            if body is None:
                self.send_header("X-Error-Code", "EntryNotFound" if "/org/set/" in path else "RepoNotFound")
            self.send_header("X-Repo-Commit", commit)
            self.send_header("ETag", sha1(body or b"").hexdigest())
            self.send_header("Content-Length", str(len(body or b"")))
            self.end_headers()
            self.wfile.write(body if body and self.command != "HEAD" else b"")

        do_GET = do_HEAD = reply

        def log_message(self, *arguments):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    return server


SCRIPT = """
import sys
import datasets
datasets.config.USE_PARQUET_EXPORT = False  # It would ask a second host.
from mathforge_verl.cli.main import main
print(main(["prepare", "org/set:Difficulty Score:train", "org/set:main:test", sys.argv[1]]))
print(main(["prepare", "org/gone", sys.argv[1], "--overwrite"]))
"""


def test_a_hub_id(folder, tmp_path):
    """In a process of its own, as the hub's address is fixed on import."""
    with serve(folder) as server:
        settings = {name: value for name, value in os.environ.items() if not name.startswith("HF_")} | {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(tmp_path / "home"),
            "HF_UPDATE_DOWNLOAD_COUNTS": "0",
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "NO_PROXY": "127.0.0.1",
        }
        out = tmp_path / "out.parquet"
        done = subprocess.run(
            [sys.executable, "-c", SCRIPT, out], env=settings, capture_output=True, text=True, timeout=120
        )
        server.shutdown()
    assert done.stdout.split()[-2:] == ["0", "1"], done.stderr
    assert "Cannot read org/gone: it is no file, and cannot be loaded as a data set" in done.stderr
    problems = read(out)
    assert golds(problems) == ["073", "1.50", "2"]
    assert set(problems.table["data_source"].to_pylist()) == {"org/set"}
