/* SPDX-License-Identifier: MIT */
/* This file replaces the others in a build that lacks their libraries. No model can exist. */
#include <libtensor/model.h>

static lt_status refuse(const char *function)
{
	return lt_error_set_in(LT_ERR_UNAVAILABLE, function,
			       "this build has no ONNX (install nanopb and libnanopb-dev, and "
			       "build again)");
}

lt_model *lt_model_load(const char *path, const lt_model_options *options)
{
	refuse("model_load");
	return NULL;
}

lt_model *lt_model_load_memory(const void *data, size_t bytes, const lt_model_options *options)
{
	refuse("model_load_memory");
	return NULL;
}

void lt_model_free(lt_model *model)
{
}

lt_status lt_model_run(lt_model *model, lt_tensor *const *inputs, size_t input_count,
		       lt_tensor **outputs, size_t output_count)
{
	return refuse("model_run");
}

lt_status lt_model_run_into(lt_model *model, lt_tensor *const *inputs, size_t input_count,
			    lt_tensor *const *outputs, size_t output_count)
{
	return refuse("model_run_into");
}

lt_status lt_model_check_batch(lt_model *model, lt_tensor *const *inputs, size_t input_count)
{
	return refuse("model_check_batch");
}

const lt_model_port *lt_model_input(const lt_model *model, size_t position)
{
	refuse("model_input");
	return NULL;
}

const lt_model_port *lt_model_output(const lt_model *model, size_t position)
{
	refuse("model_output");
	return NULL;
}

int64_t lt_model_find_input(const lt_model *model, const char *name)
{
	refuse("model_find_input");
	return -1;
}

int64_t lt_model_find_output(const lt_model *model, const char *name)
{
	refuse("model_find_output");
	return -1;
}

lt_status lt_model_get_info(const lt_model *model, lt_model_info *info)
{
	return refuse("model_get_info");
}
