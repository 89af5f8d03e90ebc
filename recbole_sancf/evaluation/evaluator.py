"""Evaluation under the `paper` and `full` protocols."""

from functools import cached_property

import numpy as np
import torch
from recbole.data.dataset import Dataset
from recbole.evaluator import DataStruct, Register
from recbole.model.abstract_recommender import GeneralRecommender

from recbole_sancf.bridge.config import to_config
from recbole_sancf.data.split import Splits
from recbole_sancf.evaluation.audit import refuse_leak
from recbole_sancf.evaluation.candidates import Candidates
from recbole_sancf.evaluation.pair_ranks import PAIRS, pair_records
from recbole_sancf.evaluation.ranking import rank
from recbole_sancf.evaluation.scorer import Scorer, scoring
from recbole_sancf.options.schema import Options
from recbole_sancf.pairs import in_order_of_users, pair_matrix


class Evaluator:
    """The validation or test part of the data, with candidates that are the same on every pass."""

    def __init__(self, options: Options, splits: Splits, phase: str) -> None:
        self.options, self.splits, self.phase = options, splits, phase
        self.config = to_config(options)  # for RecBole's metrics
        self.dataset: Dataset = getattr(splits, phase)

    def __len__(self) -> int:
        return len(self.dataset)

    @cached_property
    def candidates(self) -> Candidates:
        train, valid, test = map(pair_matrix, self.splits)
        mode, seed = self.config["eval_args"]["mode"][self.phase], self.options.eval_seed
        if mode != "full" and (listed := self.splits.listed_negatives(self.phase)) is not None:
            users, items = in_order_of_users(self.dataset)
            return Candidates.listed(users, items, listed)
        if self.phase == "test":
            return Candidates.draw(test, train + valid + test, mode, seed, self.splits.given_negatives())
        # A given test file has no part in validation, not even by keeping its items from the negatives.
        touched = train + valid if self.options.is_presplit else train + valid + test
        return Candidates.draw(valid, touched, mode, seed)

    def _scorer(self, model: GeneralRecommender) -> Scorer:
        return Scorer(model, self.dataset, self.options.device, self.options.eval_batch_size)

    def audit(self, model: GeneralRecommender) -> None:
        scorer = self._scorer(model)
        refuse_leak(scorer, self.splits.train, by_row=scorer.prefers_rows or self.candidates.sampled is None)

    def collect(self, model: GeneralRecommender, progress: bool = False) -> DataStruct:
        """Rank with the model, and return what RecBole's metrics are computed from."""
        options, scorer, needs = self.options, self._scorer(model), Register(self.config).need
        k, seed = max(options.topk), options.eval_seed
        if self.phase == "test":
            self.audit(model)
        with scoring(scorer, seed):
            ranking = rank(
                scorer,
                self.candidates,
                k,
                seed,
                with_pairs=self.phase == "test" or needs("rec.meanrank"),
                progress=progress,
            )

        held_out = self.candidates.held_out
        n_held_out = np.diff(held_out.indptr)
        hits = held_out[np.arange(held_out.shape[0])[:, None], ranking.top_items].toarray()
        collected = DataStruct()
        collected["rec.items"] = torch.from_numpy(ranking.top_items)
        collected["rec.topk"] = torch.from_numpy(np.column_stack([hits, n_held_out]))
        collected["data.num_items"] = self.dataset.item_num - 1
        collected["data.num_users"] = self.dataset.user_num
        if ranking.pairs:
            lists, items, ranks = ranking.pairs
            collected[PAIRS] = pair_records(lists, items, ranks, ranking.top_items)
            columns = [np.bincount(lists, ranks), ranking.n_candidates, n_held_out]
            collected["rec.meanrank"] = torch.from_numpy(np.column_stack(columns))
        for side in ("item", "user"):
            if needs(f"data.count_{side}s"):
                collected[f"data.count_{side}s"] = getattr(self.splits.train, f"{side}_counter")
        return collected
