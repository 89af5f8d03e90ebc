import re
import shutil
from pathlib import Path
from tempfile import mkdtemp

import pytest
from hypothesis import given
from hypothesis import strategies as st
from recbole.data.dataset import Dataset

from recbole_sancf import RunError
from recbole_sancf.bridge.config import to_config
from recbole_sancf.data.catalog import find_source
from recbole_sancf.data.dataset import CorrectedDataset
from recbole_sancf.data.publishers import Publisher
from recbole_sancf.data.split import Splits
from recbole_sancf.runs.configure import configure
from tests.helpers import (
    COUNTS,
    HEADER,
    INPUTS,
    TEST_ITEMS,
    held_out,
    load_data,
    split_rows,
    write_dataset,
)

AWKWARD = (INPUTS / "atomic.inter").read_text(encoding="utf-8")


def saved(text, encoding="utf-8"):
    Path("dataset/own").mkdir(parents=True, exist_ok=True)
    Path("dataset/own/own.inter").write_bytes(text.encode(encoding))
    return {"data_path": "dataset", "dataset": "own"}


def splits_of(**options):
    return load_data(options).splits


@pytest.mark.parametrize(
    "text",
    [
        AWKWARD,
        "\ufeff" + AWKWARD.replace("\n", "\r\n"),
        AWKWARD.rstrip("\n"),
        re.sub(r"[^\t\n]+", r'"\g<0>"', AWKWARD),
        AWKWARD.replace("\n", "\t\n"),
        AWKWARD.replace("\n", "\n\n\t\t\n"),
        AWKWARD.replace("\t17000", "\t17000000000000"),
    ],
    ids=["clean", "BOM and CRLF", "no last newline", "quoted", "empty column", "empty rows", "nanoseconds"],
)
def test_ids_stay_text_and_time_keeps_its_precision(train, text):
    run = train("Pop", **saved(text))
    assert held_out(run) == TEST_ITEMS
    assert run.result["counts"] == COUNTS


@given(
    st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from("stuvwxyz"), st.integers(0, 4)), min_size=1)
)
def test_leave_one_out_equals_a_plain_one(rows):
    """Ties keep file order, and only the first time of a repeated pair counts."""
    expected = [set(), set(), set()]
    for user in "abc":
        pairs = list(dict.fromkeys(row[:2] for row in sorted(rows, key=lambda row: row[2]) if row[0] == user))
        for part in (2, 1):
            if len(pairs) > 1:
                expected[part].add(pairs.pop())
        expected[0].update(pairs)
    folder = Path(mkdtemp())
    data = write_dataset(folder, "d", [(user, item, 1_700_000_000 + time) for user, item, time in rows])
    if expected[2]:
        assert list(map(set, split_rows(splits_of(**data, time_ties="file")))) == expected
    shutil.rmtree(folder)


def test_dropped_rows_and_unevaluated_users_are_counted(train, capsys):
    run = train("Pop", **saved(AWKWARD + "\tsku1\t1\nana\tsku2\t1800000000\nsolo\tsku1\t1\n"))
    assert held_out(run) == TEST_ITEMS
    log = capsys.readouterr().out
    assert re.search(r"dropped 1 rows of .*own.inter without user_id", log)
    assert "dropped 1 rows that repeat" in log
    assert "1 users have no test row" in log


def test_a_changed_file_is_read_again(train):
    Path("stock.yaml").write_text("save_dataset: True")
    first = train("Pop", **saved(AWKWARD), config_files="stock.yaml")
    second = train("Pop", **saved(AWKWARD + "ana\tnew\t1800000000\n"), config_files="stock.yaml")
    assert held_out(second)["ana"] == "new"
    assert first.result["fingerprint"] != second.result["fingerprint"]


def test_recboles_field_and_filter_options_apply(train, tmp_path):
    rows = [("ana", item, 5 if item < 4 else 1, item) for item in range(6)] + [("bo", 9, 5, 0)]
    run = train(
        "Pop",
        **write_dataset(tmp_path, "d", rows, "who:token\twhat:token\tstars:float\twhen:float"),
        **{
            "USER_ID_FIELD": "who",
            "ITEM_ID_FIELD": "what",
            "TIME_FIELD": "when",
        },
        **{"val_interval.stars": "[3,5]", "user_inter_num_interval": "[2,inf)"},
    )
    assert held_out(run) == {"ana": "3"}
    assert run.result["counts"]["users"] == 1


def test_item_features_load_with_their_ids_intact():
    data = saved(AWKWARD)
    Path("dataset/own/own.item").write_text("item_id:token\ttags:token_seq\nNone\ta b\nsku2\t\n")
    dataset = splits_of(**data, **{"load_col.item": ["item_id", "tags"]}).train
    tags = dataset.item_feat["tags"][dataset.token2id("item_id", ["None", "sku2"])]
    assert tags.tolist() == [[1, 2], [0, 0]]


