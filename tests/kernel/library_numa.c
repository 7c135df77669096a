/* SPDX-License-Identifier: MIT */
/*
 * Pages and workers on two nodes, and on four, of which node 2 has no memory and node 3 no CPU.
 * CPU n is on node n. The kernel, not the library, says where things are.
 */
#include <glob.h>
#include <sched.h>
#include <sys/mman.h>

#include "library.h"

#define LINE LT_SHAPE(LINE_BYTES / 4)
#define LINE_BYTES (256 * KiB)

static const struct node {
	int number;
	const char *device;
} nodes[] = { { 0, "cpu:0" }, { 1, "cpu:1" }, { 3, "cpu:3" } };

static bool has_four_nodes(void)
{
	return !access("/sys/devices/system/node/node3", F_OK);
}

static int nodes_with_memory(void)
{
	return 2 + has_four_nodes();
}

#define FOR_EACH_NODE(each) \
	for (const struct node *each = nodes; each < nodes + nodes_with_memory(); each++)

static bool has_cpu(const struct node *node)
{
	return node->number < 3;
}

static size_t bytes_on(const lt_tensor *x, int wanted)
{
	const char *data = lt_data(x);
	size_t bytes = 0;

	assert_made(data);
	for (int64_t offset = 0; offset < lt_nbytes(x); offset += PAGE)
		bytes += node_of(data + offset) == wanted ? PAGE : 0;
	return bytes;
}

static void assert_lies_on(const lt_tensor *x, const struct node *node)
{
	assert_int_equal(bytes_on(x, node->number), lt_nbytes(x));
	FOR_EACH_NODE(other)
		assert_int_equal(lt_numa_bytes_on(x, other->device),
				 other == node ? lt_nbytes(x) : 0);
	assert_string_equal(lt_device_of(x), node->device);
}

static lt_tensor *ones_on(const char *device)
{
	return lt_ones(LINE, LT_F32, LT_PLACE(.device = device));
}

static void assert_all(const lt_tensor *x, double value)
{
	assert_values(lt_min(x, LT_ALL_AXES, false), value);
	assert_values(lt_max(x, LT_ALL_AXES, false), value);
}

CHILD_TEST(only_the_nodes_with_memory_are_devices)
{
	FOR_EACH_NODE(node)
		assert_made(ones_on(node->device));
	assert_refused(ones_on("cpu:2"), LT_ERR_UNAVAILABLE, "no NUMA node 2 with memory");
	assert_refused(lt_stream_new("cpu:2", NULL), LT_ERR_UNAVAILABLE, "with memory");
	assert_fails(lt_numa_migrate(ones_on("cpu"), "cpu:2"), LT_ERR_UNAVAILABLE, "with memory");
}

CHILD_TEST(only_the_nodes_with_memory_and_processors_are_listed)
{
	assert_int_equal(lt_cpu_nodes(), 2);
	assert_string_equal(lt_numa_device(0), "cpu:0");
	assert_string_equal(lt_numa_device(1), "cpu:1");
	assert_refused(lt_numa_device(2), LT_ERR_INDEX, "out of range");
}

CHILD_TEST(a_tensor_its_results_and_pinned_memory_lie_on_the_node_asked_for)
{
	FOR_EACH_NODE(node) {
		lt_tensor *x = ones_on(node->device);

		assert_int_equal(stats_of(node->device).used_bytes, LINE_BYTES);
		assert_lies_on(x, node);
		assert_lies_on(lt_add(x, x), node);
		assert_lies_on(lt_pin_memory(ones_on("cpu"), node->device), node);
	}
}

CHILD_TEST(a_migration_moves_pages_and_statistics_and_keeps_the_address)
{
	lt_tensor *x = ones_on("cpu:1");
	const void *address = lt_data(x);

	FOR_EACH_NODE(node) {
		assert_ok(lt_numa_migrate(x, node->device));
		assert_ptr_equal(lt_data(x), address);
		assert_lies_on(x, node);
		FOR_EACH_NODE(other)
			assert_int_equal(stats_of(other->device).used_bytes,
					 other == node ? LINE_BYTES : 0);
	}
	assert_all(x, 1);
	lt_release(x);
	FOR_EACH_NODE(node)
		/* A new tensor lies on its own node, whichever cache got the released block. */
		assert_lies_on(ones_on(node->device), node);
}

CHILD_TEST(interleaved_pages_are_shared_evenly_by_the_nodes_with_processors)
{
	lt_tensor *x = lt_numa_interleave(ones_on("cpu:0"));

	FOR_EACH_NODE(node) {
		assert_int_equal(bytes_on(x, node->number), has_cpu(node) ? LINE_BYTES / 2 : 0);
		assert_int_equal(lt_numa_bytes_on(x, node->device), bytes_on(x, node->number));
	}
	assert_ok(lt_add_(x, x));
	assert_all(x, 2);
}

static void run_on(const char *device, lt_graph *graph, lt_tensor *x, const lt_tensor *weight)
{
	lt_stream *stream = lt_stream_new(device, NULL);
	lt_tensor *y = NULL;

	assert_ok(lt_use_stream(stream) || lt_graph_run(graph, &x, 1, &y, 1));
	assert_all(y, 256);
	assert_all(lt_neg(lt_select(weight, 0, 77)), -1);
	lt_stream_free(stream);
}

