/* SPDX-License-Identifier: MIT */
/* Convolution as a matrix product with a view of an image's windows. It suits every correlation. */
#ifndef LT_BACKENDS_CPU_CONV_CONV_PRODUCT_H
#define LT_BACKENDS_CPU_CONV_CONV_PRODUCT_H

#include "cpu/conv/correlation.h"

lt_status correlate_by_product(const struct device *device, const struct correlation *correlation);
lt_status filter_grad_by_product(const struct device *device,
				 const struct correlation *correlation);

#endif
