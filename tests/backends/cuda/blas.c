/* SPDX-License-Identifier: MIT */
/* The stand-in's cuBLASLt: column-major, and strict about layouts, alignment and workspace. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "stand_in.h"

enum { CUBLAS_STATUS_INVALID_VALUE = 7, CUBLAS_STATUS_EXECUTION_FAILED = 13 };
enum { A, B, C, D, MATRICES };

#define WORKSPACE_BYTES 4096
#define ATTRIBUTES 9

struct blas_matmul {
	int compute, scale;
	int64_t attributes[ATTRIBUTES];
};

struct blas_layout {
	int type;
	int64_t rows, columns, leading, attributes[ATTRIBUTES];
};

struct blas_preference {
	int64_t attributes[ATTRIBUTES];
};

struct call {
	struct blas_matmul matmul;
	struct blas_layout layouts[MATRICES];
	CUdeviceptr addresses[MATRICES], workspace;
	double alpha, beta;
};

cublasStatus_t cublasLtCreate(cublasLtHandle_t *handle)
{
	ENTER();
	*handle = (cublasLtHandle_t)context;
	return 0;
}

const char *cublasLtGetStatusString(cublasStatus_t status)
{
	return status == CUBLAS_STATUS_INVALID_VALUE ? "invalid value" : "execution failed";
}

static cublasStatus_t create(void *handle, const void *start, size_t bytes)
{
	void *object = malloc(bytes);

	if (object)
		memcpy(object, start, bytes);
	memcpy(handle, &object, sizeof(object));
	return object ? 0 : CUBLAS_STATUS_ALLOC_FAILED;
}

/* `sizes` has each known attribute's. */
static cublasStatus_t set(int64_t *attributes, const size_t *sizes, int attribute,
			  const void *value, size_t bytes)
{
	if (attribute < 0 || attribute >= ATTRIBUTES || bytes != sizes[attribute] || !bytes)
		return CUBLAS_STATUS_INVALID_VALUE;
	attributes[attribute] = bytes == 4 ? *(const int32_t *)value : *(const int64_t *)value;
	return 0;
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t *matmul, cublasComputeType_t compute,
					cudaDataType_t scale)
{
	return create(matmul, &(struct blas_matmul){ compute, scale }, sizeof(**matmul));
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t matmul)
{
	free(matmul);
	return 0;
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t matmul,
					      cublasLtMatmulDescAttributes_t attribute,
					      const void *value, size_t bytes)
{
	static const size_t sizes[ATTRIBUTES] = { [CUBLASLT_MATMUL_DESC_TRANSA] = 4,
						  [CUBLASLT_MATMUL_DESC_TRANSB] = 4,
						  [CUBLASLT_MATMUL_DESC_EPILOGUE] = 4,
						  [CUBLASLT_MATMUL_DESC_BIAS_POINTER] = 8 };

	return set(matmul->attributes, sizes, attribute, value, bytes);
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *layout, cudaDataType_t type,
					  uint64_t rows, uint64_t columns, int64_t leading)
{
	if (leading < (int64_t)rows || !rows || !columns)
		return CUBLAS_STATUS_INVALID_VALUE;
	return create(layout,
		      &(struct blas_layout){ type,
					     (int64_t)rows,
					     (int64_t)columns,
					     leading,
					     { [CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT] = 1 } },
		      sizeof(**layout));
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout)
{
	free(layout);
	return 0;
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout,
						cublasLtMatrixLayoutAttribute_t attribute,
						const void *value, size_t bytes)
{
	static const size_t sizes[ATTRIBUTES] = { [CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT] = 4,
						  [CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET] =
							  8 };

	return set(layout->attributes, sizes, attribute, value, bytes);
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t *preference)
{
	struct blas_preference start = { 0 };

	for (int i = 0; i < MATRICES; i++)
		start.attributes[CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES + i] = 256;
	return create(preference, &start, sizeof(start));
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference)
{
	free(preference);
	return 0;
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference,
						    cublasLtMatmulPreferenceAttributes_t attribute,
						    const void *value, size_t bytes)
{
	static const size_t sizes[ATTRIBUTES] = { 0, 8, 0, 4, 0, 4, 4, 4, 4 };

	return set(preference->attributes, sizes, attribute, value, bytes);
}

/* Its algorithm needs all the alignment that it was promised. It has none for a 13-fold sum. */
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle, cublasLtMatmulDesc_t matmul,
					      cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
					      cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
					      cublasLtMatmulPreference_t preference, int wanted,
					      cublasLtMatmulHeuristicResult_t *results, int *found)
{
	bool turns_a = matmul->attributes[CUBLASLT_MATMUL_DESC_TRANSA];
	bool turns_b = matmul->attributes[CUBLASLT_MATMUL_DESC_TRANSB];
	int64_t depth = turns_a ? a->rows : a->columns;
	bool is_double = d->type == CUDA_R_64F;

	if (wanted < 1 || (turns_a ? a->columns : a->rows) != d->rows ||
	    (turns_b ? b->rows : b->columns) != d->columns ||
	    (turns_b ? b->columns : b->rows) != depth || c != d || a->type != d->type ||
	    b->type != d->type || is_double != (matmul->compute == CUBLAS_COMPUTE_64F) ||
	    matmul->scale != (is_double ? CUDA_R_64F : CUDA_R_32F) ||
	    preference->attributes[CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES] < WORKSPACE_BYTES)
		return CUBLAS_STATUS_INVALID_VALUE;
	*results = (cublasLtMatmulHeuristicResult_t){ .workspaceSize = WORKSPACE_BYTES };
	memcpy(results->algo.data,
	       &preference->attributes[CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES],
	       MATRICES * sizeof(int64_t));
	*found = depth != 13;
	return *found ? 0 : CUBLAS_STATUS_NOT_SUPPORTED;
}

