// SPDX-License-Identifier: MIT
/* Pins of pages in ZONE_MOVABLE, which must leave it first. */
#include "fixture.h"

#include <pthread.h>
#include <sys/utsname.h>

static bool is_in_zone_movable(uint64_t physical)
{
	FILE *zones = fopen("/proc/zoneinfo", "re");
	uint64_t frame = physical / PAGE, spanned = 0;
	bool movable = false, found = false;
	char line[256];

	while (!found && fgets(line, sizeof(line), zones)) {
		const char *number = strrchr(line, ' ');

		if (!strncmp(line, "Node", strlen("Node")))
			movable = strstr(line, "Movable");
		else if (strstr(line, "spanned"))
			spanned = strtoull(number, NULL, 10);
		else if (strstr(line, "start_pfn:"))
			found = movable && frame - strtoull(number, NULL, 10) < spanned;
	}
	fclose(zones);
	return found;
}

static void expect_pin_to_leave_zone_movable(ASSERTING, char *memory, uint32_t flags)
{
	struct edu edu = take_edu(_metadata, EDU);
	struct tensormem_query answer;
	struct mapping mapping, echo;
	int buffer, node;

	fill(memory, PAGE, 1);
	ASSERT_TRUE(is_in_zone_movable(touched_address(memory)));
	node = node_of(memory);
	buffer = pin(memory, PAGE, flags);
	ASSERT_EQ(0, query(buffer, &answer));
	EXPECT_FALSE(is_in_zone_movable(touched_address(memory)));
	EXPECT_TRUE(holds(memory, PAGE, 1));
	EXPECT_EQ(node, answer.node);

	/* The device sees the page that the CPU now sees. */
	ASSERT_EQ(0, map(edu.fd, buffer, TENSORMEM_MAP_READ_ONLY, &mapping));
	buffer = allocate(PAGE);
	ASSERT_EQ(0, map(edu.fd, buffer, 0, &echo));
	EXPECT_TRUE(edu_writes(_metadata, edu, shared_memory(_metadata, buffer, 0, PAGE),
			       echo.segment.bus_address,
			       load_edu(_metadata, edu, memory, mapping.segment.bus_address)));
}

TEST_F(tensormem, a_pin_moves_private_pages_out_of_zone_movable)
{
	expect_pin_to_leave_zone_movable(_metadata, private_memory(_metadata, PAGE), 0);
}

TEST_F(tensormem, a_read_only_pin_moves_a_memfds_pages_out_of_zone_movable)
{
	expect_pin_to_leave_zone_movable(_metadata, memfd_memory(_metadata, PAGE, 0),
					 TENSORMEM_PIN_READ_ONLY);
}

TEST_F(tensormem, allocated_pages_are_not_in_zone_movable)
{
	char *memory = shared_memory(_metadata, allocate(HUGE_PAGE + PAGE), 0, HUGE_PAGE + PAGE);

	EXPECT_FALSE(is_in_zone_movable(touched_address(memory)));
	EXPECT_FALSE(is_in_zone_movable(touched_address(memory + HUGE_PAGE)));
}

/* Linux 6.1 cannot move the page. There the pin must fail without the kernel's warning. */
TEST_F(tensormem, a_pin_takes_a_huge_page_that_was_reserved_in_zone_movable)
{
	struct utsname kernel;
	char *memory;
	int buffer;

	ASSERT_EQ(0, write_text("1", HUGE_PAGES));
	memory = memfd_memory(_metadata, HUGE_PAGE, MFD_HUGETLB);
	buffer = pin(memory, HUGE_PAGE, 0);
	ASSERT_EQ(0, uname(&kernel));
	if (!strncmp(kernel.release, "6.1.", strlen("6.1."))) {
		EXPECT_EQ(-ENOMEM, buffer);
		EXPECT_TRUE(is_in_zone_movable(touched_address(memory)));
	} else {
		EXPECT_LE(0, buffer);
		EXPECT_FALSE(is_in_zone_movable(touched_address(memory)));
	}
}

static void *pin_a_mebibyte(void *memory)
{
	return (void *)(intptr_t)pin(memory, MIB, 0);
}

TEST_F(tensormem, threads_that_pin_the_same_pages_at_once_all_succeed)
{
	for (int round = 0; round < 5; round++) {
		void *memory = private_memory(_metadata, MIB), *buffer;
		pthread_t threads[4];

		fill(memory, MIB, 1);
		for (size_t i = 0; i < ARRAY_SIZE(threads); i++) {
			ASSERT_EQ(0, pthread_create(&threads[i], NULL, pin_a_mebibyte, memory));
		}
		for (size_t i = 0; i < ARRAY_SIZE(threads); i++) {
			ASSERT_EQ(0, pthread_join(threads[i], &buffer));
			EXPECT_LE(0, (intptr_t)buffer);
		}
		EXPECT_TRUE(holds(memory, MIB, 1));
	}
}

TEST_HARNESS_MAIN
