/* SPDX-License-Identifier: MIT */
/* Finding the runs of a typed convolution's windows, and gathering them. */
#include "cpu/conv/window_rows.h"

#include <string.h>

#include "core/error.h"

static size_t table_bytes(const struct window_rows *rows)
{
	return saturating_multiply(rows->runs + 1, sizeof(*rows->run_offsets));
}

lt_status window_rows_open(struct window_rows *rows, const struct device *device,
			   const struct correlation *correlation)
{
	struct view *windows = &rows->image.view, pixels = correlation->out;
	struct axes runs;

	rows->run_offsets = NULL;
	TRY(grouped_windows(&rows->image, device, correlation, false));
	PERMUTE(windows, 0, 1, 2, 3, 4, 6, 7, 8, 5);
	axes_of(&rows->windows, windows, 1, IMAGE_AXES);
	view_permute(&pixels, channels_last);
	axes_of(&rows->pixels, &pixels, 0, IMAGE_AXES - 1);
	axes_of(&runs, windows, IMAGE_AXES, windows->shape.ndim);
	rows->runs = runs.count;
	rows->run_bytes = dtypes[windows->dtype].size;
	if (runs.count && runs.strides[0] == rows->run_bytes) {
		rows->run_bytes *= runs.extents[0];
		rows->runs /= runs.extents[0];
		runs.extents[0] = 1;
	}
	rows->run_offsets = pool_allocate(device->pool, table_bytes(rows));
	if (!rows->run_offsets)
		return failed();
	axes_offsets(&runs, 0, rows->runs, rows->run_offsets);
	return LT_OK;
}

void window_rows_close(struct window_rows *rows, const struct device *device)
{
	if (rows->run_offsets)
		pool_free(device->pool, rows->run_offsets, table_bytes(rows));
	temporary_free(&rows->image, device);
}

struct window_runs find_window_runs(const struct window_rows *rows, int64_t group, int64_t first,
				    int64_t count, int64_t *offsets)
{
	const struct view *image = &rows->image.view;

	axes_offsets(&rows->windows, first, count, offsets);
	return (struct window_runs){ view_data(image) +
					     group * image->strides[0] * dtypes[image->dtype].size,
				     offsets,
				     rows->run_offsets,
				     count,
				     rows->runs,
				     rows->run_bytes };
}

void gather_windows(struct window_runs *windows, char *to, int64_t pitch, int64_t *offsets)
{
	static const int64_t one_run[] = { 0 };

	/* A filter with no taps is a single zero, and must not meet a NaN. */
	if (!windows->runs)
		memset(to, 0, windows->windows * pitch);
	conv_byte_kernels()->gather(to, pitch, windows);
	for (int64_t i = 0; i < windows->windows; i++)
		offsets[i] = i * pitch;
	*windows = (struct window_runs){ to,	  offsets,
					 one_run, windows->windows,
					 1,	  windows->runs * windows->run_bytes };
}
