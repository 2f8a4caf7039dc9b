import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from numpy.testing import assert_allclose

from mathforge_verl import theory
from mathforge_verl.cli.main import main
from mathforge_verl.runs import RunFolder
from mathforge_verl.theory.bands import band_of
from mathforge_verl.theory.diagnosis import diagnose
from mathforge_verl.theory.methods import binary_groups, method_named
from mathforge_verl.theory.pool import Pool
from mathforge_verl.theory.pool_files import read_pool
from tests.theory.pools import real_pool


def pool_of(*rates):
    return Pool(np.array(rates, dtype=float).ravel(), "a test")


def write(folder, name, content):
    if name.endswith(".parquet"):
        pyarrow.parquet.write_table(pa.table(content), folder / name)
    else:
        text = content if isinstance(content, str) else "".join(json.dumps(row) + "\n" for row in content)
        (folder / name).write_text(text, encoding="utf-8")
    return str(folder / name)


@pytest.mark.parametrize(
    ("name", "silent", "warning"),
    [
        ("skew_difficult", 0.541, "most rollouts teach nothing"),
        ("skew_easy", 0.359, None),
        ("uniform", 0.238, None),
        ("hard_extreme", 0.966, "too hard for the model: 96.6%"),
    ],
)
def test_the_published_pools(name, silent, warning):
    diagnosis = diagnose(real_pool(name), 8, [8])
    assert diagnosis.by_group_size[0].silent == pytest.approx(silent, abs=5e-4)
    assert [warning in each for each in diagnosis.warnings] == ([True] if warning else [])


@pytest.mark.parametrize(
    ("rates", "warning"),
    [([0, 0.01], "too hard for the model"), ([1, 0.99], "too easy for the model"), ([0, 1], "too easy or too hard")],
)
def test_an_unfit_pool_is_called_so(rates, warning):
    assert warning in diagnose(pool_of(rates)).warnings[0]


def test_advised_sizes_are_the_exact_ones():
    diagnosis = diagnose(pool_of(0.1))
    assert [need.group_size for need in diagnosis.needed_for_gradient_kept] == [22, 36, 144]
    assert [need.group_size for need in diagnosis.needed_for_silent_share] == [7, 14, 22]
    assert [need.group_size for need in diagnose(pool_of(0, 0.5, 0.5)).needed_for_silent_share] == [3, None, None]


def test_gradient_mass_is_what_a_large_sampled_batch_gets():
    random = np.random.default_rng(0)
    rates = random.beta(0.5, 0.8, 40_000)
    diagnosis, groups = diagnose(pool_of(rates), 4), binary_groups(random.binomial(4, rates), 4)
    for name, shares in diagnosis.gradient_mass.items():
        mass = np.bincount(band_of(rates), groups.mean(abs(method_named(name).advantages(groups))))
        assert_allclose(list(shares.bands.values()), mass / mass.sum(), atol=0.008)
    # So many distinct rates were merged into bins, which must not show.
    limit, is_extreme = theory.gradient_limit(rates), (rates < 0.1) | (rates > 0.9)
    assert diagnosis.gradient_mass_limit["grpo"].extremes == pytest.approx(limit @ is_extreme / limit.sum(), abs=1e-4)
    kept = theory.expected_gradient(rates, 2).sum() / limit.sum()
    assert diagnosis.by_group_size[0].gradient_kept == pytest.approx(kept, abs=1e-4)


@pytest.mark.parametrize("shape", [(0.3, 0.9), (3, 12), (8, 8)])
def test_eight_responses_a_question_give_the_true_shares(tmp_path, shape):
    random = np.random.default_rng(0)
    rates = random.beta(*shape, 8000)
    results = random.random((8000, 8)) < rates[:, None]
    pool = read_pool(write(tmp_path, "r.parquet", {"correct": results.tolist()}))
    found, true = diagnose(pool, 8, [4, 16]), diagnose(pool_of(rates), 8, [4, 16])
    at_4, at_8, at_16 = found.by_group_size
    assert at_4.subsampled_silent == pytest.approx((results[:, :4].sum(1) % 4 == 0).mean(), abs=0.015)
    assert at_8.subsampled_silent == (results.sum(1) % 8 == 0).mean()
    assert at_8.silent == pytest.approx(at_8.subsampled_silent, abs=0.005)
    assert at_8.raw_rates_silent > at_8.subsampled_silent + 0.04
    assert at_16.subsampled_silent is None
    assert at_16.silent == pytest.approx(true.by_group_size[2].silent, abs=0.03)
    assert found.gradient_mass["dgpo"].bands == pytest.approx(true.gradient_mass["dgpo"].bands, abs=0.06)
    simulated = pool.at_most(20_000).solve_rates
    assert theory.silent_rate(simulated, 8).mean() == pytest.approx(at_8.silent, abs=0.002)


