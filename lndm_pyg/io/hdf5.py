"""HDF5, through h5py."""

from pathlib import Path
from typing import Any

import h5py
import numpy as np

from lndm_pyg.errors import InputError
from lndm_pyg.io.arrays import get_named_arrays, read_named_arrays
from lndm_pyg.io.cloud import Cloud
from lndm_pyg.io.coordinates import XyzColumns


def read_hdf5(path: Path, xyz_columns: XyzColumns) -> Cloud:
    shapes = {}

    def record_shape(name: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset) and item.shape is not None:
            if item.external or item.is_virtual:
                raise InputError(f"stores {name} in an external file, which is never opened")
            shapes[name] = item.shape

    def load_array(name: str) -> np.ndarray:
        if h5py.check_string_dtype(file[name].dtype):
            return file[name].asstr("utf-8", "surrogateescape")[()]
        return file[name][()]

    with h5py.File(path) as file:
        file.visititems(record_shape)
        return read_named_arrays(shapes, load_array, xyz_columns)


def write_hdf5(path: Path, cloud: Cloud) -> None:
    with h5py.File(path, "w") as file:
        for name, values in get_named_arrays(cloud).items():
            is_text = values.dtype.kind == "U"
            file[name] = np.char.encode(values, "utf-8", "surrogateescape") if is_text else values
