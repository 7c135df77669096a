/* SPDX-License-Identifier: MIT */
/* The caching allocator, NUMA placement, and running out of memory. */
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "system.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

static lt_tensor *block_of(size_t bytes)
{
	return lt_keep(lt_empty(LT_SHAPE(bytes), LT_U8, NULL));
}

static size_t random_size(int max_bits)
{
	return random_int(1, INT64_C(1) << random_int(0, max_bits));
}

CHILD_TEST(a_block_is_aligned_and_wastes_an_eighth_at_most)
{
	for (int i = 0; i < 2000; i++) {
		size_t bytes = random_size(27);
		lt_tensor *x = block_of(bytes);

		assert_made(x);
		assert_int_equal((uintptr_t)lt_data(x) % 64, 0);
		assert_in_range(stats_of("cpu").used_bytes, bytes, bytes + bytes / 8 + 144);
		lt_release(x);
	}
	assert_int_equal(stats_of("cpu").used_bytes, 0);
}

CHILD_TEST(live_blocks_keep_their_contents)
{
	lt_tensor *blocks[250] = { 0 };

	assert_ok(lt_memory_set_cache_limit("cpu", MiB));
	for (int step = 0; step < 10000; step++) {
		int i = (int)random_int(0, ARRAY_SIZE(blocks) - 1);

		if (blocks[i]) {
			const uint8_t *data = lt_data(blocks[i]);

			assert_int_equal(data[0], i);
			assert_int_equal(memcmp(data, data + 1, lt_numel(blocks[i]) - 1), 0);
		}
		lt_release(blocks[i]);
		blocks[i] = block_of(step % 2 ? random_size(18) : 30000);
		memset(lt_mutable_data(blocks[i]), i, lt_numel(blocks[i]));
	}
	for (size_t i = 0; i < ARRAY_SIZE(blocks); i++)
		lt_release(blocks[i]);
	assert_int_equal(stats_of("cpu").used_bytes, 0);
}

CHILD_TEST(a_repeated_step_is_served_by_the_cache)
{
	lt_memory_stats warm = { 0 };

	for (int step = 0; step < 10; step++) {
		lt_tensor *blocks[] = { block_of(10), block_of(5000), block_of(MiB),
					block_of(9 * MiB) };

		for (size_t i = 0; i < ARRAY_SIZE(blocks); i++)
			lt_release(blocks[i]);
		if (!step)
			warm = stats_of("cpu");
	}
	assert_int_equal(stats_of("cpu").system_allocations, warm.system_allocations);
	assert_int_equal(stats_of("cpu").allocations, 40);
	assert_in_range(stats_of("cpu").peak_used_bytes, 10 * MiB, 12 * MiB);
}

CHILD_TEST(the_cache_is_bounded_and_trim_empties_it)
{
	size_t mapped;

	assert_ok(lt_memory_set_cache_limit("cpu", 16 * MiB));
	for (size_t bytes = MiB; bytes < 40 * MiB; bytes += MiB) {
		lt_release(block_of(bytes));
		assert_in_range(stats_of("cpu").cached_bytes, MiB, 16 * MiB);
	}
	mapped = status_bytes("VmSize");
	assert_ok(lt_memory_trim("cpu"));
	assert_int_equal(stats_of("cpu").cached_bytes, 0);
	assert_true(status_bytes("VmSize") < mapped - 8 * MiB);
}

static void assert_holds_twice_the_peak_at_most(void)
{
	lt_memory_stats stats = stats_of("cpu");

	assert_true(stats.used_bytes + stats.cached_bytes <= 2 * stats.peak_used_bytes + 16 * MiB);
}

CHILD_TEST(a_growing_tensor_leaves_twice_the_peak_mapped_however_often_it_grows)
{
	size_t mapped;

	lt_release(block_of(1));
	mapped = status_bytes("VmSize");
	for (int round = 0; round < 3; round++) {
		lt_tensor *x = NULL;

		for (size_t bytes = MiB / 4; bytes <= 60 * MiB; bytes += MiB / 4) {
			lt_tensor *longer = block_of(bytes);

			lt_release(x);
			x = longer;
			assert_holds_twice_the_peak_at_most();
		}
		lt_release(x);
	}
	assert_true(status_bytes("VmSize") - mapped < 280 * MiB);
	assert_ok(lt_memory_trim("cpu"));
	assert_true(status_bytes("VmSize") < mapped + 4 * MiB);
}

/* A block of each of these sizes would take many times the peak. */
CHILD_TEST(a_repeated_step_of_many_sizes_is_served_by_the_cache)
{
	uint64_t warm = 0;

	for (int step = 0; step < 10; step++) {
		for (size_t bytes = MiB; bytes <= 40 * MiB; bytes += MiB)
			lt_release(block_of(bytes));
		assert_holds_twice_the_peak_at_most();
		if (step == 3)
			warm = stats_of("cpu").system_allocations;
	}
	assert_int_equal(stats_of("cpu").system_allocations, warm);
}

