/* SPDX-License-Identifier: MIT */
/* What the public functions share. */
#ifndef LT_ONNX_MODEL_H
#define LT_ONNX_MODEL_H

#include "onnx/base.h"

/*
 * Returns true, with an error, if `argument` is NULL or LT_NONE. For NULL, an error that is already
 * recorded is kept.
 */
static inline bool is_missing(const char *function, const char *name, const void *argument)
{
	if (argument && argument != LT_NONE)
		return false;
	if (argument || !lt_error_status())
		lt_error_set_in(LT_ERR_ARGUMENT, function, "`%s` %s", name,
				argument ? "cannot be LT_NONE" : "is NULL");
	return true;
}

/* Checks a model and its inputs as lt_model_run() does. */
lt_status check_model_inputs(const char *function, lt_model *model, lt_tensor *const *inputs,
			     size_t input_count);

#endif
