"""Everything a model needs to be a RecBole recommender, except its scoring function."""

import torch
from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from recbole.model.abstract_recommender import GeneralRecommender
from recbole.utils import InputType
from torch import Tensor, nn
from torch.nn import functional

from recbole_sancf.defaults import model_defaults

# Pairs scored at once. On a CPU, the hidden states of so many stay in cache.
_CPU_CHUNK, _GPU_CHUNK = 1024, 16384
_INITIAL_BIAS = 0.1


class PairScorer(GeneralRecommender):
    """A subclass writes `build` and `score`, and gets embeddings, the loss and ranking."""

    input_type = InputType.PAIRWISE

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        # Stock Config reads only RecBole's own property files.
        for key, default in model_defaults(type(self)).items():
            if config[key] is None:
                config[key] = default
        self.check_options(config)
        self.negatives_per_positive = config["train_neg_sample_args"]["sample_num"]
        self.user_embedding = nn.Embedding(self.n_users, config["embedding_size"])
        self.item_embedding = nn.Embedding(self.n_items, config["embedding_size"])
        self.build(config)
        self.apply(_initialise)

    @classmethod
    def check_options(cls, config: Config) -> None:
        """Refuse options that this model cannot work with. The command asks before it reads any data."""

    def build(self, config: Config) -> None:
        """Create the layers."""
        raise NotImplementedError

    def score(self, user: Tensor, item: Tensor) -> Tensor:
        """Map user and item embeddings (batch, embedding_size) to scores (batch,), each row on its own."""
        raise NotImplementedError

    def forward(self, users: Tensor, items: Tensor) -> Tensor:
        return self.score(self.user_embedding(users), self.item_embedding(items))

    def calculate_loss(self, interaction: Interaction) -> Tensor:
        users, items = interaction[self.USER_ID], interaction[self.ITEM_ID]
        n = self._count_positives(users, items)
        scores = self(torch.cat([users[:n], users]), torch.cat([items[:n], interaction[self.NEG_ITEM_ID]]))
        positive, negatives = scores[:n], scores[n:].view(-1, n)
        return -functional.logsigmoid(positive - negatives).mean()

    def predict(self, interaction: Interaction) -> Tensor:
        users, items = interaction[self.USER_ID], interaction[self.ITEM_ID]
        size = _chunk_size(users)
        return torch.cat([self(*chunk) for chunk in zip(users.split(size), items.split(size), strict=True)])

    def full_sort_predict(self, interaction: Interaction) -> Tensor:
        users = interaction[self.USER_ID]
        scores = self.item_embedding.weight.new_empty(len(users) * self.n_items)
        size = _chunk_size(users)
        for start in range(0, len(scores), size):
            pairs = torch.arange(start, min(start + size, len(scores)), device=users.device)
            scores[start : start + size] = self(users[pairs // self.n_items], pairs % self.n_items)
        return scores

    def _count_positives(self, users: Tensor, items: Tensor) -> int:
        """RecBole repeats a batch's positives once per negative. Find that, to score them only once."""
        n, rest = divmod(len(users), self.negatives_per_positive)
        if not rest and all((ids.reshape(-1, n) == ids[:n]).all() for ids in (users, items)):
            return n
        return len(users)


def _chunk_size(ids: Tensor) -> int:
    return _CPU_CHUNK if ids.is_cpu else _GPU_CHUNK


def _initialise(module: nn.Module) -> None:
    if isinstance(module, nn.Embedding | nn.Linear):
        nn.init.xavier_uniform_(module.weight)
    if isinstance(module, nn.Linear) and module.bias is not None:
        nn.init.constant_(module.bias, _INITIAL_BIAS)
