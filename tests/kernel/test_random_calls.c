// SPDX-License-Identifier: MIT
/*
 * Two threads make random calls, some of them damaged, on descriptors that they share. A call may
 * fail only as the header says; the fixture and the debug kernel's checkers judge the rest.
 * $TEST_SEED draws other calls.
 */
#include "fixture.h"

#include <linux/capability.h>
#include <linux/dma-buf.h>
#include <pthread.h>
#include <stdatomic.h>

#define THREADS 2
#define CALLS_PER_THREAD 5000
#define SLOTS 8
#define MEMLOCK (16 * MIB)

/*
 * The arena lies far from all else, so that a damaged pointer cannot make the kernel write to this
 * program.
 */
#define ARENA ((char *)(1ULL << 44))
#define PART_PAGES 64
#define PART (PART_PAGES * PAGE)
enum part { ANONYMOUS, SHARED, READ_ONLY, UNMAPPED, ARRAYS, PARTS };

static const char *const addresses[] = { EDU, IVSHMEM, NVME };
static atomic_int buffers[SLOTS], devices[ARRAY_SIZE(addresses)], last_mapping;
static int eventfds[SLOTS], drain;
static __thread unsigned short state[3];

static uint32_t below(uint32_t bound)
{
	return nrand48(state) % bound;
}

#define ANY_OF(array) ((array)[below(ARRAY_SIZE(array))])

static int keep(atomic_int *slot, int fd)
{
	if (fd >= 0)
		close(atomic_exchange(slot, fd));
	return fd;
}

/* One call in four has a word of its struct replaced, and some are sent to the wrong node. */
static int send_damaged(int fd, unsigned long request, const void *args, size_t size, void *answer)
{
	static const uint32_t edges[] = { 0,	    1,	       2,	 3,	 8,    16,
					  63,	    64,	       4095,	 4096,	 4097, 1U << 21,
					  1U << 22, INT32_MAX, 1U << 31, -4096U, -2U,  -1U };
	uint32_t words[PAGE / sizeof(uint32_t)] = { 0 };
	int result;

	memcpy(words, args, size);
	while (!below(4))
		words[below(size / sizeof(*words) + 1)] = ANY_OF(edges);
	if (!below(50))
		fd = below(2) ? control : ANY_OF(devices);
	result = call(fd, request, below(100) ? (void *)words : ARENA + UNMAPPED * PART);
	if (answer)
		memcpy(answer, words, size);
	return result;
}

#define SEND(fd, request, type, ...) \
	send_damaged(fd, request, ARGS(type, __VA_ARGS__), sizeof(struct type), NULL)

static int random_info(void)
{
	return SEND(control, TENSORMEM_INFO, tensormem_info);
}

static char *random_page(void)
{
	return ARENA + below(UNMAPPED * PART_PAGES) * PAGE;
}

static int random_pin(void)
{
	return keep(&ANY_OF(buffers),
		    SEND(control, TENSORMEM_PIN, tensormem_pin, .flags = below(2),
			 .address = (uintptr_t)random_page(), .length = (1 + below(16)) * PAGE));
}

static int random_allocate(void)
{
	return keep(&ANY_OF(buffers),
		    SEND(control, TENSORMEM_ALLOCATE, tensormem_allocate, .flags = below(2),
			 .length = (1 + below(16)) * PAGE, .node = (int)below(3) - 1));
}

static int random_query(void)
{
	return SEND(control, TENSORMEM_QUERY, tensormem_query, .fd = ANY_OF(buffers));
}

static int random_device_info(void)
{
	return SEND(ANY_OF(devices), TENSORMEM_DEVICE_INFO, tensormem_device_info);
}

static int random_mask(void)
{
	return SEND(ANY_OF(devices), TENSORMEM_SET_DMA_MASK, tensormem_dma_mask,
		    .bits = 24 + below(41));
}

static int random_map(void)
{
	struct tensormem_map *args = ARGS(tensormem_map, .flags = below(2), .fd = ANY_OF(buffers),
					  .segment_count = below(4),
					  .segments = (uintptr_t)ARENA + ARRAYS * PART + PAGE);
	int result = send_damaged(ANY_OF(devices), TENSORMEM_MAP, args, sizeof(*args), args);

	if (!result)
		last_mapping = (int)args->id;
	return result;
}

