// SPDX-License-Identifier: MIT
/* Each allocation that the kernel makes for a call fails in turn, and nothing is left behind. */
#include "fixture.h"

#define FAIL_NTH "/proc/thread-self/fail-nth"

/* By default the kernel spares allocations that can sleep, and logs a stack for each failure. */
static const struct {
	const char *name, *usual;
} settings[] = {
	{ "failslab/ignore-gfp-wait", "1" },	    { "failslab/verbose", "2" },
	{ "fail_page_alloc/ignore-gfp-wait", "1" }, { "fail_page_alloc/ignore-gfp-highmem", "1" },
	{ "fail_page_alloc/min-order", "1" },	    { "fail_page_alloc/verbose", "2" },
};

FIXTURE(faults)
{
	FIXTURE_DATA(tensormem) common;
};

FIXTURE_SETUP(faults)
{
	tensormem_setup(_metadata, &self->common, NULL);
	if (access(FAIL_NTH, F_OK))
		return;
	for (size_t i = 0; i < ARRAY_SIZE(settings); i++) {
		ASSERT_EQ(0, write_text("0", "/sys/kernel/debug/%s", settings[i].name));
	}
}

FIXTURE_TEARDOWN(faults)
{
	for (size_t i = 0; i < ARRAY_SIZE(settings); i++)
		write_text(settings[i].usual, "/sys/kernel/debug/%s", settings[i].name);
	tensormem_teardown(_metadata, &self->common, NULL);
}

#define NEEDS_FAULT_INJECTION()     \
	if (access(FAIL_NTH, F_OK)) \
	SKIP(return, "this kernel has no fault injection")

/* `attempt` returns minus an errno, or a result for `undo`. It may fail with `also`, or ENOMEM. */
struct subject {
	int (*attempt)(const struct subject *subject);
	void (*undo)(const struct subject *subject, int result);
	int also;
	bool until_first_success;
	int device, fd;
	void *memory;
	uint32_t flags;
};

static void fail_each_allocation(ASSERTING, struct subject subject)
{
	int countdown = open(FAIL_NTH, O_RDWR), failures = 0;
	long long locked = locked_bytes();
	bool injected = true;

	for (int nth = 1; injected; nth++) {
		char number[16];
		int result;

		snprintf(number, sizeof(number), "%d", nth);
		ASSERT_LT(0, write(countdown, number, strlen(number)));
		result = subject.attempt(&subject);
		ASSERT_LT(0, pread(countdown, number, sizeof(number), 0));
		ASSERT_EQ(1, write(countdown, "0", 1));

		injected = number[0] == '0';
		if (result >= 0) {
			subject.undo(&subject, result);
			injected &= !subject.until_first_success;
		} else {
			failures++;
			ASSERT_TRUE(injected && (result == -ENOMEM || result == -subject.also))
			{
				TH_LOG("allocation %d: %s", nth, strerror(-result));
			}
		}
		ASSERT_EQ(locked, locked_bytes())
		{
			TH_LOG("allocation %d", nth);
		}
	}
	EXPECT_LT(0, failures);
}

static void close_result(const struct subject *subject, int result)
{
	close(result);
}

/* Dropping the pages first makes the pin fault them in. */
static int attempt_pin(const struct subject *subject)
{
	madvise(subject->memory, 4 * PAGE, MADV_DONTNEED);
	return pin(subject->memory, 4 * PAGE, subject->flags);
}

TEST_F(faults, pin)
{
	NEEDS_FAULT_INJECTION();
	fail_each_allocation(_metadata,
			     (struct subject){ attempt_pin, close_result,
					       .memory = private_memory(_metadata, 4 * PAGE) });
}

static int attempt_allocate(const struct subject *subject)
{
	return allocate_on(1, HUGE_PAGE + 3 * PAGE, subject->flags);
}

TEST_F(faults, allocate)
{
	NEEDS_FAULT_INJECTION();
	for (uint32_t flags = 0; flags <= TENSORMEM_ALLOCATE_CONTIGUOUS; flags++)
		fail_each_allocation(_metadata, (struct subject){ attempt_allocate, close_result,
								  .flags = flags });
}

static int attempt_map(const struct subject *subject)
{
	struct mapping mapping;

	return map(subject->device, subject->fd, 0, &mapping) ?: (int)mapping.id;
}

static void undo_map(const struct subject *subject, int id)
{
	unmap(subject->device, id);
}

static int attempt_export(const struct subject *subject)
{
	return export_bar(subject->device, IVSHMEM_BAR, 0, PAGE, 0);
}

