/* SPDX-License-Identifier: MIT */
/* Running a program once for each fault, and judging what it did. */
#include "fault_sweep.h"

#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "faults.h"
#include "system.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

#define MAX_STEPS 16
#define HANG_SECONDS 60
#define OLD_CONTENTS "the old file"

/* At most this many faults of one kind are tried, unless TEST_ALL_FAULTS=1. */
#ifdef __SANITIZE_ADDRESS__
#define MOST_FAULTS 250
#else
#define MOST_FAULTS 2500
#endif

struct outcome {
	lt_status status;
	int error_number;
	char message[256];
	uint64_t digest, file_digest;
};

/* This records what one process did, in memory that it shares with its parent. */
struct record {
	struct fault fault;
	bool is_armed;
	const char *step;
	struct outcome faulty[MAX_STEPS], after[MAX_STEPS];
	long heap, mapped_bytes, pooled_bytes, descriptors, files, printed_bytes;
};

static const struct step *steps;
static struct record *record, usual;
static uint64_t old_file_digest;

static void *run_steps(void *outcomes)
{
	struct outcome *outcome = outcomes;

	if (outcomes == record->faulty)
		record->is_armed = arm_fault();
	for (const struct step *step = steps; step->name; step++, outcome++) {
		lt_scope scope = lt_scope_open();

		record->step = step->name;
		digest = 0;
		lt_error_clear();
		if (!step->run()) {
			outcome->status = lt_error_status() ?: (lt_status)-1;
			outcome->error_number = lt_error_errno();
			snprintf(outcome->message, sizeof(outcome->message), "%s",
				 lt_error_message());
		}
		outcome->digest = digest;
		lt_scope_close(scope);
	}
	disarm_fault();
	return NULL;
}

/* A thread frees its spare objects as it ends, and this one takes those that streams have left. */
static void *drop_spares(void *unused)
{
	lt_tensor *x = lt_empty(LT_SHAPE(1), LT_F32, NULL);

	lt_set_requires_grad(x, true);
	lt_release(x);
	return NULL;
}

static uint64_t digest_of_file(const char *path)
{
	int fd = open(path, O_RDONLY);
	char bytes[4096];

	digest = 0;
	for (ssize_t count; (count = read(fd, bytes, sizeof(bytes))) > 0;)
		mix_bytes(bytes, count);
	close(fd);
	return digest;
}

static void run_program(struct outcome *outcomes)
{
	run_on_threads(1, run_steps, outcomes);
	for (int i = 0; steps[i].name; i++)
		if (steps[i].saved_file)
			outcomes[i].file_digest = digest_of_file(steps[i].saved_file);
}

static long pooled_bytes(const char *device)
{
	lt_memory_stats stats = { sizeof(stats) };

	return lt_memory_trim(device) || lt_memory_get_stats(device, &stats) ?
		       0 :
		       (long)stats.used_bytes;
}

static void measure(void)
{
	struct stat output;

	run_on_threads(1, drop_spares, NULL);
	record->pooled_bytes = pooled_bytes("cpu") + pooled_bytes(lt_numa_device(0));
	if (steps == traced_steps)
		record->pooled_bytes += pooled_bytes("reference");
	if (steps == gpu_steps)
		record->pooled_bytes += pooled_bytes("cuda:0");
	record->heap = heap_in_use();
	record->descriptors = count_entries("/proc/self/fd");
	record->files = count_entries(".");
#ifndef __SANITIZE_ADDRESS__
	record->mapped_bytes = (long)status_bytes("VmSize");
	record->mapped_bytes -=
		(long)(status_bytes("VmStk") + mallinfo2().arena + mallinfo2().hblkhd);
#endif
	assert_int_equal(fstat(STDOUT_FILENO, &output), 0);
	record->printed_bytes = output.st_size;
}

static void suffer(void *unused)
{
	int output = memfd_create("output", 0);

	alarm(HANG_SECONDS);
	if (!getenv("TEST_SHOW_OUTPUT"))
		assert_true(dup2(output, STDOUT_FILENO) >= 0 && dup2(output, STDERR_FILENO) >= 0);
	for (const struct step *step = steps; step->name; step++)
		if (step->saved_file)
			write_string(step->saved_file, OLD_CONTENTS);
	prepare_fault(&record->fault);
	run_program(record->faulty);
	run_program(record->after);
	measure();
	fflush(NULL);
}

static int run_process(int kind, long ordinal)
{
	*record = (struct record){ .fault = { kind, ordinal, steps == gpu_steps } };
	return wait_for(start_child(suffer, NULL));
}

