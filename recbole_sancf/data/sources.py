"""Finds a dataset's files, or downloads them."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import yaml

from recbole_sancf.bridge.config import RunConfig
from recbole_sancf.bridge.options import SPLIT_PATHS
from recbole_sancf.bridge.registry import RECBOLE_PROPERTIES
from recbole_sancf.data.archives import is_zip, unpack
from recbole_sancf.data.download import download
from recbole_sancf.errors import RunError
from recbole_sancf.tables.base import File
from recbole_sancf.tables.columnar import Frame

_RECBOLE_MIRROR = "https://drive.google.com/drive/folders/1so0lckI6N6_niVEYaBu-LIcpOdZf99kj"


@dataclass
class Source:
    name: str
    tables: list[File | pd.DataFrame]  # of interactions: one, a publisher's several, or the given splits
    files: list[Path]  # the user's own, which the tables come from
    stem: Path | None = None  # other atomic files are at STEM.user, STEM.item and so on
    columns: list[str] | None = None
    negatives: File | None = None


def find_source(config: RunConfig, frame: pd.DataFrame | None, scratch: Path) -> Source:
    """A zip is unpacked into `scratch`, afresh for each run."""
    source = _find_dataset(config, frame, scratch)
    given = {
        key: File(Path(config[key]), config[key], config["encoding"]) for key in SPLIT_PATHS if config[key]
    }
    if config["test_path"] and len(source.tables) > 1:
        raise RunError(f"test_path needs one file to train on, not {source.name}")
    source.files = [*source.files, *(file.path for file in given.values())]
    source.negatives = given.pop("negatives_path", None)
    source.tables += given.values()
    return source


def _find_dataset(config: RunConfig, frame: pd.DataFrame | None, scratch: Path) -> Source:
    if frame is not None:
        return Source(Frame.name, [frame], [], columns=config["columns"])
    own = config.given.data_file
    if own and not own.is_dir():
        if not own.is_file():
            raise RunError(f"dataset {own} not found: there is no such file")
        files, columns = [own], None
    else:
        files, columns = _Search(config, own or Path(config["data_path"])).find_or_download()

    name, paths = " and ".join(map(str, files)), files
    stem = files[0].with_name(files[0].name.removesuffix(".gz")).with_suffix("")
    if len(files) == 1 and is_zip(files[0]):
        scratch.mkdir(exist_ok=True)
        stem = scratch / config["dataset"]
        unpack(files[0], name, stem, config["load_col"])
        paths = _atomic_files(config, stem)
    elif config["benchmark_filename"]:
        if len(files) == 1:
            raise RunError(f"benchmark_filename names several files, but the dataset is the one file {name}")
        stem = files[0].with_name(files[0].name.removesuffix(f".{config['benchmark_filename'][0]}.inter"))
    labels = files if paths is files else [name] * len(paths)
    tables = [File(path, str(label), config["encoding"]) for path, label in zip(paths, labels, strict=True)]
    return Source(name, list(tables), files, stem, config["columns"] or columns)


def _atomic_files(config: RunConfig, stem: Path) -> list[Path]:
    parts = [f".{part}" for part in config["benchmark_filename"] or []] or [""]
    return [Path(f"{stem}{part}.inter") for part in parts]


class _Search:
    """For a dataset that is given by name, or by its folder."""

    def __init__(self, config: RunConfig, folder: Path) -> None:
        self.config, self.folder, self.name = config, folder, config["dataset"]
        self.publisher = config.given.about_dataset.get("publisher", {})
        urls = yaml.safe_load((RECBOLE_PROPERTIES / "dataset" / "url.yaml").read_bytes())
        self.recbole_url = urls.get(self.name)

    def find_or_download(self) -> tuple[list[Path], list[str] | None]:
        failures: list[str] = []
        given = self.config["download_url"]
        urls = filter(None, [given] if given else [self.publisher.get("url"), self.recbole_url])
        while not (found := next(self._present(), None)):
            url = None if self.config.given.data_file else next(urls, None)
            if url is None:
                raise RunError(self._advice(failures))
            try:
                download(url, self.folder, self.publisher.get("file"), self.config.shows_progress)
            except RunError as error:
                failures.append(str(error))
        return found

    def _present(self) -> Iterator[tuple[list[Path], list[str] | None]]:
        stems = [self.name, *([Path(self.recbole_url).stem] if self.recbole_url else [])]
        folders = [self.folder, self.folder.parent]
        folders += [folder / stem for folder in folders for stem in stems]
        choices = [_atomic_files(self.config, folder / stem) for stem in stems for folder in folders]
        choices += [
            [folder / f"{stem}.{packed}"]
            for packed in ("inter.gz", "zip")
            for stem in stems
            for folder in folders
        ]
        for files in choices:
            if all(map(Path.is_file, files)):
                yield files, None
        for form in self.publisher.get("forms", []):
            for folder in folders:
                found = [_matching(folder, pattern) for pattern in form["files"]]
                if all(found):
                    yield [paths[0] for paths in found], form.get("columns")

    def _advice(self, failures: list[str]) -> str:
        expected = _atomic_files(self.config, self.folder / self.name)
        absent = (
            f"dataset {self.name!r} not found: there is no {next(f for f in expected if not f.is_file())}"
        )
        ways = []
        if self.publisher:
            ways.append(f"{self.publisher['file']} from {self.publisher['page']}")
        if self.recbole_url:
            ways.append(f"{Path(self.recbole_url).name} from RecBole's mirror {_RECBOLE_MIRROR}")
        if not ways:
            return "; ".join([*failures, f"{absent} (see --data_path, or give a file as --dataset)"])
        return f"{'; '.join(failures) or absent}. Get {', or '.join(ways)}, and put it in {self.folder}"


def _matching(folder: Path, pattern: str) -> list[Path]:
    return sorted(
        path
        for name in (pattern, f"{pattern}.gz", f"{pattern}.zip")
        for path in folder.glob(name)
        if path.is_file()
    )
