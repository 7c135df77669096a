/* SPDX-License-Identifier: MIT */
/* The types and constants of api.def. */
#ifndef LT_BACKENDS_CUDA_ABI_H
#define LT_BACKENDS_CUDA_ABI_H

#include <stddef.h>
#include <stdint.h>

typedef int CUresult, CUdevice, CUdevice_attribute, CUpointer_attribute, CUstreamCaptureMode,
	nvrtcResult;
typedef unsigned long long CUdeviceptr;
typedef struct CUctx_st *CUcontext;
typedef struct CUstream_st *CUstream;
typedef struct CUevent_st *CUevent;
typedef struct CUgraph_st *CUgraph;
typedef struct CUgraphExec_st *CUgraphExec;
typedef struct CUmod_st *CUmodule;
typedef struct CUfunc_st *CUfunction;
typedef struct nvrtc_program *nvrtcProgram;

typedef int cublasStatus_t, cublasComputeType_t, cudaDataType_t, cublasLtMatmulDescAttributes_t,
	cublasLtMatrixLayoutAttribute_t, cublasLtMatmulPreferenceAttributes_t;
typedef struct blas_handle *cublasLtHandle_t;
typedef struct blas_matmul *cublasLtMatmulDesc_t;
typedef struct blas_layout *cublasLtMatrixLayout_t;
typedef struct blas_preference *cublasLtMatmulPreference_t;

typedef struct {
	uint64_t data[8];
} cublasLtMatmulAlgo_t;

typedef struct {
	cublasLtMatmulAlgo_t algo;
	size_t workspaceSize;
	cublasStatus_t state;
	float wavesCount;
	int reserved[4];
} cublasLtMatmulHeuristicResult_t;

enum {
#define CONSTANT(name, value) name = (value),
#include "cuda/api.def"
};

#endif
