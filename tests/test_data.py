import re
import shutil
from pathlib import Path
from tempfile import mkdtemp
from urllib.error import URLError

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recbole_sancf import RunError
from recbole_sancf.bridge.config import RunConfig
from recbole_sancf.data.dataset import ExactDataset
from tests.conftest import HEADER, write_dataset

AWKWARD = (Path(__file__).parent / "data" / "awkward_ids.inter").read_text(encoding="utf-8")
TEST_ITEMS = {"ana": "sku2", "NA": "sku4", "007": "sku6", "7": "sku8", "null": "None", "zoë": "sku0"}


def saved(text, encoding="utf-8"):
    Path("dataset/own").mkdir(parents=True, exist_ok=True)
    Path("dataset/own/own.inter").write_bytes(text.encode(encoding))
    return {"data_path": "dataset", "dataset": "own"}


def held_out(run):
    table = pd.read_csv(run.path / "per_user.csv", dtype=str, keep_default_na=False)
    return dict(zip(table["user_id"], table["item_id"], strict=True))


def split_rows(**options):
    parts = ExactDataset(RunConfig(options)).build()
    return [
        set(
            zip(*(part.id2token(field, part[field].numpy()) for field in ("user_id", "item_id")), strict=True)
        )
        for part in parts
    ]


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
    assert run.result["counts"] == {"users": 6, "items": 12, "train": 18, "valid": 6, "test": 6}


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
    assert split_rows(**data, rm_dup_inter=None) == expected
    shutil.rmtree(folder)


def test_dropped_rows_and_unevaluated_users_are_counted(train, capsys):
    run = train("Pop", **saved(AWKWARD + "\tsku1\t1\nana\tsku2\t1800000000\nsolo\tsku1\t1\n"))
    assert held_out(run) == TEST_ITEMS
    log = capsys.readouterr().out
    assert "dropped 1 rows of own.inter without user_id" in log
    assert "dropped 1 rows that repeat" in log
    assert "1 users have no test row" in log


def test_a_changed_file_is_read_again(train):
    first = train("Pop", **saved(AWKWARD), save_dataset=True)
    second = train("Pop", **saved(AWKWARD + "ana\tnew\t1800000000\n"), save_dataset=True)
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
    dataset = ExactDataset(RunConfig({**data, "load_col.item": ["item_id", "tags"]})).build()[0]
    tags = dataset.item_feat["tags"][dataset.token2id("item_id", ["None", "sku2"])]
    assert tags.tolist() == [[1, 2], [0, 0]]


def test_given_splits_cannot_put_a_test_pair_into_training():
    Path("dataset/own").mkdir(parents=True)
    for name, items in {"train": "xy", "valid": "z", "test": "xw"}.items():
        Path(f"dataset/own/own.{name}.inter").write_text(
            HEADER + "".join(f"\na\t{item}\t0" for item in items)
        )
    parts = split_rows(dataset="own", benchmark_filename=["train", "valid", "test"])
    assert parts == [{("a", "x"), ("a", "y")}, {("a", "z")}, {("a", "w")}]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (f"{HEADER}\na\tx\t1\n\na\ty\t\n", {}, r"own\.inter, line 4: timestamp is empty"),
        (f"{HEADER}\na\tx\t1\na\ty\tmonday\n", {}, r"own\.inter, line 3: timestamp is 'monday'"),
        (f"{HEADER}\na\tx\t1\t2\n", {}, r"own\.inter, line 2: more columns"),
        ("user_id:token\titem_id:token\na\tx\n", {}, r"no column 'timestamp'.*eval_args\.order=RO"),
        ("user_id\titem_id\ttimestamp\na\tx\t1\n", {}, "'user_id' is not a heading"),
        (AWKWARD.replace("\t", ","), {}, "field_separator"),
        (f'{HEADER}\na\t"x\t1\na\ty\t2\na\tz"\t3\n', {}, "line 2: an unclosed quote"),
        ("user_id:float\titem_id:token\ttimestamp:float\n1\tx\t1\n", {}, "must be 'user_id:token'"),
        ("", {}, r"cannot read .*own\.inter"),
        (f"{HEADER}\n", {}, r"own\.inter has no rows"),
        (f"{HEADER}\na\tx\t1\nb\ty\t1\n", {}, "no rows to test on"),
        (AWKWARD, {"user_inter_num_interval": "[50,inf)"}, r"own\.inter.*filters"),
        (AWKWARD, {"dataset": "other"}, r"'other' not found.*other\.inter"),
    ],
)
def test_bad_data_is_named_and_leaves_no_run_folder(train, text, options, message):
    with pytest.raises(RunError, match=message):
        train("Pop", **saved(text) | options)
    assert not Path("saved").exists()


def test_a_failed_download_says_where_the_file_belongs(train, monkeypatch):
    def refuse(url):
        raise URLError("refused")

    monkeypatch.setattr("urllib.request.urlopen", refuse)
    with pytest.raises(RunError, match=r"cannot download ml-1m .*ml-1m\.inter"):
        train(dataset="ml-1m")
