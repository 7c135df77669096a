/* SPDX-License-Identifier: MIT */
/*
 * Building a register program from expressions such as MUL(a, EXP(b)), and running it as a map
 * command.
 */
#ifndef LT_LOWER_MAP_H
#define LT_LOWER_MAP_H

#include "lower/result.h"
#include "stream/recorder.h"

struct map {
	const char *op;
	struct program program;
	const struct view *inputs[MAX_INPUTS];
	int input_count;
	bool overflowed;

	/*
	 * The map's graph parameter. An eager op has its value; a capture has the view from which
	 * runs will read it.
	 */
	union scalar parameter_value;
	struct view parameter_view;
};

struct reg {
	struct map *map;
	int index;
};

static inline void map_start(struct map *map, const char *op)
{
	map->op = op;
	map->program.length = map->input_count = 0;
	map->overflowed = false;
}

static inline lt_dtype reg_dtype(struct reg value)
{
	return value.map->program.code[value.index].dtype;
}

/*
 * Returns a register with the operand's element, as `dtype`. The view is broadcast when the map
 * runs, and must last until then.
 */
struct reg map_load(struct map *map, const struct view *view, lt_dtype dtype);
struct reg map_real(struct map *map, double value, lt_dtype dtype);
struct reg map_u64(struct map *map, uint64_t value);
struct reg map_position(struct map *map);

/*
 * map_take_parameter() gives the map its one graph parameter, and map_parameter() reads it. The
 * source must have written the member of `union scalar` that suits `dtype`: u64, f32 or f64.
 */
lt_status map_take_parameter(struct map *map, const struct graph_parameter *parameter,
			     struct device *device);
struct reg map_parameter(struct map *map, lt_dtype dtype);

struct reg map_cast(struct reg value, lt_dtype dtype);
struct reg map_apply(enum opcode op, const struct reg *operands);

/* Returns true if a weak integer or bool is within the precision and sign of `dtype`. */
bool weak_integer_fits(const struct view *weak, lt_dtype dtype);

/* Defines a function for each row of the op table, named by its NAME, as in MUL(a, EXP(b)). */
#define EXPRESSION_1(NAME)                            \
	static inline struct reg NAME(struct reg a) { \
		return map_apply(OP_##NAME, &a);      \
	}
#define EXPRESSION_2(NAME)                                           \
	static inline struct reg NAME(struct reg a, struct reg b) {  \
		return map_apply(OP_##NAME, (struct reg[]){ a, b }); \
	}
#define EXPRESSION_3(NAME)                                                        \
	static inline struct reg NAME(struct reg a, struct reg b, struct reg c) { \
		return map_apply(OP_##NAME, (struct reg[]){ a, b, c });           \
	}
#define OP(name, NAME, arity, ...) EXPRESSION_##arity(NAME)
#include "command/ops.def"

/*
 * Returns the dtype for the intermediate steps towards a result of `dtype`. That is f64, unless the
 * device lacks f64 and the result is a narrower float.
 */
lt_dtype widest_float(const struct device *device, lt_dtype dtype);
bool computes_f64(const struct device *device);

/* Writes each result to its target, in the target's dtype. Inputs may overlap the targets. */
lt_status map_store_all(const struct reg *results, const struct view *const *targets, int count);

static inline lt_status map_store(struct reg result, const struct view *target)
{
	return map_store_all(&result, &target, 1);
}

/* Stores `value` in the new tensor `result`, and returns that. A NULL result fails. */
static inline lt_tensor *map_into(lt_tensor *result, struct reg value)
{
	return result ? unless_failed(result, map_store(value, result->view)) :
			failed_in(value.map->op);
}

/*
 * Reduces `value`, which has the given shape, along `axes`. In the new tensor those axes have
 * extent 1.
 */
lt_tensor *map_fold(struct device *device, enum fold fold, struct reg value, const lt_shape *shape,
		    axis_set axes);

/* Broadcasts and converts `source` into `target`. One command must be able to reach both. */
lt_status map_copy(const char *op, const struct view *target, const struct view *source);

lt_tensor *zero_filled(const char *op, lt_tensor *result);

#endif
