/* What Python code cannot read of an array: a buffer's address, and a DLPack capsule. */
#include "_native.h"

/* The layouts of DLPack's DLTensor and DLManagedTensorVersioned, major version 1. The older
 * DLManagedTensor begins with its tensor. */
struct tensor {
    char *data;
    int32_t device_type, device_id, ndim;
    uint8_t code, bits;
    uint16_t lanes;
    const int64_t *shape, *strides;
    uint64_t byte_offset;
};

struct versioned_tensor {
    uint32_t major, minor;
    void *manager, *deleter;
    uint64_t flags;
    struct tensor tensor;
};

enum { READ_ONLY = 1, IS_COPIED = 2 };

PyObject *buffer_address(PyObject *Py_UNUSED(module), PyObject *view)
{
    Py_buffer buffer;
    if (PyObject_GetBuffer(view, &buffer, PyBUF_FULL_RO) < 0)
        return NULL;
    void *address = buffer.buf;
    PyBuffer_Release(&buffer);
    return PyLong_FromVoidPtr(address);
}

static PyObject *describe(const struct tensor *tensor, uint64_t flags)
{
    long long count = 1;
    bool contiguous = true;
    for (int axis = tensor->ndim - 1; axis >= 0; axis--) {
        contiguous &=
            !tensor->strides || tensor->shape[axis] == 1 || tensor->strides[axis] == count;
        count *= tensor->shape[axis];
    }
    /* What is written to a copy would be lost. */
    return Py_BuildValue(
        "KL(iii)OO", (unsigned long long)(uintptr_t)tensor->data + tensor->byte_offset, count,
        tensor->code, tensor->bits, tensor->lanes, contiguous || !count ? Py_True : Py_False,
        flags & (READ_ONLY | IS_COPIED) ? Py_True : Py_False);
}

/* The capsule is not consumed, so it still owns the memory, and frees it when it is dropped. */
PyObject *read_dlpack(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    if (PyCapsule_IsValid(capsule, "dltensor"))
        return describe(PyCapsule_GetPointer(capsule, "dltensor"), 0);
    const struct versioned_tensor *managed = PyCapsule_GetPointer(capsule, "dltensor_versioned");
    if (!managed)
        return NULL;
    if (managed->major != 1)
        return PyErr_Format(PyExc_BufferError, "DLPack %u is unknown to Covey", managed->major);
    return describe(&managed->tensor, managed->flags);
}
