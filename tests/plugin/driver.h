/* Loads the plugin and calls it as NCCL does, in any version of the network's table. Its log goes
 * to standard error, and so into the job's. All but PLUGIN_MAIN is for code on a rank. */
#ifndef PLUGIN_DRIVER_H
#define PLUGIN_DRIVER_H

#include <sys/types.h>

#include "plugin/abi.h"
#include "support/job.h"

#define KIB ((size_t)1024)
#define MIB (KIB * KIB)
#define COMM_ID UINT64_C(0xc0ffee)

#define NCCL(call) CHECK_EQUAL(call, ncclSuccess)
#define WITH_RMA "COVEY_PLUGIN_RMA=on "
#define PLUGIN_JOB(...) JOB(.bare = true, __VA_ARGS__)
#define PLUGIN_MAIN(tests, argc, argv) (handles_share(), JOB_MAIN(tests, argc, argv))

typedef char handle_t[NCCL_HANDLE_BYTES];

void *plugin_symbol(const char *kind, int version);
nccl_logger plugin_log;

struct net {
    int version;
    void *context;
    struct nccl_net_calls calls;
};

ncclResult_t net_try(int version, uint64_t comm_id, struct net *out);
struct net net_start(int version);
void net_end(const struct net *net);

int net_count(const struct net *net);
/* What an older version lacks is zeroes. */
struct nccl_properties_v12 net_describe(const struct net *net, int device);
ncclResult_t net_fuse(const struct net *net, int count, const int *parts, int *out);
ncclResult_t net_listen(const struct net *net, int device, void *handle, void **out);
ncclResult_t net_connect(const struct net *net, int device, void *handle, void **out);
/* Calls that until it has a sender or an error. */
ncclResult_t net_insist(const struct net *net, int device, void *handle, void **out);

void handles_share(void);
/* All ranks call it, and get each other's in `all`. */
void handles_swap(struct rank *self, const handle_t own, handle_t *all);

/* Both ranks of a pair call it. */
pid_t peer_pid(struct rank *self);
/* Until that process is stopped or dead. */
void await_stop(pid_t pid);

/* A connection from an even rank to the next. `comm` is this rank's end. */
struct connection {
    const struct net *net;
    bool sends;
    void *comm;
};

struct connection connection_open(struct rank *self, const struct net *net, int device);
void connection_close(const struct connection *connection);
void *connection_register(const struct connection *connection, void *data, size_t bytes);

/* A send, or a receive of one buffer. It tries until there is a request or an error. */
ncclResult_t connection_post(const struct connection *connection, void *data, size_t bytes, int tag,
                             void *memory, void **request);
/* `bytes` may be NULL. */
ncclResult_t connection_await(const struct connection *connection, void *request, int *bytes);
/* Both in one, to the first error. */
ncclResult_t connection_try(const struct connection *connection, void *data, size_t bytes,
                            void *memory);
/* The same, but it must work. Gives the bytes that moved. */
size_t connection_move(const struct connection *connection, void *data, size_t bytes, void *memory);

/* Bytes that differ for each seed. */
void pattern_fill(void *data, size_t bytes, uint64_t seed);
bool pattern_holds(const void *data, size_t bytes, uint64_t seed);
bool all_bytes_are(const void *data, size_t bytes, int value);

/* For a test: the last job's ranks have logged the link of TEST_NETWORK. */
void assert_link_logged(void);

#endif
