/* SPDX-License-Identifier: MIT */
/* The cpu device's threads: how many, where, and that they do every task once. */
#include <errno.h>
#include <fenv.h>
#include <glob.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "open_jobs.h"
#include "system.h"

#define ELEMENTS (1 << 20)
#define MAX_WORKERS 8

/* The threads share this work, which comes out wrong if a task runs twice or never. */
static void *count_in_parallel(void *rounds)
{
	lt_scope scope = lt_scope_open();
	lt_tensor *x = lt_zeros(LT_SHAPE(ELEMENTS), LT_I32, NULL);
	const int32_t *values;

	for (int round = 0; round < *(int *)rounds; round++)
		assert_ok(lt_add_(x, lt_int(1)));
	values = lt_data(x);
	assert_int_equal(values[0], *(int *)rounds);
	assert_int_equal(memcmp(values, values + 1, (ELEMENTS - 1) * sizeof(*values)), 0);
	lt_scope_close(scope);
	return NULL;
}

static void work(int rounds)
{
	count_in_parallel(&rounds);
}

/* Lists the threads whose /proc stat line holds `text`, and returns their number. */
static int find_threads(const char *text, pid_t *found)
{
	glob_t files;
	int count = 0;

	assert_int_equal(glob("/proc/self/task/*/stat", 0, NULL, &files), 0);
	for (size_t i = 0; i < files.gl_pathc && count < MAX_WORKERS; i++) {
		FILE *file = fopen(files.gl_pathv[i], "r");
		char line[128];

		assert_non_null(fgets(line, sizeof(line), file));
		if (strstr(line, text))
			found[count++] = (pid_t)strtol(line, NULL, 10);
		fclose(file);
	}
	globfree(&files);
	return count;
}

static void wait_for_sleeping_workers(int count, pid_t *workers)
{
	while (find_threads("(lt-worker) S", workers) < count)
		usleep(1000);
	assert_int_equal(find_threads("(lt-worker)", workers), count);
}

static size_t possible_cpus;

/* The library's calls come here too. A kernel refuses a set that is too small for its machine. */
int sched_getaffinity(pid_t pid, size_t cpusetsize, cpu_set_t *cpuset)
{
	errno = EINVAL;
	memset(cpuset, 0, cpusetsize);
	if (cpusetsize * CHAR_BIT < possible_cpus)
		return -1;
	return syscall(SYS_sched_getaffinity, pid, cpusetsize, cpuset) < 0 ? -1 : 0;
}

static cpu_set_t affinity_of(pid_t thread)
{
	cpu_set_t cpus;

	assert_int_equal(sched_getaffinity(thread, sizeof(cpus), &cpus), 0);
	return cpus;
}

static void assert_affinity(pid_t thread, const cpu_set_t *expected)
{
	cpu_set_t cpus = affinity_of(thread);

	assert_true(CPU_EQUAL(&cpus, expected));
}

static cpu_set_t stay_on_this_cpu(pid_t thread)
{
	cpu_set_t one;

	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	assert_int_equal(sched_setaffinity(thread, sizeof(one), &one), 0);
	return one;
}

/*
 * Confines every thread to one processor, as taskset does. A sanitizer may have started a thread of
 * its own.
 */
static cpu_set_t confine_process(void)
{
	cpu_set_t one = stay_on_this_cpu(0);
	pid_t threads[MAX_WORKERS];

	for (int i = find_threads("", threads); i--;)
		stay_on_this_cpu(threads[i]);
	return one;
}

static int need_two_cpus(void)
{
	cpu_set_t cpus = affinity_of(0);

	if (CPU_COUNT(&cpus) < 2)
		skip_in_child("this process has only one processor");
	return CPU_COUNT(&cpus);
}

CHILD_TEST(threads_start_on_first_need_and_then_sleep)
{
	int threads = count_entries("/proc/self/task");
	pid_t workers[MAX_WORKERS];

	setenv("LT_NUM_THREADS", "3", 1);
	assert_int_equal(lt_cpu_threads(), 3);
	assert_values(lt_add(lt_ones(LT_SHAPE(2), LT_F32, NULL), lt_int(1)), 2, 2);
	assert_int_equal(count_entries("/proc/self/task"), threads);
	for (int i = 0; i < 3; i++) {
		work(2);
		wait_for_sleeping_workers(2, workers);
	}
}

CHILD_TEST(a_bad_thread_count_is_an_error)
{
	static const char *const counts[] = {
		"0", "-1", "two", "2x", "1025", "99999999999999999999"
	};

	for (size_t i = 0; i < ARRAY_SIZE(counts); i++) {
		setenv("LT_NUM_THREADS", counts[i], 1);
		assert_refused(lt_cpu_threads() > 0, LT_ERR_ARGUMENT, "LT_NUM_THREADS=");
		assert_refused(lt_ones(LT_SHAPE(1), LT_F32, NULL), LT_ERR_ARGUMENT, "1 to 1024");
	}
}

