"""RecBole's training batches, without its Python loops over rows."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch
from recbole.config import Config
from recbole.data import get_dataloader
from recbole.data.dataloader import AbstractDataLoader, TrainDataLoader
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from recbole.utils import ModelType
from torch import Tensor

from recbole_sancf.bridge.own import is_users_own
from recbole_sancf.errors import RunError
from recbole_sancf.models.base import Batch, PairScorer
from recbole_sancf.models.softmax_mf import SoftmaxMF
from recbole_sancf.pairs import pair_matrix, pairs_of

Ids = Any  # an array on the host, and a tensor on a card
_BATCHES_AT_ONCE = 128
_MOST_REDRAWS = 100
_MOST_STOCK_DRAWS = 10**9  # for one user in one pass, which take minutes
_ROWS_AT_ONCE_ON_CARD = 2**22  # drawing them makes the card wait, so that is done seldom


def trains_on_pairs(config: Config) -> bool:
    """Autoencoders, for one, train on batches of users instead."""
    return get_dataloader(config, "train") is TrainDataLoader


def require_negatives(config: Config) -> None:
    """Only its author knows whether a user's own model needs them."""
    model = config.model_class
    is_known = not (is_users_own(model) or issubclass(model, SoftmaxMF)) or issubclass(model, PairScorer)
    needs_them = is_known and config["MODEL_TYPE"] == ModelType.GENERAL and trains_on_pairs(config)
    if needs_them and config["train_neg_sample_args"]["distribution"] == "none":
        raise RunError(f"{config['model']} trains on negatives, so train_neg_sample_args cannot be None")


def refuse_stalling(config: Config, parts: Iterable[Dataset]) -> None:
    """RecBole's own sampler draws again and again, until it finds an item that the user lacks."""
    owned: Any = 0
    for phase, part in zip(("train", "valid", "test"), parts, strict=True):
        rows = pair_matrix(part).sum(axis=1)
        owned, args = owned + rows, config[f"{phase}_neg_sample_args"]
        if not isinstance(args["sample_num"], int) or config["repeatable"]:
            continue
        redraws = rows * args["sample_num"] * (owned / np.maximum(1, part.item_num - 1 - owned))
        if redraws.max() > _MOST_STOCK_DRAWS:
            user = str(part.id2token(part.uid_field, redraws.argmax()))
            raise RunError(
                f"user {user!r} has nearly every item, which stalls RecBole's sampler: leave such users out "
                "with user_inter_num_interval, or use --protocol=paper or full"
            )


def training_batches(config: Config, train: Dataset) -> AbstractDataLoader:
    if not trains_on_pairs(config):
        return get_dataloader(config, "train")(config, train, None, shuffle=True)
    is_on_card = config["device"].type == "cuda" and not config["train_neg_sample_args"]["dynamic"]
    sampler = (CardSampler if is_on_card else NegativeSampler)(config, train)
    return _SlicedBatches(config, train, sampler, shuffle=config["shuffle"])


