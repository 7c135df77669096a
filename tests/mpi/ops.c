/* SPDX-License-Identifier: MIT */
/* The ops, run by each of three ranks. All draw the same numbers, so each knows the others'. */
#include <dlfcn.h>
#include <libtensor/mpi.h>
#include <math.h>
#include <semaphore.h>
#include <stdio.h>
#include <string.h>

#include "../../mpi/share.h"
#include "support.h"

#define RANKS 3

static lt_mpi_comm *world;
static int rank;

/* MPI's profiling interface lets a program stand between the library and MPI. */
static const void *last_sent, *last_received;
static int sends_until_failure;

int MPI_Irecv(void *buf, int count, MPI_Datatype datatype, int source, int tag, MPI_Comm comm,
	      MPI_Request *request)
{
	last_received = buf;
	return PMPI_Irecv(buf, count, datatype, source, tag, comm, request);
}

int MPI_Isend(const void *buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm,
	      MPI_Request *request)
{
	last_sent = buf;
	if (sends_until_failure && --sends_until_failure == 0)
		count = -1;
	return PMPI_Isend(buf, count, datatype, dest, tag, comm, request);
}

static bool is_out_of_memory;

lt_tensor *lt_prod(const lt_tensor *x, lt_axes axes, bool keepdim)
{
	typeof(lt_prod) *real = (typeof(real))dlsym(RTLD_NEXT, "lt_prod");

	if (!is_out_of_memory)
		return real(x, axes, keepdim);
	lt_error_set(LT_ERR_MEMORY, "prod: out of memory");
	return NULL;
}

static lt_tensor *own_row(const lt_tensor *all)
{
	return lt_select(all, 0, rank);
}

static lt_tensor *filled(double value, int64_t count)
{
	return lt_full(lt_float(value), LT_SHAPE(count), LT_F32, NULL);
}

TEST(folds_are_those_of_the_stacked_tensors_in_every_dtype)
{
	lt_tensor *(*const folds[])(const lt_tensor *, lt_axes, bool) = { lt_sum, lt_prod, lt_min,
									  lt_max, lt_mean };

	for (lt_dtype dtype = LT_BOOL; dtype <= LT_F64; dtype++) {
		for (lt_mpi_fold fold = 0; fold <= (is_float(dtype) ? LT_MPI_MEAN : LT_MPI_MAX);
		     fold++) {
			lt_shape shape =
				LT_SHAPE(RANKS, RANKS, random_int(0, 5), random_int(1, 40));
			lt_tensor *all = random_tensor(shape, dtype), *result, *copies;
			lt_tensor *expected =
				lt_cast(folds[fold](on_reference(all), LT_AXES(0), false), dtype);
			double error = dtype == LT_BF16 ? 0x1p-7 :
				       dtype == LT_F16	? 0x1p-10 :
				       dtype == LT_F32	? 1e-6 :
							  1e-15;

			result = random_layout(own_row(all));
			assert_ok(lt_mpi_all_reduce_(world, result, fold));
			assert_close(result, expected, error, dtype < LT_F32 ? 1e-6 : error);
			copies = lt_mpi_all_gather(world, result);
			assert_same(copies, lt_expand(result, shape));
			assert_same(lt_mpi_all_reduce(world, own_row(all), fold), result);
			assert_close(
				lt_mpi_reduce_scatter(world, random_layout(own_row(all)), fold),
				own_row(expected), error, dtype < LT_F32 ? 1e-6 : error);
		}
	}
}

TEST(halves_are_rounded_once_integers_wrap_and_nan_wins)
{
	lt_tensor *halves =
		own_row(TENSOR(LT_F16, LT_SHAPE(RANKS, 2), 2048, 60000, 1, 60000, 1, -60000));
	lt_tensor *bytes = lt_full(lt_int(100), LT_SHAPE(256), LT_U8, NULL);
	lt_tensor *nans = own_row(TENSOR(LT_F32, LT_SHAPE(RANKS, 2), NAN, 1, 2, 3, 4, NAN));

	assert_values(lt_mpi_all_reduce(world, halves, LT_MPI_SUM), 2050, 60000);
	assert_same(lt_mpi_all_reduce(world, bytes, LT_MPI_SUM), lt_sub(bytes, lt_int(56)));
	assert_values(lt_mpi_all_reduce(world, nans, LT_MPI_MAX), NAN, NAN);
	assert_values(lt_mpi_all_reduce(world, lt_int(rank), LT_MPI_SUM), 3);
}

