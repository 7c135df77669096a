// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Tests of what user space cannot see or provoke. The other tests are in tests/kernel. */
#include <kunit/test.h>
#include <linux/cred.h>
#include <linux/highmem.h>
#include <linux/scatterlist.h>
#include <linux/sizes.h>

#include "buffer.h"
#include "device.h"

static long tm_locked_pages(void)
{
	return atomic_long_read(&current_user()->locked_vm);
}

static void charges_add_up_to_the_limit_exactly(struct kunit *test)
{
	struct tm_charge first = {}, second = {};
	long before = tm_locked_pages();

	KUNIT_EXPECT_EQ(test, tm_charge_up_to(&first, 3, before + 10), 0);
	KUNIT_EXPECT_EQ(test, tm_charge_up_to(&first, 6, before + 10), 0);
	KUNIT_EXPECT_EQ(test, tm_charge_up_to(&first, 2, before + 10), 0);
	KUNIT_EXPECT_EQ(test, tm_charge_up_to(&second, 5, before + 10), -EDQUOT);
	KUNIT_EXPECT_EQ(test, tm_locked_pages(), before + 6);
	KUNIT_EXPECT_EQ(test, tm_charge_up_to(&second, 4, before + 10), 0);
	tm_uncharge(&first);
	tm_uncharge(&second);
	KUNIT_EXPECT_EQ(test, tm_locked_pages(), before);
}

static void a_charge_cannot_wrap_around(struct kunit *test)
{
	struct tm_charge first = {}, second = {};

	KUNIT_EXPECT_EQ(test, tm_charge_up_to(&first, 2, ULONG_MAX), 0);
	KUNIT_EXPECT_EQ(test, tm_charge_up_to(&second, ULONG_MAX - 1, ULONG_MAX), -EDQUOT);
	tm_uncharge(&first);
	tm_uncharge(&second);
}

static void tm_expect_new_pages(struct kunit *test, unsigned long count, int node, bool contiguous)
{
	struct tm_buffer *buffer = tm_allocate(count << PAGE_SHIFT, node, contiguous);
	unsigned long i;

	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, buffer);
	KUNIT_EXPECT_EQ(test, buffer->count, count);
	KUNIT_EXPECT_EQ(test, buffer->node, node);
	for (i = 0; i < buffer->count; i++) {
		struct page *page = buffer->pages[i];
		void *data = kmap_local_page(page);
		bool zeroed = !memchr_inv(data, 0, PAGE_SIZE);

		/* Dirty the page, so that the next round notices if it is not cleared. */
		memset(data, 0xa5, PAGE_SIZE);
		kunmap_local(data);
		KUNIT_EXPECT_TRUE(test, zeroed);
		KUNIT_EXPECT_EQ(test, page_to_nid(page), node);
		KUNIT_EXPECT_EQ(test, page_count(page), 1);
		if (contiguous)
			KUNIT_EXPECT_EQ(test, page_to_pfn(page), page_to_pfn(buffer->pages[0]) + i);
	}
	tm_buffer_free(buffer);
}

static void allocated_pages_are_zeroed_single_and_on_their_node(struct kunit *test)
{
	int node;

	for_each_node_state(node, N_MEMORY) {
		tm_expect_new_pages(test, 1, node, false);
		tm_expect_new_pages(test, (SZ_2M >> PAGE_SHIFT) + 3, node, false);
		tm_expect_new_pages(test, 5, node, true);
		tm_expect_new_pages(test, MAX_ORDER_NR_PAGES, node, true);
	}
}

static void segments_join_only_where_the_bus_addresses_do(struct kunit *test)
{
	static const u32 entries[][2] = {
		{ 0x1000, 0x1000 }, { 0x2000, 0x3000 }, { 0x9000, 0x1000 }, { 0x8000, 0x1000 },
	};
	struct tensormem_segment segments[ARRAY_SIZE(entries)];
	struct scatterlist list[ARRAY_SIZE(entries)];
	struct sg_table table = { .sgl = list, .nents = ARRAY_SIZE(entries) };
	int i;

	sg_init_table(list, ARRAY_SIZE(list));
	for (i = 0; i < ARRAY_SIZE(entries); i++) {
		sg_dma_address(&list[i]) = entries[i][0];
		sg_dma_len(&list[i]) = entries[i][1];
	}
	KUNIT_ASSERT_EQ(test, tm_list_segments(&table, segments), 3);
	KUNIT_EXPECT_EQ(test, segments[0].bus_address, 0x1000);
	KUNIT_EXPECT_EQ(test, segments[0].length, 0x4000);
	KUNIT_EXPECT_EQ(test, segments[1].bus_address, 0x9000);
	KUNIT_EXPECT_EQ(test, segments[2].bus_address, 0x8000);
	KUNIT_EXPECT_EQ(test, segments[2].length, 0x1000);
}

static void an_offset_names_only_pages_inside_a_mappable_bar(struct kunit *test)
{
	struct tm_bar bars[TENSORMEM_BAR_COUNT] = {
		[0] = { .length = 4 * PAGE_SIZE, .properties = TENSORMEM_BAR_MAPPABLE },
		[1] = { .length = 4 * PAGE_SIZE },
		[5] = { .length = PAGE_SIZE,
			.properties = TENSORMEM_BAR_MAPPABLE | TENSORMEM_BAR_PREFETCHABLE },
	};
	static const struct {
		u64 offset;
		unsigned long pages;
		int bar;
		bool combined;
	} cases[] = {
		{ TENSORMEM_BAR_UNCACHED(0) + PAGE_SIZE, 3, 0, false },
		{ TENSORMEM_BAR_UNCACHED(5), 1, 5, false },
		{ TENSORMEM_BAR_COMBINED(5), 1, 5, true },
		{ TENSORMEM_BAR_UNCACHED(0) + PAGE_SIZE, 4, -1 },
		{ TENSORMEM_BAR_UNCACHED(1) - PAGE_SIZE, 2, -1 },
		{ TENSORMEM_BAR_COMBINED(0), 1, -1 },
		{ TENSORMEM_BAR_UNCACHED(1), 1, -1 },
		{ TENSORMEM_BAR_UNCACHED(6), 1, -1 },
		{ TENSORMEM_BAR_UNCACHED(16), 1, -1 },
	};
	int i;

	for (i = 0; i < ARRAY_SIZE(cases); i++) {
		bool combined = false;
		struct tm_bar *bar = tm_find_bar(bars, cases[i].offset >> PAGE_SHIFT,
						 cases[i].pages, &combined);

		KUNIT_EXPECT_EQ_MSG(test, bar ? bar - bars : -1, cases[i].bar, "case %d", i);
		if (bar)
			KUNIT_EXPECT_EQ_MSG(test, combined, cases[i].combined, "case %d", i);
	}
}

static struct kunit_case tm_cases[] = {
	KUNIT_CASE(charges_add_up_to_the_limit_exactly),
	KUNIT_CASE(a_charge_cannot_wrap_around),
	KUNIT_CASE(allocated_pages_are_zeroed_single_and_on_their_node),
	KUNIT_CASE(segments_join_only_where_the_bus_addresses_do),
	KUNIT_CASE(an_offset_names_only_pages_inside_a_mappable_bar),
	{}
};

static struct kunit_suite tm_suite = {
	.name = KBUILD_MODNAME,
	.test_cases = tm_cases,
};

kunit_test_suite(tm_suite);
