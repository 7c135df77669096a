/* SPDX-License-Identifier: MIT */
/* A good value follows from a parameter's type and name, unless a row here says otherwise. */
#include "good_values.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <libtensor/dlpack_types.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "onnx_bytes.h"
#include "support.h"

enum state { PLAIN, LEAF, QUANTIZED, IDENTITY };

/* clang-format off */
#define VECTOR { 1, { 2 } }
#define MATRIX { 2, { 2, 2 } }
#define IMAGE { 4, { 1, 1, 2, 2 } }
#define FILTER { 4, { 1, 1, 1, 1 } }

static struct message model_bytes;
static lt_read_function read_npy;

/* The first that matches counts. A tensor is full of ones. */
static const struct good {
	const char *functions, *parameters;
	lt_shape shape;
	lt_dtype dtype;
	enum state state;
	int64_t integer;
	const void *pointer;
} goods[] = {
	{ "*", "index|sorter", MATRIX, LT_I64 },
	{ "attention", "query|key|value", { 4, { 2, 1, 2, 2 } } },
	{ "attention", "offsets|lengths", VECTOR, LT_I64 },
	{ "attention", "page_table", { 2, { 2, 1 } }, LT_I64 },
	{ "attention", "options", .pointer = LT_ATTENTION(.causal = true) },
	{ "rotary_embedding", "cos|sin", { 2, { 2, 1 } } },
	{ "rotary_embedding", "positions", VECTOR, LT_I64 },
	{ "*", "mask", MATRIX, LT_BOOL },
	{ "*", "labels", VECTOR, LT_I64 },
	{ "repeat", "times", VECTOR, LT_I64 },
	{ "arange|linspace", "start|end|step" },
	{ "pad|index_put*", "value" },
	{ "item", "x" },
	{ "quantize*|encoded_from", "scale" },
	{ "quantize*|encoded_from", "zero_point", .dtype = LT_I64 },
	{ "quantized_from|encoded_from|integer_linear", "values|x|weight", MATRIX, LT_I8 },
	{ "integer_linear", "bias", VECTOR, LT_I32 },
	{ "dequantize|quantized_*", "x", MATRIX, .state = QUANTIZED },
	{ "backward", "loss", .state = LEAF },
	{ "backward_from|*grad|adam*|sgd|*add_group|clip_grad*", "result|parameters", MATRIX, .state = LEAF },
	{ "grad|set_grad|share_grad|*hook*|*filter|zero_grad", "x", MATRIX, .state = LEAF },
	{ "*_conv_nd", "x", IMAGE, LT_I8 },
	{ "*_conv_nd", "weight", FILTER, LT_I8 },
	{ "*_conv_nd", "bias", { 1, { 1 } }, LT_I32 },
	{ "*_conv_nd", "*zero_point", .dtype = LT_I8 },
	{ "*_conv_nd", "scale" },
	{ "conv2d*|conv*_nd|*pool2d*|*pool_nd*", "x|x_shape|grad", IMAGE },
	{ "conv2d*|conv*_nd", "weight|weight_shape", FILTER },
	{ "conv2d|conv*_nd", "bias", { 1, { 1 } } },
	{ "linear*", "bias", VECTOR },
	{ "*_norm|weighted_cross_entropy|nll_loss", "shape|weight|bias|running_*", VECTOR },
	{ "squeeze", "x", { 2, { 1, 2 } } },
	{ "?et_element", "position", { 2, { 0, 0 } } },
	{ "dict_*|randint*|from_buffer", "position|low|offset", .integer = 0 },
	{ "copy_in", "count", .integer = 4 },
	{ "dict_set_metadata_bytes", "length", .integer = 4 },
	{ "error_set|error_set_in", "status", .integer = LT_ERR_STATE },
	/* The key is not the one that was put, so that no reference to a graph comes back. */
	{ "graph_cache_find", "key_bytes", .integer = 1 },
	{ "model_load", "path", .pointer = "x.onnx" },
	{ "model_load_memory", "data", .pointer = model_bytes.data },
	{ "model_input|model_output", "position", .integer = 0 },
	{ "*_cell", "hidden|cell", { 2, { 2, 1 } } },
	{ "lstm_cell", "inputs", { 2, { 2, 4 } } },
	{ "lstm_cell", "weight", { 2, { 4, 1 } } },
	{ "lstm_cell", "bias", { 1, { 4 } } },
	{ "lstm", "inputs", { 3, { 2, 2, 4 } } },
	{ "lstm", "hidden|cell", { 2, { 2, 1 } } },
	{ "lstm", "weight", { 2, { 4, 1 } } },
	{ "gru_cell", "inputs", { 2, { 2, 3 } } },
	{ "gru_cell", "weight", { 2, { 3, 1 } } },
	{ "gru_cell", "bias", { 1, { 3 } } },
	{ "einsum", "equation", .pointer = "ij,jk" },
	{ "solve*|inv|cholesky|matrix_power", "a|x", MATRIX, .state = IDENTITY },
	{ "outer|histogram", "a|b|edges", VECTOR },
	{ "cross", "a|b", { 1, { 3 } } },
	{ "bincount", "x|weights", VECTOR },
	{ "pinv|matrix_rank", "rtol" },
	{ "matrix_norm", "order", .integer = 1 },
	{ "resample", "positions", VECTOR },
	{ "locate_tensor", "read", .pointer = read_npy },
	{ "locate_tensor", "bytes", .integer = 4096 },
	{ "file_open|reader_add", "path", .pointer = "rows.npy" },
	{ "reader_?et_state", "prefix", .pointer = "reader." },
	{ "reader_add", "column", .integer = 0 },
	{ "*", "bytes", .integer = 64 },
	{ "to_string", "size", .integer = 64 },
	{ "*", "timeout_ms", .integer = -1 },
	{ "*", "device", .pointer = "cpu" },
	{ "*", "encoding", .pointer = "affine_i8" },
	{ "optimizer_*option", "name", .pointer = "weight_decay" },
	{ "optimizer_*option", "group", .integer = 0 },
	{ "set_autocast", "dtype", .integer = LT_BF16 },
	{ "one_hot", "classes", .integer = 2 },
	{ "pci_open", "address", .pointer = "ffff:ff:1f.7" },
	{ "*_npy", "path", .pointer = "x.npy" },
	{ "save_npz", "path", .pointer = "x.npz" },
	{ "*_safetensors|load_dict", "path", .pointer = "x.safetensors" },
	{ "max_pool2d*", "options", .pointer = LT_MAX_POOL(.kernel = { 1, 1 }) },
	{ "avg_pool2d", "options", .pointer = LT_AVG_POOL(.kernel = { 1, 1 }) },
	{ "*_pool_nd*", "options", .pointer = LT_POOL_ND(.kernel = { 1, 1 }) },
	{ "adam*", "options", .pointer = &(const lt_adam_options)LT_ADAM_DEFAULTS },
};
/* clang-format on */

