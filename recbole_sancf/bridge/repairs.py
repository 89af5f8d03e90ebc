"""What RecBole 1.2 needs to run on today's numpy, torch, scipy, pandas and Ray.

No library is changed. A RecBole module that needs an old behaviour gets its own view of the library,
so the rest of the process sees none of it. No repair changes a number that RecBole computes.
"""

import builtins
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial, wraps
from importlib import import_module
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
import pandas as pd
import recbole
import scipy.sparse
import torch
from recbole.config import Config
from recbole.data.dataloader import AbstractDataLoader, FullSortEvalDataLoader, NegSampleEvalDataLoader
from recbole.model.general_recommender import DiffRec, LDiffRec
from recbole.utils import case_study
from tqdm import tqdm


def apply() -> None:
    quick_start = _import_quick_start()
    _repair_numpy()
    _repair_scipy()
    _repair_pandas()
    _repair_checkpoints(quick_start)
    _repair_download()
    _repair_workers()
    _repair_full_sort_topk()
    _repair_diffusion_models()


@contextmanager
def quiet_trainers(tensorboard: object) -> Iterator[None]:
    """Within the block, trainers write nothing to the working directory and clear their progress bars."""

    def bar(batches: Any, desc: str, **_: Any) -> tqdm:
        return tqdm(batches, "training" if "Train" in desc else "ranking", leave=False)

    trainers = vars(import_module("recbole.trainer.trainer"))
    with _replaced(trainers, get_tensorboard=lambda _: tensorboard, tqdm=bar):
        yield


def _view(library: ModuleType, **overrides: Any) -> ModuleType:
    view = ModuleType(library.__name__)
    vars(view).update(overrides, __getattr__=partial(getattr, library))
    return view


def _bind(*modules: str, **names: Any) -> None:
    for module in modules:
        vars(import_module(f"recbole.{module}")).update(names)


@contextmanager
def _replaced(namespace: dict[str, Any], **names: Any) -> Iterator[None]:
    """Set entries of a namespace for the length of a block."""
    before = {name: namespace[name] for name in names if name in namespace}
    namespace.update(names)
    try:
        yield
    finally:
        for name in names:
            del namespace[name]
        namespace.update(before)


def _import_quick_start() -> ModuleType:
    """RecBole imports Ray for one call, and pins a release that no longer imports."""
    with _replaced(sys.modules, ray=_view(ModuleType("ray"), tune=_view(ModuleType("tune"), report=_report))):
        return import_module("recbole.quick_start.quick_start")


def _report(**metrics: float) -> None:
    tune = sys.modules.get("ray.tune")  # loaded in any process that runs a trial
    if tune is None:
        return
    if next(iter(inspect.signature(tune.report).parameters)) == "metrics":
        tune.report(metrics)
    else:  # the Ray that RecBole pins
        tune.report(**metrics)


def _repair_numpy() -> None:
    """`Config` writes aliases into numpy, from names that numpy 2 dropped. Only `np.float` is missed."""
    Config.compatibility_settings = lambda self: None
    _bind("evaluator.metrics", "data.interaction", "data.dataset.dataset", np=_view(np, float=np.float64))


class _DokMatrix(scipy.sparse.dok_matrix):
    def _update(self, entries: dict[tuple[int, int], float]) -> None:
        self._dict.update(entries)


@contextmanager
def with_dok_update() -> Iterator[None]:
    """For a user's own model, whose code is often copied from RecBole's graph models."""
    if "_update" in dir(dok := scipy.sparse.dok_matrix):
        yield
        return
    dok._update = _DokMatrix._update
    try:
        yield
    finally:
        del dok._update


def _repair_scipy() -> None:
    """Graph models fill their adjacency matrix through a private method that scipy 1.13 dropped."""
    models = [
        f"model.general_recommender.{name}" for name in ("gcmc", "lightgcn", "ncl", "ngcf", "spectralcf")
    ]
    _bind(*models, sp=_view(scipy.sparse, dok_matrix=_DokMatrix))


class _Column(pd.Series):
    _table: pd.DataFrame

    def fillna(self, value: Any, *, inplace: bool = False) -> pd.Series:
        filled = pd.Series(self).fillna(value)
        if inplace:
            self._table[self.name] = filled
        return filled

    def agg(self, func: Callable[..., Any]) -> Any:
        return self.map(len) if func is len else func(self.to_list())


