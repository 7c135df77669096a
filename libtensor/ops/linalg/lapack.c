/* SPDX-License-Identifier: MIT */
/*
 * LAPACK ends the process on an argument that it does not like, so none may reach it: a leading
 * dimension is at least 1, and the routines that scale by a matrix's norm get finite numbers only.
 */
#include "ops/linalg/lapack.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <libtensor/autograd.h>
#include <libtensor/convert.h>
#include <libtensor/create.h>
#include <libtensor/extension.h>
#include <limits.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/util.h"
#include "lower/results.h"

#define LIBRARY "liblapack.so.3"
#define MAX_OPERANDS 4

/* Fortran takes each number by its address, and the length of each text after all the rest. */
typedef const int *number;
#define BY_ADDRESS(value) (&(const int){ (int)(value) })
#define LEADING(rows) BY_ADDRESS(max64(rows, 1))

/* clang-format off */
#define FOR_EACH_ROUTINE(X)                                                                        \
	X(dgesdd, const char *job, number m, number n, double *a, number lda, double *s,           \
	  double *u, number ldu, double *vt, number ldvt, double *work, number lwork, int *iwork,  \
	  int *info, size_t)                                                                       \
	X(dgeqrf, number m, number n, double *a, number lda, double *tau, double *work,            \
	  number lwork, int *info)                                                                 \
	X(dgesv, number n, number k, double *a, number lda, int *pivots, double *b, number ldb,    \
	  int *info)                                                                               \
	X(dgetrf, number m, number n, double *a, number lda, int *pivots, int *info)               \
	X(dorgqr, number m, number n, number k, double *a, number lda, const double *tau,          \
	  double *work, number lwork, int *info)                                                   \
	X(dpotrf, const char *triangle, number n, double *a, number lda, int *info, size_t)        \
	X(dsyevd, const char *job, const char *triangle, number n, double *a, number lda,          \
	  double *w, double *work, number lwork, int *iwork, number liwork, int *info, size_t,     \
	  size_t)                                                                                  \
	X(dtrtrs, const char *triangle, const char *transpose, const char *diagonal, number n,     \
	  number k, const double *a, number lda, double *b, number ldb, int *info, size_t, size_t, \
	  size_t)
/* clang-format on */

#define DECLARE(name, ...) static void (*name)(__VA_ARGS__);
#define FIND(name, ...) &&(name = dlsym(library, #name "_"))
FOR_EACH_ROUTINE(DECLARE)

static char load_problem[256];

static void load(void)
{
	void *library = dlopen(LIBRARY, RTLD_LAZY | RTLD_LOCAL);

	if (!(library FOR_EACH_ROUTINE(FIND)))
		snprintf(load_problem, sizeof(load_problem), "%s", dlerror());
}

/* A routine works on one matrix. It returns LAPACK's `info`, which is positive for a bad matrix. */
struct call {
	int m, n, k, shorter;
	enum routine routine;
	double *at[MAX_OPERANDS];
	int *integers; /* room for 8 for each row or column of the shorter side, and 8 more */
	double *work;
	int work_count; /* -1 asks the routine to write the count that it needs to `work` */
};

static int solve(const struct call *call)
{
	int info;

	if (call->routine == SOLVE)
		dgesv(&call->m, &call->k, call->at[0], LEADING(call->m), call->integers,
		      call->at[1], LEADING(call->m), &info);
	else
		dtrtrs(call->routine == SOLVE_UPPER ? "U" : "L", "N", "N", &call->m, &call->k,
		       call->at[0], LEADING(call->m), call->at[1], LEADING(call->m), &info, 1, 1,
		       1);
	return info;
}

/* The product's exponent is kept apart, so that nothing overflows on the way. */
static int determinant(const struct call *call)
{
	double fraction = 1, *results = call->at[1];
	int info, exponent = 0;

	dgetrf(&call->m, &call->m, call->at[0], LEADING(call->m), call->integers, &info);
	for (int i = 0, step; i < call->m; i++) {
		double pivot = call->at[0][(size_t)i * call->m + i];

		fraction = frexp(fraction * (call->integers[i] == i + 1 ? pivot : -pivot), &step);
		exponent += isfinite(fraction) ? step : 0;
	}
	results[0] = fraction ? ldexp(fraction, exponent) : 0;
	results[1] = log(fabs(2 * fraction)) + (exponent - 1) * M_LN2;
	results[2] = isnan(fraction) ? NAN : (fraction > 0) - (fraction < 0);
	return 0;
}

