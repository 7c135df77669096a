// SPDX-License-Identifier: MIT
/* A process, a device or the module goes away at a bad moment. */
#include "fixture.h"

#include <glob.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/syscall.h>

#define ROUNDS 100
#define RACERS 4

static int die(void)
{
	return raise(SIGKILL);
}

static int become_another_program(void)
{
	return execlp("true", "true", NULL);
}

static int start_dma_and_go(ASSERTING, void *memory, int (*go)(void))
{
	struct edu edu = set_up_edu(_metadata, open_device(EDU));
	int interrupt = eventfd(0, 0);
	struct mapping mapping;

	ASSERT_EQ(0, map(edu.fd, pin(memory, PAGE, 0), 0, &mapping));
	ASSERT_EQ(0, set_irqs(edu.fd, 0, &interrupt, 1));
	expect_round_trip(_metadata, edu, memory, mapping.segment.bus_address);
	edu_start(edu.bar, EDU_TO_MEMORY, mapping.segment.bus_address, TRANSFER, true);
	return HAS_PASSED ? go() : 1;
}

static void expect_no_dma_after(ASSERTING, long long pins, int (*go)(void), int status)
{
	void *memory = memfd_memory(_metadata, PAGE, 0);

	ASSERT_EQ(0, bind_device(EDU, DOMAIN_STRICT));
	ASSERT_EQ(status, IN_CHILD(start_dma_and_go(_metadata, memory, go)));
	EXPECT_EQ(0, module_buffers());
	EXPECT_EQ(pins, kernel_pins());

	/* The page is still ours to watch while the transfer runs out. */
	memset(memory, 0, PAGE);
	set_up_edu(_metadata, open_device(EDU));
	EXPECT_TRUE(is_zero(memory, PAGE));
}

TEST_F(tensormem, a_kill_during_dma_stops_the_device_before_the_pages_go)
{
	expect_no_dma_after(_metadata, self->pins, die, -SIGKILL);
}

TEST_F(tensormem, an_exec_during_dma_stops_the_device_before_the_pages_go)
{
	expect_no_dma_after(_metadata, self->pins, become_another_program, 0);
}

/* Returns a device with everything in use, whose buffers are held by its mappings alone. */
static struct edu take_busy_edu(ASSERTING, const char *address)
{
	struct edu edu = take_edu(_metadata, address);
	int buffers[] = { pin(private_memory(_metadata, 4 * PAGE), 4 * PAGE, 0), allocate(PAGE) };
	int interrupt = eventfd(0, 0);
	struct mapping mapping;

	for (size_t i = 0; i < ARRAY_SIZE(buffers); i++) {
		ASSERT_EQ(0, map(edu.fd, buffers[i], 0, &mapping));
		close(buffers[i]);
	}
	ASSERT_EQ(2, module_buffers());
	ASSERT_EQ(0, set_irqs(edu.fd, 0, &interrupt, 1));
	ASSERT_FALSE(raises_sigbus(edu.bar));
	edu_start(edu.bar, EDU_TO_MEMORY, mapping.segment.bus_address, TRANSFER, true);
	return edu;
}

/* The descriptor and the BAR's mapping are still there. */
static void expect_gone(ASSERTING, struct edu edu, const char *address, long long pins)
{
	struct tensormem_device_info info;
	struct mapping mapping;

	EXPECT_TRUE(module_becomes_empty());
	EXPECT_EQ(pins, kernel_pins());
	EXPECT_TRUE(raises_sigbus(edu.bar));
	EXPECT_EQ(-ENOENT, or_errno(open_device(address)));
	EXPECT_EQ(-ENODEV, device_info(edu.fd, &info));
	EXPECT_EQ(-ENODEV, set_dma_mask(edu.fd, 32));
	EXPECT_EQ(-ENODEV, map(edu.fd, allocate(PAGE), 0, &mapping));
	EXPECT_EQ(-ENODEV, unmap(edu.fd, 1));
	EXPECT_EQ(-ENODEV, sync_mapping(edu.fd, 1, TENSORMEM_SYNC_FOR_CPU));
	EXPECT_EQ(-ENODEV, set_irqs(edu.fd, 0, NULL, 0));
	EXPECT_EQ(-ENODEV, reset(edu.fd));
	EXPECT_EQ(-ENODEV, try_mmap(PAGE, READ_WRITE, MAP_SHARED, edu.fd, 0));
}

