"""The options of a run. The class that declares a field says what it concerns."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any, Literal, Self

import torch
from pydantic import ConfigDict, Field
from recbole.evaluator import smaller_metrics
from recbole.utils import ModelType

from recbole_sancf.files import as_path
from recbole_sancf.options import types as t

Values = dict[str, Any]  # options as plain data, before they are checked or after they are stored
FRAME = "DataFrame"  # the name of a dataset that is given as one
_NAMES_A_FILE = (
    r"(?i)[/\\]|\.(csv|tsv|txt|dat|inter|jsonl?|ndjson|parquet|gz|bz2|xz|zst|tar|tgz|zip|xlsx?|rating)$"
)


class MachineOptions(t.Frozen):
    """Where and how visibly a run works. Only rounding and draws depend on these, so a resume may differ."""

    use_gpu: t.Switch
    gpu_id: Annotated[str, t.matching(r"-1|\d+(, ?\d+)*", "a GPU number such as 0")] | None
    backend: Literal["auto", "cuda", "reference"]
    show_progress: t.Switch
    state: Annotated[str, t.one_of("debug", "info", "warning", "error", "critical")] | None
    data_path: str
    download_url: (
        Annotated[str, t.matching(r"https?://\S+", "an address that starts with http or https")] | None
    )
    checkpoint_dir: str
    output_dir: str | None = Field(exclude=True)
    accept_terms: t.Switch = Field(exclude=True)
    nproc: Annotated[int, t.whole(1, 1024)]
    world_size: Annotated[int, t.whole(-1, 65_536)]
    group_offset: t.Whole
    ip: str
    port: Annotated[int, t.whole(1, 65535)]


class DataFiles(t.Frozen):
    """A study goes by their contents, not by their names."""

    dataset: Annotated[str, t.expecting("a name, a file, a DataFrame or a sparse matrix")]
    valid_path: str | None
    test_path: str | None
    negatives_path: str | None


class SplitOptions(t.Frozen):
    """They concern both the data and the evaluation."""

    protocol: Literal["paper", "full", "recbole"]
    eval_args: t.EvalArgs
    eval_seed: t.Seed = 0  # the protocol recbole has none


class DataOptions(DataFiles, SplitOptions):
    """RecBole's other dataset options, those of its `sample.yaml`, count as data options too."""

    columns: list[str] | None
    layout: Literal["user_lines"] | None
    encoding: t.Encoding | None
    escaped_quotes: t.Switch
    drop_rows_without_time: t.Switch
    field_separator: Annotated[str, t.matching(r'[^\r\n"]+', "what stands between two cells")]
    seq_separator: str
    time_format: str | None
    time_ties: Literal["random", "file"] | None = None
    USER_ID_FIELD: str
    ITEM_ID_FIELD: str
    TIME_FIELD: str | None
    RATING_FIELD: str | None
    LABEL_FIELD: str | None
    load_col: dict[str, t.Columns] | None
    unload_col: dict[str, list[str]] | None
    unused_col: dict[str, list[str]] | None
    numerical_features: list[str]
    normalize_field: list[str] | None
    alias_of_user_id: list[str] | None
    alias_of_item_id: list[str] | None
    alias_of_entity_id: list[str] | None
    alias_of_relation_id: list[str] | None
    additional_feat_suffix: list[str] | Literal["ent"] | None  # as one of RecBole's property files has it
    seq_len: dict[str, t.Count] | None
    threshold: t.Threshold | None
    val_interval: dict[str, t.Filter] | None
    rm_dup_inter: Literal["first", "last"] | None
    user_inter_num_interval: t.Intervals | None
    item_inter_num_interval: t.Intervals | None
    benchmark_filename: Annotated[list[str], Field(min_length=2, max_length=3)] | None


class EvaluationOptions(SplitOptions):
    """A finished run can be tested again with other values, as long as its split stays."""

    metrics: Annotated[list[str], Field(min_length=1)]
    topk: Annotated[list[Annotated[int, t.whole(1, 100_000)]], Field(min_length=1)]
    valid_metric: Annotated[str, t.matching(r"[A-Za-z]+(@[1-9]\d*)?", "a metric such as NDCG@10")]
    metric_decimal_place: t.Places
    tail_ratio: t.NotNegative | None
    eval_batch_size: t.Count
    fixed_negatives: t.Switch = False  # only the protocol recbole has a choice


class WeightFiles(t.Frozen):
    """Pretrained weights and lists, for the models that take them. A study goes by their contents."""

    lists_path: str | None = None
    pretrain_path: str | None = None
    pre_model_path: str | None = None
    mf_pretrain_path: str | None = None
    mlp_pretrain_path: str | None = None


