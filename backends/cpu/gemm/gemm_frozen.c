/* SPDX-License-Identifier: MIT */
/* Packing a frozen b once, and finding its panels again. */
#include "cpu/gemm/gemm_frozen.h"

#include "core/error.h"
#include "cpu/runtime/frozen.h"
#include "cpu/runtime/team.h"

struct packing {
	const struct gemm_plan *plan;
	struct frozen_panels panels;
};

static int64_t panel_count(const struct gemm_plan *plan)
{
	return ceil_div(plan->columns, plan->kernel->tile_columns);
}

static int64_t panel_stride(const struct gemm_plan *plan)
{
	return plan->depth * plan->kernel->tile_columns * plan->size + CACHE_LINE;
}

static void pack_panel(void *context, int64_t panel, int worker)
{
	const struct packing *packing = context;
	const struct gemm_matrices *b = &packing->plan->b;
	int64_t width = packing->plan->kernel->tile_columns, column = panel * width;
	int64_t row_bytes = (packing->panels.stride - CACHE_LINE) / b->rows.count;
	int64_t offsets[GEMM_DEPTH_BLOCK];

	for (int64_t p = 0; p < b->rows.count; p += GEMM_DEPTH_BLOCK) {
		int64_t depth = min64(GEMM_DEPTH_BLOCK, b->rows.count - p);

		axes_offsets(&b->rows, p, depth, offsets);
		packing->plan->kernel->pack(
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

static void pack(const struct device *device, void *copy, const void *plan)
{
	team_run(device->node, panel_count(plan), pack_panel,
		 &(struct packing){ plan, { copy, panel_stride(plan) } });
}

/* Returns false if a copy would be far larger than the storage: b is broadcast, or very narrow. */
static bool is_compact(const struct gemm_plan *plan, const struct storage *storage)
{
	int64_t row_bytes = panel_count(plan) * plan->kernel->tile_columns * plan->size;

	return plan->depth <= max64(2 * (int64_t)storage->bytes, MiB) / row_bytes;
}

lt_status find_frozen_panels(const struct device *device, const struct gemm_plan *plan,
			     struct storage *storage, struct frozen_panels *panels)
{
	const struct axes *rows = &plan->b.rows;
	int64_t key[4 + 2 * LT_MAX_RANK], *word = key;
	void *copy;

	panels->data = NULL;
	if (plan->method != GEMM_PACKED || plan->b.batch.count != 1 || !plan->depth ||
	    !storage_is_frozen(storage) || !is_compact(plan, storage))
		return LT_OK;
	*word++ = (intptr_t)plan->kernel;
	*word++ = (intptr_t)plan->b.data;
	*word++ = plan->columns;
	*word++ = plan->b.columns.strides[0];
	for (int i = 0; i < rows->rank; i++) {
		*word++ = rows->extents[i];
		*word++ = rows->strides[i];
	}
	TRY(frozen_copy(device, storage,
			&(struct frozen_form){ pack, plan, panel_count(plan) * panel_stride(plan),
					       key, (word - key) * sizeof(*key) },
			&copy));
	*panels = (struct frozen_panels){ copy, panel_stride(plan) };
	return LT_OK;
}
