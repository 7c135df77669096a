/* SPDX-License-Identifier: MIT */
/* libtensor's conventions for errors, on the public API alone. */
#ifndef LT_MPI_STATUS_H
#define LT_MPI_STATUS_H

#include <libtensor/mpi.h>

#define TRY(call)                              \
	do {                                   \
		lt_status try_status = (call); \
		if (try_status)                \
			return try_status;     \
	} while (0)

/* Returns the status of a failure that is already recorded. */
static inline lt_status failed(void)
{
	lt_status status = lt_error_status();

	return status ? status : LT_ERR_STATE;
}

/* Returns true for a NULL or LT_NONE argument. NULL keeps an error that is already recorded. */
#define INVALID_ARG(op, argument) is_invalid_arg(op, #argument, argument)

static inline bool is_invalid_arg(const char *op, const char *name, const void *argument)
{
	if (argument == LT_NONE)
		lt_error_set_in(LT_ERR_ARGUMENT, op, "`%s` cannot be LT_NONE", name);
	else if (!argument && !lt_error_status())
		lt_error_set_in(LT_ERR_ARGUMENT, op, "`%s` is NULL", name);
	return !argument || argument == LT_NONE;
}

/* Turns the code that an MPI function returned into a status, and records any error. */
static inline lt_status check_mpi(const char *op, int code)
{
	char text[MPI_MAX_ERROR_STRING] = "";
	int length;

	if (code == MPI_SUCCESS)
		return LT_OK;
	MPI_Error_string(code, text, &length);
	lt_error_set_in(LT_ERR_DEVICE, op, "MPI failed: %s", text);
	return LT_ERR_DEVICE;
}

#endif
