"""vLLM's offline engine, on tokens. tests/generation/test_vllm_contract.py checks these calls against its source."""

from collections.abc import Sequence

from vllm import LLM, SamplingParams, TokensPrompt

from mathforge_verl.errors import MathforgeError
from mathforge_verl.generation.engines import EngineSpec
from mathforge_verl.generation.requests import Request, Sample


class VllmEngine:
    def __init__(self, spec: EngineSpec) -> None:
        self._llm = LLM(
            model=spec.model,
            dtype=spec.dtype,
            trust_remote_code=spec.trust_remote_code,
            max_model_len=spec.longest,
            generation_config="vllm",  # The model's own would add settings such as a repetition penalty.
        )

    def generate(self, requests: Sequence[Request]) -> list[Sample]:
        prompts = [TokensPrompt(prompt_token_ids=list(request.prompt)) for request in requests]
        results = self._llm.generate(prompts, [_parameters(request) for request in requests], use_tqdm=False)
        samples = []
        for result in results:
            (completion,) = result.outputs
            if completion.finish_reason not in ("stop", "length"):
                raise MathforgeError(f"vLLM gave up on a request ({completion.finish_reason}).")
            samples.append(Sample(list(completion.token_ids)))
        return samples


def _parameters(request: Request) -> SamplingParams:
    sampling = request.sampling
    return SamplingParams(
        max_tokens=sampling.max_tokens,
        temperature=sampling.temperature,
        top_p=sampling.top_p,
        top_k=max(sampling.top_k, 0),
        seed=request.seed,
        stop_token_ids=list(sampling.stop_tokens),
        ignore_eos=True,  # The prompt format alone says which tokens end a response.
        detokenize=False,
    )
