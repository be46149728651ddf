"""Engines on disk. An engine is executable code, so only this user's private cache, or a folder they name, is read."""

import hashlib
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from octengines.devices import Gpu
from octengines.runner import BackendError
from octengines.tensorrt.build import Blueprint, build_engine


def private_folder(gpu: Gpu) -> Path:
    root = Path(os.environ.get("OCTSEG_CACHE") or user_cache_path("octsdk")) / "engines"
    folder = root / re.sub(r"\W+", "-", gpu.name)
    try:
        for level in (root, folder):
            level.mkdir(mode=0o700, parents=True, exist_ok=True)
            if sys.platform != "win32" and (level.stat().st_uid != os.getuid() or level.stat().st_mode & 0o022):
                raise BackendError(f"Others can write to the engine cache {level}. Delete it, or set OCTSEG_CACHE.")
    except OSError as error:
        raise BackendError(f"Cannot make the engine cache {folder}: {error.strerror}. Set OCTSEG_CACHE.") from error
    return folder


def stored_engine(blueprint: Blueprint, folder: Path) -> bytes:
    """An engine that `obtain_engine` wrote, perhaps on another machine."""
    if (engine := _read(folder / blueprint.file_name)) is None:
        raise BackendError(f"{folder} has no intact {blueprint.file_name}. Build it with `octseg build-engine -o`.")
    return engine


def obtain_engine(
    blueprint: Blueprint, folder: Path, on_build: Callable[[str], object] | None = None, rebuild: bool = False
) -> bytes:
    """The engine in `folder`, built first if it is missing or damaged. Other processes wait for that build."""
    path = folder / blueprint.file_name
    timings = folder / f"{blueprint.library.flavour}-{blueprint.library.version}-sm{blueprint.capability}.timings"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / ".lock"):
            if rebuild or (engine := _read(path)) is None:
                if on_build:
                    on_build(f"Building a TensorRT engine for {blueprint.graph.path.name}, once")
                engine, measured = build_engine(blueprint, _read(timings) or b"")
                _write(path, engine)
                if measured:
                    _write(timings, measured)
            return engine
    except OSError as error:
        raise BackendError(f"Cannot write an engine to {folder}: {error.strerror}.") from error


def _checksum_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.sha256")


def _read(path: Path) -> bytes | None:
    try:
        content = path.read_bytes()
        return content if hashlib.sha256(content).hexdigest().encode() == _checksum_path(path).read_bytes() else None
    except FileNotFoundError:
        return None


def _write(path: Path, content: bytes) -> None:
    for target, data in ((path, content), (_checksum_path(path), hashlib.sha256(content).hexdigest().encode())):
        draft = target.with_name(f".{target.name}.draft")
        draft.write_bytes(data)
        draft.replace(target)
