"""Times one epoch of SA-NCF from a generated archive with the layout and size of Yelp's 2022 edition.

Run from the root of the checkout, with nothing else running: python -m benchmarks.yelp FOLDER
The archive is made once, which needs 15 GB in that folder.
"""

import argparse
import base64
import resource
import subprocess
import sys
import tarfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np

from benchmarks.common import in_own_process

USERS, BUSINESSES, REVIEWS = 1_987_897, 150_346, 6_990_280
# In the order of Yelp's tar. The reviews come to 5.3 GB.
MEGABYTES = {"business": 119, "checkin": 287, "review": 0, "tip": 180, "user": 3363}
MEAN_TEXT = 570


class Generator:
    """Its text compresses about as well as English, since unpacking takes much of the time."""

    def __init__(self) -> None:
        self.rng = rng = np.random.default_rng(0)
        letters = np.array(list("eeettaaooiinnsshhrrdlcumwfgypb"))
        words = np.array(["".join(rng.choice(letters, size)) for size in rng.integers(2, 9, 20_000)])
        weights = 1 / np.arange(3, len(words) + 3)
        self.corpus = " ".join(rng.choice(words, 4_000_000, p=weights / weights.sum()))

    def new_id(self) -> str:
        return base64.urlsafe_b64encode(self.rng.bytes(16))[:22].decode()

    def ids(self, count: int, spread: float) -> np.ndarray:
        """One for each review. Each occurs, and most only a few times."""
        weights = self.rng.lognormal(sigma=spread, size=count)
        rows = np.r_[np.arange(count), self.rng.choice(count, REVIEWS - count, p=weights / weights.sum())]
        return np.array([self.new_id() for _ in range(count)], object)[self.rng.permutation(rows)]

    def texts(self, count: int, mean: int) -> Iterator[str]:
        starts, sizes = (
            self.rng.integers(len(self.corpus) - 10**5, size=count),
            self.rng.gamma(2, mean / 2, count),
        )
        return (self.corpus[start : start + int(size)] for start, size in zip(starts, sizes, strict=True))

    def reviews(self) -> Iterator[str]:
        times = self.rng.integers(1_108_000_000, 1_642_000_000, REVIEWS).astype("datetime64[s]")
        columns = self.ids(USERS, 1.7), self.ids(BUSINESSES, 1.4), times, self.texts(REVIEWS, MEAN_TEXT)
        for user, business, time, text in zip(*columns, strict=True):
            yield (
                f'{{"review_id":"{self.new_id()}","user_id":"{user}","business_id":"{business}","stars":4.0,'
                f'"useful":0,"funny":0,"cool":0,"text":"{text}\\n\\nTrès \\"bon\\".",'
                f'"date":"{str(time).replace("T", " ")}"}}\n'
            )

    def others(self, megabytes: int) -> Iterator[str]:
        return (f'{{"text":"{text}"}}\n' for text in self.texts(megabytes * 500, 1988))


def generate(archive: Path) -> None:
    generator = Generator()
    with TemporaryDirectory(dir=archive.parent) as scratch:
        part, packed = Path(scratch, "part"), Path(scratch, "packed")
        with tarfile.open(packed, "w:gz", compresslevel=1) as tar:
            for name, megabytes in MEGABYTES.items():
                with part.open("w", encoding="utf-8") as file:
                    file.writelines(generator.others(megabytes) if megabytes else generator.reviews())
                tar.add(part, f"yelp_academic_dataset_{name}.json")
        with zipfile.ZipFile(part, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as zipped:
            zipped.writestr("Yelp JSON/Yelp Dataset Documentation & ToS copy.pdf", b"%PDF-1.4\n")
            zipped.write(packed, "Yelp JSON/yelp_dataset.tar")
        part.replace(archive)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder.absolute()
    archive = folder / "dataset" / "yelp" / "Yelp-JSON.zip"
    if not archive.exists():
        archive.parent.mkdir(parents=True, exist_ok=True)
        in_own_process(folder, generate, archive)
        print(f"made {archive}: run this again to time it")  # or the peak would be the generator's
        return
    script = Path(__file__).parents[1] / "run_recbole_sancf.py"
    start = perf_counter()
    subprocess.run(
        [sys.executable, script, "--model=SANCF", "--dataset=yelp", "--epochs=1"], cwd=folder, check=True
    )
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    seconds = perf_counter() - start
    print(f"\n{archive.stat().st_size / 1e9:.2f} GB zip, {seconds:.0f} s, peak {peak / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
