"""Hands any source to RecBole's own datasets, for the `recbole` protocol."""

import shutil
from pathlib import Path

import pandas as pd
from recbole.data import create_dataset
from recbole.data.dataset import Dataset
from recbole.utils import ModelType

from recbole_sancf.bridge.config import RunConfig
from recbole_sancf.data.fields import FieldReader
from recbole_sancf.data.sources import Source
from recbole_sancf.files import replacing
from recbole_sancf.tables.base import File


def stock_dataset(config: RunConfig, source: Source, scratch: Path) -> Dataset:
    """RecBole reads only NAME.inter and its siblings. Whatever else the source is, is put so in `scratch`."""
    name, stem = config["dataset"], source.stem
    is_atomic = all(isinstance(table, File) and _is_atomic(table, config) for table in source.tables)
    if is_atomic and stem and stem.name == name and source.tables[0].path.suffix == ".inter":
        config["data_path"] = str(stem.parent)
        return create_dataset(config)

    scratch.mkdir(exist_ok=True)
    if is_atomic and stem:
        for path in stem.parent.iterdir():
            suffix = ".inter" if source.files == [path] else path.name.removeprefix(stem.name)
            if suffix.startswith(".") and suffix.rpartition(".")[2] in _kinds(config):
                shutil.copyfile(path, scratch / f"{name}{suffix}")
    else:
        reader = FieldReader(config, "inter", config.splits_by_time)
        rows = pd.concat([reader.read(table, source.columns).sort_index() for table in source.tables])
        headings = [f"{field}:{reader.types[field].value}" for field in rows]
        with replacing(scratch / f"{name}.inter") as file:
            rows.to_csv(
                file, sep=config["field_separator"], header=headings, index=False, encoding=config["encoding"]
            )
    config["data_path"] = str(scratch)
    return create_dataset(config)


def downloads_itself(config: RunConfig) -> bool:
    """A knowledge graph comes as a second archive, which only RecBole's own download joins to the first."""
    return config["MODEL_TYPE"] == ModelType.KNOWLEDGE and not config.given.data_file


def _kinds(config: RunConfig) -> list[str]:
    return ["inter", "user", "item", "kg", "link", *(config["additional_feat_suffix"] or [])]


def _is_atomic(file: File, config: RunConfig) -> bool:
    with file.path.open("rb") as raw:
        headings = raw.readline(10_000).split(config["field_separator"].encode())
    return len(headings) > 1 and all(b":token" in heading or b":float" in heading for heading in headings)
