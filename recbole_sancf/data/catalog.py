"""Finds a dataset's files, in any form that RecBole or its publisher hands out, or downloads them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import yaml

from recbole_sancf.bridge.config import to_config
from recbole_sancf.data.archives import unpack
from recbole_sancf.data.containers import file_at, is_packed, on_disk
from recbole_sancf.data.download import download
from recbole_sancf.data.files import File, ParquetFolder
from recbole_sancf.data.frames import Frames
from recbole_sancf.data.publishers import Published, Publisher, yelp_at
from recbole_sancf.data.read import FRAME_NAME
from recbole_sancf.errors import RunError
from recbole_sancf.options.properties import RECBOLE_PROPERTIES
from recbole_sancf.options.schema import FRAME, DataFiles, Options, keys_of

_RECBOLE_MIRROR = "https://drive.google.com/drive/folders/1so0lckI6N6_niVEYaBu-LIcpOdZf99kj"


@dataclass
class Source:
    name: str
    tables: list[File | pd.DataFrame]  # of interactions: one, a publisher's several, or the given splits
    files: list[Path]  # the user's own, which the tables come from
    stem: Path | None = None  # other atomic files are at STEM.user, STEM.item and so on
    columns: list[str] | None = None
    negatives: File | pd.DataFrame | None = None


def find_source(options: Options, frames: Frames, scratch: Path, publisher: Publisher) -> Source:
    """An archive is unpacked into `scratch`, afresh for each run."""
    for key in keys_of(DataFiles) - frames.keys():
        if options.get(key) == FRAME:
            raise RunError(
                f"the {key} was a DataFrame, and no copy of it is kept here: give it as {key} again"
            )
    source = _find_dataset(options, frames.get("dataset"), scratch, publisher)
    if options.test_path and len(source.tables) > 1:
        raise RunError(f"test_path needs one file to train on, not {source.name}")
    for key in filter(options.get, ("valid_path", "test_path", "negatives_path")):
        table = frames.get(key)
        if table is None:
            table, files = file_at(Path(options.get(key)), scratch, options.encoding)
            source.files = [*source.files, *files]
        if key == "negatives_path":
            source.negatives = table
        else:
            source.tables.append(table)
    return source


def _find_dataset(
    options: Options, frame: pd.DataFrame | None, scratch: Path, publisher: Publisher
) -> Source:
    if frame is not None:
        return Source(FRAME_NAME, [frame], [], columns=options.columns)
    own = options.data_file
    found: list[Path] | Published | Path
    if not own or own.is_dir():
        found = _Search(options, own or Path(to_config(options)["data_path"]), publisher).find_or_download()
    elif own.is_file():
        found = yelp_at(own, options.encoding) or [own]
    elif on_disk(own):
        found = own
    else:
        raise RunError(f"dataset {own} not found: there is no such file")
    if isinstance(found, Path):
        if options.benchmark_filename:
            raise RunError(f"benchmark_filename names several files, but the dataset is {found}")
        file, files = file_at(found, scratch, options.encoding)
        return Source(file.name, [file], files, columns=options.columns)
    if isinstance(found, Published):
        name, files = " and ".join(file.name for file in found.files), [file.path for file in found.files]
        if len(options.benchmark_filename or files) != len(files):
            raise RunError(f"benchmark_filename names several atomic files, but the dataset is {name}")
        return Source(name, list(found.files), files, _stem(files[0]), options.columns or found.columns)

    name, paths, stem = " and ".join(map(str, found)), found, _stem(found[0])
    if len(found) == 1 and is_packed(found[0]):
        scratch.mkdir(exist_ok=True)
        stem = scratch / options.dataset_name
        unpack(found[0], name, stem, options.load_col)
        paths = _atomic_files(options, stem)
    elif options.benchmark_filename:
        if len(found) == 1:
            raise RunError(f"benchmark_filename names several files, but the dataset is the one file {name}")
        stem = found[0].with_name(found[0].name.removesuffix(f".{options.benchmark_filename[0]}.inter"))
    labels = found if paths is found else [name] * len(paths)
    tables = [File(path, str(label), options.encoding) for path, label in zip(paths, labels, strict=True)]
    return Source(name, list(tables), found, stem, options.columns)


def _stem(file: Path) -> Path:
    return file.with_name(re.sub(r"(?<=.)\.(gz|bz2|xz|zst)$", "", file.name)).with_suffix("")


def _atomic_files(options: Options, stem: Path) -> list[Path]:
    parts = [f".{part}" for part in options.benchmark_filename or []] or [""]
    return [Path(f"{stem}{part}.inter") for part in parts]


class _Search:
    """For a dataset that is given by name, or by its folder."""

    def __init__(self, options: Options, folder: Path, publisher: Publisher) -> None:
        self.options, self.folder, self.name = options, folder, options.dataset_name
        self.publisher = publisher
        urls = yaml.safe_load((RECBOLE_PROPERTIES / "dataset" / "url.yaml").read_bytes())
        self.recbole_url = urls.get(self.name)

    def find_or_download(self) -> list[Path] | Published | Path:
        failures: list[str] = []
        urls = self._urls(failures)
        while not (found := next(self._present(), None)):
            if not (url := next(urls, None)):
                raise RunError(self._advice(failures))
            try:
                download(url, self.folder, self.publisher, self.options.shows_progress)
            except RunError as error:
                failures.append(str(error))
        return found

    def _urls(self, failures: list[str]) -> Iterator[str]:
        """The terms come up only once the other addresses have failed."""
        publisher = self.publisher
        if self.options.download_url:
            yield self.options.download_url
        elif not self.options.data_file:
            yield from filter(None, [None if publisher.terms else publisher.url, self.recbole_url])
            if publisher.terms and (self.options.accept_terms or publisher.ask(failures)):
                yield publisher.url

    def _present(self) -> Iterator[list[Path] | Published | Path]:
        stems = [self.name, *([Path(self.recbole_url).stem] if self.recbole_url else [])]
        folders = [self.folder, self.folder.parent]
        folders += [folder / stem for folder in folders for stem in stems]
        choices = [_atomic_files(self.options, folder / stem) for stem in stems for folder in folders]
        choices += [[f / f"{stem}.{end}"] for end in ("inter.gz", "zip") for stem in stems for f in folders]
        yield from (files for files in choices if all(map(Path.is_file, files)))
        if self.options.data_file:
            yield from filter(None, [yelp_at(self.folder, self.options.encoding)])
            if ParquetFolder(self.folder, self.name, None).paths:
                yield self.folder
        yield from self.publisher.present(folders, self.options.encoding)

    def _advice(self, failures: list[str]) -> str:
        expected = _atomic_files(self.options, self.folder / self.name)
        missing = next(file for file in expected if not file.is_file())
        absent = f"dataset {self.name!r} not found: there is no {missing}"
        ways = []
        if self.publisher.file:
            ways.append(f"{self.publisher.file} from {self.publisher.origin}")
        if self.recbole_url:
            ways.append(f"{Path(self.recbole_url).name} from RecBole's mirror {_RECBOLE_MIRROR}")
        if not ways:
            return "; ".join(
                [*failures, f"{absent} (see --data_path, or give --dataset a file, or a folder as ./NAME)"]
            )
        advice = f"{'; '.join(failures) or absent}. Get {', or '.join(ways)}, and put it in {self.folder}"
        if self.publisher.terms and not self.options.accept_terms:
            advice += (
                f". Or --accept_terms accepts {self.publisher.terms}, and downloads {self.publisher.url}"
            )
        return advice
