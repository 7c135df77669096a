/* SPDX-License-Identifier: MIT */
/* What the launcher has told this rank through PMIx. MPI must be running. */
#ifndef LT_MPI_PMIX_H
#define LT_MPI_PMIX_H

/* Each returns a string for the caller to free, or NULL if there is none under `key`. */
char *pmix_job_string(const char *key);
char *pmix_rank_string(const char *key);

#endif