class _SlicedBatches(TrainDataLoader):
    """Lets RecBole add negatives to many batches at once, moves them to the device, and cuts them apart."""

    def __iter__(self) -> Iterator[Interaction]:
        n_rows, table = len(self._dataset), self._dataset.inter_feat
        order = torch.randperm(n_rows, generator=self.generator) if self.shuffle else torch.arange(n_rows)
        size, device = self.step * self.times, self.config["device"]
        for rows in order.split(self.step * self._batches_at_once(size)):
            positives = self._dataset.join(Interaction({field: table[field][rows] for field in table}))
            block = self._neg_sampling(self.transform(self._dataset, positives)).to(device)
            # The block holds the rows `times` times over, and so must each batch.
            positions = torch.arange(len(block), device=device).view(self.times, -1)
            whole, rest = positions.tensor_split([len(rows) // self.step * self.step], dim=1)
            by_batch = whole.unflatten(1, (len(rows) // self.step, self.step)).transpose(0, 1)
            regrouped = torch.cat([by_batch.flatten(), rest.flatten()])
            for columns in zip(*(block[field][regrouped].split(size) for field in block), strict=True):
                yield Batch(dict(zip(block, columns, strict=True)), self.times)

    def _batches_at_once(self, size: int) -> int:
        if self.neg_sample_args["dynamic"]:  # they depend on the model, which changes with each batch
            return 1
        is_on_card = isinstance(self._sampler, CardSampler)
        return max(1, _ROWS_AT_ONCE_ON_CARD // size) if is_on_card else _BATCHES_AT_ONCE


class NegativeSampler:
    """Draws items that a user has no training row for. It knows nothing of what is held out."""

    def __init__(self, config: Config, train: Dataset) -> None:
        self.generator = np.random.default_rng(config["seed"])
        self.own = pair_matrix(train)
        args = config["train_neg_sample_args"]
        self.device = config["device"] if args["dynamic"] else None  # RecBole then picks among them there
        self.cumulative_weights = None
        n_drawable = train.item_num - 1
        if args["distribution"] == "popularity":
            counts = self.own.sum(axis=0)
            self.cumulative_weights = np.cumsum(np.where(counts, (counts / counts.max()) ** args["alpha"], 0))
            n_drawable = np.count_nonzero(counts)
        lengths = np.diff(self.own.indptr)
        if args["distribution"] != "none" and lengths.max() == n_drawable:
            user = str(train.id2token(train.uid_field, lengths.argmax()))
            raise RunError(f"user {user!r} has every item that could be drawn as a negative")

    def sample_by_user_ids(self, user_ids: np.ndarray, item_ids: np.ndarray, num: int) -> Tensor:
        users = np.tile(user_ids, num)
        return torch.as_tensor(self._negatives(users, np.arange(len(users))), device=self.device)

    def _negatives(self, users: Ids, pending: Ids) -> Ids:
        items = self._draw(len(users))
        for _ in range(_MOST_REDRAWS):
            if not len(pending := pending[self._owns(users[pending], items[pending])]):
                return items
            items[pending] = self._draw(len(pending))
        for user in sorted(set(users[pending].tolist())):  # who has nearly every item
            rows = pending[users[pending] == user]
            drawn = self._draw_free(user, len(rows))
            items[rows] = items.new_tensor(drawn) if isinstance(items, Tensor) else drawn
        return items

    def _draw_free(self, user: int, count: int) -> np.ndarray:
        uniform = np.arange(self.own.shape[1])
        weights = np.diff(uniform if self.cumulative_weights is None else self.cumulative_weights, prepend=0)
        weights = weights * ~self.own[[user]].toarray()[0]
        return self.generator.choice(len(weights), count, p=weights / weights.sum())

    def _owns(self, users: Ids, items: Ids) -> Ids:
        return self.own[users, items]

    def _draw(self, count: int) -> Ids:
        if self.cumulative_weights is None:
            return self.generator.integers(1, self.own.shape[1], count)
        points = self.generator.random(count) * self.cumulative_weights[-1]
        return np.searchsorted(self.cumulative_weights, points, side="right")


class CardSampler(NegativeSampler):
    """The same on a GPU. Its draws are seeded from `generator`, so a run resumes on any device."""

    def __init__(self, config: Config, train: Dataset) -> None:
        super().__init__(config, train)
        self.card, self.n_items = config["device"], train.item_num
        self.device = self.card if train.item_feat is None else "cpu"  # RecBole joins features on the host
        users, items = pairs_of(train).to(self.card)
        self.pairs = (users * self.n_items + items).sort().values
        weights = self.cumulative_weights
        self.bounds = None if weights is None else torch.as_tensor(weights, device=self.card)

    def sample_by_user_ids(self, user_ids: np.ndarray, item_ids: np.ndarray, num: int) -> Tensor:
        users = torch.as_tensor(user_ids, device=self.card).repeat(num)
        return self._negatives(users, torch.arange(len(users), device=self.card)).to(self.device)

    def _owns(self, users: Tensor, items: Tensor) -> Tensor:
        asked = users * self.n_items + items
        return self.pairs[torch.searchsorted(self.pairs[:-1], asked)] == asked

    def _draw(self, count: int) -> Tensor:
        source = torch.Generator(self.card).manual_seed(int(self.generator.integers(2**63)))
        if self.bounds is None:
            return torch.randint(1, self.n_items, (count,), generator=source, device=self.card)
        points = torch.rand(count, generator=source, device=self.card, dtype=torch.float64) * self.bounds[-1]
        return torch.searchsorted(self.bounds, points, side="right")
