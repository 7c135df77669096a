/* SPDX-License-Identifier: MIT */
/* A tensor's elements as files hold them. */
#ifndef LT_FORMATS_ELEMENTS_H
#define LT_FORMATS_ELEMENTS_H

#include "formats/atomic_file.h"

/* Row-major, from any strides and device, through a few MiB of memory; true is written as 1. */
lt_status write_elements(struct atomic_file *file, const lt_tensor *x);

#endif
