/* SPDX-License-Identifier: MIT */
/* Starting and stopping. In between, the main thread takes signals and watches deadlines. */
#include <ctype.h>
#include <err.h>
#include <netdb.h>
#include <pwd.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "server.h"

#define TICK (250 * MILLISECOND)
/* After --drain, a batch that is running and the answers that are being sent have this long. */
#define GRACE_SECONDS 1

struct server server;

static void read_file(struct text *text, const char *path)
{
	if (path && !text_add_file(text, path))
		err(EXIT_FAILURE, "\"%s\"", path);
	if (path && !text->length)
		errx(EXIT_FAILURE, "\"%s\" is empty", path);
}

/* A token that no client could send in a header would lock everyone out, so it is an error. */
static void read_token(struct text *token, const char *path)
{
	struct text file = { 0 };
	const char *start, *end;

	read_file(&file, path);
	start = skip_byte_order_mark(file.data);
	end = file.data + file.length;
	while (isspace((unsigned char)*start))
		start++;
	while (end > start && isspace((unsigned char)end[-1]))
		end--;
	text_append(token, start, end - start);
	text_free(&file);
	if (!token->length || strlen(token->data) != token->length || !is_printable(token->data))
		errx(EXIT_FAILURE, "\"%s\" must hold the token on one line, in UTF-8", path);
}

static uid_t find_user(const char *name)
{
	const struct passwd *user = getpwnam(name);
	int64_t number;

	if (user)
		return user->pw_uid;
	if (!read_count(name, &number) || number >= UINT32_MAX)
		errx(EXIT_FAILURE, "--shared-memory is \"%s\", and there is no such user", name);
	return number;
}

/* The rest of the descriptors are for regions, for the files of models, and for pinned memory. */
static void raise_file_limit(void)
{
	rlim_t needed = server.options.connections + SPARE_CONNECTIONS + 1024;
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit))
		return;
	limit.rlim_cur = limit.rlim_max;
	if (setrlimit(RLIMIT_NOFILE, &limit) || limit.rlim_max < needed)
		log_line("the limit on open files is under the %ju that --connections may need",
			 (uintmax_t)needed);
}

static bool is_loopback(const struct sockaddr *address)
{
	if (address->sa_family == AF_INET6)
		return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)address)->sin6_addr);
	return ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >> 24 ==
	       IN_LOOPBACKNET;
}

static int bind_listener(const struct options *options)
{
	struct addrinfo *found;
	char port[24];
	int fd, error;

	snprintf(port, sizeof(port), "%" PRId64, options->port);
	error = getaddrinfo(options->host, port, &(struct addrinfo){ .ai_socktype = SOCK_STREAM },
			    &found);
	if (error)
		errx(EXIT_FAILURE, "--host is \"%s\": %s", options->host, gai_strerror(error));
	if (!is_loopback(found->ai_addr) && !options->token_file && !options->allows_anyone)
		errx(EXIT_FAILURE,
		     "anyone who can reach %s could use the server (give --token-file, or "
		     "--allow-unauthenticated if that is meant)",
		     options->host);
	fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) ||
	    bind(fd, found->ai_addr, found->ai_addrlen))
		err(EXIT_FAILURE, "%s port %s", options->host, port);
	freeaddrinfo(found);
	return fd;
}

static void announce(int listener)
{
	struct sockaddr_storage address = { 0 };
	socklen_t length = sizeof(address);
	char host[NI_MAXHOST], port[NI_MAXSERV];

	if (getsockname(listener, (struct sockaddr *)&address, &length) ||
	    getnameinfo((struct sockaddr *)&address, length, host, sizeof(host), port, sizeof(port),
			NI_NUMERICHOST | NI_NUMERICSERV))
		err(EXIT_FAILURE, "the listener's address");
	printf(address.ss_family == AF_INET6 ? "listening on %s://[%s]:%s\n" :
					       "listening on %s://%s:%s\n",
	       server.key.length ? "https" : "http", host, port);
	fflush(stdout);
}

/* The whole CPU needs no stream of its own: a worker runs the batch, and so wakes no thread. */
static void add_lane(const char *name)
{
	lt_stream *stream =
		same_text(name, "cpu") ? lt_default_stream(name) : lt_stream_new(name, NULL);
	const char *device = stream ? lt_stream_device(stream) : NULL;

	if (!device)
		errx(EXIT_FAILURE, "--device: %s", lt_error_message());
	if (server.lane_count == MAX_LANES)
		errx(EXIT_FAILURE, "--device names over %d devices", MAX_LANES);
	server.lanes[server.lane_count++] =
		(struct lane){ device, strncmp(device, "cpu", 3) ? "cpu" : device, stream };
}

