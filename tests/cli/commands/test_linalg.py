"""Linear algebra, sparse products and Fourier transforms in `rankflow run`, against NumPy. NumPy
calls LAPACK too, so factors are also multiplied back together."""

from pathlib import Path

import h5py
import numpy as np
import pytest
from graphdef import constant, dtype, graph, node
from harness import rankflow

KINDS = ["float32", "float64", "complex64", "complex128"]


class Cases:
    """Gathers nodes into one graph, because a launch costs more than they do."""

    def __init__(self, kind):
        self.kind, self.nodes, self.checks = np.dtype(kind), [], []
        self.rng = np.random.default_rng(1)

    def draw(self, *shape):
        x = self.rng.normal(size=shape) + 1j * self.rng.normal(size=shape)
        return (x if self.kind.kind == "c" else x.real).astype(self.kind)

    def add(self, op, inputs, check, outputs=1, **attrs):
        name = f"{op}.{len(self.checks)}"
        sources = [f"{name}.in{i}" for i in range(len(inputs))]
        self.nodes += [constant(s, x, x.dtype.name) for s, x in zip(sources, inputs, strict=True)]
        self.nodes.append(node(name, op, *sources, **attrs))
        self.checks.append(([name, *(f"{name}:{i}" for i in range(1, outputs))], check))

    def expect(self, op, inputs, *want, **attrs):
        def check(*got):
            for one, wanted in zip(got, want, strict=True):
                self.close(one, wanted, f"{op} {[x.shape for x in inputs]} {attrs}")

        self.add(op, inputs, check, len(want), **attrs)

    def close(self, got, want, what=""):
        assert got.shape == np.shape(want), what
        assert np.finfo(got.dtype).eps == np.finfo(self.kind).eps, what
        ulps = 2000 if np.finfo(self.kind).bits == 64 else 30
        bound = ulps * np.finfo(self.kind).eps * np.abs(want).max(initial=1e-30)
        np.testing.assert_allclose(got, want, rtol=0, atol=bound, err_msg=what)

    def run(self, status=0):
        Path("graph.pb").write_bytes(graph(*self.nodes))
        fetches = [f"--fetch={name}" for names, _ in self.checks for name in names]
        return rankflow("run", "graph.pb", "--output=got.h5", *fetches, status=status)

    def check(self):
        self.run()
        with h5py.File("got.h5") as file:
            for names, check in self.checks:
                check(*(file[name][...] for name in names))


def wide(x):
    return x.astype(np.result_type(x, "f8"))


def adjoint(x, wanted=True):
    return wide(x).conj().swapaxes(-1, -2) if wanted else wide(x)


@pytest.mark.parametrize("kind", KINDS)
def test_solvers(kind):
    c = Cases(kind)
    for batch, n in [((), 1), ((2, 3), 4), ((0,), 3), ((2,), 0), ((2,), 70)]:
        a = c.draw(*batch, n, n) / max(n, 1) ** 0.5 + 3 * np.eye(n, dtype=kind)
        b = c.draw(*batch, n, 3)
        positive = (a @ adjoint(a)).astype(kind)
        unread = np.triu(np.full_like(a, np.nan), 1)
        c.expect("Cholesky", [positive + unread], np.linalg.cholesky(wide(positive)))
        c.expect("MatrixDeterminant", [a / 3], np.linalg.det(wide(a / 3)))
        c.expect("LogMatrixDeterminant", [a[..., ::-1]], *np.linalg.slogdet(wide(a[..., ::-1])))
        for flag in (False, True):
            m = adjoint(a, flag)
            c.expect("MatrixInverse", [a], np.linalg.inv(m), adjoint=flag)
            c.expect("MatrixSolve", [a, b], np.linalg.solve(m, b), adjoint=flag)
            for lower, part in ((True, np.tril), (False, np.triu)):
                want = np.linalg.solve(adjoint(part(a), flag), b)
                c.expect("MatrixTriangularSolve", [a, b], want, adjoint=flag, lower=lower)
    a, b = c.draw(2, 1, 3, 3), c.draw(4, 3, 2)
    c.expect("MatrixSolve", [a, b], np.linalg.inv(wide(a)) @ b)
    c.check()


