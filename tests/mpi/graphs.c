/* SPDX-License-Identifier: MIT */
/* Exchanges in graphs, and the reducer, run by each of three ranks. */
#include <libtensor/mpi.h>
#include <stdlib.h>

#include "support.h"

#define RANKS 3

static lt_mpi_comm *world;
static int rank;

TEST(a_graph_holds_exchanges_and_fails_once_their_communicator_is_freed)
{
	lt_mpi_comm *comm = lt_mpi_comm_new(MPI_COMM_WORLD);
	lt_tensor *x = lt_full(lt_int(rank), LT_SHAPE(2), LT_F32, NULL), *y;
	lt_graph *graph;

	assert_ok(lt_capture_begin());
	y = lt_add(lt_capture_input_like(x), lt_int(1));
	assert_ok(lt_mpi_all_reduce_(comm, y, LT_MPI_SUM));
	y = lt_neg(y);
	graph = lt_capture_end(&y, 1);
	assert_ok(lt_graph_run(graph, &x, 1, &y, 1));
	assert_values(y, -6, -6);
	lt_mpi_comm_free(comm);
	assert_fails(lt_graph_run(graph, &x, 1, &y, 1), LT_ERR_STATE, "has been freed");
	lt_graph_free(graph);
}

TEST(a_reducer_averages_gradients_in_a_pass_and_in_a_graph)
{
	lt_tensor *leaves[] = { as_leaf(lt_ones(LT_SHAPE(2), LT_F32, NULL)),
				as_leaf(lt_ones(LT_SHAPE(100001), LT_F32, NULL)) };
	lt_mpi_reducer *reducer =
		lt_mpi_reducer_new(world, leaves, 2, LT_MPI_REDUCER(.bucket_bytes = 1));

	for (int captures = 0; captures < 2; captures++) {
		lt_tensor *grads[2];

		assert_ok(captures ? lt_capture_begin() : LT_OK);
		assert_ok(lt_backward(lt_mul(lt_add(lt_sum(leaves[0], LT_ALL_AXES, false),
						    lt_sum(leaves[1], LT_ALL_AXES, false)),
					     lt_int(3 * rank))));
		for (int i = 0; i < 2; i++) {
			grads[i] = lt_grad(leaves[i]);
			assert_ok(lt_set_grad(leaves[i], LT_NONE));
		}
		if (captures) {
			lt_graph *graph = lt_capture_end(grads, 2);

			assert_ok(lt_graph_run(graph, NULL, 0, grads, 2));
			lt_graph_free(graph);
		}
		assert_values(grads[0], 3, 3);
		assert_values(lt_min(grads[1], LT_ALL_AXES, false), 3);
		assert_values(lt_max(grads[1], LT_ALL_AXES, false), 3);
	}
	lt_mpi_reducer_free(reducer);
}

int main(void)
{
	assert_ok(lt_mpi_init());
	assert_ok(lt_mpi_share_cores());
	/* A rank that seems to be on another machine sends its buckets on a thread. */
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	if (rank)
		unsetenv("OMPI_COMM_WORLD_LOCAL_SIZE");
	world = lt_mpi_comm_new(MPI_COMM_WORLD);
	assert_int_equal(lt_mpi_size(world), RANKS);
	if (run_all_tests(NULL, NULL))
		return EXIT_FAILURE;
	lt_mpi_comm_free(world);
	return lt_mpi_finalize();
}
