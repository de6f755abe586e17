/* A small client of libfabric, for the strict fabric's own tests. It follows the rules, and a test
 * breaks them. Each scene runs in a process of its own, on loopback, with a deadline.
 */
#ifndef STRICT_CLIENT_H
#define STRICT_CLIENT_H

#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>
#include <stdbool.h>

#define MEMORY_SIZE ((size_t)1 << 20)
#define ALL_ACCESS (FI_SEND | FI_RECV | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)
#define WRITE_CAPS (FI_MSG | FI_RMA | FI_WRITE | FI_REMOTE_WRITE)
#define READ_CAPS (FI_MSG | FI_RMA | FI_READ | FI_REMOTE_READ)
#define CONTEXTS 512

#define CHECK(condition) ((condition) ? (void)0 : check_failed(#condition, __FILE__, __LINE__))
_Noreturn void check_failed(const char *condition, const char *file, int line);

/* An endpoint with all that it needs, and registered memory. */
struct side {
    struct fi_info *info;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_av *av;
    struct fid_cq *cq;
    struct fid_ep *ep;
    struct fid_mr *mr;
    char *memory;
    void *desc;
    int descriptor; /* or -1 */
    int naps;
    struct side *other;
    fi_addr_t peer;
    struct fi_context2 contexts[CONTEXTS];
};

/* Two sides that know each other, for scenes. */
extern struct side a, b;

/* The version that side_open asks for. */
extern uint32_t client_api;

/* Hints that accept every mode. */
struct fi_info *hints_for(uint64_t caps);

void side_open(struct side *side, struct fi_info *hints); /* frees the hints */
void side_meet(struct side *side, struct side *other);
struct fid_mr *side_register(struct side *side, void *buffer, size_t size, uint64_t access);
/* As fi_mr_regattr, and binds the region if need be. */
int side_register_as(struct side *side, struct fi_mr_attr attr, uint64_t flags, struct fid_mr **mr);
void side_close(struct side *side);
/* The name by which the side reaches itself. */
fi_addr_t side_self(struct side *side);
void pair_open(uint64_t caps);
void pair_close(void);

/* How a peer names this offset of the side's memory. */
uint64_t side_address(const struct side *side, size_t offset);

/* The side's next completion or error. Meanwhile both sides make progress, and sleep on their wait
 * descriptors if they have any. */
struct fi_cq_err_entry side_next(struct side *side);

/* Makes progress on both sides for so long. */
void pair_idle(int milliseconds);

int open_descriptors(void);
double seconds_now(void);

struct scene {
    const char *name;
    void (*play)(void);
    const char *fabric, *faults;
    const char *violation; /* part of the line with which it must abort, or NULL */
};

#define SCENE(play, fabric, faults)                                \
    {                                                              \
#play " on " fabric " " faults, play, fabric, faults, NULL \
    }
#define BREAKS(play, fabric, violation)                  \
    {                                                    \
#play " on " fabric, play, fabric, "", violation \
    }

/* Runs each as a cmocka test, and gives the program's exit status. `prepare`, if not NULL, opens
 * each scene. */
int run_scenes(const struct scene *scenes, size_t count, void (*prepare)(void));

#endif
