/* SPDX-License-Identifier: MIT */
/*
 * Every public function is called with good values, and then with each spoilt in turn. An error
 * must name the function that was called, and the argument, as the header spells it, in `...`.
 */
#include <limits.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "good_values.h"
#include "system.h"

/* Some values are bad everywhere; others, such as a rank, only for the functions that say so. */
enum verdict {
	BAD,
	DOUBTFUL,
	UNUSABLE, /* The fault may show only deep inside the call, where no argument is known. */
};

/* In these cases the headers give a meaning to a value that is otherwise bad. */
static const struct {
	const char *functions, *parameters, *values;
} meanings[] = {
	{ "*", "context", "NULL" },
	{ "*_free|*release|*_close|is_defined|scope_return", "*", "NULL|LT_NONE" },
	{ "keep|retain", "tensor", "LT_NONE" },
	{ "set_error_handler|*hook*|set_interrupt_check", "handler|hook|check", "NULL" },
	{ "sort|topk|unique|max_pool*_with_indices", "indices|inverse|counts", "NULL" },
	{ "slogdet|qr|eigh|svd", "sign|r|vectors|u|vh", "NULL" },
	{ "pinv|matrix_rank|bincount|histogram", "rtol|weights", "LT_NONE" },
	{ "slice_axes", "steps", "NULL" },
	{ "locate_tensor", "name", "NULL" },
	{ "graph_cache_find", "tag", "NULL" },
	{ "graph_cache_new", "max_entries|max_bytes", "*" },
	{ "copy_out", "data", "NULL" },
	{ "*", "bias|sorter|*zero_point|prepend|append", "LT_NONE" },
	{ "*_norm|*_cross_entropy*|nll_loss", "*weight", "LT_NONE" },
	{ "clamp|clamp_|clamp_into|clip*", "min|max", "LT_NONE" },
	{ "scaled_dot_product_attention|pad|backward_from|set_grad|share_grad", "mask|value|grad",
	  "LT_NONE" },
	{ "attention|rotary_embedding", "mask|offsets|lengths|page_table|positions", "LT_NONE" },
	{ "*_like|arange|linspace|model_load*|reader_add|set_autocast", "dtype|precision", "0" },
	/* Each has an answer for any value. */
	{ "dtype_size|dtype_name|shape_equal|memory_set_cache_limit", "dtype|a|b|bytes", "*" },
	{ "*", "timeout_ms", "*" },
	{ "limit_cpu_threads", "count", "[1-9]*" },
	/* The axis is ignored when one scale serves the whole tensor. */
	{ "quantize|quantized_from|encoded_from", "axis", "*" },
	/* These take a quantized tensor: as a weight, as a whole, or only to describe it. */
	{ "linear*|*_cell|embedding|pack", "weight", "packed" },
	{ "to|to_device|clone|freeze|dict_set|keep|retain|release|scope_return", "*", "packed" },
	{ "synchronize*|involves_stream|on_complete|clear_failure|graph_cache_*", "*", "packed" },
	{ "is_*|*_of|*dim|numel|nbytes|*_tensor|strides|requires_grad|has_grad", "*", "packed" },
	/* The parameter says how much room there is, and more does no harm. */
	{ "to_string|copy_out", "size|count", "*" },
	{ "wrap", "bytes", "2305843009213693952" },
};

/* These need a GPU, a PCI device, the module or a backward pass, so their good call fails too. */
#define NEED_HARDWARE "pci_*|mapping_*|drm_!(*count)|buffer_dmabuf|stream_handle|at_backward_end"

/* The good call would free what the others need. */
#define FREE_AN_OBJECT "*_free|buffer_release|file_close"

/* These functions exist to record an error, of any status. */
#define ALWAYS_FAILS "error_set|error_set_in"

/* One call, of which `values[number]` is spoilt, unless that is -1. */
struct trial {
	const struct function *function;
	lt_dtype dtype;
	int number;
	const char *name; /* of the parameter or the field */
	char value[64];
	struct arguments arguments;
};

static struct trial trial;
static int calls, refusals, complaints;

static void complain(const char *complaint)
{
	print_error("lt_%s, `%s` %s: %s: \"%s\"\n", trial.function->name, trial.name, trial.value,
		    complaint, lt_error_message());
	complaints++;
}

static void name_the_crash(int number)
{
	complain("it crashes");
	raise(number);
}

static const struct parameter *spoilt_parameter(void)
{
	return &trial.function->parameters[trial.number];
}

