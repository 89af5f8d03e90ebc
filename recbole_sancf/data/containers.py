"""A path may lead into an archive or a workbook, as `data.zip/ratings.csv` and `book.xlsx/Sales` do."""

from pathlib import Path
from tempfile import mkdtemp

from recbole_sancf.data.archives import base_name, choice, extract, is_archive, is_zip, listing
from recbole_sancf.data.files import File, ParquetFolder
from recbole_sancf.data.workbook import is_workbook
from recbole_sancf.errors import RunError


def on_disk(path: Path) -> Path | None:
    """The file that is the path, or holds it."""
    return next((place for place in (path, *path.parents) if place.is_file()), None)


def is_packed(path: Path) -> bool:
    return is_archive(path) and not (is_zip(path) and is_workbook(path))


def file_at(path: Path, scratch: Path, encoding: str | None) -> tuple[File, list[Path]]:
    """With the user's own files that it comes from. A member of an archive is unpacked into `scratch`."""
    if path.is_dir() and (parts := ParquetFolder(path, str(path), encoding)).paths:
        return parts, parts.paths
    outer = on_disk(path)
    if not outer or not (outer == path or is_archive(outer)):
        raise RunError(f"there is no file {path}")
    inner = "/".join(path.parts[len(outer.parts) :])
    if not is_packed(outer):
        return File(outer, str(path), encoding, sheet=inner), [outer]
    scratch.mkdir(exist_ok=True)
    book, suffix, sheet = inner.partition(".xlsx/")
    member = _chosen(outer, book + suffix[:-1])
    target = Path(mkdtemp(dir=scratch), f"member{''.join(Path(base_name(member)).suffixes)[-20:]}")
    extract(outer, {member: target}, path)
    return File(target, str(path), encoding, sheet=sheet), [outer]


def _chosen(archive: Path, wanted: str) -> str:
    """Its folders may be left out, as long as one file fits."""
    paths = {name: "/" + name.replace("\\", "/").removeprefix("./") for name in listing(archive, archive)}
    fitting = [name for name, path in paths.items() if not wanted or path.endswith(f"/{wanted}")]
    fitting = [name for name in fitting if paths[name] == f"/{wanted}"] or fitting
    if len(fitting) == 1:
        return fitting[0]
    names = [paths[name][1:] for name in fitting or paths]
    problem = "several files" if fitting else f"no {wanted or 'file'}"
    raise RunError(f"{archive} holds {problem}{choice(archive, names)}")
