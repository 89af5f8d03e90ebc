"""The two ways to run a model: with our corrections (`paper` and `full`), or as stock RecBole does."""

from recbole_sancf.options.schema import Options
from recbole_sancf.protocols.base import Protocol
from recbole_sancf.protocols.corrected import Corrected
from recbole_sancf.protocols.stock import Stock

PROTOCOLS: dict[str, type[Protocol]] = {"paper": Corrected, "full": Corrected, "recbole": Stock}


def protocol_of(options: Options) -> Protocol:
    return PROTOCOLS[options.protocol](options)
