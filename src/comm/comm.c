/* A communicator's life: meeting the other ranks, agreeing with them, and leaving. */
#include "comm/comm.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/log.h"
#include "comm/capability.h"
#include "comm/launch.h"
#include "comm/options.h"
#include "comm/registry.h"

/* What each rank shows the others before the first call. */
struct introduction {
    uint64_t params_digest, profile_digest;
    uint64_t lot; /* rank 0's becomes the communicator's id */
    int32_t device, provisional;
    struct topo_local topo;
};

/* A child keeps its parent's, whatever has become of the file. */
static covey_status take_profile(struct founding *founding, const covey_comm *parent)
{
    struct params *params = &founding->params;
    if (!parent)
        return profile_load(params, &founding->profile);
    founding->profile = parent->topo.profile ? *parent->topo.profile : (struct profile){0};
    if (parent->params.profile[0]) {
        params->net_latency = parent->params.net_latency;
        params->net_bandwidth = parent->params.net_bandwidth;
    }
    memcpy(params->profile, parent->params.profile, sizeof params->profile);
    return COVEY_OK;
}

covey_status founding_prepare(struct founding *founding, const covey_config *given,
                              const covey_comm *parent)
{
    covey_config config;
    struct params *params = &founding->params;
    TRY(options_read_config(given, &config));
    TRY(params_read(params));
    if (parent) {
        params->timeout = parent->params.timeout;
        params->device = parent->params.device;
        params->reproducible = parent->params.reproducible;
        params->links = parent->params.links;
    }
    params->timeout = options_timeout(config.timeout_ms, params->timeout);
    if (config.device)
        params->device = config.device;
    if (config.reproducible)
        params->reproducible = config.reproducible != COVEY_OFF;
    const char *inherited = parent ? parent->member.trace.name : "world";
    snprintf(founding->name, sizeof founding->name, "%s", config.name ? config.name : inherited);
    topo_probe(&founding->topo);
    founding->topo.threads = (uint16_t)params->threads;
    founding->topo.most_threads = parent ? (uint16_t)parent->topo.threads : 0;
    founding->pedigree = parent ? parent->subject.pedigree : witness_begin_pedigree();
    TRY(take_profile(founding, parent));
    return witness_check_params(params);
}

/* Every rank finds the same difference, so all come here, and none has to tell another. */
static covey_status name_difference(covey_comm *comm, int rank)
{
    const struct trace *trace = &comm->member.trace;
    struct params *all = malloc((size_t)trace->size * sizeof *all);
    if (!all)
        return error_no_memory();
    char why[ERROR_MAX];
    struct text text = TEXT(why);
    covey_status status = member_allgather(&comm->member, &comm->params, sizeof *all, all);
    if (status == COVEY_OK) {
        params_agree(&all[rank], rank, &all[0], 0, &text);
        status = error_set(COVEY_ERR_MISMATCH, "comm \"%s\": the ranks' settings differ: %s",
                           trace->name, why);
    }
    free(all);
    return status;
}

static covey_status compare(covey_comm *comm, const struct introduction *all,
                            struct topo_local *locals, bool *provisional)
{
    int size = comm->member.trace.size;
    bool has_gpus = false;
    for (int rank = 0; rank < size; rank++) {
        if (all[rank].profile_digest != all[0].profile_digest)
            return error_set(
                COVEY_ERR_MISMATCH,
                "comm \"%s\": the ranks' settings differ: rank %d has %s; give all the "
                "same file in COVEY_PROFILE",
                comm->member.trace.name, rank,
                !all[rank].profile_digest ? "no profile's rules, but rank 0 has"
                : !all[0].profile_digest  ? "a profile's rules, but rank 0 has none"
                                          : "another profile than rank 0");
        if (all[rank].params_digest != all[0].params_digest)
            return name_difference(comm, rank);
        locals[rank] = all[rank].topo;
        has_gpus |= all[rank].device != COVEY_HOST;
        *provisional |= all[rank].provisional != 0;
    }
    TRY(topo_merge(locals, size, &comm->topo));
    comm->topo.has_gpus = has_gpus;
    comm->topo.threads = has_gpus ? 1 : comm->topo.threads;
    comm->id = all[0].lot;
    return COVEY_OK;
}

