"""The file format of saved results, which docs/file-format.md specifies."""

import importlib
import json
import os
import uuid
import zipfile
import zlib
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

VERSION = 1

_CLASSES: dict[str, type] = {}


def register(cls: type) -> None:
    """Only registered classes are ever built from a file."""
    _CLASSES[cls.__name__] = cls


def save(result: Any, path: str | os.PathLike[str]) -> None:
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to {os.fspath(path)}: its folder does not exist.")
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("xb") as file:
            if target.exists():
                partial.chmod(target.stat().st_mode)
            np.savez(file, format="fastica_jit", version=VERSION, **_flatten(result, ""))
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def load(path: str | os.PathLike[str]) -> Any:
    with open(path, "rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                entries = dict(archive)
            if "format" not in entries or str(entries["format"]) != "fastica_jit":
                raise ValueError("it does not hold a saved result")
            if (version := int(entries["version"])) <= VERSION:
                return _build(entries, "")
        except (
            zipfile.BadZipFile,
            zlib.error,
            EOFError,
            OSError,
            RuntimeError,
            KeyError,
            TypeError,
            ValueError,
        ) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else error
            raise ValueError(
                f"{os.fspath(path)} is damaged, or is not a fastica_jit file: {cause}."
            ) from error
    raise ValueError(
        f"{os.fspath(path)} has format version {version}, newer than the {VERSION} that this release reads. "
        "Upgrade fastica_jit."
    )


def _flatten(record: Any, prefix: str) -> dict[str, Any]:
    entries: dict[str, Any] = {f"{prefix}class": type(record).__name__}
    for field in fields(record):
        key, value = prefix + field.name, getattr(record, field.name)
        if is_dataclass(value):
            entries |= _flatten(value, f"{key}.")
        elif field.name == "columns":
            entries[key] = json.dumps(
                value, default=lambda label: label.item() if isinstance(label, np.number) else str(label)
            )
        else:
            entries[key] = value
    return entries


def _build(entries: dict[str, Any], prefix: str) -> Any:
    name = str(entries[f"{prefix}class"])
    if name not in _CLASSES:
        importlib.import_module(f"{__package__}.methods")
    values = {}
    for field in fields(_CLASSES[name]):
        key = prefix + field.name
        if f"{key}.class" in entries:
            values[field.name] = _build(entries, f"{key}.")
        elif field.name == "columns":
            values[field.name] = _as_tuples(json.loads(str(entries[key])))
        else:
            values[field.name] = entries[key] if entries[key].ndim else entries[key].item()
    return _CLASSES[name](**values)


def _as_tuples(value: Any) -> Any:
    return tuple(map(_as_tuples, value)) if isinstance(value, list) else value
