"""One trial of a search: a run that is validated, and never tested."""

import warnings
from contextlib import suppress
from time import monotonic
from typing import Literal

import optuna

from recbole_sancf.runs.training import continued
from recbole_sancf.study.jobs import Job

Ending = Literal["complete", "pruned", "cut short"]


class _StopError(Exception):
    pass


def run_trial(job: Job, trial: optuna.Trial, seconds_left: float, gpu: str) -> tuple[float, Ending]:
    """The best validation score, and why training ended."""
    deadline = monotonic() + seconds_left
    ending: Ending = "complete"
    with job.opened(gpu) as (config, folder), continued(config, folder) as trainer:

        def best_score() -> float:
            results = [epoch["valid_result"] for epoch in trainer.history if "valid_result" in epoch]
            scores = [result[config["valid_metric"].lower()] for result in results]
            return max(scores) if config["valid_metric_bigger"] else min(scores)

        def judge(epoch: int) -> None:
            nonlocal ending
            with warnings.catch_warnings(action="ignore"):  # a resumed trial may report an epoch again
                trial.report(best_score(), epoch)
            if epoch < trainer.epochs and ((is_pruned := trial.should_prune()) or monotonic() > deadline):
                ending = "pruned" if is_pruned else "cut short"
                raise _StopError

        trainer.after_validation = judge
        with suppress(_StopError):
            trainer.train_to_end()
        if config["protocol"] != "recbole":
            trainer.loaders.valid.audit(trainer.model)
        return best_score(), ending
