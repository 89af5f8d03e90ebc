"""New rows for a table of finished runs, under the data, the evaluation and the seeds of those."""

from dataclasses import replace

from recbole.utils import ModelType

from recbole_sancf.bridge.registry import find_model, stored_name
from recbole_sancf.errors import RunError
from recbole_sancf.options.properties import data_keys
from recbole_sancf.options.schema import EvaluationOptions, Values, keys_of
from recbole_sancf.study.datasets import Datasets
from recbole_sancf.study.finished import Earlier
from recbole_sancf.study.plan import Row, plan_rows
from recbole_sancf.study.request import Request

_OF_TRAINING = ("epochs", "eval_step", "stopping_step", "train_batch_size")


def joining_rows(earlier: list[Earlier], flags: Values, datasets: Datasets) -> tuple[list[Row], list[str]]:
    """With lines for the log on what they take over."""
    rows: list[Row] = []
    lines = []
    for table in dict.fromkeys(run.record.dataset for run in earlier):
        runs = [run for run in earlier if run.record.dataset == table]
        if not (known := [(run, values) for run in runs if (values := run.values)]):
            continue
        (_, first), request = known[0], Request(None, flags)
        taken = {
            key: first[key] for key in {*data_keys(), *keys_of(EvaluationOptions), "data_path"} & set(first)
        }
        trained = [values for run, values in known if not _is_fitted(run, values)]
        agreed = {k: trained[0][k] for k in _OF_TRAINING if len({own[k] for own in trained}) == 1}
        request.config_files.insert(0, taken | agreed)
        request.datasets = {table: {"dataset": taken.pop("dataset")}}
        # A model that is named only for its class, or that has been added before, is not trained again.
        present = {run.record.name for run, _ in known}
        request.models = {
            name: own for name, own in request.models.items() if _plain_name(own) not in present
        }
        if not request.models:
            continue
        seeds = None if "seeds" in flags else sorted({run.record.seed for run, _ in known})
        rows += (new := [replace(row, seeds=seeds) for row in plan_rows(request, datasets)])
        for name in present & {row.name for row in new}:
            raise RunError(
                f"{table} already has a row {name}: name the new one otherwise, as {{NAME: {{model: ...}}}}"
            )
        kept = [f"{key}={value}" for key, value in agreed.items() if key not in flags]
        lines.append(f"{table}: new rows take over the split" + "".join(f", {text}" for text in kept))
        if trained and (open_keys := [key for key in _OF_TRAINING if key not in agreed | flags]):
            lines.append(f"{table}: the earlier runs differ in {', '.join(open_keys)}, so the defaults hold")
    return rows, lines


def _plain_name(own: Values) -> str | None:
    """The name in the table of a model that has no options of its own."""
    model = own["model"]
    return None if len(own) > 1 else stored_name(model) if isinstance(model, type) else model


def _is_fitted(run: Earlier, values: Values) -> bool:
    try:
        model = run.options.model_class if run.options else find_model(values["model"])
    except RunError:  # a class of the user's own
        return False
    return getattr(model, "type", None) == ModelType.TRADITIONAL