TEST(a_tensor_larger_than_the_stage_is_folded_in_rounds)
{
	const int64_t row = 400001;
	lt_tensor *counts = lt_arange(lt_int(0), lt_int(RANKS * row), lt_int(1), LT_I64, NULL);
	lt_tensor *x = lt_view(lt_mul(counts, lt_int(rank + 1)), LT_SHAPE(RANKS, row));
	lt_tensor *expected = lt_view(lt_mul(counts, lt_int(6)), LT_SHAPE(RANKS, row));

	assert_same(lt_mpi_reduce_scatter(world, x, LT_MPI_SUM), own_row(expected));
	assert_ok(lt_mpi_all_reduce_(world, x, LT_MPI_SUM));
	assert_same(x, expected);
}

TEST(values_move_unchanged_in_any_layout)
{
	for (lt_dtype dtype = LT_BOOL; dtype <= LT_F64; dtype++) {
		lt_tensor *all = random_tensor(LT_SHAPE(RANKS, random_int(0, 4), 5), dtype);
		lt_tensor *x = random_layout(own_row(all));
		lt_tensor *out = random_layout(lt_zeros_like(all, LT_NO_DTYPE, NULL));
		int root = (int)dtype % RANKS, next = (root + 1) % RANKS;

		assert_ok(lt_mpi_all_gather_into(out, world, x));
		assert_same(out, all);
		if (rank == root)
			assert_ok(lt_mpi_send(world, x, next));
		if (rank == next)
			assert_ok(lt_mpi_receive_(world, x, root));
		assert_same(x, lt_select(all, 0, rank == next ? root : rank));
		if (rank == root)
			assert_ok(lt_freeze(x));
		assert_ok(lt_mpi_broadcast_(world, x, root));
		assert_same(x, lt_select(all, 0, root));
	}
}

TEST(an_input_that_overlaps_the_output_is_read_first)
{
	lt_tensor *x = TENSOR(LT_F32, LT_SHAPE(RANKS, 1), rank, 10 + rank, 20 + rank);

	assert_ok(lt_mpi_all_gather_into(x, world, lt_select(x, 0, 1)));
	assert_values(x, 10, 11, 12);
	assert_ok(lt_mpi_all_reduce_into(lt_slice(x, 0, 1, 3, 1), world, lt_slice(x, 0, 0, 2, 1),
					 LT_MPI_SUM));
	assert_values(x, 10, 30, 33);
	assert_ok(lt_mpi_reduce_scatter_into(lt_select(x, 0, 0), world, x, LT_MPI_MAX));
	assert_values(lt_select(x, 0, 0), ((double[]){ 10, 30, 33 })[rank]);
}

TEST(mpi_is_given_the_tensors_own_memory)
{
	lt_tensor *x = lt_zeros(LT_SHAPE(RANKS, 8), LT_F32, ON_HOST);

	assert_ok(lt_mpi_all_reduce_(world, x, LT_MPI_SUM));
	assert_ptr_equal(last_sent, lt_data(own_row(x)));
	assert_ptr_equal(last_received, lt_data(lt_select(x, 0, (rank + 1) % RANKS)));
}

static lt_status wait_at_gate(const lt_host_data *data, void *gate)
{
	sem_wait(gate);
	return LT_OK;
}

/* Each rank holds up another of its streams, so left alone they would start in different orders. */
TEST(ops_on_several_streams_are_queued_and_keep_their_order)
{
	lt_tensor *x[RANKS], *doubled[RANKS];
	lt_stream *streams[RANKS];
	sem_t gate;

	sem_init(&gate, 0, 0);
	for (int i = 0; i < RANKS; i++)
		x[i] = lt_ones(LT_SHAPE(2), LT_F32, ON_HOST);
	for (int i = 0; i < RANKS; i++) {
		streams[i] = lt_stream_new("cpu", NULL);
		assert_ok(lt_use_stream(streams[i]));
		if (i == rank)
			assert_ok(lt_call_host(wait_at_gate, &gate, NULL, 0, NULL, 0, NULL));
		assert_ok(lt_mul_(x[i], lt_int(10 * i + rank)));
		assert_ok(lt_mpi_all_reduce_(world, x[i], LT_MPI_SUM));
		doubled[i] = lt_add(x[i], x[i]);
	}
	assert_ok(lt_mpi_barrier(world));
	assert_int_equal(lt_progress_of(x[RANKS - 1]), LT_PENDING);
	sem_post(&gate);
	for (int i = 0; i < RANKS; i++) {
		assert_values(doubled[i], 60 * i + 6, 60 * i + 6);
		assert_ok(lt_stream_synchronize(streams[i]));
		lt_stream_free(streams[i]);
	}
}

