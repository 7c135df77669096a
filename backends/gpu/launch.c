/* SPDX-License-Identifier: MIT */
/* Finding a kernel among those that are loaded, and launching it. */
#include <fenv.h>
#include <stdlib.h>
#include <string.h>

#include "core/error.h"
#include "core/hash.h"
#include "device/exit.h"
#include "gpu/disk_cache.h"
#include "gpu/kernel.h"
#include "gpu/source.h"

#define BUCKETS 4096

/* 32-bit indices are used up to this bound, which leaves room for items and tiles past the end. */
#define MAX_NARROW_INDEX (0x1p31 - 0x1p20)

/*
 * A key holds a variant's words, then a word for the program's results, and one for each
 * instruction.
 */
struct key {
	size_t bytes;
	uint64_t words[sizeof(struct variant) / sizeof(uint64_t) + 1 + MAX_INSTRUCTIONS];
};

struct loaded {
	struct loaded *next;
	void *function;
	bool has_run;
	size_t key_bytes;
	char key[];
};

struct kernel_table {
	struct loaded *buckets[BUCKETS];
};

static void make_key(const struct kernel *kernel, struct key *key)
{
	const struct program *program = kernel->program;
	uint64_t *word;

	key->bytes = offsetof(struct variant, settings) +
		     kernel->variant.setting_count * sizeof(struct setting);
	memcpy(key->words, &kernel->variant, key->bytes);
	if (!program)
		return;
	word = key->words + key->bytes / sizeof(*word);
	*word = 0;
	memcpy(word++, program->results, kernel->outputs);
	for (int i = 0; i < program->length; i++) {
		const struct instruction *step = &program->code[i];

		*word = step->op | step->dtype << 16;
		for (int j = 0; j < opcode_arity(step->op) + (step->op == OP_LOAD); j++)
			*word |= (uint64_t)step->args[j] << (24 + 8 * j);
		word++;
	}
	key->bytes = (word - key->words) * sizeof(*word);
}

/*
 * A compiler rounds constants in its thread's rounding mode. The binary is cached for other
 * programs too, so it is built in the default mode.
 */
static lt_status build(const struct job *job, const struct kernel *kernel, void **function)
{
	const struct gpu_driver *driver = job->gpu->driver;
	char *source = write_source(job->gpu, kernel);
	struct binary binary = { 0 };
	lt_status status = LT_OK;
	fenv_t callers;

	if (!source)
		return fail(LT_ERR_MEMORY, job->op, "out of memory");
	fegetenv(&callers);
	fesetenv(FE_DFL_ENV);
	if (!disk_cache_read(source, &binary)) {
		status = driver->compile(job, source, &binary);
		if (!status)
			disk_cache_write(source, &binary);
	}
	if (!status)
		status = driver->load(job, &binary, function);
	fesetenv(&callers);
	free(binary.data);
	free(source);
	return status;
}

static struct loaded *find_or_build(const struct job *job, const struct kernel *kernel)
{
	struct gpu *gpu = job->gpu;
	struct loaded **bucket, *loaded;
	struct key key;

	if (!gpu->kernels)
		gpu->kernels = calloc(1, sizeof(*gpu->kernels));
	if (!gpu->kernels)
		return fail_null(LT_ERR_MEMORY, job->op, "out of memory");
	make_key(kernel, &key);
	bucket = &gpu->kernels->buckets[hash_bytes(key.words, key.bytes) % BUCKETS];
	for (loaded = *bucket; loaded; loaded = loaded->next)
		if (loaded->key_bytes == key.bytes && !memcmp(loaded->key, key.words, key.bytes))
			return loaded;

	loaded = malloc(sizeof(*loaded) + key.bytes);
	if (!loaded)
		return fail_null(LT_ERR_MEMORY, job->op, "out of memory");
	if (build(job, kernel, &loaded->function)) {
		free(loaded);
		return NULL;
	}
	loaded->has_run = false;
	loaded->key_bytes = key.bytes;
	memcpy(loaded->key, key.words, key.bytes);
	loaded->next = *bucket;
	*bucket = loaded;
	return loaded;
}

lt_status kernel_launch(struct job *job, struct kernel *kernel, int64_t blocks)
{
	struct loaded *loaded;
	lt_status status;

	if (blocks > INT32_MAX)
		return fail(LT_ERR_LIMIT, job->op,
			    "too many elements for one kernel launch on %s (split the tensor)",
			    job->gpu->device->name);
	if (kernel->iterations > (double)iterations_allowed(job->gpu))
		return fail(LT_ERR_LIMIT, job->op,
			    "the axis or window is too long for %s, whose driver limits a loop's "
			    "iterations (run this op on the CPU)",
			    job->gpu->device->name);
	kernel_set(kernel, "WIDE_INDEX", kernel->max_index > MAX_NARROW_INDEX);
	loaded = find_or_build(job, kernel);
	if (!loaded)
		return failed();
	status = job->gpu->driver->launch(job, loaded->function, blocks, kernel->words,
					  kernel->word_count);
	/*
	 * Some drivers compile a kernel only when it is first launched, and their compiler may
	 * register exit handlers. Ours must run before those.
	 */
	if (unlikely(!loaded->has_run)) {
		loaded->has_run = true;
		exit_renew_handlers();
	}
	return status;
}
