/* The extension module under `import covey`. It trusts the addresses and sizes that the Python
 * layer gives it, and owns every lifetime: no communicator is destroyed under a call, and no buffer
 * is released under a request. The GIL guards all state that is not atomic or per thread. */
#ifndef COVEY_NATIVE_H
#define COVEY_NATIVE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <covey.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* ---- _native.c ---- */

/* Raises the exception of `status`, and gives NULL. */
PyObject *raise_status(covey_status status, const char *sentence);
/* For a type's tp_dealloc. */
void free_object(PyObject *object);

/* ---- _native_comm.c ---- */

struct handle {
    PyObject ob_base;
    covey_comm *comm; /* NULL before it is made and after it is destroyed */
    _Atomic bool closed;
    int holds, issuing; /* calls in progress, and the collectives among them */
    unsigned long issuer;
};

extern PyType_Spec handle_spec;
extern PyTypeObject *handle_type;

/* Raises unless the communicator exists. */
bool handle_check(const struct handle *handle);
/* Destroys a closed communicator, once no call holds it. */
void handle_settle(struct handle *handle);
PyObject *make_id(PyObject *module, PyObject *unused);
PyObject *from_env(PyObject *module, PyObject *args);
PyObject *from_address(PyObject *module, PyObject *args);
PyObject *from_id(PyObject *module, PyObject *args);

/* ---- _native_visit.c: a thread's stay in the library ---- */

enum purpose { TO_USE, TO_ISSUE, TO_MAKE };

/* Keeps the communicator and `keep` until the next visit ends, or else this thread's group does.
 * No Python code may run from here to that visit. A failure drops the holds made for it. */
bool hold(struct handle *handle, enum purpose purpose, PyObject *keep);
/* Raises in a signal handler that has interrupted a visit. */
bool visit_allowed(void);
/* Releases the GIL. Until visit_end, a signal handler that raises ends the library's waits, and so
 * does closing a held communicator. */
void visit_begin(void);
/* Takes the GIL back. False, with an exception, after an interrupt or an error `status`. */
bool visit_end(covey_status status);

bool group_is_open(void);
/* Adds a request to those that the open group's end gives. */
bool group_await(PyObject *request);
PyObject *group_begin(PyObject *module, PyObject *unused);
PyObject *group_end(PyObject *module, PyObject *unused);
PyObject *in_group(PyObject *module, PyObject *unused);

/* ---- _native_request.c ---- */

/* What the library may use until a call has ended, even if nobody has its request any more. */
struct flight {
    covey_request *request;
    PyObject *keep;
    int source;
    struct flight *next;
};

struct request {
    PyObject ob_base;
    struct flight *flight; /* NULL once the end is known */
    covey_status status;
    char *sentence;
    int source;
    pid_t tended_in; /* the process in which a thread is testing or waiting, or 0 */
};

extern PyType_Spec request_spec;
extern PyTypeObject *request_type;

struct request *request_new(PyObject *keep);
/* Notes that the call has ended, and releases its buffers. */
void request_land(struct request *request);
PyObject *request_wait(PyObject *self, PyObject *unused);
/* Releases the buffers of dropped requests that have ended since. */
void release_orphans(void);

/* ---- _native_issue.c ---- */

PyObject *handle_issue(PyObject *self, PyObject *args);
PyObject *handle_refuse(PyObject *self, PyObject *unused);
PyObject *handle_notice_cuda(PyObject *self, PyObject *address);
int add_kinds(PyObject *module);

/* ---- _native_recorder.c ---- */

PyObject *handle_counters(PyObject *self, PyObject *unused);
PyObject *handle_records(PyObject *self, PyObject *unused);
PyObject *dump(PyObject *module, PyObject *folder);

/* ---- _native_array.c ---- */

PyObject *buffer_address(PyObject *module, PyObject *view);
PyObject *read_dlpack(PyObject *module, PyObject *capsule);

#endif
