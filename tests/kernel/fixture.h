/* SPDX-License-Identifier: MIT */
/*
 * The fixture of the module's selftests. Each test is a process of its own, and may leave its
 * descriptors, mappings and devices behind: the fixture gives them up, and then checks that the
 * kernel holds nothing more.
 */
#ifndef LT_TESTS_KERNEL_FIXTURE_H
#define LT_TESTS_KERNEL_FIXTURE_H

#include <kselftest_harness.h>

#include <fcntl.h>
#include <grp.h>
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "calls.h"
#include "support.h"

/* An emulated kernel with KASAN and lockdep is slow, and the more so on a busy host. */
#undef TEST_TIMEOUT_DEFAULT
#define TEST_TIMEOUT_DEFAULT 300

#define READ_WRITE (PROT_READ | PROT_WRITE)

/* Neither id needs an entry in /etc. */
#define USER 4242
#define GROUP 4243

/* The first parameter of a function that asserts; the caller passes `_metadata`. */
#define ASSERTING struct __test_metadata *_metadata

/* Memory */

static struct {
	void *address;
	size_t length;
} regions[64];
static size_t region_count;

/* Calls mmap(), and returns NULL on failure. The mapping lasts until unmap_regions(). */
static inline void *map_region(size_t length, int protection, int flags, int fd, uint64_t offset)
{
	void *address;

	if (region_count == ARRAY_SIZE(regions))
		abort();
	address = mmap(NULL, length, protection, flags, fd, offset);
	if (address == MAP_FAILED)
		return NULL;
	regions[region_count].address = address;
	regions[region_count++].length = length;
	return address;
}

static inline void unmap_regions(void)
{
	while (region_count) {
		region_count--;
		munmap(regions[region_count].address, regions[region_count].length);
	}
}

/* Tries an mmap(), and returns 0 or minus its errno. Nothing stays mapped. */
static inline int try_mmap(size_t length, int protection, int flags, int fd, uint64_t offset)
{
	void *address = mmap(NULL, length, protection, flags, fd, offset);

	return address == MAP_FAILED ? -errno : munmap(address, length);
}

static inline void *shared_memory(ASSERTING, int fd, uint64_t offset, size_t length)
{
	void *address = map_region(length, READ_WRITE, MAP_SHARED, fd, offset);

	ASSERT_NE(NULL, address)
	{
		TH_LOG("mmap: %m");
	}
	return address;
}

