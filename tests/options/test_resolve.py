import os
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from hypothesis import given
from hypothesis import strategies as st
from recbole.config import Config

from recbole_sancf import RunError
from recbole_sancf.cli import parse_options
from recbole_sancf.options.parse import literal, parse, type_of
from recbole_sancf.options.properties import RECBOLE_PROPERTIES
from recbole_sancf.options.schema import Options
from recbole_sancf.runs.configure import configure
from run_recbole_sancf import main
from tests.helpers import config_for


def from_flags(*arguments):
    return config_for(parse_options(arguments)[1])


@pytest.mark.parametrize(
    ("arguments", "key", "value"),
    [
        (["--n_layers=12"], "n_layers", 12),
        (["--n_layers", "12", "--n_layers", "5"], "n_layers", 5),
        (["-m", "BPR", "-d", "007"], "dataset", "007"),
        (["--dataset=2024-10-12"], "dataset", "2024-10-12"),
        (["--checkpoint_dir=runs/lr=1e-3"], "checkpoint_dir", "runs/lr=1e-3"),
        (["--weight_decay=1e-6"], "weight_decay", 1e-6),
        (["--hadamard_input", "--epochs=1"], "hadamard_input", True),
        (["--shuffle=false"], "shuffle", False),
        (["--topk=10"], "topk", [10]),
        (["--topk=5,10"], "topk", [5, 10]),
        (["--metrics=['MRR','NDCG']"], "metrics", ["MRR", "NDCG"]),
        (["--metrics=[MRR,GAUC]"], "metrics", ["MRR", "GAUC", "NDCG"]),
        (['--field_separator="\\t"'], "field_separator", "\t"),
        (["--field_separator=,"], "field_separator", ","),
        (["--user_inter_num_interval=[5,20]"], "user_inter_num_interval", "[5,20]"),
        (["--val_interval={'item_id':['007']}"], "val_interval", {"item_id": ["007"]}),
        (["--model=FISM", "--reg_weights=[1e-2,1e-3]"], "reg_weights", [0.01, 0.001]),
        (["--use_gpu=0", "--nproc=1", "--shuffle=0"], "shuffle", False),
        (
            ["--item_inter_num_interval=(-inf,1e3];[2000,Inf)"],
            "item_inter_num_interval",
            "(-inf,1e3];[2000,Inf)",
        ),
        (["--benchmark_filename=a,b,c"], "benchmark_filename", ["a", "b", "c"]),
        (
            ["--dataset=d", "--protocol=recbole", "--load_col.item=a,b"],
            "load_col",
            {"inter": ["user_id", "item_id"], "item": ["a", "b"]},
        ),
        (["--load_col.inter=*"], "load_col", {"inter": "*"}),
        (["--model=DiffRec", "--norm=True"], "norm", True),
    ],
)
def test_flags(arguments, key, value):
    assert from_flags(*arguments)[key] == value


@given(st.integers() | st.floats(allow_nan=False) | st.booleans() | st.none(), st.integers(0, 2))
def test_a_python_literal_reads_as_itself(value, depth):
    for _ in range(depth):
        value = {"key": [value, value]}
    assert repr(literal(repr(value))) == repr(value)


def test_python_values_need_no_converting():
    config = config_for(
        {"topk": (np.int64(10),), "seed": np.int32(3), "data_path": Path("d"), "dataset": "x"}
    )
    assert (config["topk"], config["seed"], Path(config["data_path"])) == ([10], 3, Path("d/x").absolute())