static const char *judge_step(int number, const struct outcome *outcome, bool may_fail)
{
	const struct outcome *right = &usual.after[number];

	record->step = steps[number].name;
	if (outcome->status == right->status && outcome->digest == right->digest)
		return outcome->file_digest == right->file_digest ? NULL : "a wrong file";
	if (!outcome->status)
		return "a wrong result";
	if (!may_fail)
		return "a failure that lasts";
	if (!*outcome->message)
		return "a failure without an error";
	/* pthread_create() reports any lack of resources as EAGAIN. */
	if (record->fault.kind == ALLOCATION && outcome->status != LT_ERR_MEMORY &&
	    outcome->error_number != EAGAIN)
		return "another error than LT_ERR_MEMORY";
	if (steps[number].saved_file && outcome->file_digest != right->file_digest &&
	    outcome->file_digest != old_file_digest)
		return "a damaged file";
	return NULL;
}

/* Returns what is wrong with the process that has just ended, or NULL. */
static const char *judge(int status)
{
	const char *wrong = NULL;

	if (status)
		return WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM ? "a hang" : "a crash";
	for (int i = 0; !wrong && steps[i].name; i++)
		wrong = judge_step(i, &record->faulty[i], true) ?:
				judge_step(i, &record->after[i], false);
	if (wrong)
		return wrong;
	if (record->printed_bytes)
		return "output";
	if (record->descriptors != usual.descriptors || record->files != usual.files)
		return "a leaked descriptor or file";
	if (record->mapped_bytes != usual.mapped_bytes || record->pooled_bytes)
		return "a leaked mapping or block, or a missing thread";
	return record->heap > usual.heap ? "a leak on the heap" : NULL;
}

static const char *first_error(void)
{
	for (int i = 0; steps[i].name; i++)
		if (record->faulty[i].status != usual.after[i].status)
			return record->faulty[i].message;
	return NULL;
}

struct tally {
	long faults, errors, wrong;
};

static void try_fault(int kind, long ordinal, struct tally *tally)
{
	int status = run_process(kind, ordinal);
	const char *wrong = judge(status);

	tally->faults += record->fault.has_struck;
	tally->errors += first_error() != NULL;
	if (!wrong)
		return;
	tally->wrong++;
	if (kind == ALLOCATION)
		print_error("allocation %ld", ordinal);
	else
		print_error("call %ld of system call %d", ordinal, kind);
	print_error(": %s, at %s: %s\n", wrong, record->step, first_error() ?: "no error");
}

static void learn_the_usual(int kind)
{
	int status = run_process(kind, 0);

	usual = *record;
	if (!usual.is_armed)
		skip_in_child("this kernel cannot hand system calls to a listener");
	assert_null(judge(status));
	for (int i = 0; steps[i].name; i++) {
		if (usual.after[i].status)
			print_message("# %s stops early: %s\n", steps[i].name,
				      usual.after[i].message);
		assert_true(!usual.after[i].status || usual.after[i].status == LT_ERR_UNAVAILABLE);
	}
}

/* The first backtrace loads a library. Behind our malloc(), ASan takes the loader's notes for
 * leaks. */
static void load_unwinder(void)
{
	void *frame;

#ifdef __SANITIZE_ADDRESS__
	__lsan_disable();
#endif
	backtrace(&frame, 1);
#ifdef __SANITIZE_ADDRESS__
	__lsan_enable();
#endif
}

void sweep(const struct step *program, bool of_allocations)
{
	struct tally tally = { 0 };

	steps = program;
	record = mmap(NULL, sizeof(*record), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		      0);
	assert_true(record != MAP_FAILED);
	alarm(0);
	load_unwinder();
	mallopt(M_ARENA_MAX, 1);
	mallopt(M_PERTURB, 0x5a);
	write_string("old", OLD_CONTENTS);
	old_file_digest = digest_of_file("old");

	learn_the_usual(of_allocations ? ALLOCATION : EVERY_SYSTEM_CALL);
	for (int kind = 0; kind < FAULT_KINDS; kind++) {
		long count = (kind == ALLOCATION) == of_allocations ? usual.fault.seen[kind] : 0;
		long stride = getenv("TEST_ALL_FAULTS") ? 1 : count / MOST_FAULTS + 1;

		for (long ordinal = count; ordinal > 0; ordinal -= stride)
			try_fault(kind, ordinal, &tally);
	}
	print_message("# %ld faults, of which %ld gave an error\n", tally.faults, tally.errors);
	assert_true(tally.errors > 0);
	assert_int_equal(tally.wrong, 0);
}

__attribute__((constructor)) static void set_surroundings(void)
{
	/* Thousands of saves would otherwise each wait for a disk. */
	if (!access("/dev/shm", W_OK))
		setenv("TMPDIR", "/dev/shm", 1);
}
