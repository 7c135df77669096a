/* SPDX-License-Identifier: MIT */
/* Checking that all ranks make the same call, so that they fail together or not at all. */
#include "agree.h"

#include <stdio.h>
#include <string.h>

#include "hash.h"
#include "wire.h"

struct signature failed_signature(lt_status status, const char *message)
{
	struct signature signature = { status };

	snprintf(signature.text, sizeof(signature.text), "%s", message);
	return signature;
}

static lt_status compare(const char *op, const struct signature signatures[2], const int ranks[2])
{
	for (int i = 0; i < 2; i++)
		if (signatures[i].status)
			return lt_error_set_in(signatures[i].status, op, "rank %d failed: %s",
					       ranks[i], signatures[i].text);
	if (strcmp(signatures[0].text, signatures[1].text) == 0)
		return LT_OK;
	return lt_error_set_in(LT_ERR_ARGUMENT, op, "rank %d asks for %s, and rank %d for %s",
			       ranks[0], signatures[0].text, ranks[1], signatures[1].text);
}

static lt_status agree_with_one(const char *op, lt_mpi_comm *comm, int peer,
				const struct signature *own)
{
	struct signature signatures[2] = { *own };

	TRY(wire_handshake(op, comm, (struct message){ peer, own, sizeof(*own) },
			   (struct message){ peer, &signatures[1], sizeof(*own) }));
	return own->status ?: compare(op, signatures, (int[]){ comm->rank, peer });
}

/*
 * The ranks first compare hashes, and send their texts only if the least and the greatest hash
 * differ. A failure has the hash -1, so that it is always the least.
 */
static lt_status agree_with_all(const char *op, lt_mpi_comm *comm, const struct signature *own)
{
	long hash = own->status ? -1 : (long)(hash_of(own->text, strlen(own->text)) >> 1);
	struct ranked ends[2] = { { hash, comm->rank }, { -hash, comm->rank } };
	struct signature signatures[2];

	TRY(wire_min(op, comm, ends));
	if (ends[0].value == -ends[1].value)
		return own->status;
	for (int i = 0; i < 2; i++) {
		signatures[i] = *own;
		TRY(wire_broadcast(op, comm,
				   (struct message){ ends[i].rank, &signatures[i], sizeof(*own) }));
	}
	return own->status ?: compare(op, signatures, (int[]){ ends[0].rank, ends[1].rank });
}

lt_status agree(const char *op, lt_mpi_comm *comm, int peer, const struct signature *own)
{
	if (comm->has_timed_out)
		return lt_error_set_in(LT_ERR_TIMEOUT, op, "an earlier op has timed out");
	TRY(check_mpi(op, comm->failure));
	return peer == ALL_RANKS ? agree_with_all(op, comm, own) :
				   agree_with_one(op, comm, peer, own);
}

lt_status agree_on_outcome(const char *op, lt_mpi_comm *comm, lt_status status)
{
	const struct signature signature =
		failed_signature(status, status ? lt_error_message() : "");

	return agree(op, comm, ALL_RANKS, &signature);
}
