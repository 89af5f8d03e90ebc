"""Hands any source to RecBole's own datasets, for the `recbole` protocol."""

import shutil
from pathlib import Path

import pandas as pd
from pandas.io.parsers.readers import STR_NA_VALUES
from recbole.data import create_dataset
from recbole.data.dataset import Dataset
from recbole.utils import ModelType

from recbole_sancf.bridge.config import RunConfig
from recbole_sancf.data.fields import FieldReader
from recbole_sancf.data.sources import Source
from recbole_sancf.errors import RunError
from recbole_sancf.files import replacing
from recbole_sancf.pairs import rows_of
from recbole_sancf.tables.base import File
from recbole_sancf.tables.opening import explaining_faults


def stock_dataset(config: RunConfig, source: Source, scratch: Path) -> Dataset:
    config["data_path"] = str(_atomic_folder(config, source, scratch))
    dataset = create_dataset(config)
    if config[
        "val_interval"
    ]:  # RecBole forgets the rows that it drops, but their users still have those items
        dataset.other_pairs = {"filtered": rows_of(dataset, _read(FieldReader(config, "inter"), source))}
    return dataset


def _atomic_folder(config: RunConfig, source: Source, scratch: Path) -> Path:
    """RecBole reads only NAME.inter and its siblings. Whatever else the source is, is put so in `scratch`."""
    name, stem, [first, *_] = config["dataset"], source.stem, source.tables
    is_atomic = all(isinstance(table, File) and _is_atomic(table, config) for table in source.tables)
    is_atomic = is_atomic and not (source.columns or config["time_format"])  # which RecBole does not know
    if is_atomic and stem and stem.name == name and first.path.suffix == ".inter":
        return stem.parent

    scratch.mkdir(exist_ok=True)
    if stem and stem.parent != scratch:
        for path in stem.parent.iterdir():
            suffix = ".inter" if is_atomic and source.files == [path] else path.name.removeprefix(stem.name)
            if suffix.startswith(".") and suffix.rpartition(".")[2] in _kinds(config):
                shutil.copyfile(path, scratch / f"{name}{suffix}")
    if not is_atomic:
        reader = FieldReader(config, "inter", config.splits_by_time)
        rows = _read(reader, source)
        for field in reader.ids:
            if len(lost := rows[field][rows[field].isin(STR_NA_VALUES)]):
                raise RunError(
                    f"{source.name} has the {field} {lost.iloc[0]!r}, which RecBole would drop as missing: "
                    "use --protocol=paper or full"
                )
        headings = [f"{field}:{reader.types[field].value}" for field in rows]
        config["field_separator"] = "\t"
        with replacing(scratch / f"{name}.inter") as file:
            rows.to_csv(file, sep="\t", header=headings, index=False, encoding=config["encoding"])
    return scratch


def _read(reader: FieldReader, source: Source) -> pd.DataFrame:
    return pd.concat([reader.read(table, source.columns).sort_index() for table in source.tables])


def downloads_itself(config: RunConfig) -> bool:
    """A knowledge graph comes as a second archive, which only RecBole's own download joins to the first."""
    return config["MODEL_TYPE"] == ModelType.KNOWLEDGE and not config.given.data_file


def _kinds(config: RunConfig) -> list[str]:
    return ["inter", "user", "item", "kg", "link", *(config["additional_feat_suffix"] or [])]


def _is_atomic(file: File, config: RunConfig) -> bool:
    with explaining_faults(file.name):
        headings = file.start.partition(b"\n")[0].strip().split(config["field_separator"].encode())
    return all(
        f"{config[option]}:token".encode() in headings for option in ("USER_ID_FIELD", "ITEM_ID_FIELD")
    )