TEST(a_stream_of_the_tested_device_takes_ops_on_its_own_tensors)
{
	lt_stream *stream = lt_stream_new(tested_device(), NULL);
	lt_tensor *x;

	assert_ok(lt_use_stream(stream));
	x = lt_t(lt_add(lt_eye(2, 3, 1, LT_F32, NULL), lt_int(rank)));
	assert_ok(lt_mpi_all_reduce_(world, x, LT_MPI_SUM));
	assert_values(lt_neg(x), -3, -3, -6, -3, -3, -6);
	assert_ok(lt_stream_synchronize(stream));
	lt_stream_free(stream);
}

TEST(ranks_that_disagree_all_fail_and_change_nothing)
{
	lt_tensor *x = filled(1, 6);

	assert_fails(
		lt_mpi_all_reduce_(world, rank == 2 ? lt_view(x, LT_SHAPE(2, 3)) : x, LT_MPI_SUM),
		LT_ERR_ARGUMENT, "an all-reduce (sum) of f32 [2, 3]");
	assert_refused(lt_mpi_all_gather(world, rank ? x : lt_cast(x, LT_I32)), LT_ERR_ARGUMENT,
		       "an all-gather of i32 [6]");
	assert_fails(lt_mpi_all_reduce_(world, x, rank ? LT_MPI_SUM : LT_MPI_MAX), LT_ERR_ARGUMENT,
		     "(max)");
	assert_fails(lt_mpi_broadcast_(world, x, rank), LT_ERR_ARGUMENT, "a broadcast from rank");
	assert_fails(rank ? lt_mpi_barrier(world) : lt_mpi_broadcast_(world, x, 0), LT_ERR_ARGUMENT,
		     "a barrier");
	if (rank < 2) {
		assert_fails(lt_mpi_send(world, x, !rank), LT_ERR_ARGUMENT, "a transfer to rank 0");
		assert_fails(rank ? lt_mpi_receive_(world, x, 0) :
				    lt_mpi_send(world, filled(2, 7), 1),
			     LT_ERR_ARGUMENT, "f32 [7]");
	}
	assert_values(lt_mpi_all_reduce(world, x, LT_MPI_SUM), 3, 3, 3, 3, 3, 3);
}

TEST(one_ranks_bad_argument_fails_all)
{
	lt_tensor *x = filled(1, 2), *leaf = as_leaf(filled(1, 2)),
		  *frozen = lt_ones(LT_SHAPE(2), LT_F32, ON_HOST);

	assert_ok(lt_freeze(frozen));
	assert_fails(lt_mpi_all_reduce_(world, rank == 1 ? NULL : x, LT_MPI_SUM), LT_ERR_ARGUMENT,
		     rank == 1 ? "`x` is NULL" : "rank 1 failed: mpi_all_reduce_: `x` is NULL");
	assert_refused(lt_mpi_all_gather(world, rank ? x : lt_matmul(x, filled(1, 3))),
		       LT_ERR_SHAPE, "matmul");
	assert_fails(lt_mpi_broadcast_(world, rank ? x : leaf, 0), LT_ERR_STATE,
		     "requires a gradient");
	assert_fails(lt_mpi_broadcast_(world, rank == 2 ? frozen : x, 0), LT_ERR_STATE,
		     "read-only");
	assert_fails(lt_mpi_broadcast_(world, x, rank ? 0 : RANKS), LT_ERR_INDEX, "`root` is 3");
	assert_fails(lt_mpi_all_reduce_(world, x, rank ? LT_MPI_SUM : -1), LT_ERR_ARGUMENT,
		     "`fold`");
	assert_fails(lt_mpi_all_gather_into(x, world, x), LT_ERR_SHAPE, "`out` is f32 [2]");
	assert_refused(lt_mpi_reduce_scatter(world, x, LT_MPI_SUM), LT_ERR_SHAPE, "a row for each");
	assert_refused(lt_mpi_all_reduce(world, lt_int(1), LT_MPI_MEAN), LT_ERR_DTYPE,
		       "for floats");
	assert_refused(lt_mpi_all_gather(world, lt_to_device(x, "fake")), LT_ERR_DEVICE, "fake");
	assert_refused(lt_mpi_all_gather(world, lt_view(x, LT_SHAPE(2, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1,
								    1, 1, 1, 1, 1))),
		       LT_ERR_LIMIT, "axes");
	if (rank < 2)
		assert_fails(rank ? lt_mpi_receive_(world, LT_NONE, 0) : lt_mpi_send(world, x, 1),
			     LT_ERR_ARGUMENT, "`x` cannot be LT_NONE");
	assert_fails(lt_mpi_send(world, x, rank), LT_ERR_ARGUMENT, "`to` is this rank");
	assert_fails(lt_mpi_receive_(world, x, -1), LT_ERR_INDEX, "`from` is -1");
	assert_fails(lt_mpi_barrier(NULL), LT_ERR_ARGUMENT, "`comm` is NULL");
	assert_ok(lt_mpi_barrier(world));
}

