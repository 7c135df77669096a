/* SPDX-License-Identifier: MIT */
/* Tensors between processes. Build with `pkg-config --cflags --libs libtensor-mpi`. */
#ifndef LIBTENSOR_MPI_H
#define LIBTENSOR_MPI_H

/* MPI's withdrawn C++ bindings need a library of their own. To use them, include mpi.h first. */
#ifndef OMPI_SKIP_MPICXX
#define OMPI_SKIP_MPICXX 1
#endif

#include <libtensor/tensor.h>
#include <mpi.h>

LT_BEGIN_DECLS

/*
 * These start and end MPI, and must be called on the same thread. They do nothing if the program
 * started MPI itself. Free every communicator before lt_mpi_finalize(). A rank that fails should
 * exit without that call, which would wait for the other ranks; mpirun then ends them. Open MPI
 * exits if it cannot start at all, and it or its hwloc may crash if memory runs out. lt_mpi_init()
 * makes MPI_COMM_WORLD return its errors, to the program's own MPI calls too.
 */
LT_API lt_status lt_mpi_init(void);
LT_API lt_status lt_mpi_finalize(void);

/*
 * Binds this process to a share of its machine's cores that no other rank has. The share is a NUMA
 * node if there are as many ranks as nodes. It replaces mpirun's default binding, but stays inside
 * any other binding, and inside one that mpirun's options chose. All ranks must call this before
 * libtensor first uses a device, which is when it counts its cores.
 *
 * Before MPI has started, the ranks cannot ask one another. The call then goes by the variables of
 * mpirun or srun, and acts only if the rank is not bound, or has Open MPI 4's default binding.
 */
LT_API lt_status lt_mpi_share_cores(void);

/*
 * A communicator is a group of ranks, all of which make and free it together. Its messages do not
 * mix with those of `parent`, which the program still owns. `parent` is MPI_COMM_WORLD, or any
 * other intracommunicator.
 */
typedef struct lt_mpi_comm lt_mpi_comm;

LT_API lt_mpi_comm *lt_mpi_comm_new(MPI_Comm parent);

/*
 * Waits for the communicator's queued calls, and frees it. During a capture, where nothing can
 * wait, it fails and frees nothing. A graph or a reducer that uses it fails from then on.
 */
LT_API void lt_mpi_comm_free(lt_mpi_comm *comm);

/*
 * Has exit() end MPI, in place of lt_mpi_finalize(). It ends the whole job with an error instead,
 * if its status is not 0, or if another rank of `comm` makes one more collective call.
 */
LT_API lt_status lt_mpi_finalize_at_exit(lt_mpi_comm *comm);

/*
 * A collective that waits over `seconds` for another rank to call it fails with LT_ERR_TIMEOUT, as
 * do the communicator's later ops, so exit then. A negative time, the default, waits forever.
 */
LT_API lt_status lt_mpi_set_timeout(lt_mpi_comm *comm, double seconds);

/* These return this process's rank and the number of ranks, or -1 on failure. */
LT_API int lt_mpi_rank(const lt_mpi_comm *comm);
LT_API int lt_mpi_size(const lt_mpi_comm *comm);

/*
 * The functions below are ops of the current stream, as lt_call_host() makes them: no gradient
 * passes through them, and a graph can hold them. The ops of one communicator also run in the
 * order of their calls, whatever their streams. So one thread at a time may use a communicator, and
 * all ranks must call in the same order. If MPI lacks MPI_THREAD_MULTIPLE, which lt_mpi_init() asks
 * for, each op is done when its call returns.
 *
 * A contiguous tensor in host memory is sent and received in place. Other tensors go through a
 * copy.
 *
 * Before any value moves, the ranks compare their calls. If the calls differ, or a rank has a bad
 * argument or a failed operand, the op fails on all ranks, and the communicator stays usable. But a
 * rank with a bad `comm`, `to` or `from` cannot tell any other. A failure of MPI itself is
 * LT_ERR_DEVICE, and fails all that communicator's later ops. It may leave an output half written,
 * and so may a reduction that runs out of memory.
 */

/*
 * A fold is a reduction over the ranks. It gives what lt_sum() or a similar op would give for the
 * ranks' stacked tensors, converted back to their dtype: integers wrap, and half types are rounded
 * once. The mean takes only floats.
 */
typedef enum lt_mpi_fold {
	LT_MPI_SUM = 0,
	LT_MPI_PROD = 1,
	LT_MPI_MIN = 2,
	LT_MPI_MAX = 3,
	LT_MPI_MEAN = 4
} lt_mpi_fold;

