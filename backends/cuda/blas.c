/* SPDX-License-Identifier: MIT */
/* Float matmul through cuBLASLt. That library is column-major, so it is asked for b^T times a^T. */
#include <stdlib.h>

#include "core/error.h"
#include "core/hash.h"
#include "cuda/context.h"
#include "gpu/commands/commands.h"

#define WORKSPACE_BYTES (32 * MiB) /* what NVIDIA advises for Hopper */
#define PLANS 1024
#define BEST_ALIGNMENT 256
#define MIN_BIAS_ALIGNMENT 16

/* The matrices in cuBLAS's order: our b, our a, and the result. */
enum { FIRST, SECOND, RESULT, MATRICES };

/* A column-major matrix as it lies in memory. */
struct matrix {
	int64_t rows, columns, leading, batch_stride, is_transposed, alignment;
};

/* This struct has no padding, so that it can be hashed and compared bytewise. */
struct problem {
	struct matrix matrices[MATRICES];
	int64_t dtype, batch, allows_tf32;
	int64_t bias_alignment; /* 0 if there is no bias */
};

struct plan {
	struct problem problem;
	cublasLtMatmulDesc_t matmul;
	cublasLtMatrixLayout_t layouts[MATRICES];
	cublasLtMatmulHeuristicResult_t choice;
	int choices;
};

struct blas {
	cublasLtHandle_t handle;
	/* indexed by the problem's hash; a collision evicts the old plan */
	struct plan plans[PLANS];
};

#define SET(setter, object, attribute, type, value) \
	api.cublasLt##setter##SetAttribute(object, attribute, &(type){ value }, sizeof(type))

static lt_status check(const struct job *job, cublasStatus_t status)
{
	if (!status)
		return LT_OK;
	return fail(status == CUBLAS_STATUS_ALLOC_FAILED ? LT_ERR_MEMORY : LT_ERR_DEVICE, job->op,
		    "cuBLASLt failed on %s: %s", job->gpu->device->name,
		    api.cublasLtGetStatusString(status));
}

static int64_t alignment_of(uint64_t bytes)
{
	bytes |= BEST_ALIGNMENT;
	return (int64_t)(bytes & -bytes);
}

/*
 * Describes a view for cuBLASLt. Returns false unless one of the matrix's strides is 1, no element
 * of a matrix repeats, and a single stride covers the batch.
 */
static bool describe(const struct view *view, struct matrix *matrix)
{
	int row = view->shape.ndim - 2, column = row + 1;
	const int64_t *dims = view->shape.dims, *strides = view->strides;
	bool is_transposed = dims[column] > 1 && strides[column] != 1;
	int inner = is_transposed ? row : column, outer = is_transposed ? column : row;
	struct operands operands;
	struct grid batch;

	operands_of(&operands, &view, 1);
	grid_of(&batch, &operands, &view->shape, (1u << row) - 1, NULL);
	*matrix = (struct matrix){ dims[inner], dims[outer],
				   dims[outer] > 1 ? strides[outer] : dims[inner],
				   batch.rank ? batch.axes[0].strides[0] : 0, is_transposed };
	matrix->alignment =
		alignment_of(view_address(view) | matrix->batch_stride * dtypes[view->dtype].size);
	return (dims[inner] == 1 || strides[inner] == 1) && matrix->leading >= matrix->rows &&
	       matrix->leading <= INT32_MAX && batch.rank <= 1 && matrix->batch_stride >= 0;
}

static bool repeats_within_matrix(const struct view *view)
{
	for (int axis = view->shape.ndim - 2; axis < view->shape.ndim; axis++)
		if (view->shape.dims[axis] > 1 && !view->strides[axis])
			return true;
	return false;
}

/*
 * Returns true if the addend is one dense row that is added to every row, and is aligned well
 * enough for any algorithm.
 */
static bool is_bias(const struct view *addend)
{
	int last = addend->shape.ndim - 1;

	for (int axis = 0; axis <= last; axis++)
		if (addend->shape.dims[axis] > 1 && addend->strides[axis] != (axis == last))
			return false;
	return view_address(addend) % MIN_BIAS_ALIGNMENT == 0;
}

static void forget(struct plan *plan)
{
	if (plan->matmul)
		api.cublasLtMatmulDescDestroy(plan->matmul);
	for (int i = 0; i < MATRICES; i++)
		if (plan->layouts[i])
			api.cublasLtMatrixLayoutDestroy(plan->layouts[i]);
	*plan = (struct plan){ 0 };
}

