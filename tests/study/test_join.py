"""New rows beside stock RecBole's checkpoints."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.model.general_recommender import BPR
from recbole.trainer import Trainer
from recbole.utils import init_seed
from scipy import stats

import recbole_sancf
from recbole_sancf import RunError
from run_recbole_sancf import main
from tests.helpers import SCRIPT, read_csv, stamps, stock_run


@pytest.fixture(autouse=True)
def data(scratch_directory, tastes, quick_studies):
    shutil.copytree(tastes["data_path"], "dataset")


def log_of(study):
    return (study.path / "study.log").read_text()


def test_new_rows_meet_the_old_split_and_seeds_and_old_numbers_stay():
    options = {
        "epochs": 2,
        "train_batch_size": 300,
        "topk": [5, 10],
        "eval_args": {"split": {"RS": [6, 2, 2]}},
    }
    printed = {(m, s): stock_run(m, seed=s, **options)[1] for m in ("BPR", "ItemKNN") for s in (1, 2)}
    study = recbole_sancf.compare("saved", models="GMF,BPR")
    results = study.results.set_index(["name", "seed"])
    assert list(results.index) == [(name, seed) for name in ("BPR", "ItemKNN", "GMF") for seed in (1, 2)]
    for seed in (1, 2):
        printed["GMF", seed] = stock_run("GMF", seed=seed, checkpoint_dir="other", **options)[1]
    for row, numbers in printed.items():
        assert results.loc[row, list(numbers)].to_dict() == numbers
    assert study.summary.query("name == 'GMF'")["p"].notna().all()
    assert "paired seed by seed" in str(study)
    assert stamps(recbole_sancf.compare("saved", models="GMF,BPR")) == stamps(study)
    assert str(recbole_sancf.compare(study.path)) == str(study)


def test_only_seeds_that_both_rows_have_are_paired():
    for model, seed in [("BPR", 1), ("BPR", 2), ("Pop", 2), ("ItemKNN", 3)]:
        stock_run(model, seed=seed)
    study = recbole_sancf.compare("saved")
    p = study.summary.query("metric == 'ndcg@10'").set_index("name")["p"]
    pair = [read_csv(study.path / own / "per_user.csv") for own in study.results.query("seed == 2")["folder"]]
    assert p["Pop"] == pytest.approx(stats.ttest_rel(*(own["ndcg@10"] for own in pair)).pvalue)
    assert np.isnan(p["ItemKNN"])


def test_an_untidy_folder_gives_a_table_for_each_dataset():
    Path("dataset/twin").mkdir()
    shutil.copy("dataset/tastes/tastes.inter", "dataset/twin/twin.inter")
    first, _ = stock_run("BPR", save_dataset=True, save_dataloaders=True)
    shutil.copy(first, "saved/BPR-Jan-01-2020_10-00-00.pth")
    stock_run("BPR", embedding_size=8, checkpoint_dir="saved/deep/er")
    stock_run("Pop", dataset="twin", eval_args={"order": "TO"}, load_col={"inter": "*"})
    Path("saved/notes.pth").write_text("not a checkpoint")
    recbole_sancf.compare(models="EASE", datasets="tastes", seeds=1)
    study = recbole_sancf.compare("saved", models="GMF", epochs=1)
    rows = ["BPR (embedding_size=8)", "BPR (embedding_size=64)", "GMF", "Pop", "GMF"]
    assert [row for _, own in study.results.groupby("dataset") for row in own["name"]] == rows
    skipped = "\n".join(re.findall("skipped.*", log_of(study)))
    assert skipped.count("is a cache") == 2
    for remark in ("is a study", "notes.pth is damaged", f"00.pth has the same options as {first.name}"):
        assert remark in skipped


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"eval_args": {"split": {"RS": [6, 2, 2]}}}, "eval_args.split"),
        ({"eval_args": {"mode": "uni20"}}, "eval_args.mode.test"),
        ({"item_inter_num_interval": "[11,inf)"}, "item_inter_num_interval"),
    ],
)
@pytest.mark.parametrize("seed", [2020, 1])
def test_old_runs_that_differ_in_split_or_evaluation_name_the_option(options, named, seed):
    stock_run("BPR"), stock_run("Pop", seed=seed, **options)
    with pytest.raises(RunError, match=f"cannot share a table.*{named}"):
        recbole_sancf.compare("saved", models="GMF")


def test_under_sampled_ranking_all_rows_meet_the_same_negatives():
    stock_run("BPR", eval_args={"mode": "uni20"})
    study = recbole_sancf.compare("saved", models="GMF")
    assert "All rows meet the same negatives" in str(study)
    runs = [recbole_sancf.load(study.path / folder) for folder in study.results["folder"]]
    assert len({run.export(str(n))[-2].read_text() for n, run in enumerate(runs)}) == 1


def test_validation_may_be_sampled_for_the_new_rows_alone():
    stock_run("BPR")
    study = recbole_sancf.compare("saved", models="GMF", **{"eval_args.mode.valid": "uni20"})
    modes = [recbole_sancf.load(study.path / f).config["eval_args"]["mode"] for f in study.results["folder"]]
    assert list(map(dict, modes)) == [{"valid": "full", "test": "full"}, {"valid": "uni20", "test": "full"}]


class Mine(BPR):
    pass


def test_an_unknown_class_is_asked_for():
    stock_run("Pop")
    config = Config(Mine, "tastes", config_dict={"epochs": 1, "embedding_size": 4})
    init_seed(config["seed"], True)
    train, valid, test = data_preparation(config, create_dataset(config))
    (trainer := Trainer(config, Mine(config, train.dataset))).fit(train, valid)
    [failure] = recbole_sancf.compare("saved").failures
    assert failure.endswith("give it as --model=FILE.py:Mine")
    for given in ({"model": Mine}, {"models": [Mine]}):
        results = recbole_sancf.compare("saved", **given).results.set_index("model")
        assert results.loc["Mine", "ndcg@10"] == trainer.evaluate(test)["ndcg@10"]


def test_run_folders_are_joined_too(train):
    run = train("BPR", seed=5, eval_seed=3, output_dir="runs/a")
    study = recbole_sancf.compare("runs", models="GMF")
    new = recbole_sancf.load(study.path / study.results["folder"][1])
    assert (new.result["fingerprint"], new.config["seed"]) == (run.result["fingerprint"], 5)
    assert (new.config["epochs"], new.config["eval_seed"]) == (1, 3)


def test_the_guide_runs_and_keeps_the_old_numbers():
    guide = (SCRIPT.parent / "docs" / "join.md").read_text("utf-8").replace("ml-100k", "tastes")
    script, *_ = re.findall(r"```python\n(.*?)```", guide, re.DOTALL)
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)

    for command in re.findall(r"(?m)^recbole-sancf (.*)", guide.partition("\n## ")[0]):
        words = [str(min(Path().glob(w))) if "*" in w else w for w in shlex.split(command, comments=True)]
        assert main(words) == 0
    results, summary = read_csv("table/results.csv"), read_csv("table/summary.csv")
    old = [f"{row['name']} {row['seed']} {row['ndcg@10']}" for _, row in results.iterrows()][:4]
    assert old == printed.stdout.splitlines()
    assert 0 < float(summary.query("name == 'BPR' and reference == 'SANCF'")["p_holm"].iloc[0]) <= 1
