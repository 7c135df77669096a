/* SPDX-License-Identifier: MIT */
/* The buffer protocol, in both directions. */
#include "arguments.h"
#include "deferred.h"
#include "gil.h"
#include "signals.h"

#include <libtensor/dlpack_types.h>

_Static_assert(sizeof(long) == sizeof(int64_t), "`l` and Py_ssize_t have 64 bits");

/* The letter that Python's struct module has for each dtype. */
static const char *const formats[LT_F64 + 1] = {
	[LT_BOOL] = "?", [LT_I8] = "b",	 [LT_I16] = "h", [LT_I32] = "i",
	[LT_I64] = "l",	 [LT_U8] = "B",	 [LT_U16] = "H", [LT_U32] = "I",
	[LT_U64] = "L",	 [LT_F16] = "e", [LT_F32] = "f", [LT_F64] = "d",
};

/* An exported buffer. Its DLPack tensor says where the elements are, and if they may be written. */
struct exported {
	struct DLManagedTensorVersioned *managed;
	Py_ssize_t strides[LT_MAX_RANK];
};

static bool wants(int flags, int request)
{
	return (flags & request) == request;
}

static const char *reason_to_refuse(const Py_buffer *view, int flags)
{
	if (wants(flags, PyBUF_WRITABLE) && view->readonly)
		return "is read-only or expanded, or a gradient depends on it (clone it)";
	if (wants(flags, PyBUF_F_CONTIGUOUS) && !PyBuffer_IsContiguous(view, 'F'))
		return "is not column-major";
	if ((wants(flags, PyBUF_ANY_CONTIGUOUS) && !PyBuffer_IsContiguous(view, 'A')) ||
	    ((wants(flags, PyBUF_C_CONTIGUOUS) || !wants(flags, PyBUF_STRIDES)) &&
	     !PyBuffer_IsContiguous(view, 'C')))
		return "is not contiguous (see contiguous())";
	return NULL;
}

static void describe(const lt_tensor *x, struct exported *exported, Py_buffer *view)
{
	const struct lt_dl_tensor *tensor = &exported->managed->tensor;

	*view = (Py_buffer){ .buf = tensor->data ?: exported,
			     .len = lt_nbytes(x),
			     .itemsize = (Py_ssize_t)lt_dtype_size(lt_dtype_of(x)),
			     .readonly = exported->managed->flags & LT_DL_READ_ONLY,
			     .ndim = tensor->ndim,
			     .format = (char *)formats[lt_dtype_of(x)],
			     .shape = tensor->ndim ? tensor->shape : NULL,
			     .strides = tensor->ndim ? exported->strides : NULL,
			     .internal = exported };
	for (int i = 0; i < view->ndim; i++)
		exported->strides[i] = tensor->strides[i] * view->itemsize;
}

static int refuse(const char *why)
{
	raise_in(PyExc_BufferError, "buffer", "the tensor %s", why);
	return -1;
}

/*
 * Returns whether the request seems to come from torch.asarray(), which would misread plain bytes
 * as a vector of its default dtype. It first asks for writable bytes, and when refused, at once for
 * read-only ones. file.write() and hashlib make only the second request, and so are served.
 */
static bool may_misread(struct tensor_object *self, int flags)
{
	bool is_plain = !wants(flags, PyBUF_FORMAT), is_retry = self->was_refused_bytes;

	self->was_refused_bytes = is_plain && wants(flags, PyBUF_WRITABLE);
	return self->was_refused_bytes || (is_retry && flags == PyBUF_SIMPLE);
}

int get_buffer(PyObject *self, Py_buffer *view, int flags)
{
	const lt_tensor *x = unbox(self);
	const char *device = lt_device_of(x), *why;
	struct exported *exported;

	view->obj = NULL;
	note_obstacle("it lends a tensor's memory");
	if (strncmp(device, "cpu", 3) && strcmp(device, "reference"))
		return refuse("is not in host memory (see to_device(\"cpu\"))");
	if (!formats[lt_dtype_of(x)])
		return refuse("is bfloat16, which has no format (cast it, or use DLPack)");
	if (may_misread((struct tensor_object *)self, flags))
		return refuse("is not lent without its dtype (for its bytes, pass memoryview(x))");
	exported = PyMem_Malloc(sizeof(*exported));
	if (!exported) {
		PyErr_NoMemory();
		return -1;
	}
	WITHOUT_GIL_IF(may_wait(x), exported->managed = lt_to_dlpack_no_copy(x));
	if (!exported->managed) {
		PyMem_Free(exported);
		if (PyErr_Occurred())
			repeat_exception_if_dropped();
		raise_error_as(PyExc_BufferError);
		name_exception("buffer");
		return -1;
	}
	describe(x, exported, view);
	why = reason_to_refuse(view, flags);
	if (why) {
		release_buffer(self, view);
		return refuse(why);
	}
	if (!wants(flags, PyBUF_FORMAT))
		view->format = NULL;
	if (!wants(flags, PyBUF_STRIDES))
		view->strides = NULL;
	if (!wants(flags, PyBUF_ND)) {
		view->ndim = 1;
		view->shape = NULL;
	}
	view->obj = Py_NewRef(self);
	return 0;
}

