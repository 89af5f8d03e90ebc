import csv
import gzip
import json
import re
import unicodedata
from datetime import UTC, datetime, timedelta, timezone
from itertools import count
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recbole_sancf import RunError
from recbole_sancf.data.times import times
from run_recbole_sancf import main
from tests.helpers import COUNTS, INPUTS, TEST_ITEMS, held_out, read, read_csv, split_rows, zipped

CLEAN = (INPUTS / "clean.csv").read_text(encoding="utf-8")
BODY = CLEAN.partition("\n")[2]
FRAME = read_csv(INPUTS / "clean.csv")
JSON = (INPUTS / "yelp_review.json").read_text()


def retimed(write):
    return re.sub(r"\d{10}", lambda time: write(int(time[0])), CLEAN)


def dated(form):
    return retimed(lambda time: f'"{datetime.fromtimestamp(time, UTC):{form}}"')


def in_turning_zones(time):
    return datetime.fromtimestamp(time, timezone(timedelta(hours=time % 7))).isoformat()


@pytest.mark.parametrize("protocol", ["paper", "full"])
@pytest.mark.parametrize("name", sorted({path.name for path in INPUTS.iterdir()} - {"missing_time.csv"}))
def test_every_format_gives_the_same_split(train, name, protocol):
    before = {path: path.read_bytes() for path in INPUTS.iterdir()}
    run = train("Pop", dataset=INPUTS / name, protocol=protocol)
    assert (held_out(run), run.result["counts"], run.result["dataset"]) == (TEST_ITEMS, COUNTS, name)
    assert {path: path.read_bytes() for path in INPUTS.iterdir()} == before


