// SPDX-License-Identifier: MIT
/* Each rank prints how many there are, as an all-reduce counts them. */
#include <iostream>
#include <libtensor/mpi.h>

int main()
{
	if (lt_mpi_init())
		return 1;

	lt_mpi_comm *comm = lt_mpi_comm_new(MPI_COMM_WORLD);
	lt_tensor *one = lt_ones(LT_SHAPE(1), LT_F32, NULL);
	float ranks;

	if (lt_item(lt_mpi_all_reduce(comm, one, LT_MPI_SUM), LT_F32, &ranks))
		return 1;
	std::cout << ranks << '\n';
	lt_mpi_comm_free(comm);
	return lt_mpi_finalize();
}
