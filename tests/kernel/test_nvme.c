// SPDX-License-Identifier: MIT
/* What needs the NVMe device: MSI-X, reset, and a real disk. Nothing is written to it. */
#include "fixture.h"

#define DISK "/dev/nvme0n1"
#define VECTORS 3

/* From the NVMe base specification; the registers as indices of 32-bit words. */
enum {
	VS = 0x08 / 4,
	CC = 0x14 / 4,
	CSTS = 0x1c / 4,
	AQA = 0x24 / 4,
	ASQ = 0x28 / 4,
	ACQ = 0x30 / 4
};
enum { DOORBELLS = 0x1000 / 4 };
enum { CC_ENABLE = 1, CC_ENTRY_SIZES = 6 << 16 | 4 << 20, CSTS_READY = 1 };
enum { FLUSH = 0, CREATE_SUBMISSION_QUEUE = 1, CREATE_COMPLETION_QUEUE = 5 };
enum { QUEUE_CONTIGUOUS = 1, QUEUE_INTERRUPTS = 2, COMPLETION_NEW = 1 };

enum { ADMIN, IO, QUEUES, DEPTH = 8 };

struct command {
	uint32_t opcode, namespace;
	uint64_t unused[2], address, second_address;
	uint32_t words[6];
};

struct completion {
	uint16_t unused[7], status;
};

struct queue {
	_Alignas(PAGE) struct command commands[DEPTH];
	_Alignas(PAGE) struct completion completions[DEPTH];
};

struct nvme {
	int fd;
	volatile uint32_t *registers;
	struct queue *queues;
	uint64_t bus;
	int eventfds[VECTORS];
	uint32_t submitted[QUEUES];
};

static uint64_t on_bus(const struct nvme *nvme, const void *address)
{
	return nvme->bus + ((uintptr_t)address - (uintptr_t)nvme->queues);
}

static struct nvme take_nvme(ASSERTING)
{
	const size_t length = QUEUES * sizeof(struct queue);
	struct nvme nvme = { .fd = bind_and_open(_metadata, NVME) };
	int buffer = allocate(length);
	struct mapping mapping;

	nvme.registers = shared_memory(_metadata, nvme.fd, TENSORMEM_BAR_UNCACHED(0), 2 * PAGE);
	nvme.queues = shared_memory(_metadata, buffer, 0, length);
	ASSERT_EQ(0, map(nvme.fd, buffer, 0, &mapping));
	nvme.bus = mapping.segment.bus_address;
	for (int i = 0; i < VECTORS; i++)
		nvme.eventfds[i] = eventfd(0, 0);
	ASSERT_EQ(0, set_irqs(nvme.fd, TENSORMEM_IRQS_MSIX, nvme.eventfds, VECTORS));
	return nvme;
}

/* Runs a command, which must succeed and signal `vector`. */
static void run(ASSERTING, struct nvme *nvme, int queue, int vector, struct command command)
{
	uint32_t slot = nvme->submitted[queue]++;

	nvme->queues[queue].commands[slot] = command;
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
	nvme->registers[DOORBELLS + 2 * queue] = slot + 1;
	ASSERT_EQ(1U, wait_for_event(nvme->eventfds[vector]));
	ASSERT_EQ(COMPLETION_NEW, nvme->queues[queue].completions[slot].status);
}

static bool is_ready(const void *nvme)
{
	return ((const struct nvme *)nvme)->registers[CSTS] & CSTS_READY;
}

/* The admin queue signals the first vector, and the I/O queue the last. */
static void start_and_flush(ASSERTING, struct nvme *nvme)
{
	const uint32_t size_and_id = (DEPTH - 1) << 16 | IO, last = VECTORS - 1;

	memset(nvme->queues, 0, QUEUES * sizeof(struct queue));
	memset(nvme->submitted, 0, sizeof(nvme->submitted));
	nvme->registers[AQA] = (DEPTH - 1) << 16 | (DEPTH - 1);
	nvme->registers[ASQ] = on_bus(nvme, nvme->queues[ADMIN].commands);
	nvme->registers[ASQ + 1] = 0;
	nvme->registers[ACQ] = on_bus(nvme, nvme->queues[ADMIN].completions);
	nvme->registers[ACQ + 1] = 0;
	nvme->registers[CC] = CC_ENABLE | CC_ENTRY_SIZES;
	ASSERT_TRUE(eventually(is_ready, nvme));

	run(_metadata, nvme, ADMIN, 0,
	    (struct command){
		    CREATE_COMPLETION_QUEUE, .address = on_bus(nvme, nvme->queues[IO].completions),
		    .words = { size_and_id, last << 16 | QUEUE_INTERRUPTS | QUEUE_CONTIGUOUS } });
	run(_metadata, nvme, ADMIN, 0,
	    (struct command){ CREATE_SUBMISSION_QUEUE,
			      .address = on_bus(nvme, nvme->queues[IO].commands),
			      .words = { size_and_id, IO << 16 | QUEUE_CONTIGUOUS } });
	run(_metadata, nvme, IO, last, (struct command){ FLUSH, .namespace = 1 });
}

