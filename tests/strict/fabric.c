/* The strict fabric: a libfabric.so.1 that behaves as an RDMA provider at its least forgiving.
 * With build/strict on LD_LIBRARY_PATH, a client gets it in place of the real library. It matches
 * messages, places writes and serves reads itself, and moves their bytes through the real library's
 * TCP provider, so it works between processes and network namespaces. It proves nothing about
 * hardware.
 *
 * The real library takes some 0.4 s to start, so a program that forks many clients does well to
 * call fi_getinfo once before.
 *
 * Variables, read by each fi_getinfo and fi_fabric
 *   STRICT_FABRIC     the personality, from the table below
 *   STRICT_FAULTS     faults, separated by commas; empty or unset for no fault
 *   STRICT_SEED       seeds the faults (1). Timing still differs from run to run.
 *   STRICT_NICS       the interfaces to offer, such as `eth0,eth1` or `^lo` (all). Each that is up
 *                     and has an IPv4 address is a domain of its own name; loopback comes last.
 *   STRICT_HMEM       how NICs reach CUDA memory: `peermem` or `dmabuf`; empty or unset for no way
 *   STRICT_LIBFABRIC  the path of the real library (the one that CMake found); read once
 *
 *                     efa        efa-direct   verbs          cxi
 *   provider          efa        efa          verbs;ofi_rxm  cxi
 *   tags              64 bits    none         64 bits        48 bits
 *   CQ data           32 bits    32 bits      32 bits        64 bits, FI_CXI_ENABLE_WRITEDATA=1
 *   RMA names         addresses  addresses    addresses      offsets
 *   FI_MR_LOCAL       if offered demanded     if offered     no
 *   FI_MR_ENDPOINT    no         no           no             demanded
 *   FI_CONTEXT2       no         demanded     no             no
 *   largest send      any        8 KiB        1 GiB          4 GiB - 1
 *   depth, tx and rx  32, 256    16, 128      64, 256        32, 256
 *   FI_WAIT_FD        no         yes          yes            yes
 *   a send completes  on arrival on leaving   on leaving     on arrival
 *
 * All choose their own keys, and make progress only within fi_cq_read and fi_trywait. Hints may ask
 * for deeper queues, up to 4096. No order is kept that the hints did not ask for. Only a receive's
 * completion has a length.
 *
 * With FI_RMA, efa-direct reports the limit of RMA as max_msg_size, as the real one does: only
 * fi_getopt(FI_OPT_MAX_MSG_SIZE) tells that of sends. It has no fi_cancel and no tagged CQ format,
 * and takes FI_RX_CQ_DATA if that is offered. Without its variable, cxi refuses hints that ask for
 * CQ data. `cxi-quiet` accepts them, as libfabric's cxi does, and fi_writedata gives -FI_ENOSYS.
 *
 * Reads. A target reads its memory piece by piece, and only while it makes progress. An endpoint
 * can read from itself, with its own name in the AV; that needs no network. A read of a region that
 * has been closed, even halfway, fails. One of a closed endpoint, or over a connection that breaks,
 * fails or never completes. A read that fails may have landed in part.
 *
 * CUDA memory. With STRICT_HMEM, hints get FI_HMEM if they ask for it and offer FI_MR_HMEM.
 *                                peermem          dmabuf
 *   fi_version                   the real one's   1.20
 *   FI_HMEM_CUDA without a flag  yes              -FI_EFAULT
 *   FI_MR_DMABUF                 -FI_EBADFLAGS    yes; -FI_EBADFLAGS below API 1.20
 * A dma-buf is any open descriptor, and stands for the memory at base_addr + offset. Other ifaces,
 * and FI_HMEM_CUDA in a domain without FI_HMEM, give -FI_ENOSYS. The memory is reached only through
 * the libcuda.so.1 that the client has loaded, on a stream that none of the client's holds up; so
 * the client must leave one hardware queue free of waits. fi_setopt takes FI_OPT_FI_HMEM_P2P and
 * FI_OPT_CUDA_API_PERMITTED, with or without the variable, and ignores their values.
 *
 * What arrives for CUDA memory, by a read, a write or a receive, is held back in its domain
 * although the completion is reported, as PCIe may. It lands in order:
 *   - all of it, when that domain reads at least a byte of any CUDA region: to serve a read, its
 *     own too, or to send or write;
 *   - up to the last that is aimed at a region, when that is closed (an endpoint lands none);
 *   - the oldest, while the domain holds more than 64 MiB.
 * What is aimed at memory that has been freed by then is dropped.
 *
 * Faults. An operation is a send, a write or a read. Counts and limits are for the whole process.
 *   reorder        one operation in 3, and one completion in 3, is held for up to 150 us
 *   delay          one in 16 of either is held for up to 2 ms
 *   again          one post in 5, receives too, gives -FI_EAGAIN
 *   fail=N         one operation in N completes with an error; half of those are delivered, a read
 *                  up to a random byte
 *   late=N         one operation in N is held for 2 to 3 s
 *   stuck=N        after N operations, every one gives -FI_EAGAIN
 *   register=N     registrations give -FI_EFAULT from the Nth on
 *   memlock=BYTES  registrations give -FI_ENOMEM beyond so many bytes, in whole host pages
 *   none           fi_getinfo finds no provider
 * A held operation reads its buffer when it is issued. Of a read, either the request is held or the
 * response, which lands when it is due or else within the fi_close of its endpoint, unless a region
 * was closed under that. The wait descriptor signals when anything held is due.
 *
 * Rules. Breaking one prints a line that begins `strict fabric:`, and aborts. An operation is in
 * flight, here a receive too, until its completion is read or its endpoint is closed.
 *   - An endpoint is bound and enabled, has the capability, and names a peer in its AV.
 *   - Sizes and tags are within the limits.
 *   - A descriptor is that of an enabled region of the domain, which covers the buffer and has the
 *     access. Under FI_MR_LOCAL there is one, and so there is for CUDA memory.
 *   - Memory is registered with its own iface and device, and a dma-buf is open. From API 1.19 on,
 *     FI_HMEM's fi_mr_attr has the field hmem_data, and that is NULL. No CUDA region is used after
 *     its memory is freed. Without STRICT_HMEM, CUDA memory is not recognised.
 *   - The two options are set before fi_enable.
 *   - A context area is there, and is neither written nor used again in flight.
 *   - A write or read has a key that its target issued, and stays within a region that is enabled
 *     and has FI_REMOTE_WRITE or FI_REMOTE_READ. On efa-direct its target has the initiator in the
 *     AV. The target aborts.
 *   - Nothing is closed that is still in use, where a provider would give -FI_EBUSY. That includes
 *     an endpoint to which a region is bound.
 *   - In flight, no buffer is unmapped, no peer removed and no region closed. A bound region must
 *     go before its endpoint, so it may, if the endpoint is closed before it is used again.
 *   - One thread at a time is within a domain, unless the hints ask for FI_THREAD_SAFE.
 *
 * Limits. Data moves by fi_send, fi_recv, fi_tsend, fi_trecv, fi_read, fi_write and fi_writedata;
 * other transfers abort as not emulated. A write to a region that has been closed is dropped, and
 * its initiator is not told. Host memory that is unmapped and mapped again under a region goes
 * unnoticed.
 */
