/* SPDX-License-Identifier: MIT */
/*
 * A team is a pool of threads with work stealing. A job's tasks are dealt into one share for each
 * worker, and the caller is worker 0. A worker reads the job only while it holds a task that it has
 * claimed and not yet reported. So the caller waits for tasks, never for threads, and a worker that
 * wakes late simply finds nothing to do.
 */
#include "cpu/runtime/team.h"

#include <fenv.h>
#include <pthread.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

#include "core/error.h"
#include "core/eventcount.h"
#include "core/thread.h"
#include "core/util.h"
#include "memory/cgroup.h"

#define MAX_THREADS 1024
#define MAX_JOB_TASKS INT32_MAX

/*
 * The range of a worker's unclaimed tasks. It fits in one atomic word, so a claim that succeeds is
 * always a claim on the current job.
 */
struct share {
	alignas(uint64_t) uint32_t first;
	uint32_t end;
};

struct worker {
	APART _Atomic struct share share;
	struct team *team;
};

struct job {
	team_task *task;
	void *context;
	int64_t first_task;
	/*
	 * Workers adopt the caller's rounding and flushing modes, so every thread gives the same
	 * bits.
	 */
	femode_t float_mode;
};

struct team {
	APART struct eventcount posted;
	atomic_int share_count;
	struct job job;

	APART struct eventcount finished;
	_Atomic int64_t unreported_tasks;

	APART atomic_bool is_busy;
	int started_workers;
	uint64_t short_handed_jobs;

	APART int size;
	size_t l2_share;
	bool has_cpus;
	cpu_set_t cpus;
	struct worker *workers;
	struct team *next; /* the next team in `chosen_teams` */
};

static struct team teams[1 + MAX_NODES];

static struct team *_Atomic chosen_teams;
static _Thread_local struct team *own_team;

static struct team *team_of(int node)
{
	return own_team ?: &teams[node - ANY_NODE];
}

/*
 * The owner takes tasks from the front and others steal from the back, so each gets consecutive
 * tasks.
 */
static bool claim(struct worker *owner, bool is_owner, uint32_t *task)
{
	struct share share = atomic_load_explicit(&owner->share, memory_order_relaxed), rest;

	do {
		if (share.first == share.end)
			return false;
		rest = share;
		*task = is_owner ? rest.first++ : --rest.end;
	} while (!atomic_compare_exchange_weak(&owner->share, &share, rest));
	return true;
}

/*
 * Runs tasks until none can be claimed. Returns true if this worker finished the job's last task.
 */
static bool work(struct team *team, int self)
{
	int shares = atomic_load_explicit(&team->share_count, memory_order_relaxed);
	const struct job *job = &team->job;
	int64_t done = 0;
	uint32_t task;

	for (int i = 0, owner = self % shares; i < shares; i++) {
		while (claim(&team->workers[owner], owner == self, &task)) {
			if (!done++ && self)
				fesetmode(&job->float_mode);
			job->task(job->context, job->first_task + task, self);
		}
		owner = owner + 1 < shares ? owner + 1 : 0;
	}
	return done && atomic_fetch_sub(&team->unreported_tasks, done) == done;
}

static void *run_worker(void *argument)
{
	struct worker *worker = argument;
	struct team *team = worker->team;

	pthread_setname_np(pthread_self(), "lt-worker");
	/*
	 * A worker may use all the team's processors. If each were bound to one, two processes
	 * would choose the same ones.
	 */
	if (team->has_cpus)
		sched_setaffinity(0, sizeof(team->cpus), &team->cpus);
	for (uint32_t seen = 0;;) {
		seen = eventcount_wait(&team->posted, seen);
		if (work(team, (int)(worker - team->workers)))
			eventcount_advance(&team->finished);
	}
	return NULL;
}

/*
 * Starts the team's threads. If one fails to start, the others take its share, and starting it is
 * retried at doubling intervals.
 */
__attribute__((cold)) static bool start(struct team *team, int node)
{
	size_t bytes = team->size * sizeof(*team->workers);
	uint64_t jobs = team->short_handed_jobs++;
	pthread_t thread;

	if (!team->workers)
		team->workers = aligned_alloc(alignof(struct worker), bytes);
	if (!team->workers)
		return false;
	if (!team->started_workers) {
		memset(team->workers, 0, bytes);
		if (team != own_team)
			team->has_cpus = topology_cpu_set(node, &team->cpus);
		team->started_workers = 1; /* the caller is the first worker */
	}
	for (; !(jobs & (jobs - 1)) && team->started_workers < team->size;
	     team->started_workers++) {
		struct worker *worker = &team->workers[team->started_workers];

		worker->team = team;
		if (thread_start(&thread, run_worker, worker))
			break;
		pthread_detach(thread);
	}
	return true;
}