/* These reduce the ranks' tensors, element by element. All ranks get the same bits. */
LT_API lt_tensor *lt_mpi_all_reduce(lt_mpi_comm *comm, const lt_tensor *x, lt_mpi_fold fold);
LT_API lt_status lt_mpi_all_reduce_(lt_mpi_comm *comm, lt_tensor *x, lt_mpi_fold fold);
LT_API lt_status lt_mpi_all_reduce_into(lt_tensor *out, lt_mpi_comm *comm, const lt_tensor *x,
					lt_mpi_fold fold);

/* These stack the ranks' tensors along a new first axis, in the order of the ranks. */
LT_API lt_tensor *lt_mpi_all_gather(lt_mpi_comm *comm, const lt_tensor *x);
LT_API lt_status lt_mpi_all_gather_into(lt_tensor *out, lt_mpi_comm *comm, const lt_tensor *x);

/*
 * The first axis of `x` has a row for each rank. Rank i gets the reduction of all the ranks' rows
 * i, without that axis.
 */
LT_API lt_tensor *lt_mpi_reduce_scatter(lt_mpi_comm *comm, const lt_tensor *x, lt_mpi_fold fold);
LT_API lt_status lt_mpi_reduce_scatter_into(lt_tensor *out, lt_mpi_comm *comm, const lt_tensor *x,
					    lt_mpi_fold fold);

/* Overwrites `x` on every rank with the `x` of rank `root`. The root only reads its tensor. */
LT_API lt_status lt_mpi_broadcast_(lt_mpi_comm *comm, lt_tensor *x, int root);

/* These move a tensor between two ranks. Each waits for the other, however small the tensor is. */
LT_API lt_status lt_mpi_send(lt_mpi_comm *comm, const lt_tensor *x, int to);
LT_API lt_status lt_mpi_receive_(lt_mpi_comm *comm, lt_tensor *x, int from);

/* The barrier ends on no rank before every rank's stream has reached it. */
LT_API lt_status lt_mpi_barrier(lt_mpi_comm *comm);

/*
 * A reducer replaces the gradients of a model's parameters with their means over the ranks, in each
 * backward pass that reaches one of them. All ranks get the same bits. It sends a bucket of
 * gradients as soon as the pass has completed them, in a graph too. Another thread does that while
 * the pass goes on, unless the job is on one machine and the rank has one processor. It uses the
 * leaves' hooks.
 */
typedef struct lt_mpi_reducer lt_mpi_reducer;

typedef struct lt_mpi_reducer_options {
	size_t size;
	size_t bucket_bytes; /* 25 MiB by default; a bucket also has at most 31 gradients */
	/*
	 * A parameter that has a gradient on no rank keeps none. It is an error, on all ranks, for
	 * one to have a gradient on only some. With this option the others give zeros instead, but
	 * a graph cannot hold the pass.
	 */
	bool find_unused_parameters;
} lt_mpi_reducer_options;

#define LT_MPI_REDUCER(...) LT_OPTIONS(lt_mpi_reducer_options, __VA_ARGS__)

/*
 * All ranks list the same parameters, best in the order in which the model uses them. Those that
 * are frozen are skipped. The reducer retains them, and does not make their values equal.
 */
LT_API lt_mpi_reducer *lt_mpi_reducer_new(lt_mpi_comm *comm, lt_tensor *const *parameters,
					  size_t count, const lt_mpi_reducer_options *options);
LT_API void lt_mpi_reducer_free(lt_mpi_reducer *reducer);

/*
 * A reducer starts enabled. While it is not, the gradients of each rank add up, and the next pass
 * with it averages those sums. Call this also after freezing or thawing a parameter.
 */
LT_API lt_status lt_mpi_reducer_enable(lt_mpi_reducer *reducer, bool enabled);

/*
 * A pass that reaches none of the parameters, or fails before it does, sends nothing, and the other
 * ranks take this rank's next pass for it. If that can happen, expect a pass in each forward pass,
 * and call lt_mpi_after_backward() with the status of every backward pass. If that pass has reached
 * no reducer, those that this thread expects a pass of send their gradients as they are, or else
 * the error. It returns `status`, or its own failure.
 */
LT_API lt_status lt_mpi_reducer_expect_pass(lt_mpi_reducer *reducer);
LT_API lt_status lt_mpi_after_backward(lt_status status);

LT_END_DECLS

#endif
