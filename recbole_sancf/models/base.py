"""Everything a model needs to be a RecBole recommender, except its scoring function."""

from typing import Any

import torch
from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from recbole.model.abstract_recommender import GeneralRecommender
from recbole.utils import InputType
from torch import Tensor, nn

from recbole_sancf.defaults import model_defaults
from recbole_sancf.errors import RunError
from recbole_sancf.nn.losses import losses
from recbole_sancf.ops import choose_backend
from recbole_sancf.ops.dense import constant_weights

_GPU_FACTOR = 16
_INITIAL_BIAS = 0.1


class Batch(Interaction):
    """A training batch on the model's device, which says how often it repeats its positives."""

    def __init__(self, columns: dict[str, Tensor], repeats: int) -> None:
        self.interaction, self.repeats = columns, repeats
        self.length = len(next(iter(columns.values())))


class PairScorer(GeneralRecommender):
    """A subclass writes `score`, and `build` if it has layers. It gets embeddings, losses and ranking."""

    input_type = InputType.PAIRWISE
    revision = 1  # a class raises its own when its results change, so that studies train it again
    has_hidden_layers = False  # n_layers - 1 of them
    pairs_at_once = 768  # so many keep their hidden states in a CPU's cache

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        # Stock Config reads only RecBole's own property files.
        if config["preset"]:
            preset = model_defaults(type(self), config["preset"])
            if not preset or preset.keys() - set(config.external_config_dict):
                raise RunError(
                    "stock RecBole has no presets: pass recbole_sancf.preset(model) as config_dict"
                )
        for key, default in model_defaults(type(self)).items():
            if config[key] is None:
                config[key] = default
        for key, value in self.implied_options(config.final_config_dict, config.external_config_dict).items():
            config[key] = value
        self.check_options(config)
        self.backend = choose_backend(config["backend"])
        self.negatives_per_positive = config["train_neg_sample_args"]["sample_num"]
        by_name = {name.lower(): loss for name, loss in losses(config["margin"], self.n_items - 1).items()}
        self.loss = by_name[config["loss_type"].lower()]
        self.user_embedding = nn.Embedding(self.n_users, self.embedding_width(config))
        self.item_embedding = nn.Embedding(self.n_items, self.embedding_width(config))
        self.build(config)
        self.apply(_initialise)

    @classmethod
    def check_options(cls, config: Config) -> None:
        """Refuse options that this model cannot work with. The command asks before it reads any data."""
        if cls.has_hidden_layers and (depth := config["n_layers"]) < 2:
            raise RunError(f"n_layers counts the output layer, so it must be at least 2, not {depth}")
        names = list(losses(margin=0, n_items=0))
        if str(config["loss_type"]).lower() not in map(str.lower, names):
            raise RunError(f"loss_type must be one of {', '.join(names)}, not {config['loss_type']!r}")

    @classmethod
    def implied_options(cls, options: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
        """Defaults that follow from other options. `given` holds those that the user has set."""
        return {}

    @classmethod
    def idle_options(cls, config: Config) -> dict[str, str]:
        """The options that change nothing under the others, each with the reason."""
        return {} if "hinge" in config["loss_type"].lower() else {"margin": "the loss is no hinge"}

    def embedding_width(self, config: Config) -> int:
        return config["embedding_size"]

    def build(self, config: Config) -> None:
        """Create the layers."""

    def score(self, user: Tensor, item: Tensor) -> Tensor:
        """Map user and item embeddings (batch, embedding_size) to scores (batch,), each row on its own."""
        raise NotImplementedError

    def score_grid(self, users: Tensor, items: Tensor) -> Tensor:
        """The scores (users, items) of every pair of these embeddings. Override it where that is faster."""
        pairs = users.repeat_interleave(len(items), dim=0), items.repeat(len(users), 1)
        return self.score(*pairs).view(len(users), len(items))

    def forward(self, users: Tensor, items: Tensor) -> Tensor:
        size, embeddings = self._chunk_size(users), (self.user_embedding(users), self.item_embedding(items))
        if len(users) <= size:
            return self.score(*embeddings)
        chunks = zip(*(side.split(size) for side in embeddings), strict=True)
        return torch.cat([self.score(*chunk) for chunk in chunks])

    def calculate_loss(self, interaction: Interaction) -> Tensor:
        users, items = interaction[self.USER_ID], interaction[self.ITEM_ID]
        is_told = isinstance(interaction, Batch)
        n = len(users) // interaction.repeats if is_told else self._count_positives(users, items)
        scores = self(torch.cat([users[:n], users]), torch.cat([items[:n], interaction[self.NEG_ITEM_ID]]))
        scores = scores.to(self.item_embedding.weight.dtype)  # mixed precision may have rounded them
        return self.loss(scores[:n], scores[n:].view(-1, n))

    def predict(self, interaction: Interaction) -> Tensor:
        return self(interaction[self.USER_ID], interaction[self.ITEM_ID])

    @constant_weights()  # a graph would keep the hidden states of every pair
    def full_sort_predict(self, interaction: Interaction) -> Tensor:
        users, items = self.user_embedding(interaction[self.USER_ID]), self.item_embedding.weight
        scores = items.new_empty(len(users), len(items))
        size = self._chunk_size(users)
        height = max(1, min(len(users), int(size**0.5)))
        for rows, some_users in zip(scores.split(height), users.split(height), strict=True):
            width = size // max(1, len(some_users))
            for block, some_items in zip(rows.split(width, dim=1), items.split(width), strict=True):
                block.copy_(self.score_grid(some_users, some_items))
        return scores.flatten()

    def _chunk_size(self, batch: Tensor) -> int:
        return self.pairs_at_once * (1 if batch.is_cpu else _GPU_FACTOR)

    def _count_positives(self, users: Tensor, items: Tensor) -> int:
        """RecBole repeats a batch's positives once per negative. Find that, to score them only once."""
        n, rest = divmod(len(users), self.negatives_per_positive)
        if not rest and all((ids.reshape(-1, n) == ids[:n]).all() for ids in (users, items)):
            return n
        return len(users)


def _initialise(module: nn.Module) -> None:
    if isinstance(module, nn.Embedding | nn.Linear):
        nn.init.xavier_uniform_(module.weight)
    if isinstance(module, nn.Linear) and module.bias is not None:
        nn.init.constant_(module.bias, _INITIAL_BIAS)
