// SPDX-License-Identifier: MIT
/* Pinned and allocated buffers: where their pages lie, who can map them, how long they last. */
#include "fixture.h"

#include <linux/mempolicy.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#define NODES 2
#define KIND (TENSORMEM_BUFFER_ALLOCATED | TENSORMEM_BUFFER_READ_ONLY | TENSORMEM_BUFFER_MAPPABLE)

static struct tensormem_query described(ASSERTING, int buffer)
{
	struct tensormem_query answer;

	ASSERT_LE(0, buffer);
	ASSERT_EQ(0, query(buffer, &answer));
	return answer;
}

static void bind_to_node(ASSERTING, void *memory, size_t length, int node)
{
	unsigned long mask = 1UL << node;

	ASSERT_EQ(0, or_errno(syscall(SYS_mbind, memory, length, MPOL_BIND, &mask, NODES + 1, 0)));
}

TEST_F(tensormem, info_gives_the_version_and_no_limit_for_root)
{
	struct tensormem_info info = { .size = sizeof(info) };

	ASSERT_EQ(0, call(control, TENSORMEM_INFO, &info));
	EXPECT_EQ(2U, info.abi_version);
	EXPECT_EQ(UINT64_MAX, info.limit_bytes);
	EXPECT_EQ(4 * MIB, info.max_contiguous_bytes);
}

TEST_F(tensormem, a_pin_holds_its_pages_until_it_is_closed)
{
	int buffer = pin(private_memory(_metadata, 5 * PAGE), 5 * PAGE, 0);
	struct tensormem_query answer = described(_metadata, buffer);

	EXPECT_EQ(5 * PAGE, answer.length);
	EXPECT_EQ(0U, answer.properties & KIND);
	EXPECT_EQ(self->pins + 5, kernel_pins());
	close(buffer);
	EXPECT_EQ(self->pins, kernel_pins());
}

TEST_F(tensormem, a_long_pin_holds_every_page)
{
	const size_t pages = 4096 + 3;

	ASSERT_LE(0, pin(private_memory(_metadata, pages * PAGE), pages * PAGE, 0));
	EXPECT_EQ(self->pins + (long long)pages, kernel_pins());
}

TEST_F(tensormem, a_buffer_is_a_dma_buf_that_closes_on_exec)
{
	int buffer = allocate(3 * PAGE);

	EXPECT_EQ(FD_CLOEXEC, fcntl(buffer, F_GETFD));
	EXPECT_EQ((off_t)(3 * PAGE), lseek(buffer, 0, SEEK_END));
	EXPECT_NE(NULL, strstr(read_text("/proc/self/fdinfo/%d", buffer), "exp_name:\ttensormem"));
	EXPECT_EQ(TENSORMEM_BUFFER_ALLOCATED | TENSORMEM_BUFFER_MAPPABLE,
		  described(_metadata, buffer).properties & KIND);
}

TEST_F(tensormem, pages_lie_on_the_node_asked_for)
{
	const size_t length = HUGE_PAGE + 3 * PAGE;

	for (int node = 0; node < NODES; node++) {
		for (uint32_t flags = 0; flags <= TENSORMEM_ALLOCATE_CONTIGUOUS; flags++) {
			int buffer = allocate_on(node, length, flags);
			char *memory = shared_memory(_metadata, buffer, 0, length);

			EXPECT_EQ(node, described(_metadata, buffer).node);
			for (size_t offset = 0; offset < length; offset += PAGE) {
				ASSERT_EQ(node, node_of(memory + offset));
			}
		}
	}
}

TEST_F(tensormem, a_pin_reports_its_node_unless_there_are_several)
{
	char *memory = private_memory(_metadata, NODES * PAGE);

	for (int node = 0; node < NODES; node++) {
		bind_to_node(_metadata, memory + node * PAGE, PAGE, node);
		EXPECT_EQ(node, described(_metadata, pin(memory + node * PAGE, PAGE, 0)).node);
	}
	EXPECT_EQ(TENSORMEM_ANY_NODE, described(_metadata, pin(memory, NODES * PAGE, 0)).node);
}

TEST_F(tensormem, a_contiguous_buffer_is_one_physical_range)
{
	static const size_t lengths[] = { PAGE, 37 * PAGE, 4 * MIB };

	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		int buffer =
			allocate_on(TENSORMEM_ANY_NODE, lengths[i], TENSORMEM_ALLOCATE_CONTIGUOUS);
		char *memory = shared_memory(_metadata, buffer, 0, lengths[i]);
		uint64_t first = touched_address(memory);

		EXPECT_TRUE(described(_metadata, buffer).properties & TENSORMEM_BUFFER_CONTIGUOUS);
		for (size_t page = 1; page < lengths[i] / PAGE; page += 1 + page / 32) {
			ASSERT_EQ(first + page * PAGE, touched_address(memory + page * PAGE));
		}
	}
}