static covey_status introduce(covey_comm *comm, const struct founding *founding, bool *provisional)
{
    struct introduction mine = {params_digest(&founding->params),
                                profile_digest(&founding->profile),
                                0,
                                (int32_t)founding->params.device,
                                founding->provisional,
                                founding->topo};
    TRY(auth_random(&mine.lot, sizeof mine.lot));
    const struct place *place = &comm->member.place;
    mine.topo.machine = place->machine;
    mine.topo.host = mates_rank(&place->mates, 0);
    mine.topo.link_mbit = place->link_mbit;
    mine.topo.link_latency = place->link_latency;
    comm->params = founding->params;
    memset(comm->params.secret, 0, sizeof comm->params.secret);
    struct introduction *all = malloc((size_t)founding->size * sizeof *all);
    struct topo_local *locals = malloc((size_t)founding->size * sizeof *locals);
    covey_status status = all && locals ? member_allgather(&comm->member, &mine, sizeof mine, all)
                                        : error_no_memory();
    if (status == COVEY_OK)
        status = compare(comm, all, locals, provisional);
    free(all);
    free(locals);
    return status;
}

static covey_status keep_profile(covey_comm *comm, const struct profile *profile)
{
    if (!profile->count)
        return COVEY_OK;
    if (!profile_has_rules_for(profile, &comm->topo))
        log_rank(LOG_INFO, &comm->member.trace, "COVEY_PROFILE has no rule for it: %s",
                 profile->crowded == comm->topo.crowded
                     ? "rules hold for their number of ranks, on one host and no GPU"
                     : "it differs in whether ranks are crowded");
    struct profile *copy = malloc(sizeof *copy);
    if (!copy)
        return error_no_memory();
    *copy = *profile;
    comm->topo.profile = copy;
    return COVEY_OK;
}

static void free_comm(covey_comm *comm)
{
    free((void *)comm->topo.profile);
    topo_destroy(&comm->topo);
    free(comm->tables);
    free(comm);
}

static void release(struct engine *engine)
{
    covey_comm *comm = comm_of(engine);
    registry_remove(comm);
    stream_free(comm->seat);
    engine_destroy(engine);
    member_leave(&comm->member);
    free_comm(comm);
}

static void describe_links(struct text *text, const struct member *member)
{
    bool shares = !member->mesh || member->trace.mates.count > 1;
    if (member->mesh)
        text_add(text, "%s %s (", shares ? "links shm and" : "link",
                 rails_use_fabric(mesh_rails(member->mesh)) ? "ofi" : "tcp");
    else
        text_add(text, "link shm (");
    if (shares) {
        text_add(text, "%d ranks took the memfd, ", member->trace.mates.count);
        text_add_bytes(text, member->area_bytes);
        text_add(text, " each%s", member->mesh ? "; " : "");
    }
    if (member->mesh) {
        const struct roster *roster = mesh_roster(member->mesh);
        const struct endpoint *own = &roster->contacts[member->trace.rank].endpoint;
        size_t before = text->length;
        rails_describe(text, mesh_rails(member->mesh));
        text_add(text, "%slistening at ", text->length > before ? "; " : "");
        ip_describe(text, ip_is_any(&roster->listen_ip) ? &own->ips[0] : &roster->listen_ip,
                    own->port);
    }
    text_add(text, ")");
}

static void log_paths(const covey_comm *comm)
{
    char machine[200], links[600];
    struct text machine_text = TEXT(machine), links_text = TEXT(links);
    topo_describe(&machine_text, &comm->topo);
    describe_links(&links_text, &comm->member);
    log_rank(LOG_INFO, &comm->member.trace, "%s; %s; vector unit %s (%s); a waiter %s", links,
             machine, comm->engine.run.program.reducer->name,
             comm->params.vector == VECTOR_AUTO ? "the processor's best" : "COVEY_VECTOR",
             comm->engine.most_spins ? "spins, yields, then sleeps" : "yields, then sleeps");
}