CHILD_TEST(blocks_that_borrow_larger_ones_keep_their_contents)
{
	lt_tensor *blocks[6] = { 0 };

	for (int step = 0; step < 3000; step++) {
		int i = (int)random_int(0, ARRAY_SIZE(blocks) - 1);
		size_t bytes = random_int(1, 8 * MiB);

		for (int64_t at = 0; blocks[i] && at < lt_numel(blocks[i]); at += 256 * KiB)
			assert_int_equal(((const uint8_t *)lt_data(blocks[i]))[at], i + 1);
		lt_release(blocks[i]);
		blocks[i] = block_of(bytes);
		for (size_t at = 0; at < bytes; at += 256 * KiB)
			((uint8_t *)lt_mutable_data(blocks[i]))[at] = i + 1;
		assert_holds_twice_the_peak_at_most();
		if (step % 500 == 499)
			assert_ok(lt_memory_trim("cpu"));
	}
	for (size_t i = 0; i < ARRAY_SIZE(blocks); i++)
		lt_release(blocks[i]);
	assert_int_equal(stats_of("cpu").used_bytes, 0);
}

CHILD_TEST(a_limit_of_the_programs_own_replaces_the_rule)
{
	size_t first_limit = stats_of("cpu").cache_limit_bytes;

	assert_ok(lt_memory_set_cache_limit("cpu", 1000 * MiB));
	for (size_t bytes = 16 * MiB; bytes < 32 * MiB; bytes += 2 * MiB)
		lt_release(block_of(bytes));
	assert_true(stats_of("cpu").cached_bytes >= 184 * MiB);
	assert_ok(lt_memory_set_cache_limit("cpu", first_limit));
	lt_release(block_of(40 * MiB));
	assert_holds_twice_the_peak_at_most();
}

CHILD_TEST(a_large_block_asks_for_huge_pages)
{
	const void *data = lt_data(lt_empty(LT_SHAPE(5 * MiB), LT_U8, NULL));

	if (access("/sys/kernel/mm/transparent_hugepage", F_OK))
		skip_in_child("this kernel has no transparent huge pages");
	assert_int_equal((uintptr_t)data % (2 * MiB), 0);
	assert_true(mapping_has_flag(data, "hg"));
}

CHILD_TEST(an_absurd_request_fails_and_spares_the_cache)
{
	lt_release(block_of(MiB));
	assert_refused(block_of((size_t)1 << 50), LT_ERR_MEMORY, "1 PiB");
	assert_true(stats_of("cpu").cached_bytes >= MiB);
}

CHILD_TEST(running_out_trims_then_fails_and_a_smaller_request_works)
{
	lt_release(block_of(400 * MiB));
	set_limit(RLIMIT_AS, status_bytes("VmSize") + 64 * MiB);
	assert_made(lt_empty(LT_SHAPE(300 * MiB), LT_U8, NULL));
	assert_refused(block_of(300 * MiB), LT_ERR_MEMORY, "300 MiB");
	assert_values(lt_ones(LT_SHAPE(2), LT_F32, NULL), 1, 1);
}

static void see_a_cgroup_limit(void)
{
	pretend_cgroup("0::/\n", "/", "cgroup2 cgroup2 rw");
	write_string("the groups/memory.max", "268435456\n");
	assert_int_equal(stats_of("cpu").cache_limit_bytes, 32 * MiB);
}

CHILD_TEST(a_cgroup_memory_limit_is_an_error_rather_than_a_kill)
{
	see_a_cgroup_limit();
	assert_refused(lt_buffer_new(300 * MiB, NULL), LT_ERR_MEMORY, "256 MiB at most");
	while (lt_empty(LT_SHAPE(100 * MiB), LT_U8, NULL))
		;
	assert_refused(NULL, LT_ERR_MEMORY, "100 MiB");
}

/* Makes sysinfo() report 1 GiB of swap, which few machines that run the tests have. */
static bool pretends_swap;

int sysinfo(struct sysinfo *info)
{
	int result = (int)syscall(SYS_sysinfo, info);

	if (!result && pretends_swap)
		info->totalswap = 1024 * MiB / info->mem_unit;
	return result;
}

static void assert_can_have_at_most(const char *text)
{
	pretends_swap = true;
	assert_refused(block_of(2000 * MiB), LT_ERR_MEMORY, text);
}

CHILD_TEST(a_cgroup_that_allows_no_swap_gets_none_counted)
{
	pretend_cgroup("0::/job\n", "/", "cgroup2 cgroup2 rw");
	assert_int_equal(mkdir("the groups/job", 0700), 0);
	write_string("the groups/memory.swap.max", "0\n");
	write_string("the groups/job/memory.swap.max", "max\n");
	write_string("the groups/job/memory.max", "268435456\n");
	assert_can_have_at_most("256 MiB at most");
}

