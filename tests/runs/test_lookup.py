"""A run's model and data, from Python."""

import shutil

import numpy as np
import pandas as pd
import pytest
import torch

import recbole_sancf
from recbole_sancf import RunError
from tests.helpers import FILES

ROWS = pd.DataFrame(
    [(10 + user, 100 + (3 * user + when) % 17, when) for user in range(9) for when in range(6)],
    columns=["user_id", "item_id", "timestamp"],
)
SMALL = {"epochs": 1, "embedding_size": 4}


@pytest.mark.parametrize("kind", ["int64", "int32", "float64", "str", "category", "object", "Int64"])
def test_ids_come_back_in_a_type_that_merges_with_the_frame(kind):
    rows = ROWS.astype({"user_id": kind, "item_id": kind})
    run = recbole_sancf.load(recbole_sancf.train("BPR", rows, **SMALL).path)
    assert len(pd.concat(run.splits.values()).merge(rows)) == len(rows)
    for table in (run.per_user, run.per_pair):
        assert len(table.merge(rows)) == 9
    assert set(run.recommend(k=2)["user_id"]) == set(run.embeddings()[0].index) == set(rows["user_id"])
    assert set(run.similar_items(k=16)["similar_item_id"]) == set(rows["item_id"])


@pytest.mark.parametrize(
    ("model", "protocol"),
    [
        ("BPR", "paper"),
        ("LightGCN", "paper"),
        ("LightGCN", "recbole"),
        ("XSimGCL", "full"),
        ("IALS", "paper"),
    ],
)
def test_embeddings_give_the_scores_and_the_similar_items(model, protocol):
    run = recbole_sancf.train(model, ROWS, protocol=protocol, **SMALL)
    (users, items), top = run.embeddings(), run.recommend(k=3)
    products = (users.loc[top["user_id"]].to_numpy() * items.loc[top["item_id"]].to_numpy()).sum(axis=1)
    np.testing.assert_allclose(run.score(top["user_id"], top["item_id"]), top["score"], atol=1e-6)
    np.testing.assert_allclose(products, top["score"], atol=1e-6)
    unit = items.div(np.linalg.norm(items, axis=1), axis=0)
    nearest, similar = (unit @ unit.loc[103]).drop(103).nlargest(3), run.similar_items(103, k=3)
    assert similar["similar_item_id"].tolist() == nearest.index.tolist()
    np.testing.assert_allclose(similar["score"], nearest, atol=1e-6)


def test_the_model_has_its_tested_weights_and_mistakes_are_named():
    run = recbole_sancf.train("SANCF", ROWS, n_layers=3, dropout_prob=0.5, **SMALL)
    assert not run.model.training
    torch.testing.assert_close(run.model.state_dict(), torch.load(run.path / "checkpoint.pth")["state_dict"])
    assert run.score(10, [100, 101]).tolist() == run.score(["10", 10.0], [100, 101]).tolist()
    assert len(run.score([], [])) == 0
    with pytest.raises(RunError, match="unknown item 7"):
        run.score(10, [100, 7])
    with pytest.raises(RunError, match="as many users as items"):
        run.score([10, 11], [100, 101, 102])
    with pytest.raises(RunError, match="EASE has no single table"):
        recbole_sancf.train("EASE", ROWS).embeddings()


@pytest.mark.parametrize("protocol", ["full", "recbole"])
@pytest.mark.parametrize("model", ["BPR", "Pop"])
def test_each_pairs_rank_agrees_with_the_metrics(train, model, protocol):
    run = train(model, protocol=protocol, eval_args={"split": {"RS": [6, 2, 4]}}, metrics="Recall,MRR")
    pairs, per_user = run.per_pair, run.per_user.set_index("user_id")
    assert len(pairs.merge(run.splits["test"])) == len(pairs) == run.result["counts"]["test"]
    recall = pairs["rank"].le(10).groupby(pairs["user_id"]).mean()
    np.testing.assert_allclose(recall[per_user.index], per_user["recall@10"])
    assert pairs["item_popularity"].tolist() == [
        (run.splits["train"]["item_id"] == item).sum() for item in pairs["item_id"]
    ]
    last = pairs.loc[pairs["rank"].idxmax()]
    seen = pd.concat([run.splits["train"], run.splits["valid"]]).query("user_id == @last.user_id")["item_id"]
    rivals = run.score(last.user_id, sorted(set(pd.concat(run.splits.values())["item_id"]) - set(seen)))
    [own] = run.score(last.user_id, last.item_id)
    assert last["rank"] == (rivals > own).sum() + ((rivals == own).sum() + 1) / 2


def test_a_run_of_the_first_release_gives_its_pairs_too():
    shutil.copytree(FILES / "format-1" / "finished", "old")
    run = recbole_sancf.load("old")
    assert run.per_pair["rank"].le(10).mean() == pytest.approx(run.test_result["hit@10"], abs=1e-4)


def test_a_notebook_shows_runs_and_studies_with_names_as_text(compare):
    study = compare(models={"<b>x": "Pop", "EASE": None})
    run = study.runs["tastes", "<b>x", 2020]
    assert f"{run.test_result['hit@10']}" in run._repr_html_()
    assert "&lt;b&gt;x" in study._repr_html_()
