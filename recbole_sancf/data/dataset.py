"""RecBole's `Dataset`, as the `paper` and `full` protocols need it."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from recbole.utils import FeatureSource, FeatureType

from recbole_sancf.bridge.config import to_config
from recbole_sancf.bridge.repairs import FeatureFrame
from recbole_sancf.data.catalog import Source
from recbole_sancf.data.fields import FieldReader, Interactions, joined
from recbole_sancf.data.files import File
from recbole_sancf.data.publishers import check_yelp_edition
from recbole_sancf.data.split import count_divided_users, drawn_order
from recbole_sancf.errors import RunError
from recbole_sancf.options.schema import Options
from recbole_sancf.pairs import indices_of, pairs_of

logger = logging.getLogger(__name__)
_MOMENT = " moment"  # a column that goes through the split. No heading starts with a space


class CorrectedDataset(Dataset):
    """Ids stay text, time keeps its precision, a pair counts once, and the split has its own seed."""

    inter_feat: pd.DataFrame

    def __init__(self, options: Options, source: Source, keeps_all: bool = False) -> None:
        """`keeps_all` keeps dislikes and cold users, to recognise the data of a run that has them."""
        self.options, self.source, self.keeps_all = options, source, keeps_all
        self.other_pairs: dict[str, torch.Tensor] = {}  # filtered rows, cold users' rows, given negatives
        super().__init__(to_config(options))

    def _load_data(self, token: str, dataset_path: str) -> None:
        stem = self.source.stem
        if stem:
            super()._load_data(stem.name, str(stem.parent))
        else:
            self._load_inter_feat(token, dataset_path)
            self.user_feat = self.item_feat = None
            self.field2source[self.uid_field] = FeatureSource.USER_ID
            self.field2source[self.iid_field] = FeatureSource.ITEM_ID

    def _load_inter_feat(self, token: str, dataset_path: str) -> None:
        reader = FieldReader(self.options, "inter", self.options.splits_by_time)
        self._take([reader.read_judged(table, self.source.columns) for table in self.source.tables], reader)
        if self.options.dataset in ("yelp", "yelp-2018"):
            check_yelp_edition(self.options.dataset, self.source.name, len(self.inter_feat))

    def _take(self, tables: list[Interactions], reader: FieldReader) -> None:
        """Until it is reset, the index of `inter_feat` says where a row stands in `_read`."""
        self._read = joined(tables, self._pair)
        self.inter_feat = self._declared(self._read.rows, reader, FeatureSource.INTERACTION)
        self._filtered = self._read.undated
        if self.inter_feat.empty:
            raise RunError(f"{self.source.name} has no rows with both a user and an item")

    def _load_feat(self, filepath: str, source: FeatureSource | str) -> pd.DataFrame | None:
        reader = FieldReader(self.options, getattr(source, "value", source))
        if not reader.listed:
            return None
        rows = reader.read(File(Path(filepath), filepath, self.options.encoding))
        if reader.ids:
            rows = _one_for_each_id(rows, reader.ids[0], filepath)
        if reader.ids and self._draws_ties:  # ids without an interaction are numbered in this order
            rows = rows.sort_values(reader.ids[0], key=lambda ids: ids.astype(str), kind="stable")
        return self._declared(rows, reader, source)

    def _declared(self, rows: pd.DataFrame, reader: FieldReader, source: FeatureSource | str) -> FeatureFrame:
        """Record the fields as RecBole does."""
        for field, kind in reader.types.items():
            is_sequence = kind in (FeatureType.TOKEN_SEQ, FeatureType.FLOAT_SEQ)
            self.set_field_property(field, kind, source, max(map(len, rows[field])) if is_sequence else 1)
            if kind in (FeatureType.FLOAT, FeatureType.FLOAT_SEQ):
                self.field2bucketnum[field] = 2
        return FeatureFrame(rows)

    def _data_processing(self) -> None:
        super()._data_processing()
        if len(self._filtered):
            self.other_pairs["filtered"] = indices_of(self, self._filtered)
        del self._filtered, self._read

    @property
    def _pair(self) -> list[str]:
        return [self.uid_field, self.iid_field]

    @property
    def _draws_ties(self) -> bool:
        return self.options.time_ties == "random"

    def _data_filtering(self) -> None:
        self._keep_positives()
        self._drop_repeats(keep=self.options.rm_dup_inter or "first")
        if self.user_feat is not None or self.item_feat is not None:
            self._counting(self._filter_inter_by_user_or_item, "of users or items that have no features")
        self._counting(self._filter_by_inter_num, "of users or items outside their inter_num_interval")
        self._break_ties()
        self._moments = self._read.moments[self.inter_feat.index]
        self._reset_index()

    def _keep_positives(self) -> None:
        """The other rows are remembered, since their users have met those items."""
        pairs, threshold = self.inter_feat[self._pair], self.options.threshold or {}
        reasons = [f"{field} under {lowest}" for field, lowest in threshold.items()] or ["label 0"]
        if not (self.keeps_all or self._read.is_liked.all()):
            self._counting(lambda: self._keep(self._read.is_liked), f"that are dislikes ({reasons[0]})")
        if not self.options.is_presplit:
            self._counting(self._filter_by_field_value, "outside val_interval")
        if len(self.inter_feat) < len(pairs):
            self._filtered = pd.concat([self._filtered, pairs[~pairs.index.isin(self.inter_feat.index)]])

    def _break_ties(self) -> None:
        """Ids are numbered in the order of the rows, so negatives and ties of scores follow this too."""
        if self._draws_ties:
            users, items = (self.inter_feat[field] for field in self._pair)
            moments = self._read.moments[self.inter_feat.index]
            self._keep(drawn_order(moments, users, items, self.options.eval_seed))

    def _counting(self, step: Callable[[], None], reason: str) -> None:
        before = len(self.inter_feat)
        step()
        if self.inter_feat.empty:
            raise RunError(
                f"the filters leave nothing of {self.source.name}: its last {before:,} rows are {reason}"
            )
        if dropped := before - len(self.inter_feat):
            logger.warning(f"dropped {dropped:,} rows {reason}")

    def _keep(self, rows: np.ndarray) -> None:
        self.inter_feat = FeatureFrame(self.inter_feat.iloc[rows])

    def _drop_repeats(self, keep: str) -> None:
        def drop() -> None:
            self._keep(~self.inter_feat.duplicated(self._pair, keep=keep).to_numpy())

        self._counting(drop, "that repeat a user-item pair")

    def _filter_by_inter_num(self) -> None:
        """RecBole's rounds of dropping users and items, on arrays."""
        sides = {}
        for side, field in zip(("user", "item"), self._pair, strict=True):
            if intervals := self._parse_intervals_str(self.options.get(f"{side}_inter_num_interval")):
                sides[side] = (field, intervals, self.inter_feat[field].astype("category").array)
        banned = {side: np.zeros(len(ids.categories), bool) for side, (_, _, ids) in sides.items()}
        rows = np.arange(len(self.inter_feat))
        while True:
            dropped = np.zeros(len(rows), bool)
            for side, (_, intervals, ids) in sides.items():
                codes = ids.codes[rows]
                counts = np.bincount(codes, minlength=len(ids.categories))
                banned[side] |= (counts > 0) & ~self._within_intervals(counts, intervals)
                dropped |= banned[side][codes]
            if not dropped.any():
                break
            rows = rows[~dropped]
        self._keep(rows)
        for side, (field, intervals, ids) in sides.items():
            if (features := getattr(self, f"{side}_feat")) is not None:
                kept = ~features[field].isin(ids.categories[banned[side]])
                if intervals[0][1] > 0:
                    kept &= features[field].isin(self.inter_feat[field].unique())
                setattr(self, f"{side}_feat", FeatureFrame(features[kept]))

    def _remap(self, remap_list: list[tuple[pd.DataFrame, str, FeatureType]]) -> None:
        if [kind for _, _, kind in remap_list] != [FeatureType.TOKEN]:
            super()._remap(remap_list)
            return
        [(rows, field, _)] = remap_list
        codes, tokens = pd.factorize(rows[field].array)  # RecBole would hash the text of every row again
        rows[field] = codes + 1
        self.field2id_token[field] = np.array(["[PAD]", *np.asarray(tokens)], object)
        self.field2token_id[field] = {token: row for row, token in enumerate(self.field2id_token[field])}

    def _change_feat_format(self) -> None:
        times = self.inter_feat.get(self.time_field)
        super()._change_feat_format()
        if times is not None and times.dtype == float:  # RecBole rounds to float32
            self.inter_feat[self.time_field] = torch.tensor(times.to_numpy())
        if self.options.splits_by_time:
            self.inter_feat[_MOMENT] = torch.from_numpy(self._moments)

    def build(self) -> list[Dataset]:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(self.options.eval_seed)
            split: Any = self.options.eval_args["split"]
            is_dated = "TS" in split and not self.options.is_presplit
            parts = self._split_at_one_date(split["TS"]) if is_dated else super().build()
        if self.options.splits_by_time:
            tables = [part.inter_feat for part in parts]
            rows = [(table[self.uid_field], table.interaction.pop(_MOMENT)) for table in tables]
            self._log_ties([(users.numpy(), moments.numpy()) for users, moments in rows])
        return parts if self.keeps_all else self._without_cold_users(*parts)

    def _log_ties(self, parts: list[tuple[np.ndarray, np.ndarray]]) -> None:
        by_user = self.options.is_presplit or not self.options.splits_globally
        if count := count_divided_users(parts, by_user):
            decider = "eval_seed" if self._draws_ties else "the order of the file"
            logger.info(
                f"ties      {count:,} users are split among rows of one time, where {decider} decides"
            )

    def _without_cold_users(self, train: Dataset, valid: Dataset, test: Dataset) -> list[Dataset]:
        """A user without a training row would be scored with an embedding that was never trained."""
        is_trained = torch.bincount(train.inter_feat[self.uid_field], minlength=self.user_num) > 0
        if self.options.refit == "all":  # nothing is tested, so that part keeps their rows for the refit
            is_warm, rows = is_trained[valid.inter_feat[self.uid_field]], valid.inter_feat
            test.inter_feat = Interaction(
                {k: torch.cat([test.inter_feat[k], rows[k][~is_warm]]) for k in rows}
            )
            valid.inter_feat = Interaction({key: rows[key][is_warm] for key in rows})
            return [train, valid, test]
        for name, part in {"validation": valid, "test": test}.items():
            is_warm = is_trained[(users := part.inter_feat[self.uid_field])]
            if not is_warm.all():
                self.other_pairs[f"cold {name}"] = pairs_of(part)[:, ~is_warm]
                part.inter_feat = Interaction({key: part.inter_feat[key][is_warm] for key in part.inter_feat})
                count = len(users[~is_warm].unique())
                logger.warning(f"{count:,} {name} users have no training row, and are left out")
        return [train, valid, test]

    def sort(self, by: str, ascending: bool = True) -> None:
        if by != self.time_field or not ascending:  # the rows were read in order of time
            super().sort(by, ascending)

    def leave_one_out(self, group_by: str, leave_one_mode: str) -> list[Dataset]:
        held_out = 2 if leave_one_mode == "valid_and_test" else 1
        return self._split_groups(group_by, lambda size: [max(size - held_out, 1), max(size - 1, 1)])

    def split_by_ratio(self, ratios: list[float], group_by: str | None = None) -> list[Dataset]:
        shares = [ratio / sum(ratios) for ratio in ratios]
        return self._split_groups(group_by, lambda size: self._calcu_split_ids(size, shares))

    def _split_at_one_date(self, ratios: list[float]) -> list[Dataset]:
        """`TS`, which RecBole 1.2.0 lacks."""
        if self.time_field not in self.inter_feat:
            raise RunError(f"the TS split needs a time, and {self.source.name} has none that is loaded")
        self._change_feat_format()
        if not self.options.splits_by_time:
            self.shuffle()
        train, _, test = (ratio / sum(ratios) for ratio in ratios)
        times = self.inter_feat[self.time_field].numpy()
        is_late = times > np.percentile(times, 100 * (1 - test))
        return self._split_groups(
            self.uid_field, lambda size: [int(size * (train / (1 - test))), size], is_late
        )

    def _split_groups(
        self, field: str | None, starts: Callable[[int], list[int]], is_late: np.ndarray | None = None
    ) -> list[Dataset]:
        """`starts` says where validation and test begin among so many rows. Late rows come after those."""
        groups = pd.factorize(self.inter_feat[field].numpy())[0] if field else np.zeros(len(self), int)
        is_late = np.zeros(len(self), bool) if is_late is None else is_late
        order, sizes = np.argsort(2 * groups + is_late, kind="stable"), np.bincount(groups)
        early_sizes = np.bincount(groups[~is_late], minlength=len(sizes))
        distinct_sizes, size_of_group = np.unique(early_sizes, return_inverse=True)
        cuts = np.array([starts(size) for size in distinct_sizes.tolist()])[size_of_group]
        lengths = np.diff(np.column_stack([np.zeros_like(sizes), cuts, sizes]))
        part_of_row = np.repeat(np.tile(np.arange(3), len(sizes)), lengths.ravel())
        self._drop_unused_col()
        parts = [torch.from_numpy(order[part_of_row == part]) for part in range(3)]
        table = self.inter_feat
        return [self.copy(Interaction({key: table[key][rows] for key in table})) for rows in parts]


def _one_for_each_id(features: pd.DataFrame, field: str, file: str) -> pd.DataFrame:
    """RecBole looks features up by position, so a repeated id would shift all later ids by one."""
    repeats = features[features[field].duplicated(keep=False)]
    hashable = repeats.map(lambda cell: tuple(cell) if isinstance(cell, np.ndarray) else cell)
    ids = hashable.drop_duplicates()[field]
    if len(twice := ids[ids.duplicated()]):
        raise RunError(f"{file} has different rows for the {field} {twice.iloc[0]!r}: keep one")
    return features.drop_duplicates(field)