static void run_job(struct team *team, const struct job *job, int64_t count)
{
	uint32_t finished = eventcount_read(&team->finished), first = 0;
	int shares = (int)min64(team->size, count);

	atomic_store_explicit(&team->unreported_tasks, count, memory_order_relaxed);
	atomic_store_explicit(&team->share_count, shares, memory_order_relaxed);
	team->job = *job;
	for (int i = 0; i < shares; i++) {
		/* Rounding up gives any larger share to the caller, which starts first. */
		struct share share = { first, (uint32_t)ceil_div(count * (i + 1), shares) };

		atomic_store_explicit(&team->workers[i].share, share, memory_order_release);
		first = share.end;
	}
	eventcount_advance(&team->posted);
	if (!work(team, 0))
		eventcount_wait(&team->finished, finished);
}

static bool run_on_team(int node, int64_t count, struct job job)
{
	struct team *team = team_of(node);
	bool has_started;

	if (team->size < 2 || atomic_exchange_explicit(&team->is_busy, true, memory_order_acquire))
		return false;
	has_started = likely(team->started_workers == team->size) || start(team, node);
	fegetmode(&job.float_mode);
	for (; has_started && job.first_task < count; job.first_task += MAX_JOB_TASKS)
		run_job(team, &job, min64(count - job.first_task, MAX_JOB_TASKS));
	atomic_store_explicit(&team->is_busy, false, memory_order_release);
	return has_started;
}

void team_run(int node, int64_t count, team_task *task, void *context)
{
	if (count > 1 && run_on_team(node, count, (struct job){ .task = task, .context = context }))
		return;
	for (int64_t i = 0; i < count; i++)
		task(context, i, 0);
}

int team_size(int node)
{
	return team_of(node)->size;
}

size_t team_l2_share(int node)
{
	return team_of(node)->l2_share ?: topology_caches()->l2;
}

/* A team is never freed, and serves every thread that chooses the same processors. */
void team_confine(const cpu_set_t *cpus)
{
	static struct team alone = { .size = 1 };
	struct team *team = chosen_teams;

	while (team && !CPU_EQUAL(&team->cpus, cpus))
		team = team->next;
	if (!team && (team = aligned_alloc(alignof(struct team), sizeof(*team)))) {
		*team = (struct team){ .size = (int)min64(CPU_COUNT(cpus), teams[0].size),
				       .has_cpus = true,
				       .cpus = *cpus,
				       .next = chosen_teams };
		team->l2_share = topology_l2_share(cpus, team->size);
		while (!atomic_compare_exchange_weak(&chosen_teams, &team->next, team))
			;
	}
	own_team = team ?: &alone;
}

static lt_status choose_thread_count(int64_t *threads)
{
	const char *wanted = getenv("LT_NUM_THREADS");
	char *end;

	if (!wanted || !*wanted) {
		TRY(cgroup_cpu_limit(threads));
		*threads = min64(min64(*threads, topology_cpu_count(ANY_NODE)), MAX_THREADS);
		return LT_OK;
	}
	*threads = strtoll(wanted, &end, 10);
	if (*end || *threads < 1 || *threads > MAX_THREADS)
		return fail(LT_ERR_ARGUMENT, NULL,
			    "LT_NUM_THREADS=%s: not a whole number from 1 to %d", wanted,
			    MAX_THREADS);
	return LT_OK;
}

/* A node gets as many threads as it has processors, scaled up if there are more threads overall. */
lt_status teams_open(void)
{
	int64_t threads, cpus = topology_cpu_count(ANY_NODE);

	TRY(choose_thread_count(&threads));
	for (int node = ANY_NODE; node < MAX_NODES; node++) {
		int64_t fair = ceil_div(topology_cpu_count(node) * max64(threads, cpus), cpus);
		struct team *team = team_of(node);

		team->size = (int)min64(threads, fair);
		if (node == ANY_NODE || topology_has_node(node))
			team->l2_share = topology_l2_share(topology_cpus(node), team->size);
	}
	return LT_OK;
}

static void forget_threads_of(struct team *team)
{
	team->started_workers = 0;
	team->short_handed_jobs = 0;
	team->is_busy = false;
	team->posted.word = 0;
}

/* A forked child has none of the workers, and none of the callers that they were working for. */
static void forget_threads(void)
{
	for (struct team *team = teams; team < teams + ARRAY_SIZE(teams); team++)
		forget_threads_of(team);
	for (struct team *team = chosen_teams; team; team = team->next)
		forget_threads_of(team);
}

__attribute__((constructor)) static void watch_forks(void)
{
	pthread_atfork(NULL, NULL, forget_threads);
}
