/* SPDX-License-Identifier: MIT */
/*
 * Whatever a client sends, the server answers in whole frames, and holds nothing once it has gone.
 * All of the server runs here but its loop, with a tiny model.
 */
#include <fcntl.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/un.h>
#include <unistd.h>

#include "../../examples/server/server.h"
#include "fuzz.h"

#define VOCABULARY 100
#define OUTPUTS 4

static struct instance instance;
static struct server server = { .instances = &instance, .instance_count = 1, .max_per_peer = 1 };
static struct sockaddr_un address = { AF_UNIX };
static socklen_t address_bytes = sizeof(address);
static int listener;

static lt_tensor *forward(const struct model *model, const lt_tensor *ids, const lt_tensor *lengths)
{
	return lt_sum(lt_embedding(ids, lt_dict_get(model->tensors, "rows"), NULL), LT_AXES(1),
		      false);
}

struct model *model_load(const char *name, const char *path, const char *device,
			 enum weights weights)
{
	static struct model model = { "tiny", VOCABULARY, 16, OUTPUTS, forward };
	lt_tensor *rows = lt_ones(LT_SHAPE(VOCABULARY, OUTPUTS), LT_F32, NULL);

	model.tensors = lt_dict_new();
	REQUIRE(!lt_dict_set(model.tensors, "rows", rows));
	lt_release(rows);
	return &model;
}

void model_free(struct model *model)
{
	lt_dict_free(model->tensors);
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	instance_open(&instance, "cpu", "tiny", NULL, 1);
	server.model = instance.model;
	server.epoll = epoll_create1(0);
	TAILQ_INIT(&server.waiting);
	connections_open(&server, 1);
	server.spare_bytes = 2 * server.share_bytes;

	/* With no name given, the kernel picks an abstract one. */
	listener = socket(AF_UNIX, SOCK_STREAM, 0);
	REQUIRE(!bind(listener, (struct sockaddr *)&address, sizeof(address.sun_family)));
	REQUIRE(!getsockname(listener, (struct sockaddr *)&address, &address_bytes));
	REQUIRE(!listen(listener, 1));
	return 0;
}

/* Bit 0 of `kind` asks for one, bit 1 seals it, and the rest are its size. */
static int descriptor_to_pass(uint8_t kind)
{
	int fd = kind & 1 ? memfd_create("buffer", MFD_ALLOW_SEALING) : -1;

	if (fd >= 0)
		REQUIRE(!ftruncate(fd, (off_t)(kind >> 2) * 257) &&
			!fcntl(fd, F_ADD_SEALS, kind & 2 ? F_SEAL_SHRINK : 0));
	return fd;
}

static void send_piece(int client, uint8_t kind, const uint8_t *data, size_t size)
{
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = { 0 };
	struct msghdr message = { .msg_iov = &(struct iovec){ (void *)data, size },
				  .msg_iovlen = 1 };
	int fd = descriptor_to_pass(kind);

	if (fd >= 0) {
		message.msg_control = control;
		message.msg_controllen = sizeof(control);
		*CMSG_FIRSTHDR(&message) =
			(struct cmsghdr){ CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS };
		memcpy(CMSG_DATA(CMSG_FIRSTHDR(&message)), &fd, sizeof(fd));
	}
	sendmsg(client, &message, MSG_NOSIGNAL);
	if (fd >= 0)
		close(fd);
}

static void check_answers(int client)
{
	uint8_t bytes[FRAME_BYTES + MAX_TEXT];
	const char *reason;
	struct frame frame;

	for (ssize_t count; (count = recv(client, bytes, FRAME_BYTES, MSG_DONTWAIT)) > 0;) {
		REQUIRE(count == FRAME_BYTES && !frame_decode(bytes, &frame, &reason));
		REQUIRE(frame.status < STATUS_FAILED && frame.body_bytes < MAX_TEXT);
		REQUIRE(frame.body_bytes || !frame.status);
		REQUIRE(!frame.body_bytes ||
			recv(client, bytes, frame.body_bytes, MSG_DONTWAIT) == frame.body_bytes);
	}
}

static void serve_until_idle(void)
{
	struct connection *connection = server.connections;
	struct epoll_event event;

	while (epoll_wait(server.epoll, &event, 1, 0) == 1) {
		struct requests done = TAILQ_HEAD_INITIALIZER(done);

		connection_advance(&server, connection);
		if (!instance_start(&instance, &server.waiting))
			continue;
		REQUIRE(!lt_stream_synchronize(instance.stream));
		instance_collect(&instance, &done);
		REQUIRE(TAILQ_FIRST(&done) == &connection->request);
		handle_result(&server, connection);
		connection_advance(&server, connection);
	}
}

static int open_descriptors(void)
{
	int count = 0;

	for (int fd = 0; fd < 24; fd++)
		count += fcntl(fd, F_GETFD) >= 0;
	return count;
}

/* The input is pieces, each of which is a byte for descriptor_to_pass(), a length, and the bytes.
 */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	int client = socket(AF_UNIX, SOCK_STREAM, 0), descriptors = open_descriptors();
	size_t spare_bytes = server.spare_bytes;

	REQUIRE(!connect(client, (struct sockaddr *)&address, address_bytes));
	connection_accept(&server, listener);
	for (size_t at = 0, length; at + 2 < size && server.connection_count; at += 2 + length) {
		length = MIN(data[at + 1], size - at - 2);
		send_piece(client, data[at], data + at + 2, length);
		serve_until_idle();
		check_answers(client);
	}
	shutdown(client, SHUT_RDWR);
	serve_until_idle();
	REQUIRE(!server.connection_count && server.spare_bytes == spare_bytes);
	REQUIRE(open_descriptors() == descriptors);
	close(client);
	return 0;
}
