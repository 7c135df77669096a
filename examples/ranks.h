/* SPDX-License-Identifier: MIT */
/* The processes that train together: one in ranks_alone.c, and those of mpirun in ranks_mpi.c. */
#ifndef RANKS_H
#define RANKS_H

#include <libtensor/tensor.h>

/* Call ranks_start() before any use of a device. */
void ranks_start(char **argv);
void ranks_finish(void);

int own_rank(void);
int rank_count(void);

/* Every rank calls these. They replace `x` with its sum over the ranks, or with rank 0's `x`. */
void ranks_sum(lt_tensor *x);
void ranks_copy_first(lt_tensor *x);

/* Makes later backward passes average the leaves' gradients over the ranks, as they go. */
void ranks_average_gradients(lt_tensor *const *leaves, size_t count);

#endif
