"""A study reuses a run only while its code and its files are as they were."""

import sys
from importlib import import_module, invalidate_caches
from pathlib import Path

import pandas as pd
import pytest
from scipy import stats

import recbole_sancf
from recbole_sancf import GMF, PairScorer, RunError
from tests.helpers import read_csv, stamps, write_dataset

MODEL = """\
from recbole_sancf import PairScorer
{outside}

class Mine(PairScorer):
    def score(self, user, item):
        {inside}
        return (user * item).sum(dim=1) * factor()
"""
IMPORTS = {
    "a name": ("from my_helper import factor", ""),
    "within the method": ("", "from my_helper import factor"),
    "through another module": ("from my_relay import factor", ""),
    "a package": ("from my_package.inner import factor", ""),
}


@pytest.fixture
def fresh_import(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def forget():
        for name in [name for name in sys.modules if name.startswith("my_")]:
            del sys.modules[name]
        invalidate_caches()

    yield lambda: forget() or import_module("my_model").Mine
    forget()


@pytest.mark.parametrize("way", IMPORTS)
def test_an_edit_of_a_function_that_the_model_calls_trains_it_again(compare, fresh_import, way):
    outside, inside = IMPORTS[way]
    Path("my_model.py").write_text(MODEL.format(outside=outside, inside=inside))
    Path("my_package").mkdir()
    for relay in ("my_relay.py", "my_package/inner.py"):
        Path(relay).write_text("from my_helper import factor")
    runs = []
    for body in ("return 1", "return 1  # only a comment", "return -1"):
        Path("my_helper.py").write_text(f"def factor():\n    {body}\n")
        runs.append(stamps(compare(models=[fresh_import()])))
    assert runs[0] == runs[1]
    assert runs[0].keys() != runs[2].keys()


@pytest.mark.parametrize("revised", [GMF, PairScorer])
def test_a_new_revision_of_our_model_trains_it_again(compare, monkeypatch, revised):
    first = stamps(compare(models="GMF,Pop"))
    monkeypatch.setattr(revised, "revision", 2, raising=False)
    assert [Path(folder).name[:3] for folder in first.keys() & stamps(compare(models="GMF,Pop"))] == ["Pop"]


def test_users_with_ids_that_look_missing_are_paired(compare, tmp_path):
    users = ["NA", "null", "nan", "None", "N/A", "007", "7", *"abcdefgh"]
    rows = [(user, (3 * n + step**2) % 40, step) for n, user in enumerate(users) for step in range(6)]
    study = compare(models="Pop,GMF", datasets="d", data_path=write_dataset(tmp_path, "d", rows)["data_path"])
    scores = [read_csv(study.path / folder / "per_user.csv")["ndcg@10"] for folder in study.results["folder"]]
    assert study.summary["p"].iloc[-1] == pytest.approx(stats.ttest_rel(*scores).pvalue)


def test_scores_of_users_that_are_cut_off_or_edited_are_an_error(compare):
    study = compare(models="Pop,GMF")
    file = study.path / study.results["folder"][1] / "per_user.csv"
    text, table = file.read_text(), pd.read_csv(file)
    lines = text.splitlines(keepends=True)
    edited = table.assign(**{"hit@10": 1}).to_csv(index=False)
    for damaged in ("".join(lines[:-1]), text[:-2], lines[0], "", edited):
        file.write_text(damaged)
        with pytest.raises(RunError, match=r"per_user\.csv is (cut off|missing or damaged)"):
            recbole_sancf.compare(study.path)
