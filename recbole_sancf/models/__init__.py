"""Our models. Each has a file here, and a property file of its name in `properties/model`."""

import pkgutil
from importlib import import_module

from recbole_sancf.models.base import Recommender
from recbole_sancf.options.properties import shipped

MODELS: list[type[Recommender]] = [
    model
    for module in pkgutil.iter_modules(__path__, f"{__name__}.")
    if not module.name.endswith((".base", ".recbole_fixes"))
    for name, model in vars(import_module(module.name)).items()
    if name in shipped("model") and model.__module__ == module.name
]
