"""Yelp's reviews, as Yelp and Kaggle hand them out."""

import gzip
import io
import json
import sys
import tarfile
from pathlib import Path

import pandas as pd
import pytest

from recbole_sancf import RunError
from recbole_sancf.data import catalog, publishers
from recbole_sancf.data.download import download
from tests.catalog_helpers import CORE, YELP, counts, files, put
from tests.helpers import zipped

PARTS = {
    "yelp_academic_dataset_business.json": '{"business_id": "i0", "stars": 4}\n',
    "yelp_academic_dataset_review.json": YELP,
    "yelp_academic_dataset_tip.json": '{"user_id": "u0", "business_id": "i0", "date": 1}\n',
}
CSV = pd.DataFrame(map(json.loads, YELP.splitlines())).to_csv(index=False)


def tarred(parts):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as tar:
        for name, text in parts.items():
            member = tarfile.TarInfo(name)
            member.size = len(text)
            tar.addfile(member, io.BytesIO(text.encode()))
    return buffer.getvalue()


TAR = gzip.compress(tarred(PARTS))
ZIP = zipped(
    {"Yelp JSON/Terms.pdf": "%PDF", "__MACOSX/._yelp_dataset.tar": "", "Yelp JSON/yelp_dataset.tar": TAR}
)
FORMS = {
    "Yelp's zip": {"Yelp-JSON.zip": ZIP},
    "downloaded twice": {"Yelp-JSON (1).zip": ZIP},
    "its tar": {"yelp_dataset.tar": TAR},
    "its tar, not gzipped": {"yelp_dataset.tar": tarred(PARTS)},
    "unzipped": {"Yelp JSON/yelp_dataset.tar": TAR},
    "Kaggle's zip": {"archive.zip": zipped(PARTS)},
    "unpacked": {f"Yelp JSON/yelp_dataset/{name}": text for name, text in PARTS.items()},
}


@pytest.mark.parametrize("folder", ["", "yelp/"])
@pytest.mark.parametrize("form", FORMS)
def test_the_reviews_are_found_and_nothing_is_unpacked(form, folder):
    for name, contents in FORMS[form].items():
        put(folder + name, contents)
    before = files()
    assert counts("yelp") == CORE
    assert files() == before


@pytest.mark.parametrize("form", ["Yelp's zip", "its tar", "Kaggle's zip"])
def test_an_archive_can_be_the_dataset(form):
    [(name, contents)] = FORMS[form].items()
    put(name, contents)
    assert counts(f"dataset/{name}")["users"] == 31  # a path has no 20-core


@pytest.mark.parametrize(
    ("name", "contents"),
    [("yelp_review.csv", CSV), ("archive.zip", zipped({"yelp_review.csv": CSV}))],
    ids=str,
)
def test_the_2018_edition_is_a_csv(name, contents):
    put(name, contents)
    assert counts("yelp-2018") == CORE


@pytest.mark.parametrize(
    ("name", "contents", "message"),
    [
        ("Yelp-JSON.zip", ZIP[:-200], "damaged or cut short"),
        ("yelp_dataset.tar", TAR[: len(TAR) // 2], "cannot read .*yelp_dataset.tar"),
        ("yelp_dataset.tar", TAR[:-8] + bytes(8), "cannot read .*yelp_dataset.tar"),
        ("yelp_dataset.tar", tarred({"photos.json": ""}), "holds no yelp_academic_dataset_review.json"),
    ],
    ids=["cut zip", "cut tar", "wrong checksum", "other files"],
)
def test_a_damaged_archive_is_named(name, contents, message):
    put(name, contents)
    with pytest.raises(RunError, match=message):
        counts("yelp")


def test_the_edition_is_logged_and_another_is_not_taken_for_2018(monkeypatch, caplog):
    monkeypatch.setitem(publishers._YELP_REVIEWS, 2022, YELP.count("\n"))
    caplog.set_level("INFO")
    put("Yelp-JSON.zip", ZIP)
    assert counts("yelp") == CORE
    assert "Yelp 2022" in caplog.text
    with pytest.raises(RunError, match="2022 edition, not yelp-2018"):
        counts("yelp-2018")


@pytest.fixture
def asked_for(monkeypatch, serve):
    """The addresses tried. Each is answered on loopback: Yelp's with its zip, and others with a refusal."""
    urls = []

    def redirected(url, *arguments):
        urls.append(url)
        download(serve(ZIP) if "yelp.com" in url else serve(b"", status=403), *arguments)

    monkeypatch.setattr(catalog, "download", redirected)
    return urls


@pytest.mark.parametrize(("answer", "flag"), [("y\n", False), (None, True), ("\n", False), (None, False)])
def test_yelp_is_asked_only_once_its_terms_are_accepted(asked_for, monkeypatch, answer, flag):
    if answer:
        monkeypatch.setattr(sys, "stdin", io.StringIO(answer))
        for stream in (sys.stdin, sys.stderr):
            monkeypatch.setattr(stream, "isatty", lambda: True)
    if answer == "y\n" or flag:
        assert counts("yelp", accept_terms=flag) == CORE
        assert files() == ["yelp", "yelp/Yelp-JSON.zip"]
    else:
        with pytest.raises(RunError, match=r"status 403.*--accept_terms.*business\.yelp\.com"):
            counts("yelp")
        assert ["yelp.com" in url for url in asked_for] == [False]


def test_the_terms_open_no_other_edition_and_no_file_can_accept_them(asked_for, train):
    with pytest.raises(RunError, match=r"yelp_review\.csv from Kaggle"):
        counts("yelp-2018", accept_terms=True)
    assert not any("yelp.com" in url for url in asked_for)
    Path("a.yaml").write_text("accept_terms: True")
    with pytest.raises(RunError, match="only be a flag"):
        train(config_files="a.yaml")
    assert "accept_terms" not in (train(accept_terms=True).path / "config.yaml").read_text()