/*
 * Such a view is written through a copy, so its error would otherwise come after the other ranks
 * had written theirs.
 */
TEST(one_ranks_unwritable_view_fails_all)
{
	lt_tensor *x = filled(1, 2), *frozen = lt_slice(filled(1, 4), 0, 0, 4, 2);
	lt_tensor *expanded = lt_expand(filled(1, 1), LT_SHAPE(2));

	assert_ok(lt_freeze(frozen));
	assert_fails(lt_mpi_all_reduce_(world, rank == 1 ? frozen : x, LT_MPI_SUM), LT_ERR_STATE,
		     "read-only");
	assert_fails(lt_mpi_all_reduce_(world, rank == 2 ? expanded : x, LT_MPI_SUM), LT_ERR_SHAPE,
		     "overlap");
	assert_values(x, 1, 1);
}

struct arguments {
	lt_mpi_comm *comm;
	lt_tensor *x, *out;
	lt_mpi_fold fold;
	int peer;
};

static const struct {
	const char *name, *peer;
	bool has_out, has_fold;
} ops[] = {
	{ "mpi_all_reduce", .has_fold = true },
	{ "mpi_all_reduce_", .has_fold = true },
	{ "mpi_all_reduce_into", .has_out = true, .has_fold = true },
	{ "mpi_all_gather" },
	{ "mpi_all_gather_into", .has_out = true },
	{ "mpi_reduce_scatter", .has_fold = true },
	{ "mpi_reduce_scatter_into", .has_out = true, .has_fold = true },
	{ "mpi_broadcast_", "root" },
	{ "mpi_send", "to" },
	{ "mpi_receive_", "from" },
};

static bool fails(size_t op, struct arguments a)
{
	/* clang-format off */
	switch (op) {
	case 0: return !lt_mpi_all_reduce(a.comm, a.x, a.fold);
	case 1: return lt_mpi_all_reduce_(a.comm, a.x, a.fold);
	case 2: return lt_mpi_all_reduce_into(a.out, a.comm, a.x, a.fold);
	case 3: return !lt_mpi_all_gather(a.comm, a.x);
	case 4: return lt_mpi_all_gather_into(a.out, a.comm, a.x);
	case 5: return !lt_mpi_reduce_scatter(a.comm, a.x, a.fold);
	case 6: return lt_mpi_reduce_scatter_into(a.out, a.comm, a.x, a.fold);
	case 7: return lt_mpi_broadcast_(a.comm, a.x, a.peer);
	case 8: return lt_mpi_send(a.comm, a.x, a.peer);
	default: return lt_mpi_receive_(a.comm, a.x, a.peer);
	}
	/* clang-format on */
}

static void assert_named(bool failed, const char *op, const char *argument)
{
	char start[64];

	snprintf(start, sizeof(start), "%s: `%s` ", op, argument);
	if (!failed || strncmp(lt_error_message(), start, strlen(start)) != 0)
		fail_msg("expected \"%s\"; have \"%s\"", start, lt_error_message());
	lt_error_clear();
}

#define ASSERT_NAMED(field, value, argument)                          \
	do {                                                          \
		struct arguments bad = good;                          \
		bad.field = (value);                                  \
		assert_named(fails(op, bad), ops[op].name, argument); \
	} while (0)

