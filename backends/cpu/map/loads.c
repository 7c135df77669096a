/* SPDX-License-Identifier: MIT */
/* Choosing the steps that prefetch, and the loads that leave the loop over the tiles. */
#include "cpu/map/loads.h"

/*
 * The hardware prefetcher keeps up by itself only while a program is reading its inputs. In a long
 * program, the steps therefore take turns to prefetch an input's next tile. In a short one, the
 * last long function, such as exp(), prefetches them all. Without one, a cast does, because it
 * waits for its results to be stored.
 */
void plan_prefetches(struct interpreter *interpreter, const struct walk *walk)
{
	const struct instruction *code = interpreter->program->code;
	const int inputs = __builtin_popcount(walk->dense & ~(~0u << interpreter->input_count));
	int steps[MAX_INSTRUCTIONS] = { 0 }, count = 0, function = NOWHERE, cast = NOWHERE;

	for (int n = 0; n < interpreter->program->length; n++) {
		if (interpreter->locations[n].uniform || interpreter->locations[n].repeats)
			continue;
		if (code[n].op >= FIRST_TABLE_OP)
			steps[count++] = n;
		if (is_long_function(code[n].op))
			function = n;
		if (cast == NOWHERE && code[n].op == OP_CAST && code[code[n].args[0]].op == OP_LOAD)
			cast = n;
	}
	interpreter->prefetches = true;
	for (int i = 0, turn = 0; i < interpreter->input_count; i++) {
		if (!(walk->dense >> i & 1))
			interpreter->prefetchers[i] = NOWHERE;
		else if (count > 2 * inputs && inputs > 1)
			interpreter->prefetchers[i] =
				steps[(2 * turn++ + 1) * count / (2 * inputs)];
		else
			interpreter->prefetchers[i] = function != NOWHERE ? function : cast;
	}
}

/*
 * Returns true if the first tile's elements of an operand serve for every tile. A short tile, at
 * the end of an axis, must then have the same layout as far as it goes. That is so whenever some
 * operand is dense, because only the tiles' outermost axis is then cut.
 */
static bool has_equal_tiles(const struct walk *walk, int operand)
{
	for (int i = 0; i < walk->rank; i++)
		if (walk->axes[i].tile < walk->axes[i].extent && walk->axes[i].strides[operand])
			return false;
	return walk->dense;
}

void hoist_loads(struct interpreter *interpreter, const struct walk *walk, char *room,
		 size_t room_bytes)
{
	const struct program *program = interpreter->program;
	struct tile first;

	tile_seek(&first, walk, 0);
	for (int n = 0; n < program->length; n++) {
		struct location *location = &interpreter->locations[n];
		const int input = program->code[n].args[0];
		size_t bytes =
			round_up(first.count * dtypes[program->code[n].dtype].size, WIDEST_VECTOR);

		if (program->code[n].op != OP_LOAD || location->slot == NOWHERE ||
		    bytes > room_bytes || !has_equal_tiles(walk, input))
			continue;
		tile_load(&first, input, room);
		location->hoisted = room;
		room += bytes;
		room_bytes -= bytes;
	}
}
