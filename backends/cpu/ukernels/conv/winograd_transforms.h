/* SPDX-License-Identifier: MIT */
/*
 * Winograd's transforms along one axis. With inputs d and taps g, the outputs y are:
 *
 *   m0 = (d0 - d2) g0                    y0 = m0 + m1 + m2
 *   m1 = (d1 + d2) (g0 + g1 + g2) / 2    y1 = m1 - m2 - m3
 *   m2 = (d2 - d1) (g0 - g1 + g2) / 2
 *   m3 = (d1 - d3) g2
 */
#ifndef LT_BACKENDS_CPU_UKERNELS_CONV_WINOGRAD_TRANSFORMS_H
#define LT_BACKENDS_CPU_UKERNELS_CONV_WINOGRAD_TRANSFORMS_H

#include "cpu/ukernels/vector.h"

/* Each of these one-dimensional transforms works in place, on values that are `step` apart. */
VECTOR_INLINE void filter_points(vf32 *g, int step)
{
	vf32 ends = g[0] + g[2 * step], middle = g[step];

	g[3 * step] = g[2 * step];
	g[step] = (ends + middle) * 0.5f;
	g[2 * step] = (ends - middle) * 0.5f;
}

VECTOR_INLINE void input_points(vf32 *d, int step)
{
	vf32 d1 = d[step], d2 = d[2 * step];

	d[0] -= d2;
	d[step] = d1 + d2;
	d[2 * step] = d2 - d1;
	d[3 * step] = d1 - d[3 * step];
}

VECTOR_INLINE void output_pixels(vf32 *m, int step)
{
	m[0] += m[step] + m[2 * step];
	m[step] = m[step] - m[2 * step] - m[3 * step];
}

/* This is the transpose of output_pixels(), except that the last point has the opposite sign. */
VECTOR_INLINE void output_grad_points(vf32 *y, int step)
{
	y[3 * step] = y[step];
	y[2 * step] = y[0] - y[step];
	y[step] += y[0];
}

/* This is the transpose of filter_points(). It also undoes the sign from output_grad_points(). */
VECTOR_INLINE void filter_grad_taps(vf32 *m, int step)
{
	vf32 mean = (m[step] + m[2 * step]) * 0.5f;

	m[0] += mean;
	m[step] = (m[step] - m[2 * step]) * 0.5f;
	m[2 * step] = mean - m[3 * step];
}

#endif