@pytest.mark.parametrize("kind", KINDS)
def test_orthogonal_factors(kind):
    c = Cases(kind)

    def check_columns(q, rows, columns):
        assert q.shape[-2:] == (rows, columns)
        c.close(q.conj().swapaxes(-1, -2) @ q, np.zeros((*q.shape[:-2], 1, 1)) + np.eye(columns))

    def add(a, full):
        m, n = a.shape[-2:]
        k, values = min(m, n), np.linalg.svd(wide(a), compute_uv=False) if a.size else a[..., :0]

        def check_qr(q, r):
            check_columns(q, m, m if full else k)
            np.testing.assert_array_equal(r, np.triu(r))
            c.close(q @ r, a)

        def check_svd(s, u, v):
            check_columns(u, m, m if full else k)
            check_columns(v, n, n if full else k)
            c.close(s, values.reshape(*a.shape[:-2], k))
            c.close((u[..., :k] * s[..., None, :] @ adjoint(v[..., :k])).astype(kind), a)

        c.add("Qr", [a], check_qr, 2, full_matrices=full)
        c.add("Svd", [a], check_svd, 3, full_matrices=full)
        c.expect("Svd", [a], values.reshape(*a.shape[:-2], k), compute_uv=False)

    for shape in [(1, 1), (2, 5, 3), (2, 3, 5), (3, 0), (0, 3), (150, 40), (40, 150), (2, 60, 55)]:
        for full in (False, True):
            add(c.draw(*shape), full)
    add(np.ones((4, 4), kind), False)

    for shape in [(1, 1), (3, 4, 4), (80, 80)]:
        a = c.draw(*shape)
        whole = np.tril(a, -1) + adjoint(np.tril(a, -1)) + a.real * np.eye(shape[-1])

        def check_eigh(e, v, whole=whole):
            check_columns(v, *whole.shape[-2:])
            c.close((v * e[..., None, :] @ adjoint(v)).astype(kind), whole)

        c.add("SelfAdjointEigV2", [a], check_eigh, 2)
        c.expect("SelfAdjointEigV2", [a], np.linalg.eigvalsh(whole), compute_v=False)
    c.check()


def test_a_matrix_is_not_singular_for_its_units():
    c = Cases("float64")
    units = np.array([1e-150, 1, 1e150])
    a = np.array([[2.0, 1, 0], [1, 3, 1], [0, 1, 4]])
    c.expect("MatrixSolve", [units[:, None] * a, (units * a.sum(1))[:, None]], np.ones((3, 1)))
    c.expect("MatrixDeterminant", [np.diag([1e200, 1e200, 1e-200, 3e-200])], np.float64(3))
    c.check()


@pytest.mark.parametrize(
    ("op", "a", "said"),
    [
        ("Cholesky", [[[1, 0], [0, 1]], [[1, 2], [2, 1]]], "matrix 1 of the batch is not positive"),
        ("MatrixInverse", np.arange(1, 10).reshape(3, 3) / 10, "the matrix is singular"),
        ("MatrixSolve", [[1, 2], [2, 4]], "the matrix is singular"),
        ("MatrixTriangularSolve", [[1, 2], [2, 0]], "the matrix is singular"),
        ("Svd", [[1, np.inf], [0, 1]], "the matrix holds a NaN or an infinity"),
        ("Cholesky", [[np.nan]], "the matrix holds a NaN or an infinity"),
    ],
)
def test_a_matrix_without_an_answer_fails_the_run(op, a, said):
    c = Cases("float64")
    c.add(op, [np.array(a, "f8")] * (2 if "Solve" in op else 1), None)
    errors = c.run(status=1).stderr
    assert said in errors
    assert f'"{op}.0"' in errors


@pytest.mark.parametrize("kind", ["float32", "complex128"])
def test_sparse_times_dense(kind):
    c = Cases(kind)
    for entries in (0, 40):
        places, values = c.rng.integers(0, (5, 7), (entries, 2)), c.draw(entries)
        a = np.zeros((5, 7), wide(values).dtype)
        np.add.at(a, tuple(places.T), values)
        for flag_a, flag_b in np.ndindex(2, 2):
            b = c.draw(*(5 if flag_a else 7, 3)[:: -1 if flag_b else 1])
            inputs = [places.astype("i4" if flag_b else "i8"), values, np.int64([5, 7]), b]
            flags = {"adjoint_a": bool(flag_a), "adjoint_b": bool(flag_b)}
            want = adjoint(a, flag_a) @ adjoint(b, flag_b)
            c.expect("SparseTensorDenseMatMul", inputs, want, **flags)
    c.check()
    c.add("SparseTensorDenseMatMul", [np.int64([[0, 3]]), c.draw(1), np.int64([2, 3]), b], None)
    assert "column 3" in c.run(status=1).stderr


@pytest.mark.parametrize(("real", "kind"), [("float32", "complex64"), ("float64", "complex128")])
def test_fourier_transforms(real, kind):
    c = Cases(kind)
    lines = [(2, n) for n in (*range(1, 39), 74, 961, 1000, 4096, 10007)]
    for shape in [*lines, (0, 4), (2, 6, 37), (1, 1, 5), (2, 3, 4, 5)]:
        x, count = c.draw(*shape), len(shape) - 1
        suffix, axes = f"{count}D" if count > 1 else "", range(1, len(shape))
        c.expect(f"FFT{suffix}", [x], np.fft.fftn(wide(x), axes=axes))
        c.expect(f"IFFT{suffix}", [x], np.fft.ifftn(wide(x), axes=axes))
        for change in (0, -1, 3):
            lengths = np.maximum(np.int32(shape[1:]) + change, 1)
            want = np.fft.rfftn(wide(x.real), lengths, axes)
            c.expect(f"RFFT{suffix}", [x.real, lengths], want, Tcomplex=dtype(kind))
            want = np.fft.irfftn(wide(x), lengths, axes)
            c.expect(f"IRFFT{suffix}", [x, lengths], want, Treal=dtype(real))
    c.check()
