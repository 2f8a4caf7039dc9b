"""What holds for every curriculum, and uniform's order."""

import json
from pathlib import Path

import numpy as np
import pytest
from omegaconf import OmegaConf

import hydra_configs
from mathforge_verl.curricula import CURRICULA, AdaRFT, Filtered, Linear, Online, Uniform
from mathforge_verl.errors import MathforgeError

POOL = np.repeat(np.arange(0, 101, 10.0), 20)
NAMES = ["uniform", "adarft", "linear", "filtered", "online"]


def build(name, seed=0, pool=POOL):
    return CURRICULA[name](pool, seed, **({"steps": 12} if name == "linear" else {}))


def draw(curriculum, size=30):
    batch = curriculum.next_batch(size)
    curriculum.observe(batch, (8 - POOL[batch] // 12).astype(int), np.full(size, 8))
    return batch.tolist()


def run(curriculum, steps, draws=1):
    batches = []
    for _ in range(steps):
        batches += [draw(curriculum) for _ in range(draws)]
        curriculum.end_step()
    return batches


@pytest.mark.parametrize("name", NAMES)
def test_the_seed_decides_the_batches(name):
    first, again, other = (run(build(name, seed), 5) for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize("name", NAMES)
def test_the_hydra_file_holds_the_defaults(name):
    file = Path(hydra_configs.__file__).with_name("curriculum") / f"{name}.yaml"
    around = {"data": {"shuffle": True}, "actor_rollout_ref": {"rollout": {"n": 8}}}
    options = OmegaConf.to_container(OmegaConf.create({**around, "it": OmegaConf.load(file)}).it, resolve=True)
    options.update({"steps": 12} if "steps" in options else {})
    assert run(CURRICULA[options.pop("name")](POOL, 0, **options), 20) == run(build(name), 20)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(("steps", "draws_into_the_next"), [(0, 0), (2, 0), (3, 0), (7, 0), (2, 2)])
def test_saved_state_continues_exactly(name, steps, draws_into_the_next):
    original, restored = build(name), build(name)
    run(original, steps, draws=3)
    for _ in range(draws_into_the_next):
        draw(original)
    run(restored, 1)
    restored.load_state_dict(json.loads(json.dumps(original.state_dict(), allow_nan=False)))
    assert restored.metrics() == original.metrics()
    assert run(restored, 10, draws=3) == run(original, 10, draws=3)
    assert restored.state_dict() == original.state_dict()


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("size", [13, 30, 70])
def test_a_step_repeats_no_question_while_others_are_left(name, size):
    curriculum, usable = build(name), 140 if name == "filtered" else len(POOL)
    for draws in np.random.default_rng(size).integers(1, 2 * usable // size, 20):
        seen = set()
        for _ in range(draws):
            batch = draw(curriculum, size)
            assert len(set(batch)) == size
            assert len(set(batch) - seen) == min(size, usable - len(seen))
            seen.update(batch)
        curriculum.end_step()


@pytest.mark.parametrize("name", ["uniform", "adarft", "linear", "online"])
def test_a_batch_can_be_the_whole_pool(name):
    curriculum = build(name)
    assert all(sorted(draw(curriculum, len(POOL))) == list(range(len(POOL))) for _ in range(3))


def test_states_saved_before_steps_had_several_draws_still_load():
    adarft, uniform = AdaRFT(POOL, 0), Uniform(POOL, 0, shuffle=False)
    adarft.load_state_dict({"target": 50.0, "visits": [0] * 220, "random": adarft.random.bit_generator.state})
    uniform.load_state_dict({"epoch": 1, "position": 30})
    assert set(POOL[adarft.next_batch(20)]) == {50}
    assert uniform.next_batch(2).tolist() == [30, 31]


def one_batch_a_step(curriculum, size, steps):
    batches = []
    for _ in range(steps):
        batches.append(curriculum.next_batch(size).tolist())
        curriculum.end_step()
    return batches


def test_uniform_shows_each_question_once_an_epoch_in_a_new_order():
    curriculum = Uniform(np.full(12, np.nan), seed=0)
    first, second = (np.ravel(one_batch_a_step(curriculum, 4, 3)).tolist() for _ in range(2))
    assert sorted(first) == sorted(second) == list(range(12))
    assert first != second


def test_uniform_keeps_the_file_order_without_shuffle():
    assert one_batch_a_step(Uniform(np.zeros(5), seed=0, shuffle=False), 2, 3) == [[0, 1], [2, 3], [0, 1]]


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: AdaRFT([1, np.nan], 0), "1 of 2 have none"),
        (lambda: AdaRFT([1, np.inf], 0), "1 of 2 have none"),
        (lambda: AdaRFT([1, 200], 0, max_difficulty=100), "from 1 to 200"),
        (lambda: AdaRFT([1, 2], 0, beta=50), "0 < beta < 1"),
        (lambda: Linear([1, 2], 0), "needs steps"),
        (lambda: Filtered([1, 5], 0), "from 1 to 5 do not look like"),
        (lambda: Filtered([97, 100], 0), "keeps 0 of 2"),
        (lambda: Filtered([50, 100], 0).next_batch(2), "keeps 1 of 2"),
        (lambda: Online([1, 2], 0, explore=20), "shares"),
        (lambda: Online([1, 2], 0, step_memory=0), "step_memory"),
        (lambda: Online([1, 2], 0).observe([0], [9], [8]), "from 0 to its attempts"),
        (lambda: Uniform([1, 2], 0).next_batch(3), "batch of 3 from 2"),
    ],
)
def test_bad_input_is_named(action, message):
    with pytest.raises(MathforgeError, match=message):
        action()
