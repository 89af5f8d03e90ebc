"""NeuMF, the fusion of GMF and a tower MLP (He et al., WWW 2017)."""

from typing import Annotated, Self

import torch
from pydantic import model_validator
from recbole.config import Config
from recbole.data.dataset import Dataset
from torch import Tensor, nn

from recbole_sancf.models.base import PairScorer, TowerOptions
from recbole_sancf.models.pretrained import pretrained_weights
from recbole_sancf.nn.tower import Tower
from recbole_sancf.options.schema import Values
from recbole_sancf.options.types import Size, expecting


class NCFOptions(TowerOptions):
    mf_embedding_size: Size | None
    mf_pretrain_path: str | None
    mlp_pretrain_path: str | None
    alpha: Annotated[float, expecting("from 0 to 1", lambda alpha: 0 <= alpha <= 1)]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.mf_pretrain_path) != bool(self.mlp_pretrain_path):
            raise ValueError("pretraining needs both mf_pretrain_path and mlp_pretrain_path")
        return self

    def implied(self) -> Values:
        # Adam's first steps have no history, and would scatter the pretrained weights.
        return {"learner": "sgd"} if self.mf_pretrain_path else {}

    def idle(self) -> dict[str, str]:
        own = {} if self.mf_pretrain_path else {"alpha": "it weighs the two pretrained models"}
        return super().idle() | own


class NCF(PairScorer):
    """Each row of its tables holds GMF's embedding, and then the tower's."""

    options: NCFOptions
    pairs_at_once = 4096
    replayable = True

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        if self.options.mf_pretrain_path and self.options.mlp_pretrain_path:
            self._start_from_runs(self.options.mf_pretrain_path, self.options.mlp_pretrain_path, dataset)

    def embedding_width(self, config: Config) -> int:
        size = self.options.embedding_size
        self.sizes = [self.options.mf_embedding_size or size, size]
        return sum(self.sizes)

    def build(self, config: Config) -> None:
        self.tower = Tower(self.sizes[1], self.options.n_layers - 1, self.options.dropout_prob, self.backend)
        self.output = nn.Linear(self.sizes[0] + self.tower.out_features, 1)

    def score(self, user: Tensor, item: Tensor) -> Tensor:
        (mf_user, mlp_user), (mf_item, mlp_item) = user.split(self.sizes, 1), item.split(self.sizes, 1)
        return self.output(torch.cat([mf_user * mf_item, self.tower(mlp_user, mlp_item)], dim=1)).squeeze(-1)

    def score_grid(self, users: Tensor, items: Tensor) -> Tensor:
        (mf_users, mlp_users), (mf_items, mlp_items) = users.split(self.sizes, 1), items.split(self.sizes, 1)
        mf_weight, mlp_weight = self.output.weight[0].tensor_split([self.sizes[0]])
        mlp_scores = self.tower.grid(mlp_users, mlp_items) @ mlp_weight + self.output.bias
        return mlp_scores.addmm(mf_users * mf_weight, mf_items.T)

    def _start_from_runs(self, mf_path: str, mlp_path: str, dataset: Dataset) -> None:
        mf_sizes = {"embedding_size": self.sizes[0]}
        mlp_sizes = {"embedding_size": self.sizes[1], "n_layers": self.options.n_layers}
        gmf = pretrained_weights(mf_path, "GMF", mf_sizes, dataset)
        mlp = pretrained_weights(mlp_path, "TowerMLP", mlp_sizes, dataset)
        alpha = self.options.alpha
        tables = ("user_embedding.weight", "item_embedding.weight")
        joined = {name: torch.cat([gmf[name], mlp[name]], dim=1) for name in tables}
        output_weights = [alpha * gmf["output.weight"], (1 - alpha) * mlp["output.weight"]]
        joined["output.weight"] = torch.cat(output_weights, dim=1)
        joined["output.bias"] = (1 - alpha) * mlp["output.bias"]
        self.load_state_dict(mlp | joined)
