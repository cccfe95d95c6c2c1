"""A cluster's objects from manifests, or from what `kubectl get -o yaml|json` wrote."""

import codecs
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from plimsoll.archive import MAGIC
from plimsoll.collect.objects import KINDS, assemble, decode_object, is_built_in, may_own_pods
from plimsoll.documents import load_yaml, read_bytes
from plimsoll.errors import PlimsollError
from plimsoll.model.objects import Cluster, Controller, Node, Object, Pod
from plimsoll.model.owners import Ref, ref_of
from plimsoll.model.units import abridged

_SUFFIXES = (".yaml", ".yml", ".json")
_KINDS_IN_LOWER_CASE = {kind.lower(): kind for kind in (*KINDS, "List")}
_BETWEEN_JSON_DOCUMENTS = re.compile(rb"\}\r?\n\s*\{")


class _Head(msgspec.Struct, rename="camel"):
    class Metadata(msgspec.Struct, rename="camel"):
        name: str | None = None
        generate_name: str | None = None

    api_version: str = ""
    kind: str = ""
    metadata: Metadata | None = None
    items: list[msgspec.Raw] | None = None


def load_files(paths: Sequence[Path]) -> list[tuple[str, bytes]]:
    """Each file's name and content. A folder stands for the manifests in it, and `-` for standard input."""
    files = []
    for path in paths:
        if str(path) == "-":
            files.append(("standard input", sys.stdin.buffer.read()))
        else:
            files += [
                (str(file), read_bytes(file)) for file in (_manifests_in(path) if path.is_dir() else [path])
            ]
    return files


def _manifests_in(folder: Path) -> list[Path]:
    found = [
        file
        for file in sorted(folder.rglob("*"))
        if file.suffix.lower() in _SUFFIXES
        and file.is_file()
        and not any(part.startswith(".") for part in file.relative_to(folder).parts)
    ]
    if not found:
        raise PlimsollError(f"{folder} holds no {', '.join(_SUFFIXES)} files")
    return found


def parse_cluster(files: list[tuple[str, bytes]], default_namespace: str) -> tuple[Cluster, list[str]]:
    objects: list[Object] = []
    custom: list[Controller] = []
    warnings = []
    seen: dict[Ref, tuple[str, Object]] = {}
    replaced = []
    for name, data in files:
        items = list(_items(name, data))
        if not items:
            warnings.append(f"{name} holds no Kubernetes objects")
        for head, raw in items:
            if is_built_in(head.api_version, head.kind):
                objects.append(item := _decode(name, head, raw, default_namespace))
                ref = Ref(item.metadata.namespace, head.kind, item.metadata.name)
                if ref in seen and seen[ref][1] != item:
                    replaced.append(f"{head.kind} {ref} ({name} over {seen[ref][0]})")
                seen[ref] = name, item
            elif may_own_pods(head.api_version, head.kind) and head.metadata and head.metadata.name:
                owner = _decode(name, head, raw, default_namespace)
                custom += [owner] if isinstance(owner, Controller) else []
    if len(warnings) == len(files):
        hint = ": for a usage file, give --usage" if files[0][0].lower().endswith(".csv") else ""
        raise PlimsollError(warnings[0] + hint)
    if replaced:
        warnings.append(f"objects are given twice and differ, so the last stands: {abridged(replaced)}")
    return assemble([*objects, *_relevant(custom, objects)]), warnings


def _items(name: str, data: bytes) -> Iterator[tuple[_Head, msgspec.Raw]]:
    for document in _documents(name, data):
        head = _head(name, document)
        if head.items is None or not head.kind.endswith("List"):
            if head.items is not None and not head.kind:
                raise PlimsollError(f"{name} ends before its list does: the file is truncated")
            if head.api_version and not head.kind:
                raise PlimsollError(f"{name} has an object without a kind: is the file truncated?")
            if head.kind:
                yield head, document
            continue
        for raw in head.items:
            item = _head(name, raw)
            # The API's own lists, such as PodList, do not repeat the kind on each item.
            item.kind = item.kind or head.kind.removesuffix("List")
            item.api_version = item.api_version or head.api_version
            yield item, raw


def _documents(name: str, data: bytes) -> list[msgspec.Raw]:
    if data.startswith(MAGIC):
        raise PlimsollError(
            f"{name} is a snapshot or another zip file, which cannot be combined with other files"
        )
    data = data.removeprefix(codecs.BOM_UTF8)
    opening = data[:4096].lstrip()[:1]
    if opening not in (b"{", b"["):
        try:
            documents = load_yaml(data, name)
        except PlimsollError as error:
            hint = "; if it is a chart's template, give the output of helm template" if b"{{" in data else ""
            raise PlimsollError(f"{error}{hint}") from None
        return [msgspec.Raw(msgspec.json.encode(each)) for each in documents if isinstance(each, dict)]
    try:
        # `kubectl get -o json >> file` leaves several documents in one file.
        array = data if opening == b"[" else b"[%b]" % _BETWEEN_JSON_DOCUMENTS.sub(b"},{", data)
        return msgspec.json.decode(array, type=list[msgspec.Raw])
    except RecursionError:
        raise PlimsollError(f"{name} is nested too deeply") from None
    except msgspec.DecodeError as error:
        raise PlimsollError(f"{name} is truncated, or is not valid JSON ({error})") from None


def _head(name: str, raw: msgspec.Raw) -> _Head:
    try:
        head = msgspec.json.decode(raw, type=_Head)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise PlimsollError(f"{name} holds something that is not a Kubernetes object: {error}") from None
    head.kind = _KINDS_IN_LOWER_CASE.get(head.kind.lower(), head.kind)
    return head


def _decode(file: str, head: _Head, raw: msgspec.Raw, default_namespace: str) -> Object:
    name = head.metadata and (head.metadata.name or (head.metadata.generate_name or "").rstrip("-"))
    if not name:
        raise PlimsollError(f"{file} has a {head.kind} without a name: is the file truncated?")
    try:
        item = decode_object(head.api_version, head.kind, raw)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise PlimsollError(f"{file}: {head.kind} {name}: {error}") from None
    lacks_template = (
        isinstance(item, Controller) and is_built_in(head.api_version, head.kind) and not item.template
    )
    if lacks_template or (isinstance(item, Pod) and not item.spec.containers):
        raise PlimsollError(
            f"{file}: {head.kind} {name} has no containers: is it truncated, or a patch for kustomize build?"
        )
    namespace = "" if isinstance(item, Node) else item.metadata.namespace or default_namespace
    return replace(item, metadata=replace(item.metadata, name=name, namespace=namespace))


def _relevant(custom: list[Controller], objects: list[Object]) -> list[Controller]:
    """Those that have a pod template or own something that we read. The rest stay out of snapshots."""
    unused = {ref_of(owner): owner for owner in custom if owner.template is None}
    kept = [owner for owner in custom if owner.template]
    waiting = [*objects, *kept]
    while waiting:
        metadata = waiting.pop().metadata
        reference = metadata.controller
        if reference and (owner := unused.pop(Ref(metadata.namespace, reference.kind, reference.name), None)):
            kept.append(owner)
            waiting.append(owner)
    return kept