static struct {
	lt_buffer *buffer;
	lt_dict *dict, *dict_without_metadata;
	lt_file *file;
	lt_generator *generator;
	lt_graph *graph;
	lt_graph_cache *cache;
	lt_model *model;
	lt_optimizer *optimizer;
	lt_reader *reader, *empty_reader;
	lt_stream *stream;
} objects;

bool is_among(const char *name, const char *patterns)
{
	char any[512];

	snprintf(any, sizeof(any), "@(%s)", patterns);
	return !fnmatch(any, name, FNM_EXTMATCH);
}

static lt_tensor *make_tensor(const struct good *good, lt_dtype dtype)
{
	lt_tensor *x = lt_ones(good->shape, good->dtype ?: dtype, NULL);

	if (good->state == IDENTITY)
		return lt_triu(lt_tril(x, 0), 0);
	if (good->state == QUANTIZED)
		return lt_quantize(x, lt_float(1), LT_NONE, 0);
	if (good->state == LEAF && !lt_set_requires_grad(x, true))
		assert_ok(lt_set_grad(x, x));
	return x;
}

static void make_model(void)
{
	FILE *file = fopen("x.onnx", "we");

	model_bytes = layer_model();
	assert_non_null(file);
	assert_int_equal(fwrite(model_bytes.data, model_bytes.size, 1, file), 1);
	assert_int_equal(fclose(file), 0);
	objects.model = lt_model_load("x.onnx", NULL);
}

static lt_status read_npy(void *data, size_t bytes, int64_t offset, void *context)
{
	int fd = open("rows.npy", O_RDONLY | O_CLOEXEC);

	assert_int_equal(pread(fd, data, bytes, offset), bytes);
	close(fd);
	return LT_OK;
}

