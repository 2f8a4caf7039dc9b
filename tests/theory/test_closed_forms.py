import itertools
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import binom

from mathforge_verl import theory
from mathforge_verl.algorithms import Groups, dgae, dr_grpo, grpo, rloo
from mathforge_verl.errors import MathforgeError
from mathforge_verl.theory.methods import binary_groups

RATES = np.array([0, 0.01, 0.3, 0.5, 0.95, 1])


def population_grpo(groups):
    sizes = groups.sizes[groups.group_of]
    return grpo(groups) * np.sqrt(sizes / (sizes - 1))


def test_worked_values():
    assert theory.per_prompt_gradient(3, 8) == pytest.approx(0.4841, abs=5e-5)
    assert theory.silent_rate(0.5, 8) == pytest.approx(0.0078, abs=5e-5)
    assert theory.group_size_for_epsilon(0.1, 0.1) == 14
    assert theory.group_size_for_epsilon([0.01, 0.05, 0.005], 0.5).tolist() == [50, 10, 100]
    assert theory.attenuation(0.5, 10) == pytest.approx(0.95)


def test_the_table_of_exact_group_sizes():
    sizes = theory.exact_group_size([0.1, 0.05, 0.01], np.c_[[0.5, 0.3, 0.1, 0.05]])
    assert sizes.tolist() == [[7, 11, 51], [9, 14, 61], [22, 36, 144], [42, 69, 273]]


@pytest.mark.parametrize(("dimensions", "size"), [(1, 2), (3, 8), (64, 16), (4096, 5)])
def test_the_identity_by_autograd(dimensions, size):
    import torch

    generator = torch.Generator().manual_seed(dimensions)
    features = torch.randn(20, dimensions, generator=generator, dtype=torch.float64) / dimensions**0.5
    weights = torch.randn(dimensions, generator=generator, dtype=torch.float64, requires_grad=True)
    log_probs = (3 * torch.tanh(features @ weights)).log_softmax(0)[torch.randperm(20, generator=generator)[:size]]

    def gradient(value):
        return torch.autograd.grad(value, weights, retain_graph=True)[0].numpy()

    scores = np.array([gradient(log_prob) for log_prob in log_probs])
    for right in range(1, size):
        advantages = population_grpo(binary_groups(np.array([right]), size))
        update = gradient((torch.from_numpy(advantages) * log_probs).mean())
        expected = theory.per_prompt_gradient(right, size) * (scores[:right].mean(0) - scores[right:].mean(0))
        assert_allclose(update, expected, rtol=1e-5, atol=1e-12)
        # The advantages sum to 0, so a baseline taken off every score changes nothing.
        assert_allclose(advantages @ (scores - 7 * scores[0]) / size, expected, rtol=1e-5, atol=1e-12)


@pytest.mark.parametrize("size", [2, 3, 8, 33])
def test_both_total_advantage_theorems_and_centring(size):
    groups = binary_groups(np.arange(size + 1), size)
    for estimator, total in ((population_grpo, theory.grpo_total_advantage), (dgae, theory.dgae_total_advantage)):
        assert_allclose(size * groups.mean(abs(estimator(groups))), total(groups.accuracy, size), rtol=1e-5)
    shaped = Groups([0] * size, np.random.default_rng(size).normal(size=size))
    assert abs(dgae(shaped)).sum() == pytest.approx(size)
    assert_allclose(dr_grpo(shaped), rloo(shaped) * theory.centring_factor(size))


@pytest.mark.parametrize("size", [1, 2, 8, 2000])
def test_expectations_equal_scipys_binomial(size):
    right = np.arange(size + 1)
    chances = binom.pmf(right, size, RATES[:, None])
    assert_allclose(theory.expected_gradient(RATES, size), chances @ np.sqrt(right * (size - right)) / size, atol=1e-12)
    assert_allclose(theory.silent_rate(RATES, size), chances[:, 0] + chances[:, -1], atol=1e-12)


def test_the_expected_gradient_approaches_its_limit_as_the_law_says():
    rates = RATES[1:-1]
    lost = 1 - theory.expected_gradient(rates, 20_000) / theory.gradient_limit(rates)
    assert_allclose(lost, 1 - theory.attenuation(rates, 20_000), rtol=0.01)


def test_the_difficulty_weight_is_the_slope_of_the_arcsine_and_the_ratio_of_masses():
    rates = RATES[1:-1]
    slope = (theory.arcsine_objective(rates + 1e-7) - theory.arcsine_objective(rates - 1e-7)) / 2e-7
    assert_allclose(theory.difficulty_weight(rates), slope, rtol=1e-6)
    assert_allclose(theory.gradient_limit(rates) / theory.reward_variance(rates), slope, rtol=1e-6)
    assert theory.difficulty_weight(0) == np.inf


@pytest.mark.parametrize("size", [1, 2, 4, 7])
def test_subsampling_counts_every_subset_and_has_no_bias(size):
    subsets = list(itertools.combinations(range(7), size))
    counted = [np.mean([len({each < right for each in subset}) == 1 for subset in subsets]) for right in range(8)]
    assert_allclose(theory.subsampled_silent_rate(range(8), 7, size), counted)
    assert binom.pmf(range(8), 7, 0.3) @ counted == pytest.approx(theory.silent_rate(0.3, size))


@pytest.mark.parametrize(
    ("function", "first", "second"),
    [
        *((getattr(theory, name), [0.2, 0.5], [4, 8, 9]) for name in ("silent_rate", "expected_gradient")),
        *((getattr(theory, name), [0.2, 0.5], [4, 8, 9]) for name in ("attenuation", "dgae_total_advantage")),
        (theory.per_prompt_gradient, [0, 3], [4, 8, 9]),
        (theory.group_size_for_epsilon, [0.1, 0.2], [0.1, 0.5, 0.7]),
        (theory.exact_group_size, [0.1, 0.2], [0.1, 0.5, 0.7]),
    ],
)
def test_arrays_broadcast_and_scalars_stay_scalars(function, first, second):
    one_by_one = [[function(a, b) for b in second] for a in first]
    assert isinstance(one_by_one[0][0], int | float)
    assert_allclose(function(np.c_[first], second), one_by_one)
    assert function([], second[0]).shape == (0,)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: theory.silent_rate(50, 8), "from 0 to 1, not 50"),
        (lambda: theory.silent_rate([0.5, np.nan], 8), "not nan"),
        (lambda: theory.silent_rate(0.5, 2.5), "whole number"),
        (lambda: theory.per_prompt_gradient(9, 8), "from 0 to G"),
        (lambda: theory.group_size_for_epsilon(0.1, 0), "between 0 and 1"),
        (lambda: theory.group_size_for_epsilon(10, 0.5), "ε must"),
        (lambda: theory.exact_group_size(0.01, 1e-9), "needs a group of over"),
        (lambda: theory.expected_gradient(0.5, 10**9), "at most"),
        (lambda: theory.subsampled_silent_rate(1, 4, 8), "at least G"),
    ],
)
def test_bad_input_is_named(action, message):
    with pytest.raises(MathforgeError, match=message):
        action()


def test_the_package_imports_nothing_slow():
    code = "import sys, mathforge_verl.theory; print({'scipy', 'matplotlib', 'pyarrow', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
