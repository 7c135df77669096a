/* SPDX-License-Identifier: MIT */
/* How calls fail. The library never aborts and never prints. */
#ifndef LIBTENSOR_ERROR_H
#define LIBTENSOR_ERROR_H

#include <libtensor/base.h>

LT_BEGIN_DECLS

/*
 * A function returns an object or NULL, or else a status. On failure it records an error for the
 * calling thread; success leaves the record alone. Given NULL in place of an object, a function
 * fails and keeps the error that is already there, so a chain of calls needs one check at its end.
 */
typedef enum lt_status {
	LT_OK = 0,
	LT_ERR_ARGUMENT = 1,	 /* a value that the call cannot take */
	LT_ERR_SHAPE = 2,	 /* shapes or strides that do not fit */
	LT_ERR_DTYPE = 3,	 /* a dtype that the call cannot take */
	LT_ERR_INDEX = 4,	 /* an index or axis out of range, or an unknown name */
	LT_ERR_MEMORY = 5,	 /* out of memory */
	LT_ERR_LIMIT = 6,	 /* past a limit of the library or of the process */
	LT_ERR_STATE = 7,	 /* not allowed at this time, or on this object */
	LT_ERR_SYSTEM = 8,	 /* a system call failed: see lt_error_errno() */
	LT_ERR_FORMAT = 9,	 /* a malformed file */
	LT_ERR_DEVICE = 10,	 /* operands on different devices, or a device that failed */
	LT_ERR_UNAVAILABLE = 11, /* not in this build or not on this machine */
	LT_ERR_TIMEOUT = 12,	 /* the time given for a wait ran out */
	LT_ERR_INTERRUPTED = 13	 /* a wait was ended by lt_set_interrupt_check() */
} lt_status;

/* The place of a name in an error's text, in bytes, without the backquotes around it. */
typedef struct lt_error_name {
	size_t offset, length;
} lt_error_name;

/*
 * This is an error in parts, for a program that writes its own messages, such as a binding whose
 * functions have other names. No string is NULL. The library owns the struct, and a later release
 * may add fields at its end.
 */
typedef struct lt_error {
	lt_status status;
	int error_number;      /* the errno of the system call that failed, or 0 */
	const char *function;  /* the function that failed, without "lt_"; "" if it is not known */
	const char *arguments; /* the arguments and options at fault, with spaces between them */
	const char *text;      /* why it failed, and what to do */
	/*
	 * The names that the library put in `text`: arguments, as in `axis`, and functions, as in
	 * `lt_reshape()`. Text that came from the caller, such as a path, is never listed here.
	 */
	const lt_error_name *names;
	size_t name_count;
	/*
	 * If `function` failed on a stream's thread, this names the later call that reported the
	 * failure. Otherwise it is "".
	 */
	const char *reported_by;
	const char *message; /* all of the above in one line */
} lt_error;

/* Returns the calling thread's latest error, which is valid until the thread's next error. */
LT_API const lt_error *lt_last_error(void);

/*
 * These return parts of lt_last_error(): LT_OK, "" and 0 if there is no error. The message is for
 * people, and its wording may change.
 */
LT_API lt_status lt_error_status(void);
LT_API const char *lt_error_message(void);
LT_API int lt_error_errno(void);

/* Forgets an error that has been dealt with. */
LT_API void lt_error_clear(void);

/*
 * Sets a handler that is called on the failing thread whenever any thread records an error. A
 * program that does not want to check its calls can print and exit there. If the handler returns,
 * the call fails as usual. The handler must not leave by longjmp() or an exception. NULL removes
 * the handler.
 */
typedef void lt_error_handler(lt_status status, const char *message, void *context);
LT_API void lt_set_error_handler(lt_error_handler *handler, void *context);

/*
 * Records an error for the calling thread and calls the handler, as the library's functions do. It
 * returns `status`, which cannot be LT_OK. lt_error_message() may be an argument. With
 * LT_ERR_SYSTEM, errno is kept for lt_error_errno().
 */
LT_API __attribute__((format(printf, 2, 3))) lt_status lt_error_set(lt_status status,
								    const char *format, ...);

/*
 * Works like lt_error_set(), and records `function` as the function that failed; its name begins
 * the message. In both calls, each word that `format` itself puts between backquotes is listed in
 * the error's `names`, unless `format` holds a dollar sign, as for numbered arguments.
 */
LT_API __attribute__((format(printf, 3, 4))) lt_status lt_error_set_in(lt_status status,
								       const char *function,
								       const char *format, ...);

LT_END_DECLS

#endif
