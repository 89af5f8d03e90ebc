"""A dataset as its publisher hands it out, which `about.publisher` in its property file describes."""

import logging
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import is_zipfile

from recbole_sancf.data.archives import Member, may_hold
from recbole_sancf.data.files import File
from recbole_sancf.errors import RunError
from recbole_sancf.options.properties import dataset_properties

logger = logging.getLogger(__name__)
_YELP_REVIEWS = {2018: 5_261_668, 2020: 8_021_122, 2021: 8_635_403, 2022: 6_990_280}
_LEEWAY = 10  # copies of one edition differ by a row


class Published(NamedTuple):
    files: list[File]
    columns: list[str] | None


@dataclass(frozen=True)
class Publisher:
    file: str = ""  # what to get
    origin: str = ""  # and from where
    url: str = ""
    terms: str = ""  # which the user must accept before `url` is fetched
    # Each has the patterns of its `files`, and perhaps their `columns` or the `archives` that hold the one.
    forms: list[dict[str, Any]] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)  # that unpacking makes, from the outermost on

    def present(self, places: Iterable[Path], encoding: str | None) -> Iterator[Published]:
        nestings = [names for n in range(len(self.folders) + 1) for names in combinations(self.folders, n)]
        nested = (place.joinpath(*names) for place in places for names in nestings)
        folders = list(filter(Path.is_dir, nested))
        for form in self.forms:
            for folder in folders:
                found = [next(_loose(folder, pattern, encoding), None) for pattern in form["files"]]
                if all(found):
                    yield Published(list(filter(None, found)), form.get("columns"))
            for folder in folders:
                for pattern in form.get("archives", []):
                    yield from self._packed(form, _files(folder, pattern), encoding)

    def in_archive(self, archive: Path, encoding: str | None) -> Iterator[Published]:
        for form in self.forms:
            if any(map(archive.match, form.get("archives", []))):
                yield from self._packed(form, [archive], encoding)

    def _packed(
        self, form: dict[str, Any], archives: list[Path], encoding: str | None
    ) -> Iterator[Published]:
        [name] = form["files"]
        for archive in archives:
            if may_hold(archive, name):
                member = Member(archive, f"{name} in {archive}", encoding, name)
                yield Published([member], form.get("columns"))

    def is_own_zip(self, path: Path) -> bool:
        names = [form["files"][0] for form in self.forms if "archives" in form]
        return is_zipfile(path) and any(may_hold(path, name) for name in names)

    def ask(self, failures: list[str]) -> bool:
        """Whether a user at the terminal accepts the terms."""
        if sys.stdin and sys.stdin.isatty() and sys.stderr.isatty():
            offer = f"The publisher serves the data at {self.url}, under {self.terms}."
            question = "Do you accept those terms, and download it? [y/N] "
            print(*failures, offer, question, sep="\n", end="", file=sys.stderr, flush=True)
            with suppress(EOFError):
                return input().strip().lower() in ("y", "yes")
        return False


def _loose(folder: Path, pattern: str, encoding: str | None) -> Iterator[File]:
    for path in [*_files(folder, pattern), *_files(folder, f"{pattern}.gz")]:
        yield File(path, str(path), encoding)
    for path in _files(folder, f"{pattern}.zip"):
        yield Member(path, str(path), encoding, path.stem)


def _files(folder: Path, pattern: str) -> list[Path]:
    return sorted(filter(Path.is_file, folder.glob(pattern)))


def yelp_at(path: Path, encoding: str | None) -> Published | None:
    """The reviews, if `--dataset` is one of Yelp's archives or the folder that it unpacks to."""
    publisher = Publisher(**dataset_properties("yelp-2018")[1]["publisher"])  # which takes every form
    found = publisher.present([path], encoding) if path.is_dir() else publisher.in_archive(path, encoding)
    return next(found, None)


def check_yelp_edition(dataset: str, source: str, n_reviews: int) -> None:
    """The number of reviews tells the edition."""
    year = next((year for year, count in _YELP_REVIEWS.items() if abs(count - n_reviews) <= _LEEWAY), None)
    if year and dataset not in ("yelp", f"yelp-{year}"):
        raise RunError(
            f"{source} is Yelp's {year} edition, not {dataset}: use --dataset=yelp, "
            "or get the 2018 edition's yelp_review.csv from Kaggle"
        )
    counts = ", ".join(f"{count:,} in {year}" for year, count in _YELP_REVIEWS.items())
    edition = f"Yelp {year}, with" if year else "not a known one of Yelp's, with"
    logger.info(f"edition   {edition} {n_reviews:,} reviews" + ("" if year else f" (Yelp had {counts})"))
