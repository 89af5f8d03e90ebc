"""The state of a model and of the random generators, as values that load without running code."""

import random
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from recbole.model.abstract_recommender import AbstractRecommender
from torch import Tensor

from recbole_sancf.errors import RunError
from recbole_sancf.models.base import FittedModel
from recbole_sancf.ops import version_of

State = dict[str, Any]
_MOST_SOLUTION_BYTES = 10**9
_SECONDS_WORTH_SAVING = 2.0
_PLAIN = (bool, int, float, type(None))


class ModelState:
    """RecBole's models keep state outside `state_dict`: counters, caches, cluster centres.

    Matrices that are as the constructor made them are left out, since it makes them again.
    """

    def __init__(self, model: AbstractRecommender, build_seconds: float = 0.0) -> None:
        self.model, self.build_seconds = model, build_seconds
        self.as_built = {name: (value, version_of(value)) for name, value in vars(model).items()}

    def for_training(self) -> State:
        return self._capture(vars(self.model))

    def for_scoring(self) -> State:
        return self._capture(self.model.other_parameter())

    def solution(self) -> State:
        """Of a fitted model, unless it is too large to store, or quick to work out again."""
        solution = self.model.solution if isinstance(self.model, FittedModel) else {}
        is_small = sum(tensor.nbytes for tensor in solution.values()) <= _MOST_SOLUTION_BYTES
        is_wanted = is_small and self.build_seconds >= _SECONDS_WORTH_SAVING
        return {name: tensor.cpu() for name, tensor in solution.items() if is_wanted}

    def _capture(self, attributes: dict[str, Any]) -> State:
        plain, arrays = {}, {}
        for name, value in attributes.items():
            built, version = self.as_built.get(name, (None, None))
            changed = value is not built or version_of(value) != version
            if type(value) in _PLAIN:
                plain[name] = value
            elif isinstance(value, Tensor) and changed:
                plain[name] = _copy(value)
            # numpy keeps no count of changes, so short of a matrix, any array may have changed.
            elif (
                isinstance(value, np.ndarray) and value.dtype.kind in "biuf" and (changed or value.ndim == 1)
            ):
                arrays[name] = torch.tensor(value)
            elif changed and name in self.model.other_parameter():
                raise RunError(
                    f"cannot store other_parameter {name!r}: make it a tensor, an array or a number"
                )
        weights = {name: _copy(tensor) for name, tensor in self.model.state_dict().items()}
        return {"state_dict": weights, "attributes": plain, "arrays": arrays}

    def load(self, state: State, device: torch.device) -> None:
        try:
            self.model.load_state_dict(state["state_dict"])
        except RuntimeError as error:
            raise RunError(
                "the checkpoint does not fit the model that config.yaml describes: undo any change to that "
                "file or to the model's layers, or train again"
            ) from error
        for name, value in state["attributes"].items():
            if isinstance(value, Tensor):
                value = value.to(getattr(getattr(self.model, name, None), "device", device), copy=True)
            setattr(self.model, name, value)
        for name, value in state["arrays"].items():
            setattr(self.model, name, value.numpy().copy())


def _copy(tensor: Tensor) -> Tensor:
    return tensor.detach().to("cpu", copy=True)


class RandomState:
    """Of Python, numpy, torch, and the given loaders with their samplers."""

    def __init__(self, device: torch.device, loaders: Iterable[Any] = ()) -> None:
        self.device = device
        self.generators = list(_generators(loaders))

    def capture(self) -> State:
        kind, key, *rest = np.random.get_state()
        return {
            "python": random.getstate(),
            "numpy": (kind, np.asarray(key).tolist(), *rest),
            "torch": torch.get_rng_state(),
            "cuda": torch.cuda.get_rng_state(self.device) if self.device.type == "cuda" else None,
            "loaders": [
                generator.get_state()
                if isinstance(generator, torch.Generator)
                else generator.bit_generator.state
                for generator in self.generators
            ],
        }

    @contextmanager
    def kept(self) -> Iterator[None]:
        """What the block draws leaves no trace."""
        before = self.capture()
        try:
            yield
        finally:
            self.load(before)

    def load(self, state: State) -> None:
        random.setstate(state["python"])
        np.random.set_state(state["numpy"])
        torch.set_rng_state(state["torch"])
        if self.device.type == "cuda" and state["cuda"] is not None:
            torch.cuda.set_rng_state(state["cuda"], self.device)
        for generator, stored in zip(self.generators, state["loaders"], strict=False):
            if isinstance(generator, torch.Generator):
                generator.set_state(stored)
            else:
                generator.bit_generator.state = stored


@contextmanager
def deterministic(wanted: bool) -> Iterator[None]:
    """Threads of a CPU add up the gradient of `tensor[rows]` in any order, unless torch is told not to."""
    settings: Any = torch.utils.deterministic
    was_on = torch.are_deterministic_algorithms_enabled()
    warned = torch.is_deterministic_algorithms_warn_only_enabled()
    filled = settings.fill_uninitialized_memory
    if wanted and not was_on:
        torch.use_deterministic_algorithms(True, warn_only=True)
        settings.fill_uninitialized_memory = False  # only costs time
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(was_on, warn_only=warned)
        settings.fill_uninitialized_memory = filled


def _generators(loaders: Iterable[Any]) -> Iterator[torch.Generator | np.random.Generator]:
    for loader in loaders:
        for part in ("general_dataloader", "kg_dataloader", "_sampler", None):
            holder = getattr(loader, part, None) if part else loader
            if generator := getattr(holder, "generator", None):
                yield generator
