/* SPDX-License-Identifier: MIT */
/* What lies under a tensor that was laid over existing memory. */
#ifndef LT_PLACEMENT_WRAP_H
#define LT_PLACEMENT_WRAP_H

#include "device/device.h"

/* A GPU's driver is told of a pinned buffer on the first such question. It records no error. */
bool is_pinned_for(const struct storage *storage, const struct device *peer);

#endif
