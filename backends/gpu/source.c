/* SPDX-License-Identifier: MIT */
/* The source generator. It joins a dialect, the settings, a program's formulas, and a template. */
#include "gpu/source.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/memory_file.h"

#define TEXT_OF(formula) #formula
#define EXPANDED_TEXT_OF(formula) TEXT_OF(formula)

static const struct row {
	const char *name, *formula;
} integer_rows[OPCODE_COUNT] = {
#define by_kind(integers, floats) integers
#define OP(name, NAME, arity, rule, formula, ...) \
	[OP_##NAME] = { #name, EXPANDED_TEXT_OF(formula) },
#include "command/ops.def"
#undef by_kind
}, float_rows[OPCODE_COUNT] = {
#define by_kind(integers, floats) floats
#define OP(name, NAME, arity, rule, formula, ...) \
	[OP_##NAME] = { #name, EXPANDED_TEXT_OF(formula) },
#include "command/ops.def"
#undef by_kind
};

#ifdef INFINITY
#error "math.h would put its own INFINITY and NAN into the formulas"
#endif

/* The enumerators that templates compare their settings with. */
#define NAMED(value)          \
	{                     \
#value, value \
	}
static const struct setting enumerators[] = {
	NAMED(THREADS),	     NAMED(FOLD_SUM),	      NAMED(FOLD_PRODUCT), NAMED(FOLD_MIN),
	NAMED(FOLD_MAX),     NAMED(FOLD_ARGMIN),      NAMED(FOLD_ARGMAX),  NAMED(POOL_MAX),
	NAMED(POOL_ARGMAX),  NAMED(POOL_MAX_GRAD),    NAMED(POOL_SUM),	   NAMED(POOL_SUM_GRAD),
	NAMED(NORM_SOFTMAX), NAMED(NORM_LOG_SOFTMAX), NAMED(NORM_LAYER),   NAMED(NORM_RMS),
	NAMED(SORT_RUNS),    NAMED(SORT_MERGE),
};

static const char *type_name(lt_dtype dtype)
{
	return dtype == LT_BOOL ? "b8" : dtypes[dtype].name;
}

static bool is_half(lt_dtype dtype)
{
	return is_float(dtype) && dtype != compute_dtype(dtype);
}

static void write_saturating_cast(FILE *out, lt_dtype to, lt_dtype from, const char *value)
{
	int precision = dtypes[to].precision;
	const char *type = type_name(to), *real = type_name(from);

	fprintf(out, "(%s >= %s(POWER_OF_TWO(%d)) ? %s(ONES(%d)) : ", value, real, precision, type,
		precision);
	if (dtypes[to].is_signed)
		fprintf(out, "%s <= -%s(POWER_OF_TWO(%d)) ? %s(~ONES(%d)) : %s == %s", value, real,
			precision, type, precision, value, value);
	else
		fprintf(out, "%s > 0", value);
	fprintf(out, " ? %s(%s) : %s(0))", type, value, type);
}

/*
 * Writes the expression `value`, converted as convert.h says. Only a saturating cast repeats
 * `value`.
 */
static void write_cast(FILE *out, lt_dtype to, lt_dtype from, const char *value)
{
	char wide[40];

	if (to == from) {
		fputs(value, out);
	} else if (is_half(from)) {
		snprintf(wide, sizeof(wide), "widen_%s(%s)", type_name(from), value);
		write_cast(out, to, LT_F32, wide);
	} else if (from == LT_I32 && (is_half(to) || to == LT_I64 || to == LT_U64)) {
		snprintf(wide, sizeof(wide), "widen_i32(%s)", value);
		write_cast(out, to, LT_I64, wide);
	} else if (from == LT_F32 && to == LT_F64) {
		fprintf(out, "widen_f32(%s)", value);
	} else if (from == LT_F64 && to == LT_F32) {
		fprintf(out, "narrow_f64(%s)", value);
	} else if (is_float(from) && to == LT_BOOL) {
		/* Test the bits, because a comparison might treat a subnormal number as zero. */
		fprintf(out, "b8(bits_of_%s(%s) << 1 != 0)", type_name(from), value);
	} else if (to == LT_BOOL) {
		fprintf(out, "b8(%s != 0)", value);
	} else if (is_half(to) && dtypes[from].precision > dtypes[LT_F32].precision) {
		fprintf(out, "narrow_%s(odd_%s(%s))", type_name(to),
			dtypes[from].size == 8 ? type_name(from) : "i64", value);
	} else if (is_half(to)) {
		fprintf(out, "narrow_%s(f32(%s))", type_name(to), value);
	} else if (is_float(from) && !is_float(to)) {
		write_saturating_cast(out, to, from, value);
	} else {
		fprintf(out, "%s(%s)", type_name(to), value);
	}
}

/* Writes the conversion of a stored element. A stored bool is true if its byte is not 0. */
static void write_read(FILE *out, lt_dtype as, lt_dtype dtype, const char *value)
{
	write_cast(out, dtype == LT_BOOL ? LT_BOOL : as, dtype == LT_BOOL ? LT_U8 : dtype, value);
}

static void write_of_bits(FILE *out, lt_dtype dtype, const char *bits)
{
	char value[64];

	snprintf(value, sizeof(value), is_float(dtype) ? "%s_of_bits(%s)" : "%s(%s)",
		 type_name(compute_dtype(dtype)), bits);
	fprintf(out, is_half(dtype) ? "narrow_%s(%s)" : "%s(%s)", type_name(dtype), value);
}

static void write_setting(FILE *out, const struct setting *setting)
{
	const char *name = setting->name;
	lt_dtype dtype = setting->value;

	if (!setting->is_dtype) {
		fprintf(out, "#define %s %d\n", name, setting->value);
		return;
	}
	fprintf(out, "#define %s %s\n", name, type_name(dtype));
	fprintf(out, "#define %s_WIDE %s\n", name, type_name(compute_dtype(dtype)));
	fprintf(out, "#define %s_SUM %s\n", name, type_name(sum_dtype(dtype)));
	fprintf(out, "#define %s_IS_FLOAT %d\n", name, is_float(dtype));
	fprintf(out, "#define %s_READ(x) ", name);
	write_read(out, compute_dtype(dtype), dtype, "(x)");
	fprintf(out, "\n#define %s_WRITE(x) ", name);
	write_cast(out, dtype, compute_dtype(dtype), "(x)");
	fprintf(out, "\n#define %s_OF_BITS(x) ", name);
	write_of_bits(out, dtype, "x");
	fputc('\n', out);
}

static void write_with_suffixes(FILE *out, const char *formula, const char *suffix)
{
	for (const char *point; (point = strchr(formula, '.'));) {
		const char *end = point + 1 + strspn(point + 1, "0123456789");

		fprintf(out, "%.*s%s", (int)(end - formula), formula, suffix);
		formula = end;
	}
	fputs(formula, out);
}

/* Writes a function for each row of the op table that the program uses in `dtype`. */
static void write_formulas(FILE *out, const struct program *program, lt_dtype dtype,
			   const char *suffix)
{
	static const char *const parameters[] = { "TYPE a", "TYPE a, TYPE b",
						  "TYPE a, TYPE b, TYPE c" };
	const struct row *rows = is_float(dtype) ? float_rows : integer_rows;
	bool is_written[OPCODE_COUNT] = { 0 }, has_functions = false;

	for (int i = 0; i < program->length; i++) {
		enum opcode op = program->code[i].op;

		if (op < FIRST_TABLE_OP || program->code[i].dtype != dtype || is_written[op])
			continue;
		is_written[op] = true;
		fprintf(out, "#define TYPE %s\n#define UNSIGNED %s\n", type_name(dtype),
			type_name(sum_dtype(dtype)));
		if (!has_functions && strstr(rows[op].formula, "fn_")) {
			fputs(is_float(dtype) ? floats_template : integers_template, out);
			has_functions = true;
		}
		fprintf(out, "FUNCTION TYPE op_%s_%s(%s) { return TYPE(%s(", rows[op].name,
			type_name(dtype), parameters[opcode_arity(op) - 1],
			is_float(dtype)		? "" :
			dtypes[dtype].size == 8 ? "wrapped_i64" :
						  "wrapped_i32");
		write_with_suffixes(out, rows[op].formula, suffix);
		fputs(")); }\n#undef TYPE\n#undef UNSIGNED\n", out);
	}
}

static void write_instruction(FILE *out, const struct program *program,
			      const struct instruction *step, int *constants)
{
	char operand[32];

	switch (step->op) {
	case OP_LOAD:
		snprintf(operand, sizeof(operand), "in%d", step->args[0]);
		write_read(out, step->dtype, step->dtype, operand);
		break;
	case OP_CONSTANT:
		snprintf(operand, sizeof(operand), "args.constant[%d]", (*constants)++);
		write_of_bits(out, step->dtype, operand);
		break;
	case OP_POSITION:
		fputs("u64(position)", out);
		break;
	case OP_CAST:
		snprintf(operand, sizeof(operand), "r%d", step->args[0]);
		write_cast(out, step->dtype, program->code[step->args[0]].dtype, operand);
		break;
	default:
		fprintf(out, "op_%s_%s(", float_rows[step->op].name, type_name(step->dtype));
		for (int i = 0; i < opcode_arity(step->op); i++)
			fprintf(out, "%sr%d", i ? ", " : "", step->args[i]);
		fputc(')', out);
	}
}

/* Writes the program as the macro EVALUATE(), which reads in0, in1... and declares out0, out1... */
static void write_program(FILE *out, const struct gpu_driver *driver, const struct program *program,
			  int outputs)
{
	unsigned inputs = 0;
	int constants = 0;

	fputs(formulas_template, out);
	for (lt_dtype dtype = LT_I8; dtype < DTYPE_COUNT; dtype++)
		write_formulas(out, program, dtype, dtype == LT_F64 ? driver->double_suffix : "");

	fputs("#define FOR_EACH_INPUT(DO)", out);
	for (const struct instruction *step = program->code; step < program->code + program->length;
	     step++) {
		if (step->op != OP_LOAD || inputs >> step->args[0] & 1)
			continue;
		inputs |= 1u << step->args[0];
		fprintf(out, " DO(%d, %s)", step->args[0], type_name(step->dtype));
	}
	fputs("\n#define FOR_EACH_OUTPUT(DO)", out);
	for (int i = 0; i < outputs; i++)
		fprintf(out, " DO(%d, %s)", i, type_name(program->code[program->results[i]].dtype));

	fputs("\n#define EVALUATE(position)", out);
	for (int i = 0; i < program->length; i++) {
		fprintf(out, " \\\n\t%s r%d = ", type_name(program->code[i].dtype), i);
		write_instruction(out, program, &program->code[i], &constants);
		fputc(';', out);
	}
	for (int i = 0; i < outputs; i++)
		fprintf(out, " \\\n\t%s out%d = r%d;",
			type_name(program->code[program->results[i]].dtype), i,
			program->results[i]);
	fputc('\n', out);
}

/* Returns the part of the source that differs from kernel to kernel. */
static char *write_body(const struct gpu_driver *driver, const struct kernel *kernel)
{
	struct memory_file body;
	FILE *out = memory_file_open(&body);

	if (!out)
		return NULL;
	for (int i = 0; i < kernel->variant.setting_count; i++)
		write_setting(out, &kernel->variant.settings[i]);
	fputs(common_template, out);
	if (kernel->program)
		write_program(out, driver, kernel->program, kernel->outputs);
	fputs(kernel->variant.template, out);
	return memory_file_close(&body, out);
}

char *write_source(const struct gpu *gpu, const struct kernel *kernel)
{
	char *body = write_body(gpu->driver, kernel);
	struct memory_file source;
	FILE *out = body ? memory_file_open(&source) : NULL;

	if (!out) {
		free(body);
		return NULL;
	}
	fprintf(out, "/* For %s. */\n", gpu->compiler);
	for (size_t i = 0; i < ARRAY_SIZE(enumerators); i++)
		write_setting(out, &enumerators[i]);
	fputs(gpu->driver->dialect, out);
	if (gpu->driver->write_math)
		gpu->driver->write_math(out, body);
	fputs(body, out);
	free(body);
	return memory_file_close(&source, out);
}
