/* SPDX-License-Identifier: MIT */
/* A checkpoint holds all that training changes, so that a job that was stopped can resume. */
#ifndef CHECKPOINT_H
#define CHECKPOINT_H

#include "network.h"

struct training {
	struct network network;
	lt_optimizer *adam;
	lt_generator *random;
	int64_t epochs_done;
};

/* A checkpoint is also a valid file of weights, which network_load() can read. */
void checkpoint_save(const struct training *training, const char *path);

/* Returns false if there is no such file. */
bool checkpoint_load(struct training *training, const char *path);

/* Gives every rank the state of rank 0, which is the only rank that reads or writes the files. */
void checkpoint_share(struct training *training);

#endif
