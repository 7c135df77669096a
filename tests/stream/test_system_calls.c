/* SPDX-License-Identifier: MIT */
/* What streams ask of the kernel: nothing to take work, and no processor when they have none. */
#include <glob.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "system.h"

#define ROUNDS 50

static atomic_int system_calls;

static void count_call(int signal)
{
	system_calls++;
}

/* From now on this thread's system calls are counted in place of being made, but for its exit. */
static void trap_system_calls(void)
{
	struct sock_filter steps[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_rt_sigreturn, 2, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	signal(SIGSYS, count_call);
	filter_system_calls(steps, ARRAY_SIZE(steps));
}

struct submitter {
	lt_stream *stream;
	lt_graph *graph;
	lt_tensor *total;
	sem_t is_held, may_go;
	int calls_to_submit;
	lt_status status;
};

static void stay_busy(lt_status status, const char *message, void *context)
{
	struct submitter *submitter = context;

	sem_post(&submitter->is_held);
	sem_wait(&submitter->may_go);
}

static void keep_stream_awake(struct submitter *submitter)
{
	assert_ok(lt_stream_on_complete(submitter->stream, stay_busy, submitter));
	sem_wait(&submitter->is_held);
}

/* Each round adds 2 to the total, by an op, a replay, an op in place and an event. */
static void submit_rounds(struct submitter *submitter)
{
	FOR_ROUNDS(round, ROUNDS) {
		lt_tensor *x = lt_add(submitter->total, lt_float(1));
		lt_event event;

		lt_graph_run(submitter->graph, &x, 1, &x, 1);
		lt_copy_(submitter->total, x);
		lt_event_record(submitter->stream, &event);
	}
}

static void *submit_and_count(void *context)
{
	struct submitter *submitter = context;

	assert_ok(lt_use_stream(submitter->stream));
	keep_stream_awake(submitter);
	/* A first pass fills the caches. */
	submit_rounds(submitter);
	sem_post(&submitter->may_go);
	assert_ok(lt_stream_synchronize(submitter->stream));

	keep_stream_awake(submitter);
	trap_system_calls();
	submit_rounds(submitter);
	submitter->calls_to_submit = system_calls;
	submitter->status = lt_error_status();
	syscall(SYS_getpid);
	/* Returning would make other system calls. */
	syscall(SYS_exit, 0);
	return NULL;
}

CHILD_TEST(submitting_to_an_awake_stream_makes_no_system_call)
{
	struct submitter submitter = { 0 };
	pthread_t thread;
	lt_tensor *x;

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
	skip_in_child("a sanitizer makes system calls of its own");
#endif
	submitter.stream = lt_stream_new("cpu", NULL);
	submitter.total = lt_zeros(LT_SHAPE(2), LT_F32, NULL);
	sem_init(&submitter.is_held, 0, 0);
	sem_init(&submitter.may_go, 0, 0);
	assert_ok(lt_capture_begin());
	x = lt_add(lt_capture_input(LT_SHAPE(2), LT_F32, NULL), lt_float(1));
	submitter.graph = lt_capture_end(&x, 1);

	assert_int_equal(pthread_create(&thread, NULL, submit_and_count, &submitter), 0);
	assert_int_equal(pthread_join(thread, NULL), 0);
	sem_post(&submitter.may_go);
	assert_int_equal(submitter.status, LT_OK);
	assert_int_equal(submitter.calls_to_submit, 0);
	/* The getpid() shows that the count works. */
	assert_int_equal(system_calls, 1);
	assert_values(submitter.total, 4 * ROUNDS, 4 * ROUNDS);
	lt_graph_free(submitter.graph);
	lt_stream_free(submitter.stream);
}

/* Returns how often the library's threads have left a processor, or -1 if one is awake. */
static long count_switches(int *threads)
{
	long switches = 0;
	bool all_sleep = true;
	glob_t tasks;

	assert_int_equal(glob("/proc/self/task/*/status", 0, NULL, &tasks), 0);
	*threads = 0;
	for (size_t i = 0; i < tasks.gl_pathc; i++) {
		FILE *file = fopen(tasks.gl_pathv[i], "r");
		char text[8192] = "";

		assert_non_null(file);
		assert_true(fread(text, 1, sizeof(text) - 1, file));
		fclose(file);
		if (!strstr(text, "Name:\tlt-"))
			continue;
		++*threads;
		all_sleep &= strstr(text, "State:\tS") != NULL;
		for (char *line = text; (line = strstr(line + 1, "ctxt_switches:"));)
			switches += strtol(line + strlen("ctxt_switches:"), NULL, 10);
	}
	globfree(&tasks);
	return all_sleep ? switches : -1;
}

/* A thread that sleeps before and after, with no switch between, has not run. */
CHILD_TEST(idle_workers_and_streams_use_no_processor)
{
	lt_stream *streams[2];
	long before, after;
	int threads;

	setenv("LT_NUM_THREADS", "3", 1);
	for (size_t i = 0; i < ARRAY_SIZE(streams); i++) {
		streams[i] = lt_stream_new("cpu", NULL);
		assert_ok(lt_use_stream(streams[i]) || lt_stream_completion_fd(streams[i]) < 0 ||
			  lt_synchronize(lt_ones(LT_SHAPE(1 << 20), LT_F32, NULL)));
	}
	for (int tries = 0; tries < 100; tries++) {
		before = count_switches(&threads);
		usleep(150000);
		after = count_switches(&threads);
		if (before >= 0 && before == after && threads == 4)
			break;
	}
	assert_int_equal(threads, 4);
	assert_true(before >= 0);
	assert_int_equal(after, before);
	for (size_t i = 0; i < ARRAY_SIZE(streams); i++)
		lt_stream_free(streams[i]);
}
