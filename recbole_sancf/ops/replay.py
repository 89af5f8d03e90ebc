"""Records a training step as a CUDA graph. A replay spares the Python, and a launch for each kernel."""

import gc
import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from copy import copy

import torch
from recbole.data.interaction import Interaction
from torch import Tensor, nn

from recbole_sancf.ops.card import give_up

Step = Callable[[Interaction], Tensor]  # trains on a batch, and returns the losses
logger = logging.getLogger(__name__)


class Replayer:
    """Each epoch takes one plain step and then records anew.

    The plain step lets the optimiser make its state, the libraries their handles, and a model drop what it
    has cached for evaluation. A batch of another size than the first takes the plain step too.
    """

    def __init__(
        self, model: nn.Module, optimizer: torch.optim.Optimizer, device: torch.device, insists: bool
    ) -> None:
        self.model, self.optimizer, self.device, self.insists = model, optimizer, device, insists
        self.stream = torch.cuda.Stream(device)  # the default stream cannot be recorded
        self.graph: torch.cuda.CUDAGraph | None = None
        self.inputs: dict[str, Tensor] = {}
        self.is_checked = self.has_failed = False

    @contextmanager
    def epoch(self, step: Step) -> Iterator[Step]:
        """Yields a faster `step`, whose next call overwrites the losses that it has returned."""
        self.inputs = {}
        torch.cuda.synchronize(self.device)
        with torch.cuda.device(self.device), torch.cuda.stream(self.stream):
            yield lambda batch: self._take(step, batch)
        self.stream.synchronize()

    def _take(self, step: Step, batch: Interaction) -> Tensor:
        if self.has_failed or any(own.shape != batch[field].shape for field, own in self.inputs.items()):
            return step(batch)
        if not self.inputs:
            losses = step(batch)
            with self._or_plain_steps():
                self._record(step, batch)
            return losses
        return self._replay(batch) if self.is_checked else self._check(step, batch)

    def _record(self, step: Step, batch: Interaction) -> None:
        self.inputs = {field: batch[field].clone() for field in batch}
        graph, static = torch.cuda.CUDAGraph(), copy(batch)
        static.interaction = dict(self.inputs)
        self.optimizer.zero_grad()
        with ExitStack() as undo:
            graph.capture_begin(self.graph.pool() if self.graph else None)  # reuses the last one's memory
            undo.callback(graph.capture_end)
            with _recordable(self.optimizer, self.device):
                self.losses = step(static)
        self.graph = graph

    def _replay(self, batch: Interaction) -> Tensor:
        assert self.graph
        for field, own in self.inputs.items():
            own.copy_(batch[field])
        self.graph.replay()
        return self.losses

    def _check(self, step: Step, batch: Interaction) -> Tensor:
        """Replays, undoes that, takes the plain step, and compares what the two have done."""
        moments = [value for state in self.optimizer.state.values() for value in state.values()]
        state = [value for value in (*self.model.state_dict().values(), *moments) if torch.is_tensor(value)]
        before = [tensor.to("cpu", copy=True) for tensor in state]
        with torch.random.fork_rng([self.device]):
            replayed_losses = self._replay(batch).clone()
        replayed = [tensor.to("cpu", copy=True) for tensor in state]
        for tensor, old in zip(state, before, strict=True):
            tensor.copy_(old)
        losses = step(batch)
        with self._or_plain_steps():
            # Where a card adds up in any order, Adam can turn the rounding of a few weights into a step.
            n_apart, size = sum(map(_count_apart, replayed, state)), sum(map(torch.numel, state))
            if _count_apart(replayed_losses, losses) or n_apart > size // 1000:
                raise ArithmeticError("a replayed step differs from a plain one")
            self.is_checked = True
            logger.info("steps     replayed as a CUDA graph")
        return losses

    @contextmanager
    def _or_plain_steps(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # the plain step has just run, so the fault lies with the graph
            self.has_failed, self.graph = True, None
            give_up("a CUDA graph", error, self.insists)


def _count_apart(replayed: Tensor, plain: Tensor) -> int:
    return int((~replayed.to(plain.device).isclose(plain, rtol=1e-4, atol=1e-7, equal_nan=True)).sum())


@contextmanager
def _recordable(optimizer: torch.optim.Optimizer, device: torch.device) -> Iterator[None]:
    with ExitStack() as undo:
        undo.enter_context(warnings.catch_warnings(action="ignore"))
        # RecBole makes constants on the host and copies them over, as in `EmbLoss`. No graph can record that.
        undo.enter_context(device)
        # Waiting for the card would spoil the recording for good. This way it raises before it can.
        undo.callback(torch.cuda.set_sync_debug_mode, torch.cuda.get_sync_debug_mode())
        torch.cuda.set_sync_debug_mode("error")
        if gc.isenabled():  # so would the collection of an older graph
            undo.callback(gc.enable)
            gc.disable()
        for group in optimizer.param_groups:
            if "capturable" in group:  # fused Adam computes the same either way, and checkpoints omit it
                undo.callback(group.update, capturable=group["capturable"])
                group["capturable"] = True
        yield