TEST_F(tensormem, the_same_page_twice_is_not_contiguous)
{
	char *memory = private_memory(_metadata, 2 * PAGE);
	int file = memfd_create("page", 0);

	ASSERT_EQ(0, ftruncate(file, PAGE));
	for (char *page = memory; page < memory + 2 * PAGE; page += PAGE) {
		ASSERT_EQ(page, mmap(page, PAGE, READ_WRITE, MAP_SHARED | MAP_FIXED, file, 0));
	}
	EXPECT_FALSE(described(_metadata, pin(memory, 2 * PAGE, 0)).properties &
		     TENSORMEM_BUFFER_CONTIGUOUS);
}

/* The allocator hands out first what was freed last. */
TEST_F(tensormem, new_buffers_show_no_stale_memory)
{
	static const size_t lengths[] = { 16 * PAGE, HUGE_PAGE + PAGE };

	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		for (int round = 0; round < 4; round++) {
			int buffer = allocate_on(0, lengths[i],
						 round < 2 ? 0 : TENSORMEM_ALLOCATE_CONTIGUOUS);
			char *memory = shared_memory(_metadata, buffer, 0, lengths[i]);

			ASSERT_TRUE(is_zero(memory, lengths[i]));
			memset(memory, 0xa5, lengths[i]);
			unmap_regions();
			close(buffer);
		}
	}
}

TEST_F(tensormem, a_pin_of_a_memfd_maps_the_same_pages)
{
	char *memory = memfd_memory(_metadata, 2 * PAGE, 0);
	int buffer = pin(memory, 2 * PAGE, 0);

	EXPECT_EQ(TENSORMEM_BUFFER_MAPPABLE, described(_metadata, buffer).properties & KIND);
	fill(shared_memory(_metadata, buffer, PAGE, PAGE), PAGE, 1);
	EXPECT_TRUE(is_zero(memory, PAGE));
	EXPECT_TRUE(holds(memory + PAGE, PAGE, 1));
}

TEST_F(tensormem, a_pin_of_hugetlbfs_maps_the_same_pages)
{
	char *memory;
	int buffer;

	if (write_text("1", HUGE_PAGES))
		SKIP(return, "this kernel has no hugetlbfs");
	memory = memfd_memory(_metadata, HUGE_PAGE, MFD_HUGETLB);
	buffer = pin(memory, HUGE_PAGE, 0);
	EXPECT_EQ(TENSORMEM_BUFFER_MAPPABLE | TENSORMEM_BUFFER_CONTIGUOUS,
		  described(_metadata, buffer).properties);
	fill(shared_memory(_metadata, buffer, MIB, PAGE), PAGE, 1);
	EXPECT_TRUE(holds(memory + MIB, PAGE, 1));
}

TEST_F(tensormem, a_pin_of_private_memory_cannot_be_mapped)
{
	int buffer = pin(private_memory(_metadata, PAGE), PAGE, 0);

	EXPECT_EQ(-ENODEV, try_mmap(PAGE, PROT_READ, MAP_SHARED, buffer, 0));
}

TEST_F(tensormem, a_mapping_is_shared_and_stays_within_the_buffer)
{
	int buffer = allocate(2 * PAGE);
	void *memory = shared_memory(_metadata, buffer, 0, 2 * PAGE);

	EXPECT_EQ(-EINVAL, try_mmap(PAGE, READ_WRITE, MAP_PRIVATE, buffer, 0));
	EXPECT_EQ(-EINVAL, try_mmap(3 * PAGE, READ_WRITE, MAP_SHARED, buffer, 0));
	EXPECT_EQ(-EINVAL, try_mmap(PAGE, READ_WRITE, MAP_SHARED, buffer, 2 * PAGE));
	EXPECT_EQ(MAP_FAILED, mremap(memory, 2 * PAGE, 3 * PAGE, MREMAP_MAYMOVE));
}

TEST_F(tensormem, a_mapping_keeps_the_buffer_alive)
{
	int buffer = allocate(PAGE);
	void *memory = shared_memory(_metadata, buffer, 0, PAGE);

	close(buffer);
	fill(memory, PAGE, 1);
	EXPECT_EQ(1, module_buffers());
	unmap_regions();
	EXPECT_EQ(0, module_buffers());
}

static int make_and_send(int socket)
{
	int buffer = allocate(PAGE);
	void *memory = map_region(PAGE, READ_WRITE, MAP_SHARED, buffer, 0);

	if (!memory)
		return errno;
	fill(memory, PAGE, 1);
	return send_descriptor(socket, buffer) ? errno : 0;
}

