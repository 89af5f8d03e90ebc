"""Counts how far stock RecBole's known faults touch a run of protocol `recbole`."""

from contextlib import AbstractContextManager

import torch
from recbole.evaluator import Collector
from torch import Tensor

from recbole_sancf.data.split import Splits
from recbole_sancf.evaluation.pair_ranks import watching_scores
from recbole_sancf.pairs import pair_matrix

_MEANINGS = {
    "test_pairs_in_training": "test pairs are also in training",
    "dropped_rows": "rows were dropped for an empty id, or one such as NA",
    "merged_times": "rows lost their order in time to float32",
    "tied_users": "users have a held-out item whose rank a tie decides",
}


def of_data(splits: Splits) -> dict[str, int]:
    repeated = pair_matrix(splits.train).multiply(pair_matrix(splits.test)).count_nonzero()
    return {"test_pairs_in_training": int(repeated), **getattr(splits.train, "faults", {})}


def counting_ties(
    collector: Collector, faults: dict[str, int], leaves_out: bool
) -> AbstractContextManager[None]:
    """Looks at the scores that RecBole collects within the block. See `Recommender` for `leaves_out`."""
    faults["tied_users"] = 0

    def count(scores: Tensor, rows: Tensor, items: Tensor) -> Tensor:
        if leaves_out:  # RecBole fills a short list with any items of -inf, which must not be hits
            own, scores = scores[rows, items], scores.clamp(min=torch.finfo(scores.dtype).min)
            scores[rows, items] = own
        top = scores.topk(min(max(collector.topk) + 1, scores.shape[1])).values
        is_tied = (top[rows] == scores[rows, items][:, None]).sum(dim=1) > 1
        faults["tied_users"] += len(rows[is_tied.cpu()].unique())
        return scores

    return watching_scores(collector, count)


def describe_faults(faults: dict[str, int]) -> str:
    return "; ".join(f"{count:,} {_MEANINGS[fault]}" for fault, count in faults.items() if count)
