"""Cases of linear algebra, sparse products and Fourier transforms."""

import numpy as np
from draw import makes, tf


def conditioned(c, batch, rows, columns):
    """Its singular values and eigenvalues stay apart, so its factors are stable."""
    diagonal = np.eye(rows, columns) * (2 + np.arange(columns))
    return (c.array([*batch, rows, columns], -1, 1) / 4 + diagonal).astype(c.dtype)


def square(c, batch=None):
    n = c.integer(1, 4)
    return conditioned(c, c.shape(0, 2) if batch is None else batch, n, n)


@makes("Cholesky MatrixDeterminant")
def of_a_square(c):
    a = square(c)
    return c.node(c.tensor(a @ a.conj().swapaxes(-1, -2) if c.op == "Cholesky" else a))


@makes("LogMatrixDeterminant")
def log_determinant(c):
    return c.node(c.tensor(square(c)[..., ::-1]))[::-1]


@makes("MatrixInverse")
def inverse(c):
    return c.node(c.tensor(square(c)), adjoint=c.chance())


@makes("MatrixSolve MatrixTriangularSolve", weight=2)
def solve(c):
    batch, more = c.shape(0, 2), {} if c.op == "MatrixSolve" else {"lower": c.chance()}
    a = square(c, c.stretchable(batch) if more else batch)
    b = c.data([*batch, a.shape[-1], c.integer(1, 3)])
    return c.node(c.tensor(a), b, adjoint=c.chance(), **more)


@makes("Qr Svd", weight=2)
def orthogonal_factors(c):
    """The signs of the vectors are arbitrary."""
    a = c.tensor(conditioned(c, c.shape(0, 2), c.integer(1, 4), c.integer(1, 4)))
    c.differentiable = a.shape.is_fully_defined()  # as TensorFlow's gradients need
    if c.op == "Svd" and c.chance(0.3):
        return c.node(a, compute_uv=False)[0]
    return [tf.abs(factor) for factor in c.node(a)]


@makes("SelfAdjointEigV2")
def eigenvalues(c):
    a = square(c)
    a = c.tensor(a + a.conj().swapaxes(-1, -2))
    return c.node(a, compute_v=False)[0] if c.chance() else [tf.abs(x) for x in c.node(a)][::-1]


@makes("SparseTensorDenseMatMul", weight=2)
def sparse_product(c):
    shape, entries = [c.integer(1, 5), c.integer(1, 5)], c.integer(0, 8)
    adjoint_a, adjoint_b = c.chance(), c.chance()
    indices = c.rng.integers(0, shape, (entries, 2)).astype(c.dtype_for("Tindices"))
    b = c.data([shape[not adjoint_a], c.integer(1, 3)][:: -1 if adjoint_b else 1])
    a = c.tensor(indices), c.data([entries]), c.ints(shape, np.int64)
    return c.node(*a, b, adjoint_a=adjoint_a, adjoint_b=adjoint_b)


def transform_lengths(c):
    axes = int(c.op[-2]) if c.op.endswith("D") else 1
    return [c.integer(1, 45 if axes == 1 else 6) for _ in range(axes)]


@makes("FFT FFT2D FFT3D IFFT IFFT2D IFFT3D", "Tcomplex")
def complex_transform(c):
    return c.node(c.data(c.shape(0, 2) + transform_lengths(c), -1, 1))


@makes("RFFT RFFT2D RFFT3D IRFFT IRFFT2D IRFFT3D", "Treal")
def real_transform(c):
    lengths, pair = transform_lengths(c), np.result_type(c.dtype, 1j)
    x = c.array(c.shape(0, 2) + lengths, -1, 1)
    if c.op.startswith("R"):
        return c.node(c.tensor(x), c.ints([c.integer(1, n) for n in lengths]), Tcomplex=pair)
    spectrum = np.fft.rfftn(x, axes=range(-len(lengths), 0)).astype(pair)
    return c.node(c.tensor(spectrum), c.ints(lengths), Treal=c.dtype)