static int receive_and_refill(int socket)
{
	void *memory = map_region(PAGE, READ_WRITE, MAP_SHARED, receive_descriptor(socket), 0);

	if (!memory)
		return errno;
	fill(memory, PAGE, 2);
	return 0;
}

TEST_F(tensormem, processes_share_a_buffer_that_outlives_its_maker)
{
	int sockets[2], buffer;
	void *memory;

	ASSERT_EQ(0, socketpair(AF_UNIX, SOCK_DGRAM, 0, sockets));
	ASSERT_EQ(0, IN_CHILD(make_and_send(sockets[1])));
	buffer = receive_descriptor(sockets[0]);
	memory = shared_memory(_metadata, buffer, 0, PAGE);
	EXPECT_TRUE(holds(memory, PAGE, 1));

	ASSERT_EQ(0, send_descriptor(sockets[0], buffer));
	ASSERT_EQ(0, IN_CHILD(receive_and_refill(sockets[1])));
	EXPECT_TRUE(holds(memory, PAGE, 2));
}

/* vmsplice() gets at the pages as O_DIRECT does. */
TEST_F(tensormem, the_kernel_can_pin_an_allocated_buffers_mapping)
{
	struct iovec pages = { shared_memory(_metadata, allocate(2 * PAGE), 0, 2 * PAGE),
			       2 * PAGE };
	void *copy = private_memory(_metadata, 2 * PAGE);
	int ends[2];

	ASSERT_EQ(0, pipe(ends));
	ASSERT_EQ(2 * (int)PAGE, or_errno(vmsplice(ends[1], &pages, 1, 0)));
	fill(pages.iov_base, 2 * PAGE, 1);
	ASSERT_EQ(2 * (int)PAGE, or_errno(read(ends[0], copy, 2 * PAGE)));
	EXPECT_TRUE(holds(copy, 2 * PAGE, 1));
	EXPECT_LE(0, pin(pages.iov_base, 2 * PAGE, 0));
}

TEST_F(tensormem, a_pin_outlasts_munmap)
{
	char *memory = memfd_memory(_metadata, 4 * PAGE, 0);
	int buffer = pin(memory, 4 * PAGE, 0);

	fill(memory, 4 * PAGE, 1);
	/* Unmapping frees the memfd too. */
	unmap_regions();
	memset(private_memory(_metadata, 64 * PAGE), 0xa5, 64 * PAGE);
	EXPECT_EQ(self->pins + 4, kernel_pins());
	EXPECT_TRUE(holds(shared_memory(_metadata, buffer, 0, 4 * PAGE), 4 * PAGE, 1));
}

static int pin_send_and_exec(int socket, void *memory)
{
	fill(memory, PAGE, 1);
	if (send_descriptor(socket, pin(memory, PAGE, 0)))
		return 1;
	execlp("true", "true", NULL);
	return errno;
}

TEST_F(tensormem, a_pin_outlasts_exec)
{
	void *memory = memfd_memory(_metadata, PAGE, 0);
	int sockets[2];

	ASSERT_EQ(0, socketpair(AF_UNIX, SOCK_DGRAM, 0, sockets));
	ASSERT_EQ(0, IN_CHILD(pin_send_and_exec(sockets[1], memory)));
	unmap_regions();
	EXPECT_EQ((long long)PAGE, locked_bytes());
	EXPECT_TRUE(
		holds(shared_memory(_metadata, receive_descriptor(sockets[0]), 0, PAGE), PAGE, 1));
}

TEST_F(tensormem, sysfs_and_fdinfo_count_the_buffers)
{
	char *memory = private_memory(_metadata, 2 * PAGE), expected[256];

	bind_to_node(_metadata, memory, 2 * PAGE, 0);
	ASSERT_LE(0, allocate_on(1, 3 * PAGE, 0));
	ASSERT_LE(0, pin(memory, 2 * PAGE, 0));
	EXPECT_EQ(2, module_buffers());
	EXPECT_EQ(5 * (long long)PAGE, module_bytes());
	EXPECT_EQ(5 * (long long)PAGE, locked_bytes());

	snprintf(expected, sizeof(expected),
		 "buffer:\tuid=0 pid=%d node=1 bytes=12288 charged=12288 kind=allocated\n"
		 "buffer:\tuid=0 pid=%d node=0 bytes=8192 charged=8192 kind=pinned",
		 getpid(), getpid());
	EXPECT_STREQ(expected, strstr(read_text("/proc/self/fdinfo/%d", control), "buffer:") ?: "");
}

TEST_HARNESS_MAIN