class FeatureFrame(pd.DataFrame):
    """A DataFrame whose columns behave as RecBole's `Dataset` expects."""

    def __getitem__(self, key: Any) -> Any:
        selected = super().__getitem__(key)
        if isinstance(key, str):
            selected = _Column(selected)
            object.__setattr__(selected, "_table", self)
        return selected


def _repair_pandas() -> None:
    """In pandas 3, `table[field].fillna(inplace=True)` does nothing and `agg(len)` is not elementwise."""

    def returning_table(make: Callable[..., pd.DataFrame]) -> Callable[..., FeatureFrame]:
        return lambda *args, **kwargs: FeatureFrame(make(*args, **kwargs))

    makers = {name: returning_table(getattr(pd, name)) for name in ("read_csv", "merge", "concat")}
    _bind("data.dataset.dataset", pd=_view(pd, **makers))


def _repair_checkpoints(quick_start: ModuleType) -> None:
    """RecBole's checkpoints pickle its `Config`, which `torch.load` refuses by default since torch 2.6."""
    trusting_torch = _view(torch, load=partial(torch.load, weights_only=False))
    pretrained = [f"model.general_recommender.{name}" for name in ("convncf", "nais", "neumf", "ract")]
    _bind("trainer.trainer", *pretrained, torch=trusting_torch)

    # `load_data_and_model` imports torch in its body, so the view has to come from its `__import__`.
    def importer(name: str, *args: Any) -> ModuleType:
        return trusting_torch if name == "torch" else __import__(name, *args)

    stock = quick_start.load_data_and_model
    with _replaced(vars(quick_start), __builtins__={**vars(builtins), "__import__": importer}):
        repaired = wraps(stock)(FunctionType(stock.__code__, vars(quick_start)))
    _bind("quick_start", "quick_start.quick_start", load_data_and_model=repaired)


def _repair_download() -> None:
    """A download ends at a barrier, which raises when there is only one process."""

    def barrier() -> None:
        if torch.distributed.is_initialized():
            torch.distributed.barrier()

    _bind("data.dataset.dataset", torch=_view(torch, distributed=_view(torch.distributed, barrier=barrier)))


def _repair_workers() -> None:
    """RecBole's loaders cannot be sent to a new process, and Python 3.14 no longer forks unless asked to."""
    stock = AbstractDataLoader.__init__

    @wraps(stock)
    def init(loader: AbstractDataLoader, *args: Any, **kwargs: Any) -> None:
        stock(loader, *args, **kwargs)
        if loader.num_workers and sys.platform == "linux":
            loader.multiprocessing_context = "fork"
        else:
            loader.num_workers = 0

    AbstractDataLoader.__init__ = init


def _repair_full_sort_topk() -> None:
    """`full_sort_topk` needs a user's history. Only the full-ranking loader keeps it, for tested users."""

    def history(loader: NegSampleEvalDataLoader) -> np.ndarray:
        return FullSortEvalDataLoader(loader.config, loader._dataset, loader._sampler).uid2history_item

    NegSampleEvalDataLoader.uid2history_item = cached_property(history)
    NegSampleEvalDataLoader.uid2history_item.__set_name__(NegSampleEvalDataLoader, "uid2history_item")
    stock = case_study.full_sort_scores

    @wraps(stock)
    def full_sort_scores(uid_series: Any, model: Any, test_data: Any, device: Any = None) -> torch.Tensor:
        for user in () if test_data.is_sequential else map(int, uid_series):
            if test_data.uid2history_item[user] is None:
                own = list(test_data._sampler.used_ids[user])
                test_data.uid2history_item[user] = torch.tensor(own, dtype=torch.int64)
        return stock(uid_series, model, test_data, device)

    case_study.full_sort_scores = full_sort_scores


def _repair_diffusion_models() -> None:
    """In RecBole 1.2.0 their `predict` returns a square matrix, on which sampled ranking fails."""

    def predict(model: DiffRec, interaction: Any) -> torch.Tensor:
        return model.full_sort_predict(interaction).gather(1, interaction[model.ITEM_ID][:, None]).flatten()

    if recbole.__version__ == "1.2.0":
        DiffRec.predict = LDiffRec.predict = predict
