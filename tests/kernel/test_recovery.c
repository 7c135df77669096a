// SPDX-License-Identifier: MIT
/*
 * Something befalls a device, or the peer that it writes to, during a transfer. The device must
 * stop, its opener must learn why, nothing may stay held, and the device must work again.
 */
#include "exporters.h"

#include <pthread.h>

struct place {
	const char *address, *port;
};

/* test_survival ejects the writer for good, and so must run after this program. */
static const struct place writer = { EDU_IN_SLOT, SLOT_PORT }, peer = { PEER_NVME, PEER_PORT };

/* Events */

static int fatal_error(struct place place)
{
	return inject_pcie_error(place.port, true);
}

static int nonfatal_error(struct place place)
{
	return inject_pcie_error(place.port, false);
}

static int foreign_reset(struct place place)
{
	return write_text("1", PCI_DEVICE "/reset", place.address);
}

static int suspend(struct place place)
{
	return suspend_and_resume();
}

static int shut_down(struct place place)
{
	return ask_test_driver(TEST_DRIVER_SHUT_DOWN, place.address,
			       &(struct test_driver_request){ 0 });
}

static int unplug(struct place place)
{
	return write_text("1", PCI_DEVICE "/remove", place.address) ||
	       write_text("1", PCI_DEVICE "/rescan", place.port) ||
	       bind_device(place.address, DOMAIN_STRICT);
}

/* Transfers */

struct transfer {
	struct edu edu;
	const volatile struct tensormem_status *status;
	void *memory; /* where it goes, as the CPU sees that */
	uint64_t bus;
	uint32_t seed;
	pthread_t repeater;
};

static void *repeat_until_stopped(void *context)
{
	struct transfer *transfer = context;

	/* The device ignores this while it is busy. */
	while (!transfer->status->stopped) {
		edu_start(transfer->edu.bar, EDU_TO_MEMORY, transfer->bus, TRANSFER, true);
		usleep(5000);
	}
	return NULL;
}

/*
 * From here on the writer is always in the middle of a transfer. Only its mapping holds `buffer`.
 */
static void start_transfers(ASSERTING, struct transfer *transfer, int buffer, void *memory)
{
	struct edu edu = take_edu(_metadata, writer.address);
	int interrupt = eventfd(0, 0);
	struct mapping mapping;

	ASSERT_EQ(0, map(edu.fd, buffer, 0, &mapping));
	close(buffer);
	ASSERT_EQ(0, set_irqs(edu.fd, 0, &interrupt, 1));
	ASSERT_EQ(0, no_sigbus(edu.fd, 0));
	*transfer = (struct transfer){ edu, status_of(_metadata, edu.fd), memory,
				       mapping.segment.bus_address };
	transfer->seed = load_edu(_metadata, edu, memory, transfer->bus);
	memset(memory, 0, TRANSFER);
	ASSERT_EQ(0, pthread_create(&transfer->repeater, NULL, repeat_until_stopped, transfer));
	ASSERT_NE(0U, wait_for_event(interrupt));
	ASSERT_TRUE(holds(memory, TRANSFER, transfer->seed));
	ASSERT_FALSE(has_hung_up(&edu.fd));
}

static void expect_stopped(ASSERTING, struct transfer *transfer, uint32_t reason)
{
	struct tensormem_device_info info;

	ASSERT_TRUE(eventually(has_hung_up, &transfer->edu.fd));
	EXPECT_EQ(reason, transfer->status->stopped);
	EXPECT_EQ(0, pthread_join(transfer->repeater, NULL));
	EXPECT_EQ(-ENODEV, device_info(transfer->edu.fd, &info));
}

/* While the kernel recovers a device, open() fails with EAGAIN. */
static bool has_recovered(const void *address)
{
	return !close(open_device(address));
}

static int reopen(ASSERTING, const char *address)
{
	int device = or_errno(open_device(address));

	if (device == -EAGAIN && eventually(has_recovered, address))
		device = or_errno(open_device(address));
	ASSERT_LE(0, device);
	return device;
}

/*
 * edu has no reset, so it runs out its transfer whatever has happened. After that it is told to
 * write to the old address once more, with bus mastering on: neither write may arrive.
 */
static void expect_no_stray_write(ASSERTING, void *memory, uint64_t bus)
{
	struct mapping mapping;
	struct edu edu;
	int buffer;

	memset(memory, 0, TRANSFER);
	edu = set_up_edu(_metadata, reopen(_metadata, writer.address));
	ASSERT_EQ(0, edu_transfer(edu.bar, EDU_TO_MEMORY, bus, TRANSFER));
	EXPECT_TRUE(is_zero(memory, TRANSFER));

	EXPECT_EQ(0U, status_of(_metadata, edu.fd)->stopped);
	buffer = allocate(PAGE);
	ASSERT_EQ(0, map(edu.fd, buffer, 0, &mapping));
	expect_round_trip(_metadata, edu, shared_memory(_metadata, buffer, 0, PAGE),
			  mapping.segment.bus_address);
}

