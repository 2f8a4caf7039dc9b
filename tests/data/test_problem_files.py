"""Each format, as people save it."""

import csv
import gzip
import io
import json
import random
import subprocess
import sys

import pyarrow as pa
import pytest

from mathforge_verl.data import json_records
from mathforge_verl.data.columns import Columns
from mathforge_verl.errors import MathforgeError
from tests.data.files import golds, read, save, texts, verl_row

PAIRS = [("Où, 7;3?", "073"), ('Say "half"\nnow', "1/2"), ("=10^3", "1,000"), ("When?", "2020-01-01"), ("x", "1.50")]
ROWS = [{"problem": question, "answer": answer} for question, answer in PAIRS]
LINES = [json.dumps(row, ensure_ascii=False) for row in ROWS]


def table(delimiter=",", header=("problem", "answer"), rows=PAIRS, **options):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator="\n", **options).writerows([header, *rows])
    return text.getvalue()


SAVED = {
    "plain.csv": table(),
    "bom-crlf.csv": "\ufeff" + table().replace("\n", "\r\n"),
    "old-mac.csv": table().replace("\n", "\r"),
    "semicolons.csv": table(";"),
    "sep-line.csv": "sep=;\n" + table(";"),
    "tabs.csv": table("\t"),
    "all-quoted.CSV": table(quoting=csv.QUOTE_ALL),
    "letter-case.csv": table(header=(" QUESTION", "Final Answer ")),
    "title.csv": 'Problem,set "1,\n\n' + table(),
    "blank-rows.csv": "\n" + table(rows=[(), *PAIRS[:2], ("", " "), *PAIRS[2:], ("", "")]),
    "empty-columns.csv": table(header=("problem", "answer", "", ""), rows=[(*pair, "", "") for pair in PAIRS]),
    "joined.csv": table(rows=PAIRS[:2]) + table(rows=PAIRS[2:]),
    "plain.tsv": table("\t"),
    "plain.jsonl": "\n".join(LINES),
    "bom-crlf-blank.jsonl": "\ufeff" + "\r\n\r\n".join(LINES),
    "lines.json": "\n".join(LINES),
    "array.json": json.dumps(ROWS, indent=2),
    "array.jsonl": json.dumps(ROWS),
    "packed.jsonl.gz": gzip.compress("\n".join(LINES).encode()),
    "categories.parquet": pa.table({key: pa.array(row[key] for row in ROWS).dictionary_encode() for key in ROWS[0]}),
    "large.parquet": pa.Table.from_pylist(ROWS, pa.schema(dict.fromkeys(ROWS[0], pa.large_string()))),
}


@pytest.mark.parametrize("name", SAVED)
def test_every_way_of_saving_gives_the_same_problems(tmp_path, name):
    problems, clean = read(save(tmp_path / name, SAVED[name])), read(save(tmp_path / "clean.parquet", ROWS))
    assert list(zip(texts(problems), golds(problems), strict=True)) == PAIRS
    assert problems.table.drop_columns("data_source").equals(clean.table.drop_columns("data_source"))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "problem,answer\na,1\nb,1,000\n", "line 3 has 3 cell.s., but the header has 2"),
        ("a.csv", "problem,answer,\nb,1,000\n", "line 2 has 3 cell.s., but the header has 2"),
        ("a.csv", "Title\nproblem,answer\nfirst half\nsecond half,1\n", "line 3 has 1 cell"),
        ("a.csv", 'problem,answer\n"a,1\nb,2\n', "begins on line 2"),
        ("a.csv", "problem;answer\na;1\nb;0,125\n", "'0,125' in row 2 may have a decimal comma"),
        ("a.csv", "problem,answer,answer\na,1,2\n", "more than one column is called 'answer'"),
        ("a.csv", "Title\ntask;result\na;1\n", "Its columns are: 'task', 'result'.*--question-key"),
        ("a.csv", "problem,answer\né,1\n".encode("cp1252"), "not UTF-8"),
        ("a.tsv", "problem\tanswer\na\t1\n".encode("utf-16"), "not UTF-8"),
        ("a.csv", "prompt,answer\n\"[{'role': 'user', 'content': 'a'}]\",1\n", "messages written out as text"),
        ("a.csv", "problem,answer\n", "no rows"),
        ("a.csv", "", "no rows"),
        ("a.json", "[]", "no rows"),
        ("a.json", f"[{LINES[0]},\n{LINES[1]}", "line 2 ends the file before the array is closed"),
        ("a.jsonl", f"{LINES[0]}\n\n{LINES[1][:-5]}", "line 3 is not JSON"),
        ("a.jsonl", f'{LINES[0]}\n"text"', "line 2 is not a JSON object"),
        ("a.jsonl", '{"problem": "\\ud800", "answer": 1}', "not UTF-8"),
        ("a.jsonl.gz", gzip.compress(LINES[0].encode())[:-9], "cannot be read as jsonl"),
        ("a.parquet", "problem,answer", "cannot be read as parquet"),
        ("a.xlsx", "problem,answer", "must end in one of .parquet"),
    ],
)
def test_a_damaged_or_ambiguous_file_is_explained(tmp_path, name, content, message):
    with pytest.raises(MathforgeError, match=f"Cannot read .*{name}: .*{message}"):
        read(save(tmp_path / name, content))


