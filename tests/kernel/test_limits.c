// SPDX-License-Identifier: MIT
/* What a user may open, hold and write. */
#include "fixture.h"

#define LIMIT (64 * PAGE)
#define CGROUPS "/sys/fs/cgroup"
#define CGROUP CGROUPS "/tensormem-test"

static int open_both_nodes(ASSERTING, gid_t group)
{
	int buffers, device;

	become_user(_metadata, group, LIMIT);
	buffers = or_errno(open(CONTROL_NODE, O_RDWR));
	device = or_errno(open_device(EDU));
	become_root(_metadata);
	close(buffers);
	close(device);
	EXPECT_EQ(buffers < 0 ? buffers : 0, device < 0 ? device : 0);
	return device < 0 ? device : 0;
}

static void set_access(ASSERTING, gid_t group, mode_t mode)
{
	static const char *const nodes[] = { CONTROL_NODE, CONTROL_NODE "-" EDU };

	for (size_t i = 0; i < ARRAY_SIZE(nodes); i++) {
		EXPECT_EQ(0, chown(nodes[i], 0, group));
		EXPECT_EQ(0, chmod(nodes[i], mode));
	}
}

TEST_F(tensormem, the_nodes_are_for_root_until_they_are_given_to_a_group)
{
	ASSERT_EQ(0, bind_device(EDU, DOMAIN_STRICT));
	EXPECT_EQ(-EACCES, open_both_nodes(_metadata, GROUP));

	/* The udev rules set the same access. */
	set_access(_metadata, GROUP, 0660);
	EXPECT_EQ(-EACCES, open_both_nodes(_metadata, GROUP + 1));
	EXPECT_EQ(0, open_both_nodes(_metadata, GROUP));
	set_access(_metadata, 0, 0600);
}

TEST_F(tensormem, a_user_does_dma_with_no_capabilities)
{
	struct mapping mapping;
	struct edu edu;
	void *memory = private_memory(_metadata, PAGE);

	ASSERT_EQ(0, bind_device(EDU, DOMAIN_STRICT));
	ASSERT_EQ(0, chown(CONTROL_NODE "-" EDU, USER, 0));
	become_user(_metadata, GROUP, LIMIT);
	edu = set_up_edu(_metadata, open_device(EDU));
	ASSERT_EQ(0, map(edu.fd, pin(memory, PAGE, 0), 0, &mapping));
	expect_round_trip(_metadata, edu, memory, mapping.segment.bus_address);
}

/* The control node was opened by root, whose freedom from the limit must not come with it. */
TEST_F(tensormem, pins_and_allocations_share_the_memlock_limit)
{
	struct tensormem_info info = { .size = sizeof(info) };
	void *memory = private_memory(_metadata, LIMIT + PAGE);
	int buffer;

	become_user(_metadata, GROUP, LIMIT);
	EXPECT_EQ(-EDQUOT, pin(memory, LIMIT + PAGE, 0));
	EXPECT_EQ(-EDQUOT, allocate(1ULL << 60));
	buffer = pin(memory, LIMIT - PAGE, 0);
	ASSERT_LE(0, buffer);
	EXPECT_EQ(-EDQUOT, allocate(2 * PAGE));
	ASSERT_LE(0, allocate(PAGE));
	EXPECT_EQ(-EDQUOT, pin(memory, PAGE, TENSORMEM_PIN_READ_ONLY));

	ASSERT_EQ(0, call(control, TENSORMEM_INFO, &info));
	EXPECT_EQ(LIMIT, info.limit_bytes);
	EXPECT_EQ(LIMIT, info.locked_bytes);
	close(buffer);
	EXPECT_LE(0, allocate(LIMIT - PAGE));
}

TEST_F(tensormem, forking_does_not_pass_the_limit)
{
	become_user(_metadata, GROUP, LIMIT);
	ASSERT_LE(0, allocate(LIMIT - PAGE));
	EXPECT_EQ(0, IN_CHILD(allocate(PAGE) < 0));
	EXPECT_EQ(EDQUOT, IN_CHILD(-allocate(2 * PAGE)));
}

