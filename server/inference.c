/* SPDX-License-Identifier: MIT */
/* Reading a request for inference, and holding it to the model's inputs and outputs. */
#include "inference.h"

struct parser {
	struct inference *inference;
	const struct signature *signature;
	const struct body *body;
	size_t binary_used;
	bool is_binary_by_default;
	struct failure *failure;
};

/* Some clients write null for a member that they leave out. */
static json_t *member(const json_t *object, const char *key)
{
	json_t *value = json_object_get(object, key);

	return json_is_null(value) ? NULL : value;
}

bool read_count_member(const json_t *object, const char *key, int64_t *count,
		       struct failure *failure)
{
	const json_t *value = member(object, key);

	if (value && (!json_is_integer(value) || json_integer_value(value) < 0))
		return invalid(failure, "`%s` must be an integer that is not negative", key);
	if (value)
		*count = json_integer_value(value);
	return true;
}

static bool read_flag(const json_t *object, const char *key, bool *flag, struct failure *failure)
{
	const json_t *value = member(object, key);

	if (value && !json_is_boolean(value))
		return invalid(failure, "`%s` must be true or false", key);
	if (value)
		*flag = json_is_true(value);
	return true;
}

static bool read_string(const json_t *object, const char *key, const char **string,
			struct failure *failure)
{
	*string = json_string_value(member(object, key));
	return *string || !member(object, key) || invalid(failure, "`%s` must be a string", key);
}

static bool read_parameters(const json_t *object, const json_t **parameters,
			    struct failure *failure)
{
	*parameters = member(object, "parameters");
	return !*parameters || json_is_object(*parameters) ||
	       invalid(failure, "`parameters` must be an object");
}

static bool read_window(const json_t *parameters, struct window *window, struct failure *failure)
{
	window->bytes = -1;
	if (!read_string(parameters, "shared_memory_region", &window->name, failure) ||
	    !read_count_member(parameters, "shared_memory_offset", &window->offset, failure) ||
	    !read_count_member(parameters, "shared_memory_byte_size", &window->bytes, failure))
		return false;
	return !window->name == (window->bytes < 0) ||
	       invalid(failure, "`shared_memory_region` and `shared_memory_byte_size` go together");
}

static bool find_port(const struct ports *ports, const char *role, const json_t *tensor,
		      size_t *position, struct failure *failure)
{
	const char *name = json_string_value(member(tensor, "name"));
	struct text names = { 0 };

	if (!name)
		return invalid(failure, "each %s must be an object with a `name`", role);
	for (*position = 0; *position < ports->count; ++*position)
		if (same_text(ports->at[*position].name, name))
			return true;
	for (size_t i = 0; i < ports->count; i++)
		text_printf(&names, "%s\"%s\"", i ? ", " : "", ports->at[i].name);
	set_failure(failure, BAD_REQUEST, "the model has no %s \"%s\" (it has %s)", role, name,
		    names.data ?: "none");
	text_free(&names);
	return false;
}

static bool read_shape(const json_t *list, lt_shape *shape)
{
	if (!json_is_array(list) || json_array_size(list) > LT_MAX_RANK)
		return false;
	shape->ndim = (int)json_array_size(list);
	for (int i = 0; i < shape->ndim; i++) {
		shape->dims[i] = json_integer_value(json_array_get(list, i));
		if (!json_is_integer(json_array_get(list, i)) || shape->dims[i] < 0)
			return false;
	}
	return true;
}

static bool check_shape(const struct input *input, const lt_model_port *port,
			struct failure *failure)
{
	bool fits = port->shape.ndim < 0 || port->shape.ndim == input->shape.ndim;

	for (int i = 0; fits && i < port->shape.ndim; i++)
		fits = port->shape.dims[i] < 0 || port->shape.dims[i] == input->shape.dims[i];
	if (!fits)
		return invalid(failure, "the input \"%s\" is %s, and the model's is %s", port->name,
			       spell_shape(input->shape).text, spell_shape(port->shape).text);
	return !lt_shape_validate(input->shape) || library_failed(failure);
}

static bool take_bytes(struct input *input, const char *name, int64_t bytes,
		       struct failure *failure)
{
	long double needed = count_elements(input->shape) * lt_dtype_size(input->dtype);

	input->bytes = bytes;
	return bytes == needed ||
	       invalid(failure, "the shape %s of \"%s\" takes %.0Lf bytes, and it has %" PRId64,
		       spell_shape(input->shape).text, name, needed, bytes);
}

