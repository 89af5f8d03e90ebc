"""Splits that come as files, such as those of the NCF paper."""

import logging
import re
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from recbole.data.dataset import Dataset

from recbole_sancf.data.dataset import CorrectedDataset
from recbole_sancf.data.fields import FieldReader, Interactions
from recbole_sancf.data.files import File, explaining_faults
from recbole_sancf.errors import RunError
from recbole_sancf.folder import read_json
from recbole_sancf.pairs import fingerprint, indices_of, pair_matrix
from recbole_sancf.writing import unescaped

logger = logging.getLogger(__name__)
_NCF_LINE = re.compile(r'\s*"?\(\s*([^,]+?)\s*,\s*([^)]+?)\s*\)"?(.*)', re.DOTALL)
_TRAIN, _VALID, _TEST = range(3)
_OWNER = " owner"  # no heading starts with a space
IDS_SUFFIX = ".ids.json"  # `export` writes the order of all ids beside its training file


class PresplitDataset(CorrectedDataset):
    """The source's tables are train, perhaps validation, and test. No filter applies."""

    def _load_inter_feat(self, token: str, dataset_path: str) -> None:
        train, *others = self.source.tables
        holds_out = self.options.holds_out_validation
        by_time = holds_out and self.options.eval_args["order"] == "TO"
        reader = FieldReader(self.options, "inter", needs_time=by_time)
        tables = [reader.read_judged(train, self.source.columns)]
        reader.needs_time = False
        for number, table in enumerate(others, 1):
            is_overruled = number == len(others) and self.source.negatives is not None
            tables.append(reader.read_judged(table, self.source.columns, lists_negatives=not is_overruled))
        sizes = [len(table.rows) for table in tables]
        part_of_row = np.repeat([_TRAIN, _VALID, _TEST] if len(tables) == 3 else [_TRAIN, _TEST], sizes)

        self._take(tables, reader)
        self._refuse_strangers(np.repeat(range(len(tables)), sizes))
        self._keep_positives()
        self._drop_repeats(keep="first")
        self._break_ties()
        part_of_row = part_of_row[self.inter_feat.index]
        if holds_out:
            part_of_row[self._last_of_each_user(np.flatnonzero(part_of_row == _TRAIN), by_time)] = _VALID
        if by_time:
            users = pd.factorize(self.inter_feat[self.uid_field])[0]
            moments = self._read.moments[self.inter_feat.index]
            self._log_ties(
                [(users[part_of_row == part], moments[part_of_row == part]) for part in (_TRAIN, _VALID)]
            )
        self._keep(np.argsort(part_of_row, kind="stable"))
        self.file_size_list = np.bincount(part_of_row, minlength=3).tolist()
        self.benchmark_filename_list = ["train", "valid", "test"]  # RecBole then neither filters nor splits
        self._negatives = self._listed_negatives(tables)
        if self.source.negatives is not None:
            self._negatives["negatives"] = self._read_negatives(self.source.negatives)

    def _listed_negatives(self, tables: list[Interactions]) -> dict[str, pd.DataFrame]:
        """From a column: each row's negatives, with its own item as `_OWNER`."""
        listed, start = {}, 0
        for table, phase in zip(tables, ("train", *("valid", "test")[3 - len(tables) :]), strict=True):
            if table.negatives is not None:
                lists = table.negatives[table.rows.index].set_axis(start + np.arange(len(table.rows)))
                rows = self.inter_feat[self._pair].astype(object).rename(columns={self.iid_field: _OWNER})
                rows = rows.join(lists.rename(self.iid_field), how="inner").explode(self.iid_field)
                listed[f"{phase} lists"] = rows
                name = self._table_names[len(tables) - 1 if phase == "test" else 1]
                self._refuse_strange(name, rows[self.iid_field])
            start += len(table.rows)
        return listed

    @property
    def _exported(self) -> Path | None:
        file = Path(f"{self.source.stem}{IDS_SUFFIX}")
        return file if self.source.stem and file.is_file() else None

    @property
    def _table_names(self) -> list[str]:
        roles = ["training", *["validation", "test"][3 - len(self.source.tables) :]]
        tables = zip(self.source.tables, roles, strict=True)
        return [table.name if isinstance(table, File) else f"the {role} DataFrame" for table, role in tables]

    def _refuse_strangers(self, table_of_row: np.ndarray) -> None:
        names = self._table_names
        for table, field in product(range(1, len(names)), self._pair):
            known, held_out = (self.inter_feat[field][table_of_row == each] for each in (0, table))
            refuse_strangers(field, known, held_out, (names[0], names[table]))

    def _last_of_each_user(self, rows: np.ndarray, by_time: bool) -> np.ndarray:
        if not by_time:
            rows = np.random.default_rng(self.options.eval_seed).permutation(rows)
        users = self.inter_feat[self.uid_field].iloc[rows]
        return rows[users.duplicated(keep="first").to_numpy() & ~users.duplicated(keep="last").to_numpy()]

    def _read_negatives(self, file: File | pd.DataFrame) -> pd.DataFrame:
        tests = self.inter_feat[self._pair].iloc[sum(self.file_size_list[:_TEST]) :].astype(object)
        with explaining_faults(name := file.name if isinstance(file, File) else "the negatives' DataFrame"):
            if isinstance(file, File) and (lines := _ncf_lines(file)):
                negatives = self._ncf_negatives(file, lines, set(tests.itertuples(index=False)))
            else:
                reader = FieldReader(self.options, "inter")
                reader.threshold = {}  # negatives have no rating
                negatives = reader.read(file, self.source.columns)[self._pair].astype(object)
        users, given = tests[self.uid_field], negatives.drop_duplicates()
        negatives = given[~pd.MultiIndex.from_frame(given).isin(pd.MultiIndex.from_frame(tests))]
        if len(lacking := users[~users.isin(negatives[self.uid_field])]):
            raise RunError(
                f"{name} has no negatives for user {lacking.iloc[0]!r}, who has a test row: "
                "give a row for each user and negative"
            )
        if repeated := len(given) - len(negatives):
            logger.warning(f"{repeated:,} test items are among their own negatives, and count once")
        negatives = negatives[negatives[self.uid_field].isin(users)]
        self._refuse_strange(name, negatives[self.iid_field])
        return negatives

    def _refuse_strange(self, name: str, items: pd.Series) -> None:
        is_strange = ~items.isin(self.inter_feat[self.iid_field].unique())
        if len(strange := items[is_strange]) and not self._exported:
            finding = f"{name}: {len(strange):,} negatives such as {strange.iloc[0]!r} are in no other file"
            if 2 * len(strange) > len(items):  # any model would rank them last
                raise RunError(f"{finding}: its ids must be spelled as in the training file")
            logger.warning(finding)

    def _ncf_negatives(
        self, file: File, lines: list[tuple[int, str]], tests: set[tuple[str, ...]]
    ) -> pd.DataFrame:
        """Each line is `(user,test item)`, and then that user's negatives."""
        rows: dict[str, list[str]] = {}
        tested = {user for user, _ in tests}
        for number, line in lines:
            parts = _NCF_LINE.fullmatch(line)
            if not parts:
                raise RunError(f"{file.name}, line {number}: does not start with (user,item)")
            user, item, negatives = parts[1], parts[2], re.findall(r'[^\s,;"\[\]]+', parts[3])
            if user in tested and (user, item) not in tests:
                raise RunError(f"{file.name}, line {number}: ({user},{item}) is not in the test file")
            if user in rows:
                raise RunError(f"{file.name}, line {number}: user {user!r} again, but each has one list")
            rows[user] = negatives
        *earlier, last = map(len, rows.values())
        if len(earlier) > 1 and last < min(earlier) and "\n" not in line:
            raise RunError(f"{file.name} seems cut short: line {number} has fewer negatives than all others")
        return pd.DataFrame(rows.items(), columns=self._pair, dtype=object).explode(self.iid_field).dropna()

    def _remap_ID_all(self) -> None:
        super()._remap_ID_all()
        if self._exported:
            self._number_as_exported(read_json(self._exported))
        for kind, negatives in self._negatives.items():
            # An item that occurs only as a negative still competes.
            known, items = self.field2token_id[self.iid_field], negatives[self.iid_field].unique()
            for item in sorted(items) if self._draws_ties else items:
                known.setdefault(item, len(known))
            self.field2id_token[self.iid_field] = np.array(list(known), object)
            self.other_pairs[kind] = indices_of(self, negatives)
            if _OWNER in negatives:
                owners = torch.tensor(negatives[_OWNER].map(known).to_numpy(np.int64))
                self.other_pairs[kind] = torch.cat([self.other_pairs[kind], owners[None]])
        del self._negatives

    def build(self) -> list[Dataset]:
        parts = super().build()
        if self._exported and "negatives" in (others := parts[0].other_pairs):
            given = fingerprint(parts[2], pair_matrix(self, others["negatives"]))
            if given == read_json(self._exported)["drawn_negatives"]:
                others["exported negatives"] = others.pop("negatives")
        return parts

    def _number_as_exported(self, ids: dict[str, list[str]]) -> None:
        """Drawn negatives, ties and first weights follow these numbers. Ids without a row come back too."""
        for field, side in zip(self._pair, ("users", "items"), strict=True):
            own = list(map(unescaped, self.field2id_token[field]))
            numbers = {name: n for n, name in enumerate(dict.fromkeys([own[0], *ids[side], *own]))}
            self.inter_feat[field] = np.array([numbers[name] for name in own])[self.inter_feat[field]]
            self.field2id_token[field], self.field2token_id[field] = np.array(list(numbers), object), numbers
            for negatives in self._negatives.values():
                negatives[field] = negatives[field].map(unescaped)


def _ncf_lines(file: File) -> list[tuple[int, str]]:
    """With their numbers. Empty for any other file."""
    if file.start.startswith((b"PAR1", b"PK\x03\x04")):
        return []
    lines = ((number, line) for number, line in enumerate(file.lines(file.text()), 1) if line.strip())
    first = next(lines, (0, ""))
    return [first, *lines] if _NCF_LINE.fullmatch(first[1]) else []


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
