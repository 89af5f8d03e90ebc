"""RecBole's ranking metrics, for each user as well as on average, with novelty and the paper's own nDCG."""

from typing import Any

import numpy as np
import torch
from recbole.config import Config
from recbole.evaluator import DataStruct, metrics_dict
from recbole.evaluator.base_metric import TopkMetric


class PaperNDCG(TopkMetric):
    """The paper's nDCG: rank 1 gains 1, and rank r gains 1 / log2(r) where the usual has log2(r + 1)."""

    def calculate_metric(self, dataobject: DataStruct) -> dict[str, float]:
        return self.topk_result("paperndcg", self.metric_info(*self.used_info(dataobject)))

    def metric_info(self, pos_index: np.ndarray, pos_len: np.ndarray) -> np.ndarray:
        ranks = np.arange(1, pos_index.shape[1] + 1)
        gains = 1 / np.log2(np.maximum(ranks, 2))
        return np.cumsum(gains * pos_index, axis=1) / np.cumsum(gains * (ranks <= pos_len[:, None]), axis=1)


class Novelty(TopkMetric):
    """The mean self-information of a list's items, in bits: log2(users / the item's training rows)."""

    metric_need = ("rec.items", "data.count_items", "data.num_users")

    def calculate_metric(self, dataobject: DataStruct) -> dict[str, float]:
        items, counter = dataobject["rec.items"].cpu().numpy(), dataobject["data.count_items"]
        counts = np.array([max(counter[item], 1) for item in range(items.max() + 1)])
        bits, is_listed = np.log2((dataobject["data.num_users"] - 1) / counts)[items], items > 0
        means = np.cumsum(bits * is_listed, axis=1) / np.maximum(np.cumsum(is_listed, axis=1), 1)
        return self.topk_result("novelty", means)


def averages(config: Config, collected: DataStruct) -> dict[str, float]:
    result = {}
    for metric in _metrics(config):
        if "rec.items" in metric.metric_need and not hasattr(metric, "topk_result"):
            # Coverage, entropy and Gini pool all lists, and would count padding as an item.
            for k in config["topk"]:
                listed = collected["rec.items"][:, :k]
                pooled = DataStruct()
                pooled["rec.items"] = listed[listed > 0][:, None]
                pooled["data.num_items"] = collected["data.num_items"]
                metric.topk = [k]
                result.update(metric.calculate_metric(pooled))
        else:
            result.update(metric.calculate_metric(collected))
    return {name: float(value) for name, value in result.items()}


def per_user(config: Config, collected: DataStruct) -> dict[str, np.ndarray]:
    """A column for each metric that is a mean over users."""

    def columns_at_k(name: str, values: np.ndarray) -> dict[str, np.ndarray]:
        return {f"{name}@{k}": values[:, k - 1] for k in config["topk"]}

    columns = {}
    for metric in _metrics(config):
        if hasattr(metric, "topk_result"):
            metric.topk_result = columns_at_k  # the step at which RecBole takes the mean
            columns.update(metric.calculate_metric(collected))
        elif "rec.meanrank" in metric.metric_need:
            rank_sum, n, n_held_out = collected["rec.meanrank"].to(torch.float64).T
            wrong_pairs = rank_sum - n_held_out * (n_held_out + 1) / 2
            columns["gauc"] = (1 - wrong_pairs / (n_held_out * (n - n_held_out))).numpy()
    return columns


def _metrics(config: Config) -> list[Any]:
    return [metrics_dict[name.lower()](config) for name in config["metrics"]]


def describe(result: dict[str, float]) -> str:
    return "  ".join(f"{name} {value}" for name, value in result.items())
