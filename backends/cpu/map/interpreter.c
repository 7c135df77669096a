/* SPDX-License-Identifier: MIT */
/* Allocating a program's registers, and running the program on a tile. */
#include "cpu/map/interpreter.h"

#include <string.h>

#include "cpu/ukernels/map/divide.h"

/* Starting an instruction on a tile takes as long as copying this many bytes. */
#define INSTRUCTION_BYTES 768

/* A cast that prefetches converts this many elements at a time. */
#define CAST_CHUNK 256

/* A long function, such as exp(), costs as much as this many loads. */
#define LONG_FUNCTION_COST 12

enum rule {
	RULE_NONE,
	RULE_ANY,
	RULE_NUMBER,
	RULE_BITS,
	RULE_INTEGER,
	RULE_U64,
	RULE_FLOAT,
	RULE_COMPARE,
	RULE_SELECT,
	RULE_MASKED,
	RULE_LOGICAL,
	RULE_ROUNDED
};

static const uint8_t rules[OPCODE_COUNT] = {
#define OP(name, NAME, arity, rule, ...) [OP_##NAME] = RULE_##rule,
#include "command/ops.def"
};

bool is_long_function(enum opcode op)
{
	return (rules[op] == RULE_FLOAT && opcode_arity(op) == 1) || op == OP_POW ||
	       op == OP_SOFTPLUS || op == OP_GATED_SLOPE;
}

/* A comparison that only a cast to bool reads can give bool at once, which saves a pass. */
static void absorb_comparison(struct interpreter *interpreter, int cast)
{
	const struct instruction *code = interpreter->program->code;
	struct location *locations = interpreter->locations;
	const int n = cast - 1;

	if (code[cast].args[0] != n || locations[n].last_reader != cast ||
	    rules[code[n].op] != RULE_COMPARE)
		return;
	locations[n].is_absorbed = true;
	for (int i = 0; i < opcode_arity(code[n].op); i++) {
		struct location *source = &locations[code[n].args[i]];

		source->last_reader = max64(source->last_reader, cast);
	}
}

/* Returns the instruction whose op and operands give register n. */
static const struct instruction *work_of(const struct interpreter *interpreter, int n)
{
	return &interpreter->program->code[n - (n && interpreter->locations[n - 1].is_absorbed)];
}

void interpreter_start(struct interpreter *interpreter, struct walk *walk,
		       const struct command *command, int64_t *strides)
{
	const struct program *program = command->program;
	struct location *locations = interpreter->locations;
	bool reads_position = false;

	interpreter->program = program;
	interpreter->input_count = command->input_count;
	interpreter->result_count = command->output_count;
	interpreter->first_output = NOWHERE;
	interpreter->prefetches = false;
	for (int n = 0; n < program->length; n++) {
		const struct instruction *instruction = &program->code[n];

		reads_position |= instruction->op == OP_POSITION;
		locations[n].last_reader = n;
		locations[n].hoisted = NULL;
		locations[n].needs_tile = locations[n].is_absorbed = false;
		for (int i = 0; i < opcode_arity(instruction->op); i++)
			locations[instruction->args[i]].last_reader = n;
	}
	for (int i = 0; i < command->output_count; i++) {
		locations[program->results[i]].last_reader = program->length;
		for (int n = program->results[i];; n = program->code[n].args[0]) {
			locations[n].needs_tile = true;
			if (program->code[n].op != OP_CAST)
				break;
		}
	}
	for (int n = 1; n < program->length; n++)
		if (program->code[n].op == OP_CAST && program->code[n].dtype == LT_BOOL)
			absorb_comparison(interpreter, n);

	walk_start(walk);
	for (int i = 0; i < command->input_count; i++)
		walk_add_view(walk, command->in[i]);
	if (reads_position) {
		row_major_strides(&(command->input_count ? command->in : command->out)[0]->shape,
				  strides);
		interpreter->position = walk_add_counter(walk, strides);
	}
}

int interpreter_cost(const struct interpreter *interpreter)
{
	const struct program *program = interpreter->program;
	int bytes =
		interpreter->result_count * dtypes[program->code[program->results[0]].dtype].size;

	for (int n = 0; n < program->length; n++)
		bytes += dtypes[program->code[n].dtype].size *
			 (is_long_function(program->code[n].op) ? LONG_FUNCTION_COST : 1);
	return ceil_div(bytes, sizeof(float));
}

