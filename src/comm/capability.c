#include "comm/capability.h"

#include "base/error.h"
#include "base/log.h"

/* Each adds its clause, if it is a fact of this communicator. */
typedef void fact_fn(struct text *text, const covey_comm *comm);

static void stages(struct text *text, const covey_comm *comm)
{
    if (comm->params.device != COVEY_HOST && stream_stages(comm->seat))
        text_add(text, "collectives take the host path");
}

static void keeps_apart(struct text *text, const covey_comm *comm)
{
    if (comm->params.device != COVEY_HOST)
        text_add(text, "%s", stream_apartness(comm->seat));
    else if (comm->topo.has_gpus)
        text_add(text, "this rank is on a CPU while others are on GPUs");
}

static void spans_machines(struct text *text, const covey_comm *comm)
{
    if (comm->topo.machines > 1)
        text_add(text, "the ranks are on %d machines", comm->topo.machines);
}

static void shuns_memory(struct text *text, const covey_comm *comm)
{
    if (comm->topo.hosts <= comm->topo.machines)
        return;
    if (links_keep_apart(comm->params.links))
        text_add(text, "COVEY_LINKS is %s", links_name(comm->params.links));
    else
        text_add(text, "some ranks of one machine cannot share memory");
}

static void is_on_host(struct text *text, const covey_comm *comm)
{
    if (comm->params.device == COVEY_HOST)
        text_add(text, "this rank's device is the host");
}

static const struct feature {
    const char *name;
    fact_fn *obstacles[4];
} features[] = {
    [COVEY_WINDOWS] = {"windows", {NULL}},
    [COVEY_PEER_POINTERS] = {"peer pointers", {keeps_apart, spans_machines, shuns_memory}},
    [COVEY_WINDOW_COLLECTIVES] = {"window collectives",
                                  {stages, keeps_apart, spans_machines, shuns_memory}},
    [COVEY_DEVICE_CALLS] = {"device calls", {is_on_host}},
};

/* Adds "no ..., since ...", unless nothing stands in the way. */
static bool describe_lack(struct text *text, const covey_comm *comm, const struct feature *feature)
{
    bool lacks = false;
    for (size_t i = 0; i < LENGTH(feature->obstacles) && feature->obstacles[i]; i++) {
        char fact[300];
        struct text fact_text = TEXT(fact);
        feature->obstacles[i](&fact_text, comm);
        if (fact_text.length == 0)
            continue;
        if (!lacks)
            text_add(text, "no %s, since %s", feature->name, fact);
        else
            text_add(text, " and %s", fact);
        lacks = true;
    }
    return lacks;
}

void capability_log(const covey_comm *comm)
{
    char line[ERROR_MAX];
    struct text text = TEXT(line);
    for (size_t i = COVEY_WINDOWS; i < LENGTH(features); i++) {
        text_add(&text, i == COVEY_WINDOWS ? "" : "; ");
        if (!describe_lack(&text, comm, &features[i]))
            text_add(&text, "%s", features[i].name);
    }
    log_rank(LOG_INFO, &comm->member.trace, "has %s", line);
}

covey_status covey_comm_supports(covey_comm *comm, covey_feature feature)
{
    TRY(comm_check_handle(comm, __func__));
    if (feature < COVEY_WINDOWS || feature >= LENGTH(features))
        return error_set(COVEY_ERR_UNSUPPORTED, "%s: this version of Covey knows no feature %d",
                         __func__, (int)feature);
    char lack[ERROR_MAX];
    struct text text = TEXT(lack);
    if (!describe_lack(&text, comm, &features[feature]))
        return COVEY_OK;
    return error_set(COVEY_ERR_UNSUPPORTED, "comm \"%s\" has %s", comm->member.trace.name, lack);
}
