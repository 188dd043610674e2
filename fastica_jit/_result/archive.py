"""Saving and loading, in the format that docs/file-format.md specifies."""

import importlib
import json
import os
import tempfile
import uuid
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from .._core.labels import plain_label

FORMAT, VERSION = "fastica_jit", 2
BOOKMARK = "checkpoint."

Entries = dict[str, Any]

_CLASSES: dict[str, Any] = {}
_SEQUENCES = {"list": list, "tuple": tuple}
_DAMAGE = zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, KeyError, TypeError, ValueError


def storable[Record: type](cls: Record) -> Record:
    """Admit a dataclass or named tuple. No other class is ever built from a file."""
    _CLASSES[cls.__name__] = cls
    return cls


class Saveable:
    """The base of every kind of result."""

    def __init_subclass__(cls) -> None:
        storable(cls)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the result to a versioned ``.npz`` file without pickle, atomically. `load` reads it.

        Parameters
        ----------
        path : path
            Used exactly as given; no suffix is added.

        Examples
        --------
        >>> import fastica_jit, numpy as np, tempfile
        >>> X = np.random.default_rng(0).laplace(size=(5000, 2))
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     fastica_jit.fastica(X).save(f"{folder}/fit.npz")
        """
        _write(_flatten(self, ""), path)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(self._migrated(state))

    @classmethod
    def _migrated(cls, state: dict[str, Any]) -> dict[str, Any]:
        """The fields from a file or a pickle, with any that an earlier release lacked."""
        return state

    @classmethod
    def _restored(cls, state: dict[str, Any]) -> Self:
        return cls(**cls._migrated(state))

    def _is_consistent(self) -> bool:
        return True


def load(path: str | os.PathLike[str]) -> Any:
    """Read a result that `save` wrote.

    Parameters
    ----------
    path : path

    Returns
    -------
    ICAResult, or whichever kind of result was saved

    Raises
    ------
    ValueError
        If the file is damaged, is something else, or comes from a newer release.

    Examples
    --------
    >>> import fastica_jit, numpy as np, tempfile
    >>> X = np.random.default_rng(0).laplace(size=(5000, 2))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     fastica_jit.fastica(X).save(f"{folder}/fit.npz")
    ...     load(f"{folder}/fit.npz").n_components
    2
    """
    return _load(path, _result_in)


def save_with_bookmark(result: Saveable, bookmark: Any, path: str | os.PathLike[str]) -> None:
    """`load` ignores the bookmark."""
    _write(_flatten(result, "") | _flatten(bookmark, BOOKMARK), path)


def load_with_bookmark(path: str | os.PathLike[str]) -> tuple[Any, Any]:
    """The result; and its bookmark, or None."""

    def both(entries: Entries) -> tuple[Any, Any]:
        return _result_in(entries), _build(entries, BOOKMARK) if f"{BOOKMARK}class" in entries else None

    return _load(path, both)


def check_writable(path: str | os.PathLike[str]) -> None:
    """Before long work."""
    tempfile.TemporaryFile(dir=_target_of(path).parent).close()


def _load(path: str | os.PathLike[str], build: Callable[[Entries], Any]) -> Any:
    with open(path, "rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                return build(dict(archive))
        except _TooNew as error:
            raise ValueError(f"{os.fspath(path)} {error}. Upgrade fastica_jit.") from None
        except _DAMAGE as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else error
            raise ValueError(
                f"{os.fspath(path)} is damaged, or is not a fastica_jit file: {cause}."
            ) from error


class _TooNew(Exception):
    """The file is from a later release."""


def _target_of(path: str | os.PathLike[str]) -> Path:
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to {os.fspath(path)}: its folder does not exist.")
    if target.exists() and not target.is_file():
        error = IsADirectoryError if target.is_dir() else OSError
        raise error(f"Cannot save to {os.fspath(path)}: it is there already, and is not a regular file.")
    return target


def _write(entries: Entries, path: str | os.PathLike[str]) -> None:
    target = _target_of(path)
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("xb") as file:
            if target.exists():
                partial.chmod(target.stat().st_mode)
            np.savez(file, format=FORMAT, version=VERSION, **entries)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def _flatten(record: Any, prefix: str) -> Entries:
    entries: Entries = {f"{prefix}class": type(record).__name__}
    for name, value in _members(record).items():
        if name == "columns":
            entries[prefix + name] = json.dumps(plain_label(value))
        elif value is None or is_dataclass(value) or isinstance(value, list | tuple):
            entries |= _flatten(value, f"{prefix}{name}.")
        else:
            entries[prefix + name] = value
    return entries


def _members(record: Any) -> dict[str, Any]:
    if record is None:
        return {}
    if type(record) in _SEQUENCES.values():
        return {"length": len(record)} | {str(place): item for place, item in enumerate(record)}
    return {name: getattr(record, name) for name in _field_names(type(record))}


def _field_names(cls: Any) -> list[str]:
    return [field.name for field in fields(cls)] if is_dataclass(cls) else list(cls._fields)


def _result_in(entries: Entries) -> Any:
    if str(entries.get("format")) != FORMAT:
        raise ValueError("it does not hold a saved result")
    if (version := int(entries["version"])) > VERSION:
        raise _TooNew(f"has format version {version}, newer than the {VERSION} that this release reads")
    result = _build(entries, "")
    if not (isinstance(result, Saveable) and result._is_consistent()):
        raise ValueError("its arrays do not make a result")
    return result


def _build(entries: Entries, prefix: str) -> Any:
    name = str(entries[f"{prefix}class"])
    if name == "NoneType":
        return None
    if name in _SEQUENCES:
        places = range(int(entries[f"{prefix}length"]))
        return _SEQUENCES[name](_value(entries, f"{prefix}{place}") for place in places)
    cls = _class_named(name)
    stored = [each for each in _field_names(cls) if {prefix + each, f"{prefix}{each}.class"} & entries.keys()]
    state = {each: _value(entries, prefix + each) for each in stored}
    return cls._restored(state) if issubclass(cls, Saveable) else cls(**state)


def _value(entries: Entries, key: str) -> Any:
    if f"{key}.class" in entries:
        return _build(entries, f"{key}.")
    if key.rpartition(".")[2] == "columns":
        return plain_label(json.loads(str(entries[key])))
    return entries[key] if entries[key].ndim else entries[key].item()


def _class_named(name: str) -> Any:
    if name not in _CLASSES:
        for module in "methods", "analysis":  # their results are admitted when they are first imported
            importlib.import_module(f"..{module}", __package__)
    if name not in _CLASSES:
        raise _TooNew(f"holds a {name}, which this release does not know")
    return _CLASSES[name]
