/* A domain, and the watch that it keeps on threads. */
#include <stdlib.h>
#include <unistd.h>

#include "strict/strict.h"
#include "support/dice.h"

/* Relaxed, so that ThreadSanitizer still sees the calls that the client has not ordered. */
void domain_enter(struct domain *domain, const char *call)
{
    if (domain->locks)
        pthread_mutex_lock(&domain->lock);
    const char *other = atomic_exchange_explicit(&domain->inside, call, memory_order_relaxed);
    REQUIRE(!other, "two threads are in one domain, in %s and %s, under FI_THREAD_DOMAIN", other,
            call);
}

void domain_leave(struct domain *domain)
{
    atomic_store_explicit(&domain->inside, NULL, memory_order_relaxed);
    if (domain->locks)
        pthread_mutex_unlock(&domain->lock);
}

static int domain_close(struct fid *fid)
{
    struct domain *domain = CONTAINER(fid, struct domain, fid.fid);
    domain_enter(domain, "fi_close");
    REQUIRE(domain->children == 0,
            "a domain is closed before %d of its regions, endpoints, CQs and AVs (-FI_EBUSY)",
            domain->children);
    domain_leave(domain);
    domain->fabric->domains--;
    pthread_mutex_destroy(&domain->lock);
    free(domain);
    return 0;
}

static struct fi_ops domain_basics = {.size = sizeof domain_basics,
                                      .close = domain_close,
                                      .bind = LACKING,
                                      .control = LACKING,
                                      .ops_open = LACKING};

static struct fi_ops_domain domain_calls = {.size = sizeof domain_calls,
                                            .av_open = av_open,
                                            .cq_open = cq_open,
                                            .endpoint = endpoint_open,
                                            .scalable_ep = LACKING,
                                            .cntr_open = LACKING,
                                            .poll_open = LACKING,
                                            .stx_ctx = LACKING,
                                            .srx_ctx = LACKING};

int domain_open(struct fid_fabric *fid, struct fi_info *info, struct fid_domain **out,
                void *context)
{
    struct fabric *fabric = CONTAINER(fid, struct fabric, fid);
    const struct personality *is = fabric->is;
    REQUIRE(info->src_addr && info->src_addrlen == is->name_size &&
                !(is->mr_mode & ~info->domain_attr->mr_mode),
            "fi_domain is given an address or an mr_mode that fi_getinfo did not return");
    REQUIRE(!(info->caps & FI_HMEM) ||
                (fabric->hmem != HMEM_NONE && info->domain_attr->mr_mode & FI_MR_HMEM),
            "fi_domain is given an FI_HMEM that fi_getinfo did not return");
    struct domain *domain = allocate(sizeof *domain);
    domain->fid.fid = (struct fid){FI_CLASS_DOMAIN, context, &domain_basics};
    domain->fid.ops = &domain_calls;
    domain->fid.mr = &region_calls;
    domain->fabric = fabric;
    domain->is = is;
    domain->host = name_read(is, info->src_addr).host;
    domain->mr_mode = info->domain_attr->mr_mode;
    domain->locks = info->domain_attr->threading != FI_THREAD_DOMAIN;
    domain->has_hmem = info->caps & FI_HMEM;
    domain->key_seed = dice_mix(faults_now(), (uint64_t)getpid());
    pthread_mutex_init(&domain->lock, NULL);
    list_init(&domain->posted);
    list_init(&domain->regions);
    list_init(&domain->endpoints);
    fabric->domains++;
    *out = &domain->fid;
    return 0;
}
