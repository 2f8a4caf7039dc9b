"""Base, chat and reasoning models, each as a small tokenizer."""

from datetime import date

import pytest
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers
from transformers import GenerationConfig, PreTrainedTokenizerFast
from verl.utils.tokenizer.continuous_token_wiring import create_continuous_token_builder

from mathforge_verl.data.prompt_format import PromptFormat
from mathforge_verl.errors import MathforgeError
from mathforge_verl.grading import opens_thinking
from mathforge_verl.grading.reward import compute_score

CHAT = "{% for m in messages %}{{ m.role }}:{{ m.content }}<turn>{% endfor %}{{ 'bot:' if add_generation_prompt }}"
REASONING = CHAT + "{{ '<think></think>' if enable_thinking is false else '<think>' }}"
QUESTION = [{"role": "user", "content": "1+1?"}]


def tokenizer_with(template):
    vocabulary = ["<s>", "</s>", "<turn>", "<other>", "<think>", "</think>", *map(chr, range(127))]
    tokenizer = Tokenizer(models.WordLevel({token: number for number, token in enumerate(vocabulary)}, unk_token="?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(r"[\s\S]"), "isolated")
    tokenizer.decoder = decoders.Fuse()
    tokenizer.add_special_tokens(vocabulary[:6])
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token="<s>", eos_token="</s>", chat_template=template
    )


@pytest.mark.parametrize(
    ("template", "changes", "text"),
    [
        (None, {}, "<s>Question: 1+1?\n\nAnswer:"),
        (None, {"system": "Be brief.", "instruction": "Box it."}, "<s>Be brief.\n\nQuestion: 1+1? Box it.\n\nAnswer:"),
        (CHAT, {"system": "${x}"}, "system:${x}<turn>user:1+1?<turn>bot:"),
        (CHAT, {"instruction": "1+1?"}, "user:1+1?<turn>bot:"),
        (REASONING, {}, "user:1+1?<turn>bot:<think>"),
        (REASONING, {"thinking": False}, "user:1+1?<turn>bot:<think></think>"),
    ],
)
def test_a_saved_format_and_verls_agent_loop_build_the_same_tokens(tmp_path, template, changes, text):
    tokenizer = tokenizer_with(template)
    trained = PromptFormat.of_tokenizer(tokenizer).changed(tokenizer, **changes)
    tokenizer.save_pretrained(tmp_path)
    trained.save(tmp_path)
    loaded, loaded_tokenizer = PromptFormat.of_model(str(tmp_path))
    (tokens,) = loaded.tokens(loaded_tokenizer, [QUESTION])
    assert (loaded, tokenizer.decode(tokens)) == (trained, text)

    tokenizer.chat_template = trained.chat_template
    builder = create_continuous_token_builder(
        tokenizer, hf_model_type="llama", chat_template_kwargs=trained.template_options
    )
    assert builder.build_initial_tokens(trained.messages(QUESTION)) == tokens


@pytest.mark.parametrize(
    ("template", "configured", "ends"),
    [(None, None, ["</s>"]), (CHAT, 1, ["</s>", "<turn>"]), (None, [1, 3], ["</s>", "<other>"])],
)
def test_a_response_ends_at_any_end_token(template, configured, ends):
    tokenizer = tokenizer_with(template)
    prompt_format = PromptFormat.of_tokenizer(tokenizer, GenerationConfig(eos_token_id=configured))
    assert tokenizer.convert_ids_to_tokens(list(prompt_format.stop_tokens)) == ends
    responses = ["ab", "abc", *(f"ab{end}" for end in ends)]
    cut_off = [prompt_format.is_cut_off(tokenizer.encode(response), limit=3) for response in responses]
    assert cut_off == [False, True, *[False] * len(ends)]


@pytest.mark.parametrize(
    ("response", "score"),
    [(r"\boxed{3}</think>\boxed{2}<turn>", 1), (r"\boxed{2}</think>No idea.<turn>", 0), (r"\boxed{2}", 0)],
)
def test_thinking_is_no_answer_even_where_its_tags_are_special_tokens(response, score):
    tokenizer = tokenizer_with(REASONING)
    prompt_format, tokens = PromptFormat.of_tokenizer(tokenizer), tokenizer.encode(response)
    (prompt,) = prompt_format.tokens(tokenizer, [QUESTION])
    facts = {
        "thinking_open": opens_thinking(tokenizer.decode(prompt)),
        "decoded_response": prompt_format.text(tokenizer, tokens),
    }
    assert compute_score("math", tokenizer.decode(tokens, skip_special_tokens=True), "2", facts)["score"] == score


def test_a_date_in_the_template_stays_as_on_the_first_day():
    tokenizer = tokenizer_with("{{ strftime_now('%d %b %Y') }}")
    (tokens,) = PromptFormat.of_tokenizer(tokenizer, day=date(2020, 2, 3)).tokens(tokenizer, [QUESTION])
    assert tokenizer.decode(tokens) == "03 Feb 2020"


@pytest.mark.parametrize(
    ("template", "changes", "message"),
    [
        (CHAT, {"thinking": True}, "no thinking switch"),
        (REASONING, {"thinking": True, "template_options": {"enable_thinking": False}}, "conflicts"),
        (CHAT, {"stop": ["Question:"]}, "not a single token"),
        ("{{ raise_exception('No system role') }}", {"system": "x"}, "rejects a prompt: No system role"),
    ],
)
def test_a_format_that_the_model_cannot_follow_is_refused(template, changes, message):
    tokenizer = tokenizer_with(template)
    with pytest.raises(MathforgeError, match=message):
        list(PromptFormat.of_tokenizer(tokenizer).changed(tokenizer, **changes).tokens(tokenizer, [QUESTION]))
