"""Where each held-out item ends up among its candidates."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import numpy as np
import pandas as pd
import torch
from recbole.evaluator import Collector
from torch import Tensor

PAIRS = "rec.pairs"  # where an evaluation keeps its `pair_records`
# Counting the scores above each held-out one is a pass over its row, and a call's overhead.
_PASSES_PER_SORT, _CELLS_PER_CALL = 30, 15_000


def mean_ranks(scores: Tensor, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Of these cells, whose rows ascend. Cells that tie share the mean of their ranks."""
    if scores.is_cpu and len(rows) * (scores.shape[1] + _CELLS_PER_CALL) < _PASSES_PER_SORT * scores.numel():
        table = scores.numpy()
        pairs = zip(map(table.__getitem__, rows), table[rows, columns], strict=True)
        counts = [np.count_nonzero(row > own) + np.count_nonzero(row >= own) for row, own in pairs]
        return (np.array(counts) + 1) / 2
    # On a CPU, numpy sorts with vector instructions.
    ascending = torch.from_numpy(np.sort(scores.numpy())) if scores.is_cpu else scores.sort().values
    places = np.arange(len(rows)) - np.searchsorted(rows, rows)
    own = scores.new_zeros(len(scores), int(places.max(initial=0)) + 1)
    own[rows, places] = scores[rows, columns]
    below, up_to = (torch.searchsorted(ascending.contiguous(), own, side=side) for side in ("left", "right"))
    return scores.shape[1] - ((below + up_to)[rows, places].cpu().numpy() - 1) / 2


def pair_records(
    lists: np.ndarray, items: np.ndarray, ranks: np.ndarray, top_items: np.ndarray
) -> pd.DataFrame:
    """In the top k, the rank is the place that the metrics have counted. `lists` index `top_items`."""
    is_there = top_items[lists] == items[:, None]
    ranks = np.where(
        is_there.any(axis=1), is_there.argmax(axis=1) + 1, np.maximum(ranks, top_items.shape[1] + 1)
    )
    return pd.DataFrame({"list": lists, "item": items, "rank": ranks})


@contextmanager
def watching_scores(
    collector: Collector, watch: Callable[[Tensor, Tensor, Tensor], Tensor]
) -> Iterator[None]:
    """`watch` gets each batch's scores and its held-out rows and items, and returns the scores to collect."""
    collect = collector.eval_batch_collect

    def watched(scores: Tensor, interaction: Any, rows: Tensor, items: Tensor) -> None:
        is_ranking = scores.ndim == 2  # value metrics rank nothing
        collect(watch(scores, rows, items) if is_ranking else scores, interaction, rows, items)

    collector.eval_batch_collect = watched
    try:
        yield
    finally:
        collector.eval_batch_collect = collect


def recording_ranks(collector: Collector, records: list[pd.DataFrame]) -> AbstractContextManager[None]:
    """Adds those of each batch that RecBole's own evaluation collects within the block."""
    n_lists = 0

    def record(scores: Tensor, rows: Tensor, items: Tensor) -> Tensor:
        nonlocal n_lists
        lists, held_out = torch.stack([rows, items]).unique(dim=1).cpu().numpy()
        top = scores.topk(max(collector.topk)).indices.cpu().numpy()
        own = pair_records(lists, held_out, mean_ranks(scores, lists, held_out), top)
        records.append(own.assign(list=lists + n_lists))
        n_lists += len(scores)
        return scores

    return watching_scores(collector, record)
