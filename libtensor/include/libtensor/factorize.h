/* SPDX-License-Identifier: MIT */
/* Factorizations of matrices, and what follows from them. */
#ifndef LIBTENSOR_FACTORIZE_H
#define LIBTENSOR_FACTORIZE_H

#include <libtensor/error.h>

LT_BEGIN_DECLS

/*
 * The matrices are the last two axes. LAPACK works on them on the host and in f64, wherever they
 * lie. Results have the operands' device and dtype, which for integers is f32. The first call loads
 * liblapack.so.3, and fails with LT_ERR_UNAVAILABLE without it. A matrix has fewer than 2^31
 * elements.
 *
 * Unless it is NULL, a pointer for a further result receives a new tensor, or NULL on failure.
 */

/*
 * These solve a @ x = b for x, where `b` is [..., n, k] or one vector [n], and the other axes
 * broadcast. lt_solve_triangular() reads one triangle of `a`. A singular matrix is an error.
 */
LT_API lt_tensor *lt_solve(const lt_tensor *a, const lt_tensor *b);
LT_API lt_tensor *lt_solve_triangular(const lt_tensor *a, const lt_tensor *b, bool upper);
LT_API lt_tensor *lt_inv(const lt_tensor *x);

/* Multiplies `x` by itself. A negative exponent applies to its inverse. */
LT_API lt_tensor *lt_matrix_power(const lt_tensor *x, int64_t exponent);

/*
 * lt_slogdet() gives the logarithm of the determinant's magnitude, which does not overflow. For a
 * singular matrix that is minus infinity, the sign is 0, and a backward pass fails.
 */
LT_API lt_tensor *lt_det(const lt_tensor *x);
LT_API lt_tensor *lt_slogdet(const lt_tensor *x, lt_tensor **sign);

/*
 * Gives the lower triangular l for which l @ l^T is `x`, from the lower triangle of `x`; or with
 * `upper`, the transpose of l from the upper one. It is an error if `x` is not positive definite.
 */
LT_API lt_tensor *lt_cholesky(const lt_tensor *x, bool upper);

/*
 * Gives the q of x = q @ r. For `x` [m, n], q has min(m, n) orthonormal columns, or m if it is
 * `complete`. There is a gradient only if `r` is square.
 */
LT_API lt_tensor *lt_qr(const lt_tensor *x, bool complete, lt_tensor **r);

/*
 * lt_eigh() gives the eigenvalues, ascending, of the symmetric matrix whose lower triangle is that
 * of `x`; the columns of `vectors` are its eigenvectors. lt_svd() gives the singular values s,
 * descending, of x = u @ diag(s) @ vh; with `full_matrices`, `u` and `vh` are square.
 *
 * A matrix that holds NaN or an infinity gives NaN. Its shorter side is at most 20,000. Vectors
 * have no finite gradient where their values repeat.
 */
LT_API lt_tensor *lt_eigh(const lt_tensor *x, lt_tensor **vectors);
LT_API lt_tensor *lt_svd(const lt_tensor *x, bool full_matrices, lt_tensor **u, lt_tensor **vh);

/*
 * These give the pseudo-inverse, and the rank as i64. A singular value counts as 0 unless it is
 * over `rtol` times the largest. `rtol` broadcasts to the axes before the matrices; LT_NONE stands
 * for max(m, n) times the epsilon of f64 for f64, and of f32 otherwise.
 */
LT_API lt_tensor *lt_pinv(const lt_tensor *x, const lt_tensor *rtol);
LT_API lt_tensor *lt_matrix_rank(const lt_tensor *x, const lt_tensor *rtol);

LT_END_DECLS

#endif
