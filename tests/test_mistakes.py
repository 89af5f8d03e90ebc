"""Whatever a user can cause ends in one line, and whatever they write is read right or refused.

FUZZ_EXAMPLES=100000 runs the two properties at the end for longer, and on new inputs.
"""

import io
import json
import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from recbole.model.abstract_recommender import GeneralRecommender

import recbole_sancf
from recbole_sancf import RunError
from recbole_sancf.cli import run_command
from recbole_sancf.models.gmf import GMF
from recbole_sancf.options.parse import read_config_file
from recbole_sancf.runs.configure import configure
from tests.data.test_forms import PACKERS, ROWS, pairs_of, tarred, zipped
from tests.helpers import flags, trainer_for, write_dataset

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 0))
FUZZ = settings(max_examples=EXAMPLES or 150, derandomize=not EXAMPLES)
LABELED = "--protocol=recbole --eval_args.mode=labeled"


@pytest.mark.parametrize(
    ("words", "line"),
    [
        ("--log_wandb=True", "log_wandb needs a package that is not installed: pip install wandb"),
        ("--model=NCL", "NCL needs a package that is not installed: pip install faiss-cpu"),
        ("--model=ConvNCF --embedding_size=7", "cannot run ConvNCF on tastes with embedding_size=7: change"),
        (LABELED, "mode 'labeled' ranks nothing"),
        (f"{LABELED} --metrics=AUC --valid_metric=AUC --threshold.rating=3", "'labeled' needs its labels"),
        (f"--train_neg_sample_args.sample_num={10**12}", "sample_num must be a whole number from 1 to"),
        (f"--train_batch_size={10**30}", "train_batch_size must be at most"),
        ("--protocol=recbole --dataset_save_path=[1] --world_size=99999", "world_size must be"),
        (f"--{'a.' * 99}b=1", "unknown option"),
        (f"--eval_args.{'a.' * 99}b=1", "levels deep"),
    ],
)
def test_a_mistake_gets_one_line(tastes, capsys, monkeypatch, words, line):
    for package in ("wandb", "faiss"):
        monkeypatch.setitem(sys.modules, package, None)
    assert run_command("train", [*flags(tastes), "--epochs=1", *words.split()]) == 1
    [printed] = capsys.readouterr().err.splitlines()
    assert line in printed


ATOMIC = "user_id:token\titem_id:token\trating:float\ttimestamp:float\n" + "".join(
    f"u{user}\ti{(user + step) % 9}\t4\t{step}\n" for user in range(9) for step in range(5)
)


@pytest.mark.parametrize("protocol", ["paper", "recbole"])
@pytest.mark.parametrize(
    ("words", "files", "line"),
    [
        ("--load_col.inter=*", {"inter": ATOMIC + "u1\ti8\tfive\t9\n"}, "d.inter, line 47: rating is 'five'"),
        ("--load_col.item=*", {"item": "item_id:token\tv:float_seq\ni1\ta b\n"}, "d.item"),
        (
            "--additional_feat_suffix=emb",
            {},
            "additional_feat_suffix must be a new one, with a file d.SUFFIX",
        ),
        ("--alias_of_user_id=friend", {}, "alias_of_ options must name loaded columns"),
        ("--preload_weight={a:b}", {}, "preload_weight must map"),
        ("--normalize_field=price", {}, "normalize_field, which must name loaded columns"),
        ("--numerical_features=price", {}, "numerical_features must name loaded columns"),
        ("--unused_col.inter=user_id", {}, "with unused_col.inter=['user_id']: change or remove"),
        ("--TIME_FIELD=None --eval_args.order=TO", {}, "ordering by time needs a TIME_FIELD"),
        ("--encoding=rot13", {}, "encoding must be the name of an encoding"),
        ("--metrics=NDCG,AUC", {}, "choose one kind"),
        (
            "--config_files=d/d.yaml",
            {"yaml": "epochs: 1\n  seed: 2"},
            "d.yaml: it is no YAML at line 2: indent",
        ),
        ("--config_files=d", {}, "config file d: it is a folder: name a file"),
        ("--output_dir=d/d.inter/run", {}, "a file stands where a folder is needed"),
    ],
)
def test_a_librarys_complaint_becomes_a_line_of_ours(capsys, protocol, words, files, line):
    Path("d").mkdir()
    for suffix, text in ({"inter": ATOMIC} | files).items():
        Path(f"d/d.{suffix}").write_text(text)
    general = flags({"model": "Pop", "dataset": "d", "data_path": ".", "protocol": protocol})
    assert run_command("train", [*general, *words.split()]) == 1
    [printed] = capsys.readouterr().err.splitlines()
    assert line in printed