WAYS_TO_SAVE = {
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", " "),
    "double colons with a header": CLEAN.replace(",", "::"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "quoted": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "quoted after a space": re.sub(r",([^,\n]+)", r', "\1"', CLEAN),
    "spaces around cells": CLEAN.replace(",", " , "),
    "blank lines": CLEAN.replace("\n", "\n\n  \n,,\n"),
    "a separator after each row": "user_id,item_id,timestamp\n" + BODY.replace("\n", ",\n"),
    "a separator after the header": "user_id,item_id,timestamp,\n" + BODY,
    "lines above the header": 'sep=,\n"Orders,\nall",\nUser,admin\n\n' + CLEAN,
    "a row of totals": CLEAN + "Total,,\n",
    "MovieLens headings": "userId,movieId,timestamp\n" + BODY,
    "atomic headings in capitals": "USER_ID:TOKEN,ITEM_ID:TOKEN,TIMESTAMP:FLOAT\n" + BODY,
    "shop headings": "Customer ID,SKU,Order Date\n" + BODY,
    "an index column": FRAME.to_csv(),
    "reversed columns": FRAME.iloc[:, ::-1].to_csv(index=False),
    "reviews over several lines": FRAME.assign(review='Good,\n"very", very').to_csv(index=False),
    "a review with a row's worth of commas": FRAME.assign(review="Good.\nFast, cheap, sturdy, nice").to_csv(
        index=False
    ),
    "a heading over two lines": FRAME.assign(**{"Rating\n(1-5)": 1})
    .iloc[:, [0, 3, 1, 2]]
    .to_csv(index=False),
    "a very long cell": FRAME.assign(review=["a" * 200_000, *"b" * 29]).to_csv(),
    "joined files": CLEAN[: CLEAN.index("ana")] + "user_id,item_id,timestamp\n" + CLEAN[CLEAN.index("ana") :],
    "inch marks": FRAME.assign(size='5" disk').to_csv(index=False, sep="\t", quoting=csv.QUOTE_NONE),
    "both forms of an accent": CLEAN[:200] + unicodedata.normalize("NFD", CLEAN[200:]),
    "decimal times": retimed(lambda time: f"{time}.0"),
    "times beyond float64": retimed(lambda time: f"1700000000.{time}"),
    "exponents": retimed(lambda time: f"{time:.9E}"),
    "grouped digits": retimed(lambda time: f'"{time:,}"'),
    "digits grouped by points": retimed(lambda time: f"{time:,}".replace(",", ".")),
    "serial dates with a decimal comma": retimed(
        lambda time: f'"{25569 + time / 86400:.8f}"'.replace(".", ",")
    ),
    "ISO dates": dated("%Y-%m-%dT%H:%M:%SZ"),
    "time zones": retimed(in_turning_zones),
    "day first": dated("%d.%m.%Y %H:%M:%S"),
    "month first": dated("%m/%d/%y %I:%M:%S %p"),
    "zones after UTC": retimed(lambda time: re.sub(r"\+0(\d):00", r" UTC+\1", in_turning_zones(time))),
    "month names": dated("%d %b %Y %H:%M:%S"),
    "year first": dated("%Y/%m/%d %H:%M:%S"),
    "gzip": gzip.compress(CLEAN.encode()),
    "gzipped MovieLens": gzip.compress((INPUTS / "ratings.dat").read_bytes()),
    "zip": zipped({"export/orders.csv": CLEAN, "__MACOSX/export/._orders.csv": ""}),
    "JSON with a BOM and blank lines": "\ufeff" + JSON.replace("\n", "\r\n\r\n"),
    "JSON with numbers among the ids": JSON.replace('"7"', "7.0", 2).replace('"7"', "7"),
    "JSON as Python writes it": JSON.replace("4.0", "NaN").replace("Good", "\\ud83d"),
    "a JSON list": FRAME.to_json(orient="records", indent=2),
    "Parquet": FRAME.to_parquet(),
    "gzipped Parquet": gzip.compress(FRAME.astype({"user_id": "category"}).to_parquet()),
    "a DataFrame": FRAME,
    "a DataFrame with ids as its index": FRAME.set_index(["user_id", "item_id"]),
    "a DataFrame of mixed ids": FRAME.astype({"user_id": object}).replace({"7": 7}),
    "a DataFrame of whole floats": FRAME.astype({"user_id": object}).replace({"7": 7.0}).astype("category"),
    "a DataFrame of categories": FRAME.astype("category"),
    "nanosecond dates": FRAME.assign(timestamp=pd.to_datetime(FRAME["timestamp"] + 17 * 10**17, utc=True)),
}


@pytest.mark.parametrize("way", WAYS_TO_SAVE)
def test_ordinary_ways_to_save_give_the_same_split(way):
    assert split_rows(read(WAYS_TO_SAVE[way])) == split_rows(read(CLEAN))


AMBIGUOUS_DATES = dated("03/04/%Y %H:%M:%S")


@pytest.mark.parametrize(
    ("contents", "message", "options"),
    [
        (BODY, "has no header.*--columns=", {"columns": "user_id,item_id,timestamp"}),
        ("who,item,time\n" + BODY, "no column 'user_id'.*--USER_ID_FIELD", {"USER_ID_FIELD": "Who"}),
        ("user,item,when\n" + BODY, "no column 'timestamp'.*--TIME_FIELD", {"TIME_FIELD": "when"}),
        (
            FRAME.rename(columns={"item_id": "sku"}).assign(product="x").to_csv(),
            "'sku' and 'product' could each be item_id.*--ITEM_ID_FIELD",
            {"ITEM_ID_FIELD": "sku"},
        ),
        (
            AMBIGUOUS_DATES,
            "line 2: .*day first or month first.*--time_format",
            {"time_format": "%d/%m/%Y %X"},
        ),
        (
            BODY.replace("\n", ",for any user a fine product\n"),
            "has no header",
            {"columns": "user,item,time,text"},
        ),
        (
            "0,1,2\n" + BODY,
            "looks like a header.*--USER_ID_FIELD",
            {"USER_ID_FIELD": 0, "ITEM_ID_FIELD": 1, "TIME_FIELD": 2},
        ),
        (dated("%y-%m-%d %X"), "day first or year first.*--time_format", {"time_format": "%y-%m-%d %X"}),
        (CLEAN.encode("cp1252"), "--encoding", {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16"), "--encoding", {"encoding": "utf-16"}),
        (CLEAN.replace(",", "^"), "no column 'user_id'", {"field_separator": "^"}),
        (
            pd.DataFrame(FRAME.to_numpy()).rename_axis("row"),
            "--columns",
            {"columns": ["user", "item", "time"]},
        ),
    ],
    ids=count(),
)
def test_an_ambiguous_file_names_the_option_that_settles_it(contents, message, options):
    with pytest.raises(RunError, match=message):
        read(contents)
    assert read(contents, **options).fingerprint() == read(CLEAN).fingerprint()


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ((INPUTS / "missing_time.csv").read_bytes(), "line 8: timestamp is empty"),
        ('Title\n\nuser,item,note,Date\na,x,"1\n2",1\n\n,y,,2\na,z,,\n', "line 8: Date is empty"),
        (JSON.replace('"date": "2023-11-14 22:46:52"', '"date": null'), "line 3: date is empty"),
        (b"", "is empty"),
        ("\n \n", "is empty"),
        ("user_id,item_id,timestamp", "has no rows"),
        (bytes(range(256)) * 9, "is binary"),
        (bytes(1000), "is binary"),
        ("x" * 2**23, "a line of over"),
        (CLEAN[:-14], "line 31: 2 columns where there should be 3"),
        (CLEAN[:-4], "seems cut short"),
        (JSON[:-30], "line 30: not a whole JSON record"),
        (FRAME.to_json(orient="records")[:-30], "cut short"),
        (gzip.compress(CLEAN.encode())[:-20], "cannot read"),
        (FRAME.to_parquet()[:-20], "cannot read"),
        (zipped({"orders.csv": CLEAN})[:-30], "is damaged"),
        (zipped({"xl/workbook.xml": "", "xl/styles.xml": ""}), "damaged workbook"),
        ("user_id,timestamp\nana,1\n", "no column 'item_id'"),
        ('user,item,time,note\na,x,1,"big\na,y,2,b\na,z,3,small"\n', "line 2: an unclosed quote"),
        ('user,item,time,note\na,x,1,"big\na,y,2,good, cheap\na,z,3,b\n', "line 2: an unclosed quote"),
        ('user,item,note,time\na,x,"big,1\na,y,b\u2028c,2\na,z,12" pizza,3\n', "line 2: an unclosed quote"),
        (zipped({"2023/a.csv": CLEAN, "2024/a.csv": CLEAN}), "several files"),
        (zipped({"a/a.inter": CLEAN, "old/a.inter": CLEAN}), "several .inter files"),
        (CLEAN.replace("sku9", "9.78001E+12"), "line 2: item_id .* a spreadsheet has rounded"),
        ('user,item,time,note\na,x,1,"big\n\na,z,3,small"\n', "line 2: an unclosed quote"),
        (FRAME.astype({"timestamp": "float32"}).to_parquet(), "row 1: timestamp .* lost digits"),
        (dated("%Y-%m-%d") + "ana,new,2023-13-01\n", "line 32: .* no date"),
        (CLEAN + "ana,new,1700000000000\n", "line 32: .* milliseconds"),
        (CLEAN + "ana,new,NaN\n", "line 32: .* no time"),
        (retimed(lambda time: f"{1000 * time:.5E}"), "a spreadsheet has rounded"),
        (dated("%H:%M:%S"), "line 2: timestamp is '23:36:43'"),
        (dated("%Y-%m-%d") + "ana,new,today\n", "line 32: .* no date"),
        (dated("%Y-%m-%d") + "ana,new,2023-02-30\n", "line 32: .* no date"),
        (dated("%Y-%m-%d %XZ") + "ana,new,2023-02-03 10:00:00\n", "line 32: .* no time zone"),
        (dated("%d/%m/%Y") + "ana,new,11/15/2023\n", "day first or month first"),
    ],
    ids=count(),
)
def test_bad_input_gets_one_line_that_names_the_file_and_the_cause(contents, message, capsys):
    Path("orders.csv").write_bytes(contents.encode() if isinstance(contents, str) else contents)
    assert main(["--model=Pop", "--dataset=orders.csv", "--output_dir=runs/a"]) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert re.search(rf"orders\.csv.*{message}|{message}.*orders\.csv", line)
    assert not Path("runs").exists()


def test_numbers_in_a_dataframe_become_the_ids_that_they_stand_for():
    frame = pd.DataFrame(
        {"user": [7.0, 7.0, None, 7.0], "item": [2**62 + 1, 2**62, 3, 4], "time": [1, 2, 3, 0]}
    )
    assert split_rows(read(frame)) == [[("7", "4")], [("7", str(2**62 + 1))], [("7", str(2**62))]]
    with pytest.raises(RunError, match=r"index 0: item is .* lost digits"):
        read(frame.astype(float))


def test_a_header_is_not_taken_for_a_row():
    for header in ("0,1,2", "who,what,when"):
        with pytest.raises(RunError, match=r"line 1: .* looks like a header"):
            read(f"{header}\n{BODY}", columns="user,item,time")


def test_dates_in_two_forms_keep_their_meaning():
    dates = times(pa.chunked_array([["2023-02-01", "13/01/2023", "2023-01-02", "03/01/2023"]]), None)
    assert dates.order.tolist() == [2, 3, 1, 0]


def test_a_filter_applies_before_repeats_are_dropped():
    log = "user,item,time,bought\na,x,1,0\na,y,2,0\na,y,3,1\na,x,4,1\n"
    assert split_rows(read(log, val_interval={"bought": [1]})) == [[("a", "y")], [], [("a", "x")]]
    with pytest.raises(RunError, match="no column 'rating'"):
        read(log, val_interval={"rating": "[4,5]"})


def test_ratings_filter_under_their_usual_names():
    text = "user;item;Stars;time\na;x;4,5;1\na;y;2;2\na;z;5;3\n"
    assert split_rows(read(text, **{"val_interval.rating": "[3,inf)"})) == [[("a", "x")], [], [("a", "z")]]


IDS = st.text(st.characters(codec="utf-8", exclude_categories=["Cc", "M"]), min_size=1, max_size=6).filter(
    lambda text: text == unicodedata.normalize("NFC", text.strip())
)


@given(IDS, st.lists(IDS, min_size=3, max_size=3, unique=True), st.sampled_from([",", ";", "\t", "json"]))
def test_any_id_comes_back_as_it_was_written(user, items, form):
    rows = [{"user_id": user, "item_id": item, "timestamp": time} for time, item in enumerate(items)]
    text = "\n".join(map(json.dumps, rows)) if form == "json" else pd.DataFrame(rows).to_csv(sep=form)
    assert split_rows(read(text)) == [[(user, item)] for item in items]


@given(
    st.lists(st.datetimes(datetime(1980, 1, 1), datetime(2060, 1, 1)), min_size=1),
    st.sampled_from(
        ["%Y-%m-%d %X.%f", "%d/%m/%Y %X", "%m/%d/%Y %I:%M:%S %p", "%b %d, %Y", "%d-%b-%Y", "%Y%m%d"]
    ),
)
def test_dates_are_ordered_as_their_moments(moments, form):
    texts = [moment.strftime(form) for moment in (*moments, datetime(2000, 1, 25))]
    expected = sorted(range(len(texts)), key=lambda row: datetime.strptime(texts[row], form))
    assert times(pa.chunked_array([texts]), None).order.tolist() == expected


@pytest.mark.parametrize("way", ["csv", "atomic", "frame"])
def test_own_data_under_the_recbole_protocol_equals_its_atomic_file(train, tastes, way):
    atomic = Path(tastes["data_path"], "tastes", "tastes.inter")
    frame = pd.read_csv(atomic, sep="\t", header=0, names=["User", "Item", "Time"])
    frame.to_csv("own.csv")
    own = train("BPR", protocol="recbole", dataset={"csv": "own.csv", "atomic": atomic, "frame": frame}[way])
    assert own.test_result == train("BPR", protocol="recbole").test_result


def test_ids_that_recbole_would_lose_are_refused_under_its_protocol():
    with pytest.raises(RunError, match=r"orders\.csv has the user_id 'NA', which RecBole would drop"):
        read(CLEAN, protocol="recbole")
