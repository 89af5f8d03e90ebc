import math

import pytest
import yaml
from pydantic import ValidationError

import recbole_sancf
from recbole_sancf import MODELS
from recbole_sancf.options import schema
from recbole_sancf.options.properties import model_defaults
from recbole_sancf.runs.configure import configure
from tests.helpers import trainer_for


def test_options_are_frozen_and_each_field_has_a_kind():
    options = configure({})
    with pytest.raises(ValidationError, match="frozen"):
        options.epochs = 1
    options.values()["eval_args"]["order"] = "RO"
    assert options.eval_args["order"] == "TO"
    kinds = (schema.DataOptions, schema.EvaluationOptions, schema.TrainingOptions, schema.MachineOptions)
    assert set(schema.Options.model_fields) - schema.keys_of(*kinds) == {"model_class", "provenance"}


@pytest.mark.parametrize("model", MODELS)
def test_a_model_declares_the_options_of_its_property_file_and_no_default(model):
    fields = model.options_class().model_fields
    assert fields.keys() - schema.Options.model_fields.keys() == model_defaults(model).keys() - {
        "weight_decay",
        *schema.Options.model_fields,
    }
    assert all(field.is_required() for field in fields.values())


def test_a_run_keeps_its_inputs_and_reports_the_values_that_trained_it(train, tastes):
    run, trainer = train("BPR", preset="tuned"), trainer_for({"model": "BPR", "preset": "tuned", **tastes})
    derived = {"weight_decay": 0.98 / 1600, "stopping_step": math.ceil(300 / (2 * 2))}
    assert derived == {key: getattr(trainer, key) for key in derived}
    assert derived.items() <= run.result["config"].items()
    assert derived.items() <= recbole_sancf.load(run.path).config.items()
    assert yaml.safe_load((run.path / "config.yaml").read_text())["weight_decay"] == 0
    for mapping in (run.config, run.config["eval_args"]):
        with pytest.raises(TypeError):
            mapping["order"] = "RO"