@pytest.mark.parametrize(
    ("mark", "expected"), [(",", ["0.5", "1234.5", "(1,2)", "1000"]), (".", ["0,5", "1.234,5", "(1,2)", "1.000"])]
)
def test_the_decimal_mark_can_be_named(tmp_path, mark, expected):
    path = save(tmp_path / "a.csv", "problem;answer;difficulty\na;0,5;12,5\nb;1.234,5;\nc;(1,2);3\nd;1.000;100\n")
    problems = read(path, columns=Columns(decimal_mark=mark))
    assert golds(problems) == expected
    assert [each["difficulty"] for each in problems.table["extra_info"].to_pylist()] == [12.5, None, 3, 100]


def test_json_numbers_become_the_text_that_they_stand_for(tmp_path):
    numbers = {"27.0": "27", "-1": "-1", "0.1": "0.1", "123456789012.0": "123456789012", "1e-7": "1e-07"}
    for extra in ({}, {str(3**60): str(3**60)}, {str(2**53 + 1): str(2**53 + 1)}, {'"1/2"': "1/2", "true": "true"}):
        lines = [f'{{"problem": "{number}", "answer": {text}}}' for number, text in enumerate(numbers | extra)]
        assert golds(read(save(tmp_path / "a.jsonl", "\n".join(lines)))) == list((numbers | extra).values())


def test_json_does_not_depend_on_where_it_is_cut_into_pieces(tmp_path, monkeypatch):
    chance = random.Random(0)
    rows = [
        {"problem": f"]{{{number}", "answer": chance.choice([7, 2.5, 3.0]) if number < 20 else "1/2"}
        | chance.choice([{}, {"tags": []}, {"tags": ["a"]}, {"meta": {"x": 1}}, {"meta": {"y": [1.5]}}, {"meta": {}}])
        for number in range(30)
    ]
    path = save(tmp_path / "a.json", json.dumps(rows, indent=1))
    whole = read(path)
    assert golds(whole) == [str(row["answer"]).removesuffix(".0") for row in rows]
    assert whole.table["tags"].to_pylist() == [row.get("tags") for row in rows]
    for size in (1, 2, 7):
        monkeypatch.setattr(json_records, "ROWS_AT_ONCE", size)
        monkeypatch.setattr(json_records, "_CHARACTERS_AT_ONCE", size)
        assert read(path).table.drop_columns("meta").to_pylist() == whole.table.drop_columns("meta").to_pylist()
        assert [meta and meta["x"] for meta in read(path).table["meta"].to_pylist()].count(1) == sum(
            row.get("meta") == {"x": 1} for row in rows
        )
        with pytest.raises(MathforgeError, match="line 4 is not JSON"):
            read(save(tmp_path / "b.jsonl", "\n".join([*LINES[:3], "{oops}", *LINES])))


def test_patterns_give_files_in_the_order_of_their_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("b", "a", "[a]"):
        save(tmp_path / "data" / f"{name}.jsonl", [verl_row(name)])
    assert texts(read("data/?.jsonl")) == ["a", "b"]
    assert texts(read("data/[a].jsonl")) == ["[a]"]
    for missing in ("data/*.csv", "other/train.parquet", "data/train", "train"):
        with pytest.raises(MathforgeError, match="There is no data file at"):
            read(missing)


def test_reading_parquet_imports_nothing_slow(tmp_path):
    path = save(tmp_path / "a.parquet", [{"problem": "a", "solution": r"So \boxed{\sqrt{2}}."}])
    script = (
        "import sys; from mathforge_verl.data.reader import read_problems"
        "\nread_problems(sys.argv[1:]).hold_out(1, 0)"
        "\nprint({'torch', 'transformers', 'datasets', 'sympy', 'scipy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, path], text=True).strip() == "set()"
