"""Cases for Fourier transforms, sound, linear algebra and stateless random numbers."""

from __future__ import annotations

import struct
from itertools import product

import numpy as np
from oracle import add, bfloat16, floats, ints, tf, write

COMPLEX = np.complex64


def transforms() -> None:
    for rank, suffix in enumerate(["", "2D", "3D"], 1):
        sizes = [2, 3, 5][-rank:]
        for op in ["FFT", "IFFT"]:
            add(op + suffix, floats(2, *sizes, dtype=COMPLEX), tolerance=1e-4)
        for lengths in [sizes, [2, 2, 4][-rank:]]:
            add("RFFT" + suffix, floats(2, *sizes), lengths, tolerance=1e-4)
            add("IRFFT" + suffix, floats(2, *sizes[:-1], 3, dtype=COMPLEX), lengths, tolerance=1e-4)
    add("FFT", floats(37, dtype=np.complex128))
    add("FFT", floats(0, 4, dtype=COMPLEX))
    add("FFT2D", floats(4, dtype=COMPLEX))
    add("RFFT", floats(8, dtype=np.float64), [8], Tcomplex=tf.complex128)
    add("IRFFT", floats(7, dtype=np.complex128), [8], Treal=tf.float64)
    for length in [1, 9, -1]:
        add("RFFT", floats(2, 8), [length])
        add("IRFFT", floats(2, 4, dtype=COMPLEX), [length])


def wav(channels: int, frames: int, bits: int = 16, before: bytes = b"", after: bytes = b"") -> bytes:
    """A file with further chunks before its format and after its samples."""
    samples = ints(frames, channels, low=-32768, high=32767, dtype="<i2").tobytes()
    layout = struct.pack("<4sIHHIIHH", b"fmt ", 16, 1, channels, 8000, 16000 * channels, 2 * channels, bits)
    body = b"WAVE" + before + layout + b"data" + struct.pack("<I", len(samples)) + samples + after
    return b"RIFF" + struct.pack("<I", len(body)) + body


def sound() -> None:
    for channels, samples in [(-1, -1), (1, 3), (3, 8)]:
        add("DecodeWav", wav(2, 5), desired_channels=channels, desired_samples=samples, tolerance=0)
    junk, notes = b"JUNK\2\0\0\0ab", b"LIST\4\0\0\0abcd"
    for file in [wav(1, 3, before=junk, after=notes), wav(1, 3, before=notes), wav(1, 3, bits=8), wav(1, 3)[:-1], b""]:
        add("DecodeWav", file)
    for (width, stride), squared in product([(8, 3), (6, 7), (20, 1)], [False, True]):
        add("AudioSpectrogram", floats(20, 2), width, stride, magnitude_squared=squared, tolerance=1e-4)
    add("AudioSpectrogram", floats(5, 1), 8, 2)
    add("Mfcc", floats(1, 2, 129, low=0), 16000, tolerance=1e-4)
    silent_at_first = floats(1, 3, 33, low=0) * np.float32([[0], [1], [1]])
    add("Mfcc", silent_at_first, 8000, filterbank_channel_count=13, tolerance=1e-4)
    bands = {"filterbank_channel_count": 6, "lower_frequency_limit": 300, "upper_frequency_limit": 3000}
    for coefficients in [4, 6, 7]:
        add("Mfcc", floats(2, 2, 17, low=0), 8000, dct_coefficient_count=coefficients, tolerance=1e-4, **bands)


def matrices() -> None:
    singular = np.float32([[1, 2], [2, 4]])
    for dtype in [np.float32, np.float64, COMPLEX]:
        # The largest entries lie off the diagonal, so that rows must be swapped.
        square = floats(2, 3, 3, low=-1, high=1, dtype=dtype) + 4 * np.eye(3, dtype=dtype)[[1, 0, 2]]
        tolerance = None if dtype == np.float64 else 1e-4
        add("MatrixDeterminant", square, tolerance=tolerance)
        add("LogMatrixDeterminant", square, tolerance=tolerance)
        add("Cholesky", square @ square.conj().swapaxes(1, 2) + np.triu(square, 1), tolerance=tolerance)
        for adjoint in [False, True]:
            add("MatrixInverse", square, adjoint=adjoint, tolerance=tolerance)
            add("MatrixSolve", square, floats(2, 3, 2, dtype=dtype), adjoint=adjoint, tolerance=tolerance)
            for lower in [False, True]:
                sides = floats(2, 1, 3, 2, dtype=dtype)
                add("MatrixTriangularSolve", square[:, [1, 0, 2]], sides, lower, adjoint, tolerance=tolerance)
    for op in ["MatrixDeterminant", "LogMatrixDeterminant", "MatrixInverse", "Cholesky"]:
        for matrix in [singular, floats(0, 2, 2), floats(2, 3)]:
            add(op, matrix)
    add("MatrixSolve", singular, floats(2, 1))
    add("MatrixSolve", floats(2, 2), floats(3, 1))
    for vectors in [floats(2, 2, 3), ints(2, 3), floats(2, 4)]:
        add("Cross", vectors[0], vectors[1])
    add("SparseMatMul", floats(2, 3), floats(4, 3), transpose_b=True, tolerance=1e-4)
    add("SparseMatMul", ints(3, 2).astype(bfloat16), ints(3, 4).astype(np.float32), transpose_a=True)


def draws() -> None:
    # The counter is about to carry into its upper half.
    key, counter = np.uint64([0x0123456789ABCDEF]), np.uint64([2**64 - 2, 77])
    for suffix, state in [("", [[7, -3]]), ("", [np.int64([2**40, 5])]), ("V2", [key, counter, 1])]:
        for dtype in [tf.half, tf.bfloat16, tf.float32, tf.float64]:
            add("StatelessRandomUniform" + suffix, [3, 5], *state, dtype=dtype, tolerance=0)
            add("StatelessRandomNormal" + suffix, [11], *state, dtype=dtype)
            add("StatelessTruncatedNormal" + suffix, [41], *state, dtype=dtype)
        for dtype in [tf.int32, tf.int64, tf.uint32, tf.uint64]:
            add("StatelessRandomUniformFullInt" + suffix, [7], *state, dtype=dtype)
        for low, high in [(-5, 12), (-(2**31), 2**31 - 1), (np.int64(-3), np.int64(2**50)), (4, 4)]:
            add("StatelessRandomUniformInt" + suffix, [7], *state, low, high)
    for algorithm in [2, 3]:
        add("StatelessRandomUniformV2", np.int64([2]), key, counter, algorithm)
    for shape, seed in [(np.int32([]), [1, 2]), ([0, 2], [1, 2]), ([2], [1, 2, 3]), ([-1], [1, 2])]:
        add("StatelessRandomUniform", shape, seed)
    add("StatelessRandomGetKeyCounter", [-1, 9])
    add("StatelessRandomGetKeyCounterAlg", np.int64([3, 2**35]))
    add("StatelessRandomGetAlg")


transforms()
sound()
matrices()
draws()
write(__file__)