static cublasStatus_t make_descriptors(struct plan *plan, const struct problem *problem)
{
	static const cudaDataType_t types[DTYPE_COUNT] = { [LT_F16] = CUDA_R_16F,
							   [LT_BF16] = CUDA_R_16BF,
							   [LT_F32] = CUDA_R_32F,
							   [LT_F64] = CUDA_R_64F };
	const struct matrix *matrices = problem->matrices;
	cublasComputeType_t compute = problem->dtype == LT_F64 ? CUBLAS_COMPUTE_64F :
				      problem->allows_tf32     ? CUBLAS_COMPUTE_32F_FAST_TF32 :
								 CUBLAS_COMPUTE_32F;
	cublasStatus_t status =
		api.cublasLtMatmulDescCreate(&plan->matmul, compute, types[compute_dtype(problem->dtype)]) ?:
			SET(MatmulDesc, plan->matmul, CUBLASLT_MATMUL_DESC_TRANSA, int32_t, matrices[FIRST].is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N) ?:
			SET(MatmulDesc, plan->matmul, CUBLASLT_MATMUL_DESC_TRANSB, int32_t, matrices[SECOND].is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N) ?:
			SET(MatmulDesc, plan->matmul, CUBLASLT_MATMUL_DESC_EPILOGUE, uint32_t,
			    problem->bias_alignment ? CUBLASLT_EPILOGUE_BIAS :
						      CUBLASLT_EPILOGUE_DEFAULT);

	for (int i = 0; !status && i < MATRICES; i++)
		status = api.cublasLtMatrixLayoutCreate(&plan->layouts[i], types[problem->dtype],
							matrices[i].rows, matrices[i].columns,
							matrices[i].leading) ?:
			 SET(MatrixLayout, plan->layouts[i], CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
			     int32_t, problem->batch) ?:
			 SET(MatrixLayout, plan->layouts[i],
			     CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, int64_t,
			     matrices[i].batch_stride);
	return status;
}

static cublasStatus_t choose_algorithm(struct blas *blas, struct plan *plan,
				       const struct problem *problem)
{
	static const int alignments[][2] = {
		{ CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, FIRST },
		{ CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, SECOND },
		{ CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, RESULT },
		{ CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, RESULT },
	};
	/* Partial sums must not be stored in a half type, where they would be rounded twice. */
	uint32_t schemes =
		CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE |
		(dtypes[problem->dtype].size > 2 ? CUBLASLT_REDUCTION_SCHEME_INPLACE : 0);
	cublasLtMatmulPreference_t limits;
	cublasStatus_t status = api.cublasLtMatmulPreferenceCreate(&limits);

	if (status)
		return status;
	status =
		SET(MatmulPreference, limits, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t, WORKSPACE_BYTES) ?:
			SET(MatmulPreference, limits, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
			    uint32_t, schemes);
	for (size_t i = 0; !status && i < ARRAY_SIZE(alignments); i++)
		status = SET(MatmulPreference, limits, alignments[i][0], uint32_t,
			     problem->matrices[alignments[i][1]].alignment);
	if (!status)
		status = api.cublasLtMatmulAlgoGetHeuristic(
			blas->handle, plan->matmul, plan->layouts[FIRST], plan->layouts[SECOND],
			plan->layouts[RESULT], plan->layouts[RESULT], limits, 1, &plan->choice,
			&plan->choices);
	if (status || plan->choice.state)
		plan->choices = 0;
	api.cublasLtMatmulPreferenceDestroy(limits);
	return status == CUBLAS_STATUS_NOT_SUPPORTED ? 0 : status;
}

static cublasStatus_t set_bias(struct plan *plan, uint64_t bias)
{
	return bias ? SET(MatmulDesc, plan->matmul, CUBLASLT_MATMUL_DESC_BIAS_POINTER, uint64_t,
			  bias) :
		      0;
}

static cublasStatus_t prepare(struct blas *blas, struct plan *plan, const struct problem *problem,
			      uint64_t bias)
{
	cublasStatus_t status;

	if (!memcmp(&plan->problem, problem, sizeof(*problem)))
		return set_bias(plan, bias);
	forget(plan);
	/* The bias is set first, because the choice of algorithm depends on its alignment. */
	status = make_descriptors(plan, problem) ?:
			 set_bias(plan, bias)	 ?:
						   choose_algorithm(blas, plan, problem);
	if (!status)
		plan->problem = *problem;
	return status;
}

