/* SPDX-License-Identifier: MIT */
/* Several axes of a view, treated as one index. */
#ifndef LT_BACKENDS_CPU_GEMM_GEMM_AXES_H
#define LT_BACKENDS_CPU_GEMM_GEMM_AXES_H

#include "core/util.h"
#include "core/view.h"

/* There is at least one axis, and the innermost comes first. Strides are in bytes. */
struct axes {
	int rank;
	int64_t count;
	int64_t extents[LT_MAX_RANK], strides[LT_MAX_RANK];
};

/* Takes axes `first` to `end` - 1 of the view, and merges neighbours that one stride can cover. */
static inline void axes_of(struct axes *axes, const struct view *view, int first, int end)
{
	int64_t size = dtypes[view->dtype].size;
	int last = 0;

	axes->count = axes->extents[0] = 1;
	axes->strides[0] = size;
	for (int i = end - 1; i >= first; i--) {
		int64_t extent = view->shape.dims[i], stride;

		if (extent == 1)
			continue;
		stride = view->strides[i] * size;
		if (axes->count > 1 && stride == axes->strides[last] * axes->extents[last]) {
			axes->extents[last] *= extent;
		} else {
			last += axes->count != 1;
			axes->extents[last] = extent;
			axes->strides[last] = stride;
		}
		axes->count *= extent;
	}
	axes->rank = last + 1;
}

static inline bool axes_are_dense(const struct axes *axes, int64_t size)
{
	return axes->rank == 1 && axes->strides[0] == size;
}

/* Writes the offsets of `count` positions, starting at position `first`. */
static inline void axes_offsets(const struct axes *axes, int64_t first, int64_t count,
				int64_t *offsets)
{
	int64_t digits[LT_MAX_RANK], offset = 0, stride = axes->strides[0];
	int outermost = axes->rank - 1;

	if (!count)
		return;
	ASSUME(outermost >= 0);
	for (int i = 0; i <= outermost; i++) {
		digits[i] = i < outermost ? first % axes->extents[i] : first;
		first = i < outermost ? first / axes->extents[i] : 0;
		offset += digits[i] * axes->strides[i];
	}
	while (count) {
		int64_t run = min64(count, axes->extents[0] - digits[0]);

		for (int64_t i = 0; i < run; i++, offset += stride)
			*offsets++ = offset;
		count -= run;
		digits[0] += run;
		for (int i = 0; i < outermost && digits[i] == axes->extents[i]; i++) {
			offset += axes->strides[i + 1] - digits[i] * axes->strides[i];
			digits[i] = 0;
			digits[i + 1]++;
		}
	}
}

static inline int64_t axes_offset(const struct axes *axes, int64_t position)
{
	int64_t offset = 0;

	axes_offsets(axes, position, 1, &offset);
	return offset;
}

#endif