static void sweep_op(size_t op, struct arguments good)
{
	lt_tensor *leaf = filled(1, RANKS), *one_row = filled(1, 1);
	lt_tensor *tensors[] = { NULL, LT_NONE, lt_to_device(good.x, "fake"), leaf };
	const int numbers[] = { -1, LT_MPI_MEAN + 1, INT_MIN, INT_MAX };

	assert_ok(lt_set_requires_grad(leaf, true));
	ASSERT_NAMED(comm, NULL, "comm");
	ASSERT_NAMED(comm, (lt_mpi_comm *)LT_NONE, "comm");
	for (size_t i = 0; i < ARRAY_SIZE(tensors); i++) {
		ASSERT_NAMED(x, tensors[i], "x");
		if (ops[op].has_out)
			ASSERT_NAMED(out, tensors[i], "out");
	}
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
		if (ops[op].has_fold)
			ASSERT_NAMED(fold, numbers[i], "fold");
		if (ops[op].peer)
			ASSERT_NAMED(peer, numbers[i], ops[op].peer);
	}
	if (ops[op].has_fold)
		ASSERT_NAMED(x, lt_cast(good.x, LT_I32), "x");
	if (strstr(ops[op].name, "scatter")) {
		ASSERT_NAMED(x, one_row, "x");
		ASSERT_NAMED(x, lt_select(one_row, 0, 0), "x");
	}
	if (ops[op].has_out) {
		ASSERT_NAMED(out, filled(1, 7), "out");
		ASSERT_NAMED(out, lt_cast(good.x, LT_F64), "out");
	}
}

/* All ranks make the same mistake, so each has an error of its own. */
TEST(a_bad_argument_is_named_with_its_function)
{
	struct arguments good = { world, filled(1, RANKS), filled(1, RANKS), LT_MPI_MEAN, !rank };

	for (size_t op = 0; op < ARRAY_SIZE(ops); op++)
		if (rank < 2 || !ops[op].peer || strcmp(ops[op].peer, "root") == 0)
			sweep_op(op, good);
	assert_named(lt_mpi_rank(NULL) == -1, "mpi_rank", "comm");
	assert_named(lt_mpi_size(NULL) == -1, "mpi_size", "comm");
	assert_named(lt_mpi_barrier(NULL), "mpi_barrier", "comm");
	assert_named(!lt_mpi_comm_new(NULL), "mpi_comm_new", "parent");
	assert_named(!lt_mpi_comm_new(MPI_COMM_NULL), "mpi_comm_new", "parent");
	lt_mpi_comm_free(NULL);
	assert_ok(lt_mpi_barrier(world));
}

static lt_status break_down(const lt_host_data *data, void *context)
{
	return lt_error_set(LT_ERR_FORMAT, "a torn record");
}

TEST(a_failed_operand_marks_the_outputs_of_all_ranks)
{
	lt_tensor *x = lt_ones(LT_SHAPE(2), LT_F32, ON_HOST), *sum;
	lt_stream *stream = lt_stream_new("cpu", NULL);

	assert_ok(lt_use_stream(stream));
	if (rank == 1)
		assert_ok(lt_call_host(break_down, NULL, NULL, 0, &x, 1, NULL));
	sum = lt_mpi_all_reduce(world, x, LT_MPI_SUM);
	assert_made(sum);
	assert_fails(lt_synchronize(sum), LT_ERR_FORMAT,
		     rank == 1 ? "a torn" : "rank 1 failed: a torn");
	lt_stream_free(stream);
	assert_refused(lt_mpi_all_gather(world, x), LT_ERR_FORMAT, "a torn record");
	assert_refused(lt_mpi_all_gather(world, lt_flip(x, LT_AXES(0))), LT_ERR_FORMAT,
		       "a torn record");
	assert_ok(lt_clear_failure(x));
	assert_values(lt_mpi_all_reduce(world, x, LT_MPI_SUM), 3, 3);
}

static lt_status sum_on_stream(lt_tensor *grad, void *stream)
{
	lt_stream *computing = lt_current_stream();
	lt_status status = lt_use_stream(stream) ?: lt_mpi_all_reduce_(world, grad, LT_MPI_SUM);

	return lt_use_stream(computing) ?: status;
}

TEST(a_hook_sums_each_gradient_of_several_passes_once)
{
	lt_tensor *x = lt_zeros(LT_SHAPE(2), LT_F32, NULL);
	lt_stream *stream = lt_stream_new("cpu", NULL);

	assert_ok(lt_set_requires_grad(x, true) || lt_set_grad_hook(x, sum_on_stream, stream));
	for (int pass = 0; pass < 3; pass++)
		assert_ok(lt_backward_from(x, TENSOR(LT_F32, LT_SHAPE(2), rank + 1, pass), NULL));
	assert_values(lt_grad(x), 3 * (1 + 2 + 3), RANKS * (0 + 1 + 2));
	lt_stream_free(stream);
}