static bool take_binary(struct parser *parser, struct input *input, const char *name, int64_t bytes)
{
	size_t left = parser->body->binary_length - parser->binary_used;

	if (!take_bytes(input, name, bytes, parser->failure))
		return false;
	if (input->bytes > left)
		return invalid(parser->failure,
			       "the input \"%s\" has %zu bytes, and the body has %zu left for it",
			       name, input->bytes, left);
	input->data = bytes ? parser->body->binary.data + parser->binary_used : "";
	parser->binary_used += bytes;
	return true;
}

static bool take_data(struct parser *parser, struct input *input, const char *name,
		      const json_t *tensor)
{
	const json_t *data = member(tensor, "data"), *parameters;
	struct failure *failure = parser->failure;
	int64_t binary = -1;

	if (!read_parameters(tensor, &parameters, failure) ||
	    !read_count_member(parameters, "binary_data_size", &binary, failure) ||
	    !read_window(parameters, &input->window, failure))
		return false;
	if (!!data + (binary >= 0) + !!input->window.name != 1 || (data && !json_is_integer(data)))
		return invalid(failure,
			       "the input \"%s\" needs one of `data`, `binary_data_size` and "
			       "`shared_memory_region`",
			       name);
	if (binary >= 0)
		return take_binary(parser, input, name, binary);
	if (!data)
		return take_bytes(input, name, input->window.bytes, failure);
	input->allocation =
		read_json_array(&parser->body->json, json_integer_value(data),
				&(struct elements){ name, input->dtype, input->shape }, failure);
	input->data = input->allocation;
	input->bytes = input->data ? count_elements(input->shape) * lt_dtype_size(input->dtype) : 0;
	return input->data;
}

static bool read_input(struct parser *parser, const json_t *tensor)
{
	const char *datatype = json_string_value(member(tensor, "datatype")) ?: "";
	struct failure *failure = parser->failure;
	const lt_model_port *port;
	struct input *input;
	size_t position;

	if (!find_port(&parser->signature->inputs, "input", tensor, &position, failure))
		return false;
	port = &parser->signature->inputs.at[position];
	input = &parser->inference->inputs[position];
	if (input->dtype)
		return invalid(failure, "the input \"%s\" is given twice", port->name);
	input->dtype = dtype_named(datatype);
	if (!input->dtype || (port->dtype && input->dtype != port->dtype))
		return invalid(failure, "the `datatype` of \"%s\" is \"%s\", and the model's is %s",
			       port->name, datatype,
			       port->dtype ? datatype_of(port->dtype) : "a number");
	if (!read_shape(member(tensor, "shape"), &input->shape))
		return invalid(
			failure,
			"the `shape` of \"%s\" must be at most %d integers that are not negative",
			port->name, LT_MAX_RANK);
	return take_data(parser, input, port->name, tensor) && check_shape(input, port, failure);
}

static bool read_output(struct parser *parser, const json_t *tensor)
{
	struct output output = { .is_binary = parser->is_binary_by_default };
	struct inference *inference = parser->inference;
	struct failure *failure = parser->failure;
	const json_t *parameters;

	if (!find_port(&parser->signature->outputs, "output", tensor, &output.position, failure) ||
	    !read_parameters(tensor, &parameters, failure) ||
	    !read_flag(parameters, "binary_data", &output.is_binary, failure) ||
	    !read_count_member(parameters, "classification", &output.classes, failure) ||
	    !read_window(parameters, &output.window, failure))
		return false;
	if (output.classes && output.window.name)
		return invalid(failure, "a classification cannot go to shared memory");
	for (size_t i = 0; i < inference->output_count; i++)
		if (inference->outputs[i].position == output.position)
			return invalid(failure, "the output \"%s\" is asked for twice",
				       parser->signature->outputs.at[output.position].name);
	inference->outputs[inference->output_count++] = output;
	return true;
}

static bool read_list(struct parser *parser, const char *key,
		      bool (*read)(struct parser *parser, const json_t *tensor))
{
	const json_t *list = member(parser->inference->outline, key);

	if (list && !json_is_array(list))
		return invalid(parser->failure, "`%s` must be an array", key);
	for (size_t i = 0; i < json_array_size(list); i++)
		if (!read(parser, json_array_get(list, i)))
			return false;
	return true;
}

