/* SPDX-License-Identifier: MIT */
/* The version, and what every other header needs. */
#ifndef LIBTENSOR_BASE_H
#define LIBTENSOR_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define LT_VERSION_MAJOR 0
#define LT_VERSION_MINOR 2
#define LT_VERSION_PATCH 0

/*
 * These rules hold in every header, unless a function says otherwise.
 *
 * An object from *_new(), from a loader, or from a function such as lt_adam() has one owner, who
 * calls its *_free(). An object that has a *_release() is reference-counted. An object from
 * *_open() is given to *_close(). All three functions ignore NULL. A string that a call returns
 * belongs to the library, and lasts as long as the object that it describes. A call copies what it
 * needs from the strings, arrays and options that it is given.
 *
 * Any thread may call any function. Many threads may read an object at once, but a call that
 * changes an object needs exclusive access, and nothing may be using an object when it is freed.
 *
 * A later release may add functions, values to an enum, and fields to a struct that has a `size`.
 * Everything else stays as it is.
 */

#define LT_API __attribute__((visibility("default")))
#define LT_USE_RESULT __attribute__((warn_unused_result))

/*
 * Options are passed in structs that begin with their own size, so that a later release can add
 * fields. Each struct has a macro that fills the size in: LT_CONV(.padding = { 1, 1 }). NULL, or a
 * field left at zero, asks for the default. In C++ the macro's pointer is valid until the end of
 * the statement.
 */
/* clang-format off */
#ifdef __cplusplus
#define LT_BEGIN_DECLS extern "C" {
#define LT_END_DECLS }
#define LT_LITERAL(type) type
extern "C++" {
template <typename T> inline const T *lt_address_of(const T &options) { return &options; }
}
#define LT_OPTIONS(type, ...) lt_address_of(type{ .size = sizeof(type), __VA_ARGS__ })
#else
#define LT_BEGIN_DECLS
#define LT_END_DECLS
#define LT_LITERAL(type) (type)
#define LT_OPTIONS(type, ...) (&(const type){ .size = sizeof(type), __VA_ARGS__ })
#endif
/* clang-format on */

LT_BEGIN_DECLS

/* A tensor is a typed, strided view of reference-counted storage. scope.h says who releases it. */
typedef struct lt_tensor lt_tensor;

/*
 * LT_NONE stands for an operand that is left out on purpose, such as a bias. NULL cannot, because
 * it means that an earlier call failed.
 */
#define LT_NONE ((lt_tensor *)1)

/* Returns the version of the library that is running, as "major.minor.patch". */
LT_API const char *lt_version(void);

LT_END_DECLS

#endif
