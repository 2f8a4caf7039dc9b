import numpy as np
import pytest
import torch

from mathforge_verl.modeling.output_layer import OutputSelector, Predictions
from mathforge_verl.modeling.packing import pack, split_by_packed_size
from mathforge_verl.modeling.support import SHARING_MODEL_TYPES, has_dropout, why_no_prefix_sharing
from tests.tiny import DEVICES, tiny_config, tiny_model

CPU = torch.device("cpu")


def random_groups(seed):
    """Prompts with a common start, and responses that often start alike, repeat, or begin one another."""
    random = np.random.default_rng(seed)
    prompts = [np.r_[5, 6, 7, random.integers(1, 4, random.integers(0, 9))] for _ in range(random.integers(1, 5))]
    pairs = [(prompt, random.integers(1, 3, random.integers(1, 7))) for prompt in prompts for _ in range(5)]
    return [pairs[number] for number in random.permutation(len(pairs))]


def packed_log_probs(model, pairs, hidden_size):
    packed = pack([np.r_[prompt, response[:-1]] for prompt, response in pairs], hidden_size, model.dtype, model.device)
    predictions = Predictions.of(packed.places, [response for _, response in pairs], model.device)
    OutputSelector(model).keep(predictions.places)
    log_probs = model(**packed.model_inputs, use_cache=False).logits[0].log_softmax(-1)
    return log_probs.gather(1, predictions.labels[:, None])[predictions.of_token, 0]


def separate_log_probs(model, pairs):
    found = []
    for prompt, response in pairs:
        tokens = torch.tensor(np.r_[prompt, response], device=model.device)
        log_probs = model(tokens[None]).logits[0, len(prompt) - 1 : -1].log_softmax(-1)
        found.append(log_probs.gather(1, tokens[len(prompt) :, None])[:, 0])
    return torch.cat(found)


def assert_same_values_and_gradient(model, pairs, hidden_size):
    results = []
    for log_probs in (packed_log_probs(model, pairs, hidden_size), separate_log_probs(model, pairs)):
        loss = log_probs @ torch.linspace(-1, 2, len(log_probs), device=model.device)
        results.append((log_probs, torch.cat([g.flatten() for g in torch.autograd.grad(loss, model.parameters())])))
    (ours, our_gradient), (expected, gradient) = results
    torch.testing.assert_close(ours, expected, atol=2e-5, rtol=0)
    assert (our_gradient - gradient).norm() < 1e-5 * gradient.norm()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("attention", ["sdpa", "eager"])
@pytest.mark.parametrize("model_type", sorted(SHARING_MODEL_TYPES))
def test_every_listed_model_is_unchanged_by_sharing(model_type, attention, device):
    model = tiny_model(model_type, attn_implementation=attention).to(device)
    assert why_no_prefix_sharing(model.config, longest=32) is None
    assert_same_values_and_gradient(model, random_groups(0), hidden_size=4096)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("hidden_size", [1, 4, 4096], ids=["narrow rows", "some rows", "wide rows"])
@pytest.mark.parametrize("seed", range(6))
def test_any_number_of_rows_gives_the_same_result(seed, hidden_size, device):
    assert_same_values_and_gradient(tiny_model().to(device), random_groups(seed), hidden_size)


def test_each_distinct_prefix_is_one_token():
    sequences = [np.r_[prompt, response] for prompt, response in random_groups(0)]
    prefixes = {tuple(sequence[: end + 1]) for sequence in sequences for end in range(len(sequence))}
    assert pack(sequences, 10**6, torch.float32, CPU).input_ids.shape == (1, len(prefixes))


def test_long_responses_get_plain_rows_and_no_mask():
    sequences = [np.r_[np.zeros(20, int), np.full(3000, response)] for response in range(1, 9)]
    packed = pack(sequences, 576, torch.float32, CPU)
    assert packed.attention_mask is None
    assert packed.input_ids.shape == (8, 3020)


def test_micro_batches_count_shared_tokens_once():
    sequences = [np.r_[np.full(10, prompt), response, response] for response in range(4) for prompt in (7, 8)]
    assert split_by_packed_size(sequences, 18) == [[0, 2, 4, 6], [1, 3, 5, 7]]
    assert split_by_packed_size(sequences, 17) == [[0, 2, 4], [6], [1, 3, 5], [7]]


@pytest.mark.parametrize(
    ("config", "reason"),
    [
        (tiny_config("bloom"), "untested on 'bloom'"),
        (tiny_config("mistral", sliding_window=8), "sliding window"),
        (tiny_config(rope_parameters={"rope_type": "dynamic", "factor": 2.0, "rope_theta": 1e4}), "position encoding"),
    ],
)
def test_models_that_a_mask_would_change_are_named(config, reason):
    assert reason in why_no_prefix_sharing(config, longest=32)


def test_dropout_is_found_under_any_name():
    assert has_dropout(tiny_config("gpt2"))
    assert has_dropout(tiny_config(attention_dropout=0.1))
    assert not has_dropout(tiny_config())
    assert not has_dropout(tiny_config("gpt_neox"))