/* In Triton's protocol, a `sequence_id` of 0 or "" means that there is no sequence. */
static bool names_sequence(const json_t *id)
{
	return json_integer_value(id) || json_string_length(id);
}

static bool read_json(struct parser *parser)
{
	struct inference *inference = parser->inference;
	struct failure *failure = parser->failure;
	const json_t *parameters;

	inference->outline = parse_outline(&parser->body->json, failure);
	if (!inference->outline ||
	    !read_string(inference->outline, "id", &inference->id, failure) ||
	    !read_parameters(inference->outline, &parameters, failure) ||
	    !read_flag(parameters, "binary_data_output", &parser->is_binary_by_default, failure) ||
	    !read_count_member(parameters, "timeout", &inference->timeout, failure))
		return false;
	if (names_sequence(member(parameters, "sequence_id")))
		return invalid(failure, "the server keeps no sequences, so takes no `sequence_id`");
	return read_list(parser, "inputs", read_input) && read_list(parser, "outputs", read_output);
}

/* A body with no JSON at all is the model's one input, whose shape follows from its size. */
static bool read_raw(struct parser *parser)
{
	const lt_model_port *port = parser->signature->inputs.at;
	struct input *input = parser->inference->inputs;
	size_t bytes = parser->body->binary_length;
	int free_axis = -1, free_count = 0;

	if (parser->signature->inputs.count != 1 || !port->dtype || port->shape.ndim < 0)
		return invalid(parser->failure, "a body without JSON needs a model of one input");
	*input = (struct input){ port->dtype, port->shape };
	for (int i = 0; i < input->shape.ndim; i++) {
		if (input->shape.dims[i] < 0 && (i || !parser->signature->max_batch)) {
			free_axis = i;
			free_count++;
		}
		input->shape.dims[i] = input->shape.dims[i] < 0 ? 1 : input->shape.dims[i];
	}
	if (free_count > 1)
		return invalid(parser->failure, "a body without JSON cannot give the shape %s",
			       spell_shape(port->shape).text);
	if (free_count && count_elements(input->shape) > 0)
		input->shape.dims[free_axis] =
			bytes / (count_elements(input->shape) * lt_dtype_size(port->dtype));
	parser->is_binary_by_default = true;
	return take_binary(parser, input, port->name, bytes);
}

static int64_t common_rows(const struct inference *inference)
{
	int64_t rows = -1;

	for (const struct input *x = inference->inputs;
	     x < inference->inputs + inference->input_count; x++) {
		if (x->dtype && (!x->shape.ndim || (rows >= 0 && x->shape.dims[0] != rows)))
			return 0;
		rows = x->dtype ? x->shape.dims[0] : rows;
	}
	return MAX(rows, 0);
}

bool inference_read(struct inference *inference, const struct signature *signature,
		    const struct body *body, struct failure *failure)
{
	struct parser parser = { inference, signature, body, .failure = failure };

	inference->inputs = calloc(signature->inputs.count + 1, sizeof(struct input));
	inference->outputs = calloc(signature->outputs.count + 1, sizeof(struct output));
	if (!inference->inputs || !inference->outputs)
		return out_of_memory(failure);
	inference->input_count = signature->inputs.count;
	if (!(body->json_length ? read_json(&parser) : read_raw(&parser)))
		return false;
	for (size_t i = 0; i < inference->input_count; i++)
		if (!inference->inputs[i].dtype && !signature->inputs.at[i].has_default)
			return invalid(failure, "the request lacks the input \"%s\"",
				       signature->inputs.at[i].name);
	if (parser.binary_used != body->binary_length)
		return invalid(failure, "the inputs take %zu binary bytes, and the body has %zu",
			       parser.binary_used, body->binary_length);
	if (!inference->output_count)
		for (size_t i = 0; i < signature->outputs.count; i++)
			inference->outputs[inference->output_count++] =
				(struct output){ i, parser.is_binary_by_default };
	inference->rows = common_rows(inference);
	return true;
}

void inference_free(struct inference *inference)
{
	for (size_t i = 0; i < inference->input_count; i++)
		free(inference->inputs[i].allocation);
	for (size_t i = 0; i < inference->output_count; i++)
		lt_release(inference->outputs[i].tensor);
	free(inference->inputs);
	free(inference->outputs);
	json_decref(inference->outline);
	*inference = (struct inference){ 0 };
}
