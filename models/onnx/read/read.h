/* SPDX-License-Identifier: MIT */
#ifndef LT_ONNX_READ_H
#define LT_ONNX_READ_H

#include "onnx/graph.h"
#include "onnx/read/source.h"

/*
 * Reads the graphs, ports and weights of `model`, and lists what the library lacks in its info. The
 * weights are put on the current stream. `folders` is as for source_open_external().
 */
lt_status read_model(lt_model *model, struct source *source, char *const folders[2]);

#endif