@pytest.mark.parametrize(
    ("options", "line"),
    [
        ({}, "add --train_neg_sample_args=None"),
        ({"train_neg_sample_args": None, "repeatable": False}, "needs --repeatable=True"),
        ({"model": "BPR", "metrics": "AUC", "valid_metric": "AUC"}, "eval_args.mode=labeled"),
        (
            {"model": type("Untyped", (GeneralRecommender,), {})},
            "Untyped needs the class attribute input_type",
        ),
    ],
)
def test_a_conflict_that_recboles_config_finds_says_what_to_do(options, line):
    with pytest.raises(RunError, match=line):
        configure({"model": "SASRec", "protocol": "recbole"} | options)


def test_a_python_call_with_a_wrong_argument_raises_run_error(train, tastes, quick_studies):
    run, api, stock = train("Pop"), recbole_sancf, {**tastes, "protocol": "recbole"}
    ROWS.to_parquet("file")
    for call, line in [
        (lambda: train(output_dir="file/run"), "a file stands where a folder is needed"),
        (lambda: api.compare(run, output_dir="file"), "a file stands"),
        (lambda: api.tune("EASE", **tastes, output_dir="file"), "a file stands"),
        (lambda: run.export("file"), "a file stands"),
        (lambda: run.write_recommendations("file/top.csv"), "a file stands"),
        (lambda: run.write_recommendations(None), "output must be a path, not None"),
        (lambda: api.load("~nobody-here/run"), "no run folder"),
        (lambda: api.compare(["Pop", "EASE"]), "models= must be a path"),
        (lambda: api.compare(model="Pop", models="EASE"), "but not both"),
        (lambda: api.compare(models="Pop", scheduler="no://where"), "no scheduler answers"),
        (lambda: api.compare(models="Pop", topk=999, **stock), "topk must be at most 160"),
        (lambda: api.train(ROWS, "Pop"), "model must be a name or a class, not this DataFrame"),
        (lambda: api.train("Pop", ROWS.to_numpy()), "a DataFrame or a sparse matrix, not this"),
        (lambda: api.train("Pop", "./file", layout="user_lines"), "it is a table"),
        (lambda: train(resume=5), "resume must be a path"),
        (lambda: train(config_files=5), "config_files must be paths"),
        (lambda: run.evaluate(protocol=["full"]), "protocol must be"),
        (lambda: run.recommend(ROWS, unknown="popular"), "a flat list of ids"),
        (lambda: api.audit(run.model, ROWS), "run.audit"),
        (lambda: api.tune("EASE", **tastes, space={"reg_weight": {"log": [1, np.inf]}}), "the space of"),
    ]:
        with pytest.raises(RunError, match=line):
            call()


@pytest.mark.parametrize("holder", [torch.tensor, pd.DataFrame, lambda ids: np.array(ids)[:, None]])
def test_a_column_of_ids_is_a_list_of_them(holder):
    run = recbole_sancf.train("Pop", ROWS.assign(user_id=ROWS["user_id"].str[1:].astype(int)))
    pd.testing.assert_frame_equal(run.recommend(holder([0, 1]), unknown="popular"), run.recommend([0, 1]))


def test_a_run_opens_by_its_weights_and_names_its_damaged_details(train):
    run = train("Pop", protocol="recbole")
    for own in (run, run.path / "recbole.pth", run.path / "checkpoint.pth"):
        assert recbole_sancf.load(own).path == run.path
    (run.path / "per_pair.parquet").write_bytes(b"PAR1")
    with pytest.raises(RunError, match=r"per_pair\.parquet is damaged: remove it"):
        len(run.per_pair)


