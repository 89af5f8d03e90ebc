"""Options that a run knows, but that change nothing under its other options."""

from recbole.config import Config
from recbole.utils import ModelType
from recbole.utils.argument_list import training_arguments

from recbole_sancf.models.base import Recommender
from recbole_sancf.options.schema import FRAME, Options
from recbole_sancf.protocols import protocol_of
from recbole_sancf.protocols.base import Rules
from recbole_sancf.training.batches import trains_on_pairs

_OF_EPOCHS = {*training_arguments, "shuffle", "enable_amp", "enable_scaler"}
# People loop over models and datasets with one set of flags, so these are accepted even where they are idle.
GENERAL_OPTIONS = {*_OF_EPOCHS, "seed", "stopping_batches", "worker"}
GENERAL_OPTIONS |= {"data_path", "checkpoint_dir", "ip", "port"}
_OF_SEQUENCES = "ITEM_LIST_LENGTH_FIELD LIST_SUFFIX MAX_ITEM_LIST_LENGTH POSITION_FIELD"
_OF_GRAPHS = (
    "HEAD_ENTITY_ID_FIELD TAIL_ENTITY_ID_FIELD RELATION_ID_FIELD ENTITY_ID_FIELD kg_reverse_r "
    "entity_kg_num_interval relation_kg_num_interval alias_of_entity_id alias_of_relation_id"
)


def idle_options(options: Options, config: Config) -> dict[str, str]:
    """Each with the reason."""
    protocol = protocol_of(options)
    rules = [*_of_data(options, config), *_of_training(options, config), *protocol.idle_options(config)]
    idle = {key: reason for applies, keys, reason in rules if applies for key in keys.split()}
    model = protocol.model_class(options.model_class)
    if not issubclass(model, Recommender):
        return idle
    own = model.parse_options(config)
    return {key: reason for key, reason in idle.items() if key not in dict(own)} | own.idle()


def _of_data(options: Options, config: Config) -> Rules:
    kind, args, is_presplit = config["MODEL_TYPE"], options.eval_args, options.is_presplit
    yield kind != ModelType.SEQUENTIAL, _OF_SEQUENCES, "the model is not sequential"
    yield kind != ModelType.KNOWLEDGE, _OF_GRAPHS, "the model reads no knowledge graph"
    has_features = options.load_col is None or {"user", "item"} & set(options.load_col)
    yield not has_features, "filter_inter_by_user_or_item", "load_col names no user or item features"
    yield options.data_file or options.dataset == FRAME, "download_url data_path", "the dataset has no name"
    filtered_on = [*(options.val_interval or {}), *(options.threshold or {})]
    time = options.TIME_FIELD
    reads_time = args["order"] == "TO" or options.loads(time) or time in filtered_on
    yield not reads_time, "time_format drop_rows_without_time", "no time is read"
    yield options.layout, "columns field_separator escaped_quotes", "each line holds a user and their items"
    yield "RS" not in args["split"], "eval_args.group_by", "the splits LS and TS are always by user"
    filters = "val_interval user_inter_num_interval item_inter_num_interval rm_dup_inter"
    yield is_presplit, f"eval_args.split eval_args.group_by {filters}", "the split is given"
    yield is_presplit and not options.holds_out_validation, "eval_args.order", "the split is given"
    has_negatives = options.negatives_path and args["mode"]["test"] != "full"
    yield has_negatives, "eval_args.mode.test", "the negatives are given"
    is_overruled = options.get("valid_metric_bigger") != options.maximizes
    yield is_overruled, "valid_metric_bigger", "valid_metric decides it"
    yield "tailpercentage" not in map(str.lower, options.metrics), "tail_ratio", "it needs TailPercentage"


def _of_training(options: Options, config: Config) -> Rules:
    model = config["model"]
    is_dynamic = config["train_neg_sample_args"]["dynamic"]
    yield not is_dynamic, "train_neg_sample_args.candidate_num", "it needs dynamic negatives"
    yield options.transform != "crop_itemseq", "eta", "it needs transform crop_itemseq"
    yield model not in ("LightGCN", "SimpleX"), "require_pow", "only LightGCN and SimpleX read it"
    yield model == "DMF", "embedding_size", "DMF has user_embedding_size and item_embedding_size"
    yield not config["log_wandb"], "wandb_project", "it needs log_wandb"
    yield not config["use_gpu"], "enable_scaler", "it needs a GPU"
    yield options.n_processes == 1, "ip port", "the run has one process"
    yield options.output_dir, "checkpoint_dir", "output_dir names the folder"
    yield not options.eval_step, "stopping_step stopping_batches", "eval_step=0 validates nothing"
    yield not trains_on_pairs(config), "train_neg_sample_args shuffle", f"{model} trains on shuffled users"
    # RecBole's own Pop counts what its batches hold.
    in_use = {"train_batch_size", "train_neg_sample_args", "shuffle"} if model == "Pop" else set()
    keys = " ".join(_OF_EPOCHS - in_use - (set() if options.eval_step else {"eval_step"}))
    yield options.is_fitted, keys, f"{model} is not trained by epochs"