static size_t size_of(int type)
{
	return type == CUDA_R_64F ? 8 : type == CUDA_R_32F ? 4 : 2;
}

static double load(int type, const void *data, int64_t at)
{
	uint32_t bits;
	float single;

	if (type == CUDA_R_64F)
		return ((const double *)data)[at];
	if (type == CUDA_R_32F)
		return ((const float *)data)[at];
	if (type == CUDA_R_16F)
		return ptx_cvt_f32_f16(((const uint16_t *)data)[at]);
	bits = (uint32_t)((const uint16_t *)data)[at] << 16;
	memcpy(&single, &bits, sizeof(single));
	return single;
}

static void store(int type, void *data, int64_t at, double value)
{
	float single = (float)value;
	uint32_t bits;

	memcpy(&bits, &single, sizeof(bits));
	if (type == CUDA_R_64F)
		((double *)data)[at] = value;
	else if (type == CUDA_R_32F)
		((float *)data)[at] = single;
	else if (type == CUDA_R_16F)
		((uint16_t *)data)[at] = ptx_cvt_rn_f16_f32(single);
	else
		((uint16_t *)data)[at] =
			isnan(single) ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

static void *matrix_of(const struct call *call, int which, int64_t batch)
{
	const struct blas_layout *layout = &call->layouts[which];
	size_t size = size_of(layout->type);

	return reach(
		call->addresses[which] +
			batch * layout->attributes[CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET] *
				size,
		((layout->columns - 1) * layout->leading + layout->rows) * size);
}

static double dot(const struct call *call, const void *a, const void *b, int64_t row,
		  int64_t column)
{
	bool turns_a = call->matmul.attributes[CUBLASLT_MATMUL_DESC_TRANSA];
	bool turns_b = call->matmul.attributes[CUBLASLT_MATMUL_DESC_TRANSB];
	const struct blas_layout *first = &call->layouts[A], *second = &call->layouts[B];
	double sum = 0;

	for (int64_t k = 0; k < (turns_a ? first->rows : first->columns); k++)
		sum += load(first->type, a,
			    turns_a ? k + row * first->leading : row + k * first->leading) *
		       load(first->type, b,
			    turns_b ? column + k * second->leading : k + column * second->leading);
	return sum;
}

static CUresult multiply(const void *arguments)
{
	const struct call *call = arguments;
	const struct blas_layout *out = &call->layouts[D];
	bool has_bias =
		call->matmul.attributes[CUBLASLT_MATMUL_DESC_EPILOGUE] == CUBLASLT_EPILOGUE_BIAS;
	const void *bias = reach(call->matmul.attributes[CUBLASLT_MATMUL_DESC_BIAS_POINTER],
				 out->rows * size_of(out->type));
	void *workspace = reach(call->workspace, WORKSPACE_BYTES);

	if (!workspace || (has_bias && !bias))
		return CUDA_ERROR_ILLEGAL_ADDRESS;
	memset(workspace, 0xff, WORKSPACE_BYTES);
	for (int64_t batch = 0; batch < out->attributes[CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT];
	     batch++) {
		void *a = matrix_of(call, A, batch), *b = matrix_of(call, B, batch);
		void *c = matrix_of(call, C, batch), *d = matrix_of(call, D, batch);

		if (!a || !b || !c || !d)
			return CUDA_ERROR_ILLEGAL_ADDRESS;
		for (int64_t i = 0; i < out->rows * out->columns; i++) {
			int64_t row = i % out->rows, at = row + i / out->rows * out->leading;

			store(out->type, d, at,
			      call->alpha * dot(call, a, b, row, i / out->rows) +
				      (call->beta != 0 ? call->beta * load(out->type, c, at) : 0) +
				      (has_bias ? load(out->type, bias, row) : 0));
		}
	}
	return 0;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t matmul,
			      const void *alpha, const void *a, cublasLtMatrixLayout_t a_layout,
			      const void *b, cublasLtMatrixLayout_t b_layout, const void *beta,
			      const void *c, cublasLtMatrixLayout_t c_layout, void *d,
			      cublasLtMatrixLayout_t d_layout,
			      const cublasLtMatmulAlgo_t *algorithm, void *workspace,
			      size_t workspace_bytes, CUstream stream)
{
	struct call call = { *matmul,
			     { *a_layout, *b_layout, *c_layout, *d_layout },
			     { (uintptr_t)a, (uintptr_t)b, (uintptr_t)c, (uintptr_t)d },
			     (uintptr_t)workspace,
			     load(matmul->scale, alpha, 0),
			     load(matmul->scale, beta, 0) };

	ENTER();
	if (handle != (cublasLtHandle_t)context || workspace_bytes < WORKSPACE_BYTES ||
	    call.workspace % 256)
		return CUBLAS_STATUS_INVALID_VALUE;
	for (int i = 0; i < MATRICES; i++)
		if (call.addresses[i] % algorithm->data[i] ||
		    call.layouts[i].attributes[CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT] !=
			    d_layout->attributes[CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT])
			return CUBLAS_STATUS_INVALID_VALUE;
	return enqueue(stream, multiply, &call, sizeof(call)) ? CUBLAS_STATUS_EXECUTION_FAILED : 0;
}
