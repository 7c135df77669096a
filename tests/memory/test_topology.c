/* SPDX-License-Identifier: MIT */
/* Machines other than this one, which hwloc reads from a folder or from a description. */
#include <link.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "system.h"

#define NODES "sys/devices/system/node/"
#define PROCESSORS 4

/* The library's calls come here too, so every pretended processor is in the process's mask. */
int sched_getaffinity(pid_t pid, size_t cpusetsize, cpu_set_t *cpuset)
{
	memset(cpuset, 0, cpusetsize);
	for (int cpu = 0; cpu < PROCESSORS; cpu++)
		CPU_SET(cpu, cpuset);
	return 0;
}

/* Writes a file, after making its folders. The format of its path takes one number. */
static void put(const char *text, const char *path_format, int number)
{
	char path[128];

	snprintf(path, sizeof(path), path_format, number);
	for (char *slash = path; (slash = strchr(slash, '/')); *slash++ = '/') {
		*slash = '\0';
		mkdir(path, 0700);
	}
	write_string(path, text);
}

/* The working folder stands for the root folder of a machine whose nodes are `online`. */
static void pretend_machine(const char *online)
{
	setenv("HWLOC_FSROOT", ".", 1);
	put("0-3\n", "sys/devices/system/cpu/online", 0);
	for (int cpu = 0; cpu < PROCESSORS; cpu++)
		put((char[]){ "1248"[cpu], '\n', '\0' },
		    "sys/devices/system/cpu/cpu%d/topology/core_cpus", cpu);
	if (online)
		put(online, NODES "online", 0);
}

static void add_node(int node, const char *cpu_mask, bool has_memory)
{
	put(cpu_mask, NODES "node%d/cpumap", node);
	put(has_memory ? "Node 0 MemTotal: 1048576 kB\n" : "Node 0 MemTotal: 0 kB\n",
	    NODES "node%d/meminfo", node);
}

static void allow_only(const char *nodes)
{
	put("cgroup sys/fs/cgroup cgroup rw,cpuset 0 0\n", "proc/mounts", 0);
	put("/job\n", "proc/self/cpuset", 0);
	put(nodes, "sys/fs/cgroup/job/cpuset.mems", 0);
}

CHILD_TEST(the_nodes_are_those_with_memory_that_the_process_may_use)
{
	pretend_machine("0,5,62-63\n");
	add_node(0, "1\n", true);
	add_node(5, "2\n", true);
	add_node(62, "4\n", false);
	add_node(63, "8\n", true);
	allow_only("1-63\n");
	assert_int_equal(lt_cpu_nodes(), 2); /* They are nodes 5 and 63. */
}

CHILD_TEST(nodes_past_the_limit_are_left_out)
{
	pretend_machine("0,64\n");
	add_node(0, "3\n", true);
	add_node(64, "c\n", true);
	assert_int_equal(lt_cpu_nodes(), 1);
}

/* Node 0 is nearest to node 1, so hwloc would by default list it with that node's processors. */
CHILD_TEST(nodes_without_processors_are_not_listed)
{
	pretend_machine("0-2\n");
	add_node(0, "0\n", true);
	add_node(1, "3\n", false);
	add_node(2, "c\n", true);
	put("10 12 30\n", NODES "node%d/distance", 0);
	put("12 10 20\n", NODES "node%d/distance", 1);
	put("30 20 10\n", NODES "node%d/distance", 2);
	assert_int_equal(lt_cpu_nodes(), 1);
}

CHILD_TEST(a_second_kind_of_memory_beside_the_same_processors_is_not_listed)
{
	setenv("HWLOC_SYNTHETIC", "package:2 [numa(memory=1GB)] [numa(memory=1GB)] core:2 pu:1", 1);
	assert_int_equal(lt_cpu_nodes(), 2);
}

CHILD_TEST(nodes_without_processors_are_listed_if_the_process_may_use_no_other)
{
	pretend_machine("0-2\n");
	add_node(0, "f\n", true);
	add_node(1, "0\n", true);
	add_node(2, "0\n", true);
	allow_only("1-2\n");
	assert_int_equal(lt_cpu_nodes(), 2);
}

