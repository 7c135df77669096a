/* SPDX-License-Identifier: MIT */
/* Building register programs, and lowering them to commands. */
#include "lower/map.h"
#include "stream/submit.h"

#include <math.h>

static struct reg append(struct map *map, struct instruction step)
{
	struct instruction *slot;

	if (map->program.length == MAX_INSTRUCTIONS) {
		map->overflowed = true;
		return (struct reg){ map, 0 };
	}
	/*
	 * The fields are stored one by one. Copying the whole struct would stall on the byte stores
	 * that have just built it.
	 */
	slot = &map->program.code[map->program.length];
	slot->op = step.op;
	slot->dtype = step.dtype;
	for (int i = 0; i < MAX_ARITY; i++)
		slot->args[i] = step.args[i];
	slot->constant = step.constant;
	return (struct reg){ map, map->program.length++ };
}

static struct reg constant(struct map *map, lt_dtype dtype, union scalar value)
{
	return append(map,
		      (struct instruction){ .op = OP_CONSTANT, .dtype = dtype, .constant = value });
}

/*
 * Rounds to f32 in such a way that a second rounding, to a half type, gives what rounding `value`
 * directly would.
 */
static float rounded_to_odd(double value)
{
	union {
		float real;
		uint32_t bits;
	} single = { (float)value };

	if (single.real != value && !isnan(value))
		single.bits = (single.bits - (fabsf(single.real) > fabs(value))) | 1;
	return single.real;
}

/* Some GPUs lack f64, so a constant passes through f64 only if `dtype` is f64 or an integer. */
struct reg map_real(struct map *map, double value, lt_dtype dtype)
{
	if (dtype == LT_F32)
		return constant(map, dtype, (union scalar){ .f = (float)value });
	if (dtype == LT_F16 || dtype == LT_BF16)
		return map_cast(constant(map, LT_F32, (union scalar){ .f = rounded_to_odd(value) }),
				dtype);
	return map_cast(constant(map, LT_F64, (union scalar){ .f = value }), dtype);
}

struct reg map_u64(struct map *map, uint64_t value)
{
	return constant(map, LT_U64, (union scalar){ .u = value });
}

struct reg map_position(struct map *map)
{
	return append(map, (struct instruction){ .op = OP_POSITION, .dtype = LT_U64 });
}

struct reg map_cast(struct reg value, lt_dtype dtype)
{
	if (reg_dtype(value) == dtype)
		return value;
	return append(value.map, (struct instruction){ OP_CAST, dtype, { value.index } });
}

struct reg map_apply(enum opcode op, const struct reg *operands)
{
	struct instruction step = { op, reg_dtype(operands[0]) };

	for (int i = 0; i < opcode_arity(op); i++)
		step.args[i] = operands[i].index;
	return append(operands[0].map, step);
}

bool weak_integer_fits(const struct view *weak, lt_dtype dtype)
{
	union scalar value = weak->storage->scalar;
	bool negative = weak->dtype == LT_I64 && value.i < 0;
	int precision = dtypes[dtype].precision;

	if (negative && !dtypes[dtype].is_signed)
		return false;
	return precision == 64 || !((negative ? ~value.u : value.u) >> precision);
}

/* A weak scalar becomes a constant, converted now wherever that is exact. */
static struct reg load_weak(struct map *map, const struct view *weak, lt_dtype dtype)
{
	union scalar value = weak->storage->scalar;

	if (is_float(weak->dtype))
		return map_real(map, value.f, dtype);
	if (!weak_integer_fits(weak, dtype))
		return map_cast(constant(map, weak->dtype, value), dtype);
	return is_float(dtype) ? map_real(map, (double)value.i, dtype) :
				 constant(map, dtype, value);
}

struct reg map_load(struct map *map, const struct view *view, lt_dtype dtype)
{
	if (view_is_weak(view))
		return load_weak(map, view, dtype);
	if (map->input_count == MAX_INPUTS) {
		map->overflowed = true;
		return (struct reg){ map, 0 };
	}
	map->inputs[map->input_count] = view;
	return map_cast(
		append(map, (struct instruction){ OP_LOAD, view->dtype, { map->input_count++ } }),
		dtype);
}

lt_status map_take_parameter(struct map *map, const struct graph_parameter *parameter,
			     struct device *device)
{
	map->parameter_view.storage = NULL;
	if (thread_recorder && !is_fake(device))
		return thread_recorder->parameter(thread_recorder, map->op, parameter, device,
						  &map->parameter_view);
	parameter->source->next(parameter->source, parameter->argument, &map->parameter_value);
	return LT_OK;
}

struct reg map_parameter(struct map *map, lt_dtype dtype)
{
	if (!map->parameter_view.storage)
		return dtype == LT_F32 ? map_real(map, map->parameter_value.f32, dtype) :
					 constant(map, dtype, map->parameter_value);
	map->parameter_view.dtype = dtype;
	return map_load(map, &map->parameter_view, dtype);
}

