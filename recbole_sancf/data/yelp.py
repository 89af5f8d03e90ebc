"""Yelp's editions, whose files all have the same names."""

import logging
from pathlib import Path

from recbole_sancf.data.publishers import Published, Publisher
from recbole_sancf.defaults import dataset_preset
from recbole_sancf.errors import RunError

logger = logging.getLogger(__name__)
_REVIEWS = {2018: 5_261_668, 2020: 8_021_122, 2021: 8_635_403, 2022: 6_990_280}
_LEEWAY = 10  # copies of one edition differ by a row


def named_directly(path: Path, encoding: str | None) -> Published | None:
    """The reviews, if `--dataset` is one of Yelp's archives or the folder that it unpacks to."""
    publisher = Publisher(**dataset_preset("yelp-2018")[1]["publisher"])  # which takes every form
    found = publisher.present([path], encoding) if path.is_dir() else publisher.in_archive(path, encoding)
    return next(found, None)


def check_edition(dataset: str, source: str, n_reviews: int) -> None:
    """The number of reviews tells the edition."""
    year = next((year for year, count in _REVIEWS.items() if abs(count - n_reviews) <= _LEEWAY), None)
    if year and dataset not in ("yelp", f"yelp-{year}"):
        raise RunError(
            f"{source} is Yelp's {year} edition, not {dataset}: use --dataset=yelp, "
            "or get the 2018 edition's yelp_review.csv from Kaggle"
        )
    counts = ", ".join(f"{count:,} in {year}" for year, count in _REVIEWS.items())
    edition = f"Yelp {year}, with" if year else "not a known one of Yelp's, with"
    logger.info(f"edition   {edition} {n_reviews:,} reviews" + ("" if year else f" (Yelp had {counts})"))
