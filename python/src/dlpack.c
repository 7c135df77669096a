/* SPDX-License-Identifier: MIT */
/* DLPack's capsules. A consumer renames a capsule to show that it will call the deleter itself. */
#include "arguments.h"
#include "deferred.h"
#include "gil.h"

#include <libtensor/dlpack_types.h>

#define VERSIONED "dltensor_versioned"
#define LEGACY "dltensor"

static void delete_managed(void *managed, bool is_versioned)
{
	struct DLManagedTensorVersioned *versioned = managed;
	struct DLManagedTensor *legacy = managed;

	if (is_versioned && versioned->deleter)
		versioned->deleter(versioned);
	else if (!is_versioned && legacy->deleter)
		legacy->deleter(legacy);
}

static void delete_unless_used(PyObject *capsule)
{
	if (PyCapsule_IsValid(capsule, VERSIONED))
		delete_managed(PyCapsule_GetPointer(capsule, VERSIONED), true);
	else if (PyCapsule_IsValid(capsule, LEGACY))
		delete_managed(PyCapsule_GetPointer(capsule, LEGACY), false);
	run_deferred_releases();
}

static void *lend(const lt_tensor *x, bool is_versioned, bool is_copied, bool may_copy)
{
	struct DLManagedTensorVersioned *managed;

	if (!is_versioned)
		return may_copy ? lt_to_dlpack_legacy(x) : lt_to_dlpack_legacy_no_copy(x);
	managed = may_copy ? lt_to_dlpack(x) : lt_to_dlpack_no_copy(x);
	if (managed && is_copied)
		managed->flags |= LT_DL_IS_COPIED;
	return managed;
}

/* Takes (x, is_versioned, is_copied, may_copy). */
static PyObject *to_capsule(PyObject *module, PyObject *const *objects, Py_ssize_t count)
{
	struct argument given[4];
	PyObject *capsule;
	void *managed;

	if (read_arguments("__dlpack__", "Tbbb", objects, count, given))
		return NULL;
	WITHOUT_GIL(managed = lend(given[0].tensor, given[1].flag, given[2].flag, given[3].flag));
	capsule = managed ? PyCapsule_New(managed, given[1].flag ? VERSIONED : LEGACY,
					  delete_unless_used) :
			    raise_error_as(PyExc_BufferError);
	if (managed && !capsule)
		delete_managed(managed, given[1].flag);
	drop_arguments(given, count);
	return capsule;
}

/* A producer's deleter may take the GIL, so the library gets a stand-in whose deleter defers. */
struct borrowed {
	struct deferred_release release;
	struct DLManagedTensorVersioned stand_in;
	void *managed;
	bool is_versioned;
};

static void release_borrowed(struct deferred_release *release)
{
	struct borrowed *borrowed = (struct borrowed *)release;

	delete_managed(borrowed->managed, borrowed->is_versioned);
	PyMem_Free(borrowed);
}

static void delete_stand_in(struct DLManagedTensorVersioned *stand_in)
{
	defer_release(stand_in->context);
}

static struct DLManagedTensorVersioned describe(const void *managed, bool is_versioned)
{
	const struct DLManagedTensorVersioned *versioned = managed;
	const struct DLManagedTensor *legacy = managed;

	if (!is_versioned)
		return (struct DLManagedTensorVersioned){ LT_DL_MAJOR, .tensor = legacy->tensor };
	if (versioned->major != LT_DL_MAJOR)
		return (struct DLManagedTensorVersioned){ versioned->major, versioned->minor };
	return *versioned;
}

static bool is_misaligned_on_host(const struct lt_dl_tensor *tensor)
{
	size_t size = tensor->dtype.bits / 8;

	return size && ((uintptr_t)tensor->data + tensor->byte_offset) % size &&
	       (tensor->device.type == LT_DL_CPU || tensor->device.type == LT_DL_CUDA_HOST ||
		tensor->device.type == LT_DL_ROCM_HOST);
}

/*
 * The library refuses a misaligned address, but should still check the rest of the description. So
 * it is offered the aligned address just below, which gives a tensor that is never read.
 */
static PyObject *copy_misaligned(struct DLManagedTensorVersioned offer)
{
	char *first = (char *)offer.tensor.data + offer.tensor.byte_offset;
	Py_ssize_t size = offer.tensor.dtype.bits / 8, strides[LT_MAX_RANK];
	lt_tensor *layout;
	PyObject *result;
	lt_shape shape;

	offer.deleter = NULL;
	offer.tensor.byte_offset -= (uintptr_t)first % size;
	layout = lt_from_dlpack(&offer);
	if (!layout)
		return raise_error_as(PyExc_BufferError);
	shape = lt_shape_of(layout);
	for (int i = 0; i < shape.ndim; i++)
		strides[i] = lt_strides(layout)[i] * size;
	result = copy_buffer(&(Py_buffer){ .buf = first,
					   .len = lt_nbytes(layout),
					   .itemsize = size,
					   .ndim = shape.ndim,
					   .format = "B",
					   .shape = shape.dims,
					   .strides = strides },
			     shape, lt_dtype_of(layout), false);
	lt_release(layout);
	return result;
}

/* Takes (capsule, may_copy). If the elements are copied, the capsule is not used up. */
static PyObject *from_capsule(PyObject *module, PyObject *arguments)
{
	struct DLManagedTensorVersioned offer;
	struct borrowed *borrowed;
	bool is_versioned;
	PyObject *capsule;
	void *managed;
	int may_copy;
	lt_tensor *x;

	if (!PyArg_ParseTuple(arguments, "Op", &capsule, &may_copy))
		return NULL;
	is_versioned = PyCapsule_IsValid(capsule, VERSIONED);
	if (!is_versioned && !PyCapsule_IsValid(capsule, LEGACY))
		return raise_in(PyExc_ValueError, "from_dlpack",
				"%R is not a DLPack capsule, or is used up", capsule);
	managed = PyCapsule_GetPointer(capsule, is_versioned ? VERSIONED : LEGACY);
	offer = describe(managed, is_versioned);
	if (may_copy && is_misaligned_on_host(&offer.tensor))
		return copy_misaligned(offer);
	borrowed = PyMem_Malloc(sizeof(*borrowed));
	if (!borrowed)
		return PyErr_NoMemory();
	borrowed->release.run = release_borrowed;
	borrowed->is_versioned = is_versioned;
	borrowed->managed = managed;
	borrowed->stand_in = offer;
	borrowed->stand_in.context = &borrowed->release;
	borrowed->stand_in.deleter = delete_stand_in;
	x = lt_from_dlpack(&borrowed->stand_in);
	if (!x) {
		PyMem_Free(borrowed);
		return raise_error_as(PyExc_BufferError);
	}
	PyCapsule_SetName(capsule, is_versioned ? "used_" VERSIONED : "used_" LEGACY);
	return box(x);
}

PyMethodDef dlpack_functions[] = {
	{ "to_capsule", AS_METHOD(to_capsule), METH_FASTCALL },
	{ "from_capsule", from_capsule, METH_VARARGS },
	{ NULL },
};