TEST_F(tensormem, unbinding_takes_everything_back_from_the_opener)
{
	struct edu edu = take_busy_edu(_metadata, EDU), next;

	ASSERT_EQ(0, unbind_device(EDU));
	expect_gone(_metadata, edu, EDU, self->pins);

	next = take_edu(_metadata, EDU);
	EXPECT_EQ((uint32_t)EDU_IDENTIFICATION, *next.bar);
	EXPECT_TRUE(raises_sigbus(edu.bar));
}

TEST_F(tensormem, removal_takes_everything_back_from_the_opener)
{
	struct edu edu = take_busy_edu(_metadata, EDU);

	ASSERT_EQ(0, write_text("1", PCI_DEVICE "/remove", EDU));
	expect_gone(_metadata, edu, EDU, self->pins);

	ASSERT_EQ(0, write_text("1", "/sys/bus/pci/rescan"));
	EXPECT_EQ((uint32_t)EDU_IDENTIFICATION, *take_edu(_metadata, EDU).bar);
}

TEST_F(tensormem, powering_the_slot_off_takes_everything_back_from_the_opener)
{
	struct edu edu;
	glob_t slots;

	if (!access("/proc/lockdep", F_OK))
		SKIP(return, "lockdep objects to any power-off in pciehp, whatever the driver");
	if (read_number("", PCI_DEVICE "/vendor", EDU_IN_SLOT) < 0)
		SKIP(return, "the slot's device was ejected earlier in this boot");
	ASSERT_EQ(0, glob("/sys/bus/pci/slots/*/power", 0, NULL, &slots));
	ASSERT_EQ(1U, slots.gl_pathc);
	edu = take_busy_edu(_metadata, EDU_IN_SLOT);
	ASSERT_EQ(0, or_errno(write_text("0", "%s", slots.gl_pathv[0])));
	expect_gone(_metadata, edu, EDU_IN_SLOT, self->pins);
	globfree(&slots);
}

static int read_until_sigbus(const volatile void *bar, int started)
{
	eventfd_write(started, 1);
	while (!raises_sigbus(bar))
		;
	return 0;
}

TEST_F(tensormem, unbinding_revokes_a_write_combined_bar_in_a_child_too)
{
	int device = bind_and_open(_metadata, IVSHMEM), started = eventfd(0, 0);
	void *bar = shared_memory(_metadata, device, TENSORMEM_BAR_COMBINED(IVSHMEM_BAR), PAGE);
	pid_t child;

	ASSERT_FALSE(raises_sigbus(bar));
	child = START_CHILD(read_until_sigbus(bar, started));
	ASSERT_EQ(1U, wait_for_event(started));
	ASSERT_EQ(0, unbind_device(IVSHMEM));
	EXPECT_EQ(0, wait_for(child));
	EXPECT_TRUE(raises_sigbus(bar));
}

/* A race lies in shared memory, so that its racers can be threads or processes. */
struct race {
	int device;
	void *memory;
	int newest_buffer;
	atomic_int mapped, unmapped, unexpected;
};

static void note(struct race *race, int result, int harmless, atomic_int *successes)
{
	if (!result && successes)
		++*successes;
	else if (result < 0 && result != -harmless && result != -ENODEV)
		race->unexpected = result;
}

/* Racers map and close each other's buffers, and unmap each other's mappings. */
static void *run_race(void *context)
{
	struct race *race = context;
	struct mapping mapping;

	for (int round = 0; round < ROUNDS; round++) {
		int buffer = round % 2 ? allocate(2 * PAGE) : pin(race->memory, 2 * PAGE, 0);
		uint32_t id = 1 + round % RACERS;

		note(race, buffer, 0, NULL);
		dup2(buffer, race->newest_buffer);
		close(buffer);
		note(race, map(race->device, race->newest_buffer, 0, &mapping), 0, &race->mapped);
		note(race, sync_mapping(race->device, id, TENSORMEM_SYNC_FOR_CPU), ENOENT, NULL);
		note(race, unmap(race->device, id), ENOENT, &race->unmapped);
	}
	return NULL;
}