static int random_export(void)
{
	return keep(&ANY_OF(buffers),
		    SEND(ANY_OF(devices), TENSORMEM_EXPORT, tensormem_export, .flags = below(2),
			 .bar = 2 * below(2), .offset = below(4) * PAGE,
			 .length = (1 + below(4)) * PAGE));
}

static int random_revoke(void)
{
	return SEND(ANY_OF(devices), TENSORMEM_REVOKE, tensormem_revoke, .fd = ANY_OF(buffers));
}

static int random_unmap(void)
{
	return SEND(ANY_OF(devices), TENSORMEM_UNMAP, tensormem_mapping,
		    .id = last_mapping - below(3));
}

static int random_sync(void)
{
	return SEND(ANY_OF(devices), TENSORMEM_SYNC, tensormem_mapping, .flags = 1 + below(2),
		    .id = last_mapping - below(3));
}

static int random_irqs(void)
{
	return SEND(ANY_OF(devices), TENSORMEM_SET_IRQS, tensormem_irqs, .flags = below(4),
		    .eventfds = (uintptr_t)ARENA + ARRAYS * PART, .count = below(3));
}

static int random_reset(void)
{
	return SEND(ANY_OF(devices), TENSORMEM_RESET, tensormem_reset);
}

static int close_buffer(void)
{
	close(atomic_exchange(&ANY_OF(buffers), -1));
	return 0;
}

/* The kernel does the reading, so that a page that has been taken away is no signal. */
static int map_and_read(int fd, uint64_t offset)
{
	size_t length = (1 + below(4)) * PAGE;
	char *memory =
		mmap(NULL, length, below(2) ? PROT_READ : READ_WRITE, MAP_SHARED, fd, offset);
	int result;

	if (memory == MAP_FAILED)
		return -errno;
	if (!below(4))
		close_buffer();
	result = or_errno(pwrite(drain, memory + length - PAGE, sizeof(uint32_t), 0));
	munmap(memory, length);
	return result;
}

static int read_buffer(void)
{
	return map_and_read(ANY_OF(buffers), below(4) * PAGE);
}

static int read_bar(void)
{
	return map_and_read(devices[1], below(2) ? TENSORMEM_BAR_UNCACHED(IVSHMEM_BAR) :
						   TENSORMEM_BAR_COMBINED(IVSHMEM_BAR));
}

static int bracket_access(void)
{
	return call(ANY_OF(buffers), DMA_BUF_IOCTL_SYNC, &(struct dma_buf_sync){ below(8) });
}

static int drop_pages(void)
{
	return or_errno(madvise(random_page(), PAGE, below(2) ? MADV_DONTNEED : MADV_REMOVE));
}

static int reopen_device(void)
{
	size_t i = below(ARRAY_SIZE(devices));

	close(atomic_exchange(&devices[i], -1));
	return keep(&devices[i], or_errno(open_device(addresses[i])));
}

/* Rebinds a device while it is open. Calls on it then fail until it is opened again. */
static int rebind_device(void)
{
	static pthread_mutex_t sysfs = PTHREAD_MUTEX_INITIALIZER;
	const char *address = ANY_OF(addresses);
	int result;

	pthread_mutex_lock(&sysfs);
	result = or_errno(bind_device(address, DOMAIN_STRICT));
	pthread_mutex_unlock(&sysfs);
	return result;
}

#define KIND(function, weight, ...)          \
	{                                    \
#function, function, weight, \
		{                            \
			__VA_ARGS__          \
		}                            \
	}

static struct kind {
	const char *name;
	int (*make)(void);
	uint32_t weight;
	int errors[6]; /* beside common_errors */
	atomic_int successes, wrong_error;
} kinds[] = {
	KIND(random_info, 20),
	KIND(random_pin, 150, EDQUOT),
	KIND(random_allocate, 100, EDQUOT),
	KIND(random_query, 40),
	KIND(random_device_info, 20),
	KIND(random_mask, 40, EBUSY, EIO),
	KIND(random_map, 150, EACCES, EMSGSIZE, ESTALE),
	KIND(random_export, 15),
	KIND(random_revoke, 15, ENOENT),
	KIND(random_unmap, 150, ENOENT),
	KIND(random_sync, 60, ENOENT),
	KIND(random_irqs, 40, ENOSPC),
	KIND(random_reset, 5, EOPNOTSUPP),
	KIND(close_buffer, 40),
	KIND(read_buffer, 80, EACCES, EPERM),
	KIND(read_bar, 40, EBUSY, EACCES),
	KIND(bracket_access, 20),
	KIND(drop_pages, 35, EACCES),
	KIND(reopen_device, 9, EBUSY, ENOENT, ENXIO),
	KIND(rebind_device, 1),
};

