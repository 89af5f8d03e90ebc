"""From a finished study to the paper."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import recbole_sancf
from recbole_sancf import RunError
from recbole_sancf.cli import run_command
from recbole_sancf.training.trainer import ResumableTrainer
from tests.helpers import stamps

OWN_METRIC = """
from recbole.evaluator.base_metric import TopkMetric

class Missed(TopkMetric):
    smaller = True

    def calculate_metric(self, dataobject):
        return self.topk_result("missed", 1.0 * (self.used_info(dataobject)[0].cumsum(axis=1) == 0))
"""


@pytest.fixture
def study(compare):
    return compare(models="BPR,EASE,Pop", seeds=2)


def test_a_study_is_scored_again_without_training(study, monkeypatch):
    before = stamps(study)
    monkeypatch.delattr(ResumableTrainer, "train_to_end")
    scoring = {"metrics": "Recall,Novelty", "topk": 20, "protocol": "full"}
    again = recbole_sancf.compare("study", **scoring, both_rankings=True)
    assert stamps(again) == before
    assert again.summary["metric"].unique().tolist() == ["recall@20", "novelty@20"]
    assert again.summary["ranking"].unique().tolist() == ["full", "sampled"]
    alone = study.runs["tastes", "BPR", 2021].evaluate(**scoring)["test_result"]
    assert again.results.loc[1, ["recall@20", "novelty@20"]].tolist() == [
        alone["recall@20"],
        alone["novelty@20"],
    ]
    assert "all items" in Path("study/table.tex").read_text()
    pd.testing.assert_frame_equal(recbole_sancf.compare("study", both_rankings=False).summary, study.summary)
    with pytest.raises(RunError, match="only the mode can change"):
        recbole_sancf.compare("study", **{"eval_args.order": "RO"})


@pytest.mark.parametrize("protocol", ["full", "recbole"])
def test_novelty_is_the_mean_self_information(train, protocol):
    run = train("EASE", protocol=protocol, metrics="Novelty", topk=200 if protocol == "full" else 3)
    counts = run.splits["train"]["item_id"].value_counts()
    seen = pd.concat([run.splits["train"], run.splits["valid"]]).query("user_id == 'u7'")["item_id"]
    rest = counts.drop(seen)
    listed = rest.iloc[np.argsort(-run.score("u7", rest.index))[: run.config["topk"][0]]]
    novelty = run.per_user.set_index("user_id").filter(like="novelty").loc["u7"].iloc[0]
    assert novelty == pytest.approx(np.log2(160 / listed).mean())


def test_a_metric_of_the_users_own_joins(study, train, monkeypatch):
    Path("my_metric.py").write_text(OWN_METRIC)
    assert run_command("compare", ["study", "--metrics=Hit,my_metric.py:Missed"]) == 0
    table = pd.read_csv("study/results.csv")
    np.testing.assert_allclose(table["missed@10"], 1 - table["hit@10"], atol=1e-4)
    assert pd.read_csv("study/summary.csv").query("name == 'EASE'")["verdict"].tolist() == ["better"] * 2
    run = train("Pop", metrics="my_metric.py:Missed", valid_metric="Missed@10")
    monkeypatch.delitem(recbole_sancf.runs.configure.metrics_dict, "missed")
    assert len(recbole_sancf.load(run.path).recommend("u1")) == 10


def test_slices_divide_the_pairs_and_add_up(compare):
    study = compare(
        models="BPR,EASE",
        seeds=2,
        eval_args={"split": {"RS": [8, 1, 3]}, "group_by": "none", "order": "RO"},
        metrics="Recall,NDCG,Novelty",
    )
    pairs = pd.concat(study.runs["tastes", "EASE", seed].per_pair for seed in (2020, 2021))
    slices = study.slices.query("name == 'EASE'")
    assert set(slices.query("slice == 'item_popularity'")["metric"]) == {"recall@10", "ndcg@10"}
    for kind, groups in slices.query("metric == 'recall@10'").groupby("slice"):
        assert (len(groups), groups["pairs"].sum()) == (4, len(pairs) / 2)
        for group in groups.itertuples():
            own = pairs[pairs[kind].between(group.least, group.most)]
            by_user = own["rank"].le(10).groupby(own["user_id"]).mean()
            assert (group.users, group.mean) == (len(by_user), pytest.approx(by_user.mean()))
            assert group.low <= group.mean <= group.high


def test_one_table_spans_the_datasets(compare, tastes):
    datasets = {"A": {"dataset": "tastes"}, "B": {"dataset": "tastes", "eval_seed": 1}}
    study = compare(models="Pop,EASE,BPR", datasets=datasets, reference="EASE")
    tex = Path("study/table.tex").read_text()
    assert re.findall(r"\\multicolumn\{2\}\{c\}\{(\w)\}", tex) == ["A", "B"]
    assert r"\label{tab:results}" in tex
    hits = study.results.query("dataset == 'A'").set_index("name")["hit@10"]
    gain = hits["EASE"] / hits.drop("EASE").max() - 1
    assert f"Improvement & {gain:+.1%}".replace("%", r"\%") in tex
    assert r"A & 160 & 160 & 1,920 & 7.5\%" in Path("study/datasets.tex").read_text()
    [ease] = re.findall(r"^EASE & (.*) \\\\", Path("study/costs.tex").read_text(), re.MULTILINE)
    assert "-" not in ease.split(" & ")


def test_a_searched_preset_has_a_short_name(compare):
    study = compare(models="BPR", preset="tuned", space={"learning_rate": [0.1]})
    assert " tuned, then searched\n" in study.text
    assert study.results["preset"].item() == "tuned, except learning_rate"


def test_the_benchmark_tells_its_cost_and_gives_the_fitted_rows_first(compare, capsys):
    study = compare("benchmark", models="GMF,EASE,Pop", trials=1)
    log = capsys.readouterr().out
    order = ["cost      GMF on tastes: up to", "EASE on tastes, seed", "Hit@10", "GMF on tastes, trial 0"]
    assert sorted(order, key=log.index) == order
    assert study.results["name"].tolist() == ["GMF", "EASE", "Pop"]
