/* SPDX-License-Identifier: MIT */
/*
 * The server's state. One lock guards all of it, and libmicrohttpd too. A function needs that lock
 * unless its comment says otherwise; whatever takes long is done without it. See workers.c.
 */
#ifndef SERVER_SERVER_H
#define SERVER_SERVER_H

#include <netinet/in.h>
#include <pthread.h>

#include "config.h"
#include "options.h"
#include "regions.h"
#include "routes.h"

#define STOPPING "the server is stopping"

/* A lane runs one batch at a time, on one NUMA node or GPU, with its own copy of each model. */
struct lane {
	const char *device;
	const char *host; /* where its inputs are gathered, and its outputs are read */
	lt_stream *stream;
	bool is_busy;
};

enum phase { QUEUED, READING_INPUTS, COMPUTING, WRITING_OUTPUTS, PHASE_COUNT };
enum failure_kind { REJECTED, CANCELED, BACKEND, OTHER, FAILURE_KINDS };

struct durations {
	uint64_t count, total, phases[PHASE_COUNT]; /* all but the count are nanoseconds */
};

struct statistics {
	struct durations successes, failures;
	struct durations *batches; /* by their rows, up to the signature's `max_batch` */
	uint64_t failure_kinds[FAILURE_KINDS], rows, executions;
	int64_t last_request; /* milliseconds since 1970 */
};

/* Each lane has its own copy of a version, with the weights in the lane's memory. */
struct copy {
	lt_model *model;
	lt_tensor **tensors; /* room for the inputs and then the outputs of a run */
	json_t *verdicts;    /* whether each set of shapes that was met can be merged */
};

/* A version lasts while it is served, or a request uses it. Only its counts change. */
struct version {
	char name[NAME_MAX + 1];
	int64_t number, load_time;
	struct signature signature;
	bool merges;
	struct copy copies[MAX_LANES];
	uint64_t references, waiting;
	struct statistics statistics;
};

/* A model is never removed from the list. */
struct model {
	STAILQ_ENTRY(model) link;
	char name[NAME_MAX + 1];
	const char *path; /* NULL for a model of the repository */
	struct version *serving;
	bool is_unloaded;	/* on purpose */
	struct failure failure; /* of the latest load */
	/* These belong to the loader's thread. */
	uint64_t stamp;		/* a hash of the sizes and times of the files last read */
	struct config override; /* from a client's load; it takes the place of config.pbtxt */
};

/*
 * Clients on loopback or behind a proxy all have one address, so the queue also tells them apart by
 * their pace: how soon a request follows the connection's previous inference.
 */
enum pace { FIRST_REQUEST, AFTER_PAUSE, BACK_TO_BACK, PACE_COUNT };

/* A flow is the requests of one address and one pace. Flows share the queue, and take turns. */
struct flow {
	size_t waiting;
	uint64_t last_turn;
};

/* A peer is an address that has connections. */
struct peer {
	LIST_ENTRY(peer) link;
	struct in6_addr address;
	char name[INET6_ADDRSTRLEN];
	size_t connections;
	struct flow flows[PACE_COUNT];
};

struct request;
typedef void request_step(struct request *request);

struct request {
	TAILQ_ENTRY(request) link; /* in the queue, a batch, the tasks, or the loader's list */
	struct connection *connection;
	const char *method, *url, *encoding;
	struct route route;
	struct body body;
	size_t charged; /* its part of `held_bytes` */
	bool is_suspended, is_answered;

	struct version *version;
	struct inference inference;
	struct flow *flow;
	int64_t received_at, queued_at, phases[PHASE_COUNT];
	int64_t batch_rows; /* set in the first request of each batch that has run */
	bool has_run;
	request_step *work, *then;

	struct answer answer;
	const char *content_type;
	struct failure failure;
};

TAILQ_HEAD(requests, request);

enum connection_state { IDLE, RECEIVING, WAITING, SENDING, CLOSING };

struct connection {
	LIST_ENTRY(connection) link;
	struct MHD_Connection *handle;
	int fd;
	struct peer *peer;
	enum connection_state state;
	int64_t since, deadline;
	int64_t answered_at; /* when its latest inference was answered, or 0 */
	bool is_surplus;     /* it is over the limit, so it gets 503 and is closed */
	struct request request;
};

extern struct server {
	struct options options;
	struct text token, certificate, key;
	uid_t region_owner;
	struct lane lanes[MAX_LANES];
	size_t lane_count;
	STAILQ_HEAD(, model) models;
	struct MHD_Daemon *daemon;
	size_t connection_count, held_bytes;
	size_t request_count; /* that have begun, and whose answers are not yet sent */
	uint64_t responses[600];
	bool has_resumed; /* a connection has its answer, which libmicrohttpd has yet to notice */
	bool is_draining;
} server;

/* workers.c */
bool workers_start(void);
void workers_stop(void); /* needs no lock */

/* Other threads than the workers take the lock with these. The second wakes a worker. */
void server_enter(void);
void server_leave(void);

/* Calls `work`, on another thread and without the lock if it `is_long`, and then `then`. */
void perform(struct request *request, bool is_long, request_step *work, request_step *then);

/* http.c */
struct MHD_Daemon *http_start(int listener);

/* Ends the work on a request, and has its answer or its failure sent. */
void request_finish(struct request *request);

/* Notes how much memory a request holds. Returns false if that is more than the server allows. */
bool request_charge(struct request *request, size_t bytes);

/* connections.c */
#define SPARE_CONNECTIONS 64 /* for those that are surplus or closing */

struct connection *connection_open(struct MHD_Connection *handle);
void connection_close(struct connection *connection);

/* Sets the deadline: --timeout after the last change of state, plus the time to move `bytes`. */
void connection_allow(struct connection *connection, size_t bytes);
void connection_enter(struct connection *connection, enum connection_state state);
bool connection_is_gone(const struct connection *connection);

/* Closes the connections that are past their deadlines. */
void connections_expire(void);

/* Tells every client that still waits that the server is stopping. */
void connections_abandon(void);

/* endpoints.c, infer.c and reports.c */
void handle_request(struct request *request);
void handle_inference(struct request *request);

/* Answers a request whose batch has run. */
void answer_inference(struct request *request);

/* Returns the version that the request's URL names, or NULL with a failure. */
struct version *find_version(struct request *request);

void count_request(const struct request *request);
json_t *describe_statistics(const struct version *version);
void write_metrics(struct text *text);

/* queue.c */
void queue_add(struct request *request);
bool queue_is_empty(void);

/* Moves the next requests to `batch`, and drops any on the way that are no longer wanted. */
void queue_take(struct requests *batch);
void queue_drop_departed(void);
void queue_refuse_all(void);

/* batch.c; it needs no lock, but the lane must be the caller's. */
void run_batch(const struct lane *lane, struct requests *list);

/* version.c; loading needs no lock. */
struct version *version_load(const char *name, int64_t number, const char *path, int64_t max_batch,
			     struct failure *failure);
void version_release(struct version *version);

/* repository.c */
struct model *find_model(const char *name);

/* These need no lock. The first loads every model, and starts the loader's thread. */
bool repository_start(void);
void repository_stop(void);

/* Returns the names of the repository's folders, or NULL. It needs no lock. */
json_t *repository_list(void);

/* These hand work to the loader's thread, and ask whether it has any under way. */
void repository_refresh(void);
void repository_load(struct request *request);
bool repository_is_idle(void);

void model_unload(struct model *model);

#endif
