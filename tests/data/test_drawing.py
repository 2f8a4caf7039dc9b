"""Splits, and AdaRFT's distributions."""

import random

import numpy as np
import pytest

from mathforge_verl.data.distributions import draw
from mathforge_verl.errors import MathforgeError
from tests.data.files import read, save, texts, verl_row


def test_a_held_out_prompt_leaves_no_copy_behind(tmp_path):
    problems = read(save(tmp_path / "a.parquet", [verl_row("ab" * (n % 10 + 1)) for n in range(30)]))
    rest, held = problems.hold_out(3, seed=0)
    assert (len(rest), len(held)) == (21, 9)
    assert not set(texts(rest)) & set(texts(held))
    assert problems.hold_out(3, seed=0)[1].ids == held.ids != problems.hold_out(3, seed=1)[1].ids


@pytest.mark.parametrize("seed", range(10))
def test_a_question_is_never_separated_from_its_rewrites(tmp_path, seed):
    rows = [
        {"problem": f"{text} {family}", "answer": family, "id": f"{name}{family}"}
        | {"original_id": original and f"{original}{family}"}
        for family in range(20)
        for text, name, original in [
            ("original", "a", None),
            ("rewrite", "b", "a"),
            ("rewrite of the rewrite", "c", "b"),
            ("ORIGINAL", "d", "absent"),
            ("sibling of the copy", "e", "absent"),
        ]
    ]
    random.Random(seed).shuffle(rows)
    rest, held = read(save(tmp_path / "a.jsonl", rows)).hold_out(10, seed)
    assert (len(rest), len(held)) == (85, 15)
    assert not {text.split()[-1] for text in texts(rest)} & {text.split()[-1] for text in texts(held)}


DIFFICULTIES = np.append(np.arange(20_001) / 200, np.nan)


@pytest.mark.parametrize(
    ("name", "least", "greatest", "tenths"),
    [
        ("uniform", 0, 100, [30] * 10),
        ("skew-easy", 0, 100, [102, 51, 33, 28, 20, 18, 16, 14, 11, 7]),
        ("skew-difficult", 0, 100, [4, 7, 9, 11, 11, 14, 19, 24, 37, 164]),
        ("easy-extreme", 0, 15, None),
        ("hard-extreme", 97, 100, None),
    ],
)
def test_distributions(name, least, greatest, tenths):
    rows = draw(DIFFICULTIES, name, 300, seed=0)
    drawn = DIFFICULTIES[rows]
    assert len(drawn) == 300 and least <= drawn.min() and drawn.max() <= greatest
    assert tenths in (None, np.histogram(drawn, range(0, 101, 10))[0].tolist())
    assert (rows == draw(DIFFICULTIES, name, 300, 0)).all() and (rows != draw(DIFFICULTIES, name, 300, 1)).any()


def test_a_pool_is_as_large_as_its_scarcest_band_allows():
    assert draw(DIFFICULTIES, "uniform", None, 0).sum() == 10_000
    assert draw(DIFFICULTIES, "hard-extreme", None, 0).sum() == 601
    assert draw(DIFFICULTIES, "skew-difficult", None, 0).sum() == 2001 * 1000 // 546
    with pytest.raises(MathforgeError, match=r"601 rows have a difficulty from 97 to 100, .* at most 601"):
        draw(DIFFICULTIES, "hard-extreme", 602, 0)
    with pytest.raises(MathforgeError, match="0 rows have a difficulty from 10 to 20"):
        draw(np.array([1.0, 5.0]), "uniform", None, 0)
