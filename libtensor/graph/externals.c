/* SPDX-License-Identifier: MIT */
/* The storage from before the capture that a graph uses. */
#include <stdlib.h>

#include "core/error.h"
#include "graph/graph.h"

static int compare_addresses(const void *a, const void *b)
{
	uintptr_t first = (uintptr_t)((const struct use *)a)->storage->base;
	uintptr_t second = (uintptr_t)((const struct use *)b)->storage->base;

	return (first > second) - (first < second);
}

/*
 * Returns true if an external value that is written overlaps another. That can happen when two
 * storages wrap the same memory.
 */
static bool written_externals_alias(lt_graph *graph)
{
	uintptr_t end = 0, written_end = 0;

	qsort(graph->externals, graph->external_count, sizeof(*graph->externals),
	      compare_addresses);
	for (const struct use *use = graph->externals;
	     use < graph->externals + graph->external_count; use++) {
		uintptr_t start = (uintptr_t)use->storage->base,
			  own_end = start + use->storage->bytes;

		if (start < (use->access & WRITES ? end : written_end))
			return true;
		end = own_end > end ? own_end : end;
		if (use->access & WRITES && own_end > written_end)
			written_end = own_end;
	}
	return false;
}

lt_status list_externals(const char *op, lt_graph *graph)
{
	graph->externals = calloc(graph->value_count + 1, sizeof(*graph->externals));
	if (!graph->externals)
		return fail(LT_ERR_MEMORY, op, "out of memory");
	for (const struct value *value = graph->values; value; value = value->next)
		if (value->external)
			graph->externals[graph->external_count++] =
				(struct use){ value->external, 0, value->access };
	graph->externals_alias = written_externals_alias(graph);
	return LT_OK;
}