static lt_status open_blas(struct job *job)
{
	struct blas *blas;

	TRY(api_load(job->op, LIBRARY_BLAS));
	blas = calloc(1, sizeof(*blas));
	if (!blas)
		return fail(LT_ERR_MEMORY, job->op, "out of memory");
	if (check(job, api.cublasLtCreate(&blas->handle))) {
		free(blas);
		return failed();
	}
	cuda_of(job->gpu)->blas = blas;
	return LT_OK;
}

static void *pointer_to(const struct view *view)
{
	return (void *)(uintptr_t)view_address(view);
}

/* `addend` may be NULL. It is a bias if problem->bias_alignment is set, and else has any layout. */
static lt_status multiply(struct job *job, const struct problem *problem, const struct view *views,
			  const struct view *addend, bool *is_done)
{
	static const float singles[] = { 0, 1 };
	static const double doubles[] = { 0, 1 };
	struct cuda *cuda = cuda_of(job->gpu);
	bool is_double = problem->dtype == LT_F64, adds = addend && !problem->bias_alignment;
	uint64_t workspace = 0;
	cublasStatus_t status;
	struct plan *plan;

	if (!cuda->blas)
		TRY(open_blas(job));
	plan = &cuda->blas->plans[hash_bytes(problem, sizeof(*problem)) % PLANS];
	TRY(check(job,
		  prepare(cuda->blas, plan, problem, addend && !adds ? view_address(addend) : 0)));
	if (!plan->choices)
		return LT_OK;
	if (plan->choice.workspaceSize)
		TRY(job_scratch_bytes(job,
				      max64((int64_t)plan->choice.workspaceSize, BEST_ALIGNMENT),
				      &workspace));
	if (adds)
		TRY(gpu_copy(job, &views[RESULT], addend));
	status = api.cublasLtMatmul(
		cuda->blas->handle, plan->matmul,
		is_double ? (const void *)&doubles[1] : &singles[1], pointer_to(&views[FIRST]),
		plan->layouts[FIRST], pointer_to(&views[SECOND]), plan->layouts[SECOND],
		is_double ? (const void *)&doubles[adds] : &singles[adds],
		pointer_to(&views[RESULT]), plan->layouts[RESULT], pointer_to(&views[RESULT]),
		plan->layouts[RESULT], &plan->choice.algo, (void *)(uintptr_t)workspace,
		plan->choice.workspaceSize, launch_stream(cuda));
	*is_done = status != CUBLAS_STATUS_NOT_SUPPORTED;
	return *is_done ? check(job, status) : LT_OK;
}

lt_status cuda_matmul(struct job *job, const struct command *command, bool *is_done)
{
	const struct view *addend = command->input_count > 2 ? command->in[2] : NULL;
	struct view views[] = { *command->in[1], *command->in[0], *command->out[0] };
	const lt_shape *shape = &views[RESULT].shape;
	int64_t rows = shape->dims[shape->ndim - 2], columns = shape->dims[shape->ndim - 1];
	int64_t depth = views[SECOND].shape.dims[shape->ndim - 1];
	lt_dtype dtype = views[RESULT].dtype;
	struct problem problem = {
		.dtype = dtype,
		.batch = shape_numel(shape) / (rows * columns),
		.allows_tf32 = dtype == LT_F32 && job->gpu->device->allows_tf32,
		.bias_alignment =
			addend && is_bias(addend) ? alignment_of(view_address(addend)) : 0,
	};
	lt_status status;

	if (!is_float(dtype) || !depth || (rows | columns | depth | problem.batch) > INT32_MAX ||
	    repeats_within_matrix(&views[FIRST]) || repeats_within_matrix(&views[SECOND]))
		return LT_OK;
	for (int i = 0; i < MATRICES; i++) {
		struct view given = views[i];

		if (describe(&views[i], &problem.matrices[i]))
			continue;
		TRY(job_scratch(job, &views[i], NULL));
		TRY(gpu_copy(job, &views[i], &given));
		describe(&views[i], &problem.matrices[i]);
	}
	/* An algorithm reads the bias with loads as wide as its stores to the result. */
	if (problem.bias_alignment)
		problem.matrices[RESULT].alignment =
			min64(problem.matrices[RESULT].alignment, problem.bias_alignment);
	TRY(cuda_check(job->op, job->gpu->device,
		       api.cuCtxPushCurrent_v2(cuda_of(job->gpu)->context)));
	status = multiply(job, &problem, views, addend, is_done);
	leave_context(0);
	return status;
}