CHILD_TEST(the_team_fits_the_affinity_mask)
{
	confine_process();
	assert_int_equal(lt_cpu_threads(), 1);
	work(2);
}

CHILD_TEST(the_mask_counts_on_a_machine_with_thousands_of_processors)
{
	confine_process();
	possible_cpus = 4096;
	assert_int_equal(lt_cpu_threads(), 1);
}

CHILD_TEST(extra_threads_stay_inside_the_mask)
{
	cpu_set_t one = confine_process();
	pid_t workers[MAX_WORKERS];

	setenv("LT_NUM_THREADS", "3", 1);
	work(20);
	wait_for_sleeping_workers(2, workers);
	assert_affinity(workers[0], &one);
	assert_affinity(workers[1], &one);
}

static void work_confined_to(void *cpu)
{
	pid_t threads[MAX_WORKERS];

	for (int i = find_threads("", threads); i--;)
		assert_int_equal(sched_setaffinity(threads[i], sizeof(cpu_set_t), cpu), 0);
	setenv("LT_NUM_THREADS", "2", 1);
	work(10);
	wait_for_sleeping_workers(1, threads);
	assert_affinity(threads[0], cpu);
	assert_affinity(0, cpu);
}

CHILD_TEST(two_processes_side_by_side_each_stay_inside_their_own_mask)
{
	cpu_set_t all = affinity_of(0), own;
	pid_t children[2];

	need_two_cpus();
	for (int cpu = 0, started = 0; started < 2; cpu++) {
		CPU_ZERO(&own);
		CPU_SET(cpu, &own);
		if (CPU_ISSET(cpu, &all))
			children[started++] = start_child(work_confined_to, &own);
	}
	assert_int_equal(wait_for(children[0]), 0);
	assert_int_equal(wait_for(children[1]), 0);
}

static void *work_from_one_cpu(void *rounds)
{
	cpu_set_t one = stay_on_this_cpu(0);

	count_in_parallel(rounds);
	assert_affinity(0, &one);
	return NULL;
}

/* With the whole mask each, the workers of two processes cannot pile on to the same cores. */
CHILD_TEST(workers_get_the_whole_mask_and_a_pinned_caller_keeps_its_own)
{
	cpu_set_t all = affinity_of(0);
	pid_t workers[MAX_WORKERS];

	need_two_cpus();
	setenv("LT_NUM_THREADS", "2", 1);
	run_on_threads(1, work_from_one_cpu, &(int){ 2 });
	wait_for_sleeping_workers(1, workers);
	assert_affinity(workers[0], &all);
}

CHILD_TEST(the_quota_of_an_enclosing_v2_group_counts)
{
	need_two_cpus();
	pretend_cgroup("0::/outer/inner\n", "/", "cgroup2 cgroup2 rw");
	mkdir("the groups/outer", 0700);
	mkdir("the groups/outer/inner", 0700);
	write_string("the groups/outer/cpu.max", "50000 100000\n");
	write_string("the groups/outer/inner/cpu.max", "max 100000\n");
	assert_int_equal(lt_cpu_threads(), 1);
}

CHILD_TEST(the_v1_quota_of_a_container_counts)
{
	need_two_cpus();
	pretend_cgroup("3:cpuset:/\n2:cpuacct,cpu:/box/job\n", "/box",
		       "cgroup cgroup rw,cpuacct,cpu");
	mkdir("the groups/job", 0700);
	write_string("the groups/cpu.cfs_quota_us", "-1\n");
	write_string("the groups/cpu.cfs_period_us", "100000\n");
	write_string("the groups/job/cpu.cfs_quota_us", "20000\n");
	write_string("the groups/job/cpu.cfs_period_us", "20000\n");
	assert_int_equal(lt_cpu_threads(), 1);
}

CHILD_TEST(without_a_quota_every_processor_gets_a_thread)
{
	int cpus = need_two_cpus();

	pretend_cgroup("0::/\n", "/", "cgroup2 cgroup2 rw");
	write_string("the groups/cpu.max", "max 100000\n");
	assert_int_equal(lt_cpu_threads(), cpus);
}

/* If a worker took the signal, it would end the process. */
CHILD_TEST(workers_take_no_signals)
{
	pid_t workers[MAX_WORKERS];
	sigset_t signals;

	setenv("LT_NUM_THREADS", "2", 1);
	work(1);
	wait_for_sleeping_workers(1, workers);
	pthread_sigmask(SIG_BLOCK, NULL, &signals);
	assert_false(sigismember(&signals, SIGTERM));
	assert_int_equal(tgkill(getpid(), workers[0], SIGTERM), 0);
	work(5);
	wait_for_sleeping_workers(1, workers);
}

CHILD_TEST(the_caller_does_it_all_if_no_thread_can_start)
{
	int threads = count_entries("/proc/self/task");

	setenv("LT_NUM_THREADS", "4", 1);
	forbid_system_call(SYS_clone3, EAGAIN);
	work(3);
	assert_int_equal(count_entries("/proc/self/task"), threads);
}