static int cholesky(const struct call *call)
{
	int info;

	dpotrf("L", &call->m, call->at[0], LEADING(call->m), &info, 1);
	return info;
}

/* The workspace begins with the reflectors' scales, and has room for blocks of 64 columns. */
static int qr(const struct call *call)
{
	int info, count = call->work_count - call->shorter;
	double *scales = call->work;

	if (call->work_count < 0) {
		*call->work = fmin(call->shorter + 64.0 * (max64(call->n, call->k) + 1), INT_MAX);
		return 0;
	}
	dgeqrf(&call->m, &call->n, call->at[0], LEADING(call->m), scales, scales + call->shorter,
	       &count, &info);
	if (call->shorter)
		memcpy(call->at[1], call->at[0], sizeof(double) * call->m * call->shorter);
	dorgqr(&call->m, &call->k, &call->shorter, call->at[1], LEADING(call->m), scales,
	       scales + call->shorter, &count, &info);
	return info;
}

static int eigh(const struct call *call)
{
	int info;

	dsyevd(call->k ? "V" : "N", "L", &call->m, call->at[0], LEADING(call->m), call->at[1],
	       call->work, &call->work_count, call->integers, BY_ADDRESS(5 * call->m + 3), &info, 1,
	       1);
	return info;
}

static int svd(const struct call *call)
{
	bool is_full = call->routine == FULL_SVD;
	const char *vectors = call->k ? "S" : "N";
	int info;

	dgesdd(is_full ? "A" : vectors, &call->m, &call->n, call->at[0], LEADING(call->m),
	       call->at[1], call->at[2], LEADING(call->m), call->at[3],
	       LEADING(is_full ? call->n : call->k), call->work, &call->work_count, call->integers,
	       &info, 1);
	return info;
}

static const struct {
	int (*run)(const struct call *call);
	const char *fault; /* what a positive `info` says of the matrix */
	int input_count;
	bool has_workspace, is_spectral;
} routines[] = {
	[SOLVE] = { solve, "is singular", 2 },
	[SOLVE_UPPER] = { solve, "is singular", 2 },
	[SOLVE_LOWER] = { solve, "is singular", 2 },
	[DETERMINANT] = { determinant, NULL, 1 },
	[CHOLESKY] = { cholesky, "is not positive definite", 1 },
	[QR] = { qr, NULL, 1, true },
	[EIGH] = { eigh, "has eigenvalues that do not converge", 1, true, true },
	[SVD] = { svd, "has singular values that do not converge", 1, true, true },
	[FULL_SVD] = { svd, "has singular values that do not converge", 1, true, true },
};

struct context {
	struct lapack_job job;
	int operand_count;
	int64_t sizes[MAX_OPERANDS]; /* the elements that each operand has for one matrix */
};

static bool is_all_finite(const double *values, int64_t count)
{
	for (int64_t i = 0; i < count; i++)
		if (!isfinite(values[i]))
			return false;
	return true;
}

static void fill_with_nan(const struct context *context, const struct call *call)
{
	for (int i = 0; i < context->operand_count; i++)
		for (int64_t j = 0; j < context->sizes[i]; j++)
			call->at[i][j] = NAN;
}

static lt_status run_each(const struct context *context, struct call *call)
{
	const struct lapack_job *job = &context->job;
	const char *fault = routines[job->routine].fault;

	for (int64_t matrix = 0; matrix < shape_numel(&job->stack); matrix++) {
		if (routines[job->routine].is_spectral &&
		    !is_all_finite(call->at[0], context->sizes[0]))
			fill_with_nan(context, call);
		else if (routines[job->routine].run(call))
			return job->stack.ndim ?
				       fail(LT_ERR_ARGUMENT, job->op,
					    "matrix %" PRId64 " of `%s` %s", matrix, job->name,
					    fault) :
				       fail(LT_ERR_ARGUMENT, job->op, "`%s` %s", job->name, fault);
		for (int i = 0; i < context->operand_count; i++)
			if (context->sizes[i])
				call->at[i] += context->sizes[i];
	}
	return LT_OK;
}

