"""The kinds of model: one scores pairs, has embeddings, or is fitted once."""

import inspect
from typing import Annotated, Any, Self

import torch
from pydantic import ValidationError
from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from recbole.model.abstract_recommender import GeneralRecommender
from recbole.utils import InputType, ModelType
from torch import Tensor, nn

from recbole_sancf.bridge.config import overlaid
from recbole_sancf.errors import RunError
from recbole_sancf.nn.losses import losses
from recbole_sancf.ops import choose_backend, version_of
from recbole_sancf.ops.card import chunk_factor
from recbole_sancf.ops.dense import constant_weights
from recbole_sancf.options import types as t
from recbole_sancf.options.parse import explained
from recbole_sancf.options.properties import model_defaults
from recbole_sancf.options.schema import ModelOptions, Values

_INITIAL_BIAS = 0.1


class Batch(Interaction):
    """A training batch on the model's device. It holds its positives `repeats` times, once per negative."""

    def __init__(self, columns: dict[str, Tensor], repeats: int) -> None:
        self.interaction, self.repeats = columns, repeats
        self.length = len(next(iter(columns.values())))


class Recommender(GeneralRecommender):
    """A subclass declares its options as the annotation of `options`, and gets them checked there."""

    options: ModelOptions
    revision = 1  # a class raises its own when its results change, so that studies train it again
    prefers_rows = False  # whether a user's scores of all items cost less than a hundred pairs do
    leaves_out = False  # whether a score of -inf keeps an item off the list, or only puts it last
    # Whether a GPU may replay its training step without running its Python. No subclass inherits this.
    replayable = False

    def __init__(self, config: Config, dataset: Dataset) -> None:
        config = self.with_defaults(config)
        self.options = self.parse_options(config)
        super().__init__(config, dataset)
        self.backend = choose_backend(config["backend"], self.device)
        # What any trainer is to use in place of the config's values.
        implied = self.options.implied().items()
        self.trainer_options: Values = {k: v for k, v in implied if k not in config.external_config_dict}

    @classmethod
    def with_defaults(cls, config: Config) -> Config:
        """For a config that was made for another model."""
        values = dict(config.final_config_dict.items())
        return overlaid(config, {k: v for k, v in model_defaults(cls).items() if values.get(k) is None})

    @classmethod
    def options_class(cls) -> type[ModelOptions]:
        declared = (inspect.get_annotations(base).get("options") for base in cls.__mro__)
        return next(kind for kind in declared if isinstance(kind, type) and issubclass(kind, ModelOptions))

    @classmethod
    def parse_options(cls, config: Config) -> ModelOptions:
        fields = cls.options_class().model_fields
        values = {key: value for key, value in config.final_config_dict.items() if key in fields}
        preset = model_defaults(cls, config["preset"]) if config["preset"] else None
        if preset is not None and not (preset and preset.keys() <= set(config.external_config_dict)):
            raise RunError("stock RecBole has no presets: pass recbole_sancf.preset(model) as config_dict")
        try:
            options = cls.options_class().model_validate(values, strict=False)
        except ValidationError as error:
            raise explained(error) from error
        cls.check_options(config)
        return options

    @classmethod
    def check_options(cls, config: Config) -> None:
        """Raise `RunError` for options that the model cannot work with. No data has been read yet."""

    def after_step(self) -> None:
        """RecBole's trainers and ours call this after each step of the optimiser."""


