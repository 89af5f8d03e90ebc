"""Reads, filters and splits each dataset once, for all the runs that share it."""

import logging
from dataclasses import dataclass
from pathlib import Path

from recbole_sancf.bridge.config import RunConfig
from recbole_sancf.data.loading import read_data
from recbole_sancf.folder import save_tensors
from recbole_sancf.reporting.footing import data_options
from recbole_sancf.runs.results import describe_protocol
from recbole_sancf.runs.training import log_data
from recbole_sancf.study.naming import short_hash
from recbole_sancf.study.rows import Row

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Prepared:
    file: Path | None  # None for sequences and knowledge graphs, which each run prepares itself
    digest: str
    fingerprint: str
    counts: dict[str, int]


class Preparer:
    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch
        self.ready: dict[str, Prepared] = {}
        self.described: set[str] = set()

    def data(self, row: Row, config: RunConfig) -> Prepared:
        # A given split holds rows out only if they are validated on.
        decisive = [row.dataset, data_options(config.options), config["eval_step"] > 0]
        if config["protocol"] == "recbole":
            decisive += [config["seed"], config["MODEL_TYPE"]]
        key = short_hash(decisive)
        if key not in self.ready:
            self.ready[key] = self._prepare(row, config, key)
        return self.ready[key]

    def _prepare(self, row: Row, config: RunConfig, key: str) -> Prepared:
        is_news = row.dataset not in self.described
        self.described.add(row.dataset)
        if is_news:
            logger.info(f"protocol  {describe_protocol(config)}")
        data = read_data(config, row.frame)
        if is_news:
            log_data(config, data)
        record = data.record()
        digest = record["fingerprint"]
        file = self.scratch / f"{short_hash(key, digest)}.pth" if record["packed"] else None
        if file:
            save_tensors(file, record)
        return Prepared(file, digest, data.splits.fingerprint(), data.splits.counts())