static void make_disk_objects(void)
{
	objects.file = lt_file_open("x.bin", LT_FILE(.writable = true));
	objects.reader = lt_reader_new(1, NULL);
	assert_ok(lt_save_npy("rows.npy", lt_zeros(LT_SHAPE(2, 2), LT_F32, NULL)) ||
		  lt_file_write(objects.file, 0, lt_zeros(LT_SHAPE(4096), LT_U8, NULL)) ||
		  lt_reader_add(objects.reader, 0, "rows.npy", NULL) ||
		  lt_reader_add(objects.reader, 1, "rows.npy", NULL) ||
		  lt_reader_get_state(objects.reader, objects.dict, "reader."));
}

static lt_optimizer *new_optimizer(void)
{
	lt_tensor *leaf = make_tensor(&(struct good){ .shape = MATRIX, .state = LEAF }, LT_F32);

	return lt_adam(&leaf, 1, 0.1, NULL);
}

void make_objects(void)
{
	lt_tensor *leaf = make_tensor(&(struct good){ .shape = MATRIX, .state = LEAF }, LT_F32);
	lt_tensor *outputs[2];

	make_model();
	objects.buffer = lt_buffer_new(64, LT_BUFFER(.shareable = true));
	objects.cache = lt_graph_cache_new(NULL);
	objects.dict = lt_dict_new();
	objects.dict_without_metadata = lt_dict_new();
	objects.generator = lt_generator_new(1);
	objects.optimizer = new_optimizer();
	objects.stream = lt_stream_new("cpu", NULL);
	assert_ok(lt_capture_begin());
	for (size_t i = 0; i < ARRAY_SIZE(outputs); i++)
		outputs[i] = lt_neg(lt_capture_input(LT_SHAPE(2, 2), LT_F32, NULL));
	objects.graph = lt_capture_end(outputs, ARRAY_SIZE(outputs));
	assert_ok(lt_dict_set(objects.dict, "text", leaf) ||
		  lt_dict_set(objects.dict_without_metadata, "text", leaf) ||
		  lt_dict_set_metadata(objects.dict, "text", "text") ||
		  lt_optimizer_get_state(objects.optimizer, objects.dict, "text") ||
		  lt_generator_get_state(objects.generator, objects.dict, "text") ||
		  lt_save_safetensors("x.safetensors", objects.dict) ||
		  lt_save_npy("x.npy", leaf) || lt_error_status());
	make_disk_objects();
}

void free_objects(void)
{
	lt_file_close(objects.file);
	lt_reader_free(objects.reader);
	lt_reader_free(objects.empty_reader);
	lt_buffer_release(objects.buffer);
	lt_dict_free(objects.dict);
	lt_dict_free(objects.dict_without_metadata);
	lt_generator_free(objects.generator);
	lt_graph_free(objects.graph);
	lt_graph_cache_free(objects.cache);
	lt_model_free(objects.model);
	lt_optimizer_free(objects.optimizer);
	lt_stream_free(objects.stream);
}

bool has_good_value(const struct parameter *parameter)
{
	return !is_among(parameter->type, "lt_pci *|lt_mapping *");
}

static void *good_handle(const char *type)
{
	const struct {
		const char *type;
		void *handle;
	} handles[] = {
		{ "lt_buffer *", objects.buffer },	 { "lt_dict *", objects.dict },
		{ "lt_generator *", objects.generator }, { "lt_graph *", objects.graph },
		{ "lt_optimizer *", objects.optimizer }, { "lt_stream *", objects.stream },
		{ "lt_graph_cache *", objects.cache },	 { "lt_model *", objects.model },
		{ "lt_file *", objects.file },		 { "lt_reader *", objects.reader },
	};

	if (!strcmp(type, "struct DLManagedTensorVersioned *"))
		return lt_to_dlpack(lt_ones(LT_SHAPE(2), LT_F32, NULL));
	if (!strcmp(type, "struct DLManagedTensor *"))
		return lt_to_dlpack_legacy(lt_ones(LT_SHAPE(2), LT_F32, NULL));
	for (size_t i = 0; i < ARRAY_SIZE(handles); i++)
		if (!strcmp(type, handles[i].type))
			return handles[i].handle;
	return NULL;
}

/* A reader that is in use takes no more sources. */
static lt_reader *new_empty_reader(void)
{
	lt_reader_free(objects.empty_reader);
	return objects.empty_reader = lt_reader_new(1, NULL);
}

static const struct good *find_good(const char *function, const char *parameter)
{
	for (size_t i = 0; i < ARRAY_SIZE(goods); i++)
		if (is_among(parameter, goods[i].parameters) &&
		    is_among(function, goods[i].functions))
			return &goods[i];
	return NULL;
}