static void close_writer(struct transfer *transfer)
{
	munmap((void *)transfer->edu.bar, EDU_BAR_BYTES);
	munmap((void *)transfer->status, PAGE);
	close(transfer->edu.fd);
}

static void *peer_memory(ASSERTING, int device)
{
	return shared_memory(_metadata, device, TENSORMEM_BAR_UNCACHED(CMB_BAR), PAGE);
}

static int take_peer(ASSERTING)
{
	allow_any_peer(_metadata);
	return bind_and_open(_metadata, peer.address);
}

/* The three situations */

typedef int event(struct place place);

static void befall_writer_to_host(ASSERTING, long long pins, event *befall, uint32_t reason)
{
	void *memory = private_memory(_metadata, PAGE);
	struct transfer transfer;

	start_transfers(_metadata, &transfer, pin(memory, PAGE, 0), memory);
	ASSERT_EQ(0, or_errno(befall(writer)));
	expect_stopped(_metadata, &transfer, reason);
	/* None of this waits for the opener to close the device. */
	EXPECT_TRUE(module_becomes_empty());
	EXPECT_EQ(pins, kernel_pins());
	close_writer(&transfer);
	expect_no_stray_write(_metadata, memory, transfer.bus);
}

static void befall_writer_to_peer(ASSERTING, event *befall, uint32_t reason)
{
	int device = take_peer(_metadata);
	void *memory = peer_memory(_metadata, device);
	struct transfer transfer;

	start_transfers(_metadata, &transfer, export_bar(device, CMB_BAR, 0, PAGE, 0), memory);
	ASSERT_EQ(0, or_errno(befall(writer)));
	expect_stopped(_metadata, &transfer, reason);
	EXPECT_FALSE(has_hung_up(&device));
	close_writer(&transfer);
	expect_no_stray_write(_metadata, memory, transfer.bus);
}

/* A suspend befalls both devices, and may reach the writer first. */
static void befall_peer(ASSERTING, event *befall, uint32_t reason)
{
	int device = take_peer(_metadata);
	void *memory = peer_memory(_metadata, device);
	struct transfer transfer;

	start_transfers(_metadata, &transfer, export_bar(device, CMB_BAR, 0, PAGE, 0), memory);
	ASSERT_EQ(0, or_errno(befall(peer)));
	ASSERT_TRUE(eventually(has_hung_up, &transfer.edu.fd));
	expect_stopped(_metadata, &transfer,
		       befall == suspend && transfer.status->stopped == reason ?
			       reason :
			       TENSORMEM_STOP_REVOKED);
	EXPECT_FALSE(is_bus_master(writer.address));
	EXPECT_EQ(reason, status_of(_metadata, device)->stopped);
	EXPECT_TRUE(raises_sigbus(memory));

	unmap_regions();
	close(transfer.edu.fd);
	close(device);
	memory = peer_memory(_metadata, reopen(_metadata, peer.address));
	expect_no_stray_write(_metadata, memory, transfer.bus);
}

