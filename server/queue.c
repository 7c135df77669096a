/* SPDX-License-Identifier: MIT */
/*
 * The requests that wait for a lane, oldest first. Flows take turns to lead a batch, and the rest
 * of the batch is whatever is waiting and fits. Nothing waits for a batch to fill.
 */
#include "server.h"

/* A client that waits this long between an answer and its next request is not a busy one. */
#define PAUSE (50 * MILLISECOND)

static struct requests queue = TAILQ_HEAD_INITIALIZER(queue);
static size_t length;
/* Turns are even, so that a new flow can take an odd one, just ahead of the flow that led last. */
static uint64_t turn = 2;
static int64_t swept_at;

static struct flow *flow_of(const struct request *request)
{
	const struct connection *connection = request->connection;
	bool has_paused = request->received_at - connection->answered_at >= PAUSE;

	if (!connection->answered_at)
		return &connection->peer->flows[FIRST_REQUEST];
	return &connection->peer->flows[has_paused ? AFTER_PAUSE : BACK_TO_BACK];
}

static void remove_request(struct request *request)
{
	TAILQ_REMOVE(&queue, request, link);
	length--;
	request->flow->waiting--;
	request->version->waiting--;
	request->phases[QUEUED] = now() - request->queued_at;
}

static void turn_away(struct request *request, unsigned status, const char *message)
{
	set_failure(&request->failure, status, "%s", message);
	request_finish(request);
}

static void drop(struct request *request, unsigned status, const char *message)
{
	remove_request(request);
	turn_away(request, status, message);
}

/* It takes a system call to learn that a client has gone, so a fresh request is not checked. */
static bool drop_if_unwanted(struct request *request, int64_t time)
{
	int64_t waited = time - request->queued_at, timeout = request->inference.timeout;

	if (waited > MILLISECOND / 10 && connection_is_gone(request->connection))
		drop(request, CLIENT_GONE, "the client has gone");
	else if (timeout && waited / 1000 > timeout)
		drop(request, UNAVAILABLE, "the request's `timeout` ran out in the queue");
	else
		return false;
	return true;
}

void queue_drop_departed(void)
{
	swept_at = now();
	for (struct request *request = TAILQ_FIRST(&queue), *next; request; request = next) {
		next = TAILQ_NEXT(request, link);
		drop_if_unwanted(request, swept_at);
	}
}

/* Returns the newest request of the flow that has the most, if that is two more than `flow` has. */
static struct request *find_excess(const struct flow *flow)
{
	struct request *request, *excess = NULL;
	size_t most = flow->waiting + 2;

	TAILQ_FOREACH(request, &queue, link)
		if (request->flow->waiting >= most) {
			most = request->flow->waiting;
			excess = request;
		}
	return excess;
}

void queue_add(struct request *request)
{
	static const char full[] = "the queue is full (see --queue)";
	size_t limit = server.options.queue;

	request->queued_at = now();
	request->flow = flow_of(request);
	if (server.is_draining) {
		turn_away(request, UNAVAILABLE, STOPPING);
		return;
	}
	if (length == limit && request->queued_at - swept_at > 10 * MILLISECOND)
		queue_drop_departed();
	if (length == limit) {
		struct request *excess = find_excess(request->flow);

		if (!excess) {
			turn_away(request, UNAVAILABLE, full);
			return;
		}
		drop(excess, UNAVAILABLE, full);
	}
	TAILQ_INSERT_TAIL(&queue, request, link);
	length++;
	request->flow->last_turn = request->flow->last_turn ?: turn - 1;
	request->flow->waiting++;
	request->version->waiting++;
}

bool queue_is_empty(void)
{
	return !length;
}

static struct request *find_leader(void)
{
	struct request *request, *leader = TAILQ_FIRST(&queue);

	TAILQ_FOREACH(request, &queue, link)
		if (request->flow->last_turn < leader->flow->last_turn)
			leader = request;
	return leader;
}

static bool can_join(const struct request *leader, const struct request *request, int64_t room)
{
	const struct inference *a = &leader->inference, *b = &request->inference;

	if (leader->version != request->version || !b->rows || b->rows > room)
		return false;
	for (size_t i = 0; i < a->input_count; i++) {
		const lt_shape *x = &a->inputs[i].shape, *y = &b->inputs[i].shape;

		if (a->inputs[i].dtype != b->inputs[i].dtype || x->ndim != y->ndim ||
		    (x->ndim && memcmp(x->dims + 1, y->dims + 1, (x->ndim - 1) * sizeof(*x->dims))))
			return false;
	}
	return true;
}

void queue_take(struct requests *batch)
{
	struct request *leader;
	int64_t time = now(), room = 0;

	while ((leader = find_leader()) && drop_if_unwanted(leader, time))
		continue;
	if (!leader)
		return;
	remove_request(leader);
	TAILQ_INSERT_TAIL(batch, leader, link);
	leader->flow->last_turn = turn += 2;
	if (leader->version->merges && leader->inference.rows)
		room = leader->version->signature.max_batch - leader->inference.rows;
	for (struct request *request = TAILQ_FIRST(&queue), *next; request && room > 0;
	     request = next) {
		next = TAILQ_NEXT(request, link);
		if (!can_join(leader, request, room) || drop_if_unwanted(request, time))
			continue;
		remove_request(request);
		TAILQ_INSERT_TAIL(batch, request, link);
		room -= request->inference.rows;
	}
}

void queue_refuse_all(void)
{
	while (length)
		drop(TAILQ_FIRST(&queue), UNAVAILABLE, STOPPING);
}
