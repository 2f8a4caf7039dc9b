"""Holds questions out without leaving a copy or a rewrite of one behind."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mathforge_verl.data.questions import first_with_same, numbered
from mathforge_verl.data.tables import as_text, fields_of


def families(keys: NDArray[np.uint64], extra_info: pa.ChunkedArray) -> NDArray[np.intp]:
    """One number for the rows linked by the same question or by `original_id`, through any number of steps."""
    copy_of, fields = first_with_same(keys), fields_of(extra_info)
    if "original_id" not in fields:
        return copy_of
    from scipy.sparse import coo_array  # Too slow an import for files with no rewrites.
    from scipy.sparse.csgraph import connected_components

    ids, originals = as_text(fields["id"]), as_text(fields["original_id"])
    # An original that is not in the file still links its rewrites.
    row_node, original_node = numbered(pa.chunked_array(ids.chunks + originals.chunks)).reshape(2, -1)
    is_rewrite = pc.not_equal(originals, "").to_numpy()
    starts = np.concatenate([row_node, row_node[is_rewrite]])
    ends = np.concatenate([row_node[copy_of], original_node[is_rewrite]])
    links = coo_array((np.ones(len(starts), bool), (starts, ends)), shape=(2 * len(keys), 2 * len(keys)))
    return first_with_same(connected_components(links, directed=False)[1][row_node])


def held_out(keys: NDArray[np.uint64], family: NDArray[np.intp], count: int, seed: int) -> NDArray[np.bool_]:
    """Whole families, drawn at random until they hold `count` different questions."""
    names, family = np.unique(family, return_inverse=True)
    sizes = np.bincount(family[np.unique(keys, return_index=True)[1]], minlength=len(names))
    order = np.random.default_rng(seed).permutation(len(names))
    return np.isin(family, order[sizes[order].cumsum() - sizes[order] < count])
