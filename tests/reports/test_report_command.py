import base64
import csv
import json
import re
import shutil
from xml.etree import ElementTree

import pytest
from playwright.sync_api import sync_playwright

from mathforge_verl.cli.main import main
from tests.reports.folders import write_arm, write_run

MARKUP = "=1+1<img src=x onerror=\"document.title='ran'\"> $\\frac{ [red]\x1b[2J 数"
RESPONSE = "</pre><script>document.title='ran'</script>\n\\boxed{<b>1</b>} {{ 7 * 7 }}"


@pytest.fixture(scope="module")
def page_file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    write_arm(folder, "grpo", [0.2, 0.3, 0.4])
    for seed, final in enumerate([0.3, 0.2, 0.35]):
        run = write_run(folder / f"z@<b>{seed}", [0.1, final], MARKUP, seed)
        sample = {"id": "a", "question": "<i>Why?", "gold": "<1>", "correct": False}
        run.add_samples({"step": step, "response": f"{step}{RESPONSE}", **sample} for step in (0, 5, 10))
    assert main(["report", str(folder), "--out", str(folder / "out" / "page.html")]) == 0
    return folder / "out" / "page.html"


def test_the_page_opens_offline_and_text_stays_text(page_file):
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("no Chromium on the PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page, requests, errors = browser.new_context(offline=True, bypass_csp=True).new_page(), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: errors.append(message.text))
        page.goto(page_file.as_uri())
        assert (page.title(), requests, errors) == ("mathforge report", [page_file.as_uri()], [])
        assert page.locator("script, b, i").count() == 0
        assert page.locator("pre").all_text_contents() == ["<i>Why?", f"0{RESPONSE}", f"10{RESPONSE}"]
        cells = page.locator("table").first.locator("tbody tr").last.locator("th, td").all_text_contents()
        assert cells == [
            MARKUP,
            "10",
            "28.3 [9.4, 47.3] (3 seeds)",
            "-1.7 [-27.5, +24.2] (3 seeds)",
            "no clear difference",
        ]
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 500)") == [True] * 4
        page.set_viewport_size({"width": 400, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= 400


def test_lines_differ_in_more_than_colour(page_file):
    svg = ElementTree.fromstring(base64.b64decode(re.search(r"base64,([^\"]+)", page_file.read_text())[1]))
    legend = next(group for group in svg.iter() if group.get("id") == "legend_1")
    lines = [path.get("style") for group in legend if "line2d" in group.get("id") for path in group.findall("{*}path")]
    assert ["dasharray" in style for style in lines] == [False, True]
    assert "2. =1+1<img" in "".join(legend.itertext())


def test_the_csv_and_the_json_agree_and_hold_no_formula(page_file):
    with page_file.with_suffix(".csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    (row,) = (row for row in rows if row["measure"] == "difference")
    arm = json.loads(page_file.with_suffix(".json").read_text())["arms"][1]
    assert arm["name"] == MARKUP and row["arm"].startswith("'=1+1") and "\x1b" not in row["arm"]
    assert [float(row[key]) for key in ("value", "low", "high")] == list(arm["final"]["difference"].values())[:3]


def test_the_terminal_gets_no_control_characters(page_file, capsys):
    main(["report", str(page_file.parents[1]), "--out", str(page_file.with_name("again.html"))])
    output = capsys.readouterr().out
    assert "[red]\\x1b[2J" in output and "no clear difference" in output and "Cost to reach 30.0%" in output


def test_simulated_runs(tmp_path, capsys):
    simulate = ["simulate", "--methods", "grpo", "dapo", "--seeds", "3", "--steps", "5", "--json"]
    assert main([*simulate, "--save", str(tmp_path)]) == 0
    simulated = json.loads(capsys.readouterr().out)["methods"]
    assert main(["report", str(tmp_path), "--out", str(tmp_path / "report.html"), "--json"]) == 0
    arms = json.loads(capsys.readouterr().out)["arms"]
    assert [arm["name"] for arm in arms] == ["grpo (simulated)", "dapo (simulated)"]
    for arm, its in zip(arms, simulated.values(), strict=True):
        assert arm["final"]["accuracy"]["value"] == pytest.approx(its["pool_solve_rate"]["mean"])
        assert arm["validation"].keys() == {"steps", "rollouts"}
        assert arm["validation"]["rollouts"]["x"][-1] == pytest.approx(5 * 1024 * 8 * its["rollout_cost"])
    assert main([*simulate, "--save", str(tmp_path)]) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent"], "There is no run folder at absent"),
        (["run/checkpoints"], "is not a run folder and holds none"),
        (["run", "--target", "40"], "from 0 to 1"),
        (["run", "--out", "page.pdf"], "must end in .html"),
        (["run", "--out", "run/run.html"], "run.json exists and is no report"),
        (["damaged"], "metrics.jsonl is damaged"),
        (["lost"], "Cannot read the run in lost"),
    ],
)
def test_mistakes_are_named_and_nothing_is_written(tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    (write_run(tmp_path / "run", [0.1, 0.2]).path / "checkpoints").mkdir()
    write_run(tmp_path / "damaged", [0.1, 0.2]).metrics.write_text('{"step": 0}\nnot JSON\n')
    write_run(tmp_path / "lost", [0.1, 0.2]).config.unlink()
    before = {file: file.read_bytes() for file in tmp_path.rglob("*.*")}
    assert main(["report", *arguments]) == 1
    assert message in capsys.readouterr().err
    assert {file: file.read_bytes() for file in tmp_path.rglob("*.*")} == before
