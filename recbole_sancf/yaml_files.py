"""YAML within limits, since a few lines of aliases can expand to billions of values."""

from typing import Any

import yaml

MAX_DEPTH = 30
MAX_VALUES = 200_000
MAX_BYTES = 10**6
_USUAL_SLIPS = (
    "indent evenly and without tabs, close each bracket, and put text with \\ : or * in single quotes"
)


class _Bounded(yaml.composer.Composer):
    def compose_document(self) -> Any:
        self.depth = 0
        self.extents: dict[int, tuple[int, int]] = {}  # the values and levels of each node, once expanded
        return super().compose_document()

    def compose_node(self, parent: Any, index: Any) -> Any:
        is_alias = self.check_event(yaml.AliasEvent)  # type: ignore[attr-defined]
        self.depth += 1
        _limit(1, self.depth)
        node: Any = super().compose_node(parent, index)
        self.depth -= 1
        if not is_alias:
            inner = [] if isinstance(node, yaml.ScalarNode) else node.value
            inner = [n for pair in inner for n in pair] if isinstance(node, yaml.MappingNode) else inner
            counts, depths = zip((1, 0), *(self.extents[id(child)] for child in inner), strict=True)
            self.extents[id(node)] = _limit(sum(counts), 1 + max(depths))
        elif id(node) not in self.extents:
            raise yaml.YAMLError("an alias lies within what it stands for")
        return node


def _limit(count: int, depth: int) -> tuple[int, int]:
    if count > MAX_VALUES or depth > MAX_DEPTH:
        raise yaml.YAMLError(f"it exceeds {MAX_VALUES:,} values or {MAX_DEPTH} levels, with aliases expanded")
    return count, depth


class _Typed(_Bounded, yaml.SafeLoader):
    pass


class _AsText(_Bounded, yaml.BaseLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        lines: dict[str, int] = {}
        for key, _ in node.value:
            name, line = str(key.value), key.start_mark.line + 1
            if name in lines:
                raise yaml.YAMLError(
                    f"{name!r} is given twice, on lines {lines[name]} and {line}: join the two"
                )
            lines[name] = line
        own = super().construct_mapping(node, deep)
        bases = own.pop("<<", [])
        for base in bases if isinstance(bases, list) else [bases]:
            if not isinstance(base, dict):
                raise yaml.YAMLError(f"<< on line {lines['<<']} needs a dict, or a list of dicts")
            own = {key: value for key, value in base.items() if key not in own} | own
        return own


def load_written(source: str | bytes) -> Any:
    """What a user wrote, as text, lists and dicts: no code runs, and 2024-10-12 or 007 is not converted."""
    return _load(source, _AsText)


def load_stored(source: bytes) -> Any:
    """What a run wrote."""
    return _load(source, _Typed)


def _load(source: str | bytes, loader: Any) -> Any:
    if len(source) > MAX_BYTES:
        raise yaml.YAMLError(f"it exceeds {MAX_BYTES:,} characters")
    try:
        return yaml.load(source, loader)
    except yaml.reader.ReaderError as error:
        raise yaml.YAMLError("it is no plain text: save it as UTF-8") from error
    except yaml.MarkedYAMLError as error:
        marks = filter(None, [error.context_mark, error.problem_mark])
        lines = " to ".join(dict.fromkeys(str(mark.line + 1) for mark in marks))
        raise yaml.YAMLError(f"it is no YAML at line {lines}: {_USUAL_SLIPS}") from error
    except (ValueError, OverflowError) as error:  # of a date or an escape that does not exist
        raise yaml.YAMLError(f"it is no YAML: {_USUAL_SLIPS}") from error
