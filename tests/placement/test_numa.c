/* SPDX-License-Identifier: MIT */
/* What holds on any machine. kernel/library_numa.c has several nodes. */
#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "system.h"

CHILD_TEST(copies_keep_the_values_of_any_layout)
{
	for (int round = 0; round < 50; round++) {
		lt_tensor *x =
			random_layout(random_tensor(random_shape(0, 4, 0, 6), random_dtype()));

		assert_same(lt_numa_interleave(x), x);
		assert_same(lt_numa_replicate(x), x);
		assert_false(lt_is_alias_of(lt_numa_replicate(x), x));
	}
}

CHILD_TEST(a_replica_is_read_only_and_an_interleaved_copy_is_not)
{
	lt_tensor *x = TENSOR(LT_F32, LT_SHAPE(2), 1, 2);

	assert_fails(lt_neg_(lt_numa_replicate(x)), LT_ERR_STATE, "read-only");
	assert_ok(lt_neg_(lt_numa_interleave(x)));
	assert_values(x, 1, 2);
}

CHILD_TEST(a_migration_takes_the_storage_to_the_nodes_pool)
{
	char device[16];
	int node = first_node(device);
	lt_tensor *x = lt_ones(LT_SHAPE(MiB), LT_U8, NULL), *view = lt_select(x, 0, 5);
	lt_tensor *small = lt_ones(LT_SHAPE(32 * KiB), LT_U8, NULL);

	assert_string_equal(lt_numa_device(0), device);
	assert_ok(lt_numa_migrate(view, device) || lt_numa_migrate(small, device));
	assert_true(is_bound_to_node(lt_data(x), node));
	assert_string_equal(lt_device_of(x), device);
	assert_string_equal(lt_device_of(small), "cpu");
	assert_in_range(stats_of(device).used_bytes, MiB, MiB + MiB / 8);

	assert_ok(lt_numa_migrate(x, "cpu"));
	assert_false(is_bound_to_node(lt_data(x), node));
	assert_int_equal(stats_of(device).used_bytes, 0);
	assert_values(view, 1);
}

CHILD_TEST(only_written_pages_are_counted)
{
	lt_tensor *x = lt_empty(LT_SHAPE(MiB), LT_U8, NULL);

	if (syscall(SYS_move_pages, 0, 0, NULL, NULL, NULL, 0))
		skip_in_child("move_pages is not allowed here");
	assert_int_equal(lt_numa_bytes_on(x, "cpu"), 0);
	assert_ok(lt_copy_(x, lt_int(1)));
	assert_int_equal(lt_numa_bytes_on(x, "cpu"), MiB);
	assert_int_equal(lt_numa_bytes_on(lt_ones(LT_SHAPE(5), LT_U8, NULL), "cpu"), 5);
}

CHILD_TEST(what_cannot_be_done_says_why)
{
	static float values[4];
	lt_tensor *wrapped = lt_wrap(values, sizeof(values), LT_SHAPE(4), LT_F32, NULL);
	lt_tensor *fake = lt_empty(LT_SHAPE(4), LT_F32, LT_PLACE(.device = "fake"));

	assert_refused(lt_numa_device(lt_cpu_nodes()), LT_ERR_INDEX, "out of range");
	assert_refused(lt_numa_device(-1), LT_ERR_INDEX, "out of range");
	assert_refused(lt_numa_replicate(fake), LT_ERR_DEVICE, "no values");
	assert_refused(lt_numa_interleave(NULL), LT_ERR_ARGUMENT, "numa_interleave");
	assert_fails(lt_numa_migrate(wrapped, "cpu"), LT_ERR_STATE, "cannot move");
	assert_fails(lt_numa_migrate(fake, "cpu"), LT_ERR_DEVICE, "not on cpu");
	assert_fails(lt_numa_migrate(wrapped, "reference"), LT_ERR_DEVICE, "is not cpu");
	forbid_system_call(SYS_move_pages, EPERM);
	assert_refused(lt_numa_bytes_on(wrapped, "cpu") != -1, LT_ERR_UNAVAILABLE, "move_pages");
}

CHILD_TEST(on_one_node_the_copies_need_no_mbind)
{
	lt_tensor *x = TENSOR(LT_F32, LT_SHAPE(2), 1, 2);

	if (lt_cpu_nodes() > 1)
		skip_in_child("there are several nodes");
	forbid_system_call(SYS_mbind, EPERM);
	assert_values(lt_numa_replicate(x), 1, 2);
	assert_values(lt_numa_interleave(x), 1, 2);
}

/* Reads fail in this way when a container's lxcfs has died. */
CHILD_TEST(files_that_can_never_be_read_count_as_missing)
{
	forbid_system_call(SYS_read, ENOTCONN);
	assert_int_equal(lt_cpu_nodes(), 1);
	assert_values(lt_ones(LT_SHAPE(2), LT_F32, NULL), 1, 1);
}