def test_later_wins_key_by_key():
    Path("a.yaml").write_text(
        "protocol: paper\nmodel: BPR\nepochs: 7\nseed: 1\neval_args:\n  split: {RS: [8,1,1]}\n  mode: uni5\n"
    )
    Path("b.yaml").write_bytes(b"\xef\xbb\xbfseed: 2\r\nlearning_rate: 1e-2\r\nn_layers: 3\r\n")
    config = config_for({"epochs": "9", "eval_args.mode.test": "full"}, ["a.yaml", "b.yaml"])
    assert [config[key] for key in ("model", "epochs", "seed", "learning_rate")] == ["BPR", 9, 2, 0.01]
    assert config["eval_args"] == {
        "split": {"RS": [8, 1, 1]},
        "order": "TO",
        "group_by": "user",
        "mode": {"valid": "uni5", "test": "full"},
    }
    assert configure({}, ["a.yaml", "b.yaml"]).provenance.unused == ["n_layers"]
    assert (
        from_flags("--train_neg_sample_args.distribution=popularity")["train_neg_sample_args"]["sample_num"]
        == 2
    )


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--model=SANFC", ["'SANFC'", "'SANCF'"]),
        ("--model=lightgcn", ["'lightgcn'", "'LightGCN'"]),
        ("--model", ["model", "True"]),
        ("--model=", ["model", "None"]),
        ("--n_layer=3", ["'n_layer'", "'n_layers'"]),
        ("--dropout=0.1", ["'dropout'", "'dropout_prob'"]),
        ("--eval_args.mod=full", ["'eval_args.mod'", "'eval_args.mode'"]),
        ("--protocol=ful", ["'ful'", "'full'"]),
        ("--learner=adm", ["'adm'", "'adam'"]),
        ("--metrics=NDGC", ["'NDGC'", "'NDCG'"]),
        ("--valid_metric=NDCG", ["valid_metric", "NDCG@10"]),
        ("--n_layers=1", ["n_layers", "2"]),
        ("--n_layers=2.5", ["n_layers", "2.5"]),
        ("--learner=sparse_adam --protocol=recbole", ["sparse_adam", "--protocol=paper"]),
        ("--learner=sparse_adam --clip_grad_norm.max_norm=1", ["sparse_adam", "clip_grad_norm"]),
        ("--n_layers=1001", ["n_layers", "1000"]),
        ("--n_layers=1000 --embedding_size=4096", ["layer weights", "limit"]),
        ("--model=ONCF --embedding_size=1024", ["embedding_size", "512"]),
        ("--model=NCF --n_layers=1", ["n_layers", "2"]),
        ("--model=GMF --loss_type=CE", ["loss_type", "softmax"]),
        ("--embedding_size=0", ["embedding_size", "from 1"]),
        ("--dropout_prob=1", ["dropout_prob", "1"]),
        ("--learning_rate -0.1", ["learning_rate", "-0.1"]),
        ("--weight_decay=nan", ["weight_decay", "nan"]),
        ("--epochs=2*3", ["epochs", "'2*3'"]),
        ("--epochs.x=1", ["epochs", "whole number"]),
        ("--use_gpu=maybe", ["use_gpu", "True or False"]),
        ("--accept_terms=n", ["accept_terms", "True or False"]),
        ("--time_format={%d} --protocol=recbole --dataset=d", ["time_format", "no effect"]),
        ("--topk=[0]", ["topk", "from 1", "not 0"]),
        ("--topk=[5", ["topk", "list", "[5"]),
        ("--eval_args.mode=uni", ["eval_args.mode", "uni100"]),
        ("--train_neg_sample_args.sample_num=0", ["sample_num", "from 1 to"]),
        ("--train_neg_sample_args=None", ["train_neg_sample_args"]),
        ("--clip_grad_norm.max=1", ["'clip_grad_norm.max_norm'"]),
        ("--lr=0.1", ["'lr'", "'learning_rate'"]),
        ("--model=BPR --n_layers=3", ["BPR", "does not use", "'n_layers'"]),
        ("--model=NeuMF --train_neg_sample_args=None", ["NeuMF", "train_neg_sample_args"]),
        ("--model=ItemKNN --k=1.5", ["k must be a whole number"]),
        ("--val_interval.rating=>=4", ["val_interval.rating", "interval"]),
        ("--val_interval.price=4", ["val_interval.price", "interval"]),
        ("--eval_args.split.RS=0,0,0", ["eval_args.split.RS", "three shares"]),
        ("--protocol=recbole --dataset=d --eval_args.order=TO", ["'timestamp'", "load_col"]),
        ("--protocol=recbole --metrics=AUC", ["valid_metric", "AUC"]),
        ("--model=SASRec", ["SASRec", "--protocol=recbole"]),
        ("--repeatable=True", ["repeatable", "--protocol=recbole"]),
        ("--config_files=none.yaml", ["none.yaml"]),
        ("--epochs=1 2", ["'2'"]),
        ("trian", ["'trian'", "'train'"]),
    ],
)
def test_a_mistake_stops_the_command_with_one_line_before_any_work(arguments, words, capsys):
    assert main(arguments.split()) == 1
    output = capsys.readouterr()
    [line] = output.err.splitlines()
    assert all(word in line for word in words), line
    assert not output.out
    assert not list(Path().iterdir())


