"""RecBole's `Dataset`, as the `paper` and `full` protocols need it."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from recbole.data.dataset import Dataset
from recbole.utils import FeatureSource, FeatureType

from recbole_sancf.bridge.config import RunConfig
from recbole_sancf.bridge.repairs import Table
from recbole_sancf.data.atomic import read_atomic
from recbole_sancf.errors import RunError

logger = logging.getLogger(__name__)


class ExactDataset(Dataset):
    """Ids stay text, time keeps its precision, a pair counts once, and the split has its own seed."""

    config: RunConfig
    inter_feat: pd.DataFrame
    file_size_list: list[int]

    def _load_feat(self, filepath: str, source: FeatureSource | str) -> pd.DataFrame | None:
        load, unload = self._get_load_and_unload_col(source)
        required = self._required_fields() if source == FeatureSource.INTERACTION else []
        if load == set() and not required:
            return None

        filtered_on = [*(self.config["val_interval"] or {}), *(self.config["threshold"] or {})]

        def wanted(field: str) -> bool:
            return field in (*required, *filtered_on) or (
                (load is None or field in load) and field not in (unload or ())
            )

        table, types = read_atomic(filepath, self.config, wanted)
        for field in required:
            if field not in table:
                raise RunError(f"{filepath} has no column {field!r}{self._advice_on_missing(field)}")
        for field in [field for field in (self.uid_field, self.iid_field) if field in table]:
            if types[field] != FeatureType.TOKEN:
                raise RunError(f"{filepath}: column {field!r} holds ids, so it must be '{field}:token'")
            table = self._drop_rows(table, table[field].isna(), f"of {Path(filepath).name} without {field}")
        if self.time_field in table:
            table = self._in_time_order(table, filepath, types[self.time_field])
        for field, kind in types.items():
            table[field] = self._declare(field, kind, source, table[field])
        return Table(table.reset_index(drop=True))

    def _required_fields(self) -> list[str]:
        return [self.uid_field, self.iid_field, *([self.time_field] if self.config.splits_by_time else [])]

    def _advice_on_missing(self, field: str) -> str:
        if field == self.time_field:
            return ": name it with --TIME_FIELD, or hold out at random with --eval_args.order=RO"
        option = "USER_ID_FIELD" if field == self.uid_field else "ITEM_ID_FIELD"
        return f" (case matters): name it with --{option}"

    def _in_time_order(self, table: pd.DataFrame, filepath: str, kind: FeatureType) -> pd.DataFrame:
        """RecBole sorts again after rounding time to float32, but stably, so this order stands."""
        if kind != FeatureType.FLOAT:
            raise RunError(f"{filepath}: column {self.time_field!r} must be '{self.time_field}:float'")
        if self.time_field in self._required_fields() and (missing := table[self.time_field].isna()).any():
            raise RunError(f"{filepath}, line {missing.idxmax()}: {self.time_field} is empty")
        return table.sort_values(self.time_field, kind="stable")

    def _declare(
        self, field: str, kind: FeatureType, source: FeatureSource | str, column: pd.Series
    ) -> pd.Series:
        """Record a field as RecBole does, and return its values in the form that RecBole expects."""
        length = 1
        if kind in (FeatureType.TOKEN_SEQ, FeatureType.FLOAT_SEQ):
            dtype = str if kind == FeatureType.TOKEN_SEQ else float
            limit = (self.config["seq_len"] or {}).get(field)
            parts = column.fillna("").str.split(self.config["seq_separator"])
            column = parts.map(lambda values: np.array([value for value in values if value][:limit], dtype))
            length = max(map(len, column))
        if kind in (FeatureType.FLOAT, FeatureType.FLOAT_SEQ):
            self.field2bucketnum[field] = 2
        self.set_field_property(field, kind, source, length)
        return column.astype(float) if kind == FeatureType.FLOAT else column

    def _load_inter_feat(self, token: str, dataset_path: str) -> None:
        super()._load_inter_feat(token, dataset_path)
        if self.benchmark_filename_list:  # given splits skip all filters, but must not leak either
            file_of_row = np.repeat(np.arange(len(self.file_size_list)), self.file_size_list)
            self._drop_repeats(keep="first")
            self.file_size_list = np.bincount(file_of_row[self.inter_feat.index], minlength=3).tolist()

    def _reset_index(self) -> None:
        if self.inter_feat.empty:
            raise RunError(
                f"{self.config.inter_file} has no rows, or none that is complete and passes the filters"
            )
        super()._reset_index()

    def _remove_duplication(self) -> None:
        self._drop_repeats(keep=self.config["rm_dup_inter"] or "first")

    def _drop_repeats(self, keep: str) -> None:
        repeats = self.inter_feat.duplicated([self.uid_field, self.iid_field], keep=keep)
        self.inter_feat = Table(self._drop_rows(self.inter_feat, repeats, "that repeat a user-item pair"))

    @staticmethod
    def _drop_rows(table: pd.DataFrame, dropped: pd.Series, reason: str) -> pd.DataFrame:
        if dropped.any():
            logger.warning(f"dropped {dropped.sum():,} rows {reason}")
        return table[~dropped]

    def build(self) -> list[Dataset]:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(self.config["eval_seed"])
            return super().build()
