"""Which rows and users count, and data that cannot be meant."""

from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recbole_sancf import RunError
from recbole_sancf.protocols import protocol_of
from recbole_sancf.runs.configure import configure
from tests.helpers import held_out, load_data, read, read_csv, split_rows

RATED = pd.DataFrame(
    [(f"u{user}", f"i{user + n}", 1 + (user + n) % 5, n) for user in range(6) for n in range(10)],
    columns=["user_id", "item_id", "rating", "timestamp"],
)
LIKES = RATED["rating"] >= 4
DAYS = pd.DataFrame({"user": "u", "item": list("abcd"), "date": [15112022, 31122022, 1012023, 2012023]})


def pairs(frame):
    return set(frame[["user_id", "item_id"]].itertuples(index=False))


def all_pairs(splits):
    return {pair for part in split_rows(splits) for pair in part}


def test_users_without_a_training_row_are_left_out_and_counted(train, capsys):
    run = train("Pop", dataset="ml-100k", eval_args={"split": {"RS": [8, 1, 1]}, "group_by": "none"})
    assert (run.result["counts"]["cold_users"], len(read_csv(run.path / "per_user.csv"))) == (97, 166 - 97)
    assert "97 test users have no training row" in capsys.readouterr().out


def test_a_cold_user_of_a_given_split_is_unknown(train):
    RATED[RATED["timestamp"] < 9].to_csv("train.csv", index=False)
    Path("test.csv").write_text("user_id,item_id\nu0,i9\nnew,i1\n")
    run = train("Pop", dataset="train.csv", test_path="test.csv")
    assert (held_out(run), run.result["counts"]["cold_users"]) == ({"u0": "i9"}, 1)
    with pytest.raises(RunError, match="unknown user 'new'"):
        run.recommend("new")


def test_each_kind_of_split_has_its_own_description():
    ratio = {"split": {"RS": [8, 1, 1]}}
    kinds = [ratio, ratio | {"group_by": "none"}, {"split": {"TS": [8, 1, 1]}}]
    splits = load_data({"dataset": "DataFrame"}, RATED).splits
    assert len({protocol_of(configure({"eval_args": kind})).describe(splits) for kind in kinds}) == 3


@given(st.integers(1, 4))
def test_only_rows_that_reach_the_threshold_are_positives(lowest):
    assert all_pairs(read(RATED, threshold={"rating": lowest})) == pairs(RATED[RATED["rating"] >= lowest])


@pytest.mark.parametrize(("yes", "no"), [("1", "0"), ("1.0", "0.0"), ("TRUE", "FALSE"), ("1", "-1")])
def test_labels_are_read_unasked(yes, no, caplog):
    labelled = RATED.assign(Label=LIKES.map({True: yes, False: no}))
    assert all_pairs(read(labelled.to_csv(index=False))) == pairs(RATED[LIKES])
    assert "dropped 36 rows that are dislikes" in caplog.text


def test_a_label_that_is_no_verdict_drops_nothing_and_a_doubtful_one_is_refused():
    assert all_pairs(read(RATED.assign(label="Motown"))) == pairs(RATED)
    with pytest.raises(RunError, match="label is 2, where other rows have 0 or 1"):
        read(RATED.assign(label=[2, *LIKES[1:].astype(int)]))


def test_a_disliked_item_is_not_recommended(train):
    run = train("Pop", dataset=RATED, threshold={"rating": 2})
    assert not pairs(run.recommend(k=20)) & pairs(RATED)


@pytest.mark.parametrize(
    ("test_rows", "message"),
    [
        ("7,1.0\n8,2.0", r"test\.csv: 2 of its ids in item_id .* '1\.0', where train\.csv has '1'"),
        ("007,3\n8,2", r"test\.csv: 1 of its ids in user_id .* '007', where train\.csv has '7'"),
        ("ana,3\nbo,2", r"test\.csv: no user_id of it occurs in training\. It has 'ana', where .* '7'"),
        ("7,x\n8,y", r"test\.csv: no item_id of it occurs in training\. It has 'x', where .* '1'"),
    ],
)
def test_a_test_file_with_other_ids_is_refused(test_rows, message):
    Path("train.csv").write_text("user,item\n7,1\n7,2\n8,1\n8,3\n")
    Path("test.csv").write_text(f"user,item\n{test_rows}\n")
    with pytest.raises(RunError, match=message):
        load_data({"dataset": "train.csv", "test_path": "test.csv", "eval_step": 0})


def in_each_format(frame):
    return [frame, frame.to_csv(index=False), frame.to_json(orient="records", lines=True), frame.to_parquet()]


@pytest.mark.parametrize("contents", in_each_format(DAYS), ids=["frame", "csv", "json", "parquet"])
def test_numbers_that_are_day_first_dates_need_their_form(contents):
    assert split_rows(read(contents, time_format="%d%m%Y"))[1:] == [[("u", "c")], [("u", "d")]]
    with pytest.raises(RunError, match="looks like a date with the year last"):
        read(contents)


@pytest.mark.parametrize("contents", in_each_format(RATED), ids=["frame", "csv", "json", "parquet"])
def test_columns_that_contradict_the_header_are_refused(contents):
    with pytest.raises(RunError, match=r"columns has 'user_id' where the header .* has 'item_id'"):
        read(contents, columns="item_id,user_id,rating,timestamp")
