/* SPDX-License-Identifier: MIT */
/* A tensor with more elements than 32 signed bits can count. */
#include <stdio.h>
#include <string.h>

#include "lists.h"

#define ROW 46400
#define COUNT ((int64_t)ROW * ROW)

static int64_t available_bytes(void)
{
	FILE *file = fopen("/proc/meminfo", "r");
	int64_t bytes = 0;
	char line[128];

	while (file && fgets(line, sizeof(line), file))
		if (!strncmp(line, "MemAvailable:", 13))
			bytes = strtoll(line + 13, NULL, 10) * 1024;
	if (file)
		fclose(file);
	return bytes;
}

static lt_tensor *large_ones(void)
{
	lt_tensor *x;

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
	SKIP("a sanitizer would take minutes, and several times the memory");
#endif
	if (!strcmp(tested_device(), "reference"))
		SKIP("the reference device would take many minutes");
	skip_when_emulated();
	if (available_bytes() < 2 * COUNT)
		SKIP("it needs 4 GiB of free memory");
	x = lt_ones(LT_SHAPE(COUNT), LT_U8, NULL);
	if (!x && lt_error_status() == LT_ERR_MEMORY)
		SKIP(lt_error_message());
	assert_made(x);
	return x;
}

TEST(more_than_two_to_the_31_elements_add_sum_and_index)
{
	lt_tensor *x = large_ones(), *square = lt_view(x, LT_SHAPE(ROW, ROW));
	lt_tensor *far = INDICES(0x1p31 - 1, 0x1p31, COUNT - 1);
	uint8_t element = 0;

	assert_ok(lt_index_put_(x, ENTRIES(LT_BY(far)), VECTOR(LT_U8, 10, 20, 30), true));
	assert_ok(lt_add_(x, x));
	assert_values(lt_sum(x, LT_ALL_AXES, false), 2.0 * COUNT + 120);
	assert_values(lt_argmax(x, LT_ALL_AXES, false), COUNT - 1);
	assert_values(lt_take(x, 0, far), 22, 42, 62);
	assert_values(lt_slice(x, 0, INT32_MAX - 1, INT32_MAX + 3LL, 1), 2, 22, 42, 2);
	assert_values(lt_index(lt_t(square), ENTRIES(LT_BY(VECTOR(LT_I32, 0, -1)),
						     LT_BY(VECTOR(LT_I32, ROW - 1)))),
		      2, 62);
	assert_values(
		lt_index(square, ENTRIES(LT_BY(VECTOR(LT_I32, -1)), LT_BY(VECTOR(LT_I32, -1)))),
		62);
	assert_ok(lt_get_element(square, LT_SHAPE(-1, -1), LT_U8, &element));
	assert_int_equal(element, 62);
}
