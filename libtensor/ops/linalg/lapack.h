/* SPDX-License-Identifier: MIT */
/*
 * LAPACK's routines, as calls to the host on stacks of f64 matrices. LAPACK's matrices are
 * column-major, so an m by n matrix is a dense tensor [..., n, m].
 */
#ifndef LT_OPS_LINALG_LAPACK_H
#define LT_OPS_LINALG_LAPACK_H

#include "ops/linalg/matrices.h"
#include "tape/record.h"

/* LAPACK counts its workspace in an int, and the spectral routines need 4 times this squared. */
#define MAX_SPECTRUM 20000

/* Each comment lists the operands. The first is overwritten, and so is a `b`. */
enum routine {
	SOLVE,	     /* a [m, m], and b [m, k] */
	SOLVE_UPPER, /* the same */
	SOLVE_LOWER, /* the same */
	DETERMINANT, /* a [m, m], and [3] for its determinant, its logarithm and its sign */
	CHOLESKY,    /* a [m, m], whose lower triangle becomes the factor */
	QR,	     /* a [m, n], whose upper triangle becomes r, and q [m, k] */
	EIGH,	     /* a [m, m], which becomes the vectors unless k is 0, and the values */
	SVD,	     /* a [m, n], the values, u [m, k] and vt; k is 0 for no vectors */
	FULL_SVD,    /* the same, with a square u and vt */
};

struct lapack_job {
	const char *op, *name; /* for errors: the function, and the argument that is `a` */
	enum routine routine;
	lt_shape stack;
	int64_t m, n, k;
};

/* Runs the routine on each matrix of the stack. Fake operands are left as they are. */
lt_status lapack_run(const struct lapack_job *job, lt_tensor *const *operands, int count);

/* Makes an uninitialized f64 tensor in host memory, near `like`. */
lt_tensor *host_room(lt_shape shape, const lt_tensor *like);

/* Copies `x`, broadcast to `shape`, to such a tensor. The copy has no history. */
lt_tensor *host_copy(lt_shape shape, const lt_tensor *x);

/* Gives a result of the host the dtype and the device that the caller's operands call for. */
lt_tensor *from_host(const lt_tensor *x, lt_dtype dtype, const struct device *device);

/* Records an op of several results. If one is NULL, or recording fails, the first becomes NULL. */
void record_on_host(lt_tensor **results, int count, const struct step *step);

/*
 * Ends an op on `x` that has up to three results, and closes its scope. It returns the first, and
 * passes the others on through the `further` pointers, each by way of from_host().
 */
lt_tensor *finish_on_host(lt_scope scope, const lt_tensor *x, lt_tensor *const *results,
			  lt_tensor **const *further, int further_count);

#endif
