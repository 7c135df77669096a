/* SPDX-License-Identifier: MIT */
/* The files in kernels/, as strings. */
#include "gpu/templates.h"

#define EMBED(name) EMBED_TEMPLATE(name, "backends/gpu/kernels/" #name ".kernel")
FOR_EACH_TEMPLATE(EMBED)
