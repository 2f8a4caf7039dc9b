import numpy as np
import pytest
import torch

from mathforge_verl.errors import MathforgeError
from mathforge_verl.generation.pytorch import PlainGenerator, SharingGenerator
from mathforge_verl.generation.requests import Request, Sampling
from mathforge_verl.generation.sampler import Sampler
from mathforge_verl.modeling.support import SHARING_MODEL_TYPES
from tests.tiny import DEVICES, END, tiny_model

PROMPTS = [(5, 6, 7, 1), (5, 6, 7, 2, 2, 3, 1, 4), (5, 6, 7), (3,)]
GENERATORS = [SharingGenerator, PlainGenerator]


def requests(sampling, samples=6):
    return [Request(sampling, prompt, 100 * p + s) for p, prompt in enumerate(PROMPTS) for s in range(samples)]


def one_at_a_time(model, request):
    """No cache, batch or padding."""
    tokens, log_probs = [], []
    for uniform in np.random.default_rng(request.seed).random(request.sampling.max_tokens):
        logits = model(torch.tensor([[*request.prompt, *tokens]], device=model.device)).logits[0, -1].double()
        probabilities = (logits / request.sampling.temperature).softmax(-1)
        tokens.append(int((probabilities.cumsum(0) <= uniform).sum()))
        log_probs.append(probabilities[tokens[-1]].log().item())
        if tokens[-1] in request.sampling.stop_tokens:
            break
    return tokens, log_probs


def assert_matches_one_at_a_time(generator_class, model_type, device, stop_tokens=(END,), **options):
    batch = requests(Sampling(max_tokens=10, temperature=0.8, stop_tokens=stop_tokens))
    samples = generator_class(tiny_model(model_type).to(device), **options).generate(batch)
    reference = tiny_model(model_type).to(device)
    for request, sample in zip(batch, samples, strict=True):
        tokens, log_probs = one_at_a_time(reference, request)
        assert sample.tokens == tokens
        assert sample.log_probs == pytest.approx(log_probs, abs=1e-4)
    return samples


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("model_type", sorted(SHARING_MODEL_TYPES))
def test_sharing_changes_no_sample(model_type, device):
    assert_matches_one_at_a_time(SharingGenerator, model_type, device)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("generator_class", GENERATORS)
@pytest.mark.parametrize("max_batch_size", [1, 5, 256])
def test_batch_size_and_two_stop_tokens(generator_class, max_batch_size, device):
    samples = assert_matches_one_at_a_time(generator_class, "llama", device, (END, 4), max_batch_size=max_batch_size)
    assert len({len(sample.tokens) for sample in samples}) > 3


def test_any_other_model_generates_through_transformers():
    assert_matches_one_at_a_time(PlainGenerator, "bloom", "cpu")


@pytest.mark.parametrize("device", DEVICES)
def test_bf16_log_probs_are_the_models_own(device):
    batch = requests(Sampling(10, stop_tokens=(END,)))
    samples = SharingGenerator(tiny_model().to(device, torch.bfloat16)).generate(batch)
    model = tiny_model()
    for request, sample in zip(batch, samples, strict=True):
        logits = model(torch.tensor([[*request.prompt, *sample.tokens]])).logits[0, len(request.prompt) - 1 : -1]
        expected = logits.log_softmax(-1)[range(len(sample.tokens)), sample.tokens]
        assert sample.log_probs == pytest.approx(expected.tolist(), abs=0.1)


@pytest.mark.parametrize("generator_class", GENERATORS)
def test_order_and_mixed_settings_change_nothing(generator_class):
    generator = generator_class(tiny_model())
    sampled, greedy = requests(Sampling(8, stop_tokens=(END,))), requests(Sampling(5, temperature=0), samples=1)
    apart = generator.generate(sampled) + generator.generate(greedy)
    assert generator.generate((sampled + greedy)[::-1])[::-1] == apart


@pytest.mark.parametrize("generator_class", GENERATORS)
def test_greedy_ignores_the_models_generation_defaults(generator_class):
    model = tiny_model()
    model.generation_config.repetition_penalty = 5.0
    (sample,) = generator_class(model).generate([Request(Sampling(8, temperature=0), PROMPTS[1], 0)])
    expected = tiny_model().generate(torch.tensor([PROMPTS[1]]), max_new_tokens=8, do_sample=False, eos_token_id=None)
    assert sample.tokens == expected[0, len(PROMPTS[1]) :].tolist()


def test_rows_are_shared_until_they_differ_and_dropped_when_done():
    model, rows = tiny_model(), []
    generator = SharingGenerator(model)
    model.register_forward_pre_hook(lambda _, __, inputs: rows.append(len(inputs["input_ids"])), with_kwargs=True)
    batch = requests(Sampling(10, stop_tokens=(END,)))
    samples = generator.generate(batch)
    pairs = list(zip(batch, samples, strict=True))
    needed = [len({(r.prompt, *s.tokens[:n]) for r, s in pairs if len(s.tokens) > n}) for n in range(1, len(rows))]
    assert rows[1:] == needed
    assert max(needed) < len(batch)


@pytest.mark.parametrize(
    ("sampling", "expected"),
    [
        (Sampling(1), [0, 0.1, 0.2, 0.3, 0.4, 0]),
        (Sampling(1, temperature=0.5), np.array([0, 1, 4, 9, 16, 0]) / 30),
        (Sampling(1, top_k=2), [0, 0, 0, 3 / 7, 4 / 7, 0]),
        (Sampling(1, top_p=0.8), [0, 0, 2 / 9, 3 / 9, 4 / 9, 0]),
    ],
)
def test_tokens_follow_the_distribution(sampling, expected):
    count = 4000
    sampler = Sampler([Request(sampling, (1,), seed) for seed in range(count)])
    tokens = sampler.advance(torch.tensor([[1.0] * 6, [0, 0.1, 0.2, 0.3, 0.4, 0]]).log(), np.ones(count, int))
    shares = np.bincount(tokens, minlength=6) / count
    assert shares == pytest.approx(expected, abs=0.025)
    assert ((shares == 0) == (np.array(expected) == 0)).all()


def test_nan_weights_are_an_error_and_not_a_sample():
    model = tiny_model()
    model.lm_head.weight.data[1] = torch.nan
    with pytest.raises(MathforgeError, match="NaN"):
        SharingGenerator(model).generate(requests(Sampling(4)))
