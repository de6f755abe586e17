/* The one interface to a GPU. The driver is loaded on first need, so the library runs without one.
 *
 * Memory, streams and events belong to the device that the thread has entered. Addresses are the
 * same to the host and to every device. Everything is thread-safe.
 *
 * A vendor's folder has all these functions, the kernels behind device_run and its like, and a
 * vendor.h. Its callers allow for a driver whose streams share hardware queues, whose launches may
 * block, and whose frees wait for every stream. */
#ifndef DEVICE_DEVICE_H
#define DEVICE_DEVICE_H

#include "base/common.h"
#include "base/gpu.h"
#include "device/boxes.h"
#include "device/chore.h"
#include "device/script.h"

#define NO_DEVICE (-1)

struct text;

/* Names a GPU whatever its ordinal is in each process. */
struct device_id {
    unsigned char bytes[16];
};

struct device {
    int ordinal, processors;
    struct device_id id;
    char name[64];
};

/* Whether this process has loaded the driver. It loads nothing, but takes the loader's lock. */
bool device_driver_present(void);
/* The ordinal of the device that the caller has made current, or NO_DEVICE. */
int device_current(void);

/* Starts the driver. An error says why this build or machine can use no GPU. */
covey_status device_count(int *out);
/* Adds the PCI address, as in "0000:4f:00.0". It starts the driver, but makes no context. */
covey_status device_add_pci(struct text *text, int ordinal);

/* Loads the kernels too, since a later load could block behind a waiting stream. Counted. */
covey_status device_open(int ordinal, struct device **out);
/* One more count, for those who have one. It calls no driver. */
void device_hold(struct device *device);
void device_close(struct device *device);

/* Makes the device current, and lets this thread work beside any capture. Scopes nest. */
struct device_scope { /* the vendor's own */
    int capture_mode;
    bool switched;
};

struct device_scope device_enter(const struct device *device);
void device_leave(struct device_scope scope);

/* ---- Memory ---- */

enum memory_kind { MEMORY_PAGEABLE, MEMORY_PINNED, MEMORY_MANAGED, MEMORY_DEVICE };

struct location {
    enum memory_kind kind;
    int ordinal; /* NO_DEVICE for pageable and pinned memory */
};

/* Needs no device entered, and starts no driver. */
struct location device_locate(const void *address);

/* Whether it is a GPU's memory, which only the device may be asked to copy. */
static inline bool device_owns(const void *address)
{
    return device_locate(address).kind >= MEMORY_MANAGED;
}

struct allocation {
    void *base;
    size_t bytes;
    uint64_t serial; /* no other of this process ever has the same, even at the same address */
};

covey_status device_allocation_at(const void *address, struct allocation *out);

/* Memory that other processes can import, aligned to 256 bytes. Freeing waits for all streams of
 * the device. */
covey_status device_allocate(size_t bytes, void **out);
void device_free(void *memory);

/* Short-lived memory, in a stream's order. */
covey_status device_borrow(void *stream, size_t bytes, void **out);
void device_return(void *stream, void *memory);

/* Pinned memory. It is not the driver's, so it stays readable while the process exits. A view maps
 * whole pages of shared memory a second time, and outlasts the first mapping. */
covey_status device_pin_new(size_t bytes, void **out);
covey_status device_pin_view(void *shared, size_t bytes, void **out);
void device_unpin(void *memory, size_t bytes);

struct device_handle {
    char bytes[GPU_HANDLE_BYTES];
};

covey_status device_export(void *memory, struct device_handle *out);
/* The mapping stays good when its exporter frees the memory or dies. */
covey_status device_import(const struct device_handle *handle, void **out);
void device_unimport(void *memory);

/* Lets the entered device reach the memory that this process has on another. */
covey_status device_befriend(const struct device *other);

/* Copies to and from GPUs, for a process in which Covey runs no kernel: it loads none, and has a
 * stream of its own. It needs no device entered. */
struct courier;

covey_status courier_open(int ordinal, struct courier **out);
/* NULL is accepted. */
void courier_close(struct courier *courier);
/* Returns once the bytes are there. */
covey_status courier_copy(struct courier *courier, void *to, const void *from, size_t bytes);

/* The ordinal of the GPU that has this memory. It loads the driver if need be. */
covey_status device_owner_of(const void *address, int *ordinal);

/* ---- Streams and events ---- */

/* One that does not synchronise with the legacy stream. Both destroys accept NULL, and work that is
 * under way. */
covey_status device_stream_make(void **out);
void device_stream_destroy(void *stream);
covey_status device_stream_drain(void *stream);

covey_status device_event_make(void **out);
void device_event_destroy(void *event);
/* COVEY_PENDING until the event's last record has happened. */
covey_status device_event_test(void *event);

/* In a capture, an `outside` record or wait takes effect at each replay, towards work outside. */
covey_status device_record(void *stream, void *event, bool outside);
covey_status device_await(void *stream, void *event, bool outside);

struct capture {
    uint64_t id; /* 0 if the stream is not capturing */
    void *graph;
};

covey_status device_capture(void *stream, struct capture *out);
/* Has `release` called once the graph and all that was made from it are gone, or at once if this
 * fails. It may not call the device. */
covey_status device_attach(const struct capture *capture, void (*release)(void *), void *argument);

/* ---- Work ---- */

enum flag_verb { FLAG_AWAIT, FLAG_WRITE, FLAG_WRITE_64 };

/* A wait for a word of pinned memory to equal `value`, which holds no processor, or a write. */
struct flag_step {
    enum flag_verb verb;
    void *word;
    uint64_t value;
};

#define DEVICE_FLAG_STEPS 160

covey_status device_flags(void *stream, const struct flag_step *steps, size_t count);
covey_status device_run(const struct device *device, void *stream, const struct script *script,
                        size_t blocks);
covey_status device_run_snippet(const struct device *device, void *stream,
                                const struct snippet *snippet);
covey_status device_run_errand(const struct device *device, void *stream,
                               const struct errand *errand);
covey_status device_run_chore(const struct device *device, void *stream, const struct chore *chore,
                              size_t blocks);
covey_status device_run_boxes(const struct device *device, void *stream, const struct boxes *boxes,
                              size_t blocks);
covey_status device_run_scan(const struct device *device, void *stream, const struct scan *scan,
                             size_t blocks);
/* Between any two kinds of memory. With pageable memory it may wait for the stream. */
covey_status device_copy(void *stream, void *to, const void *from, size_t bytes);
covey_status device_zero(void *stream, void *memory, size_t bytes);

#endif