static inline void *private_memory(ASSERTING, size_t length)
{
	void *address = map_region(length, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	ASSERT_NE(NULL, address)
	{
		TH_LOG("mmap: %m");
	}
	/* A transparent huge page would be charged whole. */
	madvise(address, length, MADV_NOHUGEPAGE);
	return address;
}

static inline void *memfd_memory(ASSERTING, size_t length, unsigned int flags)
{
	int fd = memfd_create("test", MFD_CLOEXEC | flags);
	void *address;

	ASSERT_EQ(0, or_errno(ftruncate(fd, length)));
	address = shared_memory(_metadata, fd, 0, length);
	close(fd);
	return address;
}

/* No word of a pattern is zero, or like another of the same or a different seed. */
static inline uint64_t pattern_word(size_t index, uint32_t seed)
{
	return (uint64_t)seed << 32 | (index + 1);
}

static inline void fill(void *memory, size_t length, uint32_t seed)
{
	for (size_t i = 0; i < length / sizeof(uint64_t); i++)
		((uint64_t *)memory)[i] = pattern_word(i, seed);
}

static inline bool holds(const void *memory, size_t length, uint32_t seed)
{
	for (size_t i = 0; i < length / sizeof(uint64_t); i++)
		if (((const uint64_t *)memory)[i] != pattern_word(i, seed))
			return false;
	return true;
}

static inline bool is_zero(const void *memory, size_t length)
{
	return !*(const char *)memory && !memcmp(memory, (const char *)memory + 1, length - 1);
}

/* Reads a byte so that its page gets mapped, and returns its physical address. */
static inline uint64_t touched_address(const void *byte)
{
	(void)*(const volatile char *)byte;
	return physical_address(byte);
}

static sigjmp_buf after_bus_error;

static inline void escape_bus_error(int number)
{
	siglongjmp(after_bus_error, 1);
}

static inline bool raises_sigbus(const volatile void *address)
{
	struct sigaction escape = { .sa_handler = escape_bus_error, .sa_flags = SA_RESETHAND };

	if (sigsetjmp(after_bus_error, true))
		return true;
	sigaction(SIGBUS, &escape, NULL);
	(void)*(const volatile uint32_t *)address;
	signal(SIGBUS, SIG_DFL);
	return false;
}

/* Processes and users */

/* Returns the child's exit status, or minus the signal that ended it. */
static inline int wait_for(pid_t child)
{
	int status;

	if (child < 0 || waitpid(child, &status, 0) != child)
		abort();
	return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

/* Evaluates `status` in a child process, which exits with it. */
#define START_CHILD(status) (fork() ?: (_exit(status), 0))
#define IN_CHILD(status) wait_for(START_CHILD(status))

/* The harnesses of Linux 6.12 and 6.1 keep a test's result in different fields. */
#ifdef FIXTURE_TEARDOWN_PARENT
#define HAS_PASSED __test_passed(_metadata)
#else
#define HAS_PASSED (_metadata->passed)
#endif

/*
 * Changes the real and effective ids, which drops the capabilities. The saved ids stay root's, for
 * become_root().
 */
static inline void become_user(ASSERTING, gid_t group, rlim_t memlock)
{
	struct rlimit limit;

	ASSERT_EQ(0, getrlimit(RLIMIT_MEMLOCK, &limit));
	limit.rlim_cur = memlock;
	if (limit.rlim_max < memlock)
		limit.rlim_max = memlock;
	ASSERT_EQ(0, setrlimit(RLIMIT_MEMLOCK, &limit));
	ASSERT_EQ(0, setgroups(1, &group));
	ASSERT_EQ(0, setresgid(USER, USER, 0));
	ASSERT_EQ(0, setresuid(USER, USER, 0));
	/* Without this, the process's own files in /proc would stay root's. */
	ASSERT_EQ(0, prctl(PR_SET_DUMPABLE, 1));
}

static inline void become_root(ASSERTING)
{
	ASSERT_EQ(0, setresuid(0, 0, 0));
	ASSERT_EQ(0, setresgid(0, 0, 0));
}

/* Devices */

static inline int bind_and_open(ASSERTING, const char *address)
{
	int device;

	ASSERT_EQ(0, or_errno(bind_device(address, DOMAIN_STRICT)));
	device = or_errno(open_device(address));
	ASSERT_LE(0, device);
	return device;
}

static inline void expect_refusal(ASSERTING, const char *address, const char *domain,
				  const char *reason)
{
	ASSERT_EQ(0, or_errno(bind_device(address, domain)));
	EXPECT_STREQ(reason, read_text(ISOLATION, address));
	EXPECT_EQ(-EPERM, or_errno(open_device(address)));
}

struct edu {
	int fd;
	volatile uint32_t *bar;
};

/* Makes an edu device that has just been opened ready for transfers. */
static inline struct edu set_up_edu(ASSERTING, int fd)
{
	struct edu edu = { .fd = fd };

	ASSERT_EQ(0, set_dma_mask(fd, EDU_DMA_BITS));
	edu.bar = shared_memory(_metadata, fd, TENSORMEM_BAR_UNCACHED(0), EDU_BAR_BYTES);
	ASSERT_EQ(0, edu_drain(edu.bar));
	return edu;
}

static inline struct edu take_edu(ASSERTING, const char *address)
{
	return set_up_edu(_metadata, bind_and_open(_metadata, address));
}

#define TRANSFER ((size_t)2048)

/* Has the device read a new pattern from `memory`, which it sees at `bus`. Returns the seed. */
static inline uint32_t load_edu(ASSERTING, struct edu edu, void *memory, uint64_t bus)
{
	/* The device still holds what the last test gave it. */
	uint32_t seed = getpid();

	fill(memory, TRANSFER, seed);
	ASSERT_EQ(0, edu_transfer(edu.bar, EDU_FROM_MEMORY, bus, TRANSFER));
	return seed;
}

/* Clears `memory`, has the device write to `bus`, and says whether the pattern came. */
static inline bool edu_writes(ASSERTING, struct edu edu, void *memory, uint64_t bus, uint32_t seed)
{
	memset(memory, 0, TRANSFER);
	ASSERT_EQ(0, edu_transfer(edu.bar, EDU_TO_MEMORY, bus, TRANSFER));
	if (is_zero(memory, TRANSFER))
		return false;
	ASSERT_TRUE(holds(memory, TRANSFER, seed));
	return true;
}

static inline void expect_round_trip(ASSERTING, struct edu edu, void *memory, uint64_t bus)
{
	EXPECT_TRUE(edu_writes(_metadata, edu, memory, bus, load_edu(_metadata, edu, memory, bus)));
}

static inline bool is_signalled(int eventfd)
{
	return poll(&(struct pollfd){ .fd = eventfd, .events = POLLIN }, 1, 0) == 1;
}

/* Returns the page in which the module says why it has stopped the device. */
static inline const volatile struct tensormem_status *status_of(ASSERTING, int device)
{
	void *page = map_region(PAGE, PROT_READ, MAP_SHARED, device, TENSORMEM_STATUS_OFFSET);

	ASSERT_NE(NULL, page);
	return page;
}

static inline bool has_hung_up(const void *device)
{
	struct pollfd request = { .fd = *(const int *)device };

	return poll(&request, 1, 0) == 1 && request.revents == POLLHUP;
}

/* QEMU's host bridge carries DMA between any two devices, but the kernel does not know that. */
static inline void allow_any_peer(ASSERTING)
{
	ASSERT_EQ(0, write_text("1", ALLOW_ANY_PEER));
}

/* The fixture */

static inline void unbind_all(ASSERTING)
{
	static const char *const addresses[] = { EDU, IVSHMEM, NVME, EDU_IN_SLOT, PEER_NVME };

	for (size_t i = 0; i < ARRAY_SIZE(addresses); i++) {
		if (!strcmp("tensormem", read_text(PCI_DEVICE "/driver_override", addresses[i]))) {
			EXPECT_EQ(0, or_errno(unbind_device(addresses[i])));
		}
	}
}

FIXTURE(tensormem)
{
	long long pins;
};

FIXTURE_SETUP(tensormem)
{
	closefrom(STDERR_FILENO + 1);
	control = or_errno(open(CONTROL_NODE, O_RDWR | O_CLOEXEC));
	ASSERT_LE(0, control);
	ASSERT_TRUE(module_becomes_empty());
	self->pins = kernel_pins();
}

FIXTURE_TEARDOWN(tensormem)
{
	unmap_regions();
	closefrom(control + 1);
	EXPECT_TRUE(module_becomes_empty());
	EXPECT_EQ(0, locked_bytes());
	EXPECT_EQ(0, setresuid(0, 0, 0));
	EXPECT_EQ(0, locked_bytes());
	EXPECT_EQ(self->pins, kernel_pins());

	/* Unbinding comes last, because it would release what closing had leaked. */
	unbind_all(_metadata);
	write_text("0", ALLOW_UNISOLATED);
	write_text("0", ALLOW_ANY_PEER);
	write_text("0", HUGE_PAGES);
}

#endif
