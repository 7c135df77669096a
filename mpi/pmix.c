/* SPDX-License-Identifier: MIT */
/*
 * Open MPI may carry a copy of PMIx of its own, and only that copy is connected to the launcher.
 * So PMIx_Get() is looked up in the process, and not linked. The declarations follow the PMIx
 * Standard's ABI.
 */
#include "pmix.h"

#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define PMIX_RANK_WILDCARD (UINT32_MAX - 1)
#define PMIX_STRING 3

struct pmix_proc {
	char nspace[256];
	uint32_t rank;
};

/* These are the first members of pmix_value_t. */
struct pmix_value {
	uint16_t type;
	char *string;
};

typedef int pmix_get(const struct pmix_proc *proc, const char *key, const void *directives,
		     size_t directive_count, struct pmix_value **value);

static char *get_string(uint32_t rank, const char *key)
{
	pmix_get *get = (pmix_get *)dlsym(RTLD_DEFAULT, "PMIx_Get");
	const char *job = getenv("PMIX_NAMESPACE");
	struct pmix_proc proc = { .rank = rank };
	struct pmix_value *value = NULL;
	char *string;

	if (!get || !job)
		return NULL;
	snprintf(proc.nspace, sizeof(proc.nspace), "%s", job);
	if (get(&proc, key, NULL, 0, &value) || !value)
		return NULL;
	string = value->type == PMIX_STRING ? value->string : NULL;
	free(value);
	return string;
}

char *pmix_job_string(const char *key)
{
	return get_string(PMIX_RANK_WILDCARD, key);
}

char *pmix_rank_string(const char *key)
{
	return get_string(strtoul(getenv("PMIX_RANK") ?: "", NULL, 10), key);
}