void release_buffer(PyObject *self, Py_buffer *view)
{
	struct exported *exported = view->internal;

	exported->managed->deleter(exported->managed);
	PyMem_Free(exported);
}

struct borrowed {
	struct deferred_release release;
	Py_buffer view;
};

static void release_borrowed(struct deferred_release *release)
{
	struct borrowed *borrowed = (struct borrowed *)release;

	PyBuffer_Release(&borrowed->view);
	PyMem_Free(borrowed);
}

static struct borrowed *borrow(PyObject *exporter, int flags)
{
	struct borrowed *borrowed = PyMem_Malloc(sizeof(*borrowed));

	if (!borrowed)
		return (void *)PyErr_NoMemory();
	borrowed->release.run = release_borrowed;
	if (PyObject_GetBuffer(exporter, &borrowed->view, flags)) {
		PyMem_Free(borrowed);
		return NULL;
	}
	if (borrowed->view.ndim || !borrowed->view.readonly) /* NumPy's scalars are constants */
		note_obstacle("it borrows an array's memory");
	return borrowed;
}

/* Takes `borrowed` over. The `bytes` begin `before` bytes ahead of its first element. */
static PyObject *wrap_borrowed(struct borrowed *borrowed, size_t before, size_t bytes,
			       lt_shape shape, lt_dtype dtype, size_t offset,
			       const int64_t *strides)
{
	lt_tensor *x =
		lt_wrap((char *)borrowed->view.buf - before, bytes, shape, dtype,
			LT_WRAP(.offset = offset, .strides = strides, .deleter = defer_release,
				.context = &borrowed->release, .read_only = borrowed->view.readonly,
				.shared = !PyBytes_Check(borrowed->view.obj ?: Py_None)));
	PyObject *result = box(x);

	if (!x)
		defer_release(&borrowed->release);
	run_deferred_releases();
	return result;
}

/* The format's letter gives only the kind of number, since `l` can mean either of two sizes. */
static lt_dtype dtype_of(const Py_buffer *view, bool *is_swapped)
{
	static const struct {
		const char *letters;
		lt_dtype first, last;
	} kinds[] = { { "?", LT_BOOL, LT_BOOL },
		      { "bhilqn", LT_I8, LT_I64 },
		      { "BHILQN", LT_U8, LT_U64 },
		      { "efd", LT_F16, LT_F64 } };
	const char *format = view->format ?: "B", *letter = format + strspn(format, "@=<>!");

	*is_swapped = view->itemsize > 1 && (*format == '>' || *format == '!');
	for (size_t i = 0; strlen(letter) == 1 && i < Py_ARRAY_LENGTH(kinds); i++)
		for (lt_dtype dtype = kinds[i].first; dtype <= kinds[i].last; dtype++)
			if (strchr(kinds[i].letters, *letter) &&
			    lt_dtype_size(dtype) == (size_t)view->itemsize)
				return dtype;
	raise_in(PyExc_TypeError, "asarray", "no dtype has the buffer's format '%s'", format);
	return LT_NO_DTYPE;
}

/* Where the elements lie: from `low` to `high` bytes after the first. */
struct layout {
	lt_shape shape;
	int64_t strides[LT_MAX_RANK];
	int64_t low, high;
	bool is_aligned;
};

static int read_layout(const Py_buffer *view, struct layout *layout)
{
	int64_t dense = view->itemsize;

	if (view->ndim > LT_MAX_RANK) {
		raise_in(PyExc_ValueError, "asarray", "rank %d is past the limit of %d", view->ndim,
			 LT_MAX_RANK);
		return -1;
	}
	*layout = (struct layout){ { view->ndim },
				   .high = view->len ? view->itemsize : 0,
				   .is_aligned = !view->len || !((uintptr_t)view->buf % dense) };
	for (int i = view->ndim; i--; dense *= view->shape[i]) {
		int64_t stride = view->strides ? view->strides[i] : dense;

		layout->shape.dims[i] = view->shape[i];
		if (!view->len || view->shape[i] == 1)
			continue;
		layout->strides[i] = stride / view->itemsize;
		layout->is_aligned &= !(stride % view->itemsize);
		*(stride < 0 ? &layout->low : &layout->high) += stride * (view->shape[i] - 1);
	}
	return 0;
}

static void swap_bytes(char *data, Py_ssize_t length, Py_ssize_t size)
{
	for (char *element = data; element < data + length; element += size) {
		for (char *low = element, *high = element + size - 1; low < high; low++, high--) {
			char byte = *low;

			*low = *high;
			*high = byte;
		}
	}
}

PyObject *copy_buffer(const Py_buffer *view, lt_shape shape, lt_dtype dtype, bool is_swapped)
{
	PyObject *result = box(lt_empty(shape, dtype, LT_PLACE(.device = "cpu")));
	char *data = result ? lt_mutable_data(unbox(result)) : NULL;

	if (result && !data)
		raise_error();
	if (!data || PyBuffer_ToContiguous(data, view, view->len, 'C'))
		Py_CLEAR(result);
	if (result && is_swapped)
		swap_bytes(data, view->len, view->itemsize);
	return result;
}

