"""Options that a run knows, but that change nothing under its other options."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from recbole.data import get_dataloader
from recbole.data.dataloader import TrainDataLoader
from recbole.utils import ModelType
from recbole.utils.argument_list import training_arguments

from recbole_sancf.models.base import PairScorer

if TYPE_CHECKING:
    from recbole_sancf.bridge.config import RunConfig

_OF_SEQUENCES = "ITEM_LIST_LENGTH_FIELD LIST_SUFFIX MAX_ITEM_LIST_LENGTH POSITION_FIELD"
_OF_GRAPHS = (
    "HEAD_ENTITY_ID_FIELD TAIL_ENTITY_ID_FIELD RELATION_ID_FIELD ENTITY_ID_FIELD kg_reverse_r "
    "entity_kg_num_interval relation_kg_num_interval alias_of_entity_id alias_of_relation_id"
)
_FILTERS = "val_interval user_inter_num_interval item_inter_num_interval rm_dup_inter"
# Whether they are idle, their names, and why.
_Rules = Iterator[tuple[object, str, str]]


class Idle(NamedTuple):
    reason: str
    is_tolerated: bool  # even as a flag, since people loop over models and datasets with one set of flags


def idle_options(config: "RunConfig") -> dict[str, Idle]:
    strict = [*_of_data(config), *_of_training(config), *_of_evaluation(config)]
    return {
        key: Idle(reason, is_tolerated)
        for rules, is_tolerated in ((strict, False), (_tolerated(config), True))
        for applies, keys, reason in rules
        if applies
        for key in keys.split()
        if key not in config.given.read_by_own_class
    }


def _of_data(config: "RunConfig") -> _Rules:
    is_exact, kind = config["protocol"] != "recbole", config["MODEL_TYPE"]
    yield kind != ModelType.SEQUENTIAL, _OF_SEQUENCES, "the model is not sequential"
    yield kind != ModelType.KNOWLEDGE, _OF_GRAPHS, "the model reads no knowledge graph"
    yield (
        is_exact and not config["rm_dup_inter"],
        "rm_dup_inter",
        "a repeated pair could be in training and in the test, so only protocol recbole keeps it",
    )
    yield config["transform"] != "crop_itemseq", "eta", "it needs transform crop_itemseq"
    has_features = config["load_col"] is None or {"user", "item"} & set(config["load_col"])
    yield not has_features, "filter_inter_by_user_or_item", "load_col names no user or item features"
    yield config.has_given_split, _FILTERS, "a given split is not filtered"
    yield (
        is_exact,
        "save_dataset dataset_save_path save_dataloaders dataloaders_save_path",
        "each run reads the data afresh, so that no cache can go stale",
    )
    yield config.given.data_file, "download_url", "the dataset is a path"
    yield config.reads_frame and is_exact, "encoding field_separator", "the dataset is a DataFrame"
    yield config.reads_frame, "download_url", "the dataset is a DataFrame"
    reads_time = config["eval_args"]["order"] == "TO" or config.reads(config["TIME_FIELD"])
    yield not reads_time, "time_format", "no time is read"


def _of_training(config: "RunConfig") -> _Rules:
    negatives, modes = config["train_neg_sample_args"], config["eval_args"]["mode"].values()
    weighs_candidates = config["protocol"] == "recbole" and any(mode.startswith("pop") for mode in modes)
    yield (
        negatives["distribution"] != "popularity" and not weighs_candidates,
        "train_neg_sample_args.alpha",
        "it weighs only training negatives with distribution popularity",
    )
    yield not negatives["dynamic"], "train_neg_sample_args.candidate_num", "it needs dynamic negatives"
    yield "require_pow" not in config.given.read_by_model, "require_pow", "the model does not read it"
    yield config["model"] == "DMF", "embedding_size", "DMF has user_embedding_size and item_embedding_size"
    yield not config["log_wandb"], "wandb_project", "it needs log_wandb"
    if issubclass(config.model_class, PairScorer):
        yield from ((True, key, reason) for key, reason in config.model_class.idle_options(config).items())


def _of_evaluation(config: "RunConfig") -> _Rules:
    args = config["eval_args"]
    yield "RS" not in args["split"], "eval_args.group_by", "the splits LS and TS are always by user"
    yield config.has_given_split, "eval_args.split eval_args.group_by", "the split is given"
    yield config.has_given_split and not config.holds_out_validation, "eval_args.order", "the split is given"
    yield (
        config["negatives_path"] and args["mode"]["test"] != "full",
        "eval_args.mode.test",
        "the negatives are given",
    )
    yield (
        config.options["valid_metric_bigger"] != config["valid_metric_bigger"],
        "valid_metric_bigger",
        "valid_metric decides it",
    )
    yield "tailpercentage" not in map(str.lower, config["metrics"]), "tail_ratio", "it needs TailPercentage"


def _tolerated(config: "RunConfig") -> _Rules:
    is_exact, model = config["protocol"] != "recbole", config["model"]
    takes_pairs = get_dataloader(config, "train") is TrainDataLoader
    yield (
        not takes_pairs,
        "train_neg_sample_args shuffle",
        f"{model} trains on shuffled users, without negatives",
    )
    yield not config["eval_step"], "stopping_step stopping_batches", "eval_step=0 validates nothing"
    yield is_exact and takes_pairs, "worker", "batches are cut in this process"
    if config["MODEL_TYPE"] == ModelType.TRADITIONAL:
        keys = {*training_arguments, "shuffle", "enable_amp", "enable_scaler"}
        keys -= set() if config["eval_step"] else {"eval_step"}
        if not is_exact and model == "Pop":  # RecBole's counts what its batches hold
            keys -= {"train_batch_size", "train_neg_sample_args", "shuffle"}
        if is_exact and model not in ("Random", "SLIMElastic"):
            keys.add("seed")
        yield True, " ".join(sorted(keys)), f"{model} is not trained by epochs"
    yield config.given.data_file or config.reads_frame, "data_path", "it holds only datasets that go by name"
    yield config["output_dir"], "checkpoint_dir", "output_dir names the folder"
    yield not config["use_gpu"], "enable_scaler", "it needs a GPU"
    yield config.world_size == 1, "ip port", "the run has one process"
