/* SPDX-License-Identifier: MIT */
/*
 * A team is a pool of threads with work stealing. A job's tasks are dealt into one share for each
 * worker, and the caller is worker 0. A worker reads the job only while it holds a task that it has
 * claimed and not yet reported. So the caller waits for tasks, never for threads, and a worker that
 * wakes late simply finds nothing to do.
 *
 * Each caller puts its job in a slot of its own, and works on that job alone. The team's threads
 * visit the slots in turn, and keep their own numbers in every job.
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
#define JOB_SLOTS 16

/*
 * The range of a worker's unclaimed tasks. It fits in one atomic word, so a claim that succeeds is
 * always a claim on the current job.
 */
struct share {
	alignas(uint64_t) uint32_t first;
	uint32_t end;
};

struct worker {
	struct {
		APART _Atomic struct share share;
	} slots[JOB_SLOTS];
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

struct slot {
	/* This counts the slot's jobs, so that a worker can skip a slot that has no new one. */
	_Atomic uint32_t serial;
	atomic_int share_count;
	struct job job;
};

struct progress {
	APART struct eventcount finished;
	_Atomic int64_t unreported_tasks;
};

struct team {
	/*
	 * A lone caller takes the first slot, which reaches a worker in the cache line it spins on.
	 */
	APART struct eventcount posted;
	struct slot slots[JOB_SLOTS];
	struct progress progress[JOB_SLOTS];

	APART atomic_bool is_taken[JOB_SLOTS];
	atomic_int started_workers;
	atomic_bool is_starting;
	uint64_t short_handed_jobs;

