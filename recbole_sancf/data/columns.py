"""Which column holds a field, and how its cells become ids or numbers."""

import json
import re
import unicodedata
from ast import literal_eval
from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

NEGATIVES = "neg_items"  # as in ReChorus
_TYPED = re.compile(r"\s*(.*?):(token|float|token_seq|float_seq)\s*", re.IGNORECASE)
# By RecBole's default name of each field, without case and punctuation.
_USUAL_NAMES = {
    "user_id": "user uid username reviewerid customer customerid clientid memberid visitorid",
    "item_id": "item iid asin parentasin businessid movie movieid product productid sku articleid bookid "
    "isbn songid trackid artistid gameid",
    "timestamp": "time ts date datetime unixtime unixreviewtime createdat eventtime orderdate purchasedate",
    "rating": "stars overall score",
    NEGATIVES: "negatives negativeitems",
}
_NUMBER = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf|infinity)$"
ROUNDED = "which a spreadsheet has rounded: export the column as text"
_GROUP_MARK = r"[,. '\x{a0}\x{202f}]"


def name_and_type(heading: str) -> tuple[str, str | None]:
    """An atomic file's headings carry a type, as in `user_id:token`."""
    typed = _TYPED.fullmatch(heading)
    return (typed[1], typed[2].lower()) if typed else (heading.strip(), None)


def columns_for(field: str, headings: list[str], usual_names: bool = True) -> list[int]:
    """The positions of the closest kind of match: the very name, another spelling, or a usual name."""
    names = [name_and_type(heading)[0] for heading in headings]
    spellings = [_plain(name) for name in names]
    usual = _USUAL_NAMES.get(field, "").split() if usual_names else []
    for written, accepted in ((names, [field]), (spellings, [_plain(field)]), (spellings, usual)):
        if found := [position for position, name in enumerate(written) if name and name in accepted]:
            return found
    return []


def _plain(name: str) -> str:
    return re.sub(r"[\W_]+", "", name).casefold()


class CellError(Exception):
    def __init__(self, row: int, problem: str) -> None:
        self.row, self.problem = row, problem


def refuse(wrong: pa.ChunkedArray | np.ndarray, cells: pa.ChunkedArray, reason: str) -> None:
    """Raise for the first wrong cell, if there is one."""
    row = pc.index(pa.array(wrong) if isinstance(wrong, np.ndarray) else wrong, True).as_py()
    if row >= 0:
        raise CellError(row, f"is {cells[row].as_py()!r}, {reason}")


def is_text(cells: pa.ChunkedArray) -> bool:
    return cells.type in (pa.string(), pa.large_string())


