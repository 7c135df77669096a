/* SPDX-License-Identifier: MIT */
/*
 * Twins are shuffled readers with the same seed, number of rows and batch size. A program expects
 * their rows to pair up, as images do with labels. But a default window is a number of bytes, so
 * twins may have different orders, and then the second to be read is refused.
 */
#include <pthread.h>

#include "disk/reader/reader.h"

/* A shuffled reader is listed from its first batch until it is freed, or gets another seed. */
static LIST_HEAD(, lt_reader) readers;
static pthread_mutex_t readers_lock = PTHREAD_MUTEX_INITIALIZER;

static void lock_readers(void)
{
	pthread_mutex_lock(&readers_lock);
}

static void unlock_readers(void)
{
	pthread_mutex_unlock(&readers_lock);
}

__attribute__((constructor)) static void guard_forks(void)
{
	pthread_atfork(lock_readers, unlock_readers, unlock_readers);
}

static bool are_twins_apart(const lt_reader *first, const lt_reader *second)
{
	const struct schedule *a = &first->schedule, *b = &second->schedule;

	return a->seed == b->seed && a->rows == b->rows && a->batch_size == b->batch_size &&
	       a->window_rows != b->window_rows &&
	       (first->has_default_window || second->has_default_window);
}

lt_status reader_check_twins(const char *op, lt_reader *reader)
{
	int64_t window_rows = 0;
	const lt_reader *other;

	if (!reader->schedule.shuffle || reader->is_listed)
		return LT_OK;
	lock_readers();
	LIST_FOREACH(other, &readers, link)
		if (are_twins_apart(reader, other))
			window_rows = other->schedule.window_rows;
	reader->is_listed = !window_rows;
	if (reader->is_listed)
		LIST_INSERT_HEAD(&readers, reader, link);
	unlock_readers();
	if (reader->is_listed)
		return LT_OK;
	return fail(LT_ERR_STATE, op,
		    "another reader has the same seed and as many rows, but shuffles them in "
		    "another order (make them columns of one reader, or give both `window_rows` "
		    "%" PRId64 "; if they are unrelated, give one another `seed`)",
		    MIN(window_rows, reader->schedule.window_rows));
}

void reader_leave_twins(lt_reader *reader)
{
	if (!reader->is_listed)
		return;
	lock_readers();
	LIST_REMOVE(reader, link);
	unlock_readers();
	reader->is_listed = false;
}
