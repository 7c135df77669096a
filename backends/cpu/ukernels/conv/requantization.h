/* SPDX-License-Identifier: MIT */
/* How the kernels of an integer convolution turn its sums into bytes. */
#ifndef LT_BACKENDS_CPU_UKERNELS_CONV_REQUANTIZATION_H
#define LT_BACKENDS_CPU_UKERNELS_CONV_REQUANTIZATION_H

/* A sum becomes round(sum * scale) + zero_point, which saturates at `lowest` and 255 above that. */
struct requantization {
	const float *scales; /* one for each channel, or NULL if the sums are the result */
	int zero_point, lowest;
};

#endif