	APART int size;
	size_t l2_share;
	bool has_cpus;
	cpu_set_t cpus;
	struct worker *workers;
	struct team *next; /* the next team in `chosen_teams` */
};

static struct team teams[1 + MAX_NODES];

static atomic_int thread_limit = MAX_THREADS;
static struct eventcount limit_changes;

static struct team *_Atomic chosen_teams;
static _Thread_local struct team *own_team;
/* This is true on a team's threads, and on a caller while its job is open. */
static _Thread_local bool is_in_job;

static struct team *team_of(int node)
{
	return own_team ?: &teams[node - ANY_NODE];
}

static int threads_in_use(const struct team *team)
{
	return (int)min64(team->size, atomic_load_explicit(&thread_limit, memory_order_relaxed));
}

/*
 * The owner takes tasks from the front and others steal from the back, so each gets consecutive
 * tasks.
 */
static bool claim(_Atomic struct share *unclaimed, bool is_owner, uint32_t *task)
{
	struct share share = atomic_load_explicit(unclaimed, memory_order_relaxed), rest;

	do {
		if (share.first == share.end)
			return false;
		rest = share;
		*task = is_owner ? rest.first++ : --rest.end;
	} while (!atomic_compare_exchange_weak(unclaimed, &share, rest));
	return true;
}

/*
 * Runs a slot's tasks until none can be claimed. Returns true if this worker finished the job's
 * last task.
 */
static bool work(struct team *team, int slot, int self)
{
	int shares = atomic_load_explicit(&team->slots[slot].share_count, memory_order_relaxed);
	const struct job *job = &team->slots[slot].job;
	int64_t done = 0;
	uint32_t task;

	for (int i = 0, owner = self % shares; i < shares; i++) {
		while (claim(&team->workers[owner].slots[slot].share, owner == self, &task)) {
			if (!done++ && self)
				fesetmode(&job->float_mode);
			job->task(job->context, job->first_task + task, self);
		}
		owner = owner + 1 < shares ? owner + 1 : 0;
	}
	return done && atomic_fetch_sub(&team->progress[slot].unreported_tasks, done) == done;
}

/* `visited` holds, for each slot, the serial number of the last job that this worker has seen. */
static void help_new_jobs(struct team *team, int self, uint32_t *visited)
{
	for (int slot = 0; slot < JOB_SLOTS; slot++) {
		uint32_t serial =
			atomic_load_explicit(&team->slots[slot].serial, memory_order_acquire);

		if (serial == visited[slot])
			continue;
		visited[slot] = serial;
		if (work(team, slot, self))
			eventcount_advance(&team->progress[slot].finished);
	}
}

static void sleep_while_over_limit(int self)
{
	for (uint32_t seen = eventcount_read(&limit_changes); self >= thread_limit;)
		seen = eventcount_wait_until(&limit_changes, seen, 0, INT64_MAX);
}

static void *run_worker(void *argument)
{
	struct worker *worker = argument;
	struct team *team = worker->team;
	int self = (int)(worker - team->workers);
	uint32_t visited[JOB_SLOTS] = { 0 };

	is_in_job = true;
	pthread_setname_np(pthread_self(), "lt-worker");
	/*
	 * A worker may use all the team's processors. If each were bound to one, two processes
	 * would choose the same ones.
	 */
	if (team->has_cpus)
		sched_setaffinity(0, sizeof(team->cpus), &team->cpus);
	for (uint32_t seen = 0;;) {
		seen = eventcount_wait(&team->posted, seen);
		sleep_while_over_limit(self);
		help_new_jobs(team, self, visited);
	}
	return NULL;
}

/*
 * Starts the team's threads. If one fails to start, the others take its share, and starting it is
 * retried at doubling intervals.
 */
static void start_threads(struct team *team, int node)
{
	size_t bytes = team->size * sizeof(*team->workers);
	uint64_t jobs = team->short_handed_jobs++;
	pthread_t thread;

	if (!team->workers)
		team->workers = aligned_alloc(alignof(struct worker), bytes);
	if (!team->workers)
		return;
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
}

/*
 * Returns true if the team can take a job. A caller never waits for another to start the threads.
 */
__attribute__((cold)) static bool start(struct team *team, int node)
{
	if (!atomic_exchange(&team->is_starting, true)) {
		start_threads(team, node);
		team->is_starting = false;
	}
	return team->started_workers;
}

/* Returns the first free slot, or JOB_SLOTS if there is none. */
static int take_slot(struct team *team)
{
	int slot = 0;

	while (slot < JOB_SLOTS &&
	       atomic_exchange_explicit(&team->is_taken[slot], true, memory_order_acquire))
		slot++;
	return slot;
}

static void run_job(struct team *team, int slot, const struct job *job, int64_t count)
{
	struct progress *progress = &team->progress[slot];
	struct slot *own = &team->slots[slot];
	uint32_t finished = eventcount_read(&progress->finished), first = 0;
	int shares = (int)min64(threads_in_use(team), count);

	atomic_store_explicit(&progress->unreported_tasks, count, memory_order_relaxed);
	atomic_store_explicit(&own->share_count, shares, memory_order_relaxed);
	own->job = *job;
	for (int i = 0; i < shares; i++) {
		/* Rounding up gives any larger share to the caller, which starts first. */
		struct share share = { first, (uint32_t)ceil_div(count * (i + 1), shares) };

		atomic_store_explicit(&team->workers[i].slots[slot].share, share,
				      memory_order_release);
		first = share.end;
	}
	atomic_store_explicit(&own->serial,
			      atomic_load_explicit(&own->serial, memory_order_relaxed) + 1,
			      memory_order_release);
	eventcount_advance(&team->posted);
	if (!work(team, slot, 0))
		eventcount_wait(&progress->finished, finished);
}

static bool run_on_team(int node, int64_t count, struct job job)
{
	struct team *team = team_of(node);
	int slot;

	if (threads_in_use(team) < 2 || is_in_job ||
	    (unlikely(team->started_workers < team->size) && !start(team, node)))
		return false;
	slot = take_slot(team);
	if (slot == JOB_SLOTS)
		return false;
	is_in_job = true;
	fegetmode(&job.float_mode);
	for (; job.first_task < count; job.first_task += MAX_JOB_TASKS)
		run_job(team, slot, &job, min64(count - job.first_task, MAX_JOB_TASKS));
	is_in_job = false;
	atomic_store_explicit(&team->is_taken[slot], false, memory_order_release);
	return true;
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

void teams_limit(int64_t count)
{
	thread_limit = (int)min64(count, MAX_THREADS);
	eventcount_advance(&limit_changes);
}

int team_threads_in_use(int node)
{
	return threads_in_use(team_of(node));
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
	team->is_starting = false;
	for (int slot = 0; slot < JOB_SLOTS; slot++)
		team->is_taken[slot] = false;
	team->posted.word = 0;
}

/* A forked child has none of the workers, and none of the callers that they were working for. */
static void forget_threads(void)
{
	for (struct team *team = teams; team < teams + ARRAY_SIZE(teams); team++)
		if (team->size > 1)
			forget_threads_of(team);
	for (struct team *team = chosen_teams; team; team = team->next)
		forget_threads_of(team);
}

__attribute__((constructor)) static void watch_forks(void)
{
	pthread_atfork(NULL, NULL, forget_threads);
}
