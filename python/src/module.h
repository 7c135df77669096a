/* SPDX-License-Identifier: MIT */
/*
 * What the extension's files share. Unless its comment says otherwise, a function needs the GIL,
 * and on failure it sets an exception and returns NULL or -1.
 */
#ifndef LT_PYTHON_MODULE_H
#define LT_PYTHON_MODULE_H

/* A free-threaded Python has no stable ABI. */
#include <pyconfig.h>
#ifndef Py_GIL_DISABLED
#define Py_LIMITED_API 0x030b0000
#endif
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <stdlib.h>
#include <string.h>

#include <libtensor/tensor.h>

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)

/* In newer headers Py_RETURN_NONE takes no new reference, but Python 3.11 needs one. */
#define NONE Py_NewRef(Py_None)
#define NOT_IMPLEMENTED Py_NewRef(Py_NotImplemented)

#define AS_METHOD(function) ((PyCFunction)(void (*)(void))(function))

/* module.c: the classes of _types.py, the package around this module, and _errors.py. */
extern PyObject *dtype_objects[LT_F64 + 1], *pinned_for_type, *package, *errors_module,
	*types_module;

/* errors.c. These two turn the library's error into an exception, and clear it. */
PyObject *raise_error(void);
PyObject *raise_error_as(PyObject *type);
PyObject *new_exception(lt_status status, const char *message);

/* These raise an error of the extension's own. The format is that of PyErr_Format(). */
PyObject *raise_in(PyObject *type, const char *op, const char *format, ...);
int wrong_type(const char *op, const char *wanted, PyObject *given);

/*
 * Makes the exception that is set name `function` in place of the inner one that failed, and
 * returns NULL. What Python code can call directly ends in `return result ?: name_exception(...)`.
 */
__attribute__((cold)) PyObject *name_exception(const char *function);

/*
 * complex.c. The library has no complex dtype, so a call that has a complex argument raises
 * TypeError. This then has _complex.py compute it from the parts. For any other failure it works
 * like name_exception().
 */
__attribute__((cold)) PyObject *try_complex(const char *function, PyObject *const *objects,
					    Py_ssize_t count);

static inline bool is_float(lt_dtype dtype)
{
	return dtype >= LT_F16;
}

static inline bool is_unsigned(lt_dtype dtype)
{
	return dtype >= LT_U8 && dtype <= LT_U64;
}

/* tensor.c */
struct tensor_object {
	PyObject base;
	lt_tensor *tensor;
	PyObject *weak_references;
	Py_ssize_t uses; /* see uses.h */
	bool is_changing;
	bool was_refused_bytes; /* see may_misread() in buffer.c */
};

extern PyTypeObject *tensor_type;

/*
 * This is set before Python code first runs inside one of the library's scopes. From then on box()
 * takes each tensor out of the open scope, which would otherwise release it.
 */
extern bool may_be_in_scope;

static inline bool is_tensor(PyObject *object)
{
	return Py_IS_TYPE(object, tensor_type);
}

static inline lt_tensor *unbox(PyObject *object)
{
	return ((struct tensor_object *)object)->tensor;
}

/* Returns a Tensor that owns `tensor`. Given NULL, it raises the library's error. */
PyObject *box(lt_tensor *tensor);
PyObject *tuple_of(const int64_t *numbers, int count);
int add_tensor_type(PyObject *module);

/* elementwise.c */
extern const PyType_Slot operator_slots[];

/* functions.c. This takes over all the tensors, even if it fails, and leaves out any NULL. */
PyObject *tuple_of_tensors(lt_tensor **tensors, size_t count);
PyObject *matrix_multiply(PyObject *a, PyObject *b);
PyObject *get_item(PyObject *self, PyObject *key);
int set_item(PyObject *self, PyObject *key, PyObject *value);

/* nested.c */
extern PyMethodDef nested_functions[];
PyObject *to_item(PyObject *self, PyObject *unused);
PyObject *to_list(PyObject *self, PyObject *unused);
PyObject *to_bytes(PyObject *self, PyObject *unused);

/* buffer.c */
extern PyMethodDef buffer_functions[];
PyObject *from_buffer(PyObject *exporter, bool may_copy);
PyObject *copy_buffer(const Py_buffer *view, lt_shape shape, lt_dtype dtype, bool is_swapped);
/* Fails for an object whose NumPy dtype is one of dates or of durations. */
int check_numpy_dtype(PyObject *exporter);
int get_buffer(PyObject *self, Py_buffer *view, int flags);
void release_buffer(PyObject *self, Py_buffer *view);

/* compile.c */
extern PyMethodDef compile_functions[];
/* Tells lt.compile why a graph cannot replace the running function. `reason` is a literal. */
void note_obstacle(const char *reason);
/* Tells lt.compile that an op was given indices, and so could raise IndexError. */
void note_indices(void);

/* disk.c. With `will_change`, reader_in() fails while a call on the reader is waiting. */
#define READER_CAPSULE "libtensor.reader"
extern PyMethodDef disk_functions[];
lt_reader *reader_in(PyObject *capsule, bool will_change);

/* distributed.c and tape.c */
extern PyMethodDef distributed_functions[], tape_functions[];

/* completions.c, dlpack.c, files.c and model.c */
extern PyMethodDef dlpack_functions[], file_functions[], completion_functions[], model_functions[];

#endif