def test_under_the_recbole_protocol_a_dotted_key_keeps_its_siblings():
    config = from_flags("--protocol=recbole", "--eval_args.mode.valid=uni100")
    assert config["eval_args"]["mode"] == {"valid": "uni100", "test": "full"}


def test_recbole_defaults_pass_the_rules_unchanged():
    for path in sorted(RECBOLE_PROPERTIES.glob("model/*.yaml")):
        for key, default in (yaml.load(path.read_bytes(), Config._build_yaml_loader(None)) or {}).items():
            assert parse(key, default, type_of(key, [Options], default)) == default or default in ("", "None")


def test_a_mistake_in_a_file_names_the_file():
    Path("a.yaml").write_text("learning_rat: 0.1")
    with pytest.raises(RunError, match=r"a\.yaml: unknown option 'learning_rat'.*'learning_rate'"):
        config_for({}, ["a.yaml"])


def test_no_value_is_run_as_code(monkeypatch):
    monkeypatch.setattr("recbole_sancf.runs.configure.find_spec", bool)
    code = "open('ran', 'w').close()"
    Path("a.yaml").write_text("wandb_project: !!python/object/apply:os.mkdir [ran]")
    assert (
        config_for({"wandb_project": code, "log_wandb": True, "protocol": "recbole"})["wandb_project"] == code
    )
    with pytest.raises(RunError):
        config_for({}, ["a.yaml"])
    assert not Path("ran").exists()


def test_a_library_call_ignores_the_command_line(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["script", "--epochs=1", "--model=BPR"])
    config = config_for({})
    assert (config["model"], config["epochs"]) == ("SANCF", 500)


@pytest.fixture
def two_gpus(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,6")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)


@pytest.mark.parametrize("protocol", ["paper", "recbole"])
@pytest.mark.parametrize(
    ("flag", "device"),
    [("--seed=1", "cuda:0"), ("--gpu_id=1", "cuda:1"), ("--use_gpu=False", "cpu"), ("--gpu_id=", "cpu")],
)
def test_device_choice(two_gpus, protocol, flag, device):
    assert str(from_flags(flag, "--protocol", protocol)["device"]) == device
    assert os.environ["CUDA_VISIBLE_DEVICES"] == "4,6"


def test_a_gpu_that_is_not_visible_is_refused(two_gpus):
    with pytest.raises(RunError, match="gpu_id must be below 2"):
        from_flags("--gpu_id=4")


def test_each_of_recboles_models_has_options_that_pass():
    for path in RECBOLE_PROPERTIES.glob("model/*.yaml"):
        flags = {"model": path.stem, "protocol": "recbole", "dataset": "d", "load_col.inter": "*"}
        if path.stem.lower() not in ("lightgbm", "xgboost"):
            takes_negatives = "CE" not in path.read_text("utf-8")
            assert (
                config_for(flags | ({} if takes_negatives else {"train_neg_sample_args": None}))["model"]
                == path.stem
            )
