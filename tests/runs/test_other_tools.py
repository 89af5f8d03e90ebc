"""A split goes out as files, and another tool's lists come back."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import recbole_sancf
from recbole_sancf import RunError
from tests.helpers import read_csv

FILES = {"dataset": "split/train.csv", "valid_path": "split/valid.csv", "test_path": "split/test.csv"}


@pytest.fixture
def awkward():
    """Ids that a spreadsheet would run, or that look like numbers, and a user who comes late."""
    rng = np.random.default_rng(0)
    users, items = ["-a", "=b", "'c", "007", "7", "x,y", "zoë"], [f"{'+@i'[n % 3]}{n}" for n in range(60)]
    rows = [(u, i, rng.integers(9)) for u in users for i in rng.choice(items, 20, replace=False)]
    rows += [("late", "only-late", 99), ("late", items[0], 99)]
    return pd.DataFrame(rows, columns=["user_id", "item_id", "timestamp"])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"time_ties": "file"},
        {"protocol": "full"},
        {"eval_args": {"split": {"RS": [8, 1, 1]}, "group_by": "none"}},
    ],
    ids=str,
)
def test_the_exported_files_give_the_same_fingerprint_and_score(awkward, options):
    sampled = {} if "protocol" in options else {"eval_args.mode": "uni10"}
    run = recbole_sancf.train("Pop", awkward, **options, **sampled)
    names = [file.name for file in run.export("split")]
    assert names == [
        "train.csv",
        "valid.csv",
        "test.csv",
        *["negatives.csv"] * bool(sampled),
        "train.ids.json",
    ]
    given = {"negatives_path": "split/negatives.csv"} if sampled else {"protocol": "full"}
    again = recbole_sancf.train("Pop", **FILES, **given)
    assert again.result["fingerprint"] == run.result["fingerprint"]
    assert again.test_result == run.test_result
    with pytest.raises(RunError, match="already holds"):
        run.export("split")


def test_edited_negatives_change_the_fingerprint(train):
    (run := train("Pop")).export("split")
    read_csv("split/negatives.csv")[1:].to_csv("split/negatives.csv", index=False)
    again = recbole_sancf.train("Pop", **FILES, negatives_path="split/negatives.csv")
    assert again.result["fingerprint"] != run.result["fingerprint"]


@pytest.mark.parametrize("protocol", ["paper", "full", "recbole"])
@pytest.mark.parametrize("column", ["score", "rank"])
def test_a_models_own_scores_as_lists_give_its_result(train, protocol, column):
    run = train("BPR", protocol=protocol, epochs=5, learning_rate=0.05)
    run.export("split")
    weights, ids = (checkpoint := run._checkpoint)["state_dict"], checkpoint
    scores = weights["user_embedding.weight"] @ weights["item_embedding.weight"].T
    lists = pd.DataFrame(scores.numpy(), ids["users"], ids["items"]).iloc[1:, 1:].stack().rename("score")
    lists = lists.rename_axis(["user_id", "item_id"]).reset_index()
    lists["rank"] = lists.groupby("user_id")["score"].rank(ascending=False)
    lists[["user_id", "item_id", column]].to_parquet("top.parquet")
    listed = train("Lists", protocol=protocol, lists_path="top.parquet")
    assert listed.test_result == run.test_result
    assert (
        listed.result["lists"]["seen_items"] == run.result["counts"]["train"] + run.result["counts"]["valid"]
    )
    Path("top.parquet").unlink()
    assert recbole_sancf.load(listed.path).evaluate()["test_result"] == run.test_result


def test_what_the_lists_lack_scores_nothing_and_is_counted(awkward):
    recbole_sancf.train("Pop", awkward).export("split")
    test, seen = (read_csv(f"split/{name}.csv") for name in ("test", "train"))
    strangers = pd.DataFrame({"user_id": ["nobody", "007"], "item_id": ["i2", "nothing"]})
    pd.concat([test[:3], seen[:2], strangers]).assign(rank=1).to_csv("top.csv", index=False)
    run = recbole_sancf.train("Lists", awkward, lists_path="top.csv", protocol="full", topk=[10, 50])
    assert run.test_result["hit@50"] == round(3 / len(test), 4)
    assert run.result["lists"] == {
        "users_without_list": len(test) - 3,
        "users_with_short_list": 3,
        "seen_items": 2,
        "unknown_ids": 2,
    }
    with pytest.raises(RunError, match=r"score only .* of the sampled candidates"):
        recbole_sancf.train("Lists", awkward, lists_path="top.csv")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("user_id,item_id\nu1,i1\n", "needs a header with user_id, item_id, and score or rank"),
        ("user_id,item_id,score\nu1,i1,high\n", "line 2: the score is 'high'"),
        ("user_id,item_id,score\nu1,i1,1\nu1,i2,\n", "line 3: the score"),
        ("user_id,item_id,score\n1,1,1\n", "in the ids of the dataset"),
    ],
)
def test_lists_that_cannot_be_used_say_why(train, text, message):
    Path("top.csv").write_text(text)
    with pytest.raises(RunError, match=message):
        train("Lists", lists_path="top.csv", protocol="full")


def test_lists_are_a_row_of_a_study_and_each_split_needs_its_own(train, compare):
    for seed in (1, 2):
        train("Pop", protocol="recbole", seed=seed).export(f"split{seed}")
        read_csv(f"split{seed}/test.csv").assign(score=1).to_csv(f"top{seed}.csv", index=False)
    options = {"models": "Pop,Lists", "protocol": "recbole", "seeds": [1, 2]}
    with pytest.raises(RunError, match="needs its own lists"):
        compare(**options, lists_path="top1.csv")
    assert compare(**options, lists_path="top{seed}.csv").results["recall@10"][2:].tolist() == [1, 1]
    read_csv("top1.csv")[:80].to_csv("top1.csv", index=False)
    assert compare(**options, lists_path="top{seed}.csv").results["hit@10"][2:].tolist() == [0.5, 1]
