/* SPDX-License-Identifier: MIT */
/* MPI's own life, and the handles that must not outlive it. */
#ifndef LT_MPI_RUNTIME_H
#define LT_MPI_RUNTIME_H

#include "status.h"

/* Fails unless this thread may call MPI now. Open MPI would abort. */
lt_status check_running(const char *op);

/* Whether a stream's thread may call it too. */
bool allows_any_thread(void);

/* The ranks of `parent` that give the same color, by key and then rank. Its errors are returned. */
lt_status handle_split(const char *op, MPI_Comm parent, int color, int key, MPI_Comm *handle);
void handle_free(MPI_Comm handle);

#endif
