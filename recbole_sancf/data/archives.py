"""Unpacks a zip of atomic files."""

import shutil
import zlib
from collections.abc import Collection
from pathlib import Path
from zipfile import BadZipFile, ZipFile, ZipInfo

from recbole_sancf.errors import RunError
from recbole_sancf.files import check_unpacked_size, replacing
from recbole_sancf.tables.members import files_of


def is_zip(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"PK\x03\x04"


def unpack(archive: Path, label: object, target: Path, kinds: Collection[str] | None = None) -> None:
    """Writes the dataset's files as `target.inter` and so on. No path inside the archive is followed."""
    try:
        with ZipFile(archive) as zipped:
            members = _by_suffix(files_of(zipped), label, [target.name, archive.stem])
            check_unpacked_size(label, sum(member.file_size for member in members.values()))
            for suffix, member in members.items():
                if kinds is None or suffix.rpartition(".")[2] in ("inter", *kinds):
                    with zipped.open(member) as packed, replacing(Path(f"{target}.{suffix}")) as file:
                        shutil.copyfileobj(packed, file)
    except (BadZipFile, EOFError, zlib.error, RuntimeError) as error:
        raise RunError(f"{label} is damaged, or no zip that Python reads ({error})") from error


def _by_suffix(
    files: list[tuple[str, ZipInfo]], label: object, likely_stems: list[str]
) -> dict[str, ZipInfo]:
    if len(files) == 1:
        return {"inter": files[0][1]}
    inters = [name for name, _ in files if name.endswith(".inter")]
    stems = {name.partition(".")[0] for name in inters}
    stems = stems.intersection(likely_stems) or stems
    if len(stems) != 1 or len(set(inters)) < len(inters):
        advice = (
            "save it as CSV" if "workbook.xml" in dict(files) else "unpack it, and give one file as --dataset"
        )
        raise RunError(f"{label} holds {'several .inter files' if stems else 'several files'}: {advice}")
    prefix = f"{stems.pop()}."
    return {name.removeprefix(prefix): member for name, member in files if name.startswith(prefix)}
