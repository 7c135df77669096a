/* SPDX-License-Identifier: MIT */
/* A model is refused with an error, or loads; and then each run gives every output, or an error. */
#include <string.h>

#include "fuzz.h"

#define MAX_PORTS 16
#define MAX_ELEMENTS 4096

static lt_tensor *input_for(const lt_model_port *port, size_t seed)
{
	lt_shape shape = port->shape.ndim < 0 ? LT_SHAPE(2, 3) : port->shape;
	int64_t count;

	for (int i = 0; i < shape.ndim; i++)
		shape.dims[i] = shape.dims[i] < 0 ? (int64_t)(seed + i) % 4 : shape.dims[i];
	count = lt_shape_numel(shape);
	if (count < 0 || count > MAX_ELEMENTS)
		return LT_NONE;
	return lt_reshape(lt_cast(lt_arange(lt_int(0), lt_int(count), lt_int(1), LT_I64, NULL),
				  port->dtype ?: LT_F32),
			  shape);
}

static void run(lt_model *model, const lt_model_info *info, size_t seed)
{
	lt_tensor *inputs[MAX_PORTS], *outputs[MAX_PORTS];
	lt_scope scope = lt_scope_open();
	lt_status status;

	for (size_t i = 0; i < info->input_count; i++)
		inputs[i] = input_for(lt_model_input(model, i), seed);
	lt_error_clear();
	status = lt_model_run(model, inputs, info->input_count, outputs, info->output_count);
	REQUIRE(status == lt_error_status() && !lt_is_capturing());
	for (size_t i = 0; i < info->output_count; i++)
		REQUIRE(!outputs[i] == !!status);
	lt_scope_close(scope);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	lt_model_info info = { sizeof(info) };
	lt_model *model;

	max_mapping_bytes = 16 << 20;
	lt_error_clear();
	model = lt_model_load_memory(data, size, NULL);
	REQUIRE(!model == !!lt_error_status());
	if (!model)
		return 0;
	REQUIRE(!lt_model_get_info(model, &info));
	/* A model is a program, and one with a Loop may rightly never end. */
	if (info.input_count <= MAX_PORTS && info.output_count <= MAX_PORTS &&
	    !memmem(data, size, "Loop", 4))
		for (int round = 0; round < 2; round++)
			run(model, &info, size);
	lt_model_free(model);
	return 0;
}