CHILD_TEST(a_cgroups_swap_limit_adds_to_its_memory_limit)
{
	pretend_cgroup("0::/\n", "/", "cgroup2 cgroup2 rw");
	write_string("the groups/memory.max", "268435456\n");
	write_string("the groups/memory.swap.max", "134217728\n");
	assert_can_have_at_most("384 MiB at most");
	assert_made(lt_empty(LT_SHAPE(300 * MiB), LT_U8, NULL));
}

CHILD_TEST(a_cgroup_without_a_swap_limit_has_the_machines_swap)
{
	pretend_cgroup("0::/\n", "/", "cgroup2 cgroup2 rw");
	write_string("the groups/memory.max", "536870912\n");
	write_string("the groups/memory.swap.max", "max\n");
	assert_can_have_at_most("1.5 GiB at most");
}

CHILD_TEST(a_version_1_cgroup_limits_memory_and_swap_together)
{
	pretend_cgroup("4:memory:/\n", "/", "cgroup cgroup rw,memory");
	write_string("the groups/memory.limit_in_bytes", "268435456\n");
	write_string("the groups/memory.memsw.limit_in_bytes", "335544320\n");
	assert_can_have_at_most("320 MiB at most");
}

CHILD_TEST(a_cgroup_limit_is_seen_after_the_main_thread_has_ended)
{
	finish_without_main_thread(see_a_cgroup_limit);
}

CHILD_TEST(a_start_without_descriptors_fails_and_the_next_sees_the_limit)
{
	pretend_cgroup("0::/\n", "/", "cgroup2 cgroup2 rw");
	write_string("the groups/memory.max", "268435456\n");
	set_limit(RLIMIT_NOFILE, 0);
	assert_refused(lt_default_stream("cpu"), LT_ERR_SYSTEM, "topology");
	assert_refused(lt_default_stream("reference"), LT_ERR_SYSTEM, "control group");
	set_limit(RLIMIT_NOFILE, 64);
	assert_int_equal(stats_of("cpu").cache_limit_bytes, 32 * MiB);
}

CHILD_TEST(a_node_has_its_own_pool_bound_to_it)
{
	char device[16];
	int node = first_node(device);

	for (size_t bytes = 1; bytes <= 16 * MiB; bytes *= 64) {
		lt_tensor *x = lt_empty(LT_SHAPE(bytes), LT_U8, LT_PLACE(.device = device));

		assert_made(x);
		assert_true(is_bound_to_node(lt_data(x), node));
	}
	assert_true(stats_of(device).used_bytes > 16 * MiB);
	assert_int_equal(stats_of("cpu").used_bytes, 0);
}

CHILD_TEST(without_mbind_only_a_request_for_a_node_fails)
{
	char device[16];

	first_node(device);
	forbid_system_call(SYS_mbind, EPERM);
	assert_values(lt_ones(LT_SHAPE(2), LT_F32, NULL), 1, 1);
	assert_made(lt_zeros(LT_SHAPE(4 * MiB), LT_U8, NULL));
	assert_refused(lt_empty(LT_SHAPE(2), LT_F32, LT_PLACE(.device = device)),
		       LT_ERR_UNAVAILABLE, "mbind is not allowed");
	assert_refused(lt_buffer_new(1, LT_BUFFER(.device = device)), LT_ERR_UNAVAILABLE, "mbind");
}

static void *keep_allocating(void *stop)
{
	while (!*(atomic_bool *)stop) {
		lt_release(block_of(100));
		lt_memory_trim("cpu");
	}
	return NULL;
}

static void use_the_pool(void *context)
{
	assert_ok(lt_memory_trim("cpu"));
	assert_int_equal(stats_of("cpu").cached_bytes, 0);
}

CHILD_TEST(a_fork_never_catches_the_pool_locked)
{
	atomic_bool stop = false;
	pthread_t thread;

	use_the_pool(NULL);
	assert_int_equal(pthread_create(&thread, NULL, keep_allocating, &stop), 0);
	for (int i = 0; i < 50; i++)
		assert_child_passes(use_the_pool, NULL);
	stop = true;
	pthread_join(thread, NULL);
}

#ifdef __SANITIZE_ADDRESS__
CHILD_TEST(asan_sees_the_end_and_the_release_of_a_block)
{
	for (size_t bytes = 1; bytes <= 16 * MiB; bytes *= 8) {
		lt_tensor *x = block_of(bytes);
		char *data = lt_mutable_data(x);

		assert_null(__asan_region_is_poisoned(data, bytes));
		assert_true(__asan_address_is_poisoned(data + bytes));
		lt_release(x);
		assert_true(__asan_address_is_poisoned(data));
	}
}
#endif
