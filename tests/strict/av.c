/* Names of endpoints, and address vectors. */
#include <stdlib.h>
#include <string.h>

#include "strict/strict.h"

#define MARK AF_INET

/* Names other than socket addresses are inverted, and sit at the end of their bytes, so that a
 * client can neither read them nor cut them short. */
static void disguise(const struct personality *is, struct sockaddr_in *address)
{
    for (size_t i = 0; is->address_format != FI_SOCKADDR_IN && i < sizeof *address; i++)
        ((unsigned char *)address)[i] ^= 0xff;
}

void name_write(const struct personality *is, struct name name, void *bytes)
{
    struct sockaddr_in address = {
        .sin_family = MARK, .sin_port = name.port, .sin_addr = {name.host}};
    memcpy(address.sin_zero, &name.number, sizeof name.number);
    disguise(is, &address);
    memset(bytes, 0, is->name_size);
    memcpy((char *)bytes + is->name_size - sizeof address, &address, sizeof address);
}

struct name name_read(const struct personality *is, const void *bytes)
{
    struct sockaddr_in address;
    memcpy(&address, (const char *)bytes + is->name_size - sizeof address, sizeof address);
    disguise(is, &address);
    struct name name = {
        .host = address.sin_addr.s_addr, .port = address.sin_port, .mark = address.sin_family};
    memcpy(&name.number, address.sin_zero, sizeof name.number);
    return name;
}

const struct name *av_name(const struct av *av, fi_addr_t peer, const char *call)
{
    REQUIRE(peer < av->count && av->names[peer].mark, "%s names peer %lld, which is not in the AV",
            call, (long long)peer);
    return &av->names[peer];
}

static fi_addr_t find(const struct av *av, uint64_t number)
{
    for (size_t i = 0; i < av->count; i++)
        if (av->names[i].mark && av->names[i].number == number)
            return i;
    return FI_ADDR_NOTAVAIL;
}

bool av_holds(const struct av *av, uint64_t number)
{
    return find(av, number) != FI_ADDR_NOTAVAIL;
}

/* As in the real providers, a name that is inserted twice keeps its place. */
static fi_addr_t add(struct av *av, struct name name)
{
    if (name.mark != MARK || !name.port || !name.number)
        return FI_ADDR_NOTAVAIL;
    fi_addr_t known = find(av, name.number);
    if (known != FI_ADDR_NOTAVAIL)
        return known;
    struct name *names = realloc(av->names, (av->count + 1) * sizeof name);
    REQUIRE(names, "out of memory");
    av->names = names;
    names[av->count] = name;
    return av->count++;
}

static int av_insert(struct fid_av *fid, const void *names, size_t count, fi_addr_t *peers,
                     uint64_t flags, void *context)
{
    (void)flags, (void)context;
    struct av *av = CONTAINER(fid, struct av, fid);
    const struct personality *is = av->domain->is;
    int inserted = 0;
    domain_enter(av->domain, "fi_av_insert");
    for (size_t i = 0; i < count; i++) {
        fi_addr_t peer = add(av, name_read(is, (const char *)names + i * is->name_size));
        inserted += peer != FI_ADDR_NOTAVAIL;
        if (peers)
            peers[i] = peer;
    }
    domain_leave(av->domain);
    return inserted;
}

static void require_unused(struct av *av, fi_addr_t peer)
{
    list_each (struct endpoint, endpoint, &av->domain->endpoints, link)
        list_each (struct op, op, &endpoint->ops, flight)
            REQUIRE(endpoint->av != av || op->peer != peer,
                    "a peer is removed from the AV while %s to it is in flight", op->call);
}

static int av_remove(struct fid_av *fid, fi_addr_t *peers, size_t count, uint64_t flags)
{
    (void)flags;
    struct av *av = CONTAINER(fid, struct av, fid);
    domain_enter(av->domain, "fi_av_remove");
    for (size_t i = 0; i < count; i++) {
        av_name(av, peers[i], "fi_av_remove");
        require_unused(av, peers[i]);
        av->names[peers[i]].mark = 0;
    }
    domain_leave(av->domain);
    return 0;
}

static int av_close(struct fid *fid)
{
    struct av *av = CONTAINER(fid, struct av, fid.fid);
    domain_enter(av->domain, "fi_close");
    REQUIRE(av->users == 0, "an AV is closed before its endpoint (-FI_EBUSY)");
    av->domain->children--;
    domain_leave(av->domain);
    free(av->names);
    free(av);
    return 0;
}

static struct fi_ops av_basics = {.size = sizeof av_basics,
                                  .close = av_close,
                                  .bind = LACKING,
                                  .control = LACKING,
                                  .ops_open = LACKING};

static struct fi_ops_av av_calls = {.size = sizeof av_calls,
                                    .insert = av_insert,
                                    .insertsvc = LACKING,
                                    .insertsym = LACKING,
                                    .remove = av_remove,
                                    .lookup = LACKING,
                                    .straddr = LACKING};

int av_open(struct fid_domain *fid, struct fi_av_attr *attr, struct fid_av **out, void *context)
{
    if (attr->name || attr->flags)
        return -FI_ENOSYS;
    struct av *av = allocate(sizeof *av);
    av->fid.fid = (struct fid){FI_CLASS_AV, context, &av_basics};
    av->fid.ops = &av_calls;
    av->domain = CONTAINER(fid, struct domain, fid);
    domain_enter(av->domain, "fi_av_open");
    av->domain->children++;
    domain_leave(av->domain);
    *out = &av->fid;
    return 0;
}