/* Opens the trial's scope, and gives the value to spoil. */
static lt_scope trial_scope;
static __attribute__((format(printf, 1, 2))) union value *start(const char *format, ...)
{
	const struct parameter *parameters = trial.function->parameters;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(trial.value, sizeof(trial.value), format, arguments);
	va_end(arguments);
	trial_scope = lt_scope_open();
	for (int i = 0; parameters[i].name; i++)
		if (i != trial.number || parameters[i].kind != HANDLE)
			make_good_value(trial.function, i, trial.dtype, &trial.arguments);
	lt_error_clear();
	return &trial.arguments.values[trial.number < 0 ? 0 : trial.number];
}

/* Gives the status on record, which the result must agree with. */
static lt_status call(void)
{
	const char *returned = trial.function->returned;
	bool gives_pointer = strchr(returned, '*');
	union value result = { 0 };
	lt_status status;

	trial.function->call(trial.arguments.values, &result);
	calls++;
	status = lt_error_status();
	if (!strcmp(returned, "lt_status") && result.integer && result.integer != status)
		complain("it returns another status than it records");
	if (gives_pointer && result.pointer && status && strcmp(trial.function->name, "to_string"))
		complain("it fails with a result");
	clean_up_after(trial.function, gives_pointer ? result.pointer : NULL);
	lt_scope_close(trial_scope);
	return status;
}

/* The message may have a form such as `tensors`, `tensors[1]` or `options->size`. */
static bool message_names(const char *name)
{
	char patterns[200];

	snprintf(patterns, sizeof(patterns), "*`%s[`[]*|*`%s->*", name, name);
	return is_among(lt_error_message(), patterns);
}

/* A tensor with too few axes may be reported by the axis that it lacks. */
static bool message_names_a_missing_axis(void)
{
	if (!is_among(trial.value, "of rank *") ||
	    !strstr(lt_error_message(), "out of range for rank"))
		return false;
	for (const struct parameter *other = trial.function->parameters; other->name; other++)
		if ((other->kind == INT || other->kind == AXES) && message_names(other->name))
			return true;
	return false;
}

static bool has_meaning(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(meanings); i++)
		if (is_among(trial.function->name, meanings[i].functions) &&
		    is_among(trial.name, meanings[i].parameters) &&
		    is_among(trial.value, meanings[i].values))
			return true;
	return false;
}

static void finish(enum verdict verdict)
{
	const char *function = trial.function->name;
	const lt_error *error = lt_last_error();

	if (!call()) {
		if (verdict == BAD && !has_meaning())
			complain("it is not refused");
		return;
	}
	if (((verdict != BAD || has_meaning()) && is_among(function, NEED_HARDWARE)) ||
	    (is_among(function, ALWAYS_FAILS) && !strcmp(error->text, "text")))
		return;
	refusals++;
	if (strcmp(*error->reported_by ? error->reported_by : error->function, function) != 0)
		complain("the function is not named");
	else if (verdict != UNUSABLE && !message_names(trial.name) &&
		 !message_names_a_missing_axis())
		complain("the argument is not named");
}

static void try_null(void)
{
	start("NULL")->pointer = NULL;
	finish(BAD);
	if (!lt_error_status() || has_meaning())
		return;
	start("NULL after an error")->pointer = NULL;
	lt_shape_numel(LT_SHAPE(-1));
	if (call() != LT_ERR_SHAPE || !is_among(lt_error_message(), "shape_numel:*"))
		complain("the earlier error is lost");
}

/* In a list of tensors, only the second is spoilt. */
static lt_tensor **start_tensor(const char *format, int number)
{
	union value *value = start(format, number);

	return spoilt_parameter()->kind == TENSOR ? (lt_tensor **)&value->pointer :
						    (lt_tensor **)value->pointer + 1;
}

static void replace(lt_tensor **x, lt_shape shape, lt_dtype dtype)
{
	bool is_leaf = !lt_is_quantized(*x) && lt_requires_grad(*x);

	*x = lt_ones(shape, dtype, NULL);
	assert_ok(lt_set_requires_grad(*x, is_leaf && is_float(dtype)));
}

static lt_status fail_on_purpose(const lt_host_data *data, void *context)
{
	return lt_error_set(LT_ERR_FORMAT, "on purpose");
}

static lt_tensor *marked_as_failed(const lt_tensor *x)
{
	lt_stream *stream = lt_stream_new("cpu", NULL);
	lt_tensor *copy = lt_clone(x);

	assert_ok(lt_use_stream(stream) ||
		  lt_call_host(fail_on_purpose, NULL, NULL, 0, &copy, 1, NULL));
	lt_stream_free(stream);
	return copy;
}

static lt_tensor *left_by_a_capture(const lt_tensor *x)
{
	lt_tensor *input;

	assert_ok(lt_capture_begin());
	input = lt_keep(lt_capture_input_like(x));
	lt_capture_cancel();
	x = lt_detach(input);
	lt_release(input);
	return (lt_tensor *)x;
}

