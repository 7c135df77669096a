/* SPDX-License-Identifier: MIT */
/* Two ranks, and more elements than MPI's counts can hold. Each takes 3 GiB. */
#include <libtensor/mpi.h>
#include <string.h>

#include "support.h"

/* The period is a prime, so that no misplaced piece looks right. */
#define PERIOD 251
#define ROWS 8555716
#define HALF (ROWS / 2)

_Static_assert((int64_t)ROWS *PERIOD > INT64_C(1) << 31, "past the reach of an int");

static lt_tensor *pattern(int factor)
{
	return lt_mul(lt_arange(lt_int(0), lt_int(PERIOD), lt_int(1), LT_U8, NULL), lt_int(factor));
}

static void assert_pattern(const lt_tensor *x, const lt_tensor *each_row)
{
	const uint8_t *row = lt_data(x), *expected = lt_data(each_row);
	const uint8_t *end = row + lt_numel(x);

	while (row < end && memcmp(row, expected, PERIOD) == 0)
		row += PERIOD;
	assert_ptr_equal(row, end);
}

TEST(every_op_takes_more_than_2_to_the_31_elements)
{
	lt_mpi_comm *world = lt_mpi_init() ? NULL : lt_mpi_comm_new(MPI_COMM_WORLD);
	lt_tensor *x = lt_empty(LT_SHAPE(2, HALF, PERIOD), LT_U8, NULL), *half;
	int rank = lt_mpi_rank(world);

	assert_ok(lt_copy_(x, pattern(1 + 5 * rank)));
	assert_ok(lt_mpi_all_reduce_(world, x, LT_MPI_MAX));
	assert_pattern(x, lt_maximum(pattern(1), pattern(6)));

	if (rank == 1)
		assert_ok(lt_copy_(x, pattern(3)));
	assert_ok(lt_mpi_broadcast_(world, x, 1));
	assert_pattern(x, pattern(3));

	if (rank == 0)
		assert_ok(lt_copy_(x, pattern(5)));
	assert_ok(rank ? lt_mpi_receive_(world, x, 0) : lt_mpi_send(world, x, 1));
	assert_pattern(x, pattern(5));

	assert_ok(lt_copy_(lt_select(x, 0, rank), pattern(7 + 2 * rank)));
	half = lt_mpi_reduce_scatter(world, x, LT_MPI_MIN);
	assert_ok(lt_mpi_all_gather_into(x, world, half));
	assert_pattern(lt_select(x, 0, 0), lt_minimum(pattern(5), pattern(7)));
	assert_pattern(lt_select(x, 0, 1), lt_minimum(pattern(5), pattern(9)));
	lt_mpi_comm_free(world);
	assert_ok(lt_mpi_finalize());
}
