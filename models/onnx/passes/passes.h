/* SPDX-License-Identifier: MIT */
/* What is done to a model once, between reading it and running it. */
#ifndef LT_ONNX_PASSES_H
#define LT_ONNX_PASSES_H

#include "onnx/graph.h"

/* Folds constants, fuses patterns, packs the weights, and freezes them on the model's device. */
lt_status run_passes(lt_model *model);

#endif