static lt_tensor *without_values(const lt_tensor *x)
{
	return lt_to_device(x, "fake");
}

/* These pass the first checks, so that in a composed op it is an inner op that fails. */
static void try_unusable_tensors(void)
{
	static lt_tensor *(*const spoilers[])(const lt_tensor *x) = {
		marked_as_failed, left_by_a_capture, on_reference, without_values
	};

	for (size_t i = 0; i < ARRAY_SIZE(spoilers); i++) {
		lt_tensor **x = start_tensor("unusable in way %d", (int)i);

		if (!lt_is_quantized(*x) && !lt_is_capturing()) {
			bool is_leaf = lt_requires_grad(*x);

			*x = spoilers[i](lt_detach(*x));
			assert_ok(lt_set_requires_grad(*x, is_leaf));
		}
		lt_error_clear();
		finish(UNUSABLE);
	}
}

/* A packed matrix has the shape and the dtype of a plain one, but not its order in memory. */
static void try_packed(void)
{
	lt_tensor **x = start_tensor("packed", 0);
	bool can_pack = lt_ndim(*x) == 2 && lt_dtype_of(*x) == LT_F32 && !lt_is_capturing();

	if (can_pack)
		*x = lt_pack(*x);
	finish(can_pack ? BAD : DOUBTFUL);
}

static void try_tensors(void)
{
	static const int ranks[] = { 0, 1, 2, 3, 4, 5, LT_MAX_RANK };
	lt_tensor **x;

	try_null();
	try_unusable_tensors();
	try_packed();
	if (spoilt_parameter()->kind == TENSORS) {
		*start_tensor("with NULL at %d", 1) = NULL;
		finish(BAD);
	}
	*start_tensor("LT_NONE", 0) = LT_NONE;
	finish(BAD);
	for (size_t i = 0; i < ARRAY_SIZE(ranks); i++) {
		lt_shape shape = { ranks[i] };

		for (int axis = 0; axis < shape.ndim; axis++)
			shape.dims[axis] = axis && axis < shape.ndim - 2 ? 1 : 3;
		x = start_tensor("of rank %d", ranks[i]);
		replace(x, shape, lt_dtype_of(*x));
		finish(DOUBTFUL);
	}
	for (lt_dtype dtype = LT_BOOL; dtype <= LT_F64; dtype++) {
		x = start_tensor("of dtype %d", dtype);
		replace(x, lt_shape_of(*x), dtype);
		finish(DOUBTFUL);
	}
}

static void try_shapes(void)
{
	const lt_shape bad[] = {
		{ -2 },
		{ LT_MAX_RANK + 1 },
		{ INT_MAX },
		LT_SHAPE(2, -7),
		LT_SHAPE(INT64_MIN, 2),
		LT_SHAPE(INT64_MAX, 2),
		LT_SHAPE(1LL << 32, 1LL << 32),
		LT_SHAPE(1, 1, 1LL << 40, 1LL << 40),
	};
	const lt_shape doubtful[] = { LT_SHAPE_0D, LT_SHAPE(3), LT_SHAPE(3, 1, 1, 1, 3) };

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		start("bad shape %zu", i)->shape = bad[i];
		finish(BAD);
	}
	for (size_t i = 0; i < ARRAY_SIZE(doubtful); i++) {
		start("with %d axes", doubtful[i].ndim)->shape = doubtful[i];
		finish(DOUBTFUL);
	}
}

static void try_axes(void)
{
	const lt_axes bad[] = { { -2 },	     { LT_MAX_RANK + 1 }, { INT_MAX },	   { INT_MIN },
				LT_AXES(99), LT_AXES(INT_MIN),	  LT_AXES(INT_MAX) };
	const lt_axes doubtful[] = { LT_ALL_AXES, { 0 }, LT_AXES(0, 0) };

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		start("bad list %zu", i)->axes = bad[i];
		finish(BAD);
	}
	for (size_t i = 0; i < ARRAY_SIZE(doubtful); i++) {
		start("with a count of %d", doubtful[i].count)->axes = doubtful[i];
		finish(DOUBTFUL);
	}
}

/* Sets the parameter, or its field, or each of the first numbers that it points to. */
static void try_number(const struct parameter *field, enum kind kind, double real, int64_t integer,
		       enum verdict verdict)
{
	union value *value = kind == REAL ? start("%g", real) : start("%lld", (long long)integer);
	void *place = field ? (char *)value->pointer + field->offset : (void *)value;