static lt_status run_stack(const lt_host_data *data, void *argument)
{
	const struct context *context = argument;
	const struct lapack_job *job = &context->job;
	double needed = 1;
	struct call call = { (int)job->m,     (int)job->n,
			     (int)job->k,     (int)min64(job->m, job->n),
			     job->routine,    .work = &needed,
			     .work_count = -1 };
	lt_status status;

	memcpy(call.at, data->outputs, context->operand_count * sizeof(*call.at));
	call.integers = calloc(call.shorter + 1, 8 * sizeof(int));
	if (call.integers && routines[job->routine].has_workspace)
		routines[job->routine].run(&call);
	/* A count that has overflowed inside LAPACK is negative. */
	call.work_count = (int)needed;
	call.work = needed >= 1 ? malloc(sizeof(double) * call.work_count) : NULL;
	if (call.integers && call.work)
		status = run_each(context, &call);
	else
		status = fail(LT_ERR_MEMORY, job->op, "out of memory for LAPACK's workspace");
	free(call.integers);
	free(call.work);
	return status;
}

static lt_status check_sizes(const struct context *context)
{
	const struct lapack_job *job = &context->job;
	int64_t most = max64(max64(job->m, job->n), job->k);

	for (int i = 0; i < context->operand_count; i++)
		most = max64(most, context->sizes[i]);
	if (most > INT_MAX)
		return fail(LT_ERR_LIMIT, job->op,
			    "`%s` calls for a matrix past the limit of 2^31 - 1 elements",
			    job->name);
	if (routines[job->routine].is_spectral && min64(job->m, job->n) > MAX_SPECTRUM)
		return fail(LT_ERR_LIMIT, job->op, "both sides of `%s` are past the limit of %d",
			    job->name, MAX_SPECTRUM);
	return LT_OK;
}

lt_status lapack_run(const struct lapack_job *job, lt_tensor *const *operands, int count)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct context context = { *job, count };
	int64_t matrices = shape_numel(&job->stack);

	for (int i = 0; i < count; i++) {
		if (!operands[i])
			return failed();
		context.sizes[i] = view_numel(operands[i]->view) / max64(matrices, 1);
	}
	TRY(check_sizes(&context));
	if (!matrices || is_fake(device_of(operands[0])))
		return LT_OK;
	pthread_once(&once, load);
	if (*load_problem)
		return fail(LT_ERR_UNAVAILABLE, job->op,
			    "LAPACK cannot be loaded: %s (install libopenblas0 or liblapack3)",
			    load_problem);
	return lt_call_host(
		run_stack, &context, operands, routines[job->routine].input_count, operands, count,
		LT_HOST(.name = job->op, .context_size = sizeof(context), .is_capturable = true));
}

lt_tensor *host_room(lt_shape shape, const lt_tensor *like)
{
	const struct device *device = like ? device_of(like) : NULL;

	if (!device)
		return NULL;
	return lt_empty(shape, LT_F64,
			LT_PLACE(.device = device_memory_of(device) ? "cpu" : device->name));
}

lt_tensor *host_copy(lt_shape shape, const lt_tensor *x)
{
	lt_tensor *copy = host_room(shape, x);

	return copy && !lt_copy_(copy, lt_to_device(lt_detach(x), device_of(copy)->name)) ? copy :
											    NULL;
}

lt_tensor *from_host(const lt_tensor *x, lt_dtype dtype, const struct device *device)
{
	return lt_to_device(lt_cast(x, float_dtype(dtype)), device->name);
}

void record_on_host(lt_tensor **results, int count, const struct step *step)
{
	for (int i = 1; i < count; i++)
		if (!results[i])
			results[0] = NULL;
	if (results[0] && record_results(results, count, step))
		results[0] = NULL;
}

lt_tensor *finish_on_host(lt_scope scope, const lt_tensor *x, lt_tensor *const *results,
			  lt_tensor **const *further, int further_count)
{
	lt_tensor *first = NULL, *converted[MAX_OPERANDS] = { 0 },
		  **wanted[MAX_OPERANDS] = { &first };

	for (int i = 0; i < further_count; i++)
		wanted[1 + i] = further[i];
	for (int i = 0; i <= further_count; i++)
		if (wanted[i])
			converted[i] = from_host(results[i], x->view->dtype, device_of(x));
	scope_return_all(scope, converted, wanted, 1 + further_count);
	return first;
}
