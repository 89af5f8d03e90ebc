"""The forms in which the field publishes its data."""

import bz2
import gzip
import io
import lzma
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import recbole_sancf
from recbole_sancf import RunError
from recbole_sancf.data.columns import as_text, id_lists
from recbole_sancf.protocols import protocol_of
from recbole_sancf.runs.configure import configure
from tests.helpers import load_data, read_csv, split_rows

ROWS = pd.DataFrame(
    [(f"u{user}", f"0{(3 * user + when) % 11}", 100 + when) for user in range(5) for when in range(5)],
    columns=["user_id", "item_id", "timestamp"],
)
CSV = ROWS.to_csv(index=False).encode()
PACKERS = {
    "plain": bytes,
    "gzip": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zstd": lambda data: pa.compress(data, "zstd", asbytes=True),
}


def rows_of(dataset, **options):
    return split_rows(load_data({"dataset": dataset, **options}).splits)


def expected():
    return split_rows(load_data({"dataset": "DataFrame"}, ROWS).splits)


def pairs_of(dataset, **options):
    return {pair for part in rows_of(dataset, **options) for pair in part}


def tarred(files):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as tar:
        for name, contents in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(contents)
            tar.addfile(member, io.BytesIO(contents))
    return packed.getvalue()


def zipped(files):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, contents in files.items():
            archive.writestr(name, contents)
    return packed.getvalue()


@pytest.mark.parametrize("pack", PACKERS.values(), ids=PACKERS)
@pytest.mark.parametrize(
    "contents", [CSV, ROWS.to_parquet(), tarred({"./a/r.csv": CSV, "a/._r.csv": b"x"})], ids=len
)
def test_any_compression_gives_the_same_rows_and_a_cut_one_an_error(pack, contents):
    Path("data.any").write_bytes(packed := pack(contents))
    assert rows_of("data.any") == expected()
    if pack is not bytes:
        Path("data.any").write_bytes(packed[:-9])
        with pytest.raises(RunError, match=r"data\.any"):
            rows_of("data.any")


@pytest.mark.parametrize("pack", list(PACKERS.values())[1:], ids=list(PACKERS)[1:])
def test_a_stream_that_unpacks_to_too_much_is_refused(pack, monkeypatch):
    monkeypatch.setattr("recbole_sancf.files.MAX_UNPACKED_BYTES", 10**8)
    monkeypatch.setattr("recbole_sancf.data.files._SAMPLE_BYTES", 2**19)
    Path("large.csv").write_bytes(pack(b"1,2,3\n" * 2**17) * 3000)
    with pytest.raises(RunError, match="the limit is"):
        rows_of("large.csv")


@pytest.mark.parametrize("pack", [zipped, tarred])
def test_a_file_is_chosen_from_an_archive(pack):
    files = {"ml/ratings.csv": CSV, "ml/old/ratings.csv": b"x", "ml/test.csv": b"user,item\nu1,00\n"}
    Path("ml.arc").write_bytes(pack(files))
    assert rows_of("ml.arc/ml/ratings.csv") == expected()
    assert rows_of("ml.arc/ml/ratings.csv", test_path="ml.arc/test.csv")[2] == [("u1", "00")]
    for path in ("ml.arc", "ml.arc/ratings.csv", "ml.arc/nothing.csv"):
        with pytest.raises(RunError, match=r"name one, as in .*ml\.arc/ml/ratings\.csv"):
            rows_of(path)


def test_a_folder_of_parquet_parts_is_one_table():
    ROWS.to_parquet("parts", partition_cols=["item_id"])
    Path("parts/_SUCCESS").touch()
    assert rows_of("./parts") == expected()
    ROWS[["user_id"]].to_parquet("parts/users.parquet")
    with pytest.raises(RunError, match="differ in their columns"):
        rows_of("./parts")


def test_a_workbook_is_read_like_its_csv():
    dated = ROWS.assign(timestamp=pd.to_datetime(ROWS["timestamp"] * 12, unit="h"))
    dated.to_excel("one.xlsx", index=False, startrow=2)
    Path("one.tar").write_bytes(tarred({"one.xlsx": Path("one.xlsx").read_bytes()}))
    assert rows_of("one.xlsx") == rows_of("one.tar") == expected()
    with pd.ExcelWriter("two.xlsx") as book:
        ROWS.to_excel(book, sheet_name="Sales", index=False)
        ROWS.assign(item_id=10**17 + ROWS.index).to_excel(book, sheet_name="Long", index=False)
    assert rows_of("two.xlsx/Sales") == expected()
    with pytest.raises(RunError, match=r"name one of the sheets \['Sales', 'Long'\]"):
        rows_of("two.xlsx")
    with pytest.raises(RunError, match=r"line 2: .* a spreadsheet has rounded"):
        rows_of("two.xlsx/Long")


