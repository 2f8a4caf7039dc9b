"""The question in a prompt, apart from the instruction around it, and when two questions are the same."""

import re
from collections.abc import Iterator
from hashlib import blake2b

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mathforge_verl.data.prompt_format import ANSWER_FORMAT, with_instruction
from mathforge_verl.data.tables import pieces

# Ids are made from what these three leave, so a change to any of them changes them.
USUAL_INSTRUCTION = (
    r"(?i)(let's |please )?(think|reason) step by step[,.]? (and )?(put|output|give) (the|your) final answer "
    r"(within|in|inside|after) [^ \n]+"
)
_UNUSUAL_SPACE = r"[\x{a0}\x{2000}-\x{200b}\x{202f}\x{3000}]"
_LAYOUT = b" \t\r\n$"

# Any sentence that says how to mark the answer.


def prompt_texts(prompts: pa.Array, with_system: bool = False) -> pa.Array:
    """The messages of each prompt, joined. Null for a prompt that has none, or one with no content."""
    messages = prompts.flatten()
    contents = pc.struct_field(messages, "content").cast(pa.string())
    if not with_system:
        contents = pc.if_else(pc.equal(pc.struct_field(messages, "role").cast(pa.string()), "system"), "", contents)
    lengths = pc.list_value_length(prompts).fill_null(0).to_numpy()
    offsets = pa.array(np.concatenate([[0], lengths.cumsum()]), pa.int32())
    return pc.binary_join(pa.ListArray.from_arrays(offsets, contents, mask=pa.array(lengths == 0)), "\n")


def instructed(prompts: pa.Array, instruction: str | None) -> tuple[pa.Array, int]:
    """Adds `instruction` to the prompts that need it, and counts them. None is told twice how to mark its answer."""
    if not instruction:
        return prompts, 0
    texts = prompt_texts(prompts, with_system=True)
    has_one = pc.match_substring(texts, instruction.strip())
    if re.search(ANSWER_FORMAT, instruction):
        has_one = pc.or_(has_one, pc.match_substring_regex(texts, ANSWER_FORMAT))
    if not has_one.false_count:
        return prompts, 0
    pairs = zip(prompts.to_pylist(), has_one.to_pylist(), strict=True)
    extended = [messages if skip else with_instruction(messages, instruction) for messages, skip in pairs]
    return pa.array(extended, prompts.type), has_one.false_count


def questions(prompts: pa.ChunkedArray) -> Iterator[bytes]:
    """In lower case, and without the usual instruction."""
    for piece in pieces(prompts):
        texts = pc.replace_substring_regex(prompt_texts(piece).fill_null(""), _UNUSUAL_SPACE, " ")
        texts = pc.replace_substring_regex(texts, USUAL_INSTRUCTION, "")
        yield from pc.ascii_lower(texts).cast(pa.binary()).to_pylist()


def question_keys(prompts: pa.ChunkedArray) -> NDArray[np.uint64]:
    """Equal for questions that differ only in letter case, spaces, dollar signs or the usual instruction."""
    digests = b"".join(blake2b(text.translate(None, _LAYOUT), digest_size=8).digest() for text in questions(prompts))
    return np.frombuffer(digests, ">u8").astype(np.uint64)


def first_with_same(keys: NDArray) -> NDArray[np.intp]:
    """For each row, the first row that has its key."""
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return first[inverse]


def numbered(texts: pa.ChunkedArray) -> NDArray[np.int64]:
    """One number for each different text."""
    return pc.index_in(texts, pc.unique(texts)).to_numpy().astype(np.int64)
