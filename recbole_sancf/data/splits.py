"""The train, validation and test rows of a run."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple
from urllib.error import URLError

import numpy as np
import scipy.sparse
from recbole.data.dataset import Dataset

from recbole_sancf.bridge.config import RunConfig
from recbole_sancf.errors import RunError


class Splits(NamedTuple):
    train: Dataset
    valid: Dataset
    test: Dataset

    def ids(self) -> dict[str, list[str]]:
        """The user's own ids, in the order of the model's rows. Row 0 is padding."""
        fields = {"users": self.train.uid_field, "items": self.train.iid_field}
        return {name: self.train.field2id_token[field].tolist() for name, field in fields.items()}

    def counts(self) -> dict[str, int]:
        sizes = {name: len(part) for name, part in self._asdict().items()}
        return {"users": self.train.user_num - 1, "items": self.train.item_num - 1, **sizes}

    def fingerprint(self) -> str:
        """A hash of which pairs lie in which part."""
        digest = hashlib.sha256(json.dumps(self.ids()).encode())
        for matrix in map(pair_matrix, self):
            for array in (matrix.indptr, matrix.indices):
                digest.update(array.astype("<i8").tobytes())
        return digest.hexdigest()


def pair_matrix(part: Dataset) -> scipy.sparse.csr_array:
    """A users x items matrix that is True at each pair of the part."""
    pairs = tuple(part.inter_feat[field].numpy() for field in (part.uid_field, part.iid_field))
    return scipy.sparse.csr_array((np.ones(len(part), bool), pairs), shape=(part.user_num, part.item_num))


@contextmanager
def explaining_data_errors(config: RunConfig) -> Iterator[None]:
    """RecBole reports bad data with plain exceptions that seldom name the dataset."""
    file = config.inter_file
    try:
        yield
    except RunError:
        raise
    except URLError as error:
        raise RunError(
            f"cannot download {config['dataset']} ({error.reason}): put its file at {file}"
        ) from error
    except (ValueError, KeyError, NotImplementedError) as error:
        if not file.exists() and not config["benchmark_filename"]:
            raise RunError(
                f"dataset {config['dataset']!r} not found: there is no {file} (see --data_path)"
            ) from error
        raise RunError(f"cannot use {file}: {type(error).__name__}: {error}") from error
