/* SPDX-License-Identifier: MIT */
/* Loading NVIDIA's libraries. */
#include "cuda/api.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

#include "core/error.h"
#include "core/util.h"

#define OLDEST_MAJOR 12

struct api api;

static const struct {
	const char *name, *file;
} libraries[LIBRARY_COUNT] = {
	[LIBRARY_DRIVER] = { "the NVIDIA driver", "libcuda.so" },
	[LIBRARY_NVRTC] = { "NVRTC, from the CUDA Toolkit", "libnvrtc.so" },
	[LIBRARY_BLAS] = { "cuBLASLt, from the CUDA Toolkit", "libcublasLt.so" },
};

static const struct {
	enum library library;
	const char *name;
	void *slot;
} symbols[] = {
#define CALL(library, result, symbol, parameters) { LIBRARY_##library, #symbol, &api.symbol },
#include "cuda/api.def"
};

static void *open_version(enum library library, int version)
{
	char file[32];

	snprintf(file, sizeof(file), "%s.%d", libraries[library].file, version);
	return dlopen(file, RTLD_LAZY | RTLD_LOCAL);
}

/*
 * Loads a library and its symbols. Returns NULL on success, and otherwise the reason for the
 * failure.
 */
static const char *load(enum library library)
{
	void *handle = library == LIBRARY_DRIVER ? open_version(library, 1) : NULL;
	int version = 0;

	if (library != LIBRARY_DRIVER) {
		if (api.cuDriverGetVersion(&version) || version / 1000 < OLDEST_MAJOR)
			return "the driver is older than CUDA 12";
		for (int major = version / 1000; !handle && major >= OLDEST_MAJOR; major--)
			handle = open_version(library, major);
	}
	if (!handle)
		return dlerror();
	for (size_t i = 0; i < ARRAY_SIZE(symbols); i++) {
		void **slot = symbols[i].slot;

		if (symbols[i].library != library)
			continue;
		*slot = dlsym(handle, symbols[i].name);
		if (!*slot)
			return dlerror();
	}
	return NULL;
}

lt_status api_load(const char *op, enum library library)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	static bool is_loaded[LIBRARY_COUNT];
	const char *problem;

	pthread_mutex_lock(&lock);
	problem = is_loaded[library] ? NULL : load(library);
	is_loaded[library] = !problem;
	pthread_mutex_unlock(&lock);
	if (problem)
		return fail(LT_ERR_UNAVAILABLE, op,
			    "CUDA needs %s: %s (install it, or add its folder to LD_LIBRARY_PATH)",
			    libraries[library].name, problem);
	return LT_OK;
}
