"""The HDF5 cache: each shape's clouds, parsed once.

``blocks/<n>`` holds the float32 points of some shapes, end to end. ``clouds`` has a row of
(block, first point, count) per cloud, and ``shapes`` bounds each shape's rows.
"""

import hashlib
import os
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from io import FileIO
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import torch
from filelock import FileLock
from tqdm import tqdm

from lndm_pyg.errors import InputError
from lndm_pyg.files import TEMPORARY_SUFFIX, wrap_read_errors, write_atomically

_SHAPES_PER_BLOCK = 16
_POINT_TYPE, _POINT_BYTES = np.dtype("<f4"), 12
ShapeReader = Callable[[Any], Sequence[np.ndarray]]


def get_cache_directory() -> Path:
    """Return the cache location, which is separate from the possibly read-only datasets."""
    return Path(os.environ.get("LNDM_CACHE") or Path.home() / ".cache" / "lndm-pyg")


def compute_digest(parts: Iterable[Any]) -> str:
    state = hashlib.sha256()
    for part in parts:
        state.update(repr(part).encode())
    return state.hexdigest()[:16]


class _BlockDataset(torch.utils.data.Dataset[Any]):
    """Blocks of shapes as a dataset, since torch's loader is a bounded, ordered process pool."""

    def __init__(self, read: ShapeReader, sources: Sequence[Any]) -> None:
        self.read, self.sources = read, sources

    def __len__(self) -> int:
        return -(-len(self.sources) // _SHAPES_PER_BLOCK)

    def __getitem__(self, block: int) -> list[list[np.ndarray]] | InputError:
        shapes = self.sources[block * _SHAPES_PER_BLOCK : (block + 1) * _SHAPES_PER_BLOCK]
        try:
            return [
                [np.asarray(cloud, _POINT_TYPE) for cloud in self.read(shape)] for shape in shapes
            ]
        except InputError as error:
            return error  # Raised in a worker, it would come back wrapped in a traceback.


def _return_block(block: Any) -> Any:
    return block


def _read_blocks(read: ShapeReader, sources: Sequence[Any]) -> Iterator[list[list[np.ndarray]]]:
    blocks = _BlockDataset(read, sources)
    workers = min(torch.get_num_threads(), len(blocks) // 4)
    for block in torch.utils.data.DataLoader(
        blocks,
        batch_size=None,
        num_workers=workers if workers > 1 else 0,
        collate_fn=_return_block,
        generator=torch.Generator(),  # Leaves the global generator's state unchanged.
    ):
        if isinstance(block, InputError):
            raise block
        yield block


def _build_cache(path: Path, read: ShapeReader, sources: Sequence[Any], label: str) -> None:
    clouds, shapes = [], [0]
    progress = tqdm(
        total=len(sources), desc=f"caching {label}", unit="shape", delay=1, disable=None
    )
    with (
        write_atomically(path) as temporary_path,
        h5py.File(temporary_path, "w", locking=False) as file,
        progress,
    ):
        for index, block in enumerate(_read_blocks(read, sources)):
            sizes = np.array([len(cloud) for shape in block for cloud in shape])
            clouds.append(np.stack([np.full_like(sizes, index), sizes.cumsum() - sizes, sizes], 1))
            for shape in block:
                shapes.append(shapes[-1] + len(shape))
            file[f"blocks/{index}"] = np.concatenate([cloud for shape in block for cloud in shape])
            progress.update(len(block))
        file["clouds"], file["shapes"] = np.concatenate(clouds), shapes


class ShapeCache:
    """Open a cache, building it first if its sources or settings have changed.

    Args:
        name: Identifies the dataset, split and settings.
        version: Identifies the source files. Other versions of the same name are deleted.
        read: Returns the clouds of one of the ``sources``.
    """

    def __init__(self, name: str, version: str, read: ShapeReader, sources: Sequence[Any]) -> None:
        directory = get_cache_directory()
        self.path = directory / f"{name}-{version}.h5"
        if not self.path.exists():
            try:
                directory.mkdir(parents=True, exist_ok=True)
                with FileLock(directory / f"{name}.lock"):
                    if not self.path.exists():
                        for stale_path in [
                            *directory.glob(f"{name}-*.h5"),
                            *directory.glob(f".{name[:48]}*{TEMPORARY_SUFFIX}"),
                        ]:
                            stale_path.unlink()
                        _build_cache(self.path, read, sources, name.rpartition("-")[0])
            except OSError as error:
                raise InputError(
                    f"{directory}: {error.strerror}; set LNDM_CACHE to a writable directory"
                ) from error
        with (
            wrap_read_errors(self.path, "cache (delete it to rebuild it)"),
            h5py.File(self.path, locking=False) as file,
        ):
            blocks = file["blocks"]
            byte_offsets = np.array(
                [blocks[str(block)].id.get_offset() for block in range(len(blocks))]
            )
            block, first, self._sizes = file["clouds"][()].T
            self._byte_offsets = byte_offsets[block] + first * _POINT_BYTES
            self._shapes = file["shapes"][()]
        self._local = threading.local()

    def count_clouds(self, shape_index: int) -> int:
        return self._shapes.item(shape_index + 1) - self._shapes.item(shape_index)

    def read_cloud(self, shape_index: int, cloud_index: int) -> np.ndarray:
        """Read a cloud ``[N, 3]``. Blocks are contiguous, so a raw read avoids h5py's overhead."""
        row = self._shapes.item(shape_index) + cloud_index
        points = np.empty((self._sizes.item(row), 3), _POINT_TYPE)
        file = self._get_file()
        file.seek(self._byte_offsets.item(row))
        if points.size and file.readinto(points.data) != points.nbytes:
            raise InputError(f"{self.path}: is truncated; delete it to rebuild it")
        return points

    def _get_file(self) -> FileIO:
        """Return a handle per process and thread, since a handle has one file position."""
        if getattr(self._local, "process_id", None) != os.getpid():
            try:
                file = FileIO(self.path)
            except OSError as error:
                cause = f"{error.strerror}; run again to rebuild the cache"
                raise InputError(f"{self.path}: {cause}") from error
            weakref.finalize(self, file.close)
            self._local.file, self._local.process_id = file, os.getpid()
        return self._local.file

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_local": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _local=threading.local())
