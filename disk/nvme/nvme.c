/* SPDX-License-Identifier: MIT */
/* The NVMe engine: one queue pair, whose only command is Read. Each request is one command. */
#include "disk/nvme/nvme.h"

#include <errno.h>
#include <stdio.h>

#include "disk/nvme/controller.h"

/* A command that is in flight during this many of our resets is given up. */
#define MAX_RESETS 3

/* A command's list has the address of each page of its data. A list never crosses a page. */
#define LIST_BYTES (MAX_REQUEST_BYTES / NVME_PAGE * sizeof(uint64_t))
_Static_assert(NVME_PAGE % LIST_BYTES == 0, "lists fill pages exactly");

/* The last target is the engine's own page, for nvme_perform_whole(). */
#define SCRATCH MAX_ATTACHED

/* A target is a buffer that the controller writes to. */
struct target {
	struct dma_memory memory;
	int in_flight;
};

/* A command's identifier is its index. */
struct command {
	struct request *request; /* NULL if the identifier is free */
	bool is_sent;
	int resets;
	int64_t bytes, deadline_ms;
};

struct nvme_engine {
	struct engine engine;
	struct controller *controller;
	int64_t timeout_ms;
	struct namespace *namespaces; /* a request's handle is an index here */
	int namespace_count;
	struct target targets[SCRATCH + 1];

	struct queue_pair pair;
	unsigned resets; /* the controller's count when `pair` was added to it */
	bool has_lost_queue;
	struct dma_memory lists;
	struct command commands[MAX_QUEUE_ENTRIES];
	int unsent;
	struct requests ended;
};

static lt_status attach(struct engine *engine, lt_buffer *const *buffers, int count)
{
	struct nvme_engine *nvme = (struct nvme_engine *)engine;

	for (int i = 0; i < count; i++) {
		struct dma_memory *memory = &nvme->targets[i].memory;

		lt_mapping_free(memory->mapping);
		memory->mapping = lt_pci_map_buffer(nvme->controller->pci, buffers[i], NULL);
		memory->data = lt_buffer_data(buffers[i]);
		if (!memory->mapping)
			return failed();
	}
	return LT_OK;
}

/* A sync acts on a whole buffer, so it is made only when none of the buffer is being written. */
static void submit(struct engine *engine, struct request *request)
{
	struct nvme_engine *nvme = (struct nvme_engine *)engine;
	struct target *target = &nvme->targets[request->buffer];
	struct command *command = nvme->commands;

	while (command->request)
		command++;
	*command = (struct command){ request };
	nvme->unsent++;
	if (!target->in_flight++)
		lt_mapping_sync_for_device(target->memory.mapping);
}

static void end_command(struct nvme_engine *nvme, struct command *command, int error)
{
	struct request *request = command->request;
	struct target *target = &nvme->targets[request->buffer];

	if (!--target->in_flight)
		lt_mapping_sync_for_cpu(target->memory.mapping);
	request->error = error;
	request->done += error ? 0 : command->bytes;
	STAILQ_INSERT_TAIL(&nvme->ended, request, link);
	nvme->unsent -= !command->is_sent;
	command->request = NULL;
}

/* PRP1 is the address of the first page. PRP2 is that of the second, or of a list of the rest. */
static void point_at_data(const struct nvme_engine *nvme, const struct command *command,
			  struct submission *entry)
{
	const struct request *request = command->request;
	const struct dma_memory *target = &nvme->targets[request->buffer].memory;
	size_t start = request->data - (char *)target->data, list_start = entry->id * LIST_BYTES;
	uint64_t *list = (uint64_t *)((char *)nvme->lists.data + list_start);
	int64_t further_pages = (command->bytes - 1) / NVME_PAGE;

	entry->prp1 = bus_address(target, start);
	for (int64_t i = 0; i < further_pages; i++)
		list[i] = bus_address(target, start + (i + 1) * NVME_PAGE);
	if (further_pages)
		entry->prp2 = further_pages == 1 ? list[0] : bus_address(&nvme->lists, list_start);
}

