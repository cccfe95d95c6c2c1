"""Reading YAML, and reading and writing whole files."""

import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import yaml

from plimsoll.errors import PlimsollError

MAX_YAML_DEPTH = 200
MAX_YAML_ALIAS_NODES = 1_000_000


class _Loader(yaml.CSafeLoader):
    """A bare `=` is text, as it is to kubectl."""


_Loader.add_constructor("tag:yaml.org,2002:value", lambda _, node: node.value)


@contextmanager
def reading(path: Path | str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise PlimsollError(f"cannot read {path}: {error.strerror or error}") from None


def read_bytes(path: Path) -> bytes:
    with reading(path):
        return path.read_bytes()


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Write a file, readable by its owner only, that appears whole or not at all."""
    draft = path.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def check_replaceable(path: Path, what: str, is_ours: Callable[[bytes], bool]) -> None:
    """Only an earlier file of the same kind may be replaced, so that a slip cannot cost the user a file."""
    if not path.absolute().parent.is_dir():
        raise PlimsollError(f"cannot write {path}: there is no folder {path.parent}")
    with reading(path):
        if not path.exists():
            return
        if path.is_file():
            with path.open("rb") as file:
                start = file.read(64)
            if not start or is_ours(start):
                return
    raise PlimsollError(f"{path} exists and is not {what}: choose another name")


def load_yaml(data: bytes, name: Path | str) -> list[Any]:
    """Every document that is not empty, with null fields left out as the API server would leave them."""
    try:
        _check_size(data, name)
        return [without_nulls(document) for document in yaml.load_all(data, _Loader) if document is not None]
    except yaml.MarkedYAMLError as error:
        # The error's own text may quote the file, which may be a kubeconfig.
        line = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise PlimsollError(f"{name} is not valid YAML{line}: {error.problem}") from None
    except (yaml.YAMLError, ValueError, RecursionError):
        raise PlimsollError(f"{name} is not YAML or JSON text") from None


def _check_size(data: bytes, name: Path | str) -> None:
    """The parser recurses in C and expands aliases without bound, so measure both first."""
    open_nodes: list[tuple[str | None, int]] = []
    sizes: dict[str | None, int] = {}
    nodes = aliased = 0
    for event in yaml.parse(data, _Loader):
        nodes += 1
        if isinstance(event, yaml.CollectionStartEvent):
            open_nodes.append((event.anchor, nodes))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, first = open_nodes.pop()
            sizes[anchor] = nodes - first
        elif isinstance(event, yaml.AliasEvent):
            nodes += sizes.get(event.anchor, 0)
            aliased += sizes.get(event.anchor, 0)
        if len(open_nodes) > MAX_YAML_DEPTH:
            raise PlimsollError(f"{name} is nested more than {MAX_YAML_DEPTH} deep")
        if aliased > MAX_YAML_ALIAS_NODES:
            raise PlimsollError(f"the aliases in {name} expand to more than {MAX_YAML_ALIAS_NODES:,} values")


def without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): without_nulls(item) for key, item in value.items() if item is not None}
    return [without_nulls(item) for item in value] if isinstance(value, list) else value
