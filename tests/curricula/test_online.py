"""Every model here is simulated."""

import numpy as np
import pytest
from scipy.stats import betabinom

from mathforge_verl.curricula import Online, Uniform
from mathforge_verl.curricula.beliefs import Beliefs
from mathforge_verl.theory.curriculum_trial import run_trial
from mathforge_verl.theory.methods import Method
from mathforge_verl.theory.pool import made_up_pool
from mathforge_verl.theory.simulator import Settings, train
from tests.theory.pools import real_pool


def hard_pool(questions):
    return 100 * np.random.default_rng(0).beta(1.3, 0.35, questions)


def blind(questions, **options):
    return Online(np.full(questions, np.nan), 0, **options)


@pytest.mark.parametrize(("name", "target"), [("skew_difficult", 0.82), ("skew_easy", 0.85), ("uniform", 0.85)])
def test_the_curriculum_test(name, target):
    pool = 100 * (1 - real_pool(name).solve_rates)
    without, given = run_trial(blind(len(pool)), pool, 0), run_trial(Online(pool, 0), pool, 0)
    assert without.valid_share >= target
    assert min(without.seen_share, given.seen_share) >= 0.5
    assert given.valid_share > without.valid_share + 0.01


def test_difficulties_help_on_any_scale_and_wrong_ones_do_no_harm():
    pool = hard_pool(5000)

    def valid_share(difficulties):
        return run_trial(Online(difficulties, 0), pool, 0, steps=50, batch=128).valid_share

    without = valid_share(pool * np.nan)
    for useful in (pool, np.ceil(pool / 20), -pool, np.where(np.arange(5000) % 2, pool, np.nan)):
        assert valid_share(useful) > without + 0.03
    assert valid_share(np.random.default_rng(1).permutation(pool)) > without - 0.02


@pytest.mark.parametrize(
    ("questions", "steps", "batch", "responses"),
    [
        (40, 100, 32, 8),
        (200, 400, 8, 8),
        (300, 100, 256, 8),
        (2560, 20, 128, 8),
        (2000, 60, 128, 1),
        (2560, 20, 128, 1),
    ],
    ids=["tiny pool", "tiny batch", "small pool", "one epoch", "one response", "one response for one epoch"],
)
def test_it_is_no_worse_than_uniform(questions, steps, batch, responses):
    pool = hard_pool(questions)
    online, uniform = (
        run_trial(curriculum, pool, 0, steps, batch, responses)
        for curriculum in (blind(questions, responses=responses), Uniform(pool, 0))
    )
    assert online.valid_share >= uniform.valid_share
    assert online.reward_variance >= uniform.reward_variance


@pytest.mark.parametrize("steps", [20, 60])
def test_it_teaches_no_less_than_uniform_even_if_nothing_carries_over(steps):
    def final_solve_rate(name):
        settings = Settings(steps=steps, batch=200, carry_over=0, curriculum=name, give_difficulties=False)
        *_, last = train(made_up_pool(4000).solve_rates, Method("grpo"), settings, seed=0)
        return last.pool_rates_after.mean()

    assert final_solve_rate("online") >= final_solve_rate("uniform")


def play(curriculum, rates, steps, batch=64):
    random, drawn = np.random.default_rng(0), []
    for _ in range(steps):
        drawn.append(curriculum.next_batch(batch))
        curriculum.observe(drawn[-1], random.binomial(8, rates[drawn[-1]]), np.full(batch, 8))
        curriculum.end_step()
    return np.array(drawn)


def test_questions_that_were_too_hard_come_back_when_the_model_improves():
    curriculum, is_hard = blind(600), np.arange(600) >= 300
    assert is_hard[play(curriculum, np.where(is_hard, 0, 0.5), 60)[-10:]].mean() < 0.25
    after = play(curriculum, np.where(is_hard, 0.5, 1), 40)
    assert is_hard[after[-10:]].mean() > 0.75
    assert len(np.unique(after[is_hard[after]])) == 300


def test_a_failed_question_is_retried_even_while_unseen_ones_remain():
    curriculum, is_hard = blind(20_000), np.arange(20_000) % 2 == 0
    drawn = play(curriculum, np.where(is_hard, 0, 0.5), 80)
    failed_first = drawn[0][is_hard[drawn[0]]]
    assert np.isin(failed_first, drawn[1:]).all()
    assert curriculum.metrics()["seen_share"] < 0.2


def test_equally_good_questions_take_turns():
    curriculum = blind(640)
    assert np.bincount(play(curriculum, np.full(640, 0.5), 50).ravel(), minlength=640).min() >= 1
    assert curriculum.metrics()["most_visits"] <= 10


def test_a_pool_larger_than_the_candidates_still_exploits():
    pool = hard_pool(200_000)
    assert run_trial(blind(len(pool)), pool, 0, steps=20, batch=2048).valid_share > 0.7


def test_the_fitted_prior_and_the_chance_of_a_valid_group():
    random, count = np.random.default_rng(0), 50_000
    beliefs = Beliefs(np.full(count + 1, np.nan), response_memory=1, step_memory=1)
    right = random.binomial(8, random.beta(0.4, 1.2, count))
    beliefs.observe(np.arange(count), right, np.full(count, 8))
    chances = beliefs.valid_chance(np.array([count, np.flatnonzero(right == 3)[0]]), 16)
    expected = [1 - betabinom(16, a, b).pmf([0, 16]).sum() for a, b in ((0.4, 1.2), (3.4, 6.2))]
    assert chances == pytest.approx(expected, abs=0.01)