@given(
    st.dictionaries(st.integers(0, 9), st.sets(st.integers(0, 30), max_size=6)),
    st.sampled_from([" ", "\t", ",", "  "]),
    st.sampled_from(["\n", "\r\n", " \n\n"]),
)
def test_each_line_gives_a_user_and_their_items(lists, gap, end):
    lists |= {10: {1, 2, 3}}
    text = "".join(gap.join(map(str, [user, *items])) + end for user, items in lists.items())
    Path("lines.txt").write_text(text, encoding="utf-8-sig", newline="")
    pairs = {(str(user), str(item)) for user, items in lists.items() for item in items}
    assert pairs_of("lines.txt", layout="user_lines") == pairs


def test_a_wrong_layout_is_named():
    Path("lines.txt").write_text("1 2 3\n2 4\n")
    Path("table.csv").write_bytes(CSV)
    with pytest.raises(RunError, match="--layout=user_lines"):
        rows_of("lines.txt")
    with pytest.raises(RunError, match="leave layout=user_lines out"):
        rows_of("table.csv", layout="user_lines")


@pytest.mark.parametrize("name", ["gowalla", "yelp2018", "amazon-book"])
def test_lightgcns_splits_work_by_name(name):
    with pytest.raises(RunError, match=r"Get train\.txt and test\.txt from"):
        rows_of(f"{name}-lightgcn")
    (folder := Path("dataset", name)).mkdir(parents=True)
    (folder / "train.txt").write_text("0 0 1 2\n1 1 2 3\n")
    (folder / "test.txt").write_text("0 3\n1 \n")
    run = recbole_sancf.train("Pop", f"{name}-lightgcn")
    assert run.result["evaluation"] == "paper (given split, all items)"
    assert run.test_result == {"recall@20": 1, "ndcg@20": 1}
    for model, mode in {"SANCF": "uni100", "NeuMF": "uni100", "GMF": "full", "BPR": "full"}.items():
        modes = configure({"model": model, "dataset": f"{name}-lightgcn"}).eval_args["mode"]
        assert modes == {"valid": mode, "test": "full"}


def listed(*rows):
    return pd.DataFrame(rows, columns=["user_id", "item_id", "neg_items"])


@pytest.mark.parametrize(
    "save",
    [
        lambda rows, name: rows,
        lambda rows, name: rows.to_csv(name, sep="\t", index=False) or name,
        lambda rows, name: rows.to_parquet(name) or name,
        lambda rows, name: rows.to_json(name, orient="records", lines=True) or name,
    ],
    ids=["frame", "csv", "parquet", "json"],
)
def test_each_row_meets_its_own_negatives(save):
    counts = {"a": 5, "b c": 4, "d": 3, "e": 2, "f": 1}
    known = [(f"u{user}", item) for item, count in counts.items() for user in range(count)]
    known = pd.DataFrame([*known, ("x", "g"), ("y", "g")], columns=["user_id", "item_id"])
    test = listed(("y", "d", ["a", "e"]), ("x", "e", ["f"]), ("y", "b c", ["f", "new"]))
    files = {
        "valid_path": save(listed(("x", "d", ["b c", "f"])), "valid.x"),
        "test_path": save(test, "test.x"),
    }
    run = recbole_sancf.train("Pop", known, **files, metrics="MRR", valid_metric="MRR@10")
    rows = read_csv(run.path / "per_user.csv").to_numpy().tolist()
    assert sorted(rows) == [["x", "e", 1], ["y", "b c", 1], ["y", "d", 0.5]]
    assert run.result["best_valid_result"] == {"mrr@10": 0.5}
    assert run.result["evaluation"] == "paper (given split, given negatives)"
    assert run.evaluate()["test_result"] == run.test_result
    assert run.evaluate(protocol="full")["test_result"]["mrr@10"] < run.test_result["mrr@10"]
    with pytest.raises(RunError, match=r"--unload_col\.inter=neg_items"):
        run.evaluate(eval_args={"mode": "uni5"})
    with pytest.raises(RunError, match="its own negatives"):
        run.export("split")


def test_a_column_of_negatives_equals_a_table_of_them(compare):
    test = listed(("u0", "07", np.array(["08", "09"])), ("u1", "00", ("01",)))
    table = test.explode("neg_items").drop(columns="item_id").rename(columns={"neg_items": "item_id"})
    runs = [
        recbole_sancf.train("Pop", ROWS, test_path=test),
        recbole_sancf.train("Pop", ROWS, test_path=test[["user_id", "item_id"]], negatives_path=table),
    ]
    assert runs[0].result["fingerprint"] == runs[1].result["fingerprint"]
    assert compare(models="Pop", datasets=ROWS, test_path=test, data_path="dataset").results[
        "ndcg@10"
    ].tolist() == [runs[0].test_result["ndcg@10"]]
    with pytest.raises(RunError, match=r"index 0: neg_items .* no whole list"):
        recbole_sancf.train("Pop", ROWS, test_path=listed(("u0", "07", "[1 2 ... 8 9]")))


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.coo_matrix, sparse.dok_array])
def test_a_sparse_matrix_is_users_by_items(kind, compare):
    cells = np.array([[1, 0, 2, 1, -1], [0, 0, 0, 0, 0], [3, 1, 0, 0, 1]])
    run = recbole_sancf.train("Pop", kind(cells))
    assert run.result["counts"] == {
        "users": 2,
        "items": 5,
        "train": 2,
        "valid": 2,
        "test": 2,
        "cold_users": 0,
    }
    assert run.recommend(0)["item_id"].tolist() == [1]
    assert not compare(models="Pop", datasets=kind(cells)).failures


