/* SPDX-License-Identifier: MIT */
/* Making sure that the ranks mean the same, so that they fail together or not at all. */
#include "agree.h"

#include <stdio.h>
#include <string.h>

#include "hash.h"
#include "wire.h"

struct claim failed_claim(lt_status status, const char *message)
{
	struct claim claim = { status };

	snprintf(claim.text, sizeof(claim.text), "%s", message);
	return claim;
}

static lt_status compare(const char *op, const struct claim claims[2], const int ranks[2])
{
	for (int i = 0; i < 2; i++)
		if (claims[i].status)
			return lt_error_set_in(claims[i].status, op, "rank %d failed: %s", ranks[i],
					       claims[i].text);
	if (strcmp(claims[0].text, claims[1].text) == 0)
		return LT_OK;
	return lt_error_set_in(LT_ERR_ARGUMENT, op, "rank %d asks for %s, and rank %d for %s",
			       ranks[0], claims[0].text, ranks[1], claims[1].text);
}

static lt_status agree_with_one(const char *op, lt_mpi_comm *comm, int peer,
				const struct claim *own)
{
	struct claim claims[2] = { *own };

	TRY(wire_greet(op, comm, (struct message){ peer, own, sizeof(*own) },
		       (struct message){ peer, &claims[1], sizeof(*own) }));
	return own->status ?: compare(op, claims, (int[]){ comm->rank, peer });
}

/* The words travel only if the least and the greatest hash differ. A failure is less than any. */
static lt_status agree_with_all(const char *op, lt_mpi_comm *comm, const struct claim *own)
{
	long hash = own->status ? -1 : (long)(hash_of(own->text, strlen(own->text)) >> 1);
	struct ranked ends[2] = { { hash, comm->rank }, { -hash, comm->rank } };
	struct claim claims[2];

	TRY(wire_least(op, comm, ends, 2));
	if (ends[0].value == -ends[1].value)
		return own->status;
	for (int i = 0; i < 2; i++) {
		claims[i] = *own;
		TRY(wire_broadcast(op, comm,
				   (struct message){ ends[i].rank, &claims[i], sizeof(*own) }));
	}
	return own->status ?: compare(op, claims, (int[]){ ends[0].rank, ends[1].rank });
}

lt_status agree(const char *op, lt_mpi_comm *comm, int peer, const struct claim *own)
{
	TRY(check_mpi(op, comm->failure));
	return peer == ALL_RANKS ? agree_with_all(op, comm, own) :
				   agree_with_one(op, comm, peer, own);
}

lt_status agree_on_outcome(const char *op, lt_mpi_comm *comm, lt_status status)
{
	const struct claim claim = failed_claim(status, status ? lt_error_message() : "");

	return agree(op, comm, ALL_RANKS, &claim);
}
