/* SPDX-License-Identifier: MIT */
/* A typed convolution's windows as the rows of a product. Each row lies in a few dense runs. */
#ifndef LT_BACKENDS_CPU_CONV_WINDOW_ROWS_H
#define LT_BACKENDS_CPU_CONV_WINDOW_ROWS_H

#include "cpu/conv/conv_windows.h"
#include "cpu/gemm/gemm_axes.h"
#include "cpu/ukernels/conv/bytes.h"

struct window_rows {
	struct temporary image;	     /* [g, n, d, h, w, kd, kh, kw, c] */
	struct axes windows, pixels; /* those of one group, and their places in the output */
	int64_t runs, run_bytes, *run_offsets;
};

/* The caller must call window_rows_close(), even on failure. */
lt_status window_rows_open(struct window_rows *rows, const struct device *device,
			   const struct correlation *correlation);
void window_rows_close(struct window_rows *rows, const struct device *device);

/* Describes `count` windows of a group, from window `first` on. `offsets` has room for as many. */
struct window_runs find_window_runs(const struct window_rows *rows, int64_t group, int64_t first,
				    int64_t count, int64_t *offsets);

/* Copies each window to a row of `to`, and describes it there as one run. */
void gather_windows(struct window_runs *windows, char *to, int64_t pitch, int64_t *offsets);

#endif
