"""RecBole's `Config`, made from our options for the parts of RecBole that need one."""

from copy import copy
from pathlib import Path
from typing import Any

from recbole.config import Config

from recbole_sancf.errors import RunError
from recbole_sancf.options.schema import Options, Values

# By words of RecBole's own complaint. The schema rules out its others.
_CONFLICTS = {
    "loss_type is CE": "{model} with loss_type=CE draws no negatives: add --train_neg_sample_args=None",
    "'input_type'": "{model} needs the class attribute input_type, such as InputType.PAIRWISE",
    "at the same time": "metrics mixes those that rank with those of values, such as AUC: choose one kind",
    "value-based": "metrics of values, such as AUC, need --protocol=recbole --eval_args.mode=labeled",
    "`repeatable`": "{model} is sequential, so it needs --repeatable=True",
}


def to_config(options: Options) -> Config:
    """Skips the constructor, which reads `sys.argv`, calls `eval` and writes to the environment."""
    model: Any = options.model_class
    config = object.__new__(Config)
    config.model, config.model_class, config.dataset = model.__name__, model, options.dataset_name
    config.external_config_dict = options.values()
    derived = {"MODEL_TYPE": model.type, "single_spec": True, "local_rank": 0, "device": options.device}
    switches = {"use_gpu": options.device.type == "cuda", "enable_amp": bool(options.get("enable_amp"))}
    config.final_config_dict = options.values() | derived | switches
    config._init_parameters_category()
    try:
        config._set_default_parameters()
        config._set_train_neg_sample_args()
        for phase in ("valid", "test"):
            config._set_eval_neg_sample_args(phase)
    except (ValueError, NotImplementedError, RuntimeError) as error:
        for words, conflict in _CONFLICTS.items():
            if words in str(error):
                raise RunError(conflict.format(model=model.__name__)) from error
        raise
    # RecBole takes the ml-100k in its package, whatever data_path holds.
    own = Path(options.data_path, "ml-100k")
    if config.dataset == own.name and any(any(f.glob("ml-100k*.inter*")) for f in (own, own.parent)):
        config["data_path"] = str(own)
    return config


def overlaid(config: Config, values: Values) -> Config:
    """A copy with these values. The caller's config is never written to."""
    result = copy(config)
    result.final_config_dict = copy(config.final_config_dict)
    result.final_config_dict.update(values)
    return result


def recording(config: Config, reads: set[str]) -> Config:
    """A copy that adds each key that is looked up to `reads`, as do the copies of it."""

    class Recorder(dict[str, Any]):
        def get(self, key: str, default: Any = None) -> Any:
            reads.add(key)
            return super().get(key, default)

        def __getitem__(self, key: str) -> Any:
            reads.add(key)
            return super().__getitem__(key)

    result = copy(config)
    result.final_config_dict = Recorder(config.final_config_dict)
    return result
