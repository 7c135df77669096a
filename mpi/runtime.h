/* SPDX-License-Identifier: MIT */
/* Starting and ending MPI, and counting the communicators that must be freed before the end. */
#ifndef LT_MPI_RUNTIME_H
#define LT_MPI_RUNTIME_H

#include "status.h"

/* Fails unless this thread may call MPI now. Open MPI would abort on such a call. */
lt_status check_running(const char *op);

bool has_started(void);
bool has_ended(void);

/* Ends MPI, unless the program has started it, even if communicators are left. */
void end_if_started_here(void);

/* Returns whether a stream's thread may call MPI too. */
bool allows_any_thread(void);

/* Works like MPI_Comm_split(), but the new handle returns its errors instead of aborting. */
lt_status handle_split(const char *op, MPI_Comm parent, int color, int key, MPI_Comm *handle);
void handle_free(MPI_Comm handle);

#endif
