/* SPDX-License-Identifier: MIT */
/* Writing the answer to a request for inference. */
#include "inference.h"

static void open_tensor(struct text *text, const char *name, const char *datatype, lt_shape shape)
{
	text_add(text, "{\"name\":");
	text_add_quoted(text, name);
	text_add(text, ",\"datatype\":\"");
	text_add(text, datatype);
	text_add(text, "\",\"shape\":");
	text_add(text, spell_shape(shape).text);
}

static void write_binary_size(struct text *text, size_t bytes)
{
	text_printf(text, ",\"parameters\":{\"binary_data_size\":%zu}", bytes);
}

/* Each class is the string "value:index". In binary form its length comes first. */
static void write_class(struct text *text, bool is_binary, lt_dtype dtype, double value,
			int64_t index)
{
	size_t start = text->length;
	uint32_t length = 0;

	if (is_binary)
		text_append(text, &length, sizeof(length));
	else
		text_add(text, start ? ",\"" : "\"");
	write_real(text, value, dtype >= LT_F16 ? dtype : LT_F64);
	text_printf(text, is_binary ? ":%" PRId64 : ":%" PRId64 "\"", index);
	length = text->length - start - sizeof(length);
	if (is_binary && !text->has_failed)
		memcpy(text->data + start, &length, sizeof(length));
}

/* Returns the shape of the list of classes. */
static lt_shape classify(const struct output *output, bool is_batch, struct text *classes)
{
	lt_dtype dtype = lt_dtype_of(output->tensor);
	int64_t rows = is_batch && output->shape.ndim ? output->shape.dims[0] : 1;
	int64_t width = rows ? lt_shape_numel(output->shape) / rows : 0;
	int64_t count = MIN(output->classes, width);
	lt_scope scope = lt_scope_open();

	text_add(classes, "");
	if (count) {
		lt_tensor *x = lt_wrap((void *)output->data, output->bytes, LT_SHAPE(rows, width),
				       dtype, LT_WRAP(.read_only = true));
		lt_tensor *order = NULL, *sorted = lt_sort(lt_cast(x, LT_F64), 1, true, &order);
		const double *values = lt_data(lt_contiguous(lt_slice(sorted, 1, 0, count, 1)));
		const int64_t *indices = lt_data(lt_contiguous(lt_slice(order, 1, 0, count, 1)));

		for (int64_t i = 0; values && indices && i < rows * count; i++)
			write_class(classes, output->is_binary, dtype, values[i], indices[i]);
		classes->has_failed |= !values || !indices;
	}
	lt_scope_close(scope);
	return is_batch ? LT_SHAPE(rows, count) : LT_SHAPE(count);
}

static void write_classes(struct text *text, const char *name, const struct output *output,
			  bool is_batch, struct text *classes)
{
	open_tensor(text, name, "BYTES", classify(output, is_batch, classes));
	text->has_failed |= classes->has_failed;
	if (output->is_binary)
		write_binary_size(text, classes->length);
	else if (!classes->has_failed)
		text_printf(text, ",\"data\":[%s]", classes->data);
}

static void write_tensor(struct text *text, const char *name, const struct output *output)
{
	lt_dtype dtype = lt_dtype_of(output->tensor);

	open_tensor(text, name, datatype_of(dtype), output->shape);
	/* Triton's C++ client takes any `parameters` to mean that binary data follows. */
	if (output->window.name)
		return;
	if (output->is_binary) {
		write_binary_size(text, output->bytes);
	} else {
		text_add(text, ",\"data\":");
		write_json_array(text, output->data, dtype, output->bytes / lt_dtype_size(dtype));
	}
}

void inference_answer(const struct inference *inference, const struct signature *signature,
		      const char *model, int64_t version, struct answer *answer)
{
	struct text *text = &answer->text;
	struct text *classes = calloc(inference->output_count + 1, sizeof(*classes));
	size_t json_length;

	text->has_failed |= !classes;
	text_add(text, "{\"model_name\":");
	text_add_quoted(text, model);
	text_printf(text, ",\"model_version\":\"%" PRId64 "\"", version);
	if (inference->id) {
		text_add(text, ",\"id\":");
		text_add_quoted(text, inference->id);
	}
	text_add(text, ",\"outputs\":[");
	for (size_t i = 0; classes && i < inference->output_count; i++) {
		const struct output *output = &inference->outputs[i];
		const char *name = signature->outputs.at[output->position].name;

		text_append(text, ",", i > 0);
		if (output->classes)
			write_classes(text, name, output, signature->max_batch, &classes[i]);
		else
			write_tensor(text, name, output);
		text_add(text, "}");
	}
	text_add(text, "]}");
	json_length = text->length;
	for (size_t i = 0; classes && i < inference->output_count; i++) {
		const struct output *output = &inference->outputs[i];

		if (output->is_binary && !output->window.name) {
			answer->json_length = json_length;
			text_append(text, output->classes ? classes[i].data : output->data,
				    output->classes ? classes[i].length : output->bytes);
		}
		text_free(&classes[i]);
	}
	free(classes);
}