class TrainingOptions(WeightFiles):
    model: Annotated[str, t.expecting("a name or a class")]
    seed: t.Seed
    reproducibility: t.Switch
    epochs: t.Count
    refit: Literal["valid", "all"] | None
    eval_step: t.Whole
    stopping_step: t.Whole
    train_batch_size: t.Count
    train_neg_sample_args: t.Negatives | None
    learner: Annotated[str, t.one_of("adam", "adamw", "sparse_adam", "sgd", "adagrad", "rmsprop")]
    learning_rate: t.Positive
    clip_grad_norm: t.Clipping | None
    loss_decimal_place: t.Places
    worker: Annotated[int, t.whole(0, 256)]
    transform: (
        Literal["mask_itemseq", "inverse_itemseq", "crop_itemseq", "reorder_itemseq", "user_defined"] | None
    )


class ModelOptions(t.Frozen):
    """Each of our models declares its own options in a subclass."""

    def implied(self) -> Values:
        """Other defaults for training that follow from these options."""
        return {}

    def idle(self) -> dict[str, str]:
        """The options that change nothing under the others, each with the reason."""
        return {}


class Options(MachineOptions, DataOptions, EvaluationOptions, TrainingOptions):
    """All options of one run. The model's own, and those that only RecBole reads, are its extra fields."""

    model_config = ConfigDict(extra="allow")

    model_class: type = Field(exclude=True)
    provenance: Any = Field(None, exclude=True, repr=False)  # a `resolve.Origin`

    def values(self) -> Values:
        """As `config.yaml` holds them."""
        unstored = {name for name, field in type(self).model_fields.items() if field.exclude}
        return deepcopy({key: value for key, value in self if key in self.model_fields_set - unstored})

    def get(self, key: str) -> Any:
        return getattr(self, key, None)

    def replace(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)

    @contextmanager
    def in_scratch(self) -> Iterator[Self]:
        """For work that is to leave no files and no log."""
        with TemporaryDirectory() as scratch:
            yield self.replace(checkpoint_dir=scratch, log_wandb=False)

    @property
    def is_fitted(self) -> bool:
        """Whether the model is fitted once, and not trained by epochs."""
        return getattr(self.model_class, "type", None) == ModelType.TRADITIONAL

    @property
    def data_file(self) -> Path | None:
        """As the user wrote it. None for a dataset that goes by its name."""
        written = self.provenance.sources.first("dataset")
        return as_path("dataset", written) if names_a_file(self.dataset) else None

    @property
    def dataset_name(self) -> str:
        return Path(self.dataset).name

    @property
    def is_presplit(self) -> bool:
        return bool(self.benchmark_filename or self.test_path)

    @property
    def holds_out_validation(self) -> bool:
        """Whether a split that comes as files lacks the validation rows that the run needs."""
        has_own = self.valid_path or len(self.benchmark_filename or []) == 3
        return self.is_presplit and not has_own and self.eval_step > 0

    @property
    def splits_by_time(self) -> bool:
        return self.eval_args["order"] == "TO" and not self.is_presplit

    @property
    def splits_globally(self) -> bool:
        return "RS" in self.eval_args["split"] and self.eval_args["group_by"] != "user"

    @property
    def samples_test(self) -> bool:
        return self.eval_args["mode"]["test"] not in ("full", "labeled")

    def loads(self, field: str | None) -> bool:
        columns = (self.load_col or {}).get("inter", "*")
        return columns == "*" or field in columns

    @property
    def maximizes(self) -> bool:
        """Whether a higher `valid_metric` is better."""
        return self.valid_metric.partition("@")[0].lower() not in smaller_metrics

    @property
    def gpus(self) -> list[str]:
        """Those asked for. The numbers count the GPUs that CUDA_VISIBLE_DEVICES leaves visible."""
        is_wanted = self.use_gpu and self.gpu_id != "-1"
        return self.gpu_id.replace(" ", "").split(",") if is_wanted and self.gpu_id else []

    @property
    def device(self) -> torch.device:
        return torch.device(f"cuda:{self.gpus[0]}" if self.gpus and torch.cuda.is_available() else "cpu")

    @property
    def n_processes(self) -> int:
        return self.world_size if self.world_size > 0 else self.nproc

    @property
    def shows_progress(self) -> bool:
        return bool(self.show_progress) and sys.stderr.isatty()


def names_a_file(dataset: str) -> bool:
    return bool(re.search(_NAMES_A_FILE, dataset))


def keys_of(*kinds: type[t.Frozen]) -> set[str]:
    return {key for kind in kinds for key in kind.model_fields}