/* A namespace may end within a page, so the last read is cut short. */
static void send(struct nvme_engine *nvme, struct command *command)
{
	const struct request *request = command->request;
	const struct namespace *namespace = &nvme->namespaces[request->handle];
	int64_t first = request->offset >> namespace->block_shift;
	int64_t blocks = MIN(request->bytes >> namespace->block_shift, namespace->blocks - first);
	struct submission entry = { nvme_cmd_read,	   .id = command - nvme->commands,
				    .nsid = namespace->id, .cdw10 = (uint32_t)first,
				    .cdw11 = first >> 32,  .cdw12 = blocks - 1 };

	command->bytes = blocks * (1 << namespace->block_shift);
	if (command->bytes < request->needed) {
		end_command(nvme, command, END_OF_FILE);
		return;
	}
	point_at_data(nvme, command, &entry);
	queue_pair_push(&nvme->pair, &entry);
	command->is_sent = true;
	command->deadline_ms = disk_clock_ms() + nvme->timeout_ms;
	nvme->unsent--;
}

#define FOR_EACH_COMMAND(command, nvme)                  \
	for (struct command *command = (nvme)->commands; \
	     command < (nvme)->commands + (nvme)->engine.depth; command++)

static void exchange(struct nvme_engine *nvme)
{
	struct completion completion;

	if (nvme->unsent) {
		FOR_EACH_COMMAND(command, nvme)
			if (command->request && !command->is_sent)
				send(nvme, command);
		lt_mapping_sync_for_device(nvme->lists.mapping);
		queue_pair_ring(&nvme->pair);
	}
	while (queue_pair_pop(&nvme->pair, &completion)) {
		struct command *command = &nvme->commands[completion.id % MAX_QUEUE_ENTRIES];

		if (!command->request || !command->is_sent)
			continue;
		command->request->nvme_status = status_of(&completion);
		end_command(nvme, command, status_of(&completion) ? EIO : 0);
	}
}

/* A reset has aborted the commands and destroyed the queues. Reads can safely be sent again. */
static void recover(struct nvme_engine *nvme, bool is_lost)
{
	nvme->has_lost_queue =
		is_lost || controller_add_queue(nvme->controller, &nvme->pair, &nvme->resets);
	FOR_EACH_COMMAND(command, nvme) {
		if (!command->request)
			continue;
		nvme->unsent += command->is_sent;
		command->is_sent = false;
		if (nvme->has_lost_queue || command->resets >= MAX_RESETS)
			end_command(nvme, command,
				    nvme->has_lost_queue ? DEVICE_LOST : DEVICE_SILENT);
	}
}

static void poll_once(struct nvme_engine *nvme)
{
	struct controller *controller = nvme->controller;
	bool is_lost, is_current;

	pthread_rwlock_rdlock(&controller->lock);
	is_lost = controller->is_lost || nvme->has_lost_queue;
	is_current = !is_lost && nvme->resets == controller->resets;
	if (is_current)
		exchange(nvme);
	pthread_rwlock_unlock(&controller->lock);
	if (!is_current)
		recover(nvme, is_lost);
}

/* `polled_ms` is a time before the last poll, so that a pause of this thread is not a time-out. */
static void reset_if_stuck(struct nvme_engine *nvme, int64_t polled_ms)
{
	bool is_stuck = !controller_is_running(nvme->controller);

	FOR_EACH_COMMAND(command, nvme)
		is_stuck |=
			command->request && command->is_sent && command->deadline_ms < polled_ms;
	if (!is_stuck)
		return;
	FOR_EACH_COMMAND(command, nvme)
		command->resets++;
	controller_reset(nvme->controller, nvme->resets);
}

static lt_status reap(struct engine *engine, bool waits, struct request **request)
{
	struct nvme_engine *nvme = (struct nvme_engine *)engine;
	int64_t now = disk_clock_ms(), end = waits ? now + WAIT_MS : now;

	if (nvme->unsent || STAILQ_EMPTY(&nvme->ended))
		poll_once(nvme);
	while (STAILQ_EMPTY(&nvme->ended) && now < end) {
		now = disk_clock_ms();
		poll_once(nvme);
	}
	*request = requests_pop(&nvme->ended);
	if (waits && !*request)
		reset_if_stuck(nvme, now);
	return LT_OK;
}

static void free_engine(struct engine *engine)
{
	struct nvme_engine *nvme = (struct nvme_engine *)engine;

	controller_remove_queue(nvme->controller, &nvme->pair, nvme->resets);
	for (int i = 0; i <= SCRATCH; i++)
		lt_mapping_free(nvme->targets[i].memory.mapping);
	lt_mapping_free(nvme->lists.mapping);
	queue_pair_free(&nvme->pair);
	controller_close(nvme->controller);
	free(nvme->namespaces);
	free(nvme);
}

