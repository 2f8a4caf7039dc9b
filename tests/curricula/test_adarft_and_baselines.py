import numpy as np
import pytest

from mathforge_verl.curricula import AdaRFT, Filtered, Linear
from tests.curricula.test_curricula import POOL, one_batch_a_step


def target_after(curriculum, *results):
    for right, attempts in results:
        curriculum.observe([0], [right], [attempts])
    curriculum.end_step()
    return curriculum.metrics()["target"]


@pytest.mark.parametrize("pool", [POOL, [0.78, 99.2]], ids=["whole range", "most of it"])
def test_adarft_worked_targets(pool):
    curriculum = AdaRFT(pool, seed=0)
    assert curriculum.metrics() == {"target": 0}
    targets = [target_after(curriculum, (right, 10)) for right in (9, 7, 2, 0)]
    assert targets == pytest.approx([33.2018, 52.1993, 25.3468, 0], abs=1e-4)


def test_adarft_moves_once_a_step_on_all_of_its_groups():
    curriculum = AdaRFT(POOL, seed=0)
    assert target_after(curriculum, (8, 8), (1, 2)) == pytest.approx(33.2018, abs=1e-4)
    assert target_after(curriculum) == pytest.approx(33.2018, abs=1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_adarft_draws_the_nearest_questions(seed):
    random = np.random.default_rng(seed)
    difficulties = random.integers(0, 101, 300)
    curriculum = AdaRFT(difficulties, seed)
    for _ in range(10):
        distance = abs(difficulties - curriculum.target)
        batch = curriculum.next_batch(16)
        assert len(set(batch)) == 16
        assert sorted(distance[batch]) == sorted(distance)[:16]
        target_after(curriculum, (random.integers(0, 9), 8))


def test_adarft_goes_through_ties_before_repeating_one():
    assert sorted(np.ravel(one_batch_a_step(AdaRFT(POOL, seed=0), 5, 4))) == list(range(20))


@pytest.mark.parametrize(("lowest", "highest"), [(1, 5), (0, 1), (-3, 3), (800, 3500), (0, 15), (1, 50), (97, 100)])
def test_adarft_draws_the_same_questions_on_any_scale(lowest, highest):
    def batches(pool):
        curriculum = AdaRFT(pool, seed=0)
        for right in (9, 7, 2, 10, 10, 10, 3):
            target_after(curriculum, (right, 10))
            yield curriculum.next_batch(30).tolist()

    assert list(batches(lowest + POOL / 100 * (highest - lowest))) == list(batches(POOL))


def test_adarft_keeps_a_range_that_is_set():
    curriculum = AdaRFT([2, 3], seed=0, min_difficulty=1, max_difficulty=5)
    assert target_after(curriculum, (9, 10)) == pytest.approx(1 + 4 * 0.332018, abs=1e-5)


def test_adarft_rotates_through_a_pool_of_one_difficulty():
    assert sorted(np.ravel(one_batch_a_step(AdaRFT([3] * 6, seed=0), 2, 3))) == list(range(6))


@pytest.mark.parametrize(("steps", "expected"), [(6, [0, 20, 40, 60, 80, 100, 100]), (1, [0, 100])])
def test_linear_rises_from_the_first_step_to_the_last(steps, expected):
    batches = one_batch_a_step(Linear(POOL, 0, steps=steps), 20, len(expected))
    assert [set(POOL[batch]) for batch in batches] == [{difficulty} for difficulty in expected]


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_filtered_drops_solve_rates_of_ten_and_ninety_percent(dtype):
    rates = np.array([0, 0.1, 0.11, 0.5, 0.89, 0.9, 1], dtype)
    curriculum = Filtered(100 * (1 - rates), 0)
    assert [sorted(batch) for batch in one_batch_a_step(curriculum, 3, 2)] == [[2, 3, 4]] * 2
    assert curriculum.metrics() == {"kept_share": 3 / 7}


def test_filtered_takes_bounds_on_labels():
    assert Filtered([1, 2, 3, 4, 5], 0, harder_than=2).kept.tolist() == [2, 3, 4]
    assert Filtered([1, 2, 3, 4, 5], 0, harder_than=1, easier_than=4).kept.tolist() == [1, 2]
