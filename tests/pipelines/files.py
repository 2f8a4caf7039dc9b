import json
from pathlib import Path

import pyarrow.parquet

from mathforge_verl.data.reader import read_problems
from mathforge_verl.runs import RunFolder


def write_rows(name, rows):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return name


def read_rows(name):
    return [json.loads(line) for line in Path(name).read_text().splitlines()]


def untimed_rows(name):
    """A scored file's rows without the one field that two passes measure differently."""
    rows = read_rows(name)
    for row in rows:
        del row["extra_info"]["scoring_seconds"]
    return rows


def numbered_problems(count, name="in.jsonl"):
    return write_rows(name, [{"problem": f"Problem {number}", "answer": "1"} for number in range(count)])


def info(name, field):
    return [row[field] for row in read_problems([name]).table["extra_info"].to_pylist()]


def run_with(file, visits, cut_off_share=0.0):
    """A run that trained on `file`. A visit is a row's number, its right responses and all its responses."""
    run, problems = RunFolder(Path("run").absolute()), read_problems([file])
    with run.claim(run.path / "checkpoints", {}, lambda settings: None):
        pyarrow.parquet.write_table(problems.table, run.train_data)
        for step, (row, right, responses) in enumerate(visits, 1):
            run.add_questions([{"step": step, "id": problems.ids[row], "right": right, "responses": responses}])
            run.add_metrics({"step": step, "train/cut_off_share": cut_off_share})
        run.mark_finished(len(visits))
    return "run"
