"""A run's prepared data, and its own copy of that as tensors and plain values."""

import dataclasses
import hashlib
from logging import getLogger
from typing import Any

import numpy as np
import torch
from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from recbole.utils import FeatureSource, FeatureType

from recbole_sancf.data.dataset import CorrectedDataset
from recbole_sancf.data.split import Splits
from recbole_sancf.pairs import fingerprint

READER = 2  # the first kept dislikes, and tested users without a training row
Snapshot = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Data:
    name: str
    stamps: dict[str, list[int]]  # the size and times of each file that was read
    dataset: Dataset
    splits: Splits
    config: Config  # that leads RecBole to the data
    loaders: tuple[Any, ...] = ()  # RecBole's own, for the protocol that uses them
    id_types: dict[str, str] = dataclasses.field(default_factory=dict)  # where they are no text

    def digest(self) -> str:
        """The fingerprint, widened to every field that was read."""
        digest, train = hashlib.sha256(self.splits.fingerprint().encode()), self.splits.train
        digest.update((self.splits.exported_negatives() or "").encode())
        if (listed := self.splits.listed_negatives("valid")) is not None:
            digest.update(fingerprint(train, listed).encode())
        features = [getattr(train, name) for name in train.feat_name_list[1:]]
        for table in [*(part.inter_feat for part in self.splits), *features]:
            for field in table:
                digest.update(table[field].contiguous().numpy())
        return digest.hexdigest()

    def snapshot(self) -> Snapshot:
        """The contents of `data.pth`."""
        about = {"name": self.name, "reader": READER, "stamps": self.stamps, "fingerprint": self.digest()}
        return about | {"id_types": self.id_types, "packed": _pack(self.splits)}


def _pack(splits: Splits) -> dict[str, Any] | None:
    """None for sequences and knowledge graphs, which RecBole has to prepare again."""
    train = splits.train
    if type(train) is not Dataset and not isinstance(train, CorrectedDataset):
        return None
    fields = {
        field: {
            "type": kind.value,
            "source": getattr(train.field2source[field], "value", train.field2source[field]),
            "length": int(train.field2seqlen[field]),
            "buckets": train.field2bucketnum.get(field),
            "tokens": train.field2id_token[field].tolist() if field in train.field2id_token else None,
        }
        for field, kind in train.field2type.items()
    }
    return {
        "fields": fields,
        "parts": [part.inter_feat.interaction for part in splits],
        "features": {name: getattr(train, name).interaction for name in train.feat_name_list[1:]},
        "preloaded": {field: torch.from_numpy(matrix) for field, matrix in train._preloaded_weight.items()},
        "other_pairs": getattr(train, "other_pairs", {}),
        "faults": getattr(train, "faults", {}),
    }


class StoredDataset(Dataset):
    """The dataset that a snapshot holds. Its own rows are those for training."""

    def __init__(self, config: Config, packed: dict[str, Any]) -> None:
        self.config, self.dataset_name, self.logger = config, config["dataset"], getLogger()
        self._get_preset()
        self._get_field_from_config()
        sources = {source.value: source for source in FeatureSource}
        for field, about in packed["fields"].items():
            source = sources.get(about["source"], about["source"])
            self.set_field_property(field, FeatureType(about["type"]), source, about["length"])
            if about["buckets"] is not None:
                self.field2bucketnum[field] = about["buckets"]
            if about["tokens"] is not None:
                self.field2id_token[field] = np.array(about["tokens"], object)
                self.field2token_id[field] = {token: row for row, token in enumerate(about["tokens"])}
        self.parts = [Interaction(part) for part in packed["parts"]]
        self.inter_feat, self.user_feat, self.item_feat = self.parts[0], None, None
        for name, columns in packed["features"].items():
            setattr(self, name, Interaction(columns))
        self.feat_name_list = ["inter_feat", *packed["features"]]
        self._preloaded_weight = {field: matrix.numpy() for field, matrix in packed["preloaded"].items()}
        self.other_pairs, self.faults = packed["other_pairs"], packed.get("faults", {})

    def build(self) -> list[Dataset]:
        return [self.copy(part) for part in self.parts]
