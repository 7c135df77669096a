/* SPDX-License-Identifier: MIT */
/* The stand-in's NVRTC. Its "cubin" is the source as C, which modules.c compiles. */
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "stand_in.h"

enum { NVRTC_ERROR_INVALID_OPTION = 5, NVRTC_ERROR_COMPILATION = 6 };

struct nvrtc_program {
	char *source, *translated;
	size_t bytes;
};

nvrtcResult nvrtcVersion(int *major, int *minor)
{
	*major = *minor = 0; /* so that no real GPU is given these from the cache */
	return 0;
}

static const int known[] = { 75, 80, 90 };

nvrtcResult nvrtcGetNumSupportedArchs(int *count)
{
	*count = sizeof(known) / sizeof(*known);
	return 0;
}

nvrtcResult nvrtcGetSupportedArchs(int *architectures)
{
	memcpy(architectures, known, sizeof(known));
	return 0;
}

const char *nvrtcGetErrorString(nvrtcResult result)
{
	return result == NVRTC_ERROR_INVALID_OPTION ? "invalid option" : "no compilation";
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram *program, const char *source, const char *name,
			       int header_count, const char *const *headers,
			       const char *const *header_names)
{
	*program = calloc(1, sizeof(**program));
	if (*program)
		(*program)->source = strdup(source);
	return *program && (*program)->source ? 0 : NVRTC_ERROR_OUT_OF_MEMORY;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram *program)
{
	free((*program)->source);
	free((*program)->translated);
	free(*program);
	*program = NULL;
	return 0;
}

/* A PTX instruction becomes a call of its name, and each access to memory is checked. */
static void translate(FILE *out, char *line)
{
	char instruction[32], *linkage = strstr(line, "extern \"C\"");

	if (linkage)
		memset(linkage, ' ', strlen("extern \"C\""));
	if (strstr(line, "#define AT(type, address)"))
		line = "#define AT(type, address) (*(type *)access_memory(address, sizeof(type)))";
	if (sscanf(line, " asm(\"%31s", instruction) != 1) {
		fprintf(out, "%s\n", line);
		return;
	}
	for (char *dot = strchr(instruction, '.'); dot; dot = strchr(dot, '.'))
		*dot = '_';
	fprintf(out, "y = ptx_%s(x);\n", instruction);
}

static atomic_bool has_state, has_ended;

static void destroy_state(void)
{
	has_ended = true;
}

/* A compiler in C++ makes its static objects on first use, and exit() destroys them. */
static void use_state(void)
{
	if (!atomic_exchange(&has_state, true))
		atexit(destroy_state);
	if (has_ended)
		abort();
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int option_count, const char *const *options)
{
	FILE *out;

	if (option_count < 2 || strcmp(options[0], "-arch=sm_80") != 0 ||
	    strcmp(options[1], "--fmad=false") != 0)
		return NVRTC_ERROR_INVALID_OPTION;
	out = open_memstream(&program->translated, &program->bytes);
	if (!out)
		return NVRTC_ERROR_OUT_OF_MEMORY;
	for (char *rest = program->source; rest;) {
		use_state();
		translate(out, strsep(&rest, "\n"));
	}
	return fclose(out) ? NVRTC_ERROR_OUT_OF_MEMORY : 0;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t *bytes)
{
	*bytes = 1;
	return 0;
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char *log)
{
	*log = '\0';
	return 0;
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t *bytes)
{
	*bytes = program->bytes + 1;
	return program->translated ? 0 : NVRTC_ERROR_COMPILATION;
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char *cubin)
{
	memcpy(cubin, program->translated, program->bytes + 1);
	return 0;
}
