import json
import runpy
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from mathforge_verl import theory
from mathforge_verl.algorithms import ESTIMATORS, dr_grpo
from mathforge_verl.cli.main import main
from mathforge_verl.theory.comparison import compare
from mathforge_verl.theory.methods import Method, method_named
from mathforge_verl.theory.pool import Pool, made_up_pool
from mathforge_verl.theory.simulator import MOST_DRAWS, Settings, train

QUICK = ["simulate", "--seeds", "2", "--steps", "3", "--most-questions", "200"]


def logit(rates):
    return np.log(rates / (1 - rates))


def first_move(rates, method="grpo", **settings):
    step = next(train(rates, method_named(method), Settings(steps=1, **settings), seed=0))
    return step, logit(step.pool_rates_after) - logit(rates)


@pytest.fixture(scope="module")
def comparison():
    names = ["grpo", "dr_grpo", "dapo", "dgpo"]
    return compare(made_up_pool(3000), names, Settings(steps=60, batch=512), seeds=range(4))


def test_the_closed_forms_predict_what_is_measured(comparison):
    assert comparison.silent_r_squared >= 0.99
    assert comparison.silent_rms_error == pytest.approx(comparison.silent_rms_noise, rel=0.3)
    for result in comparison.methods.values():
        assert result.measured_mass == pytest.approx(result.predicted_mass, abs=0.005)


def test_the_order_on_the_hardest_questions(comparison):
    # Early, while they are still hard: Dr.GRPO favours them once they reach the middle.
    hardest = {name: result.curves.hardest_solve_rate[10] for name, result in comparison.methods.items()}
    assert sorted(hardest, key=hardest.get) == ["dr_grpo", "grpo", "dgpo", "dapo"]
    assert comparison.methods["dapo"].rollout_cost > 2 > comparison.methods["dgpo"].rollout_cost == 1


def test_with_raw_steps_grpo_lifts_the_hardest_far_faster_than_dr_grpo():
    settings = Settings(steps=40, batch=256, match_steps=False)
    results = compare(made_up_pool(1000), ["grpo", "dr_grpo"], settings, seeds=range(3)).methods
    gap = results["dr_grpo"].hardest_minus_first_method
    assert gap.mean + gap.margin < -0.1


def test_a_step_follows_the_expected_gradient():
    rates, settings = np.full(20_000, 0.2), {"batch": 20_000, "carry_over": 0, "match_steps": False}
    assert first_move(rates, **settings)[1].mean() == pytest.approx(
        theory.expected_gradient(0.2, 8) * (7 / 8) ** 0.5, 0.01
    )
    assert first_move(rates, "rloo", **settings)[1].mean() == pytest.approx(theory.reward_variance(0.2), 0.01)


def test_carry_over_spreads_the_same_total():
    rates = made_up_pool(1000).solve_rates[100:-100]
    alone, half, shared = (first_move(rates, batch=100, carry_over=share)[1] for share in (0, 0.5, 1))
    assert (abs(alone) > 1e-9).sum() <= 100
    assert_allclose(shared, alone.mean())
    assert_allclose(half, (alone + shared) / 2)


def test_a_registered_estimator_runs_and_its_scale_does_not_matter(monkeypatch):
    monkeypatch.setitem(ESTIMATORS._parts, "loud", lambda groups: 100 * dr_grpo(groups))
    rates = np.linspace(0.1, 0.9, 200)
    assert_allclose(first_move(rates, "loud", batch=50)[1], first_move(rates, "dr_grpo", batch=50)[1])
    assert first_move(rates, "loud", batch=50)[1].sum() == pytest.approx(first_move(rates, batch=50)[1].sum())


def test_resampling_fills_the_batch_or_stops_at_its_cap():
    step, _ = first_move(np.full(1000, 0.05), "dapo", batch=50)
    assert np.count_nonzero(step.mass) == 50 < len(step.mass)
    step, _ = first_move(np.full(1000, 0.002), "dapo", batch=50)
    assert np.count_nonzero(step.mass) < 50 == len(step.mass) / MOST_DRAWS


@pytest.mark.parametrize("curriculum", ["adarft", "filtered", "online"])
def test_a_curriculum_finds_valid_groups(curriculum):
    rates, settings = made_up_pool(2000).solve_rates, Settings(steps=20, batch=100)

    def valid_share(settings):
        return np.mean([step.mass > 0 for step in train(rates, Method("grpo"), settings, seed=0)])

    assert valid_share(replace(settings, curriculum=curriculum)) > valid_share(settings) + 0.1


def test_thinning_keeps_the_pools_shape():
    thin = Pool(np.random.default_rng(0).permutation([0.0] * 700 + [0.5] * 300), "a test").at_most(10)
    assert thin.solve_rates.tolist() == [0] * 7 + [0.5] * 3


def test_every_output_says_that_it_is_a_simulation(tmp_path, capsys):
    assert main([*QUICK, "--curriculum", "linear", "--plot", str(tmp_path / "plot.svg")]) == 0
    assert capsys.readouterr().out.startswith("This is a simulation")
    assert "This is a simulation" in (tmp_path / "plot.svg").read_text()
    outputs = []
    for first_seed in "001":
        assert main([*QUICK, "--json", "--first-seed", first_seed]) == 0
        outputs.append(json.loads(capsys.readouterr().out))
    assert outputs[0]["simulation"].startswith("This is a simulation")
    assert outputs[0] == outputs[1] != outputs[2]


def test_one_hopeless_question_and_one_seed(tmp_path, capsys):
    (tmp_path / "a.csv").write_text("solve_rate\n0\n")
    assert main(["simulate", str(tmp_path / "a.csv"), "--seeds", "1", "--steps", "1", "--methods", "grpo,dgpo"]) == 0
    assert "R² undefined" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--methods grop", "Unknown method 'grop'"),
        ("--curriculum easy", "Unknown curriculum 'easy'"),
        ("--curriculum adarft --hide-difficulties", "needs a difficulty"),
        ("--carry-over 30", "carry-over must be from 0 to 1"),
        ("--learning-rate nan", "learning rate"),
        ("--group-size 1", "group size"),
        ("--batch 201", "batch of 201 from 200"),
        ("--seeds 0", "one seed"),
        ("--column rate", "need a FILE"),
    ],
)
def test_bad_input_is_named(capsys, flags, message):
    assert main([*QUICK, *flags.split()]) == 1
    assert message in capsys.readouterr().err


def run_example(monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", ["example", *map(str, arguments)])
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "dapo_all_correct.py"), run_name="__main__")


def test_the_dapo_example_fits_a_curve_and_gives_the_caveat(tmp_path, monkeypatch, capsys):
    rows = "".join(f"{step},{0.5 * (1 - np.exp(-step / 900)):.5f}\n" for step in range(0, 5000, 250))
    (tmp_path / "curve.csv").write_text(f'"# A made-up curve, for a test"\nstep,share\n{rows}')
    run_example(monkeypatch, tmp_path / "curve.csv", "--plot", tmp_path / "plot.png")
    output = capsys.readouterr().out
    assert "This is a simulation" in output
    assert "generic saturating curve: R² 1.000" in output
    assert "not evidence" in output
    assert (tmp_path / "plot.png").exists()


def test_the_dapo_example_refuses_percentages(tmp_path, monkeypatch):
    (tmp_path / "curve.csv").write_text("step,share\n0,0\n10,20\n20,30\n30,35\n")
    with pytest.raises(SystemExit, match="from 0 to 1"):
        run_example(monkeypatch, tmp_path / "curve.csv")