@pytest.mark.parametrize("protocol", ["paper", "recbole"])
@pytest.mark.parametrize("written", ["buy", "['buy']", "buy,gift"])
def test_rows_are_filtered_by_text(protocol, written):
    ROWS.assign(event=np.where(ROWS.index % 5 < 4, "buy", "look")).to_csv("events.csv", index=False)
    kept = pairs_of("events.csv", protocol=protocol, **{"val_interval.event": written})
    assert kept == set(ROWS[ROWS.index % 5 < 4][["user_id", "item_id"]].itertuples(index=False))


def test_rows_without_a_time_are_dropped_on_request():
    Path("gaps.csv").write_bytes(CSV + b"u1,x,\nu2,y,\n")
    with pytest.raises(RunError, match=r"line 27: .* 2 rows in all: --drop_rows_without_time"):
        rows_of("gaps.csv")
    assert rows_of("gaps.csv", drop_rows_without_time=True) == expected()


@pytest.mark.parametrize("protocol", ["paper", "recbole"])
def test_an_item_whose_row_lacks_its_time_is_not_recommended(protocol):
    rows = pd.concat([ROWS, pd.DataFrame({"user_id": ["u0"], "item_id": ["08"]})])
    timed = {"eval_args.order": "TO", "load_col.inter": "*", "topk": 1, "valid_metric": "NDCG@1"}
    run = recbole_sancf.train("Pop", rows, drop_rows_without_time=True, protocol=protocol, **timed)
    offered = set(run.recommend("u0", k=99)["item_id"])
    assert offered == set(rows["item_id"]) - set(rows.query("user_id == 'u0'")["item_id"])


@pytest.mark.parametrize(
    "cell", [{"a", "7"}, ["a", None, 7.0, np.nan], "('a', 7)", "{7, 'a'}", "(a, 7,)", "['a', 7, None, nan]"]
)
def test_a_list_of_negatives_may_be_any_collection(cell):
    assert sorted(*id_lists(pa.chunked_array([[as_text(cell)]]))) == ["7", "a"]


@pytest.mark.parametrize("written", [{"event": "007"}, "{event: 007}", {"event": "007,x"}])
def test_one_value_of_a_filter_needs_no_list(written):
    assert configure({"val_interval": written}).val_interval["event"][0] == "007"
    assert configure({"val_interval.event": "007"}).val_interval == {"event": ["007"]}


def test_a_sheet_is_picked_from_a_workbook_in_an_archive():
    with pd.ExcelWriter("book.xlsx") as book:
        ROWS[:3].to_excel(book, sheet_name="Some", index=False)
        ROWS.to_excel(book, sheet_name="All", index=False)
    Path("a.zip").write_bytes(zipped({"book.xlsx": Path("book.xlsx").read_bytes(), "notes.txt": b""}))
    with pytest.raises(RunError, match=r"as in a\.zip/book\.xlsx/Some"):
        rows_of("a.zip/book.xlsx")
    assert rows_of("a.zip/book.xlsx/All") == expected()


@pytest.mark.parametrize("name", ['7"', 'a"b', '"a;b"'])
def test_a_backslash_escapes_a_quote_on_request(name):
    escaped = name.replace('"', '\\"')
    Path("books.csv").write_text(f'"user";"item";"time"\n"1";"x";"1"\n"1";"{escaped}";"2"\n"1";"y";"3"\n')
    with pytest.raises(RunError, match=r"line 3: a backslash .* --escaped_quotes"):
        rows_of("books.csv")
    assert rows_of("books.csv", escaped_quotes=True) == [[("1", "x")], [("1", name)], [("1", "y")]]


def test_held_out_ids_with_spaces_can_be_told_apart():
    titles = ROWS.assign(item_id='Moon "' + ROWS["item_id"] + '" Game')
    run = recbole_sancf.train("Pop", titles, eval_args={"split": {"RS": [3, 0, 2]}})
    cell = read_csv(run.path / "per_user.csv").set_index("user_id")["item_id"]["u0"]
    assert cell == '"Moon ""03"" Game" "Moon ""04"" Game"'


@pytest.mark.parametrize("columns", ["no,item_id,on", "[no, item_id, on]"])
def test_a_column_may_be_named_no(columns):
    ROWS.to_csv("bare.csv", index=False, header=False)
    options = configure(
        {"dataset": "bare.csv", "columns": columns, "USER_ID_FIELD": "no", "TIME_FIELD": "on"}
    )
    assert protocol_of(options).load().splits.counts()["train"] == 15