CHILD_TEST(callers_on_several_threads_share_the_team)
{
	setenv("LT_NUM_THREADS", "5", 1);
	run_on_threads(3, count_in_parallel, &(int){ 40 });
}

CHILD_TEST(a_node_has_a_team)
{
	pid_t workers[MAX_WORKERS];
	char device[16];

	first_node(device);
	setenv("LT_NUM_THREADS", "2", 1);
	assert_ok(lt_use_device(device));
	work(3);
	if (lt_cpu_nodes() > 1)
		skip_in_child("with several nodes, the first may get no worker");
	wait_for_sleeping_workers(1, workers);
}

CHILD_TEST(workers_round_as_the_caller_does)
{
	lt_tensor *sum;

	setenv("LT_NUM_THREADS", "2", 1);
	work(1);
	sum = lt_ones(LT_SHAPE(ELEMENTS), LT_F32, NULL);
	fesetround(FE_UPWARD);
	for (int i = 0; i < 16; i++)
		assert_ok(lt_add_(sum, lt_float(0x1p-40)));
	fesetround(FE_TONEAREST);
	assert_same(sum, lt_full(lt_float(1 + 16 * 0x1p-23), LT_SHAPE(ELEMENTS), LT_F32, NULL));
}

static void work_with_fresh_threads(void *context)
{
	work(3);
	wait_for_sleeping_workers(2, (pid_t[MAX_WORKERS]){ 0 });
}

CHILD_TEST(a_forked_child_goes_on_with_fresh_threads)
{
	setenv("LT_NUM_THREADS", "3", 1);
	/*
	 * A thread that is still starting may hold a lock of ASan's, which a child would inherit.
	 */
	work_with_fresh_threads(NULL);
	for (int i = 0; i < 5; i++) {
		work(1);
		assert_child_passes(work_with_fresh_threads, NULL);
	}
}

CHILD_TEST(a_worker_helps_sixteen_open_jobs_and_a_further_caller_works_alone)
{
	static struct loader loaders[JOB_SLOTS], further, next;
	lt_tensor *expected = make_file_for_two_threads();

	fill_every_slot(loaders);
	open_job(&further);
	finish_job(&further, expected);
	assert_int_equal(sem_trywait(&further.helped), -1);

	finish_job(&loaders[0], expected);
	open_job(&next);
	await(&next.helped);
	finish_job(&next, expected);
	for (int i = 1; i < JOB_SLOTS; i++)
		finish_job(&loaders[i], expected);
}

static void load_with_help(void *expected)
{
	static struct loader loader;

	open_job(&loader);
	await(&loader.helped);
	finish_job(&loader, expected);
}

CHILD_TEST(a_child_forked_among_open_jobs_gets_free_slots_and_a_worker)
{
	static struct loader loaders[JOB_SLOTS];
	lt_tensor *expected = make_file_for_two_threads();

	fill_every_slot(loaders);
	assert_child_passes(load_with_help, expected);
	for (int i = 0; i < JOB_SLOTS; i++)
		finish_job(&loaders[i], expected);
}

#define RESULTS 3

struct workload {
	lt_tensor *x, *weight;
	lt_graph *layer;
	lt_tensor *expected[RESULTS];
};

/*
 * The products and the strided softmax keep scratch space for each worker, so two threads with one
 * number would spoil them. The graph's epilogue is a call from inside a task.
 */
static void compute(const struct workload *workload, lt_tensor **results)
{
	results[0] = lt_matmul(workload->x, workload->weight);
	results[1] = lt_contiguous(lt_softmax(workload->x, 0));
	assert_ok(lt_graph_run(workload->layer, &workload->x, 1, &results[2], 1));
}

static void *compute_and_compare(void *argument)
{
	const struct workload *workload = argument;

	assert_ok(lt_use_device("cpu"));
	FOR_ROUNDS(round, 10) {
		lt_tensor *results[RESULTS];

		compute(workload, results);
		for (int i = 0; i < RESULTS; i++)
			assert_int_equal(memcmp(lt_data(results[i]), lt_data(workload->expected[i]),
						lt_numel(results[i]) * sizeof(float)),
					 0);
	}
	return NULL;
}

CHILD_TEST(callers_that_share_the_workers_get_the_bits_of_a_lone_caller)
{
	struct workload workload;
	lt_tensor *y;

	setenv("LT_NUM_THREADS", "6", 1);
	assert_ok(lt_use_device("cpu"));
	workload.x = random_tensor(LT_SHAPE(600, 64), LT_F32);
	workload.weight = random_tensor(LT_SHAPE(64, 400), LT_F32);
	assert_ok(lt_capture_begin());
	y = lt_matmul(lt_capture_input_like(workload.x), workload.weight);
	y = lt_tanh(lt_add(lt_square(lt_tanh(y)), lt_int(1)));
	y = lt_matmul(y, lt_t(workload.weight));
	workload.layer = lt_capture_end(&y, 1);
	assert_made(workload.layer);
	compute(&workload, workload.expected);
	run_on_threads(4, compute_and_compare, &workload);
	lt_graph_free(workload.layer);
}
