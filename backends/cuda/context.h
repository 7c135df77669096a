/* SPDX-License-Identifier: MIT */
/* One NVIDIA GPU, on its primary context. */
#ifndef LT_BACKENDS_CUDA_CONTEXT_H
#define LT_BACKENDS_CUDA_CONTEXT_H

#include "cuda/api.h"
#include "gpu/job.h"

#define STAGING_BUFFERS 2

/*
 * A staging buffer on the GPU receives an upload while queued work may still be using the target.
 */
struct staging_buffer {
	CUdeviceptr address;
	CUevent emptied;
};

struct cuda {
	struct gpu gpu;
	CUcontext context;
	CUstream compute, capture;
	int capability;	       /* 90 for sm_90 */
	char architecture[24]; /* the capability as an option for NVRTC */

	struct {
		pthread_mutex_t lock;
		CUstream stream;
		struct staging_buffer staging_buffers[STAGING_BUFFERS];
		unsigned next_buffer;
	} upload;

	struct {
		pthread_mutex_t lock;
		CUstream stream;
		CUevent computed;
	} download;

	struct blas *blas; /* NULL until the first matmul */
};

static inline struct cuda *cuda_of(const struct gpu *gpu)
{
	return container_of(gpu, struct cuda, gpu);
}

/* Returns the stream for a job's launches. */
static inline CUstream launch_stream(const struct cuda *cuda)
{
	return cuda->gpu.sequence ? cuda->capture : cuda->compute;
}

static inline CUresult leave_context(CUresult result)
{
	CUcontext ours;

	api.cuCtxPopCurrent_v2(&ours);
	return result;
}

/*
 * Makes `calls` in the GPU's context and gives their result. It then restores the thread's context.
 */
#define IN_CONTEXT(cuda, calls) (api.cuCtxPushCurrent_v2((cuda)->context) ?: leave_context(calls))

/* Turns the driver's result into a status. */
lt_status cuda_check(const char *op, const struct device *device, CUresult result);

/* compile.c */
extern const char cuda_dialect_template[];
lt_status cuda_describe_compiler(const char *op, struct cuda *cuda);
lt_status cuda_compile(const struct job *job, const char *source, struct binary *binary);

/* blas.c */
lt_status cuda_matmul(struct job *job, const struct command *command, bool *is_done);

/* graphs.c */
lt_status cuda_record(const struct job *job, lt_status (*issue)(void *context), void *context,
		      void **recording);
lt_status cuda_play(const struct job *job, void *recording);
void cuda_forget(struct gpu *gpu, void *recording);

/* memory.c */
bool cuda_holds(const struct device *device, uint64_t address, size_t bytes);
extern const struct device_memory cuda_memory;
lt_status cuda_allocate(const struct job *job, size_t bytes, uint64_t *address);
void cuda_free(struct gpu *gpu, uint64_t address);

#endif