TEST_F(tensormem, each_msix_vector_signals_its_own_eventfd)
{
	struct nvme nvme = take_nvme(_metadata);
	struct tensormem_device_info info;

	ASSERT_EQ(0, device_info(nvme.fd, &info));
	EXPECT_EQ(0x010802U, info.class_code);
	EXPECT_LE((uint32_t)VECTORS, info.msix_vectors);
	EXPECT_TRUE(info.properties & TENSORMEM_DEVICE_RESETTABLE);

	start_and_flush(_metadata, &nvme);
	for (int i = 0; i < VECTORS; i++) {
		EXPECT_FALSE(is_signalled(nvme.eventfds[i]));
	}
}

TEST_F(tensormem, a_reset_keeps_bars_mappings_and_interrupts)
{
	struct nvme nvme = take_nvme(_metadata);

	start_and_flush(_metadata, &nvme);
	ASSERT_EQ(0, reset(nvme.fd));
	EXPECT_FALSE(is_ready(&nvme));
	start_and_flush(_metadata, &nvme);
}

static int watch_version(const struct nvme *nvme, int started, int stop)
{
	uint32_t version = nvme->registers[VS];

	eventfd_write(started, 1);
	while (!is_signalled(stop))
		if (nvme->registers[VS] != version)
			return 1;
	return 0;
}

/* During a reset the device does not answer, and a read would get something else. */
TEST_F(tensormem, an_access_to_a_bar_waits_for_a_reset)
{
	struct nvme nvme = take_nvme(_metadata);
	int started = eventfd(0, 0), stop = eventfd(0, 0);
	pid_t child = START_CHILD(watch_version(&nvme, started, stop));

	EXPECT_EQ(1U, wait_for_event(started));
	EXPECT_EQ(0, reset(nvme.fd));
	ASSERT_EQ(0, eventfd_write(stop, 1));
	EXPECT_EQ(0, wait_for(child));
}

TEST_F(tensormem, the_next_opener_finds_the_device_reset)
{
	struct nvme nvme = take_nvme(_metadata);

	start_and_flush(_metadata, &nvme);
	unmap_regions();
	close(nvme.fd);
	nvme.registers =
		shared_memory(_metadata, open_device(NVME), TENSORMEM_BAR_UNCACHED(0), PAGE);
	EXPECT_FALSE(is_ready(&nvme));
}

static bool disk_is_there(const void *context)
{
	return !access(DISK, F_OK);
}

FIXTURE(disk)
{
	FIXTURE_DATA(tensormem) common;
};

static int modprobe(const char *option)
{
	return IN_CHILD(execlp("modprobe", "modprobe", option, "nvme", NULL));
}

FIXTURE_SETUP(disk)
{
	tensormem_setup(_metadata, &self->common, NULL);
	ASSERT_EQ(0, modprobe("--quiet"));
	ASSERT_TRUE(eventually(disk_is_there, NULL));
}

FIXTURE_TEARDOWN(disk)
{
	tensormem_teardown(_metadata, &self->common, NULL);
	EXPECT_EQ(0, modprobe("--remove"));
}

TEST_F(disk, o_direct_reads_into_an_allocated_buffer)
{
	const size_t length = 4 * PAGE;
	void *memory = shared_memory(_metadata, allocate(length), 0, length);
	void *expected = private_memory(_metadata, length);

	ASSERT_EQ((int)length, or_errno(read(open(DISK, O_RDONLY), expected, length)));
	fill(memory, length, 1);
	ASSERT_EQ((int)length, or_errno(read(open(DISK, O_RDONLY | O_DIRECT), memory, length)));
	EXPECT_EQ(0, memcmp(expected, memory, length));
}

TEST_F(disk, a_shared_mapping_of_a_disk_is_pinned_only_for_reading)
{
	int disk = open(DISK, O_RDWR), buffer;
	void *shared = shared_memory(_metadata, disk, 0, PAGE);

	EXPECT_EQ(-EFAULT, pin(shared, PAGE, 0));
	buffer = pin(shared, PAGE, TENSORMEM_PIN_READ_ONLY);
	ASSERT_LE(0, buffer);
	EXPECT_EQ(-ENODEV, try_mmap(PAGE, PROT_READ, MAP_SHARED, buffer, 0));
	EXPECT_LE(0, pin(map_region(PAGE, READ_WRITE, MAP_PRIVATE, disk, 0), PAGE, 0));
}

TEST_HARNESS_MAIN
