/* SPDX-License-Identifier: MIT */
/* From source to a cubin, through NVRTC. */
#include <stdio.h>
#include <stdlib.h>

#include "core/error.h"
#include "cuda/context.h"
#include "gpu/templates.h"

/* A kernel calls fma() where it wants one, so that no result depends on what the compiler fuses. */
#define NO_CONTRACTION "--fmad=false"

#define MAX_ARCHITECTURES 256

EMBED_TEMPLATE(cuda_dialect, "backends/cuda/dialect.kernel")

/* If NVRTC does not list its architectures, assume that it knows this one. Its list is sorted. */
static lt_status check_architecture(const char *op, int capability, int major, int minor)
{
	int known[MAX_ARCHITECTURES], count = 0;

	if (api.nvrtcGetNumSupportedArchs(&count) || count < 1 || count > MAX_ARCHITECTURES ||
	    api.nvrtcGetSupportedArchs(known))
		return LT_OK;
	for (int i = 0; i < count; i++)
		if (known[i] == capability)
			return LT_OK;
	return fail(LT_ERR_UNAVAILABLE, op,
		    "NVRTC %d.%d cannot compile for this GPU's sm_%d (install %s CUDA Toolkit)",
		    major, minor, capability, capability < known[0] ? "an older" : "a newer");
}

lt_status cuda_describe_compiler(const char *op, struct cuda *cuda)
{
	int major = 0, minor = 0;

	TRY(api_load(op, LIBRARY_NVRTC));
	api.nvrtcVersion(&major, &minor);
	snprintf(cuda->gpu.compiler, sizeof(cuda->gpu.compiler), "NVRTC %d.%d %s " NO_CONTRACTION,
		 major, minor, cuda->architecture);
	return check_architecture(op, cuda->capability, major, minor);
}

static lt_status report_failure(const struct job *job, nvrtcProgram program, nvrtcResult result)
{
	lt_status status = result == NVRTC_ERROR_OUT_OF_MEMORY ? LT_ERR_MEMORY : LT_ERR_DEVICE;
	size_t bytes = 0;
	char *log = program && !api.nvrtcGetProgramLogSize(program, &bytes) ? calloc(bytes + 1, 1) :
									      NULL;

	if (log)
		api.nvrtcGetProgramLog(program, log);
	record_error(status, 0, job->op, "compiling a kernel with %s: %s: %s", job->gpu->compiler,
		     api.nvrtcGetErrorString(result), log ? log : "");
	free(log);
	return status;
}

static nvrtcResult take_cubin(nvrtcProgram program, struct binary *binary)
{
	nvrtcResult result = api.nvrtcGetCUBINSize(program, &binary->bytes);

	if (result)
		return result;
	binary->data = malloc(binary->bytes);
	return binary->data ? api.nvrtcGetCUBIN(program, binary->data) : NVRTC_ERROR_OUT_OF_MEMORY;
}

lt_status cuda_compile(const struct job *job, const char *source, struct binary *binary)
{
	const char *options[] = { cuda_of(job->gpu)->architecture, NO_CONTRACTION,
				  "--disable-warnings" };
	nvrtcProgram program = NULL;
	nvrtcResult result =
		api.nvrtcCreateProgram(&program, source, "kernel.cu", 0, NULL, NULL)   ?:
			api.nvrtcCompileProgram(program, ARRAY_SIZE(options), options) ?:
			take_cubin(program, binary);
	lt_status status = result ? report_failure(job, program, result) : LT_OK;

	if (program)
		api.nvrtcDestroyProgram(&program);
	return status;
}
