/* SPDX-License-Identifier: MIT */
/* All that training changes, in one file, so that a job that was stopped can go on. */
#ifndef CHECKPOINT_H
#define CHECKPOINT_H

#include "network.h"

struct training {
	struct network network;
	lt_optimizer *adam;
	lt_generator *random;
	int64_t epochs_done;
};

/* The file is also one of weights, for network_load(). */
void checkpoint_save(const struct training *training, const char *path);

/* False if there is no such file. */
bool checkpoint_load(struct training *training, const char *path);

/* Gives every rank the state of rank 0, which alone touches the files. */
void checkpoint_share(struct training *training);

#endif
