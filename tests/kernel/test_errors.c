// SPDX-License-Identifier: MIT
/* Bad arguments get the errno that uapi/tensormem.h gives, on every ioctl. */
#include "fixture.h"

#include <stddef.h>

#define CLOSED_FD 999
#define REQUESTS 15

/* An ioctl with arguments that are good. `reserved` is that field's offset, or 0. */
struct request {
	const char *name;
	unsigned long number;
	int fd, result;
	size_t size, reserved;
	/* The array has room for a later version of the struct. */
	_Alignas(uint64_t) uint32_t words[64];
};

enum { SIZE_WORD, FLAGS_WORD };

static struct request request_of(const char *name, unsigned long number, int fd, int result,
				 size_t reserved, const void *args)
{
	struct request request = { name, number, fd, result, *(const uint32_t *)args, reserved };

	memcpy(request.words, args, request.size);
	return request;
}

#define RESERVED(type) offsetof(struct type, reserved)
#define REQUEST(number, ...) request_of(#number, number, __VA_ARGS__)

/* Whatever the call does with good arguments, it fails with none of the common errors. */
static void list_requests(ASSERTING, struct request *requests)
{
	static struct tensormem_segment segment;
	int device = bind_and_open(_metadata, EDU), buffer = allocate(PAGE);
	uintptr_t page = (uintptr_t)private_memory(_metadata, PAGE);
	const struct request all[REQUESTS] = {
		REQUEST(TENSORMEM_INFO, control, 0, RESERVED(tensormem_info), ARGS(tensormem_info)),
		REQUEST(TENSORMEM_PIN, control, 0, 0,
			ARGS(tensormem_pin, .address = page, .length = PAGE)),
		REQUEST(TENSORMEM_ALLOCATE, control, 0, RESERVED(tensormem_allocate),
			ARGS(tensormem_allocate, .length = PAGE)),
		REQUEST(TENSORMEM_QUERY, control, 0, RESERVED(tensormem_query),
			ARGS(tensormem_query, .fd = buffer)),
		REQUEST(TENSORMEM_COUNT_OPENERS, control, 0, 0,
			ARGS(tensormem_openers, .fd = device)),
		REQUEST(TENSORMEM_EXPORT, device, 0, RESERVED(tensormem_export),
			ARGS(tensormem_export, .length = PAGE)),
		REQUEST(TENSORMEM_REVOKE, device, -ENOENT, RESERVED(tensormem_revoke),
			ARGS(tensormem_revoke, .fd = buffer)),
		REQUEST(TENSORMEM_NO_SIGBUS, device, 0, RESERVED(tensormem_no_sigbus),
			ARGS(tensormem_no_sigbus)),
		REQUEST(TENSORMEM_DEVICE_INFO, device, 0, 0, ARGS(tensormem_device_info)),
		REQUEST(TENSORMEM_SET_DMA_MASK, device, 0, RESERVED(tensormem_dma_mask),
			ARGS(tensormem_dma_mask, .bits = 32)),
		REQUEST(TENSORMEM_UNMAP, device, -ENOENT, RESERVED(tensormem_mapping),
			ARGS(tensormem_mapping)),
		REQUEST(TENSORMEM_SYNC, device, -ENOENT, RESERVED(tensormem_mapping),
			ARGS(tensormem_mapping, .flags = TENSORMEM_SYNC_FOR_CPU)),
		REQUEST(TENSORMEM_SET_IRQS, device, 0, RESERVED(tensormem_irqs),
			ARGS(tensormem_irqs)),
		REQUEST(TENSORMEM_RESET, device, -EOPNOTSUPP, 0, ARGS(tensormem_reset)),
		/*
		 * This request comes last, since the mask cannot be set once something is mapped.
		 */
		REQUEST(TENSORMEM_MAP, device, 0, 0,
			ARGS(tensormem_map, .fd = buffer, .segment_count = 1,
			     .segments = (uintptr_t)&segment)),
	};

	memcpy(requests, all, sizeof(all));
}

/* Makes the call with one word changed. A descriptor counts as 0. */
static void expect_with(ASSERTING, struct request request, size_t word, uint32_t value,
			int expected)
{
	int result;

	request.words[word] = value;
	result = call(request.fd, request.number, request.words);
	EXPECT_EQ(expected, result < 0 ? result : 0)
	{
		TH_LOG("%s with %#x in word %zu", request.name, value, word);
	}
}

