"""Turns a failure that options have caused within a library into one line."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import recbole

from recbole_sancf.bridge.own import is_users_own
from recbole_sancf.errors import RunError, missing
from recbole_sancf.ops.card import explaining_full_card
from recbole_sancf.options.parse import dotted
from recbole_sancf.options.schema import DataFiles, MachineOptions, Options, keys_of

_NO_MEMORY = ("can't allocate memory", "not enough memory", "Storage size calculation overflowed")
# What each step of RecBole's data preparation needs. The braces hold arguments of that step.
_NEEDS = {
    "_get_load_and_unload_col": "load_col and unload_col both name columns of the {source} file: keep one",
    "_load_feat": "{filepath} needs headings such as user_id:token or rating:float, the "
    "same number of cells in each row, and numbers in each float column. Check field_separator too",
    "_load_user_or_item_feat": "each feature file needs its column of ids, also in load_col",
    "_load_additional_feat": "each additional_feat_suffix must be a new one, with a file {token}.SUFFIX",
    "_load_kg": "a knowledge graph needs {token}.kg, and its heads, relations and tails in load_col.kg",
    "_load_link": "a knowledge graph needs {token}.link, and its items and entities in load_col.link",
    "_init_alias": "no column can be in two of the alias_of_ options",
    "_get_remap_list": "the alias_of_ options must name loaded columns of ids",
    "_filter_nan_user_or_item": "load_col.inter must list the columns of users and items",
    "_drop_unused_col": "unused_col must name loaded files, such as inter",
    "_preload_weight_matrix": "preload_weight must map loaded columns of ids to floats of the same file",
    "_normalize": "give normalize_all or normalize_field, which must name loaded columns",
    "_discretization": "numerical_features must name loaded columns, and discretization map some of those to "
    "{{method: ED, bucket: 10}} or {{method: LD}}",
    "_filter_by_field_value": "val_interval must give an interval for a loaded column of numbers, or a list "
    "for one of ids",
    "_set_label_by_threshold": "threshold must name a loaded column of numbers in the interactions",
    "_reset_index": "it has no rows, or val_interval and the inter_num_interval options leave none",
    "get_used_ids": "a user has every item, so no negative is left: leave such users out with "
    "user_inter_num_interval",
}


@contextmanager
def explaining_data_errors(options: Options, name: str) -> Iterator[None]:
    """RecBole's exceptions seldom name the file or the option, but the step in which they arise tells."""
    try:
        yield
    except (RunError, OSError, MemoryError):
        raise
    except Exception as error:
        for frame, _ in reversed(list(traceback.walk_tb(error.__traceback__))):
            if _is_recboles(frame.f_code.co_filename) and (needs := _NEEDS.get(frame.f_code.co_name)):
                arguments = {key: getattr(value, "value", value) for key, value in frame.f_locals.items()}
                raise RunError(f"cannot use {name}: {needs.format_map(arguments)}") from error
        raise _within_recbole(error, f"prepare {name}", options) from error


@contextmanager
def explaining_failures(options: Options) -> Iterator[None]:
    """A fault in a model of the user's own keeps its traceback, and so does one of ours."""
    model = options.model_class.__name__
    try:
        with explaining_full_card():
            yield
    except (RunError, OSError):
        raise
    except Exception as error:
        if is_users_own(options.model_class):
            raise
        if isinstance(error, ModuleNotFoundError):
            raise missing(model, error) from error
        if isinstance(error, MemoryError) or any(symptom in str(error) for symptom in _NO_MEMORY):
            raise RunError(
                f"{model} runs out of memory{_with_changes(options)}: choose smaller sizes"
            ) from error
        raise _within_recbole(error, f"run {model} on {options.dataset_name}", options) from error


def _within_recbole(error: Exception, work: str, options: Options) -> RunError:
    """Raises the error itself if RecBole has no part in it."""
    frames = [own for own in traceback.extract_tb(error.__traceback__) if _is_recboles(own.filename)]
    if not frames:
        raise error
    place = f"{type(error).__name__} in {Path(frames[-1].filename).name}, line {frames[-1].lineno}"
    changes = _with_changes(options)
    advice = "change or remove one of these options" if changes else "try another model or dataset"
    return RunError(f"RecBole cannot {work}{changes}: {advice} ({place}; --state=debug shows the traceback)")


def _is_recboles(file: str) -> bool:
    return Path(file).is_relative_to(Path(recbole.__file__).parent)


def _with_changes(options: Options) -> str:
    origin, others = options.provenance, keys_of(MachineOptions, DataFiles) | {"model", "protocol", "epochs"}
    defaults = dotted(origin.shipped)
    stored = {key: value for key, value in dotted(origin.sources.stored).items() if key in defaults}
    changed = [
        f"{k}={v}"
        for k, v in (stored | dotted(origin.changed)).items()
        if k not in others and v != defaults.get(k)
    ]
    return f" with {', '.join(changed)}" if changed else ""
