/* SPDX-License-Identifier: MIT */
/* DLPack's capsules. The consumer renames one to show that it will call the deleter. */
#include "arguments.h"
#include "debts.h"
#include "io/dlpack_abi.h"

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
	pay_debts();
}

static void *lend(const lt_tensor *x, bool is_versioned, bool is_copied)
{
	struct DLManagedTensorVersioned *managed;

	if (!is_versioned)
		return lt_to_dlpack_legacy(x);
	managed = lt_to_dlpack(x);
	if (managed && is_copied)
		managed->flags |= DL_IS_COPIED;
	return managed;
}

/* (x, is_versioned, is_copied) */
static PyObject *to_capsule(PyObject *module, PyObject *const *objects, Py_ssize_t count)
{
	struct argument given[3];
	PyObject *capsule;
	void *managed;

	if (read_arguments("__dlpack__", "Tbb", objects, count, given))
		return NULL;
	WITHOUT_GIL(managed = lend(given[0].tensor, given[1].flag, given[2].flag));
	capsule = managed ? PyCapsule_New(managed, given[1].flag ? VERSIONED : LEGACY,
					  delete_unless_used) :
			    raise_error_as(PyExc_BufferError);
	if (managed && !capsule)
		delete_managed(managed, given[1].flag);
	drop_arguments(given, count);
	return capsule;
}

/* A producer's deleter may take the GIL, so the library is given a stand-in with ours. */
struct borrowed {
	struct debt debt;
	struct DLManagedTensorVersioned stand_in;
	void *managed;
	bool is_versioned;
};

static void give_back(struct debt *debt)
{
	struct borrowed *borrowed = container_of(debt, struct borrowed, debt);

	delete_managed(borrowed->managed, borrowed->is_versioned);
	PyMem_Free(borrowed);
}

static void delete_stand_in(struct DLManagedTensorVersioned *stand_in)
{
	debt_falls_due(stand_in->context);
}

static struct DLManagedTensorVersioned describe(const void *managed, bool is_versioned)
{
	const struct DLManagedTensorVersioned *versioned = managed;
	const struct DLManagedTensor *legacy = managed;

	if (!is_versioned)
		return (struct DLManagedTensorVersioned){ DL_MAJOR, .tensor = legacy->tensor };
	if (versioned->major != DL_MAJOR)
		return (struct DLManagedTensorVersioned){ versioned->major, versioned->minor };
	return *versioned;
}

static PyObject *from_capsule(PyObject *module, PyObject *capsule)
{
	bool is_versioned = PyCapsule_IsValid(capsule, VERSIONED);
	struct borrowed *borrowed;
	lt_tensor *x;

	if (!is_versioned && !PyCapsule_IsValid(capsule, LEGACY))
		return PyErr_Format(PyExc_ValueError,
				    "from_dlpack: %R is not a DLPack capsule, or is used up",
				    capsule);
	borrowed = PyMem_Malloc(sizeof(*borrowed));
	if (!borrowed)
		return PyErr_NoMemory();
	borrowed->debt.pay = give_back;
	borrowed->is_versioned = is_versioned;
	borrowed->managed = PyCapsule_GetPointer(capsule, is_versioned ? VERSIONED : LEGACY);
	borrowed->stand_in = describe(borrowed->managed, is_versioned);
	borrowed->stand_in.context = &borrowed->debt;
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
	{ "from_capsule", from_capsule, METH_O },
	{ NULL },
};