TEST_F(tensormem, every_ioctl_checks_its_size_flags_and_reserved_field)
{
	struct request requests[REQUESTS];

	list_requests(_metadata, requests);
	for (struct request *each = requests; each < requests + REQUESTS; each++) {
		expect_with(_metadata, *each, SIZE_WORD, each->size, each->result);
		expect_with(_metadata, *each, SIZE_WORD, 0, -EINVAL);
		expect_with(_metadata, *each, SIZE_WORD, each->size - 1, -EINVAL);
		expect_with(_metadata, *each, SIZE_WORD, UINT32_MAX, -E2BIG);
		for (int bit = 2; bit < 32; bit++)
			expect_with(_metadata, *each, FLAGS_WORD,
				    each->words[FLAGS_WORD] | 1U << bit, -EINVAL);
		if (each->reserved)
			expect_with(_metadata, *each, each->reserved / 4, 1, -EINVAL);
	}
}

TEST_F(tensormem, every_ioctl_takes_a_longer_struct_if_the_rest_is_zero)
{
	struct request requests[REQUESTS];

	list_requests(_metadata, requests);
	for (struct request *each = requests; each < requests + REQUESTS; each++) {
		each->words[SIZE_WORD] = each->size + 8;
		expect_with(_metadata, *each, each->size / 4 + 1, 0, each->result);
		expect_with(_metadata, *each, each->size / 4 + 1, 1, -E2BIG);
	}
}

TEST_F(tensormem, every_ioctl_refuses_a_bad_pointer_and_the_wrong_node)
{
	char *guard = (char *)private_memory(_metadata, 2 * PAGE) + PAGE;
	struct request requests[REQUESTS];

	ASSERT_EQ(0, mprotect(guard, PAGE, PROT_NONE));
	list_requests(_metadata, requests);
	for (struct request *each = requests; each < requests + REQUESTS; each++) {
		int other_node = each->fd == control ? requests[REQUESTS - 1].fd : control;
		void *cut_short = memcpy(guard - each->size + 4, each->words, each->size - 4);

		EXPECT_EQ(-EFAULT, call(each->fd, each->number, NULL))
		{
			TH_LOG("%s", each->name);
		}
		EXPECT_EQ(-EFAULT, call(each->fd, each->number, cut_short))
		{
			TH_LOG("%s", each->name);
		}
		EXPECT_EQ(-ENOTTY, call(other_node, each->number, each->words))
		{
			TH_LOG("%s", each->name);
		}
	}
}

TEST_F(tensormem, pin_refuses_bad_ranges)
{
	int device = bind_and_open(_metadata, IVSHMEM);
	uint64_t bar = (uintptr_t)shared_memory(_metadata, device,
						TENSORMEM_BAR_UNCACHED(IVSHMEM_BAR), PAGE);
	char *memory = private_memory(_metadata, 5 * PAGE);
	uint64_t good = (uintptr_t)memory, hole = good + 2 * PAGE, forbidden = good + 4 * PAGE;
	const struct {
		const char *what;
		uint64_t address, length;
		int error;
	} ranges[] = {
		{ "empty", good, 0, EINVAL },
		{ "unaligned address", good + 1, PAGE, EINVAL },
		{ "unaligned length", good, PAGE + 1, EINVAL },
		{ "overflowing length", good, -PAGE, EINVAL },
		{ "overflowing address", -PAGE, 2 * PAGE, EINVAL },
		{ "null", 0, PAGE, EFAULT },
		{ "unmapped", hole, PAGE, EFAULT },
		{ "partly unmapped", good, 4 * PAGE, EFAULT },
		{ "inaccessible", forbidden, PAGE, EFAULT },
		{ "the kernel's", 0xffffffff81000000, PAGE, EFAULT },
		{ "device memory", bar, PAGE, EFAULT },
	};

	ASSERT_EQ(0, munmap(memory + 2 * PAGE, PAGE));
	ASSERT_EQ(0, mprotect(memory + 4 * PAGE, PAGE, PROT_NONE));
	for (size_t i = 0; i < ARRAY_SIZE(ranges); i++) {
		for (uint32_t flags = 0; flags <= TENSORMEM_PIN_READ_ONLY; flags++) {
			EXPECT_EQ(-ranges[i].error,
				  pin((void *)ranges[i].address, ranges[i].length, flags))
			{
				TH_LOG("%s, with flags %u", ranges[i].what, flags);
			}
		}
	}
	EXPECT_EQ(-EINVAL, pin(memory, PAGE, 2));
}