/* Fills in and returns `hints`, or returns NULL if instruction n neither streams nor prefetches. */
static const struct cache_hints *hints_of(const struct interpreter *interpreter, int n,
					  const struct tile *tile, struct cache_hints *hints)
{
	const struct walk *walk = tile->walk;
	int8_t operand = interpreter->locations[n].operand;

	hints->streams = operand != NOWHERE && walk->operands[operand].streamed;
	hints->prefetch_count = 0;
	for (int i = 0; interpreter->prefetches && i < interpreter->input_count; i++) {
		int size = walk->operands[i].size;

		if (interpreter->prefetchers[i] == n)
			hints->prefetches[hints->prefetch_count++] = (struct prefetch){
				tile_data(tile, i) + tile->count * size,
				CACHE_LINE * size / dtypes[interpreter->program->code[n].dtype].size
			};
	}
	return hints->streams || hints->prefetch_count ? hints : NULL;
}

static void cast_and_prefetch(char *out, lt_dtype to, const char *in, lt_dtype from, int64_t count,
			      const struct cache_hints *hints)
{
	const int64_t to_size = dtypes[to].size;

	for (int64_t at = 0; at < count; at += CAST_CHUNK) {
		for (int i = 0; i < hints->prefetch_count; i++) {
			const struct prefetch *prefetch = &hints->prefetches[i];
			const int64_t size = prefetch->bytes_per_line * to_size / CACHE_LINE;

			for (int64_t byte = 0; byte < CAST_CHUNK * size; byte += CACHE_LINE)
				__builtin_prefetch(prefetch->data + at * size + byte);
		}
		cast_kernels()->convert(out + at * to_size, to, in + at * dtypes[from].size, from,
					min64(CAST_CHUNK, count - at));
	}
}

/* Runs a cast, or an op from the table. */
static inline void compute(const struct interpreter *interpreter, int n, char *out,
			   char *const *tiles, int64_t count, const struct cache_hints *hints)
{
	const struct instruction *code = interpreter->program->code;
	const struct instruction *instruction = work_of(interpreter, n);
	struct source sources[MAX_ARITY];

	if (instruction->op == OP_CAST) {
		int from = instruction->args[0];

		if (hints)
			cast_and_prefetch(out, instruction->dtype, tiles[from], code[from].dtype,
					  count, hints);
		else
			cast_kernels()->convert(out, instruction->dtype,
						tiles ? tiles[from] : interpreter->uniforms[from],
						code[from].dtype, count);
		return;
	}
	for (int i = 0; i < opcode_arity(instruction->op); i++) {
		int from = instruction->args[i];
		const struct location *location = &interpreter->locations[from];

		sources[i] = location->uniform ?
				     (struct source){ interpreter->uniforms[from], true } :
				     (struct source){ tiles[from], location->repeats };
	}
	if (instruction != &code[n]) {
		elementwise_kernels()->test(instruction->op, instruction->dtype, out, sources,
					    count);
		return;
	}
	if (is_division(instruction->op) &&
	    divide_kernels()->try_apply(instruction->op, instruction->dtype, out, sources, count))
		return;
	if (hints)
		elementwise_kernels()->apply_with_hints(hints, instruction->op, instruction->dtype,
							out, sources, count);
	else
		elementwise_kernels()->apply(instruction->op, instruction->dtype, out, sources,
					     count);
}

static bool is_uniform(const struct interpreter *interpreter, const struct walk *walk, int n)
{
	const struct instruction *instruction = &interpreter->program->code[n];

	if (instruction->op == OP_LOAD)
		for (int i = 0; i < walk->rank; i++)
			if (walk->axes[i].strides[instruction->args[0]])
				return false;
	for (int i = 0; i < opcode_arity(instruction->op); i++)
		if (!interpreter->locations[instruction->args[i]].uniform)
			return false;
	return instruction->op != OP_POSITION;
}

static void compute_uniform(struct interpreter *interpreter, const struct walk *walk, int n)
{
	const struct instruction *instruction = &interpreter->program->code[n];
	lt_dtype dtype = instruction->dtype;
	_Alignas(WIDEST_VECTOR) char computed[WIDEST_VECTOR];
	const char *value = computed;
	int lanes = WIDEST_VECTOR / dtypes[dtype].size;

	if (instruction->op == OP_LOAD)
		value = operand_data(&walk->operands[instruction->args[0]],
				     walk->operands[instruction->args[0]].start);
	else if (instruction->op != OP_CONSTANT)
		compute(interpreter, n, computed, NULL, 1, NULL);
	else if (dtype == LT_F32) /* the usual case, and quicker than calling a cast */
		memcpy(computed, &(float){ (float)instruction->constant.f }, sizeof(float));
	else
		cast_kernels()->convert(computed, dtype, &instruction->constant,
					is_float(dtype) ? LT_F64 : LT_U64, 1);
	copy_kernels()->fill(interpreter->uniforms[n], value, lanes, dtypes[dtype].size);
}