#include <stdlib.h>
#include <string.h>

#include "strict/strict.h"

#define EXPORT __attribute__((visibility("default")))

static int fabric_close(struct fid *fid)
{
    struct fabric *fabric = CONTAINER(fid, struct fabric, fid.fid);
    REQUIRE(fabric->domains == 0, "a fabric is closed before its domains (-FI_EBUSY)");
    free(fabric);
    return 0;
}

static struct fi_ops fabric_basics = {.size = sizeof fabric_basics,
                                      .close = fabric_close,
                                      .bind = LACKING,
                                      .control = LACKING,
                                      .ops_open = LACKING};

static struct fi_ops_fabric fabric_calls = {.size = sizeof fabric_calls,
                                            .domain = domain_open,
                                            .passive_ep = LACKING,
                                            .eq_open = LACKING,
                                            .wait_open = LACKING,
                                            .trywait = cq_trywait};

EXPORT int fi_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context)
{
    if (wire_is_opening())
        return wire_library()->fabric(attr, fabric, context);
    const struct personality *is = personality_chosen();
    REQUIRE(attr->prov_name && strcmp(attr->prov_name, is->provider) == 0,
            "fi_fabric is given attributes that fi_getinfo did not return");
    struct fabric *opened = allocate(sizeof *opened);
    opened->fid.fid = (struct fid){FI_CLASS_FABRIC, context, &fabric_basics};
    opened->fid.ops = &fabric_calls;
    opened->fid.api_version = attr->api_version;
    opened->is = is;
    opened->faults = faults_read();
    opened->hmem = hmem_chosen();
    *fabric = &opened->fid;
    return 0;
}

EXPORT int fi_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
                      const struct fi_info *hints, struct fi_info **info)
{
    if (wire_is_opening())
        return wire_library()->getinfo(version, node, service, flags, hints, info);
    *info = NULL;
    if (version > fi_version())
        return -FI_ENOSYS;
    if (faults_read().none || node || service)
        return -FI_ENODATA;
    struct personality is = *personality_chosen();
    if (hmem_chosen() != HMEM_NONE && hints && hints->caps & FI_HMEM) {
        is.caps |= FI_HMEM;
        is.mr_mode |= FI_MR_HMEM;
    }
    int error = info_list(&is, hints, info);
    for (struct fi_info *each = *info; each; each = each->next)
        each->fabric_attr->api_version = version;
    return error;
}

EXPORT void fi_freeinfo(struct fi_info *info)
{
    wire_library()->freeinfo(info);
}

EXPORT struct fi_info *fi_dupinfo(const struct fi_info *info)
{
    return wire_library()->dupinfo(info);
}

EXPORT const char *fi_strerror(int errnum)
{
    return wire_library()->strerror(errnum);
}

EXPORT uint32_t fi_version(void)
{
    if (!wire_is_opening() && hmem_chosen() == HMEM_DMABUF)
        return DMABUF_VERSION;
    return wire_library()->version();
}
