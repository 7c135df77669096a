// SPDX-License-Identifier: MIT
/* Pins of pages that are then cut out of their file. */
#include "fixture.h"

static bool is_detached(ASSERTING, int buffer)
{
	struct tensormem_query answer;

	ASSERT_EQ(0, query(buffer, &answer));
	return answer.properties & TENSORMEM_BUFFER_DETACHED;
}

static void expect_pin_to_outlast_a_hole(ASSERTING, size_t page, unsigned int flags)
{
	struct edu edu = take_edu(_metadata, EDU);
	int file = memfd_create("test", flags), buffer;
	char *in_file, *pinned;
	struct mapping mapping;

	ASSERT_EQ(0, ftruncate(file, 2 * page));
	in_file = shared_memory(_metadata, file, 0, 2 * page);
	fill(in_file + page, PAGE, 1);
	buffer = pin(in_file, 2 * page, 0);
	ASSERT_EQ(0, map(edu.fd, buffer, 0, &mapping));
	pinned = shared_memory(_metadata, buffer, 0, 2 * page);
	EXPECT_FALSE(is_detached(_metadata, buffer));

	ASSERT_EQ(0, fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, page, page));
	EXPECT_TRUE(is_detached(_metadata, buffer));
	EXPECT_TRUE(holds(pinned + page, PAGE, 1));
	/* The device goes on writing to the pinned page, which no one else can be given. */
	expect_round_trip(_metadata, edu, pinned + page, mapping.segment.bus_address + page);
	EXPECT_TRUE(is_zero(in_file + page, PAGE));
	EXPECT_EQ((long long)(2 * page), locked_bytes());
	EXPECT_FALSE(is_detached(_metadata, pin(in_file, 2 * page, 0)));
}

TEST_F(tensormem, a_pin_outlasts_a_hole_in_a_memfd_and_says_so)
{
	expect_pin_to_outlast_a_hole(_metadata, PAGE, 0);
}

TEST_F(tensormem, a_pin_outlasts_a_hole_in_huge_pages_and_says_so)
{
	ASSERT_EQ(0, write_text("4", HUGE_PAGES));
	expect_pin_to_outlast_a_hole(_metadata, HUGE_PAGE, MFD_HUGETLB);
}

TEST_F(tensormem, a_pin_of_private_memory_is_never_detached)
{
	void *memory = private_memory(_metadata, PAGE);
	int buffer = pin(memory, PAGE, 0);

	unmap_regions();
	EXPECT_FALSE(is_detached(_metadata, buffer));
}

TEST_HARNESS_MAIN