static const struct engine_kind kind = { "nvme", attach, submit, reap, free_engine };

static lt_status add_queue_pair(struct nvme_engine *nvme)
{
	struct controller *controller = nvme->controller;

	TRY(dma_memory_init(&nvme->targets[SCRATCH].memory, controller->pci, NVME_PAGE, true));
	TRY(dma_memory_init(&nvme->lists, controller->pci, nvme->engine.depth * LIST_BYTES, false));
	TRY(queue_pair_init(&nvme->pair, controller->pci, controller->entries));
	return controller_add_queue(controller, &nvme->pair, &nvme->resets);
}

static struct engine *nvme_engine_new(const char *address, int64_t timeout_ms)
{
	struct controller *controller = controller_open(address);
	struct nvme_engine *nvme = controller ? disk_allocate("nvme", 1, sizeof(*nvme)) : NULL;

	if (!nvme) {
		controller_close(controller);
		return NULL;
	}
	nvme->engine = (struct engine){ &kind, controller->entries - 1, controller->max_bytes,
					.fork_depth = disk_fork_depth() };
	nvme->controller = controller;
	nvme->timeout_ms = timeout_ms;
	STAILQ_INIT(&nvme->ended);
	if (!add_queue_pair(nvme))
		return &nvme->engine;
	free_engine(&nvme->engine);
	return NULL;
}

static lt_status parse_name(const char *name, char *address, uint32_t *id)
{
	size_t length = strcspn(name, "/");
	char *end = (char *)name + length;
	unsigned long number = *end ? strtoul(end + 1, &end, 10) : 1;

	if (length >= LT_PCI_ADDRESS_MAX || *end || !number || number >= NVME_NSID_ALL)
		return lt_error_set(LT_ERR_ARGUMENT,
				    "not of the form nvme:0000:00:06.0 or nvme:0000:00:06.0/1");
	snprintf(address, LT_PCI_ADDRESS_MAX, "%.*s", (int)length, name);
	*id = number;
	return LT_OK;
}

static lt_status add_namespace(struct nvme_engine *nvme, const char *address, uint32_t id)
{
	struct namespace *grown;

	if (engine_is_inherited(&nvme->engine) ||
	    !controller_has_address(nvme->controller, address))
		return lt_error_set(
			LT_ERR_ARGUMENT,
			"a reader drives one controller, in one process, and this one has %s",
			nvme->controller->info.address);
	grown = reallocarray(nvme->namespaces, nvme->namespace_count + 1, sizeof(*grown));
	if (!grown)
		return lt_error_set(LT_ERR_MEMORY, "out of memory");
	nvme->namespaces = grown;
	return controller_identify(nvme->controller, id, &grown[nvme->namespace_count]);
}

int nvme_open_namespace(struct engine **engine, const char *name, int64_t timeout_ms,
			int64_t *bytes)
{
	char address[LT_PCI_ADDRESS_MAX];
	const struct namespace *namespace;
	struct nvme_engine *nvme;
	uint32_t id = 0;

	if (parse_name(name, address, &id))
		return -1;
	if (!*engine)
		*engine = nvme_engine_new(address, timeout_ms);
	nvme = (struct nvme_engine *)*engine;
	if (!nvme || add_namespace(nvme, address, id))
		return -1;
	namespace = &nvme->namespaces[nvme->namespace_count];
	*bytes = namespace->blocks << namespace->block_shift;
	return nvme->namespace_count++;
}

lt_status nvme_perform_whole(struct engine *engine, struct request *request)
{
	char *scratch = ((struct nvme_engine *)engine)->targets[SCRATCH].memory.data;

	while (!request->error && request->done < request->bytes) {
		int64_t at = request->offset + request->done, skipped = at % NVME_PAGE;
		int64_t bytes = MIN(request->bytes - request->done, NVME_PAGE - skipped);
		struct request page = { request->handle,    .buffer = SCRATCH,
					.data = scratch,    .offset = at - skipped,
					.bytes = NVME_PAGE, .needed = skipped + bytes };

		engine_submit(engine, &page);
		if (!engine_drain(engine))
			return failed();
		memcpy(request->data + request->done, scratch + skipped, bytes);
		request->error = page.error;
		request->nvme_status = page.nvme_status;
		request->done += page.error ? 0 : bytes;
	}
	return LT_OK;
}
