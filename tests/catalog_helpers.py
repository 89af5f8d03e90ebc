"""Made-up datasets as their publishers hand them out."""

import json
from pathlib import Path

from tests.helpers import load_data

# Each of 30 users has 20 of 30 items, so all are in the 20-core. Two more rows are in no core.
ROWS = [(f"u{user}", f"i{(user + step) % 30}", 5, step) for user in range(30) for step in range(20)]


ROWS += [("rare", "i0", 5, 0), ("u0", "rare", 5, 99)]


CORE = {"users": 30, "items": 30, "train": 540, "valid": 30, "test": 30, "cold_users": 0}


def lines(rows, separator="\t"):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def records(*keys):
    return "".join(json.dumps(dict(zip(keys, row, strict=True)) | {"text": "a\nb"}) + "\n" for row in ROWS)


YELP = records("user_id", "business_id", "stars", "date")


def put(name, contents):
    path = Path("dataset", name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(contents.encode() if isinstance(contents, str) else contents)


def files():
    return sorted(path.relative_to("dataset").as_posix() for path in Path("dataset").rglob("*"))


def counts(dataset, **options):
    return load_data({"dataset": dataset, **options}).splits.counts()
