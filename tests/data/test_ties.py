"""Rows that share a time."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import held_out, load_data, split_rows

ROWS = st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 11), st.integers(1, 3)), min_size=12)
SPLITS = [{}, {"order": "RO"}, {"split": {"RS": [2, 1, 1]}, "group_by": "none"}, {"split": {"TS": [2, 1, 1]}}]


def data_of(rows, **options):
    frame = pd.DataFrame(rows, columns=["user_id", "item_id", "timestamp"])
    return load_data({"dataset": "DataFrame", **options}, frame)


@pytest.mark.parametrize("order", ["TO", "RO"])
def test_one_test_date_holds_for_all_users(order):
    rows = [(user, f"i{when}", when + delay) for user, delay in [("a", 0), ("b", 2)] for when in range(6)]
    options = {"eval_args": {"split": {"TS": [2, 1, 1]}, "order": order}, "load_col.inter": "*"}
    train, valid, test = split_rows(data_of(rows, **options).splits)
    assert sorted(test) == [("b", "i4"), ("b", "i5")]  # the date is 5
    assert [user for user, _ in valid] == ["a", "a", "b", "b"][:: 1 if valid[0][0] == "a" else -1]
    assert (valid == [("a", "i4"), ("a", "i5"), ("b", "i2"), ("b", "i3")]) == (order == "TO")
    assert len(train) == 6


@pytest.fixture
def one_day():
    """Each of 40 users took 8 items on one day, in the order of their popularity."""
    rng, weights = np.random.default_rng(0), 1 / np.arange(1, 151)
    items = [np.sort(rng.choice(150, 8, replace=False, p=weights / weights.sum())) for _ in range(40)]
    frame = pd.DataFrame(
        {"user_id": np.repeat(range(40), 8), "item_id": np.ravel(items), "date": "2024-01-01"}
    )
    frame.to_csv("ascending.csv", index=False)
    frame[::-1].to_csv("descending.csv", index=False)
    return frame


@given(ROWS, st.sampled_from(SPLITS), st.randoms())
def test_no_order_of_the_rows_changes_the_data(rows, eval_args, random):
    rows += [("d", item, time) for item, time in enumerate([0, 0, 0, 4, 5, 6, 7, 8])]  # who is always tested
    shuffled = random.sample(rows, len(rows))
    assert data_of(rows, eval_args=eval_args).digest() == data_of(shuffled, eval_args=eval_args).digest()


@given(ROWS)
def test_a_later_row_is_never_trained_on_before_an_earlier_one_is_tested(rows):
    rows += [("d", 0, 0), ("d", 1, 1)]
    first_time = pd.DataFrame(rows).astype({1: str}).groupby([0, 1])[2].min()
    parts = split_rows(data_of(rows).splits)
    for user in "abc":
        times = [first_time[pair] for part in parts for pair in part if pair[0] == user]
        assert times == sorted(times)


@pytest.mark.usefixtures("one_day")
@pytest.mark.parametrize("protocol", ["paper", "full"])
def test_pop_scores_the_same_however_the_file_is_sorted(train, protocol, capsys):
    a, b = (train("Pop", dataset=f"{name}.csv", protocol=protocol) for name in ("ascending", "descending"))
    assert (a.path / "per_user.csv").read_text() == (b.path / "per_user.csv").read_text()
    assert re.search(r"ties +40 users .* eval_seed", capsys.readouterr().out)


def test_file_keeps_the_order_and_another_seed_draws_another(train, one_day):
    last = one_day.astype(str).groupby("user_id")["item_id"].last().to_dict()
    assert held_out(train("Pop", dataset="ascending.csv", time_ties="file")) == last
    drawn = [held_out(train("Pop", dataset="ascending.csv", eval_seed=seed)) for seed in (1, 2)]
    assert drawn[0] != drawn[1]
    assert sum(drawn[0][user] == item for user, item in last.items()) < 15  # 5 by chance


def test_the_order_of_a_given_split_changes_nothing(train, one_day):
    is_test = one_day.index % 8 == 3
    scores = []
    for step in (1, -1):
        for name, part in {"train.csv": one_day[~is_test], "test.csv": one_day[is_test]}.items():
            Path(name).write_text(part[::step].to_csv(index=False))
        scores.append(train("Pop", dataset="train.csv", test_path="test.csv").result)
    assert all(
        scores[0][key] == scores[1][key] for key in ("fingerprint", "test_result", "best_valid_result")
    )
