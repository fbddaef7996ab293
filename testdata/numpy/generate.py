"""Writes arrays in each form that NumPy saves."""

from pathlib import Path

import numpy as np

folder = Path(__file__).parent
matrix = np.arange(6, dtype=np.float32).reshape(2, 3)
arrays = {
    "fortran": np.asfortranarray(matrix),
    "scope/flag": np.array(True),
    "ids": np.array([-1, 7]),
    "empty": np.zeros((0, 2), np.float16),
    "words": np.array(["né", "a"]),
    "raw": np.array([b"ab", b"c"]),
}
np.save(folder / "matrix.npy", matrix)
np.savez_compressed(folder / "arrays.npz", **arrays)
np.save(folder / "big_endian.npy", matrix.astype(">f4"))
for version in (2, 3):
    with open(folder / f"version_{version}.npy", "wb") as file:
        np.lib.format.write_array(file, matrix, version=(version, 0))
