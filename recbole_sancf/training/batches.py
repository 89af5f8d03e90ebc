"""RecBole's training batches, without its Python loops over rows."""

from collections.abc import Iterator

import numpy as np
import torch
from recbole.config import Config
from recbole.data import get_dataloader
from recbole.data.dataloader import AbstractDataLoader, TrainDataLoader
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from recbole.utils import ModelType

from recbole_sancf.errors import RunError
from recbole_sancf.models.base import Batch
from recbole_sancf.pairs import pair_matrix

_BATCHES_AT_ONCE = 128


def trains_on_pairs(config: Config) -> bool:
    """Autoencoders, for one, train on batches of users instead."""
    return get_dataloader(config, "train") is TrainDataLoader


def require_negatives(config: Config) -> None:
    is_general = config["MODEL_TYPE"] == ModelType.GENERAL
    if is_general and trains_on_pairs(config) and config["train_neg_sample_args"]["distribution"] == "none":
        raise RunError(f"{config['model']} trains on negatives, so train_neg_sample_args cannot be None")


def training_batches(config: Config, train: Dataset) -> AbstractDataLoader:
    if not trains_on_pairs(config):
        return get_dataloader(config, "train")(config, train, None, shuffle=True)
    return _SlicedBatches(config, train, NegativeSampler(config, train), shuffle=config["shuffle"])


class _SlicedBatches(TrainDataLoader):
    """Lets RecBole add negatives to many batches at once, moves them to the device, and cuts them apart."""

    def __iter__(self) -> Iterator[Interaction]:
        n_rows, table = len(self._dataset), self._dataset.inter_feat
        order = torch.randperm(n_rows, generator=self.generator) if self.shuffle else torch.arange(n_rows)
        # Dynamic negatives depend on the model, which changes with each batch.
        for rows in order.split(self.step * (1 if self.neg_sample_args["dynamic"] else _BATCHES_AT_ONCE)):
            positives = self._dataset.join(Interaction({field: table[field][rows] for field in table}))
            block = self._neg_sampling(self.transform(self._dataset, positives)).to(self.config["device"])
            # The block holds the rows `times` times over, and so must each batch.
            positions = torch.arange(len(block), device=self.config["device"])
            parts = positions.view(self.times, -1).split(self.step, 1)
            regrouped, sizes = torch.cat([part.flatten() for part in parts]), [part.numel() for part in parts]
            for columns in zip(*(block[field][regrouped].split(sizes) for field in block), strict=True):
                yield Batch(dict(zip(block, columns, strict=True)), self.times)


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

    def sample_by_user_ids(self, user_ids: np.ndarray, item_ids: np.ndarray, num: int) -> torch.Tensor:
        users = np.tile(user_ids, num)
        items = np.empty(len(users), np.int64)
        pending = np.arange(len(users))
        while len(pending):
            items[pending] = self._draw(len(pending))
            pending = pending[self.own[users[pending], items[pending]]]
        return torch.as_tensor(items, device=self.device)

    def _draw(self, count: int) -> np.ndarray:
        if self.cumulative_weights is None:
            return self.generator.integers(1, self.own.shape[1], count)
        points = self.generator.random(count) * self.cumulative_weights[-1]
        return np.searchsorted(self.cumulative_weights, points, side="right")
