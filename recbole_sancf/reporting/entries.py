"""The place of a run in a table."""

from dataclasses import dataclass, field
from pathlib import Path

from recbole_sancf.bridge.values import Options
from recbole_sancf.folder import RunFolder


def label(series: str, varied: Options) -> str:
    settings = ", ".join(f"{key}={value}" for key, value in varied.items())
    return " ".join((f"{series} ({settings})" if varied else series).split())


def rounded(options: Options) -> str:
    return ", ".join(f"{key}={f'{v:.3g}' if isinstance(v, float) else v}" for key, v in options.items())


@dataclass
class Entry:
    series: str  # the model's name, which rows that differ in `varied` share
    varied: Options
    dataset: str
    seed: int
    folder: Path | None  # None until its search has succeeded
    error: str | None = None
    trials: int | None = None  # None in a study without searches
    tuned: Options = field(default_factory=dict)

    @property
    def name(self) -> str:
        return label(self.series, self.varied)

    @property
    def title(self) -> str:
        return f"{self.name} on {self.dataset}, seed {self.seed}"

    def folder_from(self, study: Path) -> str | None:
        if self.folder and self.folder.is_relative_to(study):
            return self.folder.relative_to(study).as_posix()
        return str(self.folder) if self.folder else None

    @property
    def is_finished(self) -> bool:
        return self.folder is not None and RunFolder(self.folder).result_file.exists()