static int64_t usual_integer(const struct parameter *parameter)
{
	if (!strcmp(parameter->type, "lt_dtype"))
		return LT_F32;
	if (!strcmp(parameter->name, "fd"))
		return lt_buffer_fd(objects.buffer);
	return parameter->kind == SIZE ? 2 : parameter->kind == INT64;
}

static void fill_array(const struct parameter *parameter, int64_t *numbers)
{
	if (!strcmp(parameter->type, "int64_t *"))
		numbers[0] = numbers[1] = 1;
	if (!strcmp(parameter->type, "size_t *"))
		*(size_t *)numbers = 4;
}

void make_good_value(const struct function *function, int number, lt_dtype dtype,
		     struct arguments *arguments)
{
	const struct parameter *parameter = &function->parameters[number];
	const struct good usual = { .shape = MATRIX, .integer = usual_integer(parameter) };
	const struct good *good = find_good(function->name, parameter->name) ?: &usual;
	union value *value = &arguments->values[number];
	void *room = memset(&arguments->rooms[number], 0, sizeof(arguments->rooms[number]));

	if (!number && is_among(function->name, "capture_input*|capture_end"))
		assert_ok(lt_capture_begin());
	value->pointer = room;
	switch (parameter->kind) {
	case TENSOR:
		value->pointer = make_tensor(good, dtype);
		break;
	case TENSORS:
		for (int i = 0; i < 2; i++)
			arguments->rooms[number].tensors[i] = make_tensor(good, dtype);
		break;
	case SHAPE:
		value->shape = good->shape;
		break;
	case AXES:
		value->axes = strcmp(parameter->name, "order") ? LT_AXES(0) : LT_AXES(1, 0);
		break;
	case TEXT:
		value->pointer = (void *)(good->pointer ?: "text");
		break;
	case REAL:
		value->real = good->integer ? (double)good->integer : 0.5;
		break;
	case OPTIONS:
	case ANSWER:
		*(size_t *)room = parameter->bytes;
		if (good->pointer)
			memcpy(room, good->pointer, parameter->bytes);
		break;
	case HANDLE:
		if (is_among(function->name, "save_npz")) {
			value->pointer = objects.dict_without_metadata;
			break;
		}
		value->pointer = is_among(function->name, "reader_add") ?
					 new_empty_reader() :
					 good_handle(parameter->type);
		break;
	case CALLBACK:
		value->pointer = (void *)good->pointer ?: parameter->callback;
		break;
	case ARRAY:
		fill_array(parameter, room);
		value->pointer = good->pointer ? (void *)good->pointer : room;
		break;
	default:
		value->integer = is_among(function->name, "model_load_memory") ?
					 (int64_t)model_bytes.size :
					 good->integer;
	}
}

void clean_up_after(const struct function *function, void *result)
{
	const char *type = result ? function->returned : "";

	if (is_among(function->name, "keep|retain"))
		lt_release(result);
	else if (!strcmp(type, "lt_buffer *"))
		lt_buffer_release(result);
	else if (!strcmp(type, "lt_dict *"))
		lt_dict_free(result);
	else if (!strcmp(type, "lt_file *"))
		lt_file_close(result);
	else if (!strcmp(type, "lt_reader *"))
		lt_reader_free(result);
	else if (!strcmp(type, "lt_generator *"))
		lt_generator_free(result);
	else if (!strcmp(type, "lt_graph *"))
		lt_graph_free(result);
	else if (!strcmp(type, "lt_graph_cache *"))
		lt_graph_cache_free(result);
	else if (!strcmp(type, "lt_model *"))
		lt_model_free(result);
	else if (!strcmp(type, "lt_optimizer *"))
		lt_optimizer_free(result);
	else if (!strcmp(type, "lt_stream *"))
		lt_stream_free(result);
	else if (!strcmp(type, "struct DLManagedTensorVersioned *"))
		((struct DLManagedTensorVersioned *)result)->deleter(result);
	else if (!strcmp(type, "struct DLManagedTensor *"))
		((struct DLManagedTensor *)result)->deleter(result);
	/* A further group would not fit the saved state. */
	if (!strcmp(function->name, "optimizer_add_group") && !lt_error_status()) {
		lt_optimizer_free(objects.optimizer);
		objects.optimizer = new_optimizer();
	}
	lt_capture_cancel();
	lt_set_grad_enabled(true);
	assert_ok(lt_set_autocast(LT_NO_DTYPE));
	lt_set_error_handler(NULL, NULL);
	lt_set_interrupt_check(NULL);
	assert_ok(lt_use_device("cpu") || lt_stream_synchronize(objects.stream));
}
