/* SPDX-License-Identifier: MIT */
/*
 * A stand-in for NVIDIA's driver, NVRTC and cuBLASLt. It runs the generated source on the host,
 * puts all work off until something waits for it, and refuses what NVIDIA's documentation forbids.
 */
#ifndef LT_TESTS_CUDA_STAND_IN_H
#define LT_TESTS_CUDA_STAND_IN_H

#include <stdbool.h>

#include "cuda/abi.h"

#define CALL(library, result, symbol, parameters) \
	__attribute__((visibility("default"))) result symbol parameters;
#include "cuda/api.def"

enum {
	CUDA_ERROR_INVALID_VALUE = 1,
	CUDA_ERROR_NOT_INITIALIZED = 3,
	CUDA_ERROR_INVALID_DEVICE = 101,
	CUDA_ERROR_INVALID_IMAGE = 200,
	CUDA_ERROR_INVALID_CONTEXT = 201,
	CUDA_ERROR_INVALID_HANDLE = 400,
	CUDA_ERROR_NOT_FOUND = 500,
	CUDA_ERROR_ILLEGAL_ADDRESS = 700,
	CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED = 712,
	CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED = 713,
	CUDA_ERROR_MISALIGNED_ADDRESS = 716,
	CUDA_ERROR_LAUNCH_FAILED = 719,
	CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED = 900,
};

#define GPUS 2
#define GPU_BYTES ((size_t)3 << 30)

/* What a test can set, and learn. */
extern __attribute__((visibility("default"))) struct stand_in {
	int capability;
	int calls_until_failure; /* of those that ENTER(); the one that reaches 0 is out of memory
				  */
	int objects;		 /* streams, events, host allocations and references to contexts */
} stand_in;

struct CUctx_st {
	int ordinal;
	CUresult failure; /* which every later call reports */
	size_t used_bytes;
};

/* context.c. ENTER() takes the one lock until the function returns, and declares `context`. */
CUcontext enter(void);
void leave(CUcontext *unused);
#define ENTER()                                                              \
	__attribute__((cleanup(leave))) CUcontext context = enter();         \
	if (stand_in.calls_until_failure && !--stand_in.calls_until_failure) \
		return CUDA_ERROR_OUT_OF_MEMORY;                             \
	if (!context || context->failure)                                    \
	return context ? context->failure : CUDA_ERROR_INVALID_CONTEXT

/* memory.c. NULL unless all the bytes lie in one allocation. */
void *reach(CUdeviceptr address, size_t bytes);

/* streams.c. The work gets a copy of `arguments`, as late as the stream's order allows. */
typedef CUresult work(const void *arguments);
CUresult enqueue(CUstream stream, work *run, const void *arguments, size_t bytes);

/* halves.c */
float ptx_cvt_f32_f16(uint16_t half);
uint16_t ptx_cvt_rn_f16_f32(float value);

/* threads.c. A fault ends the kernel. */
CUresult run_blocks(void (*kernel)(const void *), const void *arguments, unsigned blocks,
		    unsigned count, bool has_barriers);
void synchronize_threads(void);
void *access_memory(CUdeviceptr address, size_t bytes);
extern unsigned thread_index, block_index;

#endif
