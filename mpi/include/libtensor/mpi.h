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
 * wait, it fails and frees nothing.
 */
LT_API void lt_mpi_comm_free(lt_mpi_comm *comm);

/* These return this process's rank and the number of ranks, or -1 on failure. */
LT_API int lt_mpi_rank(const lt_mpi_comm *comm);
LT_API int lt_mpi_size(const lt_mpi_comm *comm);

/*
 * The functions below are ops of the current stream, as lt_call_host() makes them: no gradient
 * passes through them, and they cannot be captured. The ops of one communicator also run in the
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

LT_END_DECLS

#endif
