/* RDMA reads, straight from one user's memory into another's. */
#include <rdma/fi_rma.h>

#include "base/error.h"
#include "base/gpu.h"
#include "rail/ofi/port.h"

/* Options of an endpoint that older headers lack. */
enum { OPTION_P2P = 8, OPTION_EFA_EMULATES_READS = 1 - (0xefa << 16) };
enum { P2P_REQUIRED = 1 };

static bool refuses(struct port *port, int option, const void *value, size_t bytes)
{
    return fi_setopt(&port->endpoint->fid, FI_OPT_ENDPOINT, option, value, bytes) == -FI_EOPNOTSUPP;
}

/* A provider that called the GPU could wait for the very kernel that waits for the network. And one
 * that emulates reads keeps using a region after it is closed. */
void port_settle_reach(struct port *port)
{
    bool emulates = false;
    size_t bytes = sizeof emulates;
    if (port->reach == REACH_GPU &&
        (refuses(port, OPTION_P2P, &(int){P2P_REQUIRED}, sizeof(int)) ||
         refuses(port, GPU_FI_MAY_CALL_DRIVER, &(bool){false}, sizeof(bool))))
        port->reach = REACH_HOST;
    if (port->reach != REACH_NONE && interfaces_allow("efa", port->info->fabric_attr->prov_name) &&
        fi_getopt(&port->endpoint->fid, FI_OPT_ENDPOINT, OPTION_EFA_EMULATES_READS, &emulates,
                  &bytes) == 0 &&
        emulates)
        port->reach = REACH_NONE;
}

enum reach port_reach(const struct port *port)
{
    return port->reach;
}

/* A fetcher also reads back what it has put on a GPU, as its flush. */
covey_status port_enrol(struct port *port, const struct stretch *memory, struct registration **out)
{
    if (ofi_is_halted() || port->reach < (memory->is_on_gpu ? REACH_GPU : REACH_HOST))
        return error_set(COVEY_ERR_UNSUPPORTED, "the provider cannot reach that memory");
    uint64_t access =
        port->role == ROLE_TALKER
            ? FI_REMOTE_READ
            : FI_READ | (memory->is_on_gpu || memory->is_scratch ? FI_REMOTE_READ : 0);
    return region_get_any(&port->regions, memory, access, out);
}

struct loan port_lend(const struct port *port, const struct registration *region, const char *at)
{
    return (struct loan){region_address(&port->regions, region, at), fi_mr_key(region->mr)};
}

static void end(struct fetch *fetch, const char *fault)
{
    fetch->state = fault ? FETCH_FAILED : FETCH_DONE;
    if (fetch->strand && fault)
        strand_break(fetch->strand, "a read has failed (%s)", fault);
    if (fetch->strand)
        strand_stir(fetch->strand);
}

void port_fetch(struct port *port, struct fetch *fetch)
{
    if (ofi_is_halted())
        return;
    struct op *op = op_take(&port->small_out);
    ssize_t result = -FI_EAGAIN;
    if (op)
        result = fi_read(port->endpoint, fetch->to ? fetch->to : op->data, fetch->bytes,
                         fetch->to ? region_descriptor(fetch->region) : op->descriptor, fetch->peer,
                         fetch->from.address, fetch->from.key, op);
    if (result == 0) {
        op->fetch = fetch;
        fetch->state = FETCH_POSTED;
        return;
    }
    op_give(op);
    port->was_refused = true;
    if (result != -FI_EAGAIN)
        end(fetch, libfabric.strerror((int)-result));
    else if (fetch->strand)
        strand_stir(fetch->strand);
}

void fetch_note_end(struct op *op, const char *fault)
{
    end(op->fetch, fault);
    op_give(op);
}
