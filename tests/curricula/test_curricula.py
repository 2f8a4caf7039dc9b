import json

import numpy as np
import pytest

from mathforge_verl.curricula import CURRICULA, AdaRFT, Uniform
from mathforge_verl.errors import MathforgeError

POOL = np.repeat(np.arange(0, 101, 10.0), 20)


def test_adarft_worked_targets():
    curriculum, targets = AdaRFT(POOL, seed=0), []
    assert curriculum.metrics() == {"target": 0}
    for right in (9, 7, 2, 0):
        curriculum.observe([0], [right], [10])
        targets.append(curriculum.metrics()["target"])
    assert targets == pytest.approx([33.2018, 52.1993, 25.3468, 0], abs=1e-4)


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
        curriculum.observe(batch, random.integers(0, 9, 16), np.full(16, 8))


def test_adarft_goes_through_ties_before_repeating_one():
    curriculum = AdaRFT(POOL, seed=0)
    assert sorted(np.concatenate([curriculum.next_batch(5) for _ in range(4)])) == list(range(20))


def test_adarft_on_another_scale_moves_by_half_the_range():
    curriculum = AdaRFT([1, 3, 5], seed=0, min_difficulty=1, max_difficulty=5)
    curriculum.observe([0], [9], [10])
    assert curriculum.target == pytest.approx(1 + 4 * 0.332018, abs=1e-5)


def test_uniform_shows_each_question_once_an_epoch_in_a_new_order():
    curriculum = Uniform(np.full(12, np.nan), seed=0)
    first, second = (np.concatenate([curriculum.next_batch(4) for _ in range(3)]).tolist() for _ in range(2))
    assert sorted(first) == sorted(second) == list(range(12))
    assert first != second


def test_uniform_keeps_the_file_order_without_shuffle():
    curriculum = Uniform(np.zeros(5), seed=0, shuffle=False)
    assert [curriculum.next_batch(2).tolist() for _ in range(3)] == [[0, 1], [2, 3], [0, 1]]


def run(curriculum, steps):
    batches = []
    for _ in range(steps):
        batch = curriculum.next_batch(30)
        curriculum.observe(batch, POOL[batch] < 45, np.ones(30))
        batches.append(batch.tolist())
    return batches


@pytest.mark.parametrize("name", list(CURRICULA))
def test_the_seed_decides_the_batches(name):
    first, again, other = (run(CURRICULA[name](POOL, seed), 5) for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize("name", list(CURRICULA))
@pytest.mark.parametrize("stop", [3, 7])
def test_saved_state_continues_exactly(name, stop):
    original, restored = CURRICULA[name](POOL, 0), CURRICULA[name](POOL, 0)
    run(original, stop)
    restored.load_state_dict(json.loads(json.dumps(original.state_dict())))
    assert run(restored, 10) == run(original, 10)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: AdaRFT([1, np.nan], 0), "1 of 2 have none"),
        (lambda: AdaRFT([1, 200], 0), "from 1 to 200"),
        (lambda: AdaRFT([1, 2], 0, beta=50), "0 < beta < 1"),
        (lambda: Uniform([1, 2], 0).next_batch(3), "batch of 3 from 2"),
    ],
)
def test_bad_input_is_named(action, message):
    with pytest.raises(MathforgeError, match=message):
        action()
