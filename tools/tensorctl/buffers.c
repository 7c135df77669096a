// SPDX-License-Identifier: MIT
/* tensorctl buffers: who pins how much on which node. */
#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "tensorctl.h"

#define TOTALS "/sys/class/misc/" DRIVER

struct buffer {
	unsigned int uid;
	int pid; /* the process that made it; 0 if that is in another namespace */
	int node;
	long long bytes, charged_bytes;
};

static json_t *new_owner(const struct buffer *buffer)
{
	const struct passwd *user = getpwuid(buffer->uid);
	struct text command = read_line("/proc/%d/comm", buffer->pid);

	return json_pack("{sI so so so so si si si}", "uid", (json_int_t)buffer->uid, "user",
			 string_or_null(user ? user->pw_name : ""), "pid",
			 integer_or_null(buffer->pid ? buffer->pid : -1), "command",
			 string_or_null(command.s), "node", integer_or_null(buffer->node),
			 "buffers", 0, "bytes", 0, "charged_bytes", 0);
}

static void add(json_t *owner, const char *key, long long amount)
{
	json_t *sum = json_object_get(owner, key);

	json_integer_set(sum, json_integer_value(sum) + amount);
}

/* `owners` has an entry for each user, process and node. `index` finds the entry by those three. */
static bool count_buffer(const struct buffer *buffer, json_t *owners, json_t *index)
{
	struct text key = format_text("%u %d %d", buffer->uid, buffer->pid, buffer->node);
	json_t *owner = json_object_get(index, key.s);

	if (!owner) {
		owner = new_owner(buffer);
		if (json_array_append_new(owners, owner) || json_object_set(index, key.s, owner))
			return complain("out of memory");
	}
	add(owner, "buffers", 1);
	add(owner, "bytes", buffer->bytes);
	add(owner, "charged_bytes", buffer->charged_bytes);
	return true;
}

static bool read_owners(int control, json_t *owners)
{
	FILE *list = fopen(format_text("/proc/self/fdinfo/%d", control).s, "re");
	struct buffer buffer;
	struct text line;
	json_t *index;
	bool complete = true;

	if (!list)
		return complain("read the list of buffers: %s", strerror(errno));
	index = json_object();
	while (complete && fgets(line.s, sizeof(line.s), list))
		if (sscanf(line.s, "buffer: uid=%u pid=%d node=%d bytes=%lld charged=%lld",
			   &buffer.uid, &buffer.pid, &buffer.node, &buffer.bytes,
			   &buffer.charged_bytes) == 5)
			complete = count_buffer(&buffer, owners, index);
	if (ferror(list))
		complete = complain("read the list of buffers: %s", strerror(errno));
	json_decref(index);
	fclose(list);
	return complete;
}

bool run_buffers(const struct arguments *arguments)
{
	int control = open(CONTROL_NODE, O_RDONLY | O_CLOEXEC);
	json_t *owners;
	bool done;

	if (control < 0)
		return complain("open " CONTROL_NODE ": %s (`tensorctl info` has the remedy)",
				strerror(errno));
	owners = json_array();
	done = read_owners(control, owners) &&
	       print_report(json_pack("{s{sI sI} sO}", "all_users", "buffers",
				      read_number("", TOTALS "/buffers"), "bytes",
				      read_number("", TOTALS "/bytes"), "owners", owners),
			    arguments->json);
	json_decref(owners);
	close(control);
	return done;
}
