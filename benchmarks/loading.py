"""Times the way from a file to the first training batch, under stock RecBole and under our command.

Run from the root of the checkout, with nothing else running: python -m benchmarks.loading
"""

import argparse
import tempfile
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.trainer import Trainer
from tabulate import tabulate

import recbole_sancf
from benchmarks.common import in_own_process, peak_gigabytes
from recbole_sancf.options.properties import read_properties

REVIEW = 'We came on a Friday.\\n\\nThe \\"special\\" was très bon, and so was the rest. ' * 8
FILES = {
    "atomic": "generated/generated.inter",
    "CSV with dates": "generated.csv",
    "Parquet": "generated.parquet",
    "Yelp's JSON": "yelp_academic_dataset_review.json",
}


def generate(folder: Path, rows: int, formats: list[str]) -> None:
    """As in Yelp's raw file: ids of 22 characters, and mostly users with a few rows."""
    rng = np.random.default_rng(0)

    def ids(count: int, spread: float) -> pa.Array:
        weights = rng.lognormal(sigma=spread, size=count)
        names = pa.array([rng.bytes(11).hex() for _ in range(count)])
        return names.take(rng.choice(count, rows, p=weights / weights.sum()))

    seconds = pa.array(rng.integers(1_100_000_000, 1_580_000_000, rows))
    columns = {
        "user_id": ids(rows // 3, 1.5),
        "item_id": ids(rows // 38, 1.4),
        "rating": rng.integers(1, 6, rows),
    }
    table, dated = (
        pa.table(columns | {"timestamp": time}) for time in (seconds, seconds.cast(pa.timestamp("s")))
    )
    (folder / "generated").mkdir(exist_ok=True)
    with (folder / FILES["atomic"]).open("wb") as file:
        file.write(b"user_id:token\titem_id:token\trating:float\ttimestamp:float\n")
        options = pyarrow.csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
        pyarrow.csv.write_csv(table, file, options)
    if "CSV with dates" in formats:
        pyarrow.csv.write_csv(dated, folder / FILES["CSV with dates"])
    if "Parquet" in formats:
        pyarrow.parquet.write_table(dated, folder / FILES["Parquet"])
    if "Yelp's JSON" in formats:
        with (folder / FILES["Yelp's JSON"]).open("w", encoding="utf-8") as file:
            for batch in dated.to_batches(2**16):
                file.writelines(
                    f'{{"review_id":"{user}","user_id":"{user}","business_id":"{item}","stars":{stars}.0,'
                    f'"useful":0,"funny":0,"cool":0,"text":"{REVIEW}","date":"{date}"}}\n'
                    for user, item, stars, date in zip(*batch.to_pydict().values(), strict=True)
                )


class FirstBatch(Exception):
    pass


class Probe(recbole_sancf.SANCF):
    def calculate_loss(self, interaction: Any) -> Any:
        raise FirstBatch(self.n_users - 1, self.n_items - 1)


def under_stock_recbole(file: str, options: dict[str, Any]) -> None:
    options |= {"load_col": {"inter": ["user_id", "item_id", "timestamp"]}, "data_path": "."}
    config = Config(Probe, "generated", config_dict=read_properties("protocol", "paper") | options)
    train_data, _, _ = data_preparation(config, create_dataset(config))
    Trainer(config, Probe(config, train_data.dataset)).fit(train_data)


def under_our_command(file: str, options: dict[str, Any]) -> None:
    recbole_sancf.train(Probe, file, state="error", **options)


def measure(run: Any, file: str, options: dict[str, Any]) -> tuple[float, float, str]:
    start = perf_counter()
    try:
        run(file, options)
    except FirstBatch as reached:
        return perf_counter() - start, peak_gigabytes(), "{:,} x {:,}".format(*reached.args)
    raise AssertionError("no batch was reached")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--rows", type=int, default=8_000_000, help=" ")
    parser.add_argument("--core", type=int, default=20, help="0 filters nothing")
    parser.add_argument("--formats", nargs="+", default=list(FILES), choices=FILES, help=" ")
    parser.add_argument("--without_stock", action="store_true", help=" ")
    parser.add_argument("--keep", type=Path, help="a folder to leave the generated files in")
    args = parser.parse_args()
    options = {f"{side}_inter_num_interval": f"[{args.core},inf)" for side in ("user", "item")} | {
        "gpu_id": ""
    }
    contenders = {} if args.without_stock else {"atomic, stock RecBole": (under_stock_recbole, "")}
    contenders |= {name: (under_our_command, FILES[name]) for name in args.formats}

    with tempfile.TemporaryDirectory() as temporary:
        folder = (args.keep or Path(temporary)).absolute()
        folder.mkdir(exist_ok=True)
        in_own_process(folder, generate, folder, args.rows, args.formats)
        results = {name: in_own_process(folder, measure, *run, options) for name, run in contenders.items()}
    base = next(iter(results.values()))[0]
    rows = [(name, seconds, base / seconds, *rest) for name, (seconds, *rest) in results.items()]
    print(tabulate(rows, ["", "seconds", "speed-up", "peak GB", "users x items"], "github", ".2f"))


if __name__ == "__main__":
    main()
