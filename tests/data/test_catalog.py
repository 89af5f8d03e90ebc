"""Datasets by name: the paper's six, zips and downloads."""

import gzip
import re
import sys
import zipfile
from itertools import count
from pathlib import Path

import pytest

from recbole_sancf import RunError
from recbole_sancf.options.properties import PROPERTIES
from tests.catalog_helpers import CORE, ROWS, YELP, counts, files, lines, put, records
from tests.helpers import held_out, zipped

HOSTED = lines([("user_id:token", "item_id:token", "rating:float", "timestamp:float"), *ROWS])
CONVERTED = lines([("user_id:token", "business_id:token", "stars:float", "date:float"), *ROWS])
AMAZON = records("reviewerID", "asin", "overall", "unixReviewTime")
AMAZON_GZ = gzip.compress(AMAZON.encode())
YELP_ZIP = zipped({"yelp2018/yelp2018.inter": HOSTED, "yelp2018/yelp2018.item": "item_id:token\n"})


@pytest.mark.parametrize(
    ("dataset", "name", "contents"),
    [
        ("yelp", "yelp/yelp.inter", HOSTED),
        ("yelp", "yelp/yelp.inter", CONVERTED),
        ("yelp", "yelp/yelp.inter.gz", gzip.compress(HOSTED.encode())),
        ("yelp", "yelp_academic_dataset_review.json.zip", zipped({"review.json": YELP})),
        ("yelp", "yelp.zip", zipped({"yelp.inter": CONVERTED, "yelp.user": ""})),
        ("yelp", "yelp/yelp_academic_dataset_review.json", YELP),
        ("yelp", "yelp_academic_dataset_review.json.gz", gzip.compress(YELP.encode())),
        ("yelp-2018", "yelp-2018/yelp2018.inter", HOSTED),
        ("yelp-2018", "yelp2018/yelp2018.inter", HOSTED),
        ("yelp-2018", "yelp-2018/yelp2018.zip", YELP_ZIP),
        ("amazon-video-games", "Amazon_Video_Games/Amazon_Video_Games.inter", HOSTED),
        ("amazon-movies-tv", "reviews_Movies_and_TV_5.json.gz", AMAZON_GZ),
        ("amazon-cds-vinyl", "amazon-cds-vinyl/reviews_CDs_and_Vinyl_5.json", AMAZON),
        ("amazon-grocery-gourmet-food", "ratings_Grocery_and_Gourmet_Food.csv", lines(ROWS, ",")),
    ],
    ids=count(),
)
def test_a_dataset_of_the_paper_takes_what_the_user_has(dataset, name, contents):
    put(name, contents)
    before = files()
    assert counts(dataset) == CORE
    assert files() == before


@pytest.mark.parametrize(
    "dataset", [path.stem for path in (PROPERTIES / "dataset").iterdir() if "lightgcn" not in path.stem]
)
def test_the_log_sets_the_data_beside_table_1(train, dataset, capsys):
    put(f"{dataset}/{dataset}.inter", HOSTED)
    train("Pop", dataset=dataset, data_path="dataset")
    log = capsys.readouterr().out
    assert re.search(r"data .* train.*\npaper +[\d,]+ users, [\d,]+ items, [\d,]+ train \(Table 1", log)


def test_yahoo_joins_both_files_and_holds_out_at_random(train, capsys):
    for part, rows in {"train": ROWS[:400], "test": ROWS[400:600]}.items():
        put(f"ydata-ymusic-rating-study-v1_0-{part}.txt", lines(row[:3] for row in rows))
    first, second = (train("Pop", dataset="yahoo-r3", data_path="dataset", seed=seed) for seed in (1, 2))
    assert first.result["counts"] == CORE
    assert first.result["evaluation"] == "paper (leave one out at random, 100 fixed negatives)"
    assert held_out(first) == held_out(second)
    assert "no time column" in capsys.readouterr().out


def test_presets_yield_to_the_user_and_to_the_recbole_protocol():
    put("yelp.zip", zipped({"yelp.inter": CONVERTED, "yelp.user": ""}))
    assert counts("yelp", user_inter_num_interval="[0,inf)")["users"] == 31
    assert counts("yelp", protocol="recbole")["items"] == 31