class EmbeddingModel(Recommender):
    """The score is the dot product of a user's and an item's embedding. A subclass writes `embeddings`."""

    _kept: tuple[list[Any], tuple[Tensor, Tensor]] | None = None

    def embeddings(self) -> tuple[Tensor, Tensor]:
        """Those of all users (users, d) and of all items (items, d)."""
        raise NotImplementedError

    def predict(self, interaction: Interaction) -> Tensor:
        users, items = self._tables()
        rows = nn.functional.embedding  # faster than indexing
        return (rows(interaction[self.USER_ID], users) * rows(interaction[self.ITEM_ID], items)).sum(dim=1)

    def full_sort_predict(self, interaction: Interaction) -> Tensor:
        users, items = self._tables()
        return self.backend.products(users[interaction[self.USER_ID]], items).flatten()

    def train(self, mode: bool = True) -> Self:
        self._kept = None
        return super().train(mode)

    def _tables(self) -> tuple[Tensor, Tensor]:
        """An evaluation computes them once. They may take a pass over a whole graph."""
        if self.training or torch.is_grad_enabled():
            return self.embeddings()
        versions = [(weights.data_ptr(), version_of(weights)) for weights in self.state_dict().values()]
        if not self._kept or self._kept[0] != versions:
            self._kept = versions, self.embeddings()
        return self._kept[1]


class FittedModel(Recommender):
    """A subclass writes `fit`. RecBole's trainer then passes one epoch, which changes nothing."""

    type = ModelType.TRADITIONAL
    input_type = InputType.POINTWISE
    prefers_rows = True

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        self.fake_loss = nn.Parameter(torch.zeros(1))  # an optimiser needs a parameter
        # What `fit` has worked out. A run stores it if that saves time, and hands it back here.
        self.solution: dict[str, Tensor] = config["stored_solution"] or {}
        self.fit(dataset)

    def fit(self, train: Dataset) -> None:
        raise NotImplementedError

    def calculate_loss(self, interaction: Interaction) -> Tensor:
        return 0 * next(self.parameters()).sum()


class PairOptions(ModelOptions):
    embedding_size: t.Size
    loss_type: Annotated[str, t.one_of(*losses(margin=0, n_items=0))]
    margin: t.NotNegative

    def idle(self) -> dict[str, str]:
        return {} if "hinge" in self.loss_type.lower() else {"margin": "the loss is no hinge"}


class TowerOptions(PairOptions):
    n_layers: Annotated[int, t.whole(2, 1000)]  # it counts the output layer
    dropout_prob: t.Probability


class PairScorer(Recommender):
    """A subclass writes `score`, and `build` if it has layers. It gets embeddings, losses and ranking."""

    options: PairOptions
    input_type = InputType.PAIRWISE
    ranks_by_product = False  # whether `score_grid` costs no more than a product of the embeddings
    pairs_at_once = 768  # so many keep their hidden states in a CPU's cache

    def __init__(self, config: Config, dataset: Dataset) -> None:
        config = self.with_defaults(config)
        super().__init__(config, dataset)
        self.negatives_per_positive = config["train_neg_sample_args"]["sample_num"]
        by_name = {name.lower(): loss for name, loss in losses(self.options.margin, self.n_items - 1).items()}
        self.loss = by_name[self.options.loss_type.lower()]
        self.user_embedding = nn.Embedding(self.n_users, self.embedding_width(config))
        self.item_embedding = nn.Embedding(self.n_items, self.embedding_width(config))
        self.build(config)
        self.apply(_initialise)

    def embedding_width(self, config: Config) -> int:
        return self.options.embedding_size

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
        knows_repeats = isinstance(interaction, Batch)
        n = len(users) // interaction.repeats if knows_repeats else self._count_positives(users, items)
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
        return self.pairs_at_once * chunk_factor(batch.device)

    def _count_positives(self, users: Tensor, items: Tensor) -> int:
        """RecBole repeats a batch's positives once per negative. Find that, to score them only once."""
        n, rest = divmod(len(users), self.negatives_per_positive)
        if not rest and all((ids.reshape(-1, n) == ids[:n]).all() for ids in (users, items)):
            return n
        return len(users)


def embedding_table(rows: int, size: int) -> nn.Embedding:
    return nn.Embedding(rows, size).apply(_initialise)


def _initialise(module: nn.Module) -> None:
    if isinstance(module, nn.Embedding | nn.Linear):
        nn.init.xavier_uniform_(module.weight)
    if isinstance(module, nn.Linear) and module.bias is not None:
        nn.init.constant_(module.bias, _INITIAL_BIAS)
