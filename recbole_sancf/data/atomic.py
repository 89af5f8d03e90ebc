"""Hands any source to RecBole's own datasets, as atomic files."""

import shutil
from functools import partial
from io import StringIO
from pathlib import Path

import pandas as pd
from recbole.config import Config
from recbole.data import create_dataset
from recbole.data.dataset import Dataset

from recbole_sancf.bridge.config import overlaid, to_config
from recbole_sancf.data.catalog import Source
from recbole_sancf.data.fields import FieldReader
from recbole_sancf.data.files import File, explaining_faults
from recbole_sancf.errors import RunError
from recbole_sancf.files import replacing
from recbole_sancf.options.schema import Options, Values
from recbole_sancf.pairs import indices_of

_UNKNOWN_TO_RECBOLE = ("time_format", "layout", "escaped_quotes", "drop_rows_without_time")


def stock_dataset(options: Options, source: Source, scratch: Path) -> tuple[Dataset, Config]:
    """With the config that leads RecBole to it."""
    config = overlaid(to_config(options), _as_atomic_files(options, source, scratch) | _filtered_on(options))
    try:
        dataset = create_dataset(config)
    except (ValueError, KeyError):
        _read(FieldReader(options, "inter"), source)  # where the fault is in a row, this names its line
        raise
    if options.val_interval or options.drop_rows_without_time:  # users still have the items of dropped rows
        all_rows = _read(FieldReader(options.replace(drop_rows_without_time=False), "inter"), source)
        dataset.other_pairs = {"filtered": indices_of(dataset, all_rows)}
    dataset.faults = _faults_of_reading(options, config, dataset)
    return dataset, config


def _filtered_on(options: Options) -> Values:
    """RecBole filters only on columns that it has loaded. These are dropped again after that."""
    loaded, unused = options.load_col or {}, options.unused_col or {}
    lists = [columns for columns in loaded.values() if columns != "*"]
    lacking = [key for key in options.val_interval or {} if not any(key in columns for columns in lists)]
    if not (lacking := [key for key in lacking if not options.loads(key)]):
        return {}
    return {
        "load_col": loaded | {"inter": [*loaded["inter"], *lacking]},
        "unused_col": unused | {"inter": [*unused.get("inter", []), *lacking]},
    }


def _faults_of_reading(options: Options, config: Config, dataset: Dataset) -> dict[str, int]:
    """RecBole forgets the rows whose id pandas takes for missing, and the exact times."""
    user, item = ids = [options.USER_ID_FIELD, options.ITEM_ID_FIELD]
    types = {f"{field}:token": "category" for field in ids}
    types |= {f"{options.TIME_FIELD}:float": "float64"} if options.splits_by_time else {}
    parts = [f".{part}" for part in options.benchmark_filename or []] or [""]
    files = [Path(config["data_path"], f"{config['dataset']}{part}.inter") for part in parts]
    read = partial(pd.read_csv, sep=config["field_separator"], encoding=options.encoding, dtype=types)
    rows = pd.concat([read(file, usecols=types.__contains__) for file in files])
    rows.columns = [heading.rpartition(":")[0] for heading in rows]
    faults = {"dropped_rows": len(rows) - len(rows := rows.dropna(subset=rows.columns.intersection(ids)))}
    if {*ids, options.TIME_FIELD} <= set(rows):
        rows = rows[
            rows[user].isin(dataset.field2id_token[user]) & rows[item].isin(dataset.field2id_token[item])
        ]
        exact = rows[[options.TIME_FIELD, *([] if options.splits_globally else [user])]].drop_duplicates()
        faults["merged_times"] = int(exact.astype({options.TIME_FIELD: "float32"}).duplicated().sum())
    return faults


def _as_atomic_files(options: Options, source: Source, scratch: Path) -> Values:
    """RecBole reads only NAME.inter and its siblings. Whatever else the source is, is put so in `scratch`."""
    name, stem, [first, *_] = options.dataset_name, source.stem, source.tables
    is_atomic = all(isinstance(table, File) and _is_atomic(table, options) for table in source.tables)
    is_atomic = is_atomic and not (source.columns or any(map(options.get, _UNKNOWN_TO_RECBOLE)))
    if is_atomic and stem and stem.name == name and first.path.suffix == ".inter":
        return {"data_path": str(stem.parent)}

    scratch.mkdir(exist_ok=True)
    if stem and stem.parent != scratch:
        for path in stem.parent.iterdir():
            suffix = ".inter" if is_atomic and source.files == [path] else path.name.removeprefix(stem.name)
            if suffix.startswith(".") and suffix.rpartition(".")[2] in _kinds(options):
                shutil.copyfile(path, scratch / f"{name}{suffix}")
    if not is_atomic:
        reader = FieldReader(options, "inter", options.splits_by_time)
        rows = _read(reader, source)
        for field in reader.ids:
            ids = pd.Series(rows[field].unique().astype(object))
            as_recbole_reads = pd.read_csv(StringIO(ids.to_csv()), dtype=str).iloc[:, 1]
            if len(lost := ids[as_recbole_reads.isna()]):
                raise RunError(
                    f"{source.name} has the {field} {lost.iloc[0]!r}, which RecBole would drop as missing: "
                    "use --protocol=paper or full"
                )
        headings = [f"{field}:{reader.types[field].value}" for field in rows]
        with replacing(scratch / f"{name}.inter") as file:
            rows.to_csv(file, sep="\t", header=headings, index=False, encoding=options.encoding)
    return {"data_path": str(scratch)} | ({} if is_atomic else {"field_separator": "\t"})


def _read(reader: FieldReader, source: Source) -> pd.DataFrame:
    return pd.concat([reader.read(table, source.columns).sort_index() for table in source.tables])


def _kinds(options: Options) -> list[str]:
    return ["inter", "user", "item", "kg", "link", *(to_config(options)["additional_feat_suffix"] or [])]


def _is_atomic(file: File, options: Options) -> bool:
    with explaining_faults(file.name):
        headings = file.start.partition(b"\n")[0].strip().split(options.field_separator.encode())
    return all(
        f"{options.get(option)}:token".encode() in headings for option in ("USER_ID_FIELD", "ITEM_ID_FIELD")
    )