static covey_status set_up(covey_comm *comm, const struct founding *founding, bool *provisional)
{
    comm->tables = malloc(2 * (size_t)founding->size * sizeof *comm->tables);
    if (!comm->tables)
        return error_no_memory();
    TRY(introduce(comm, founding, provisional));
    if (links_keep_apart(comm->params.links) && founding->size > 1 && !comm->member.mesh)
        return error_set(COVEY_ERR_MISMATCH,
                         "comm \"%s\": COVEY_LINKS is %s, but was not when the id was made",
                         founding->name, links_name(comm->params.links));
    TRY(keep_profile(comm, &founding->profile));
    TRY(engine_init(&comm->engine, &comm->member, &comm->topo, &comm->params,
                    &founding->topo.affinity, release));
    struct seat *seat = NULL;
    covey_status status =
        comm->topo.has_gpus ? stream_join(&comm->engine, &comm->params, &seat) : COVEY_OK;
    if (status != COVEY_OK)
        engine_destroy(&comm->engine);
    comm->seat = seat;
    launch_look_for_gpu();
    return status;
}

static size_t area_for(int mates)
{
    return link_area_bytes(mates) + stream_area_bytes(mates);
}

covey_status comm_confirm(covey_comm *comm)
{
    /* The tables are free until the first call, and have more than a byte per rank. */
    return member_allgather(&comm->member, "", 1, comm->tables);
}

covey_status comm_make(const struct founding *founding, covey_comm **out)
{
    covey_comm *comm = calloc(1, sizeof *comm);
    if (!comm)
        return error_no_memory();
    int64_t timeout = founding->params.timeout;
    bool provisional = false;
    struct member_spec spec = {
        .venue = founding->venue,
        .rank = founding->rank,
        .size = founding->size,
        .params = &founding->params,
        .area_for = area_for,
        .name = founding->name,
        .timeout = clock_after(timeout, founding->comes_late ? clock_after(timeout, SECOND) : 0),
        .warn_after = founding->params.warn_after,
        .silence = founding->params.silence,
        .lookout = founding->lookout,
        .lineage = founding->lineage,
        .all_look_out = founding->all_look_out,
    };
    witness_call(&comm->subject, &spec, founding->pedigree);
    log_speak_as((struct voice){founding->name, founding->rank});
    covey_status status = member_join(&comm->member, &spec);
    if (status == COVEY_OK && (status = set_up(comm, founding, &provisional)) != COVEY_OK)
        member_leave(&comm->member);
    log_speak_as((struct voice){0});
    if (status != COVEY_OK) {
        witness_hear_of_miscarriage(&comm->subject, status);
        free_comm(comm);
        return status;
    }
    comm->member.timeout = timeout;
    witness_swear_in(&comm->subject, comm->id, &comm->engine, &comm->seat);
    registry_add(comm);
    if (provisional && !founding->provisional && (status = comm_confirm(comm)) != COVEY_OK) {
        covey_comm_destroy(comm);
        return status;
    }
    if (log_enabled(LOG_INFO)) {
        log_paths(comm);
        capability_log(comm);
    }
    *out = comm;
    return COVEY_OK;
}

covey_status covey_comm_destroy(covey_comm *comm)
{
    /* A forked child has none of the shared memory, and threads that are gone may hold the locks.
     */
    if (!comm || atomic_load(&comm->engine.state) == ENGINE_FORKED)
        return COVEY_OK;
    launch_close(comm);
    witness_dismiss(&comm->subject);
    member_depart(&comm->member);
    engine_drop(&comm->engine);
    return COVEY_OK;
}

covey_status comm_check(const covey_comm *comm, const char *function)
{
    if (!comm)
        return error_set(COVEY_ERR_ARGUMENT, "%s: the communicator is NULL", function);
    return engine_report(&comm->engine);
}

covey_status comm_check_handle(const covey_comm *comm, const char *function)
{
    bool is_usable = comm && engine_status(&comm->engine) != COVEY_ERR_STALE;
    return is_usable ? COVEY_OK : comm_check(comm, function);
}

int covey_rank(const covey_comm *comm)
{
    return comm ? comm->member.trace.rank : -1;
}

int covey_size(const covey_comm *comm)
{
    return comm ? comm->member.trace.size : -1;
}

int covey_is_newcomer(const covey_comm *comm)
{
    return comm && comm->is_newcomer;
}

covey_status covey_comm_status(covey_comm *comm)
{
    return comm_check(comm, __func__);
}

covey_status covey_comm_status_word(covey_comm *comm, const volatile uint32_t **out)
{
    TRY(comm_check_handle(comm, __func__));
    if (!out)
        return error_set(COVEY_ERR_ARGUMENT, "%s: `out` is NULL", __func__);
    return launch_status_word(comm, out);
}
