#include "faults/ways.h"

#include <stdlib.h>

#include "faults/trap.h"
#include "support/network.h"

#define SECRET "sesame"
#define AT(host) "COVEY_SECRET=" SECRET " COVEY_ADDR=" host ":29500"
#define OVER_TCP AT("127.0.0.1") " COVEY_LINKS=tcp"
#define OTHERS_ARRIVE_WITHIN_MS 100

static covey_status from_env(const struct entry *entry, covey_comm **out)
{
    trap_arm(true);
    return covey_comm_from_env(entry->config, out);
}

/* The desk gives a fifth rank the first for its parent. */
static covey_status from_env_in_order(const struct entry *entry, covey_comm **out)
{
    if (entry->rank > 0)
        sleep_ms(OTHERS_ARRIVE_WITHIN_MS * (entry->rank + 1 < entry->size ? 1 : 2));
    return from_env(entry, out);
}

/* The other rank looks for the address on the network meanwhile. */
static covey_status from_env_late(const struct entry *entry, covey_comm **out)
{
    if (entry->rank == 0)
        sleep_ms(OTHERS_ARRIVE_WITHIN_MS);
    return from_env(entry, out);
}

static covey_status from_address(const struct entry *entry, covey_comm **out)
{
    trap_arm(true);
    return covey_comm_from_address("localhost:29500", SECRET, entry->rank, entry->size,
                                   entry->config, out);
}

static covey_status from_id(const struct entry *entry, covey_comm **out)
{
    struct handover *handover = entry->handover;
    trap_arm(true);
    if (entry->rank == 0) {
        covey_status status = covey_id_make(&handover->id);
        handover->id_state = status == COVEY_OK ? 1 : -1;
        if (status != COVEY_OK)
            return status;
    }
    while (!handover->id_state)
        sleep_ms(1);
    if (handover->id_state < 0)
        return COVEY_PENDING;
    return covey_comm_from_id(&handover->id, entry->rank, entry->size, entry->config, out);
}

static covey_status from_store(const struct entry *entry, covey_comm **out)
{
    covey_store store = shared_store_callbacks(entry->store);
    trap_arm(true);
    return covey_comm_from_store(&store, "job", entry->rank, entry->size, entry->config, out);
}

static covey_status by_split(const struct entry *entry, covey_comm **out)
{
    covey_comm *parent;
    covey_status status = covey_comm_from_env(entry->config, &parent);
    if (status != COVEY_OK)
        return status;
    trap_arm(true);
    status = covey_comm_split(parent, 0, entry->rank, NULL, out);
    trap_arm(false);
    CHECK_OK(covey_comm_destroy(parent));
    return status;
}

static covey_status by_growing(const struct entry *entry, covey_comm **out)
{
    covey_comm *parent;
    if (entry->rank > 0) {
        CHECK_EQUAL(setenv("COVEY_NEWCOMER", "1", 1), 0);
        return from_env(entry, out);
    }
    CHECK_OK(covey_comm_from_address("localhost:29501", SECRET, 0, 1, entry->config, &parent));
    trap_arm(true);
    covey_status status = covey_comm_grow(parent, NULL, 1, NULL, out);
    trap_arm(false);
    CHECK_OK(covey_comm_destroy(parent));
    return status;
}

const struct way ways[] = {
    {"alone", 1, from_env, "", FIRST_CALLS},
    {"address", 2, from_address, "", FIRST_CALLS | AT_HOME},
    /* Under nested launchers, with a ticket for one that does not listen. */
    {"desk", 2, from_env, AT(OWN_ADDRESS) " PMI_RANK=0 PMI_SIZE=1 COVEY_TICKET=nobody:1"},
    {"id", 2, from_id, ""},
    {"store", 2, from_store, ""},
    {"torchrun", 2, from_env,
     "MASTER_ADDR=localhost LOCAL_WORLD_SIZE=2 TORCHELASTIC_USE_AGENT_STORE=True "
     "TORCHELASTIC_RUN_ID=job TORCHELASTIC_RESTART_COUNT=0",
     TORCH_STORE},
    {"tcp", 2, from_env, OVER_TCP, FIRST_CALLS | AT_HOME},
    {"split-shm", 2, by_split, AT("localhost")},
    {"split-tcp", 2, by_split, OVER_TCP, AT_HOME},
    {"newcomer", 2, by_growing, AT("127.0.0.1"), AT_HOME},
    {"late", 2, from_env_late, AT(OWN_ADDRESS), ONLY_NEW},
    {"tree", 5, from_env_in_order, AT(OWN_ADDRESS), ONLY_NEW},
    {"extras", 2, from_env,
     OVER_TCP " COVEY_PORTS=30000-30009 COVEY_WHY_PORTS=31000-31009 COVEY_DEBUG=info "
              "COVEY_DUMP_DIR=dumps COVEY_METRICS_DIR=metrics COVEY_PROFILE=profile",
     FIRST_CALLS | ONLY_NEW | FILES},
    {"helpers", 2, from_address, "COVEY_THREADS=2", FIRST_CALLS | ONLY_NEW},
    {"rails", 2, from_env, AT(NETWORK_IPV4 "1"), FIRST_CALLS | ONLY_NEW, TWO_MACHINES},
    {"ofi", 2, from_env, AT(NETWORK_IPV4 "1") " COVEY_LINKS=ofi", FIRST_CALLS | ONLY_NEW,
     TWO_MACHINES " ofi"},
};
const size_t n_ways = COUNT_OF(ways);