def tidy(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Without spaces around text. Only an empty cell, or a typed column's NaN, is missing."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.cast(cells.type.value_type)
    if pa.types.is_floating(cells.type):
        return pc.if_else(pc.is_nan(cells), None, cells)
    if not is_text(cells):
        return cells
    is_ascii = pc.all(pc.string_is_ascii(cells)).as_py()
    cells = (pc.ascii_trim_whitespace if is_ascii else pc.utf8_trim_whitespace)(cells)
    empty = pc.equal(cells, "")
    return pc.if_else(empty, None, cells) if pc.any(empty).as_py() else cells


def cast_to_first(cells: pa.ChunkedArray, kinds: Iterable[pa.DataType]) -> pa.ChunkedArray | None:
    for kind in kinds:
        with suppress(pa.ArrowInvalid):
            cells[:100].cast(kind)  # a cast that fails is slow
            return cells.cast(kind)
    return None


def looks_rounded(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Spreadsheets show a long number as 9.78001E+12, and save what they show."""
    return pc.match_substring_regex(text, r"^\d[.,]\d{1,5}[eE]\+(09|[1-9]\d)$")


def as_id(value: object) -> str:
    """The spelling under which an id that a user types is looked up."""
    return unicodedata.normalize("NFC", as_text(value).strip())


def rows_by_id(tokens: Iterable[str]) -> dict[str, int]:
    """A model's row for each `as_id`, without that of padding."""
    return {as_id(token): row for row, token in enumerate(tokens) if row}


def as_text(value: object) -> str:
    """A whole float stands for a whole number, which pandas or JSON has lost the type of."""
    if isinstance(value, list | tuple | set | frozenset | np.ndarray):
        return json.dumps([as_text(item) for item in value if pd.isna(item) is not True], ensure_ascii=False)
    return str(int(value) if isinstance(value, float | np.floating) and float(value).is_integer() else value)


def ids(cells: pa.ChunkedArray) -> pd.Categorical:
    if pa.types.is_floating(cells.type):  # what pandas makes of whole numbers with one missing
        exact_below = 2 ** (np.finfo(cells.type.to_pandas_dtype()).nmant + 1)
        refuse(pc.greater_equal(pc.abs(cells), exact_below), cells, "a float that has lost digits of the id")
        cells = cast_to_first(cells, [pa.int64(), cells.type])
    encoded = cells.cast(pa.large_string()).combine_chunks().dictionary_encode()
    codes, names = encoded.indices.fill_null(-1).to_numpy(), encoded.dictionary
    if is_text(cells) and pc.any(looks_rounded(names)).as_py():
        refuse(looks_rounded(cells), cells, ROUNDED)
    categories = pd.Index(names.to_numpy(zero_copy_only=False), dtype=object)
    found = pd.Categorical.from_codes(codes, categories)
    return found if pc.all(pc.string_is_ascii(names), min_count=0).as_py() else one_spelling(found)


def one_spelling(ids: pd.Categorical) -> pd.Categorical:
    """An accent may be part of its letter, or follow it. Both are one id, spelled as it first occurs."""
    merged, _ = ids.categories.str.normalize("NFC").factorize()
    firsts = np.unique(merged, return_index=True)[1]
    return pd.Categorical.from_codes(np.append(merged, -1)[ids.codes], ids.categories[firsts])


def id_lists(cells: pa.ChunkedArray) -> list[list[str]]:
    """Each cell is a list, or text such as `[1, 2]`, `(1, 2)`, `['a b', 'c']` or `1 2`."""
    lists = [_id_list("" if cell is None else as_text(cell)) for cell in cells.to_pylist()]
    refuse(np.array([not ids or "..." in ids for ids in lists], bool), cells, "which is no whole list of ids")
    return lists


def _id_list(text: str) -> list[str]:
    if text[:1] + text[-1:] in ("[]", "()", "{}"):
        text = f"[{text[1:-1]}]"
    if text.startswith(("['", '["')) and "\\" in text:  # with escapes
        with suppress(ValueError, SyntaxError):
            return list(map(as_id, literal_eval(text)))
    cells = re.findall(r"""'([^']*)'|"([^"]*)"|([^\s,;\[\]]+)""", re.sub(r"np\.\w+\((.*?)\)", r"\1", text))
    padding = ("None", "nan", "NaN", "null", "<NA>") if text.startswith("[") else ()
    return [name for groups in cells if groups[-1] not in padding and (name := "".join(groups).strip())]


def numbers(cells: pa.ChunkedArray) -> np.ndarray:
    parsed = cast_to_first(cells, [pa.float64()]) if is_text(cells) else cells
    if parsed is None:
        parsed = plain_numbers(cells)
    return parsed.cast(pa.float64(), safe=False).to_numpy()


def plain_numbers(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Numbers as spreadsheets write them, without the grouping and with a decimal point."""
    grouped = pc.match_substring_regex(text, rf"^\d{{1,3}}({_GROUP_MARK}\d{{3}}){{2,}}$")
    plain = pc.if_else(grouped, pc.replace_substring_regex(text, _GROUP_MARK, ""), text)
    if pc.any(pc.match_substring_regex(plain, r",(\d{1,2}|\d{4,})([eE]|$)")).as_py():  # 1,234 could be either
        plain = pc.replace_substring(plain, ",", ".")
    refuse(pc.invert(pc.match_substring_regex(plain, _NUMBER)), text, "which is not a plain number")
    return plain