@pytest.mark.parametrize("protocol", ["paper", "recbole"])
def test_options_may_be_switched_off_in_any_spelling(protocol):
    off = {"TIME_FIELD": None, "RATING_FIELD": None, "enable_amp": 0, "eval_args.order": "RO"}
    ROWS.to_csv("rows.csv", index=False)
    small = {"epochs": 1, "topk": 1, "valid_metric": "NDCG@1"}
    assert recbole_sancf.train("BPR", "rows.csv", protocol=protocol, **off, **small).result["best_epoch"] == 1


def test_a_solver_that_breaks_down_names_its_options(train, monkeypatch):
    monkeypatch.setattr(torch.linalg, "eigh", lambda gram: torch.linalg.cholesky(-gram))
    with pytest.raises(RunError, match="IALS cannot be solved with this reg_weight"):
        train("IALS")


def test_a_file_that_a_worker_lacks_is_named_in_our_words(compare):
    paths = {"mf_pretrain_path": "gone.pth", "mlp_pretrain_path": "gone.pth"}
    [failure] = compare(models="NeuMF", use_pretrain=True, **paths).failures
    assert failure.endswith("gone.pth: it does not exist: check the path")


class Faulty(GMF):
    def score(self, user, item):
        return user @ item


def test_a_fault_of_the_users_own_model_keeps_its_traceback(train):
    with pytest.raises(RuntimeError, match="cannot be multiplied"):
        train(Faulty)


@pytest.mark.parametrize(
    "text",
    [
        "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(25)),
        "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(2000)),
        "a: &a [*a]",
        "a: " + "[" * 5000,
        "a: " + "x" * 10**6,
        "a: {<<: text}",
    ],
    ids=["wide", "deep", "endless", "brackets", "long", "merge"],
)
def test_yaml_beyond_the_limits_is_refused(text):
    Path("a.yaml").write_text(text)
    with pytest.raises(RunError, match=r"a\.yaml: (it exceeds|an alias lies|<< on line 1)"):
        read_config_file("a.yaml")


def test_yaml_merges_as_everywhere():
    Path("a.yaml").write_text("a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {x: 3, <<: [*a, *b]}")
    assert read_config_file("a.yaml")["c"] == {"x": "3", "y": "1", "z": "2"}