static void add_lanes(const char *list)
{
	char *copy = strdup(list), *rest = copy;

	if (!copy)
		err(EXIT_FAILURE, NULL);
	for (const char *name; (name = strsep(&rest, ","));) {
		/* A container may forbid placing memory, and then no node can be opened. */
		if (!same_text(name, "cpu") || lt_cpu_nodes() < 2 ||
		    !lt_default_stream(lt_numa_device(0)))
			add_lane(name);
		else
			for (int i = 0; i < lt_cpu_nodes(); i++)
				add_lane(lt_numa_device(i));
	}
	free(copy);
}

static int wait_for_signal(const sigset_t *signals, int64_t nanoseconds)
{
	return sigtimedwait(signals, NULL, &(struct timespec){ 0, nanoseconds });
}

static void serve(const sigset_t *signals)
{
	int64_t polled_at = now();

	for (int caught;
	     (caught = wait_for_signal(signals, TICK)) != SIGTERM && caught != SIGINT;) {
		server_enter();
		connections_expire();
		queue_drop_departed();
		if (caught == SIGHUP ||
		    (server.options.poll && now() - polled_at >= server.options.poll * SECOND)) {
			polled_at = now();
			repository_refresh();
		}
		server_leave();
	}
}

/*
 * Returns whether all the work has ended; if not, it keeps the lock, so that nothing more begins. A
 * second signal gives up on the queue at once.
 */
static bool drain(const sigset_t *signals)
{
	int64_t deadline = now() + server.options.drain * SECOND;
	bool is_done;

	server_enter();
	log_line("stopping, within %" PRId64 " seconds", server.options.drain + GRACE_SECONDS);
	server.is_draining = true;
	close(MHD_quiesce_daemon(server.daemon));
	while (!(is_done = !server.request_count && repository_is_idle()) &&
	       now() < deadline + GRACE_SECONDS * SECOND) {
		int caught;

		connections_expire();
		if (now() >= deadline)
			queue_refuse_all();
		server_leave();
		caught = wait_for_signal(signals, 10 * MILLISECOND);
		if (caught == SIGTERM || caught == SIGINT)
			deadline = MIN(deadline, now());
		server_enter();
	}
	connections_abandon();
	if (is_done)
		server_leave();
	return is_done;
}

static void free_everything(void)
{
	repository_stop();
	workers_stop();
	MHD_stop_daemon(server.daemon);
	for (struct model *model; (model = STAILQ_FIRST(&server.models)); free(model)) {
		STAILQ_REMOVE_HEAD(&server.models, link);
		model_unload(model);
	}
	for (size_t i = 0; i < server.lane_count; i++)
		lt_stream_free(server.lanes[i].stream);
	regions_unregister("");
	blocks_trim();
}

int main(int argc, char **argv)
{
	const struct options *options = &server.options;
	sigset_t signals;
	int listener;

	server.options = parse_options(argc, argv);
	if (options->token_file)
		read_token(&server.token, options->token_file);
	read_file(&server.certificate, options->certificate_file);
	read_file(&server.key, options->key_file);
	if (options->shared_memory_user)
		server.region_owner = find_user(options->shared_memory_user);
	raise_file_limit();
	listener = bind_listener(options);

	/* Every later thread inherits the mask. */
	signal(SIGPIPE, SIG_IGN);
	sigemptyset(&signals);
	sigaddset(&signals, SIGHUP);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	pthread_sigmask(SIG_BLOCK, &signals, NULL);
	json_object_seed(0);
	lt_use_device("cpu");
	add_lanes(options->devices);
	if (!repository_start())
		return EXIT_FAILURE;
	if (listen(listener, SOMAXCONN))
		err(EXIT_FAILURE, "%s port %" PRId64, options->host, options->port);
	server.daemon = http_start(listener);
	if (!server.daemon)
		errx(EXIT_FAILURE, "libmicrohttpd could not start");
	server_enter();
	if (!workers_start())
		err(EXIT_FAILURE, "the workers could not start");
	server_leave();
	announce(listener);

	serve(&signals);
	/* A batch or a load cannot be interrupted, so it ends with the process. */
	if (!drain(&signals))
		_exit(EXIT_SUCCESS);
	free_everything();
	return EXIT_SUCCESS;
}
