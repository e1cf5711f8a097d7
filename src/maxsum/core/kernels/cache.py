"""Keeping Numba's cache of kernels fresh, and free of files that nothing will read again.

Numba names a cache file after the function, and watches only the file that defines it. But a kernel
also holds the functions and constants of other modules, so we put their fingerprint in its name.
"""

import hashlib
import re
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

from numba import config

# Kernels see only a module's globals, so imports inside functions do not matter.
_IMPORT = re.compile(rb"^from (maxsum[\w.]*) import (\([^)]*\)|.*)|^import (maxsum[\w.]*)", re.M)
_CACHE_FILE = re.compile(r"(\w+)\.\w+_([0-9a-f]{8})(_checked)?-\d+\.py[\w.]+\.nb[ci]")


def name_suffix(module: str) -> str:
    """Numba's cache does not tell kernels with bounds checks from those without, so this does."""
    return f"_{_fingerprint(module)}{'_checked' if config.BOUNDSCHECK else ''}"


@cache
def remove_superseded(module: str, folder: str | None) -> None:
    """Delete the cache files of earlier versions of this module, and of modules that are gone."""
    source = _path(module)
    for file in Path(folder).glob("*.nb[ci]") if folder else ():
        if found := _CACHE_FILE.fullmatch(file.name):
            is_outdated = found[1] == source.stem and found[2] != _fingerprint(module)
            if is_outdated or not source.with_stem(found[1]).exists():
                with suppress(OSError):
                    file.unlink()


@cache
def _fingerprint(module: str) -> str:
    """A hash of a module's source, and of all that it imports from maxsum, directly or not."""
    source = _path(module).read_bytes()
    digest = hashlib.sha256(source)
    for package, names, whole in _IMPORT.findall(source):
        submodules = [package + b"." + name for name in re.findall(rb"\w+", names)]
        for name in map(bytes.decode, [package or whole, *submodules]):
            if name in sys.modules:
                digest.update(_fingerprint(name).encode())
    return digest.hexdigest()[:8]


def _path(module: str) -> Path:
    return Path(sys.modules[module].__file__ or "")
