/* SPDX-License-Identifier: MIT */
/*
 * The extension holds a copy of libtensor-mpi, as it does of libtensor, but must load where Open
 * MPI is missing. That copy is compiled after this header, and looks up each symbol at first use.
 */
#ifndef LT_PYTHON_OPEN_MPI_H
#define LT_PYTHON_OPEN_MPI_H

#include <dlfcn.h>
#include <libtensor/mpi.h>

#define OPEN_MPI_SONAME "libmpi.so.40"

extern void *open_mpi; /* the library's handle, once distributed.c has loaded it */

static inline void *look_up(void *_Atomic *known, const char *name)
{
	void *address = *known;

	if (!address)
		*known = address = dlsym(open_mpi, name);
	return address;
}

#define LOOK_UP(name)                                    \
	(*({                                             \
		static void *_Atomic known;              \
		(typeof(&(name)))look_up(&known, #name); \
	}))

#define MPI_Abort LOOK_UP(MPI_Abort)
#define MPI_Cancel LOOK_UP(MPI_Cancel)
#define MPI_Comm_free LOOK_UP(MPI_Comm_free)
#define MPI_Comm_get_errhandler LOOK_UP(MPI_Comm_get_errhandler)
#define MPI_Comm_rank LOOK_UP(MPI_Comm_rank)
#define MPI_Comm_set_errhandler LOOK_UP(MPI_Comm_set_errhandler)
#define MPI_Comm_size LOOK_UP(MPI_Comm_size)
#define MPI_Comm_split LOOK_UP(MPI_Comm_split)
#define MPI_Comm_test_inter LOOK_UP(MPI_Comm_test_inter)
#define MPI_Errhandler_free LOOK_UP(MPI_Errhandler_free)
#define MPI_Error_string LOOK_UP(MPI_Error_string)
#define MPI_Finalize LOOK_UP(MPI_Finalize)
#define MPI_Finalized LOOK_UP(MPI_Finalized)
#define MPI_Iallreduce LOOK_UP(MPI_Iallreduce)
#define MPI_Ibcast LOOK_UP(MPI_Ibcast)
#define MPI_Init_thread LOOK_UP(MPI_Init_thread)
#define MPI_Irecv LOOK_UP(MPI_Irecv)
#define MPI_Is_thread_main LOOK_UP(MPI_Is_thread_main)
#define MPI_Isend LOOK_UP(MPI_Isend)
#define MPI_Query_thread LOOK_UP(MPI_Query_thread)
#define MPI_Request_get_status LOOK_UP(MPI_Request_get_status)
#define MPI_Wait LOOK_UP(MPI_Wait)
#define MPI_Wtime LOOK_UP(MPI_Wtime)
#define ompi_mpi_byte LOOK_UP(ompi_mpi_byte)
#define ompi_mpi_comm_null LOOK_UP(ompi_mpi_comm_null)
#define ompi_mpi_comm_world LOOK_UP(ompi_mpi_comm_world)
#define ompi_mpi_errors_return LOOK_UP(ompi_mpi_errors_return)
#define ompi_mpi_long_int LOOK_UP(ompi_mpi_long_int)
#define ompi_mpi_op_minloc LOOK_UP(ompi_mpi_op_minloc)
#define ompi_request_null LOOK_UP(ompi_request_null)

/* The ranks share out their cores before the library is loaded, if it ever is. */
#define MPI_Initialized(flag) (open_mpi ? LOOK_UP(MPI_Initialized)(flag) : MPI_SUCCESS)

#endif