TEST_F(tensormem, passing_descriptors_does_not_pass_the_limit)
{
	int sockets[2], buffer;

	ASSERT_EQ(0, socketpair(AF_UNIX, SOCK_DGRAM, 0, sockets));
	become_user(_metadata, GROUP, LIMIT);
	ASSERT_EQ(0, IN_CHILD(send_descriptor(sockets[1], allocate(LIMIT))));
	/* The buffer's maker has gone, and only the message in the socket holds it. */
	EXPECT_EQ(-EDQUOT, allocate(PAGE));
	buffer = receive_descriptor(sockets[0]);
	EXPECT_EQ(-EDQUOT, allocate(PAGE));

	/* Whoever closes it, the charge comes off the user who made it. */
	become_root(_metadata);
	EXPECT_EQ(0, locked_bytes());
	close(buffer);
	become_user(_metadata, GROUP, LIMIT);
	EXPECT_LE(0, allocate(LIMIT));
}

TEST_F(tensormem, a_device_mapping_does_not_pass_the_limit)
{
	int device = bind_and_open(_metadata, EDU), buffer;
	struct mapping mapping;

	become_user(_metadata, GROUP, LIMIT);
	buffer = allocate(LIMIT);
	ASSERT_EQ(0, map(device, buffer, 0, &mapping));
	close(buffer);
	EXPECT_EQ(-EDQUOT, allocate(PAGE));
}

static void expect_huge_pages_charged_whole(ASSERTING, char *two_huge_pages)
{
	become_user(_metadata, GROUP, HUGE_PAGE + LIMIT);
	EXPECT_EQ(-EDQUOT, pin(two_huge_pages + HUGE_PAGE - PAGE, 2 * PAGE, 0));
	ASSERT_LE(0, pin(two_huge_pages, PAGE, 0));
	EXPECT_EQ((long long)HUGE_PAGE, locked_bytes());
	EXPECT_EQ(-EDQUOT, pin(two_huge_pages + HUGE_PAGE, PAGE, 0));
}

TEST_F(tensormem, a_page_of_hugetlbfs_is_charged_whole)
{
	if (write_text("2", HUGE_PAGES))
		SKIP(return, "this kernel has no hugetlbfs");
	expect_huge_pages_charged_whole(_metadata,
					memfd_memory(_metadata, 2 * HUGE_PAGE, MFD_HUGETLB));
}

TEST_F(tensormem, a_transparent_huge_page_is_charged_whole)
{
	char *memory = private_memory(_metadata, 3 * HUGE_PAGE);

	memory += -(uintptr_t)memory % HUGE_PAGE;
	madvise(memory, 2 * HUGE_PAGE, MADV_HUGEPAGE);
	memory[0] = memory[HUGE_PAGE] = 1;
	if (read_number("AnonHugePages:", "/proc/self/smaps_rollup") < 2 * (long)HUGE_PAGE / 1024)
		SKIP(return, "the kernel gave no transparent huge pages");
	expect_huge_pages_charged_whole(_metadata, memory);
}

TEST_F(tensormem, a_user_is_shown_only_its_own_buffers)
{
	ASSERT_LE(0, allocate(PAGE));
	become_user(_metadata, GROUP, LIMIT);
	ASSERT_LE(0, allocate(PAGE));
	EXPECT_NE(NULL, strstr(read_text("/proc/self/fdinfo/%d", control), "uid=4242 "));
	EXPECT_EQ(NULL, strstr(read_text("/proc/self/fdinfo/%d", control), "uid=0 "));
	become_root(_metadata);
	EXPECT_NE(NULL, strstr(read_text("/proc/self/fdinfo/%d", control), "uid=4242 "));
}

