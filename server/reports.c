/* SPDX-License-Identifier: MIT */
/* Counting requests, and reporting the counts as Triton's statistics and as Prometheus metrics. */
#include <time.h>

#include "server.h"

static void add_durations(struct durations *sums, const struct request *request)
{
	sums->count++;
	sums->total += now() - request->received_at;
	for (int i = 0; i < PHASE_COUNT; i++)
		sums->phases[i] += request->phases[i];
}

static enum failure_kind kind_of(const struct request *request)
{
	if (request->has_run)
		return BACKEND;
	if (request->failure.status == CLIENT_GONE)
		return CANCELED;
	return request->failure.status == UNAVAILABLE ? REJECTED : OTHER;
}

static int64_t largest_batch(const struct version *version)
{
	return MAX(version->signature.max_batch, 1);
}

void count_request(const struct request *request)
{
	struct statistics *statistics = &request->version->statistics;
	struct timespec time;

	clock_gettime(CLOCK_REALTIME, &time);
	statistics->last_request = time.tv_sec * 1000 + time.tv_nsec / MILLISECOND;
	statistics->executions += request->batch_rows > 0;
	if (request->batch_rows && request->batch_rows <= largest_batch(request->version))
		add_durations(&statistics->batches[request->batch_rows], request);
	if (request->failure.status) {
		add_durations(&statistics->failures, request);
		statistics->failure_kinds[kind_of(request)]++;
	} else {
		add_durations(&statistics->successes, request);
		statistics->rows +=
			request->version->signature.max_batch ? MAX(request->inference.rows, 1) : 1;
	}
}

static json_t *duration(uint64_t count, uint64_t nanoseconds)
{
	return json_pack("{sI sI}", "count", (json_int_t)count, "ns", (json_int_t)nanoseconds);
}

static json_t *with_phases(json_t *object, const struct durations *sums, enum phase first)
{
	static const char *const names[] = { "queue", "compute_input", "compute_infer",
					     "compute_output" };

	for (int i = first; i < PHASE_COUNT; i++)
		json_object_set_new(object, names[i], duration(sums->count, sums->phases[i]));
	return object;
}

json_t *describe_statistics(const struct version *version)
{
	const struct statistics *counts = &version->statistics;
	json_t *batches = json_array();
	json_t *requests =
		json_pack("{so so so so}", "success",
			  duration(counts->successes.count, counts->successes.total), "fail",
			  duration(counts->failures.count, counts->failures.total), "cache_hit",
			  duration(0, 0), "cache_miss", duration(0, 0));

	for (json_int_t rows = 1; rows <= largest_batch(version); rows++)
		if (counts->batches[rows].count)
			json_array_append_new(batches,
					      with_phases(json_pack("{sI}", "batch_size", rows),
							  &counts->batches[rows], READING_INPUTS));
	return json_pack("{ss so sI sI sI so s{} so s[]}", "name", version->name, "version",
			 json_sprintf("%" PRId64, version->number), "last_inference",
			 (json_int_t)counts->last_request, "inference_count",
			 (json_int_t)counts->rows, "execution_count",
			 (json_int_t)counts->executions, "inference_stats",
			 with_phases(requests, &counts->successes, QUEUED), "response_stats",
			 "batch_stats", batches, "memory_usage");
}

#define FIELD(name) offsetof(struct version, name)
#define PHASE(phase) FIELD(statistics.successes.phases[phase]), 1e-3
#define FAILURES(kind) FIELD(statistics.failure_kinds[kind]), 1, #kind

/* A row without a type is another series of the metric before it. */
static const struct {
	const char *name, *type, *help;
	size_t offset; /* of a count of 64 bits */
	double scale;
	const char *reason;
} model_metrics[] = {
	{ "nv_inference_request_success", "counter", "Requests that were answered",
	  FIELD(statistics.successes.count), 1 },
	{ "nv_inference_request_failure", "counter", "Requests that failed", FAILURES(REJECTED) },
	{ "nv_inference_request_failure", NULL, NULL, FAILURES(CANCELED) },
	{ "nv_inference_request_failure", NULL, NULL, FAILURES(BACKEND) },
	{ "nv_inference_request_failure", NULL, NULL, FAILURES(OTHER) },
	{ "nv_inference_count", "counter", "Rows that were answered", FIELD(statistics.rows), 1 },
	{ "nv_inference_exec_count", "counter", "Batches that ran", FIELD(statistics.executions),
	  1 },
	{ "nv_inference_pending_request_count", "gauge", "Requests in the queue", FIELD(waiting),
	  1 },
	{ "nv_inference_request_duration_us", "counter", "Time from a request's body to its answer",
	  FIELD(statistics.successes.total), 1e-3 },
	{ "nv_inference_queue_duration_us", "counter", "Time in the queue", PHASE(QUEUED) },
	{ "nv_inference_compute_input_duration_us", "counter", "Time to gather inputs",
	  PHASE(READING_INPUTS) },
	{ "nv_inference_compute_infer_duration_us", "counter", "Time in the model",
	  PHASE(COMPUTING) },
	{ "nv_inference_compute_output_duration_us", "counter", "Time to write outputs",
	  PHASE(WRITING_OUTPUTS) },
	{ "nv_model_load_duration_secs", "gauge", "Time to load and warm", FIELD(load_time), 1e-9 },
};

static void introduce(struct text *text, const char *name, const char *type, const char *help)
{
	text_printf(text, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

static void write_series(struct text *text, size_t row, const struct version *version)
{
	uint64_t count;

	memcpy(&count, (const char *)version + model_metrics[row].offset, sizeof(count));
	text_printf(text, "%s{model=", model_metrics[row].name);
	text_add_quoted(text, version->name);
	if (model_metrics[row].reason)
		text_printf(text, ",reason=\"%s\"", model_metrics[row].reason);
	text_printf(text, ",version=\"%" PRId64 "\"} %.15g\n", version->number,
		    (double)count * model_metrics[row].scale);
}

static void write_number(struct text *text, const char *name, const char *type, const char *help,
			 uint64_t value)
{
	introduce(text, name, type, help);
	text_printf(text, "%s %" PRIu64 "\n", name, value);
}

void write_metrics(struct text *text)
{
	const struct model *model;

	for (size_t row = 0; row < ARRAY_SIZE(model_metrics); row++) {
		if (model_metrics[row].type)
			introduce(text, model_metrics[row].name, model_metrics[row].type,
				  model_metrics[row].help);
		STAILQ_FOREACH(model, &server.models, link)
			if (model->serving)
				write_series(text, row, model->serving);
	}
	write_number(text, "nv_pinned_memory_pool_total_bytes", "gauge", "Pinned memory for bodies",
		     blocks_count().pinned_bytes);
	write_number(text, "tensor_server_unpinned_blocks_total", "counter",
		     "Times that a body could not be pinned", blocks_count().unpinned);
	write_number(text, "tensor_server_held_bytes", "gauge", "Memory in bodies and answers",
		     server.held_bytes);
	write_number(text, "tensor_server_connections", "gauge", "Open connections",
		     server.connection_count);
	introduce(text, "tensor_server_responses_total", "counter", "Answers by their HTTP status");
	for (size_t status = 0; status < ARRAY_SIZE(server.responses); status++)
		if (server.responses[status])
			text_printf(text,
				    "tensor_server_responses_total{code=\"%zu\"} %" PRIu64 "\n",
				    status, server.responses[status]);
}
