/* SPDX-License-Identifier: MIT */
/* Tensors between processes. Build with `pkg-config --cflags --libs libtensor-mpi`. */
#ifndef LIBTENSOR_MPI_H
#define LIBTENSOR_MPI_H

/* MPI's withdrawn C++ bindings need a library of their own. For them, include mpi.h first. */
#ifndef OMPI_SKIP_MPICXX
#define OMPI_SKIP_MPICXX 1
#endif

#include <libtensor/tensor.h>
#include <mpi.h>

LT_BEGIN_DECLS

/*
 * Start and end MPI, on the same thread; they do nothing if the program started it itself. Every
 * communicator must be freed before the end. A rank that fails should exit without ending MPI,
 * which waits for the others: mpirun then ends them. Open MPI exits if it cannot start at all, and
 * it or its hwloc may crash if memory runs out. Starting it here makes MPI_COMM_WORLD return its
 * errors, to the program's own calls too.
 */
LT_API lt_status lt_mpi_init(void);
LT_API lt_status lt_mpi_finalize(void);

/*
 * Binds this process to a share of its machine's cores that no other rank has: a NUMA node, if
 * there are as many ranks as nodes. It replaces mpirun's default binding, and stays inside one that
 * differs from that or that mpirun's options chose. All ranks call it, before libtensor first uses
 * a device and so counts its cores.
 */
LT_API lt_status lt_mpi_share_cores(void);

/*
 * A group of ranks, all of which make and free it together. Its messages are apart from those of
 * `parent`, which stays the program's: MPI_COMM_WORLD, or any other intracommunicator.
 */
typedef struct lt_mpi_comm lt_mpi_comm;

LT_API lt_mpi_comm *lt_mpi_comm_new(MPI_Comm parent);

/* Waits for its queued calls. In a capture, where nothing can wait, it fails and frees nothing. */
LT_API void lt_mpi_comm_free(lt_mpi_comm *comm);

/* -1 on failure. */
LT_API int lt_mpi_rank(const lt_mpi_comm *comm);
LT_API int lt_mpi_size(const lt_mpi_comm *comm);

/*
 * The rest are ops of the current stream, as by lt_call_host(): no gradient passes through them,
 * and they cannot be captured. Those of one communicator also run in the order of their calls,
 * whatever their streams; so one thread at a time may use it, and all ranks call in the same order.
 * Unless MPI has MPI_THREAD_MULTIPLE, as lt_mpi_init() asks, each is done when its call returns.
 *
 * A contiguous tensor in host memory is sent and received where it lies; others, through a copy.
 *
 * Before any value moves, the ranks compare their calls. If those differ, or a rank has a bad
 * argument or a failed operand, the op fails on them all, and the communicator stays good. But
 * a rank with a bad `comm`, `to` or `from` has no one to tell. A failure of MPI itself is
 * LT_ERR_DEVICE, and fails all that communicator's later ops. It may leave an output half written,
 * as may a fold that runs out of memory.
 */

/*
 * What lt_sum() and its like would give over the ranks' stacked tensors, converted back to their
 * dtype: integers wrap, and half types are rounded once. The mean is for floats.
 */
typedef enum lt_mpi_fold {
	LT_MPI_SUM = 0,
	LT_MPI_PROD = 1,
	LT_MPI_MIN = 2,
	LT_MPI_MAX = 3,
	LT_MPI_MEAN = 4
} lt_mpi_fold;

/* Folds the ranks' tensors, element by element. All get the same bits. */
LT_API lt_tensor *lt_mpi_all_reduce(lt_mpi_comm *comm, const lt_tensor *x, lt_mpi_fold fold);
LT_API lt_status lt_mpi_all_reduce_(lt_mpi_comm *comm, lt_tensor *x, lt_mpi_fold fold);
LT_API lt_status lt_mpi_all_reduce_into(lt_tensor *out, lt_mpi_comm *comm, const lt_tensor *x,
					lt_mpi_fold fold);

/* Stacks them along a new first axis, in the order of the ranks. */
LT_API lt_tensor *lt_mpi_all_gather(lt_mpi_comm *comm, const lt_tensor *x);
LT_API lt_status lt_mpi_all_gather_into(lt_tensor *out, lt_mpi_comm *comm, const lt_tensor *x);

/* The first axis has a row for each rank, which gets the fold of that row, without the axis. */
LT_API lt_tensor *lt_mpi_reduce_scatter(lt_mpi_comm *comm, const lt_tensor *x, lt_mpi_fold fold);
LT_API lt_status lt_mpi_reduce_scatter_into(lt_tensor *out, lt_mpi_comm *comm, const lt_tensor *x,
					    lt_mpi_fold fold);

/* Overwrites `x` with that of rank `root`, which only reads its own. */
LT_API lt_status lt_mpi_broadcast_(lt_mpi_comm *comm, lt_tensor *x, int root);

/* Between two ranks. Each waits for the other, however small the tensor is. */
LT_API lt_status lt_mpi_send(lt_mpi_comm *comm, const lt_tensor *x, int to);
LT_API lt_status lt_mpi_receive_(lt_mpi_comm *comm, lt_tensor *x, int from);

/* It ends on no rank before every rank's stream has reached it. */
LT_API lt_status lt_mpi_barrier(lt_mpi_comm *comm);

LT_END_DECLS

#endif