def test_too_few_responses_give_no_verdict_on_the_pool():
    pool = Pool(np.array([0, 0, 0, 0, 0, 0, 0, 1]), "a test", attempts=np.full(8, 2))
    diagnosis = diagnose(pool)
    assert diagnosis.warnings[0].startswith("By extrapolation")
    assert {(need.group_size, need.largest_tried) for need in diagnosis.needed_for_silent_share} == {(None, 8)}


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.csv", "solve_rate\n0.25\n1\n", {}),
        ("a.csv", "id;Solve Rate\n1;0,25\n2;\n3;1\n", {}),
        ("a.csv", "difficulty,solve_rate\n75,\n0,\n", {}),
        ("a.csv", "My pool, week 2\n\ndifficulty\n75\n0\n", {}),
        ("a.csv", "p\n25\n100\n", {"kind": "solve-percent"}),
        ("a.csv", "id,Correct\n" + "x,TRUE\n" + "x,FALSE\n" * 3 + "y,TRUE\n" * 2, {}),
        ("a.jsonl", [{"extra_info": {"difficulty": d}, "label": 1} for d in (75, 0)], {}),
        ("a.jsonl", [{"llama8b_solve_rate": p, "difficulty": 3} for p in (0.25, 1)], {}),
        ("a.jsonl", [{"q": q, "ok": ok} for q, ok in zip("xyxyxx", [1, 1, 0, 1, 0, 0], strict=True)],
         {"column": "ok", "kind": "results", "question": "q"}),
        ("a.parquet", {"solved_percentage": [25.0, None, 100.0]}, {}),
        ("a.parquet", {"acc": [[0, 1, 0, 0], [], [1, None, 1], None, [0]]}, {}),
    ],
)  # fmt: skip
def test_layouts(tmp_path, name, content, options):
    assert read_pool(write(tmp_path, name, content), **options).solve_rates.tolist() == [0.25, 1]


def test_float32_rates_stay_on_their_side_of_an_edge(tmp_path):
    pool = read_pool(write(tmp_path, "a.parquet", {"solve_rate": pa.array([0.2, 0.9], pa.float32())}))
    assert pool.solve_rates.tolist() == [0.2, 0.9]


def test_a_run_folder_counts_each_questions_latest_group(tmp_path):
    run = RunFolder(tmp_path / "run")
    with run.claim(run.path / "checkpoints", {}, lambda _: None):
        visits = [("a", 0), ("b", 2), ("a", 8)]
        run.add_questions({"id": id_, "right": right, "responses": 8, "silent": right != 2} for id_, right in visits)
    pool = read_pool(str(run.path))
    assert pool.solve_rates.tolist() == [1, 0.25]
    assert "Of all 3 groups in the run, 66.7% were silent" in pool.notes[0]


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        ("difficulty\n1\n5\n", [], "from 1 to 5, which looks like labels"),
        ("difficulty\n0.2\n0.9\n", [], "looks like labels"),
        ("difficulty\n50\n1800\n", [], "from 0 to 100, but 1 are not. The first is 1800"),
        ("solve_rate\n25\n", [], "--kind solve-percent"),
        ("solved_percentage\n0.5\n", [], "never passes 1"),
        ("solve_rate\nhard\n", [], "plain numbers"),
        ("solve_rate\ninf\n", [], "The first is inf"),
        ("a_solve_rate,b_solve_rate\n1,1\n", [], "Choose with --column"),
        ("level\n3\n", [], "Its columns are: 'level'"),
        ("level\n3\n", ["--column", "level"], "--kind"),
        ("level\n3\n", ["--column", "rate"], "no column 'rate'"),
        ("id,correct\na,1\nb,0\n", ["--kind", "results"], "no question has two or more responses"),
        ("id,acc\na,1\na,-1\n", ["--column", "acc"], "must be 0 or 1"),
        ("0.5\n0.25\n", ["--kind", "solve-rate"], "a first line that names its columns"),
        ("", [], "no rows"),
        ("solve_rate\n0.5\n", ["--group-size", "1"], "from 2 to 512"),
        ("solve_rate\n0.5\n", ["--sizes", "100000"], "from 1 to 4,096"),
        ("solve_rate\n0.5\n", ["--plot", "plot.txt"], "must end in"),
        ("solve_rate\n0.5\n", ["--plot", "no/such/plot.png"], "a folder that exists"),
    ],
)
def test_bad_input_is_named(tmp_path, capsys, content, flags, message):
    assert main(["diagnose", write(tmp_path, "a.csv", content), *flags]) == 1
    assert message in capsys.readouterr().err


def test_table_json_and_plot_agree_and_keep_names_as_text(tmp_path, capsys):
    file = write(tmp_path, "[red]$\\x$\x1b[2J.csv", "difficulty\n100\n50\n\n")
    assert main(["diagnose", file, "--plot", str(tmp_path / "plot.png")]) == 0
    table = capsys.readouterr().out
    assert main(["diagnose", file, "--json", "--sizes", "8"]) == 0
    assert json.loads(capsys.readouterr().out)["by_group_size"][0]["silent"] == pytest.approx((1 + 2 / 256) / 2)
    assert "50.4%" in table
    assert "[red]$\\x$\\x1b[2J.csv" in table
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_a_pool_with_no_gradient_is_still_json(tmp_path, capsys):
    assert main(["diagnose", write(tmp_path, "a.csv", "solve_rate\n0\n"), "--json"]) == 0
    row = json.loads(capsys.readouterr().out)["by_group_size"][0]
    assert (row["silent"], row["gradient_kept"]) == (1, None)
