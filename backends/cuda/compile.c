/* SPDX-License-Identifier: MIT */
/* From source to a cubin, through NVRTC. */
#include <stdio.h>
#include <stdlib.h>

#include "core/error.h"
#include "cuda/context.h"
#include "gpu/templates.h"

/* A kernel asks for each fused multiply-add by name, so that no result depends on fusion. */
#define NO_CONTRACTION "--fmad=false"

EMBED_TEMPLATE(cuda_dialect, "backends/cuda/dialect.kernel")

lt_status cuda_describe_compiler(const char *op, struct cuda *cuda)
{
	int major = 0, minor = 0;

	TRY(api_load(op, LIBRARY_NVRTC));
	api.nvrtcVersion(&major, &minor);
	snprintf(cuda->gpu.compiler, sizeof(cuda->gpu.compiler), "NVRTC %d.%d %s " NO_CONTRACTION,
		 major, minor, cuda->architecture);
	return LT_OK;
}

static lt_status report(const struct job *job, nvrtcProgram program, nvrtcResult result)
{
	lt_status status = result == NVRTC_ERROR_OUT_OF_MEMORY ? LT_ERR_MEMORY : LT_ERR_DEVICE;
	size_t bytes = 0;
	char *log = program && !api.nvrtcGetProgramLogSize(program, &bytes) ? calloc(bytes + 1, 1) :
									      NULL;

	if (log)
		api.nvrtcGetProgramLog(program, log);
	record_error(status, 0, "%s: compiling a kernel with %s: %s: %s", job->op,
		     job->gpu->compiler, api.nvrtcGetErrorString(result), log ? log : "");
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
	lt_status status = result ? report(job, program, result) : LT_OK;

	if (program)
		api.nvrtcDestroyProgram(&program);
	return status;
}