TEST(a_fold_that_runs_out_of_memory_fails_on_all_ranks)
{
	is_out_of_memory = rank == 2;
	assert_fails(lt_mpi_all_reduce_(world, filled(1, 6), LT_MPI_PROD), LT_ERR_MEMORY,
		     "prod: out of memory");
	assert_refused(lt_mpi_reduce_scatter(world, filled(1, RANKS), LT_MPI_PROD), LT_ERR_MEMORY,
		       "prod: out of memory");
	is_out_of_memory = false;
	assert_values(lt_mpi_all_reduce(world, filled(2, 1), LT_MPI_PROD), 8);
}

TEST(a_programs_own_communicator_is_adopted_and_left_as_it_was)
{
	MPI_Errhandler handler;
	lt_mpi_comm *comm;
	MPI_Comm evens;

	MPI_Comm_split(MPI_COMM_WORLD, rank % 2, -rank, &evens);
	MPI_Comm_set_errhandler(evens, MPI_ERRORS_ARE_FATAL);
	comm = lt_mpi_comm_new(evens);
	MPI_Comm_get_errhandler(evens, &handler);
	assert_ptr_equal(handler, MPI_ERRORS_ARE_FATAL);
	MPI_Errhandler_free(&handler);
	MPI_Comm_free(&evens);
	assert_int_equal(lt_mpi_size(comm), rank % 2 ? 1 : 2);
	assert_int_equal(lt_mpi_rank(comm), rank == 0);
	assert_values(lt_mpi_all_reduce(comm, filled(rank + 1, 1), LT_MPI_SUM), rank % 2 ? 2 : 4);
	lt_mpi_comm_free(comm);
	assert_refused(lt_mpi_comm_new(MPI_COMM_NULL), LT_ERR_ARGUMENT, "`parent`");
	assert_fails(lt_mpi_finalize(), LT_ERR_STATE, "1 communicator(s) have not been freed");
}

TEST(an_error_of_mpi_is_returned_and_ends_that_communicator_alone)
{
	lt_mpi_comm *comm = lt_mpi_comm_new(MPI_COMM_WORLD);

	sends_until_failure = 1;
	assert_fails(lt_mpi_all_reduce_(comm, filled(1, 6), LT_MPI_SUM), LT_ERR_DEVICE,
		     "mpi_all_reduce_: MPI failed: MPI_ERR_COUNT");
	assert_fails(lt_mpi_barrier(comm), LT_ERR_DEVICE, "MPI_ERR_COUNT");
	lt_mpi_comm_free(comm);
	assert_ok(lt_mpi_barrier(world));
}

static void assert_share(const char *allowed, int index, int count, const char *expected)
{
	hwloc_bitmap_t cpus = hwloc_bitmap_alloc();
	hwloc_topology_t machine;
	char text[64];

	hwloc_topology_init(&machine);
	hwloc_topology_set_synthetic(machine, "package:2 [numa] core:4 pu:2");
	hwloc_topology_load(machine);
	hwloc_bitmap_list_sscanf(cpus, allowed);
	assert_int_equal(narrow_to_share(machine, cpus, index, count), 0);
	hwloc_bitmap_list_snprintf(text, sizeof(text), cpus);
	assert_string_equal(text, expected);
	hwloc_topology_destroy(machine);
	hwloc_bitmap_free(cpus);
}

TEST(ranks_get_a_node_each_or_else_a_part_of_one)
{
	assert_share("0-15", 0, 1, "0-15");
	assert_share("0-15", 0, 2, "0-7");
	assert_share("0-15", 1, 2, "8-15");
	assert_share("0-15", 1, 3, "4-7");
	assert_share("0-15", 2, 3, "8-15");
	assert_share("0-15", 3, 4, "12-15");
	assert_share("8-11", 1, 2, "10-11");
	assert_share("5", 1, 2, "5");
}

int main(void)
{
	assert_ok(lt_mpi_init());
	assert_ok(lt_mpi_share_cores());
	world = lt_mpi_comm_new(MPI_COMM_WORLD);
	rank = lt_mpi_rank(world);
	assert_int_equal(lt_mpi_size(world), RANKS);
	if (run_all_tests(NULL, NULL))
		return EXIT_FAILURE;
	lt_mpi_comm_free(world);
	return lt_mpi_finalize();
}