/* With the first copy out of reach, work that did not read its own would crash. */
CHILD_TEST(ops_and_graphs_on_a_node_read_that_nodes_replica)
{
	lt_tensor *weight = lt_numa_replicate(lt_reshape(ones_on("cpu"), LT_SHAPE(256, 256)));
	lt_tensor *x = lt_ones(LT_SHAPE(8, 256), LT_F32, NULL), *y;
	lt_graph *graph;

	FOR_EACH_NODE(node)
		assert_int_equal(lt_numa_bytes_on(weight, node->device),
				 has_cpu(node) ? LINE_BYTES : 0);
	assert_ok(lt_capture_begin());
	y = lt_matmul(lt_capture_input(lt_shape_of(x), LT_F32, NULL), weight);
	graph = lt_capture_end(&y, 1);
	assert_all(lt_matmul(x, weight), 256);

	assert_int_equal(bytes_on(weight, 0), LINE_BYTES);
	assert_int_equal(mprotect((void *)lt_data(weight), LINE_BYTES, PROT_NONE), 0);
	run_on("cpu:1", graph, x, weight);
	assert_int_equal(mprotect((void *)lt_data(weight), LINE_BYTES, PROT_READ | PROT_WRITE), 0);
	if (has_four_nodes())
		run_on("cpu:3", graph, x, weight); /* It has no replica, and reads the first. */
	lt_graph_free(graph);
}

CHILD_TEST(the_results_and_arenas_of_a_nodes_stream_lie_on_that_node)
{
	lt_tensor *x = ones_on("cpu:0"), *y;
	lt_graph *graph;

	assert_ok(lt_capture_begin());
	y = lt_cumsum(lt_cumsum(lt_capture_input(LINE, LT_F32, NULL), 0, false), 0, false);
	graph = lt_capture_end(&y, 1);
	FOR_EACH_NODE(node) {
		lt_stream *stream = lt_stream_new(node->device, NULL);
		lt_memory_stats stats;

		assert_ok(lt_use_stream(stream) || lt_graph_run(graph, &x, 1, &y, 1));
		assert_lies_on(y, node);
		stats = stats_of(node->device);
		assert_true(stats.peak_used_bytes >= stats.used_bytes + LINE_BYTES);
		assert_int_equal(stats_of("cpu").peak_used_bytes, 0);
		assert_lies_on(lt_neg(x), node);
		assert_lies_on(ones_on("cpu:0"), &nodes[0]);
		assert_lies_on(lt_to_device(ones_on("cpu:1"), "cpu:0"), &nodes[0]);
		lt_stream_free(stream);
	}
	lt_graph_free(graph);
}

/* Returns how many other threads there are, and asserts that each is kept to `cpu`. */
static int count_threads_kept_to(int cpu)
{
	glob_t tasks;
	int count = 0;

	assert_int_equal(glob("/proc/self/task/*", 0, NULL, &tasks), 0);
	for (size_t i = 0; i < tasks.gl_pathc; i++) {
		pid_t thread = (pid_t)strtol(strrchr(tasks.gl_pathv[i], '/') + 1, NULL, 10);
		cpu_set_t cpus;

		if (thread == getpid())
			continue;
		/* A thread takes its name and its place once it has started. */
		for (int tries = 0; tries < 10000; tries++) {
			assert_int_equal(sched_getaffinity(thread, sizeof(cpus), &cpus), 0);
			if (CPU_COUNT(&cpus) == 1)
				break;
			usleep(1000);
		}
		assert_true(CPU_COUNT(&cpus) == 1 && CPU_ISSET(cpu, &cpus));
		count++;
	}
	globfree(&tasks);
	return count;
}

static void work_on_node(void *context)
{
	const struct node *node = context;
	lt_tensor *x;

	setenv("LT_NUM_THREADS", has_four_nodes() ? "6" : "4", 1); /* two for each CPU */
	x = lt_ones(LT_SHAPE(1 << 20), LT_F32, LT_PLACE(.device = node->device));
	assert_ok(lt_add_(x, x));
	assert_int_equal(count_threads_kept_to(node->number), 1);

	assert_ok(lt_use_stream(lt_stream_new(node->device, NULL)));
	assert_all(lt_ones(LT_SHAPE(1 << 20), LT_F32, LT_PLACE(.device = "cpu")), 1);
	assert_int_equal(count_threads_kept_to(node->number), 2);
}

CHILD_TEST(workers_and_streams_run_on_the_node_that_holds_the_data)
{
	assert_child_passes(work_on_node, (void *)&nodes[0]);
	assert_child_passes(work_on_node, (void *)&nodes[1]);
}

static void note_cpu(__attribute__((unused)) lt_status status,
		     __attribute__((unused)) const char *message, void *cpu)
{
	*(int *)cpu = sched_getcpu();
}

/* With four nodes, the last CPU is on the node without memory. */
CHILD_TEST(a_stream_on_the_last_cpu_works_there)
{
	int last = 1 + has_four_nodes(), seen = -1;
	lt_stream *stream = lt_stream_new("cpu", LT_STREAM(.cores = &last, .core_count = 1));

	assert_int_equal(lt_cpu_threads(), last + 1);
	assert_ok(lt_use_stream(stream) || lt_stream_on_complete(stream, note_cpu, &seen));
	assert_all(ones_on("cpu"), 1);
	assert_int_equal(seen, last);
	lt_stream_free(stream);
}
