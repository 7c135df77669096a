/* SPDX-License-Identifier: MIT */
/* A request's way through libmicrohttpd: its headers, its body, the wait, and its answer. */
#include <stdarg.h>
#include <stdio.h>

#include "server.h"

#define MAX_HEADER_BYTES (16 * KIB)
#define CONNECTION_MEMORY (64 * KIB)
/* Large requests that have used up --max-memory do not keep out those of this size. */
#define ALWAYS_ALLOWED (64 * KIB)

static struct connection *connection_of(struct MHD_Connection *handle)
{
	return MHD_get_connection_info(handle, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

static const char *header(const struct request *request, const char *name)
{
	return MHD_lookup_connection_value(request->connection->handle, MHD_HEADER_KIND, name);
}

bool request_charge(struct request *request, size_t bytes)
{
	server.held_bytes += bytes - request->charged;
	request->charged = bytes;
	return bytes <= ALWAYS_ALLOWED || server.held_bytes <= (size_t)server.options.max_memory ||
	       refuse(&request->failure, UNAVAILABLE,
		      "the server has no room for so large a request or answer now (see "
		      "--max-memory)");
}

/* The comparison never stops early, so that its time tells a client nothing about the token. */
static bool has_token(const char *credentials)
{
	static const char scheme[] = "Bearer ";
	size_t length, difference;

	if (!credentials || strncasecmp(credentials, scheme, strlen(scheme)))
		return false;
	credentials += strlen(scheme);
	credentials += strspn(credentials, " ");
	length = strlen(credentials);
	difference = length ^ server.token.length;
	for (size_t i = 0; i < length; i++)
		difference |= (unsigned char)(credentials[i] ^
					      server.token.data[i % server.token.length]);
	return !difference;
}

static bool is_allowed(struct request *request)
{
	enum endpoint endpoint = request->route.endpoint;

	if (endpoint == SERVER_LIVE || endpoint == SERVER_READY)
		return true;
	if (server.token.length)
		return has_token(header(request, MHD_HTTP_HEADER_AUTHORIZATION)) ||
		       refuse(&request->failure, UNAUTHORIZED,
			      "the request lacks the bearer token");
	/* Any page in a browser on this machine could otherwise reach loopback. */
	return !header(request, "Origin") ||
	       refuse(&request->failure, FORBIDDEN, "a web page needs a token (see --token-file)");
}

static bool begin(struct request *request)
{
	struct MHD_Connection *handle = request->connection->handle;
	struct failure *failure = &request->failure;
	struct body_headers headers = { header(request, MHD_HTTP_HEADER_CONTENT_LENGTH),
					header(request, JSON_LENGTH_HEADER),
					header(request, MHD_HTTP_HEADER_CONTENT_ENCODING) };
	bool is_fit = body_begin(&request->body, headers, server.options.max_body, failure);

	if (request->connection->is_surplus)
		return refuse(failure, UNAVAILABLE,
			      "the server has its limit of %" PRId64 " connections",
			      server.options.connections);
	if (MHD_get_connection_info(handle, MHD_CONNECTION_INFO_REQUEST_HEADER_SIZE)->header_size >
	    MAX_HEADER_BYTES)
		return refuse(failure, HEADERS_TOO_LARGE,
			      "the headers are over the limit of %zu bytes", MAX_HEADER_BYTES);
	request->encoding = choose_encoding(header(request, MHD_HTTP_HEADER_ACCEPT_ENCODING));
	return find_route(request->method, request->url, &request->route, failure) &&
	       is_allowed(request) && is_fit;
}

/*
 * An early answer closes the connection, and a client that is still sending may never read it. So
 * the body of a request that has failed is received and ignored, unless it is huge, or the client
 * is waiting for "100 Continue" before it sends it.
 */
static bool should_answer_early(const struct request *request)
{
	return header(request, MHD_HTTP_HEADER_EXPECT) ||
	       request->body.announced > 4 * MAX((size_t)server.options.max_body, 64 * MIB);
}

static void drop_input(struct request *request)
{
	regions_detach(&request->inference);
	inference_free(&request->inference);
	body_free(&request->body);
	request_charge(request, 0);
}

static void receive(struct request *request, const char *data, size_t bytes)
{
	if (request->failure.status)
		return;
	if (body_add(&request->body, data, bytes, &request->failure) &&
	    request_charge(request, body_length(&request->body)))
		connection_allow(request->connection, request->body.sent);
	else
		drop_input(request);
}

void request_finish(struct request *request)
{
	struct failure *failure = &request->failure;
	struct text *text = &request->answer.text;

	if (text->has_failed && !failure->status)
		(void)out_of_memory(failure);
	if (request->version)
		count_request(request);
	drop_input(request);
	version_release(request->version);
	request->version = NULL;
	if (failure->status) {
		log_line("%s: %.16s %.300s: %u: %s", request->connection->peer->name,
			 request->method, request->url, failure->status, failure->message);
		text_free(text);
		request->answer.json_length = 0;
		text_add_json(text, json_pack("{ss}", "error", failure->message));
	}
	/* The answer was admitted by the size of its tensors. Its text may be larger. */
	request->charged = text->length;
	server.held_bytes += text->length;
	request->is_answered = true;
	if (request->is_suspended)
		MHD_resume_connection(request->connection->handle);
	server.has_resumed |= request->is_suspended;
	request->is_suspended = false;
}

static bool add_headers(const struct request *request, struct MHD_Response *response)
{
	unsigned status = request->failure.status;
	int64_t microseconds = request->phases[COMPUTING] / 1000;
	char length[24], timing[64];
	const char *const headers[][2] = {
		{ MHD_HTTP_HEADER_CONTENT_TYPE,
		  request->answer.json_length	   ? "application/octet-stream" :
		  request->content_type && !status ? request->content_type :
						     "application/json" },
		{ JSON_LENGTH_HEADER, request->answer.json_length ? length : NULL },
		{ MHD_HTTP_HEADER_CONTENT_ENCODING,
		  !status && request->route.endpoint == INFER ? request->encoding : NULL },
		{ "Server-Timing", request->has_run ? timing : NULL },
		{ MHD_HTTP_HEADER_WWW_AUTHENTICATE, status == UNAUTHORIZED ? "Bearer" : NULL },
		{ MHD_HTTP_HEADER_ALLOW, status == WRONG_METHOD ? request->route.methods : NULL },
		{ MHD_HTTP_HEADER_CONNECTION,
		  server.is_draining || request->connection->is_surplus ? "close" : NULL },
	};

	snprintf(length, sizeof(length), "%zu", request->answer.json_length);
	snprintf(timing, sizeof(timing), "model;dur=%" PRId64 ".%03" PRId64, microseconds / 1000,
		 microseconds % 1000);
	for (size_t i = 0; i < ARRAY_SIZE(headers); i++)
		if (headers[i][1] &&
		    MHD_add_response_header(response, headers[i][0], headers[i][1]) == MHD_NO)
			return false;
	return true;
}

/* libmicrohttpd need not copy the text, which lasts until the request is complete. */
static enum MHD_Result send_answer(struct request *request)
{
	const struct text *text = &request->answer.text;
	unsigned status = request->failure.status ?: OK;
	struct MHD_Response *response =
		MHD_create_response_from_buffer(text->length, text->data, MHD_RESPMEM_PERSISTENT);
	enum MHD_Result result = MHD_NO;

	if (!response)
		return MHD_NO;
	server.responses[status]++;
	connection_enter(request->connection, SENDING);
	connection_allow(request->connection, text->length);
	if (add_headers(request, response))
		result = MHD_queue_response(request->connection->handle, status, response);
	MHD_destroy_response(response);
	return result;
}

static enum MHD_Result on_request(void *unused, struct MHD_Connection *handle, const char *url,
				  const char *method, const char *version, const char *data,
				  size_t *bytes, void **context)
{
	struct connection *connection = connection_of(handle);
	struct request *request = *context;

	if (!connection || connection->state == CLOSING)
		return MHD_NO;
	if (!request) {
		*context = request = &connection->request;
		*request =
			(struct request){ .connection = connection, .method = method, .url = url };
		server.request_count++;
		if (begin(request) || !should_answer_early(request))
			return MHD_YES;
	} else if (*bytes) {
		receive(request, data, *bytes);
		*bytes = 0;
		return MHD_YES;
	}
	if (!request->received_at) {
		connection_enter(connection, WAITING);
		request->received_at = connection->since;
		if (!request->failure.status && body_end(&request->body, &request->failure))
			handle_request(request);
		else
			request_finish(request);
	}
	if (request->is_answered)
		return send_answer(request);
	request->is_suspended = true;
	MHD_suspend_connection(handle);
	return MHD_YES;
}

/* A connection is suspended while its request is elsewhere, and so cannot end meanwhile. */
static void on_complete(void *unused, struct MHD_Connection *handle, void **context,
			enum MHD_RequestTerminationCode code)
{
	struct request *request = *context;

	if (!request)
		return;
	drop_input(request);
	text_free(&request->answer.text);
	connection_enter(request->connection, IDLE);
	if (request->route.endpoint == INFER)
		request->connection->answered_at = request->connection->since;
	server.request_count--;
	*context = NULL;
}

static void *on_first_line(void *unused, const char *uri, struct MHD_Connection *handle)
{
	if (connection_of(handle))
		connection_enter(connection_of(handle), RECEIVING);
	return NULL;
}

static void on_connection(void *unused, struct MHD_Connection *handle, void **context,
			  enum MHD_ConnectionNotificationCode code)
{
	if (code == MHD_CONNECTION_NOTIFY_STARTED)
		*context = connection_open(handle);
	else if (*context)
		connection_close(*context);
}

static size_t keep_escapes(void *unused, struct MHD_Connection *handle, char *text)
{
	return strlen(text);
}

__attribute__((format(printf, 2, 0))) static void on_message(void *unused, const char *format,
							     va_list arguments)
{
	char line[512];

	vsnprintf(line, sizeof(line), format, arguments);
	log_line("%.*s", (int)strcspn(line, "\n"), line);
}

struct MHD_Daemon *http_start(int listener)
{
	unsigned most = server.options.connections + SPARE_CONNECTIONS;
	struct MHD_OptionItem tls[] = {
		{ server.key.length ? MHD_OPTION_HTTPS_MEM_KEY : MHD_OPTION_END, 0,
		  server.key.data },
		{ MHD_OPTION_HTTPS_MEM_CERT, 0, server.certificate.data },
		{ MHD_OPTION_HTTPS_PRIORITIES, 0, "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2" },
		{ MHD_OPTION_END },
	};

	/* clang-format off */
	return MHD_start_daemon(
		MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME | MHD_USE_ERROR_LOG |
			(server.key.length ? MHD_USE_TLS : 0),
		0, NULL, NULL, on_request, NULL,
		MHD_OPTION_EXTERNAL_LOGGER, on_message, NULL,
		MHD_OPTION_LISTEN_SOCKET, listener,
		MHD_OPTION_CONNECTION_LIMIT, most,
		MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_MEMORY,
		MHD_OPTION_NOTIFY_CONNECTION, on_connection, NULL,
		MHD_OPTION_NOTIFY_COMPLETED, on_complete, NULL,
		MHD_OPTION_URI_LOG_CALLBACK, on_first_line, NULL,
		MHD_OPTION_UNESCAPE_CALLBACK, keep_escapes, NULL,
		MHD_OPTION_ARRAY, tls,
		MHD_OPTION_END);
	/* clang-format on */
}