/*
 * Returns true if instruction n may write straight to an output. It may not if the output is also
 * an input that a later instruction reads.
 */
static bool can_overwrite(const struct interpreter *interpreter, const struct walk *walk, int n,
			  int output)
{
	const struct program *program = interpreter->program;
	int done = program->code[n].op == OP_CAST ? n - 1 : n; /* a cast cannot work in place */

	for (int i = 0; i < program->length; i++)
		if (program->code[i].op == OP_LOAD &&
		    interpreter->locations[i].last_reader > done &&
		    walk->operands[program->code[i].args[0]].data == walk->operands[output].data)
			return false;
	return true;
}

/*
 * Only the kernels of the op table can use streaming stores. A streamed value is slow to read back,
 * so it must be the program's last and only result.
 */
static bool can_stream(const struct interpreter *interpreter, int n)
{
	return n == interpreter->program->length - 1 && interpreter->result_count == 1 &&
	       interpreter->program->code[n].op >= FIRST_TABLE_OP &&
	       !interpreter->locations[n].uniform;
}

/* Returns the operand whose memory can serve as register n's tile and save a copy, or NOWHERE. */
static int operand_for(const struct interpreter *interpreter, const struct walk *walk, int n)
{
	const struct program *program = interpreter->program;
	const struct instruction *instruction = &program->code[n];
	bool is_result = interpreter->locations[n].last_reader == program->length;

	/*
	 * A load that is one of several results needs its own copy, because storing another result
	 * may overwrite the input.
	 */
	if (instruction->op == OP_LOAD && walk->dense >> instruction->args[0] & 1 &&
	    !(is_result && interpreter->result_count > 1))
		return instruction->args[0];
	if (!is_result || interpreter->first_output == NOWHERE)
		return NOWHERE;
	for (int i = 0; i < interpreter->result_count; i++) {
		int output = interpreter->first_output + i;

		if (program->results[i] == n && walk->dense >> output & 1 &&
		    can_overwrite(interpreter, walk, n, output) &&
		    (!walk->operands[output].streamed || can_stream(interpreter, n)))
			return output;
	}
	return NOWHERE;
}

static bool repeats_in_tile(const struct interpreter *interpreter, const struct walk *walk, int n)
{
	const struct instruction *step = &interpreter->program->code[n];
	const struct location *location = &interpreter->locations[n];

	if (location->uniform || location->needs_tile)
		return false;
	if (step->op != OP_LOAD)
		return step->op == OP_CAST && interpreter->locations[step->args[0]].repeats;
	for (int i = 0; i < walk->rank; i++)
		if (walk->axes[i].tile > 1 && walk->axes[i].strides[step->args[0]])
			return false;
	return true;
}

/* Gives each register an operand or a slot. Returns the slots' bytes for each element of a tile. */
static int allocate_registers(struct interpreter *interpreter, const struct walk *walk)
{
	const struct program *program = interpreter->program;
	struct location *locations = interpreter->locations;
	int slot_count = 0, widest = 0;
	uint64_t busy = 0;

	for (int n = 0; n < program->length; n++) {
		const struct instruction *instruction = &program->code[n];
		const struct instruction *work = work_of(interpreter, n);
		struct location *location = &locations[n];
		uint64_t ending = 0;

		location->operand = location->slot = NOWHERE;
		location->repeats = repeats_in_tile(interpreter, walk, n);
		if (location->repeats || location->is_absorbed ||
		    (location->uniform && location->last_reader < program->length))
			continue;
		for (int i = 0; i < opcode_arity(work->op); i++) {
			const struct location *source = &locations[work->args[i]];

			if (source->last_reader == n && source->slot != NOWHERE)
				ending |= (uint64_t)1 << source->slot;
		}
		location->operand = operand_for(interpreter, walk, n);
		if (location->operand != NOWHERE) {
			busy &= ~ending;
			continue;
		}
		location->slot =
			__builtin_ctzll(instruction->op == OP_CAST ? ~busy : ~busy | ending);
		busy = (busy & ~ending) | (uint64_t)1 << location->slot;
		slot_count = max64(slot_count, location->slot + 1);
		widest = max64(widest, dtypes[instruction->dtype].size);
	}
	interpreter->slot_bytes = round_up(walk->tile_elements * widest, WIDEST_VECTOR);
	interpreter->register_bytes = interpreter->slot_bytes * slot_count;
	return slot_count * widest;
}