TEST_F(faults, export_and_map_a_bar)
{
	struct subject export = { attempt_export, close_result }, peer = { attempt_map, undo_map };

	NEEDS_FAULT_INJECTION();
	allow_any_peer(_metadata);
	export.device = bind_and_open(_metadata, IVSHMEM);
	fail_each_allocation(_metadata, export);
	peer.device = bind_and_open(_metadata, EDU);
	peer.fd = attempt_export(&export);
	fail_each_allocation(_metadata, peer);
}

TEST_F(faults, map)
{
	int device, buffer;

	NEEDS_FAULT_INJECTION();
	device = bind_and_open(_metadata, EDU);
	buffer = allocate(16 * PAGE);
	fail_each_allocation(_metadata, (struct subject){ attempt_map, undo_map, .device = device,
							  .fd = buffer });
	close(buffer);
	EXPECT_EQ(0, module_buffers());
}

static int attempt_mmap(const struct subject *subject)
{
	uint64_t offset = TENSORMEM_BAR_COMBINED(IVSHMEM_BAR);

	return map_region(PAGE, READ_WRITE, MAP_SHARED, subject->device, offset) ? 0 : -errno;
}

static void undo_mmap(const struct subject *subject, int result)
{
	unmap_regions();
}

TEST_F(faults, mmap_of_a_bar)
{
	int device;

	NEEDS_FAULT_INJECTION();
	device = bind_and_open(_metadata, IVSHMEM);
	fail_each_allocation(_metadata,
			     (struct subject){ attempt_mmap, undo_mmap, .device = device });
	/* This would be EBUSY if a failed mapping still counted. */
	EXPECT_EQ(0, try_mmap(PAGE, READ_WRITE, MAP_SHARED, device,
			      TENSORMEM_BAR_UNCACHED(IVSHMEM_BAR)));
}

static int attempt_set_irqs(const struct subject *subject)
{
	const int eventfds[] = { subject->fd, subject->fd };

	return set_irqs(subject->device, subject->flags, eventfds,
			subject->flags == TENSORMEM_IRQS_MSI ? 1 : 2);
}

static void undo_set_irqs(const struct subject *subject, int result)
{
	set_irqs(subject->device, 0, NULL, 0);
}

/* Later the kernel does without an entry in /proc/irq, and then warns that it is missing. */
TEST_F(faults, set_irqs)
{
	struct subject subject = { attempt_set_irqs, undo_set_irqs, ENOSPC,
				   .until_first_success = true, .fd = eventfd(0, 0) };
	struct edu edu;

	NEEDS_FAULT_INJECTION();
	subject.device = bind_and_open(_metadata, NVME);
	subject.flags = TENSORMEM_IRQS_MSIX;
	fail_each_allocation(_metadata, subject);

	edu = take_edu(_metadata, EDU);
	subject.device = edu.fd;
	subject.flags = TENSORMEM_IRQS_MSI;
	fail_each_allocation(_metadata, subject);
	ASSERT_EQ(0, attempt_set_irqs(&subject));
	edu_raise_interrupt(edu.bar);
	EXPECT_EQ(1U, wait_for_event(subject.fd));
}

static int attempt_open(const struct subject *subject)
{
	return or_errno(open_device(EDU));
}

TEST_F(faults, open)
{
	NEEDS_FAULT_INJECTION();
	ASSERT_EQ(0, bind_device(EDU, DOMAIN_STRICT));
	fail_each_allocation(_metadata, (struct subject){ attempt_open, close_result });
}

static int attempt_bind(const struct subject *subject)
{
	return or_errno(pwrite(subject->fd, IVSHMEM, strlen(IVSHMEM), 0));
}

static void undo_bind(const struct subject *subject, int result)
{
	write_text(IVSHMEM, PCI_DEVICE "/driver/unbind", IVSHMEM);
}

/* This device has no legacy interrupt, whose routing takes ACPI thousands of allocations. */
TEST_F(faults, bind)
{
	/* The kernel has one error for all failures to claim a BAR. */
	struct subject subject = { attempt_bind, undo_bind, EBUSY };

	NEEDS_FAULT_INJECTION();
	ASSERT_EQ(0, bind_device(IVSHMEM, DOMAIN_STRICT));
	undo_bind(&subject, 0);
	subject.fd = open("/sys/bus/pci/drivers/tensormem/bind", O_WRONLY);
	fail_each_allocation(_metadata, subject);
	EXPECT_EQ(0, read_number("", PCI_DEVICE "/enable", IVSHMEM));
	bind_and_open(_metadata, IVSHMEM);
}

TEST_HARNESS_MAIN