TEST_F(tensormem, nothing_writes_through_a_read_only_pin)
{
	int device = bind_and_open(_metadata, EDU), buffer;
	void *memory = memfd_memory(_metadata, PAGE, 0), *view;
	struct mapping mapping;

	fill(memory, PAGE, 1);
	become_user(_metadata, GROUP, LIMIT);
	buffer = pin(memory, PAGE, TENSORMEM_PIN_READ_ONLY);
	view = map_region(PAGE, PROT_READ, MAP_SHARED, buffer, 0);
	ASSERT_NE(NULL, view);
	EXPECT_TRUE(holds(view, PAGE, 1));

	EXPECT_EQ(-EACCES, try_mmap(PAGE, READ_WRITE, MAP_SHARED, buffer, 0));
	EXPECT_EQ(-EINVAL, try_mmap(PAGE, READ_WRITE, MAP_PRIVATE, buffer, 0));
	EXPECT_EQ(-EACCES, or_errno(mprotect(view, PAGE, READ_WRITE)));
	EXPECT_EQ(-EIO, or_errno(pwrite(open("/proc/self/mem", O_RDWR), "x", 1, (uintptr_t)view)));
	EXPECT_EQ(-1, write_text("x", "/proc/self/fd/%d", buffer));
	EXPECT_EQ(-EFAULT, pin(view, PAGE, 0));
	EXPECT_EQ(-EACCES, map(device, buffer, 0, &mapping));
	EXPECT_EQ(0, map(device, buffer, TENSORMEM_MAP_READ_ONLY, &mapping));
	EXPECT_TRUE(holds(memory, PAGE, 1));
}

TEST_F(tensormem, read_only_memory_takes_only_a_read_only_pin)
{
	void *memory = memfd_memory(_metadata, PAGE, 0);
	struct tensormem_query answer;

	ASSERT_EQ(0, mprotect(memory, PAGE, PROT_READ));
	EXPECT_EQ(-EFAULT, pin(memory, PAGE, 0));
	ASSERT_EQ(0, query(pin(memory, PAGE, TENSORMEM_PIN_READ_ONLY), &answer));
	EXPECT_TRUE(answer.properties & TENSORMEM_BUFFER_READ_ONLY);
}

FIXTURE(cgroup)
{
	FIXTURE_DATA(tensormem) common;
};

FIXTURE_SETUP(cgroup)
{
	tensormem_setup(_metadata, &self->common, NULL);
	ASSERT_EQ(0, write_text("+memory +cpuset", CGROUPS "/cgroup.subtree_control"));
	ASSERT_EQ(0, or_errno(mkdir(CGROUP, 0700)));
	ASSERT_EQ(0, or_errno(write_text("0", CGROUP "/cgroup.procs")));
}

FIXTURE_TEARDOWN(cgroup)
{
	tensormem_teardown(_metadata, &self->common, NULL);
	EXPECT_EQ(0, write_text("0", CGROUPS "/cgroup.procs"));
	EXPECT_EQ(0, or_errno(rmdir(CGROUP)));
}

TEST_F(cgroup, an_allocation_is_charged_while_it_lasts)
{
	/* The kernel charges in batches, one for each processor. */
	const long long length = 16 * MIB, slack = MIB;
	long long before = read_number("", CGROUP "/memory.current");
	int buffer = allocate(length);

	ASSERT_LE(0, buffer);
	EXPECT_LE(before + length - slack, read_number("", CGROUP "/memory.current"));
	close(buffer);
	EXPECT_GE(before + slack, read_number("", CGROUP "/memory.current"));
}

TEST_F(cgroup, past_memory_max_is_enomem_and_nobody_is_killed)
{
	ASSERT_EQ(0, write_text("3M", CGROUP "/memory.max"));
	EXPECT_EQ(-ENOMEM, allocate(16 * MIB));
	EXPECT_EQ(-ENOMEM, allocate_on(TENSORMEM_ANY_NODE, 4 * MIB, TENSORMEM_ALLOCATE_CONTIGUOUS));
	EXPECT_LE(0, allocate(MIB));
	EXPECT_EQ(0, read_number("oom_kill ", CGROUP "/memory.events"));
}

/* The driver's own list of the pages would be more than the limit. */
TEST_F(cgroup, far_past_memory_max_is_enomem_too)
{
	ASSERT_EQ(0, write_text("1M", CGROUP "/memory.max"));
	EXPECT_EQ(-ENOMEM, allocate(640 * MIB));
	EXPECT_EQ(0, read_number("oom_kill ", CGROUP "/memory.events"));
}

TEST_F(cgroup, a_node_outside_the_cpuset_is_refused)
{
	struct tensormem_query answer;

	ASSERT_EQ(0, write_text("1", CGROUP "/cpuset.mems"));
	EXPECT_EQ(-ENODEV, allocate_on(0, PAGE, 0));
	ASSERT_EQ(0, query(allocate(8 * PAGE), &answer));
	EXPECT_EQ(1, answer.node);
}

TEST_HARNESS_MAIN