	if (kind == REAL)
		*(double *)place = real;
	else if (field && (kind == INT || kind == ENUM))
		*(int *)place = (int)integer;
	else
		*(int64_t *)place = integer;
	finish(verdict);
}

/* Any i64 or double may be a position or a value; all else that is this large is no size. */
static void try_numbers(const struct parameter *field, enum kind kind, const char *type)
{
	static const int64_t ints[] = { INT_MIN, -99, 1 << 24, INT_MAX };
	static const int64_t longs[] = { INT64_MIN, -1, INT64_C(1) << 61, INT64_MAX };
	static const double reals[] = { NAN, -INFINITY, -1, INFINITY };
	bool is_size = is_among(trial.name, "*count|rows|columns|k|kernel|stride|padding|groups");

	for (size_t i = 0; i < ARRAY_SIZE(ints); i++) {
		if (kind == INT || kind == ENUM)
			try_number(field, kind, 0, ints[i], BAD);
		if (kind == INT64 || kind == SIZE)
			try_number(field, kind, 0, longs[i],
				   (kind == SIZE && spoilt_parameter()->kind != ARRAY) ||
						   (kind == INT64 && is_size) ?
					   BAD :
					   DOUBTFUL);
		if (kind == REAL)
			try_number(field, kind, reals[i], 0, DOUBTFUL);
	}
	for (lt_dtype dtype = 0; !strcmp(type, "lt_dtype") && dtype <= LT_F64 + 1; dtype++)
		try_number(field, kind, 0, dtype, !dtype || dtype > LT_F64 ? BAD : DOUBTFUL);
}

static void try_device(const struct parameter *field)
{
	union value *value;

	if (!is_among(trial.name, "device|pinned_for"))
		return;
	value = start("nonesuch");
	*(const char **)(field ? (char *)value->pointer + field->offset : (void *)value) =
		"nonesuch";
	finish(BAD);
}

static void try_sized_struct(const struct parameter *parameter)
{
	static const int64_t sizes[] = { 0, 1, -1, INT64_MIN };

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++)
		try_number(&(struct parameter){ 0 }, SIZE, 0, sizes[i], BAD);
	if (parameter->kind == ANSWER) {
		try_null();
		return;
	}
	start("NULL")->pointer = NULL;
	finish(DOUBTFUL);
	for (const struct parameter *field = parameter->fields; field->name; field++) {
		trial.name = field->name;
		try_numbers(field, field->kind, field->type);
		try_device(field);
	}
}

static void try_parameter(const struct parameter *parameter)
{
	switch (parameter->kind) {
	case TENSOR:
	case TENSORS:
		try_tensors();
		break;
	case SHAPE:
		try_shapes();
		break;
	case AXES:
		try_axes();
		break;
	case OPTIONS:
	case ANSWER:
		try_sized_struct(parameter);
		break;
	case TEXT:
	case HANDLE:
	case CALLBACK:
	case ARRAY:
		try_null();
		try_device(NULL);
		if (is_among(parameter->type, "int64_t [*]|size_t [*]"))
			try_numbers(&(struct parameter){ 0 }, INT64, parameter->type);
		break;
	default:
		try_numbers(NULL, parameter->kind, parameter->type);
	}
}

/* Finds the dtype for which the good values work. */
static void try_good_call(void)
{
	static const lt_dtype dtypes[] = { LT_F32, LT_I64, LT_U64 };

	trial.number = -1;
	trial.name = "";
	trial.dtype = LT_F32;
	if (is_among(trial.function->name, NEED_HARDWARE "|" FREE_AN_OBJECT "|" ALWAYS_FAILS))
		return;
	for (size_t i = 0; i < ARRAY_SIZE(dtypes); i++) {
		trial.dtype = dtypes[i];
		start("with good values");
		if (!call() || lt_error_status() == LT_ERR_UNAVAILABLE)
			return;
	}
	complain("it fails (add a row to good_values.c)");
}

CHILD_TEST(each_bad_argument_of_each_function_is_named)
{
	int functions = 0, untried = 0;

	sysv_signal(SIGSEGV, name_the_crash);
	make_objects();
	for (trial.function = public_functions; trial.function->name; trial.function++) {
		const struct parameter *parameters = trial.function->parameters;

		functions++;
		try_good_call();
		for (trial.number = 0; parameters[trial.number].name; trial.number++) {
			trial.name = parameters[trial.number].name;
			if (trial.number && !has_good_value(parameters))
				untried++;
			else
				try_parameter(&parameters[trial.number]);
		}
	}
	free_objects();
	print_message("# %d functions, %d calls, %d refusals; %d arguments need a PCI device\n",
		      functions, calls, refusals, untried);
	assert_int_equal(complaints, 0);
}
