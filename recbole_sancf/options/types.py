"""The types of options, as pydantic checks them."""

import math
import re
from collections.abc import Callable
from typing import Annotated, Any, Literal, TypedDict

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, WrapValidator


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, strict=True, defer_build=True)


def expecting(description: str, holds: Callable[[Any], object] = lambda _: True) -> WrapValidator:
    """Replaces pydantic's message. The value stays as it was written, since a study hashes it."""

    def validate(value: Any, handler: Callable[[Any], Any]) -> Any:
        try:
            if holds(handler(value)):
                return value
        except (ValueError, LookupError):
            pass
        raise ValueError(description)

    return WrapValidator(validate)


def whole(low: int, high: float = math.inf) -> WrapValidator:
    bounds = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
    return expecting(f"a whole number {bounds}", lambda number: low <= number <= high)


def matching(pattern: str, description: str) -> WrapValidator:
    return expecting(description, re.compile(pattern).fullmatch)


def one_of(*names: str) -> WrapValidator:
    """In any case."""
    return expecting(f"one of {', '.join(names)}", lambda name: name.lower() in map(str.lower, names))


def _within_reason(count: int) -> int:
    if count > 10**12:
        raise ValueError(f"at most {10**12:,}")
    return count


def _for_both_phases(mode: Any) -> Any:
    return mode if isinstance(mode, dict) else {"valid": mode, "test": mode}


def _one_entry(choice: dict[str, Any]) -> dict[str, Any]:
    if len(choice) != 1:
        raise ValueError("a dict with one key")
    return choice


_BOUND = r"\s*[-+]?(?i:inf|(\d+\.?\d*|\.\d+)(e[-+]?\d+)?)\s*"
_INTERVAL = rf"\s*[\[(]{_BOUND},{_BOUND}[\])]\s*"
_Finite = Annotated[float, Field(allow_inf_nan=False)]

Switch = Annotated[Any, expecting("True or False", lambda value: value in (True, False, None))]
Whole = Annotated[int, whole(0), AfterValidator(_within_reason)]
Count = Annotated[int, whole(1), AfterValidator(_within_reason)]
Places = Annotated[int, whole(0, 100)]
Size = Annotated[int, whole(1, 4096)]
Seed = Annotated[int, whole(0, 2**32 - 1)]
Number = Annotated[_Finite, expecting("a number")]
NotNegative = Annotated[_Finite, Field(ge=0), expecting("a number of at least 0")]
Positive = Annotated[_Finite, Field(gt=0), expecting("a number above 0")]
Exponent = Annotated[_Finite, Field(ge=0, le=4), expecting("a number from 0 to 4")]
Probability = Annotated[float, Field(ge=0, lt=1), expecting("a number from 0 up to, but not including, 1")]
Encoding = Annotated[str, expecting("the name of an encoding, such as cp1252", "a".encode)]
Intervals = Annotated[str, matching(f"{_INTERVAL}(;{_INTERVAL})*", 'a quoted interval such as "[5,inf)"')]
Filter = Annotated[Intervals | list[str], expecting('a quoted interval such as "[5,inf)", or a list of ids')]
Columns = Annotated[Literal["*"] | list[str], expecting("a list of columns, or *")]
Threshold = Annotated[dict[str, Number], AfterValidator(_one_entry)]
Shares = Annotated[
    list[NotNegative], expecting("three shares such as [8, 1, 1]", lambda s: len(s) == 3 and s[0] and s[2])
]
Mode = Annotated[
    str, matching(r"full|labeled|(uni|pop)[1-9]\d{0,6}", "full, labeled, or such as uni100 or pop100")
]


class _Closed(TypedDict):
    __pydantic_config__ = ConfigDict(extra="forbid", strict=True)  # type: ignore[misc]


class Split(_Closed, total=False):
    LS: Literal["valid_and_test", "test_only"]
    RS: Shares
    TS: Shares


class Modes(_Closed, total=False):
    valid: Mode
    test: Mode


class EvalArgs(_Closed, total=False):
    split: Annotated[Split, AfterValidator(_one_entry)]
    order: Literal["RO", "TO"]
    group_by: Literal["user", "none"] | None
    mode: Annotated[Modes, BeforeValidator(_for_both_phases)]


class Negatives(_Closed, total=False):
    distribution: Literal["uniform", "popularity"] | None
    sample_num: Annotated[int, whole(1, 100_000)]
    alpha: NotNegative
    dynamic: Switch
    candidate_num: Annotated[int, whole(0, 100_000)]


class Clipping(_Closed, total=False):
    max_norm: NotNegative
    norm_type: Annotated[float, Field(gt=0), expecting("a number above 0, or inf")]


NESTED_KEYS = [key for kind in (Split, Modes, EvalArgs, Negatives, Clipping) for key in kind.__annotations__]
