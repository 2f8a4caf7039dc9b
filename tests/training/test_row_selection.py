import numpy as np
import pytest

from mathforge_verl.training.runtime.row_selection import select_rows


@pytest.mark.parametrize("seed", range(40))
def test_no_row_with_an_advantage_is_lost_or_changes_mini_batch(seed):
    random = np.random.default_rng(seed)
    ranks, mini_batches, micro, micro_batches = (int(value) for value in random.integers(1, 5, 4))
    per_rank = micro * micro_batches
    count = ranks * mini_batches * per_rank
    has_advantage, tokens = random.random(count) < random.random(), random.integers(1, 50, count)
    dynamic = seed % 3 == 0
    selection = select_rows(
        has_advantage,
        tokens + 9,
        tokens,
        ranks=ranks,
        mini_batch_size=ranks * per_rank,
        micro_batch_size=None if dynamic else micro,
    )

    assert len(set(selection.rows)) == len(selection.rows)
    assert set(np.flatnonzero(has_advantage)) <= set(selection.rows)
    mini_batch_of = np.arange(count) // per_rank % mini_batches
    kept_per_rank = selection.settings["kept_mini_batch_size"] // ranks
    assert (mini_batch_of[selection.rows] == np.arange(len(selection.rows)) // kept_per_rank % mini_batches).all()
    assert (selection.full_tokens == np.bincount(mini_batch_of, tokens)[mini_batch_of[selection.rows]]).all()

    needed = max(1, -(-np.bincount(mini_batch_of, has_advantage).max() // ranks))
    size = 1 if dynamic else selection.settings["micro_batch_size_per_gpu"]
    assert size <= micro
    assert kept_per_rank % size == 0
    assert kept_per_rank - needed < (1 if dynamic else kept_per_rank // size)
