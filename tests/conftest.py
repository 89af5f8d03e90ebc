import os
import sys
import time
import urllib.request
from concurrent.futures import Future
from pathlib import Path
from urllib.error import URLError

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import Phase, settings

import recbole_sancf
from recbole_sancf.bridge.config import RunConfig
from recbole_sancf.data.loading import read_data
from recbole_sancf.folder import RunFolder
from recbole_sancf.training.protocols import new_trainer

# The tests run in several processes, whose threads would only wait for each other.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, database=None, phases=[Phase.generate]
)
settings.load_profile("seeded")

COMMAND = [sys.executable, str(Path(__file__).parents[1] / "run_recbole_sancf.py")]
HEADER = "user_id:token\titem_id:token\ttimestamp:float"
# The files in INPUTS hold the same 30 interactions, and these are the last of each user.
INPUTS = Path(__file__).parent / "data" / "inputs"
TEST_ITEMS = {"ana": "sku2", "NA": "sku4", "007": "sku6", "7": "sku8", "null": "None", "zoë": "sku0"}
COUNTS = {"users": 6, "items": 12, "train": 18, "valid": 6, "test": 6, "cold_users": 0}


def write_dataset(folder, name, rows, header=HEADER):
    """Write rows as an atomic file, and return the options that select it."""
    (folder / name).mkdir(parents=True, exist_ok=True)
    lines = [header, *("\t".join(map(str, row)) for row in rows)]
    (folder / name / f"{name}.inter").write_text("\n".join(lines) + "\n", encoding="utf-8")
    return {"data_path": str(folder), "dataset": name}


def read_csv(path):
    return pd.read_csv(path, dtype={"user_id": str, "item_id": str}, keep_default_na=False)


def held_out(run):
    return dict(read_csv(run.path / "per_user.csv")[["user_id", "item_id"]].to_numpy())


def split_rows(splits):
    """The pairs of each part, in the user's ids."""
    return [
        list(
            zip(
                *(part.id2token(field, part.inter_feat[field].numpy()) for field in ("user_id", "item_id")),
                strict=True,
            )
        )
        for part in splits
    ]


def trainer_for(options):
    config = RunConfig(options)
    return new_trainer(config, read_data(config), RunFolder(Path("unused")))


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
    def loopback_only(url, **options):
        if not getattr(url, "full_url", url).startswith("http://127.0.0.1:"):
            raise URLError("tests have no network")
        return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, **options)

    monkeypatch.setattr(urllib.request, "urlopen", loopback_only)


@pytest.fixture(autouse=True)
def scratch_directory(tmp_path, monkeypatch, request):
    """Stock RecBole writes to the working directory, reads sys.argv and changes global settings."""
    torch.autograd.set_detect_anomaly(False)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["test"])
    if request.path.name != "test_gpu.py":
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
        monkeypatch.setattr(torch.cuda, "is_available", lambda: False)


@pytest.fixture(scope="session")
def tastes(tmp_path_factory):
    """160 users in 8 groups. Each takes 12 of the 20 items of their group."""
    rng = np.random.default_rng(0)
    rows = [
        (f"u{user}", f"i{20 * (user % 8) + item}", when)
        for user in range(160)
        for when, item in enumerate(rng.permutation(20)[:12])
    ]
    return write_dataset(tmp_path_factory.mktemp("data"), "tastes", rows)


@pytest.fixture
def train(tastes):
    """`recbole_sancf.train` for one epoch on `tastes`, unless told otherwise."""

    def run(model="SANCF", **options):
        small = {"n_layers": 3, "embedding_size": 8} if model == "SANCF" else {}
        return recbole_sancf.train(model, **{**tastes, "epochs": 1, **small, **options})

    return run


class _ThisProcess:
    def submit(self, function, *arguments):
        future = Future()
        try:
            future.set_result(function(*arguments))
        except Exception as error:
            future.set_exception(error)
        return future

    def shutdown(self, kill_workers):
        pass


@pytest.fixture
def quick_studies(monkeypatch):
    """One worker, in this process, and no figures. Those take most of a small study's time."""
    monkeypatch.setattr("recbole_sancf.study.workers.new_process", lambda threads: _ThisProcess())
    monkeypatch.setattr("recbole_sancf.study.workers.core_count", lambda: 1)
    monkeypatch.setattr("recbole_sancf.reporting.page._figures", lambda comparison: [])


@pytest.fixture
def compare(tastes, quick_studies):
    def run(*sources, **options):
        small = {"datasets": "tastes", "data_path": tastes["data_path"], "epochs": 1, "seeds": 1}
        return recbole_sancf.compare(*sources, **{**small, "output_dir": "study", **options})

    return run


def flags(options):
    return [f"--{key}={value}" for key, value in options.items()]


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found
