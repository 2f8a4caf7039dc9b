"""The PyTorch rollout beside `transformers.generate`: 8 samples a prompt, at temperature 1, in fp32.

Neither may stop early, so both make the same number of tokens and ours gains nothing from finished rows.
"""

import argparse
import os
import random
import timeit

os.environ["THP_MEM_ALLOC_ENABLE"] = "1"  # As a CPU rank has it.

from transformers import AutoModelForCausalLM, AutoTokenizer
from watch import machine

from mathforge_verl.generation.pytorch import SharingGenerator
from mathforge_verl.generation.requests import Request, Sampling

MODEL, PROMPTS, SAMPLES = "HuggingFaceTB/SmolLM2-135M-Instruct", 8, 8


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tokens", type=int, nargs="+", default=[24, 256])
    arguments, chance = parser.parse_args(), random.Random(0)
    tokenizer = AutoTokenizer.from_pretrained(MODEL, padding_side="left")
    questions = [f"What is {chance.randrange(1, 100)} + {chance.randrange(1, 100)}?" for _ in range(PROMPTS)]
    chats = [[{"role": "user", "content": question}] for question in questions]
    prompts = tokenizer.apply_chat_template(chats, add_generation_prompt=True, return_dict=False)
    padded = tokenizer.pad({"input_ids": prompts}, return_tensors="pt")
    peer, model = (AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32") for _ in range(2))
    peer.generation_config.eos_token_id = None
    generator = SharingGenerator(model)

    def ours(tokens: int) -> None:
        rows = [tuple(prompt) for prompt in prompts for _ in range(SAMPLES)]
        samples = generator.generate([Request(Sampling(tokens), prompt, seed) for seed, prompt in enumerate(rows)])
        assert {len(sample.tokens) for sample in samples} == {tokens}

    def theirs(tokens: int) -> None:
        made = peer.generate(**padded, do_sample=True, top_k=0, num_return_sequences=SAMPLES, max_new_tokens=tokens)
        assert made.shape == (PROMPTS * SAMPLES, padded.input_ids.shape[1] + tokens)

    ours(2), theirs(2)
    print(f"Seconds for {PROMPTS} × {SAMPLES} responses of {MODEL} on {machine()}\n")
    print("| Tokens | mathforge | transformers | Times as fast |\n|--:|--:|--:|--:|")
    for tokens in arguments.tokens:
        fast, slow = (timeit.timeit(lambda side=side, tokens=tokens: side(tokens), number=1) for side in (ours, theirs))
        print(f"| {tokens} | {fast:.1f} | {slow:.1f} | {slow / fast:.2f} |", flush=True)


if __name__ == "__main__":
    main()
