/* SPDX-License-Identifier: MIT */
/* The stand-in's modules: compiled in memory by TinyCC, which is quick enough for thousands. */
#include <libtcc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gpu/templates.h"
#include "stand_in.h"

#define MOST_ARGUMENT_BYTES 4096

EMBED_TEMPLATE(builtins, "tests/backends/cuda/builtins.kernel")
extern const char builtins_template[];

struct CUfunc_st {
	CUcontext context;
	void (*entry)(const void *arguments);
	size_t argument_bytes;
	unsigned threads;
	bool has_barriers;
};

struct CUmod_st {
	struct CUfunc_st function;
	TCCState *code;
	CUmodule next;
};

struct launch {
	CUfunction function;
	unsigned blocks;
	uint64_t arguments[MOST_ARGUMENT_BYTES / sizeof(uint64_t)];
};

static CUmodule modules;

/* Debian's libtcc.a was built for programs, so the C library's variables must seem to be ours. */
FILE *tcc_stdout __asm__("__wrap_stdout"), *tcc_stderr __asm__("__wrap_stderr");
char **tcc_environ __asm__("__wrap_environ");
extern FILE *real_stderr __asm__("__real_stderr");

static bool compile(CUmodule module, const char *image)
{
	static const char ending[] = "void enter_kernel(const arguments *given) { run(*given); }\n"
				     "const unsigned facts[] = { sizeof(arguments), THREADS };\n";
	TCCState *code = module->code = tcc_new();
	const unsigned *facts;
	char *source;
	int status;

	if (!code || asprintf(&source, "%s%s%s", builtins_template, image, ending) < 0)
		return false;
	tcc_stdout = tcc_stderr = real_stderr;
	tcc_set_options(code, "-Werror -Wimplicit-function-declaration");
	tcc_set_output_type(code, TCC_OUTPUT_MEMORY);
	status = tcc_compile_string(code, source);
	free(source);
	tcc_add_symbol(code, "threadIdx", &thread_index);
	tcc_add_symbol(code, "blockIdx", &block_index);
	tcc_add_symbol(code, "__syncthreads", synchronize_threads);
	tcc_add_symbol(code, "access_memory", access_memory);
	tcc_add_symbol(code, "ptx_cvt_f32_f16", ptx_cvt_f32_f16);
	tcc_add_symbol(code, "ptx_cvt_rn_f16_f32", ptx_cvt_rn_f16_f32);
	if (status || tcc_relocate(code, TCC_RELOCATE_AUTO))
		return false;
	facts = tcc_get_symbol(code, "facts");
	module->function = (struct CUfunc_st){ NULL, tcc_get_symbol(code, "enter_kernel"), facts[0],
					       facts[1], strstr(image, "barrier()") };
	return true;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
	ENTER();
	*module = calloc(1, sizeof(**module));
	if (!*module)
		return CUDA_ERROR_OUT_OF_MEMORY;
	(*module)->next = modules;
	modules = *module;
	if (!compile(*module, image))
		return CUDA_ERROR_INVALID_IMAGE;
	(*module)->function.context = context;
	return 0;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name)
{
	ENTER();
	*function = &module->function;
	return strcmp(name, "run") != 0 ? CUDA_ERROR_NOT_FOUND : 0;
}

static CUresult run_launch(const void *arguments)
{
	const struct launch *launch = arguments;
	CUfunction function = launch->function;

	return run_blocks(function->entry, launch->arguments, launch->blocks, function->threads,
			  function->has_barriers);
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
			unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
			CUstream stream, void **parameters, void **extra)
{
	struct launch launch;

	ENTER();
	if (function->context != context)
		return CUDA_ERROR_INVALID_HANDLE;
	if (!grid_x || grid_x > INT32_MAX || grid_y * grid_z * block_y * block_z != 1 ||
	    block_x != function->threads || shared_bytes || parameters ||
	    extra[0] != (void *)CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT ||
	    extra[2] != (void *)CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT || extra[4] ||
	    *(size_t *)extra[3] != function->argument_bytes ||
	    function->argument_bytes > MOST_ARGUMENT_BYTES)
		return CUDA_ERROR_INVALID_VALUE;
	launch.function = function;
	launch.blocks = grid_x;
	memcpy(launch.arguments, extra[1], function->argument_bytes);
	return enqueue(stream, run_launch, &launch,
		       offsetof(struct launch, arguments) + function->argument_bytes);
}