bool computes_f64(const struct device *device)
{
	struct map map;

	map_start(&map, NULL);
	map_real(&map, 0, LT_F64);
	return is_fake(device) ||
	       device_supports(device, &(struct command){ COMMAND_MAP, .program = &map.program });
}

lt_dtype widest_float(const struct device *device, lt_dtype dtype)
{
	return is_float(dtype) && dtype != LT_F64 && !computes_f64(device) ? LT_F32 : LT_F64;
}

/*
 * Points the command at the map's program and inputs. The views of inputs that need a broadcast are
 * kept in `room`.
 */
static void lower(const struct map *map, const lt_shape *shape, struct view *room,
		  struct command *command)
{
	command->op = map->op;
	command->program = &map->program;
	command->input_count = map->input_count;
	for (int i = 0; i < map->input_count; i++) {
		command->in[i] = map->inputs[i];
		if (shape_equal(&map->inputs[i]->shape, shape))
			continue;
		room[i] = *map->inputs[i];
		view_broadcast(&room[i], shape);
		command->in[i] = &room[i];
	}
}

static lt_status check_size(const struct map *map)
{
	if (map->overflowed)
		return fail(LT_ERR_LIMIT, map->op, "over %d steps or %d operands in one map",
			    MAX_INSTRUCTIONS, MAX_INPUTS);
	return LT_OK;
}

static bool is_clobbered(const struct view *input, const struct command *command)
{
	for (int i = 0; i < command->output_count; i++)
		if (views_may_overlap(input, command->out[i]) &&
		    !views_coincide(input, command->out[i]))
			return true;
	return false;
}

lt_status map_copy(const char *op, const struct view *target, const struct view *source)
{
	struct map map;

	map_start(&map, op);
	/*
	 * Loading as u8 and casting back turns any true byte into 1, the only true value that a C
	 * bool may hold.
	 */
	if (source->dtype == LT_BOOL && target->dtype == LT_BOOL)
		return map_store(map_load(&map, source, LT_U8), target);
	return map_store(map_load(&map, source, target->dtype), target);
}

/*
 * Stores the map with a private copy in place of one input, which the stores would otherwise
 * overwrite too early.
 */
static lt_status store_from_copy(int input, const struct reg *results,
				 const struct view *const *targets, int count)
{
	struct map *map = results[0].map;
	const struct view *original = map->inputs[input];
	lt_tensor *copy = new_result_like(targets[0]->storage->device, original, original->dtype);
	lt_status status;

	if (!copy)
		return failed();
	map->inputs[input] = copy->view;
	status = map_copy(map->op, copy->view, original) ?: map_store_all(results, targets, count);
	lt_release(copy);
	return status;
}

lt_status map_store_all(const struct reg *results, const struct view *const *targets, int count)
{
	struct map *map = results[0].map;
	struct view room[MAX_INPUTS];
	struct command command;

	command.kind = COMMAND_MAP;
	command.output_count = count;
	for (int i = 0; i < count; i++)
		command.out[i] = targets[i];
	lower(map, &targets[0]->shape, room, &command);
	for (int i = 0; i < map->input_count; i++)
		if (is_clobbered(command.in[i], &command))
			return store_from_copy(i, results, targets, count);
	for (int i = 0; i < count; i++)
		map->program.results[i] = map_cast(results[i], targets[i]->dtype).index;
	TRY(check_size(map));
	return submit(&command);
}

/* Returns the order in memory of the first input that repeats nothing, or NULL for row-major. */
static const int *order_of_inputs(const struct command *command, int *order)
{
	for (int i = 0; i < command->input_count && !view_is_contiguous(command->in[i]); i++) {
		if (!view_may_repeat(command->in[i])) {
			view_axis_order(command->in[i], order);
			return order;
		}
	}
	return NULL;
}

lt_tensor *map_fold(struct device *device, enum fold fold, struct reg value, const lt_shape *shape,
		    axis_set axes)
{
	bool finds_position = fold == FOLD_ARGMIN || fold == FOLD_ARGMAX;
	struct command command = { .kind = COMMAND_REDUCE, .fold = fold };
	struct view room[MAX_INPUTS];
	lt_shape folded = *shape;
	int order[LT_MAX_RANK];

	if (check_size(value.map))
		return NULL;
	lower(value.map, shape, room, &command);
	value.map->program.results[0] = value.index;
	for (int axis = 0; axis < folded.ndim; axis++)
		if (axes >> axis & 1)
			folded.dims[axis] = 1;
	return submit_into(new_result(device, &folded, finds_position ? LT_I64 : reg_dtype(value),
				      order_of_inputs(&command, order)),
			   &command);
}

lt_tensor *zero_filled(const char *op, lt_tensor *result)
{
	struct map map;

	if (!result)
		return failed_in(op);
	map_start(&map, op);
	return map_into(result,
			constant(&map, compute_dtype(result->view->dtype), (union scalar){ 0 }));
}
