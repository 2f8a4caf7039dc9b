"""Tiny models and data, built in the test."""

import pyarrow as pa
import pyarrow.parquet
import pytest
import torch
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

VOCABULARY = ["<end>", "1", "2", " ", "?", "a", "b", "c"]
END = 0

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))]


def tiny_config(model_type="llama", **settings):
    shape = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 4}
    tokens = {"vocab_size": len(VOCABULARY), "bos_token_id": END, "eos_token_id": END, "pad_token_id": END}
    if model_type not in ("gpt2", "gpt_neox", "bloom"):
        shape |= {"num_key_value_heads": 2, "head_dim": 8}
    # Weights large enough that a wrong mask or position shows in the logits.
    return AutoConfig.for_model(model_type, **(shape | tokens | {"initializer_range": 0.15} | settings))


def tiny_model(model_type="llama", **settings):
    torch.manual_seed(0)
    return AutoModelForCausalLM.from_config(tiny_config(model_type, **settings)).eval()


def tiny_tokenizer():
    tokenizer = Tokenizer(models.WordLevel({token: number for number, token in enumerate(VOCABULARY)}, unk_token="?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex("."), "isolated")
    tokenizer.decoder = decoders.Fuse()
    template = "abc{% for message in messages %}{{ message.content }}{% endfor %}{{ '?' if add_generation_prompt }}"
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, eos_token="<end>", pad_token="<end>", chat_template=template
    )


def save_tiny_model(folder, **settings):
    tiny_model(**settings).save_pretrained(folder)
    tiny_tokenizer().save_pretrained(folder)
    return folder


def problem(text, gold="1", **extra_info):
    row = {"data_source": "tiny", "prompt": [{"role": "user", "content": text}], "reward_model": {"ground_truth": gold}}
    return row | ({"extra_info": extra_info} if extra_info else {})


def graded_problems(count=60):
    """Different prompts of different lengths, in eleven difficulties."""
    texts = [f"{number:b}".translate(str.maketrans("01", "ab")) for number in range(count)]
    return [problem(text, difficulty=10.0 * (number % 11)) for number, text in enumerate(texts)]


def write_problems(path, rows):
    pyarrow.parquet.write_table(pa.Table.from_pylist(rows), path)
    return path