static struct race *new_race(ASSERTING)
{
	struct race *race = memfd_memory(_metadata, PAGE, 0);

	race->device = bind_and_open(_metadata, EDU);
	race->memory = private_memory(_metadata, 2 * PAGE);
	race->newest_buffer = allocate(PAGE);
	return race;
}

static bool is_under_way(const void *race)
{
	return ((const struct race *)race)->mapped >= RACERS;
}

/* Half of the racers are processes. They are forked first, while there is one thread. */
static void hold_race(ASSERTING, struct race *race, bool unbind_meanwhile)
{
	pthread_t threads[RACERS / 2];
	pid_t children[RACERS / 2];

	for (int i = 0; i < RACERS / 2; i++)
		children[i] = START_CHILD(run_race(race) != NULL);
	for (int i = 0; i < RACERS / 2; i++) {
		ASSERT_EQ(0, pthread_create(&threads[i], NULL, run_race, race));
	}
	if (unbind_meanwhile) {
		EXPECT_TRUE(eventually(is_under_way, race));
		EXPECT_EQ(0, unbind_device(EDU));
	}
	for (int i = 0; i < RACERS / 2; i++) {
		EXPECT_EQ(0, pthread_join(threads[i], NULL));
		EXPECT_EQ(0, wait_for(children[i]));
	}
	EXPECT_EQ(0, (int)race->unexpected);
}

TEST_F(tensormem, concurrent_map_unmap_and_close_lose_no_mapping)
{
	struct race *race = new_race(_metadata);

	hold_race(_metadata, race, false);
	EXPECT_EQ(RACERS * ROUNDS, (int)race->mapped);
	for (uint32_t id = 1; id <= RACERS * ROUNDS; id++)
		race->unmapped += !unmap(race->device, id);
	EXPECT_EQ(RACERS * ROUNDS, (int)race->unmapped);
	close(race->newest_buffer);
	EXPECT_TRUE(module_becomes_empty());
}

TEST_F(tensormem, unbinding_amid_concurrent_calls_leaves_nothing)
{
	struct race *race = new_race(_metadata);

	hold_race(_metadata, race, true);
	close(race->newest_buffer);
	EXPECT_TRUE(module_becomes_empty());
}

static int unload(void)
{
	return or_errno(syscall(SYS_delete_module, "tensormem", O_NONBLOCK));
}

TEST_F(tensormem, the_module_unloads_once_nothing_uses_it_and_loads_again)
{
	int module = open(getenv("TENSORMEM_KO") ?: "", O_RDONLY), buffer = allocate(PAGE);
	int first_control = control, device;
	struct mapping mapping;
	struct edu edu;

	ASSERT_LE(0, module);
	close(control);
	EXPECT_EQ(-EWOULDBLOCK, unload());
	close(buffer);

	device = bind_and_open(_metadata, EDU);
	EXPECT_EQ(-EWOULDBLOCK, unload());
	close(device);

	/* The device is still bound. After the reload, its driver_override binds it again. */
	ASSERT_EQ(0, unload());
	EXPECT_EQ(-ENOENT, or_errno(open(CONTROL_NODE, O_RDWR)));
	EXPECT_EQ(-ENOENT, or_errno(open_device(EDU)));
	ASSERT_EQ(0, or_errno(syscall(SYS_finit_module, module, "", 0)));
	control = open(CONTROL_NODE, O_RDWR);
	ASSERT_EQ(first_control, control);

	edu = set_up_edu(_metadata, open_device(EDU));
	buffer = allocate(PAGE);
	ASSERT_EQ(0, map(edu.fd, buffer, 0, &mapping));
	expect_round_trip(_metadata, edu, shared_memory(_metadata, buffer, 0, PAGE),
			  mapping.segment.bus_address);
}

TEST_HARNESS_MAIN
