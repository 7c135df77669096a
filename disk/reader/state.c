/* SPDX-License-Identifier: MIT */
/* A reader's place, as entries of a checkpoint. */
#include <stdio.h>

#include "disk/reader/reader.h"

/* The entries from ROWS on decide the order together with the seed, and cannot be changed. */
enum { SEED, EPOCH, BATCH, ROWS, BATCH_SIZE, RANKS, DROP_LAST, BLOCK_ROWS, WINDOW_ROWS, ENTRIES };

static const char *const names[ENTRIES] = { "seed",	 "epoch",      "batch",
					    "rows",	 "batch_size", "ranks",
					    "drop_last", "block_rows", "window_rows" };

struct state {
	int64_t values[ENTRIES];
};

static struct state state_of(const lt_reader *reader)
{
	const struct schedule *schedule = &reader->schedule;

	return (struct state){ {
		[SEED] = (int64_t)schedule->seed,
		[EPOCH] = reader->epoch,
		[BATCH] = reader->batch,
		[ROWS] = schedule->rows,
		[BATCH_SIZE] = schedule->batch_size,
		[RANKS] = schedule->ranks,
		[DROP_LAST] = schedule->drop_last,
		[BLOCK_ROWS] = schedule->shuffle ? schedule->block_rows : 0,
		[WINDOW_ROWS] = schedule->shuffle ? schedule->window_rows : 0,
	} };
}

static lt_dtype dtype_of_entry(int entry)
{
	return entry == SEED ? LT_U64 : LT_I64;
}

static lt_status check_call(const char *op, lt_reader *reader, const lt_dict *dict,
			    const char *prefix)
{
	CHECK_POINTER(op, reader);
	CHECK_POINTER(op, dict);
	CHECK_POINTER(op, prefix);
	if (lt_is_capturing())
		return fail(LT_ERR_STATE, op,
			    "a state cannot be saved or restored during a capture");
	return reader_prepare(op, reader);
}

/* The caller frees the name. */
static char *name_entry(const char *op, const char *prefix, int entry)
{
	char *name = disk_allocate(op, strlen(prefix) + strlen(names[entry]) + 1, 1);

	if (name)
		stpcpy(stpcpy(name, prefix), names[entry]);
	return name;
}

lt_status lt_reader_get_state(lt_reader *reader, lt_dict *dict, const char *prefix)
{
	const char *op = "reader_get_state";
	lt_status status = LT_OK;
	struct state state;

	TRY(check_call(op, reader, dict, prefix));
	state = state_of(reader);
	for (int entry = 0; !status && entry < ENTRIES; entry++) {
		char *name = name_entry(op, prefix, entry);
		lt_tensor *value = lt_from_data(&state.values[entry], LT_SHAPE_0D,
						dtype_of_entry(entry), LT_PLACE(.device = "cpu"));

		if (lt_dict_set(dict, name, value))
			status = disk_rename_error(op);
		lt_release(value);
		free(name);
	}
	return status;
}

static lt_status read_entry(const char *op, const lt_dict *dict, const char *name, int entry,
			    int64_t *value)
{
	int64_t own = *value;

	if (!lt_dict_has(dict, name))
		return fail(LT_ERR_INDEX, op, "the state has no \"%s\" (check `prefix`)", name);
	if (lt_item(lt_dict_get(dict, name), dtype_of_entry(entry), value))
		return disk_explain(op, "\"%s\"", name);
	if (entry >= ROWS && *value != own)
		return fail(LT_ERR_ARGUMENT, op,
			    "the state is of another order: its \"%s\" is %" PRId64
			    ", and the reader's is %" PRId64 " (use the same data and options)",
			    name, *value, own);
	return LT_OK;
}

lt_status lt_reader_set_state(lt_reader *reader, const lt_dict *dict, const char *prefix)
{
	const char *op = "reader_set_state";
	struct state state;

	TRY(check_call(op, reader, dict, prefix));
	state = state_of(reader);
	for (int entry = 0; entry < ENTRIES; entry++) {
		char *name = name_entry(op, prefix, entry);
		lt_status status =
			name ? read_entry(op, dict, name, entry, &state.values[entry]) : failed();

		free(name);
		TRY(status);
	}
	TRY(reader_move(op, reader, state.values[EPOCH], state.values[BATCH]));
	reader_leave_twins(reader);
	reader->schedule.seed = state.values[SEED];
	return LT_OK;
}