def test_given_splits_cannot_put_a_test_pair_into_training():
    Path("dataset/own").mkdir(parents=True)
    for name, items in {"train": "xy", "valid": "yz", "test": "xw"}.items():
        Path(f"dataset/own/own.{name}.inter").write_text(
            HEADER + "".join(f"\na\t{item}\t0" for item in items)
        )
    parts = split_rows(splits_of(dataset="own", benchmark_filename=["train", "valid", "test"]))
    assert parts == [[("a", "x"), ("a", "y")], [("a", "z")], [("a", "w")]]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (f"{HEADER}\na\tx\t1\n\na\ty\t\n", {}, r"own\.inter, line 4: timestamp is empty"),
        (f"{HEADER}\na\tx\t1\na\ty\tmonday\n", {}, r"own\.inter, line 3: timestamp is 'monday'"),
        (f"{HEADER}\na\tx\t1\t2\n", {}, r"own\.inter, line 2: 4 columns where there should be 3"),
        ("user_id:token\titem_id:token\na\tx\n", {}, r"no column 'timestamp'.*eval_args\.order=RO"),
        (f'{HEADER}\na\t"x\t1\na\ty\t2\na\tz"\t3\n', {}, "line 2: an unclosed quote"),
        ("user_id:float\titem_id:token\ttimestamp:float\n1\tx\t1\n", {}, "must be 'user_id:token'"),
        ("", {}, r"own\.inter is empty"),
        (f"{HEADER}\n", {}, r"own\.inter has no rows"),
        (f"{HEADER}\na\tx\t1\nb\ty\t1\n", {}, "no rows to test on"),
        (AWKWARD, {"user_inter_num_interval": "[50,inf)"}, r"filters leave nothing of .*own\.inter"),
        (AWKWARD, {"dataset": "other"}, r"'other' not found.*other\.inter"),
    ],
)
def test_bad_data_is_named_and_leaves_no_run_folder(train, text, options, message):
    with pytest.raises(RunError, match=message):
        train("Pop", **saved(text) | options)
    assert not Path("saved").exists()


INTERVALS = st.sampled_from([None, "[0,inf)", "[2,inf)", "(1,4]", "[1,2];[4,inf)"])


@given(
    st.lists(st.tuples(st.integers(0, 7), st.integers(0, 9)), min_size=25, max_size=60, unique=True),
    INTERVALS,
    INTERVALS,
    st.sampled_from([{"LS": "valid_and_test"}, {"LS": "test_only"}, {"RS": [6, 1, 3]}, {"RS": [8, 0, 2]}]),
    st.sampled_from(["user", "none"]),
    st.booleans(),
)
def test_filters_and_splits_equal_recboles_row_for_row(pairs, users, items, split, group_by, has_features):
    folder = Path(mkdtemp())
    rows = [(f"u{user}", f"i{item}", 1 + (user + item) % 5, time) for time, (user, item) in enumerate(pairs)]
    data = write_dataset(folder, "d", rows, "user_id:token\titem_id:token\trating:float\ttimestamp:float")
    (folder / "d" / "d.item").write_text(
        "item_id:token\tk:token\n" + "".join(f"i{n}\tx\n" for n in range(1, 12))
    )
    columns = {"inter": ["user_id", "item_id", "rating", "timestamp"]}
    options = {
        "user_inter_num_interval": users,
        "item_inter_num_interval": items,
        "val_interval.rating": "[2,5]",
    }
    options |= {"load_col": columns | ({"item": ["item_id", "k"]} if has_features else {})}
    grouping = {"group_by": group_by} if "RS" in split else {}
    options["time_ties"] = "file"
    checked = configure({**data, **options, "eval_args": {"split": split, **grouping}})

    def outcome(make):
        try:
            parts = make().build()
        except ValueError:  # nothing is left
            return None
        return split_rows(parts), Splits(*parts).ids()

    assert outcome(
        lambda: CorrectedDataset(checked, find_source(checked, {}, folder, Publisher()), keeps_all=True)
    ) == outcome(lambda: Dataset(to_config(checked)))
    shutil.rmtree(folder)


def test_an_item_that_a_feature_file_repeats_shifts_no_ids():
    data = write_dataset(Path("dataset"), "own", [(u, f"i{i}", i) for u in "ab" for i in range(4)])
    lines = "item_id:token\ttags:token_seq\ni0\ta b\ni1\tc\ni0\ta b\ni2\t\ni3\td\n"
    Path("dataset/own/own.item").write_text(lines)
    assert splits_of(**data, **{"load_col.item": "*"}).train.item_feat["item_id"].tolist() == [0, 1, 2, 3, 4]
    Path("dataset/own/own.item").write_text(f"{lines}i1\te\n")
    with pytest.raises(RunError, match=r"own\.item has different rows for the item_id 'i1'"):
        splits_of(**data, **{"load_col.item": "*"})