static void assert_node_0_works(void)
{
	assert_int_equal(lt_cpu_nodes(), 1);
	assert_values(lt_ones(LT_SHAPE(2), LT_F32, NULL), 1, 1);
	if (!lt_default_stream("cpu:0"))
		assert_non_null(strstr(lt_error_message(), "mbind"));
}

CHILD_TEST(a_kernel_without_nodes_has_one)
{
	pretend_machine(NULL);
	put("MemTotal: 1048576 kB\n", "proc/meminfo", 0);
	assert_node_0_works();
}

CHILD_TEST(a_root_without_sys_and_proc_has_one_node_and_nothing_is_printed)
{
	int output = memfd_create("output", 0), original = dup(STDERR_FILENO);

	setenv("HWLOC_FSROOT", ".", 1);
	dup2(output, STDERR_FILENO);
	lt_cpu_nodes();
	dup2(original, STDERR_FILENO);
	assert_int_equal(lseek(output, 0, SEEK_END), 0);
	assert_node_0_works();
}

static int count_loads(struct dl_phdr_info *library, size_t size, void *count)
{
	*(uint64_t *)count = library->dlpi_adds;
	return 1;
}

CHILD_TEST(the_start_loads_no_plugin_moves_no_thread_and_keeps_the_environment)
{
	char **environment = environ;
	uint64_t before, after;

	forbid_system_call(SYS_sched_setaffinity, 0);
	dl_iterate_phdr(count_loads, &before);
	assert_true(lt_cpu_nodes() > 0);
	dl_iterate_phdr(count_loads, &after);
	assert_int_equal(after, before);
	assert_ptr_equal(environ, environment);
}

struct product {
	const char *machine, *threads;
	uint64_t scratch_bytes;
	float row[16384];
};

static void multiply_on_machine(void *context)
{
	struct product *product = context;
	lt_generator *generator = lt_generator_new(1);
	lt_tensor *a, *b, *c;

	setenv("HWLOC_SYNTHETIC", product->machine, 1);
	setenv("LT_NUM_THREADS", product->threads, 1);
	a = lt_randn(generator, LT_SHAPE(96, 128), LT_F32, NULL);
	b = lt_randn(generator, LT_SHAPE(128, ARRAY_SIZE(product->row)), LT_F32, NULL);
	c = lt_matmul(a, b);
	assert_made(c);
	memcpy(product->row, lt_data(c), sizeof(product->row));
	product->scratch_bytes = stats_of("cpu").peak_used_bytes - stats_of("cpu").used_bytes;
	lt_generator_free(generator);
}

static const struct product *product_on(const char *machine, const char *threads)
{
	struct product *product = mmap(NULL, sizeof(*product), PROT_READ | PROT_WRITE,
				       MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	assert_true(product != MAP_FAILED);
	product->machine = machine;
	product->threads = threads;
	assert_child_passes(multiply_on_machine, product);
	assert_true(product->scratch_bytes > 0);
	return product;
}

#define OWN_L2 "l2:4(size=524288) core:1 pu:1"
#define SHARED_L2 "l2:1(size=524288) core:4 pu:1"

/* A product's scratch space holds each thread's packed block, and so shows the size of a block. */
CHILD_TEST(cores_that_share_an_l2_take_smaller_blocks_and_give_the_same_bits)
{
	const struct product *own = product_on(OWN_L2, "4"), *shared = product_on(SHARED_L2, "4");

	assert_true(shared->scratch_bytes < own->scratch_bytes / 2);
	assert_int_equal(shared->scratch_bytes,
			 product_on("l2:4(size=131072) core:1 pu:1", "4")->scratch_bytes);
	assert_memory_equal(shared->row, own->row, sizeof(own->row));
}

CHILD_TEST(idle_cores_and_hardware_threads_take_no_share_of_the_l2)
{
	assert_int_equal(product_on(SHARED_L2, "1")->scratch_bytes,
			 product_on(OWN_L2, "1")->scratch_bytes);
	assert_int_equal(product_on("l2:2(size=524288) core:1 pu:2", "4")->scratch_bytes,
			 product_on(OWN_L2, "4")->scratch_bytes);
}
