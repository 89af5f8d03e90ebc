"""NeuMF, the fusion of GMF and a tower MLP (He et al., WWW 2017)."""

from typing import Any

import torch
from recbole.config import Config
from recbole.data.dataset import Dataset
from torch import Tensor, nn

from recbole_sancf.errors import RunError
from recbole_sancf.models.base import PairScorer
from recbole_sancf.models.pretrained import pretrained_weights
from recbole_sancf.nn.tower import Tower


class NCF(PairScorer):
    """Each row of its tables holds GMF's embedding, and then the tower's."""

    has_hidden_layers = True
    pairs_at_once = 4096

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        if config["mf_pretrain_path"]:
            self._start_from_runs(config, dataset)

    @classmethod
    def check_options(cls, config: Config) -> None:
        super().check_options(config)
        if bool(config["mf_pretrain_path"]) != bool(config["mlp_pretrain_path"]):
            raise RunError("pretraining needs both mf_pretrain_path and mlp_pretrain_path")
        if not 0 <= config["alpha"] <= 1:
            raise RunError(f"alpha must be from 0 to 1, not {config['alpha']}")

    @classmethod
    def implied_options(cls, options: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
        # Adam's first steps have no history, and would scatter the pretrained weights.
        return {"learner": "sgd"} if options["mf_pretrain_path"] and "learner" not in given else {}

    @classmethod
    def idle_options(cls, config: Config) -> dict[str, str]:
        own = {} if config["mf_pretrain_path"] else {"alpha": "it weighs the two pretrained models"}
        return super().idle_options(config) | own

    def embedding_width(self, config: Config) -> int:
        return sum(_sizes(config))

    def build(self, config: Config) -> None:
        self.sizes = _sizes(config)
        self.tower = Tower(self.sizes[1], config["n_layers"] - 1, config["dropout_prob"], self.backend)
        self.output = nn.Linear(self.sizes[0] + self.tower.out_features, 1)

    def score(self, user: Tensor, item: Tensor) -> Tensor:
        (mf_user, mlp_user), (mf_item, mlp_item) = user.split(self.sizes, 1), item.split(self.sizes, 1)
        return self.output(torch.cat([mf_user * mf_item, self.tower(mlp_user, mlp_item)], dim=1)).squeeze(-1)

    def score_grid(self, users: Tensor, items: Tensor) -> Tensor:
        (mf_users, mlp_users), (mf_items, mlp_items) = users.split(self.sizes, 1), items.split(self.sizes, 1)
        mf_weight, mlp_weight = self.output.weight[0].tensor_split([self.sizes[0]])
        mlp_scores = self.tower.grid(mlp_users, mlp_items) @ mlp_weight + self.output.bias
        return mlp_scores.addmm(mf_users * mf_weight, mf_items.T)

    def _start_from_runs(self, config: Config, dataset: Dataset) -> None:
        mf_sizes = {"embedding_size": self.sizes[0]}
        mlp_sizes = {"embedding_size": self.sizes[1], "n_layers": config["n_layers"]}
        gmf = pretrained_weights(config["mf_pretrain_path"], "GMF", mf_sizes, dataset)
        mlp = pretrained_weights(config["mlp_pretrain_path"], "TowerMLP", mlp_sizes, dataset)
        alpha = config["alpha"]
        tables = ("user_embedding.weight", "item_embedding.weight")
        joined = {name: torch.cat([gmf[name], mlp[name]], dim=1) for name in tables}
        joined["output.weight"] = torch.cat(
            [alpha * gmf["output.weight"], (1 - alpha) * mlp["output.weight"]], 1
        )
        joined["output.bias"] = (1 - alpha) * mlp["output.bias"]
        self.load_state_dict(mlp | joined)


def _sizes(config: Config) -> list[int]:
    return [config["mf_embedding_size"] or config["embedding_size"], config["embedding_size"]]
