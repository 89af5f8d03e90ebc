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

_RECBOLE = Path(recbole.__file__).parent
_NO_MEMORY = ("can't allocate memory", "not enough memory", "Storage size calculation overflowed")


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
        frames = [
            own for own in traceback.extract_tb(error.__traceback__) if _RECBOLE in Path(own.filename).parents
        ]
        if isinstance(error, ModuleNotFoundError):
            raise missing(model, error) from error
        if isinstance(error, MemoryError) or any(symptom in str(error) for symptom in _NO_MEMORY):
            raise RunError(
                f"{model} runs out of memory{_with_changes(options)}: choose smaller sizes"
            ) from error
        if not frames:
            raise
        place = f"{type(error).__name__} in {Path(frames[-1].filename).name}, line {frames[-1].lineno}"
        changes = _with_changes(options)
        advice = "change or remove one of these options" if changes else "try another model or dataset"
        raise RunError(
            f"RecBole cannot run {model} on {options.dataset_name}{changes}: {advice} "
            f"({place}; --state=debug shows the traceback)"
        ) from error


def _with_changes(options: Options) -> str:
    origin, others = options.provenance, keys_of(MachineOptions, DataFiles) | {"protocol", "epochs"}
    defaults = dotted(origin.defaults)
    changed = [
        f"{k}={v}" for k, v in dotted(origin.changed).items() if k not in others and v != defaults.get(k)
    ]
    return f" with {', '.join(changed)}" if changed else ""