#define DURING_A_TRANSFER(name, befall, reason)                               \
	TEST_F(tensormem, name##_stops_a_write_to_host_memory)                \
	{                                                                     \
		befall_writer_to_host(_metadata, self->pins, befall, reason); \
	}                                                                     \
	TEST_F(tensormem, name##_stops_a_write_to_a_peer)                     \
	{                                                                     \
		befall_writer_to_peer(_metadata, befall, reason);             \
	}                                                                     \
	TEST_F(tensormem, name##_of_the_peer_stops_the_writer)                \
	{                                                                     \
		befall_peer(_metadata, befall, reason);                       \
	}

DURING_A_TRANSFER(a_fatal_error, fatal_error, TENSORMEM_STOP_ERROR)
DURING_A_TRANSFER(a_nonfatal_error, nonfatal_error, TENSORMEM_STOP_ERROR)
DURING_A_TRANSFER(a_foreign_reset, foreign_reset, TENSORMEM_STOP_RESET)
DURING_A_TRANSFER(an_unplug, unplug, TENSORMEM_STOP_REMOVED)
DURING_A_TRANSFER(a_shutdown, shut_down, TENSORMEM_STOP_SHUTDOWN)

TEST_F(tensormem, a_suspend_stops_a_write_to_host_memory)
{
	befall_writer_to_host(_metadata, self->pins, suspend, TENSORMEM_STOP_SUSPEND);
}

TEST_F(tensormem, a_suspend_stops_a_write_to_a_peer)
{
	befall_peer(_metadata, suspend, TENSORMEM_STOP_SUSPEND);
}

/* Kills. test_survival.c has that of a writer to host memory. */

static int write_to_peer_and_die(ASSERTING, int buffer, void *memory, uint64_t *bus)
{
	struct transfer transfer;

	start_transfers(_metadata, &transfer, buffer, memory);
	*bus = transfer.bus;
	return HAS_PASSED ? raise(SIGKILL) : 1;
}

TEST_F(tensormem, a_kill_stops_a_write_to_a_peer)
{
	int device = take_peer(_metadata), buffer = export_bar(device, CMB_BAR, 0, PAGE, 0);
	uint64_t *bus = memfd_memory(_metadata, PAGE, 0);
	void *memory = peer_memory(_metadata, device);

	ASSERT_EQ(-SIGKILL, IN_CHILD(write_to_peer_and_die(_metadata, buffer, memory, bus)));
	EXPECT_FALSE(is_bus_master(writer.address));
	expect_no_stray_write(_metadata, memory, *bus);
}

TEST_F(tensormem, a_kill_of_the_peers_opener_stops_the_writer)
{
	int device = take_peer(_metadata), buffer = export_bar(device, CMB_BAR, 0, PAGE, 0);
	void *memory = peer_memory(_metadata, device);
	pid_t opener = START_CHILD(pause());
	struct transfer transfer;

	start_transfers(_metadata, &transfer, buffer, memory);
	munmap(memory, PAGE);
	close(device);
	EXPECT_FALSE(has_hung_up(&transfer.edu.fd));
	kill(opener, SIGKILL);
	EXPECT_EQ(-SIGKILL, wait_for(opener));
	expect_stopped(_metadata, &transfer, TENSORMEM_STOP_REVOKED);

	unmap_regions();
	close(transfer.edu.fd);
	memory = peer_memory(_metadata, reopen(_metadata, peer.address));
	expect_no_stray_write(_metadata, memory, transfer.bus);
}

/* What the opener sees */

TEST_F(tensormem, a_bar_raises_sigbus_after_a_stop_unless_the_opener_asked_otherwise)
{
	int device = bind_and_open(_metadata, peer.address);
	volatile uint32_t *registers = shared_memory(_metadata, device, 0, 2 * PAGE);
	void *memory = peer_memory(_metadata, device);

	EXPECT_EQ(-EINVAL, no_sigbus(device, 1));
	EXPECT_EQ(-EINVAL, no_sigbus(device, TENSORMEM_BAR_COUNT));
	ASSERT_EQ(0, no_sigbus(device, 0));
	EXPECT_NE(UINT32_MAX, registers[0]);
	ASSERT_EQ(0, foreign_reset(peer));
	EXPECT_EQ(UINT32_MAX, registers[0]);
	registers[PAGE / sizeof(*registers)] = 1;
	EXPECT_TRUE(raises_sigbus(memory));
	EXPECT_EQ(-EBUSY, or_errno(open_device(peer.address)));

	unmap_regions();
	close(device);
	registers = shared_memory(_metadata, reopen(_metadata, peer.address), 0, PAGE);
	ASSERT_EQ(0, foreign_reset(peer));
	EXPECT_TRUE(raises_sigbus(registers));
}

TEST_F(tensormem, the_status_page_cannot_be_written)
{
	int device = bind_and_open(_metadata, EDU);

	EXPECT_EQ(-EACCES, try_mmap(PAGE, READ_WRITE, MAP_SHARED, device, TENSORMEM_STATUS_OFFSET));
	EXPECT_EQ(-EINVAL, try_mmap(PAGE, PROT_READ, MAP_PRIVATE, device, TENSORMEM_STATUS_OFFSET));
	EXPECT_EQ(-EINVAL,
		  try_mmap(2 * PAGE, PROT_READ, MAP_SHARED, device, TENSORMEM_STATUS_OFFSET));
	EXPECT_EQ(-EACCES,
		  or_errno(mprotect((void *)status_of(_metadata, device), PAGE, READ_WRITE)));
}

/* tools/vm.sh fails the run if the kernel complains that the bridge was not locked. */
TEST_F(tensormem, the_openers_own_reset_through_the_bridge_does_not_stop_the_device)
{
	int device;

	ASSERT_EQ(0, write_text("bus", PCI_DEVICE "/reset_method", peer.address));
	device = bind_and_open(_metadata, peer.address);
	EXPECT_EQ(0, reset(device));
	EXPECT_FALSE(has_hung_up(&device));
	EXPECT_TRUE(is_bus_master(peer.address));
	EXPECT_EQ(0, unbind_device(peer.address));
	EXPECT_EQ(0, write_text("default", PCI_DEVICE "/reset_method", peer.address));
}

TEST_HARNESS_MAIN