int check_numpy_dtype(PyObject *exporter)
{
	PyObject *dtype = PyObject_GetAttrString(exporter, "dtype");
	PyObject *kind = dtype ? PyObject_GetAttrString(dtype, "kind") : NULL;
	Py_UCS4 letter = kind && PyUnicode_Check(kind) ? PyUnicode_ReadChar(kind, 0) : 0;

	PyErr_Clear();
	if (letter == 'M' || letter == 'm')
		raise_in(PyExc_TypeError, "asarray", "a tensor cannot hold %S", dtype);
	Py_XDECREF(kind);
	Py_XDECREF(dtype);
	return PyErr_Occurred() ? -1 : 0;
}

/* Refuses dates with a clear error. NumPy would fail for an array, and give one date as bytes. */
static struct borrowed *borrow_numbers(PyObject *exporter)
{
	struct borrowed *borrowed = borrow(exporter, PyBUF_RECORDS_RO);
	PyObject *type, *value, *traceback;

	if (borrowed && borrowed->view.itemsize > 1)
		return borrowed;
	PyErr_Fetch(&type, &value, &traceback);
	if (!check_numpy_dtype(exporter)) {
		PyErr_Restore(type, value, traceback);
		return borrowed;
	}
	Py_XDECREF(type);
	Py_XDECREF(value);
	Py_XDECREF(traceback);
	if (borrowed)
		release_borrowed(&borrowed->release);
	return NULL;
}

PyObject *from_buffer(PyObject *exporter, bool may_copy)
{
	struct borrowed *borrowed = borrow_numbers(exporter);
	PyObject *result = NULL;
	struct layout layout;
	bool is_swapped;
	lt_dtype dtype;

	if (!borrowed)
		return NULL;
	dtype = dtype_of(&borrowed->view, &is_swapped);
	if (dtype && !read_layout(&borrowed->view, &layout)) {
		if (layout.is_aligned && !is_swapped)
			return wrap_borrowed(borrowed, -layout.low, layout.high - layout.low,
					     layout.shape, dtype, -layout.low, layout.strides);
		if (may_copy)
			result = copy_buffer(&borrowed->view, layout.shape, dtype, is_swapped);
		else
			raise_in(PyExc_ValueError, "asarray", "%s data needs a copy",
				 is_swapped ? "big-endian" : "misaligned");
	}
	defer_release(&borrowed->release);
	run_deferred_releases();
	return result;
}

static PyObject *from_buffer_function(PyObject *module, PyObject *arguments)
{
	PyObject *exporter;
	int may_copy;

	if (!PyArg_ParseTuple(arguments, "Op", &exporter, &may_copy))
		return NULL;
	return PyObject_CheckBuffer(exporter) ? from_buffer(exporter, may_copy) : NOT_IMPLEMENTED;
}

/* Takes (exporter, shape, dtype, offset, strides). There must be a stride for each axis. */
static PyObject *wrap(PyObject *module, PyObject *const *objects, Py_ssize_t count)
{
	struct borrowed *borrowed;
	struct argument given[4];

	if (read_arguments("wrap", "SDuS", objects + 1, count - 1, given))
		return NULL;
	drop_arguments(given, 4); /* these arguments own no references */
	if (given[3].shape.ndim != given[0].shape.ndim)
		return raise_in(PyExc_ValueError, "wrap", "%d strides for %d axes",
				given[3].shape.ndim, given[0].shape.ndim);
	borrowed = borrow(objects[0], PyBUF_SIMPLE);
	return borrowed ? wrap_borrowed(borrowed, 0, borrowed->view.len, given[0].shape,
					given[1].dtype, given[2].bits, given[3].shape.dims) :
			  NULL;
}

/* Takes (exporter, shape, dtype, device). */
static PyObject *from_data(PyObject *module, PyObject *const *objects, Py_ssize_t count)
{
	struct argument given[3];
	int64_t elements, bytes;
	lt_tensor *x;
	Py_buffer view;

	if (read_arguments("from_data", "SDP", objects + 1, count - 1, given))
		return NULL;
	drop_arguments(given, 3); /* these arguments own no references */
	elements = lt_shape_numel(given[0].shape);
	if (elements < 0)
		return raise_error();
	bytes = elements * (int64_t)lt_dtype_size(given[1].dtype);
	if (PyObject_GetBuffer(objects[0], &view, PyBUF_SIMPLE))
		return NULL;
	if (view.len != bytes) {
		raise_in(PyExc_ValueError, "from_data", "%lld bytes are needed, not %zd",
			 (long long)bytes, view.len);
		PyBuffer_Release(&view);
		return NULL;
	}
	WITHOUT_GIL(x = lt_from_data(view.buf, given[0].shape, given[1].dtype, &given[2].place));
	PyBuffer_Release(&view);
	return box(x);
}

PyMethodDef buffer_functions[] = {
	{ "from_data", AS_METHOD(from_data), METH_FASTCALL },
	{ "from_buffer", from_buffer_function, METH_VARARGS },
	{ "wrap", AS_METHOD(wrap), METH_FASTCALL },
	{ NULL },
};
