/* SPDX-License-Identifier: MIT */
/* The processes that train together. ranks_alone.c has one, and ranks_mpi.c those of mpirun. */
#ifndef RANKS_H
#define RANKS_H

#include <libtensor/tensor.h>

/* The first comes before any use of a device. */
void ranks_start(char **argv);
void ranks_finish(void);

int own_rank(void);
int rank_count(void);

/* Every rank calls these, which replace `x` with the sum of all, or with that of rank 0. */
void ranks_sum(lt_tensor *x);
void ranks_copy_first(lt_tensor *x);

/* From now on, backward passes sum this leaf's gradient over the ranks while they go on. */
void ranks_sum_gradients(lt_tensor *leaf);

#endif
