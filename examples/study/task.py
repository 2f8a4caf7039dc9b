"""The study's task, and a small model that has learnt it from a careless teacher.

A question is a sum of digits, `7+5+9`, and its answer is worked from the left: `7+5=12+9=21\\boxed{21}`.
The teacher often drops a carry, so the model has the format, and reinforcement learning has a habit to remove.
"""

import random
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet
import torch
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast, get_cosine_schedule_with_warmup

VOCABULARY = ["<end>", *"0123456789+=,?} ", "\\boxed{"]
FEWEST_TERMS, MOST_TERMS = 3, 12
STEPS, BATCH, TOKENS_IN_A_BATCH = 900, 32, 800


def write_questions(sizes: dict[Path, int]) -> None:
    """No question is in two files."""
    chance, seen = random.Random(1), set()
    for file, size in sizes.items():
        rows = []
        while len(rows) < size:
            digits = [chance.randint(1, 9) for _ in range(chance.randint(FEWEST_TERMS, MOST_TERMS))]
            if (question := "+".join(map(str, digits))) not in seen:
                seen.add(question)
                prompt, gold = [{"role": "user", "content": question}], {"ground_truth": str(sum(digits))}
                rows.append({"data_source": "sums", "prompt": prompt, "reward_model": gold})
        pyarrow.parquet.write_table(pa.Table.from_pylist(rows), file)


def lesson(chance: random.Random, terms: int) -> tuple[str, str]:
    """The chance of dropping a carry runs from 26% when adding a 1 to 70% when adding a 9."""
    digits = [chance.randint(1, 9) for _ in range(terms)]
    total, working = digits[0], str(digits[0])
    for digit in digits[1:]:
        drops_carry = total % 10 + digit >= 10 and chance.random() < 0.2 + 0.055 * digit
        total += digit - 10 * drops_carry
        working += f"+{digit}={total}"
    return "+".join(map(str, digits)) + "?", f"{working}\\boxed{{{total}}}<end>"


def make_tokenizer() -> PreTrainedTokenizerFast:
    tokenizer = Tokenizer(models.WordLevel({token: number for number, token in enumerate(VOCABULARY)}, unk_token="?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(r"\\boxed\{|."), "isolated")
    tokenizer.decoder = decoders.Fuse()
    template = "{% for message in messages %}{{ message.content }}{% endfor %}?"
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, eos_token="<end>", pad_token="<end>", chat_template=template
    )


def pretrain(folder: Path) -> None:
    chance, tokenizer = random.Random(0), make_tokenizer()
    torch.manual_seed(0)
    shape = {"hidden_size": 256, "intermediate_size": 512, "num_hidden_layers": 4, "num_attention_heads": 8}
    tokens = {"vocab_size": len(VOCABULARY), "bos_token_id": 0, "eos_token_id": 0, "pad_token_id": 0}
    model = LlamaForCausalLM(LlamaConfig(**shape, **tokens, max_position_embeddings=256))
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3, betas=(0.9, 0.98), fused=True)
    schedule = get_cosine_schedule_with_warmup(optimizer, 50, STEPS)
    lengths = range(2, MOST_TERMS + 1)
    weights = [0.8 ** max(0, terms - 4) for terms in lengths]
    for step in range(1, STEPS + 1):
        lessons = [lesson(chance, terms) for terms in chance.choices(lengths, weights, k=BATCH)]
        lessons.sort(key=lambda each: len(each[1]))
        for part in (lessons[: 3 * BATCH // 4], lessons[3 * BATCH // 4 :]):  # The short ones need less padding.
            batch = tokenizer([prompt + answer for prompt, answer in part], padding=True, return_tensors="pt")
            labels = batch.input_ids.masked_fill(batch.attention_mask == 0, -100)
            for row, (prompt, _) in enumerate(part):
                labels[row, : len(prompt)] = -100
            model(batch.input_ids, labels=labels, num_items_in_batch=TOKENS_IN_A_BATCH).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
        if step % 100 == 0:
            print(f"Pretraining: step {step} of {STEPS}", flush=True)
    tokenizer.save_pretrained(folder)
    model.save_pretrained(folder)
