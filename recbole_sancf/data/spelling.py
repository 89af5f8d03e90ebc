"""Whether two files of a given split spell their ids alike."""

import pandas as pd

from recbole_sancf.errors import RunError


def refuse_strangers(field: str, known: pd.Series, held_out: pd.Series, files: tuple[str, str]) -> None:
    """`known` are the ids of the training file, and `files` names that file and the other."""
    train, other = (pd.Index(ids.unique().astype(object)) for ids in (known, held_out))
    new = other[~other.isin(train)]
    if new.empty or train.empty:
        return
    plain, new_plain = _plain(train), _plain(new)
    # Where training itself has both 007 and 7, spelling does tell ids apart.
    if plain.is_unique and (alike := new_plain.isin(plain)).any():
        twin = train[plain.get_loc(new_plain[alike][0])]
        problem = f"{alike.sum():,} of its ids in {field} match training only if they are respelled"
        example = new[alike][0]
    elif len(new) == len(other):
        problem, example, twin = f"no {field} of it occurs in training", new[0], train[0]
    else:
        return
    raise RunError(f"{files[1]}: {problem}. It has {example!r}, where {files[0]} has {twin!r}")


def _plain(ids: pd.Index) -> pd.Index:
    """Without what spreadsheets and data frames change: quotes, case, leading zeros and a decimal point."""
    return ids.str.strip("'\"").str.casefold().str.replace(r"^0*(\d+)([.,]0*)?$", r"\1", regex=True)