/* The other thread may have closed a descriptor, and given its number to something else. */
static const int common_errors[] = { EFAULT, EINVAL, E2BIG, ENOMEM, ENOTTY, EBADF, ENODEV };

static bool is_among(int error, const int *errors, size_t count)
{
	while (count && errors[count - 1] != error)
		count--;
	return count;
}

static struct kind *random_kind(void)
{
	uint32_t total = 0;
	struct kind *kind = kinds;

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		total += kinds[i].weight;
	for (uint32_t rest = below(total); rest >= kind->weight; kind++)
		rest -= kind->weight;
	return kind;
}

static void *make_calls(void *seed)
{
	memcpy(state, seed, sizeof(state));
	for (int i = 0; i < CALLS_PER_THREAD; i++) {
		struct kind *kind = random_kind();
		int result = kind->make();

		if (result >= 0)
			kind->successes++;
		else if (!is_among(-result, common_errors, ARRAY_SIZE(common_errors)) &&
			 !is_among(-result, kind->errors, ARRAY_SIZE(kind->errors)))
			kind->wrong_error = -result;
	}
	return NULL;
}

static void lay_out_arena(ASSERTING)
{
	const int anonymous = MAP_FIXED_NOREPLACE | MAP_PRIVATE | MAP_ANONYMOUS;
	int memfd = memfd_create("arena", 0);

	ASSERT_EQ(0, ftruncate(memfd, PART));
	for (enum part part = ANONYMOUS; part < PARTS; part++) {
		char *start = ARENA + part * PART;

		if (part == UNMAPPED)
			continue;
		ASSERT_EQ(start, mmap(start, PART, part == READ_ONLY ? PROT_READ : READ_WRITE,
				      part == SHARED ? MAP_FIXED_NOREPLACE | MAP_SHARED : anonymous,
				      part == SHARED ? memfd : -1, 0));
	}
	memcpy(ARENA + ARRAYS * PART, eventfds, sizeof(eventfds));
}

TEST_F(tensormem, random_calls_fail_only_as_documented_and_leave_nothing_behind)
{
	uint64_t seed = strtoull(getenv("TEST_SEED") ?: "1", NULL, 0), seeds[THREADS];
	pthread_t threads[THREADS];
	int successes = 0;

	drain = memfd_create("drain", 0);
	for (size_t i = 0; i < SLOTS; i++) {
		buffers[i] = -1;
		eventfds[i] = eventfd(0, 0);
	}
	for (size_t i = 0; i < ARRAY_SIZE(devices); i++)
		devices[i] = bind_and_open(_metadata, addresses[i]);
	lay_out_arena(_metadata);
	allow_any_peer(_metadata);
	/* The test stays root to use sysfs, but a damaged length must not take all the memory. */
	ASSERT_EQ(0, setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ MEMLOCK, MEMLOCK }));
	drop_capability(CAP_IPC_LOCK);

	for (size_t i = 0; i < THREADS; i++) {
		seeds[i] = seed * THREADS + i;
		ASSERT_EQ(0, pthread_create(&threads[i], NULL, make_calls, &seeds[i]));
	}
	for (size_t i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);

	for (struct kind *kind = kinds; kind < kinds + ARRAY_SIZE(kinds); kind++) {
		successes += kind->successes;
		EXPECT_TRUE(!kind->wrong_error && (kind->successes || kind->weight < 20))
		{
			TH_LOG("%s: %d successes; %s", kind->name, kind->successes,
			       strerror(kind->wrong_error));
		}
	}
	TH_LOG("seed %llu: %d calls, of which %d succeeded", (unsigned long long)seed,
	       THREADS * CALLS_PER_THREAD, successes);
}

TEST_HARNESS_MAIN
