import sys

import numpy as np
import pytest
from hypothesis import settings

import recbole_sancf

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

HEADER = "user_id:token\titem_id:token\ttimestamp:float"


def write_dataset(folder, name, rows, header=HEADER):
    """Write rows as an atomic file, and return the options that select it."""
    (folder / name).mkdir(parents=True, exist_ok=True)
    lines = [header, *("\t".join(map(str, row)) for row in rows)]
    (folder / name / f"{name}.inter").write_text("\n".join(lines) + "\n", encoding="utf-8")
    return {"data_path": str(folder), "dataset": name}


@pytest.fixture(autouse=True)
def scratch_directory(tmp_path, monkeypatch):
    """Stock RecBole writes to the working directory, reads sys.argv and sets CUDA_VISIBLE_DEVICES."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["test"])
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


@pytest.fixture(scope="session")
def tastes(tmp_path_factory):
    """160 users in 8 groups. Each takes 12 of the 20 items of their group."""
    rng = np.random.default_rng(0)
    rows = [
        (f"u{user}", f"i{20 * (user % 8) + item}", time)
        for user in range(160)
        for time, item in enumerate(rng.permutation(20)[:12])
    ]
    return write_dataset(tmp_path_factory.mktemp("data"), "tastes", rows)


@pytest.fixture
def train(tastes):
    """`recbole_sancf.train` for one epoch on `tastes`, unless told otherwise."""

    def run(model="SANCF", **options):
        small = {"n_layers": 3, "embedding_size": 8} if model == "SANCF" else {}
        return recbole_sancf.train(model, **{**tastes, "epochs": 1, **small, **options})

    return run
