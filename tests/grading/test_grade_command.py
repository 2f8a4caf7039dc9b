import json
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest

from mathforge_verl.cli.main import main


def write(path: Path, *rows: dict) -> Path:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def summary(capsys: pytest.CaptureFixture[str], *arguments: object) -> dict:
    assert main(["grade", "--json", *map(str, arguments)]) == 0
    return json.loads(capsys.readouterr().out)


def test_summary_and_verdicts(tmp_path: Path, capsys: pytest.CaptureFixture[str]) -> None:
    path = write(
        tmp_path / "in.jsonl",
        {"response": r"\boxed{0.5}", "gold": "1/2", "label": False},
        {"response": r"\boxed{3}", "gold": 4, "label": True},
        {"response": "4", "gold": 4, "truncated": True},
        {"response": r"\boxed{3}", "gold": None},
    )
    assert summary(capsys, path, "--last-number", "--out", tmp_path / "out.jsonl") == {
        "responses": 4,
        "accuracy": 0.25,
        "reasons": {"correct": 1, "wrong": 1, "no_answer": 1, "timed_out": 0, "error": 0, "unusable_gold": 1},
        "labelled": 2,
        "false_accepts": 1,
        "false_rejects": 1,
    }
    verdicts = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    assert verdicts[0] == {"row": 1, "correct": True, "reason": "correct", "answer": "0.5"}
    assert [verdict["reason"] for verdict in verdicts] == ["correct", "wrong", "no_answer", "unusable_gold"]


def test_table_suggests_last_number_mode(tmp_path: Path, capsys: pytest.CaptureFixture[str]) -> None:
    assert main(["grade", str(write(tmp_path / "in.jsonl", {"response": "4", "gold": 4}))]) == 0
    table = " ".join(capsys.readouterr().out.split())
    assert "no answer 1 100.0%" in table
    assert "--last-number" in table


def test_verl_files(tmp_path: Path, capsys: pytest.CaptureFixture[str]) -> None:
    rows = [{"responses": [r"\boxed{1}", r"\boxed{2}"], "reward_model": {"ground_truth": "2"}}]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / "in.parquet")
    assert summary(capsys, tmp_path / "in.parquet")["accuracy"] == 0.5
    dump = [{"input": prompt, "output": r"\boxed{2}", "gts": "2"} for prompt in ("1 + 1?", "1 + 1? <think>\n")]
    assert summary(capsys, write(tmp_path / "dump.jsonl", *dump))["accuracy"] == 0.5
    assert summary(capsys, tmp_path / "dump.jsonl", "--thinking-open")["accuracy"] == 0


def test_windows_file_with_chosen_keys(tmp_path: Path, capsys: pytest.CaptureFixture[str]) -> None:
    path = tmp_path / "in.jsonl"
    path.write_bytes('\ufeff{"text": "#### 2°\u2028", "meta": {"y": 2}}\r\n\r\n'.encode())
    assert summary(capsys, path, "--response-key", "text", "--gold-key", "meta.y")["accuracy"] == 1


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("in.jsonl", None, "No such file"),
        ("in.parquet", None, "No such file"),
        ("in.parquet", b"text", "not a Parquet file"),
        ("in.jsonl", b"", "holds no responses"),
        ("in.jsonl", b"\xff\xfe{", "not UTF-8"),
        ("in.csv", b"response,gold\n1,1", "line 1 is not JSON"),
        ("in.json", b'[{"response": "1", "gold": "1"}]', "one object a line"),
        ("in.jsonl", b'{"text": "1", "gold": "1"}', "--response-key among: text, gold"),
        ("in.jsonl", b'{"response": "1", "gold": "1", "answer": "2"}', "both gold and answer"),
        ("in.jsonl", b'{"response": "1", "gold": "1"}\n{"response": "1"}', "row 2: there is no `gold`"),
        ("in.jsonl", b'{"response": null, "gold": "1"}', "`response` must be text"),
        ("in.jsonl", b'{"response": "1", "gold": ["1"]}', "`gold` must be text or a number"),
        ("in.jsonl", b'{"response": "1", "gold": "1", "truncated": "no"}', "`truncated` must be true or false"),
    ],
)
def test_bad_input_names_its_cause(
    name: str, content: bytes | None, message: str, tmp_path: Path, capsys: pytest.CaptureFixture[str]
) -> None:
    if content is not None:
        (tmp_path / name).write_bytes(content)
    assert main(["grade", str(tmp_path / name)]) == 1
    assert message in capsys.readouterr().err


def test_out_never_replaces_the_input(tmp_path: Path, capsys: pytest.CaptureFixture[str]) -> None:
    path = write(tmp_path / "in.jsonl", {"response": "4", "gold": 4})
    before = path.read_bytes()
    assert main(["grade", str(path), "--out", str(path)]) == 1
    assert "overwrite" in capsys.readouterr().err
    assert path.read_bytes() == before
