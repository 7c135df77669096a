/* SPDX-License-Identifier: MIT */
/* The panels of a frozen b. */
#include "cpu/gemm_frozen.h"

#include <stdlib.h>
#include <string.h>

#include "core/error.h"
#include "cpu/team.h"

/* Enough for a weight, its transpose and some slices, on several nodes; more are packed as usual.
 */
#define MOST_PACKINGS 16

struct packing {
	struct derived derived;
	struct pool *pool; /* each node reads its own */
	const struct gemm_kernel *kernel;
	struct gemm_matrices b;
	size_t bytes;
	struct frozen_panels panels;
};

static bool same_axes(const struct axes *a, const struct axes *b)
{
	return a->rank == b->rank &&
	       !memcmp(a->extents, b->extents, a->rank * sizeof(*a->extents)) &&
	       !memcmp(a->strides, b->strides, a->rank * sizeof(*a->strides));
}

static void destroy(struct derived *derived)
{
	struct packing *packing = container_of(derived, struct packing, derived);

	pool_free(packing->pool, packing->panels.data, packing->bytes);
	free(packing);
}

static void pack_panel(void *context, int64_t panel, __attribute__((unused)) int worker)
{
	const struct packing *packing = context;
	const struct gemm_matrices *b = &packing->b;
	int64_t width = packing->kernel->tile_columns, column = panel * width;
	int64_t row_bytes = (packing->panels.stride - CACHE_LINE) / b->rows.count;
	int64_t offsets[GEMM_DEPTH_BLOCK];

	for (int64_t p = 0; p < b->rows.count; p += GEMM_DEPTH_BLOCK) {
		int64_t depth = min64(GEMM_DEPTH_BLOCK, b->rows.count - p);

		axes_offsets(&b->rows, p, depth, offsets);
		packing->kernel->pack(
			packing->panels.data + panel * packing->panels.stride + p * row_bytes,
			packing->panels.stride,
			&(struct gemm_source){ .data = b->data + column * b->columns.strides[0],
					       .depth_offsets = offsets,
					       .column_stride = b->columns.strides[0],
					       .depth = depth,
					       .columns =
						       min64(width, b->columns.count - column) });
	}
}

static lt_status pack(const struct device *device, const struct gemm_plan *plan,
		      struct storage *storage, struct frozen_panels *panels)
{
	int64_t width = plan->kernel->tile_columns, count = ceil_div(plan->columns, width);
	int64_t stride = plan->depth * width * plan->size + CACHE_LINE;
	struct packing *packing = malloc(sizeof(*packing));

	if (!packing)
		return fail(LT_ERR_MEMORY, "pack a frozen tensor: out of memory");
	*packing = (struct packing){
		{ destroy }, device->pool,   plan->kernel,
		plan->b,     count * stride, { pool_allocate(device->pool, count * stride), stride }
	};
	if (!packing->panels.data) {
		free(packing);
		return failed();
	}
	team_run(device->node, count, pack_panel, packing);
	storage_add_derived(storage, &packing->derived);
	*panels = packing->panels;
	return LT_OK;
}

lt_status find_frozen_panels(const struct device *device, const struct gemm_plan *plan,
			     struct storage *storage, struct frozen_panels *panels)
{
	int count = 0;

	panels->data = NULL;
	/* A broadcast b would grow without bound. */
	if (plan->method != GEMM_PACKED || plan->b.batch.count != 1 || !plan->depth ||
	    plan->quantization.scales || !storage_is_frozen(storage) ||
	    plan->depth > (int64_t)storage->bytes / plan->size / plan->columns)
		return LT_OK;
	for (const struct derived *derived = storage->derived; derived; derived = derived->next) {
		const struct packing *packing = container_of(derived, struct packing, derived);

		count++;
		if (derived->destroy == destroy && packing->pool == device->pool &&
		    packing->kernel == plan->kernel && packing->b.data == plan->b.data &&
		    same_axes(&packing->b.rows, &plan->b.rows) &&
		    same_axes(&packing->b.columns, &plan->b.columns)) {
			*panels = packing->panels;
			return LT_OK;
		}
	}
	return count < MOST_PACKINGS ? pack(device, plan, storage, panels) : LT_OK;
}