@pytest.mark.parametrize("name", ["config.yaml", "result.json", "checkpoint.pth", "data.pth", "per_user.csv"])
def test_a_damaged_file_of_a_run_is_named(train, capsys, quick_studies, name):
    whole = (run := train("Pop")).path.joinpath(name).read_bytes()
    for damaged in (b"", b"[1]", json.dumps({"format_version": 1}).encode(), whole[: len(whole) // 3]):
        shutil.copytree(run.path, "run", dirs_exist_ok=True)
        Path("run", name).write_bytes(damaged)
        assert run_command("evaluate" if name.endswith(".pth") else "compare", ["run"]) == 1
        [printed] = capsys.readouterr().err.splitlines()
        assert name in printed


@pytest.fixture
def crawled(tmp_path):
    rows = [("crawler", item, item) for item in range(1, 3000)] + [("u", item, item) for item in range(5)]
    return write_dataset(tmp_path, "crawled", rows) | {"model": "BPR"}


@pytest.mark.parametrize("distribution", ["uniform", "popularity"])
def test_a_crawler_gets_the_few_negatives_that_are_left(crawled, distribution):
    trainer = trainer_for(crawled | {"train_neg_sample_args.distribution": distribution})
    train, batches = trainer.splits.train, list(trainer.loaders.train)
    users, drawn = (np.concatenate([batch[key] for batch in batches]) for key in ("user_id", "neg_item_id"))
    items = set(train.id2token("item_id", drawn[users == train.token2id("user_id", "crawler")]))
    assert items == ({"0", "2998", "2999"} if distribution == "uniform" else {"0"})


def test_a_crawler_that_would_stall_recboles_sampler_is_named(crawled):
    with pytest.raises(RunError, match="user 'crawler' has nearly every item"):
        trainer_for(crawled | {"protocol": "recbole", "eval_args.mode": "uni5000"})


def test_a_windows_console_prints_any_name_and_files_stay_utf8(monkeypatch, quick_studies):
    monkeypatch.setattr(sys, "stdout", console := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    ROWS.assign(user_id="用" + ROWS["user_id"]).to_csv("数据.csv", index=False)
    words = ["--models={'δ': Pop, 'ε': EASE}", "--datasets=数据.csv", "--seeds=1", "--output_dir=study"]
    assert run_command("compare", words) == 0
    console.flush()
    assert all(text in console.buffer.getvalue() for text in (rb"source    \u6570\u636e.csv", rb"\u03b4 "))
    for file in ["table.md", "table.tex", "study.log", "results.csv", "report.html"]:
        assert "数据" in Path("study", file).read_text("utf-8")


IDS = st.text(st.sampled_from("ab07 ,;\"'\\é-|"), min_size=1, max_size=5).map(lambda text: f"x{text}y")
FORMS = {
    "csv": lambda rows: rows.to_csv(index=False).encode(),
    "spreadsheet": lambda rows: rows.to_csv(index=False, sep=";", lineterminator="\r\n").encode("utf-8-sig"),
    "quoted": lambda rows: rows.to_csv(index=False, sep="\t", quoting=1).encode(),
    "json": lambda rows: rows.to_json(orient="records", lines=True).encode(),
    "parquet": lambda rows: rows.to_parquet(),
    "xlsx": lambda rows: rows.to_excel(file := io.BytesIO(), index=False) or file.getvalue(),
}
WRAPPERS = PACKERS | {"zip": lambda data: zipped({"r": data}), "tar": lambda data: tarred({"r": data})}


@FUZZ
@given(
    st.lists(st.tuples(IDS, IDS), max_size=8),
    st.sampled_from(list(FORMS)),
    st.sampled_from(list(WRAPPERS)),
    st.lists(st.tuples(st.floats(0, 1), st.integers(0, 9), st.binary(max_size=4)), max_size=3),
    st.booleans(),
)
def test_a_file_gives_its_rows_and_a_mangled_one_rows_or_an_error(pairs, form, wrapper, edits, is_outside):
    pairs = [("u", "a"), ("u", "b"), ("u", "c"), *pairs]
    rows = pd.DataFrame(pairs, columns=["user_id", "item_id"]).assign(timestamp=range(len(pairs)))

    def mangled(data):
        for place, length, new in edits:
            data = data[: (at := int(place * len(data)))] + new + data[at + length :]
        return data

    data, wrap = FORMS[form](rows), WRAPPERS[wrapper]
    Path("whole.dat").write_bytes(wrap(data))
    assert pairs_of("whole.dat") == set(pairs)
    Path("mangled.dat").write_bytes(mangled(wrap(data)) if is_outside else wrap(mangled(data)))
    with suppress(RunError):
        found = pairs_of("mangled.dat")
        assert found == set(pairs) or not (is_outside and wrapper in ("gzip", "bz2", "xz", "zip"))


KEYS = sorted(set(configure({}).values()) - {"dataset"})
KEYS += ["eval_args.mode.test", "eval_args.split.RS", "val_interval.a", "threshold.a", "load_col.inter"]
WORDS = [
    "no",
    "None",
    "1e400",
    "-1",
    "uni3",
    "full",
    "7",
    "nan",
    "inter",
    "RS",
    "mode",
    "<<",
    "&a",
    "*a",
    "a",
]
TEXTS = st.lists(st.sampled_from([*WORDS, *"[]{},:'\" \n\\.!#(0"]), max_size=8).map("".join)
VALUES = st.recursive(
    TEXTS | st.none() | st.booleans() | st.integers() | st.floats(),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from([*WORDS, 1]), inner, max_size=2)
    ),
    max_leaves=4,
)


@FUZZ
@given(
    st.dictionaries(st.sampled_from(KEYS), VALUES, max_size=2),
    st.sampled_from(["paper", "recbole"]),
    st.booleans(),
)
def test_any_options_are_refused_or_stored_as_they_were_understood(written, protocol, is_file):
    Path("a.yaml").write_text("".join(f"{key}: {value}\n" for key, value in written.items()), "utf-8")
    with suppress(RunError):
        options = configure({"protocol": protocol} | ({} if is_file else written), ["a.yaml"] * is_file)
        stored = options.values()
        assert repr(configure({}, stored=stored).values()) == repr(stored)


def test_the_package_needs_nothing_that_windows_lacks():
    source = "".join(path.read_text("utf-8") for path in Path(recbole_sancf.__file__).parent.rglob("*.py"))
    assert not [
        word for word in ("import resource", "import fcntl", "os.fork", "symlink_to") if word in source
    ]