/*
 * Returns true if a tile of several rows would have to copy some inputs, and a tile for each row
 * would take less time.
 */
static bool is_better_by_row(const struct interpreter *interpreter, const struct walk *walk)
{
	const struct walk_axis *row = &walk->axes[walk->rank - 1];
	int64_t copied = 0;

	if (walk->rank < 2)
		return false;
	for (int i = 0; i < walk->operand_count; i++) {
		if (row->strides[i] != 0 && row->strides[i] != 1)
			return false;
		if (i < interpreter->input_count &&
		    row[-1].strides[i] != row->strides[i] * row->extent)
			copied += row->extent * walk->operands[i].size;
	}
	return copied >= INSTRUCTION_BYTES * interpreter->program->length;
}

void interpreter_find_uniforms(struct interpreter *interpreter, const struct walk *walk)
{
	for (int n = 0; n < interpreter->program->length; n++) {
		interpreter->locations[n].uniform = is_uniform(interpreter, walk, n);
		if (interpreter->locations[n].uniform)
			compute_uniform(interpreter, walk, n);
	}
}

void interpreter_plan(struct interpreter *interpreter, struct walk *walk, int64_t capacity)
{
	interpreter_find_uniforms(interpreter, walk);
	if (is_better_by_row(interpreter, walk))
		capacity = min64(capacity, walk->axes[walk->rank - 1].extent);
	/* Smaller tiles may be dense in fewer operands, and so need more slots. */
	for (;;) {
		int bytes_per_element;

		walk_cut(walk, capacity);
		bytes_per_element = allocate_registers(interpreter, walk);
		if (interpreter->register_bytes <= REGISTER_BYTES || walk->tile_elements > capacity)
			return;
		capacity = REGISTER_BYTES / bytes_per_element / WIDEST_VECTOR * WIDEST_VECTOR;
	}
}

/* Fills the one vector of a register that repeats. */
static void fill_repeated(const struct interpreter *interpreter, int n, const struct tile *tile,
			  char *const *tiles)
{
	const struct instruction *instruction = &interpreter->program->code[n];
	const int size = dtypes[instruction->dtype].size;
	_Alignas(WIDEST_VECTOR) char cast[WIDEST_VECTOR];

	if (instruction->op == OP_CAST)
		compute(interpreter, n, cast, tiles, 1, NULL);
	copy_kernels()->fill(
		tiles[n], instruction->op == OP_CAST ? cast : tile_data(tile, instruction->args[0]),
		WIDEST_VECTOR / size, size);
}

const char *interpreter_run(const struct interpreter *interpreter, const struct tile *tile,
			    char *registers)
{
	const struct program *program = interpreter->program;
	_Alignas(WIDEST_VECTOR) char repeated[MAX_INSTRUCTIONS][WIDEST_VECTOR];
	char *tiles[MAX_INSTRUCTIONS];
	struct cache_hints hints;

	for (int n = 0; n < program->length; n++) {
		const struct instruction *instruction = &program->code[n];
		const struct location *location = &interpreter->locations[n];

		if (location->hoisted) {
			tiles[n] = location->hoisted;
			continue;
		}
		if (location->repeats) {
			tiles[n] = repeated[n];
			fill_repeated(interpreter, n, tile, tiles);
			continue;
		}
		if (location->operand != NOWHERE)
			tiles[n] = tile_data(tile, location->operand);
		else if (location->slot != NOWHERE)
			tiles[n] = registers + location->slot * interpreter->slot_bytes;
		else
			continue;

		if (location->uniform)
			copy_kernels()->fill(tiles[n], interpreter->uniforms[n], tile->count,
					     dtypes[instruction->dtype].size);
		else if (instruction->op == OP_POSITION)
			tile_load(tile, interpreter->position, tiles[n]);
		else if (instruction->op != OP_LOAD)
			compute(interpreter, n, tiles[n], tiles, tile->count,
				hints_of(interpreter, n, tile, &hints));
		else if (location->operand != (int8_t)instruction->args[0])
			tile_load(tile, instruction->args[0], tiles[n]);
	}
	for (int i = 0; interpreter->first_output != NOWHERE && i < interpreter->result_count; i++)
		if (interpreter->locations[program->results[i]].operand !=
		    interpreter->first_output + i)
			tile_store(tile, interpreter->first_output + i, tiles[program->results[i]]);
	return tiles[program->results[0]];
}
