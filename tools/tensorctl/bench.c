// SPDX-License-Identifier: MIT
/* The command "bench": a model's time in all, and by operator. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "tensorctl.h"

#define MAX_OPERATORS 512
#define MAX_RUNS 1000
#define MIN_RUNS 3
#define BUDGET_MS 1000

struct profile {
	struct share {
		char type[64];
		size_t calls;
		double ms;
	} shares[MAX_OPERATORS];
	size_t count;
	double since_ms;
};

double now_ms(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec * 1e3 + (double)time.tv_nsec / 1e6;
}

/* A node's time is that since the node before it ended. */
static void count_node(const char *type, const char *name, lt_tensor *const *outputs, size_t count,
		       void *context)
{
	struct profile *profile = context;
	struct share *share = profile->shares;
	double ms;

	lt_stream_synchronize(lt_current_stream());
	ms = now_ms() - profile->since_ms;
	while (share < profile->shares + profile->count && !equal(share->type, type))
		share++;
	if (share == profile->shares + MAX_OPERATORS)
		return;
	if (share == profile->shares + profile->count) {
		*share = (struct share){ 0 };
		snprintf(share->type, sizeof(share->type), "%s", type);
		profile->count++;
	}
	share->calls++;
	share->ms += ms;
	profile->since_ms = now_ms();
}

/* Fills in the time of each of several runs, and returns their number, or 0 after a failure. */
static int time_runs(struct job *job, struct profile *profile, int most, double *times)
{
	double start = now_ms();
	int count = 0;

	while (count < most && (count < MIN_RUNS || now_ms() - start < BUDGET_MS)) {
		lt_scope scope = lt_scope_open();
		double before = profile->since_ms = now_ms();
		bool done = run_job(job);

		times[count++] = now_ms() - before;
		lt_scope_close(scope);
		if (!done)
			return 0;
	}
	return count;
}

static int compare_times(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

static int compare_shares(const void *a, const void *b)
{
	return compare_times(&((const struct share *)b)->ms, &((const struct share *)a)->ms);
}

static bool time_whole(const struct arguments *arguments, struct profile *profile, double *times)
{
	double start = now_ms();
	struct job job;
	int count = start_job(&job, arguments, NULL, NULL);

	if (count) {
		printf("load: %.2f ms\n", now_ms() - start);
		count = time_runs(&job, profile, 1, times);
	}
	if (count) {
		printf("first run: %.3f ms\n", times[0]);
		count = time_runs(&job, profile, MAX_RUNS, times);
	}
	if (count) {
		qsort(times, count, sizeof(*times), compare_times);
		printf("later runs: %.3f ms in the median, %.3f ms at best, of %d\n",
		       times[count / 2], times[0], count);
	}
	end_job(&job);
	return count;
}

static bool time_operators(const struct arguments *arguments, struct profile *profile,
			   double *times)
{
	struct job job;
	int count = start_job(&job, arguments, count_node, profile) &&
		    time_runs(&job, profile, 1, times);
	double total = 0;

	profile->count = 0;
	count = count ? time_runs(&job, profile, MAX_RUNS, times) : 0;
	end_job(&job);
	if (!count)
		return false;
	qsort(profile->shares, profile->count, sizeof(*profile->shares), compare_shares);
	for (size_t i = 0; i < profile->count; i++)
		total += profile->shares[i].ms;
	printf("\nOne node at a time, with no graph to fuse them: %.3f ms\n", total / count);
	printf("%-34s %7s %10s %6s\n", "operator", "nodes", "ms", "share");
	for (const struct share *share = profile->shares; share < profile->shares + profile->count;
	     share++)
		printf("%-34s %7zu %10.3f %5.1f%%\n", share->type, share->calls / count,
		       share->ms / count, 100 * share->ms / total);
	return true;
}

bool run_bench(const struct arguments *arguments)
{
	static struct profile profile;
	static double times[MAX_RUNS];

	return time_whole(arguments, &profile, times) && time_operators(arguments, &profile, times);
}