def test_a_changed_zip_is_unpacked_again():
    put("ml-1m.zip", zipped({"ml-1m/ml-1m.inter": HOSTED}))
    assert counts("ml-1m")["users"] == 31
    put("ml-1m.zip", zipped({"ml-1m/ml-1m.inter": HOSTED + "new\ti0\t5\t1\n"}))
    assert counts("ml-1m")["users"] == 32


@pytest.mark.parametrize(
    ("dataset", "body", "stored"),
    [
        ("yelp-2018", YELP_ZIP, ["yelp-2018", "yelp-2018/yelp-2018.inter", "yelp-2018/yelp-2018.item"]),
        ("amazon-video-games", AMAZON_GZ, ["reviews_Video_Games_5.json.gz"]),
    ],
    ids=["zip", "gzip"],
)
def test_a_download_shows_progress_and_is_kept(serve, dataset, body, stored, monkeypatch, capsys):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert counts(dataset, download_url=serve(body)) == CORE
    assert "%|" in capsys.readouterr().err
    assert files() == stored
    assert counts(dataset) == CORE


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ({"body": b"denied", "status": 403}, "status 403"),
        ({"body": YELP_ZIP[:500], "promised": len(YELP_ZIP)}, "cut off after 500"),
        ({"body": YELP_ZIP[:500]}, "damaged"),
        ({"body": YELP_ZIP.replace(b"u29", b"u92")}, "damaged"),
        ({"body": b"<html>Sign in</html>"}, "not the archive"),
        ({"body": gzip.compress(b"<html>Sign in</html>")}, "not the archive"),
        ({"body": zipped({"README.txt": "Moved"})}, "not the archive"),
        ({"body": b"", "promised": 10**12}, "limit is 50 GB"),
    ],
)
def test_a_failed_download_leaves_nothing_and_says_what_to_do(serve, answer, cause):
    advice = r"Get yelp_review.csv from Kaggle .*, or yelp2018.zip .* put it in .*yelp-2018$"
    with pytest.raises(RunError, match=f"cannot download .*{cause}.*{advice}"):
        counts("yelp-2018", download_url=serve(**answer))
    assert files() == []


def test_a_cut_gzip_is_not_kept(serve):
    with pytest.raises(RunError, match=r"cannot download .*cut short"):
        counts("amazon-video-games", download_url=serve(AMAZON_GZ[:-9]))
    assert files() == []


@pytest.mark.parametrize(
    ("dataset", "message"),
    [
        ("amazon-video-games", r"snap\.stanford.*_Video_Games_5\.json\.gz.*recbole.*Amazon_Video_Games\.zip"),
        ("ml-1m", r"cannot download https://recbole.*ml-1m\.zip.*drive\.google.*put it in"),
        ("yahoo-r3", r"not found.*Get ydata.* from someone who holds a licence.*put it in"),
        ("absent.csv", r"absent\.csv not found"),
    ],
)
def test_the_addresses_that_are_tried(dataset, message):
    with pytest.raises(RunError, match=message):
        counts(dataset)


def test_an_archive_cannot_write_outside_its_folder(serve, tmp_path):
    names = ["../../../ml-1m.inter", f"{tmp_path}/ml-1m.user", "..\\..\\ml-1m.item", "ml-1m.x/../../../y"]
    assert counts("ml-1m", download_url=serve(zipped(dict.fromkeys(names, HOSTED))))["users"] == 31
    assert files() == ["ml-1m", "ml-1m/ml-1m.inter", "ml-1m/ml-1m.item", "ml-1m/ml-1m.user"]
    assert [path.name for path in tmp_path.iterdir()] == ["dataset"]


def test_an_archive_past_the_limit_is_refused_before_it_is_unpacked():
    with zipfile.ZipFile("big.zip", "w") as archive:
        archive.writestr("big.inter", HOSTED)
        archive.infolist()[0].file_size = 60 * 10**9
    with Path("big.csv.gz").open("wb") as file:
        file.write(gzip.compress(b"a,b,1\n" * 2**23))
        file.truncate(10**9)
    for name in ("big.zip", "big.csv.gz"):
        with pytest.raises(RunError, match=rf"{name} unpacks to \d+ GB, and the limit is 50 GB"):
            counts(name)
