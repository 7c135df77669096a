/* SPDX-License-Identifier: MIT */
/* The CPU back end's commands. */
#ifndef LT_BACKENDS_CPU_RUNTIME_COMMANDS_H
#define LT_BACKENDS_CPU_RUNTIME_COMMANDS_H

#include "device/backend.h"

command_runner cpu_map, cpu_reduce, cpu_matmul, cpu_conv, cpu_pool, cpu_gather, cpu_scatter,
	cpu_sort, cpu_scan, cpu_search, cpu_normalize;
command_runner cpu_linear, cpu_compress, cpu_normalize_grad, cpu_batch_norm_grad, cpu_attention;

bool cpu_supports_attention(const struct command *command);
bool cpu_supports_typed_conv(const struct command *command);
int cpu_filter_panel_width(void);

/* Copies and converts between views of one shape that do not overlap, for a command's own use. */
lt_status cpu_copy(const struct device *device, const struct view *to, const struct view *from);

#endif