TEST_F(tensormem, allocate_refuses_bad_lengths_and_nodes)
{
	static const struct {
		uint64_t length;
		int node;
		uint32_t flags;
		int error;
	} cases[] = {
		{ 0, TENSORMEM_ANY_NODE, 0, EINVAL },
		{ 0, TENSORMEM_ANY_NODE, TENSORMEM_ALLOCATE_CONTIGUOUS, EINVAL },
		{ PAGE - 1, TENSORMEM_ANY_NODE, 0, EINVAL },
		{ -PAGE, TENSORMEM_ANY_NODE, 0, EINVAL },
		{ 4 * MIB + PAGE, TENSORMEM_ANY_NODE, TENSORMEM_ALLOCATE_CONTIGUOUS, EINVAL },
		{ PAGE, TENSORMEM_ANY_NODE, 2, EINVAL },
		{ 1ULL << 50, TENSORMEM_ANY_NODE, 0, ENOMEM },
		{ PAGE, 2, 0, ENODEV },
		{ PAGE, -2, 0, ENODEV },
		{ PAGE, INT32_MAX, 0, ENODEV },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		EXPECT_EQ(-cases[i].error,
			  allocate_on(cases[i].node, cases[i].length, cases[i].flags))
		{
			TH_LOG("case %zu", i);
		}
	}
}

TEST_F(tensormem, with_no_descriptor_to_spare_nothing_is_kept)
{
	void *memory = private_memory(_metadata, PAGE);
	struct rlimit usual;

	ASSERT_EQ(0, getrlimit(RLIMIT_NOFILE, &usual));
	ASSERT_EQ(0, setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 0, usual.rlim_max }));
	EXPECT_EQ(-EMFILE, pin(memory, PAGE, 0));
	EXPECT_EQ(-EMFILE, allocate(PAGE));
	ASSERT_EQ(0, setrlimit(RLIMIT_NOFILE, &usual));
}

TEST_F(tensormem, descriptors_must_be_open_and_of_the_right_kind)
{
	int device = bind_and_open(_metadata, EDU);
	const struct {
		int fd, error;
	} cases[] = {
		{ -1, EBADF }, { CLOSED_FD, EBADF }, { control, EINVAL }, { device, EINVAL }
	};
	struct tensormem_query answer;
	struct mapping mapping;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		EXPECT_EQ(-cases[i].error, query(cases[i].fd, &answer));
		EXPECT_EQ(-cases[i].error, map(device, cases[i].fd, 0, &mapping));
		EXPECT_EQ(-cases[i].error, set_irqs(device, 0, &cases[i].fd, 1));
	}
}

TEST_F(tensormem, a_mapping_that_cannot_be_reported_is_undone)
{
	int device = bind_and_open(_metadata, EDU), buffer = allocate(PAGE);
	struct tensormem_map *args = private_memory(_metadata, PAGE);
	struct tensormem_segment segment;

	*args = *ARGS(tensormem_map, .fd = buffer, .segment_count = 1);
	EXPECT_EQ(-EFAULT, call(device, TENSORMEM_MAP, args));
	args->segments = (uintptr_t)&segment;
	ASSERT_EQ(0, mprotect(args, PAGE, PROT_READ));
	EXPECT_EQ(-EFAULT, call(device, TENSORMEM_MAP, args));
	close(buffer);
	EXPECT_EQ(0, module_buffers());
}

TEST_F(tensormem, device_calls_refuse_values_out_of_range)
{
	int device = bind_and_open(_metadata, EDU), buffer = allocate(PAGE);
	int eventfds[] = { eventfd(0, 0), eventfd(0, 0) };
	struct mapping mapping;

	EXPECT_EQ(-EINVAL, set_dma_mask(device, 0));
	EXPECT_EQ(-EINVAL, set_dma_mask(device, 23));
	EXPECT_EQ(-EINVAL, set_dma_mask(device, 65));

	EXPECT_EQ(-EINVAL, set_irqs(device, 0, eventfds, 2));
	EXPECT_EQ(-EINVAL, set_irqs(device, 0, eventfds, TENSORMEM_MAX_VECTORS + 1));
	EXPECT_EQ(-EINVAL, set_irqs(device, 0, eventfds, UINT32_MAX));
	EXPECT_EQ(-EFAULT, set_irqs(device, 0, NULL, 1));

	EXPECT_EQ(-EINVAL, map(device, buffer, 2, &mapping));
	ASSERT_EQ(0, map(device, buffer, 0, &mapping));
	EXPECT_EQ(-EINVAL, sync_mapping(device, mapping.id, 0));
	EXPECT_EQ(-EINVAL, sync_mapping(device, mapping.id,
					TENSORMEM_SYNC_FOR_CPU | TENSORMEM_SYNC_FOR_DEVICE));
	EXPECT_EQ(-ENOENT, unmap(device, UINT32_MAX));
	ASSERT_EQ(0, unmap(device, mapping.id));
	EXPECT_EQ(-ENOENT, unmap(device, mapping.id));
	EXPECT_EQ(-ENOENT, sync_mapping(device, mapping.id, TENSORMEM_SYNC_FOR_CPU));
}

TEST_HARNESS_MAIN
