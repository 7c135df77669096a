/* SPDX-License-Identifier: MIT */
/* A tensor's elements as files hold them. */
#ifndef LT_FORMATS_ELEMENTS_H
#define LT_FORMATS_ELEMENTS_H

#include "formats/atomic_file.h"

/*
 * Writes the elements in row-major order, from any strides and any device, through a staging buffer
 * of a few MiB. A true bool is written as 1.
 */
lt_status write_elements(struct atomic_file *file, const lt_tensor *x);

#endif
