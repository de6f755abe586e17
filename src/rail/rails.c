/* The life of a rank's rails, and the choice of link. */
#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/log.h"
#include "device/device.h"
#include "rail/braid.h"
#include "rail/pages.h"
#include "topo/platform.h"

#define LONGEST_PATIENCE (3600 * SECOND)

static void watch_port(struct rails *rails, struct port *port)
{
    rails->must_poll |= !rails_watch(rails, rails->survey.fabric.calls->descriptor(port));
}

covey_status rails_port(struct rails *rails, int place, enum role role, struct port **out)
{
    const struct survey *survey = &rails->survey;
    struct port **port = &rails->ports[PORT_AT(place, role)];
    if (!*port) {
        TRY(survey->fabric.calls->open_port(survey->fabric.provider, survey->ofi.all[place].index,
                                            role, rails->who, rails->voice, port));
        if (rails->is_serving)
            watch_port(rails, *port);
    }
    *out = *port;
    return COVEY_OK;
}

void rails_close_port(struct rails *rails, int place, enum role role)
{
    const struct fabric_calls *calls = rails->survey.fabric.calls;
    struct port **port = &rails->ports[PORT_AT(place, role)];
    if (!*port)
        return;
    if (rails->is_serving)
        epoll_ctl(rails->poller.fd, EPOLL_CTL_DEL, calls->descriptor(*port), NULL);
    depots_forget_port(rails, place, role);
    calls->close_port(*port);
    *port = NULL;
}

static void close_ports(struct rails *rails)
{
    for (int place = 0; place < rails->survey.ofi.count; place++) {
        rails_close_port(rails, place, ROLE_FETCHER);
        rails_close_port(rails, place, ROLE_TALKER);
    }
}

static void give_up_fabric(struct rails *rails)
{
    close_ports(rails);
    survey_forget_fabric(&rails->survey);
}

/* A NIC that does not open is a rail that is down, as long as another does. */
static void open_own_ports(struct rails *rails)
{
    struct survey *survey = &rails->survey;
    struct port *port = NULL;
    for (int i = 0; i < survey->ofi.own.count; i++)
        if (rails_port(rails, survey->ofi.own.first + i, ROLE_TALKER, &port) != COVEY_OK)
            snprintf(survey->trouble, sizeof survey->trouble, "%s", covey_last_error());
    if (!port)
        give_up_fabric(rails);
    else if (survey->trouble[0])
        log_line(LOG_WARN, rails->voice, "%s: %s; it goes on with its other rails", rails->who,
                 survey->trouble);
}

static covey_status find_nics(struct rails *rails, const struct rails_spec *spec)
{
    struct survey *survey = &rails->survey;
    if (!spec->nics) {
        survey_take(spec->params, spec->interfaces, &spec->listen_ip, spec->seat, survey);
        open_own_ports(rails);
        return COVEY_OK;
    }
    rails->is_chosen = true;
    survey_take_all(spec->params, spec->interfaces, spec->reach, survey);
    TRY(survey_narrow(survey, spec->nics, spec->nic_count));
    bool had_fabric = rails_use_fabric(rails);
    open_own_ports(rails);
    if (had_fabric && !rails_use_fabric(rails))
        return error_set(COVEY_ERR_SYSTEM, "%s", survey->trouble);
    return COVEY_OK;
}

covey_status rails_open(const struct rails_spec *spec, struct rails **out)
{
    const struct params *params = spec->params;
    struct rails *rails = calloc(1, sizeof *rails);
    if (!rails)
        return error_no_memory();
    rails->lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    snprintf(rails->who, sizeof rails->who, "%s", spec->who);
    snprintf(rails->comm, sizeof rails->comm, "%s", spec->voice.comm ? spec->voice.comm : "");
    rails->voice = (struct voice){spec->voice.comm ? rails->comm : NULL, spec->voice.rank};
    rails->interfaces = spec->interfaces;
    rails->keeper = spec->keeper;
    rails->bell = spec->bell;
    rails->links = (enum links)params->links;
    rails->crossing = (enum crossing)params->rails_cross;
    rails->patience = clock_earlier(params->rail_timeout, LONGEST_PATIENCE);
    rails->silence = params->silence;
    rails->is_single = params->rails == 1;
    list_init(&rails->braids);
    list_init(&rails->stirred);
    list_init(&rails->tended);
    covey_status status = find_nics(rails, spec);
    if (status != COVEY_OK) {
        rails_free(rails);
        return status;
    }
    if (rails_use_fabric(rails) && rails->crossing == CROSS_AUTO && !platform_find()->rails_cross)
        rails->crossing = CROSS_OFF;
    *out = rails;
    return COVEY_OK;
}

const struct survey *rails_survey(const struct rails *rails)
{
    return &rails->survey;
}

struct rail_card rails_card(const struct rails *rails)
{
    const struct survey *survey = &rails->survey;
    return (struct rail_card){survey->fabric.digest, (uint8_t)survey->ofi.own.first,
                              (uint8_t)survey->ofi.own.count, (uint8_t)survey->ofi.count,
                              (uint8_t)(rails->is_single ? 1 : survey->tcp.count)};
}

bool rails_use_fabric(const struct rails *rails)
{
    return rails->survey.fabric.digest != 0;
}

bool rails_have_choice(const struct rails *rails, const struct rail_card *theirs)
{
    return rails_card(rails).adapters > 1 && theirs->adapters > 1;
}

static bool has_rails_to_tell_of(const struct rails *rails)
{
    return rails->is_chosen || rails_use_fabric(rails) || rails_card(rails).adapters > 1;
}

void rails_describe(struct text *text, const struct rails *rails)
{
    const struct fabric *fabric = &rails->survey.fabric;
    const struct nic_list *nics = survey_nics(&rails->survey);
    if (!has_rails_to_tell_of(rails))
        return;
    if (rails_use_fabric(rails))
        text_add(text, "provider %s, protocol %s, ", fabric->name,
                 fabric->writes ? "write" : "tagged");
    text_add(text, "%d rail%s:", nics->own.count, nics->own.count == 1 ? "" : "s");
    for (int i = 0; i < nics->own.count; i++)
        text_add(text, "%s %s", i ? "," : "", nics->all[nics->own.first + i].name);
    if (nics->own.count < nics->count)
        text_add(text, ", of %d, since %s", nics->count, nics->why);
}

uint32_t rails_mbit(const struct rails *rails)
{
    const struct nic_list *nics = survey_nics(&rails->survey);
    uint64_t sum = 0;
    for (int i = 0; has_rails_to_tell_of(rails) && i < nics->own.count; i++)
        sum += nics->all[nics->own.first + i].mbit;
    return (uint32_t)min_size(sum, INT32_MAX);
}

int64_t rails_latency(const struct rails *rails)
{
    return rails_use_fabric(rails) ? platform_find()->latency : 0;
}

/* ---- Agreeing ---- */

static bool is_sound(const struct rail_card *card)
{
    return card->count && card->count <= RAILS_MOST && card->first + card->count <= card->total;
}

/* Sets the last error if the ranks cannot all use one fabric, though some tried. */
static covey_status check_fabrics(const struct rails *rails, const struct rail_card *cards,
                                  int ranks, int me)
{
    if (!cards[me].fabric && rails->survey.trouble[0])
        return error_set(COVEY_ERR_UNSUPPORTED, "%s", rails->survey.trouble);
    for (int rank = 0; cards[me].fabric && rank < ranks; rank++) {
        if (!cards[rank].fabric || !is_sound(&cards[rank]))
            return error_set(COVEY_ERR_UNSUPPORTED,
                             "rank %d has no libfabric provider that works; run `covey info` there",
                             rank);
        if (cards[rank].fabric != cards[me].fabric)
            return error_set(COVEY_ERR_UNSUPPORTED,
                             "rank %d has another libfabric provider or protocol than %s; set "
                             "COVEY_OFI_PROVIDER and COVEY_OFI_PROTOCOL alike on all ranks",
                             rank, rails->survey.fabric.name);
    }
    return COVEY_OK;
}

covey_status rails_agree(struct rails *rails, const struct rail_card *cards, int ranks, int rank)
{
    covey_status status = check_fabrics(rails, cards, ranks, rank);
    if (status != COVEY_OK && rails->links == LINKS_OFI)
        return error_set(status, "COVEY_LINKS is ofi, but %s", covey_last_error());
    if (status != COVEY_OK) {
        log_line(LOG_WARN, rails->voice, "%s falls back to TCP: %s", rails->who,
                 covey_last_error());
        give_up_fabric(rails);
    }
    if (!has_rails_to_tell_of(rails))
        return COVEY_OK;
    TRY(rails_start_serving(rails));
    for (size_t i = 0; i < LENGTH(rails->ports); i++)
        if (rails->ports[i])
            watch_port(rails, rails->ports[i]);
    return COVEY_OK;
}

/* ---- Closing ---- */

void rails_close(struct rails *rails)
{
    rails_enter(rails);
    list_each (struct braid, braid, &rails->braids, listed)
        braid_end(braid);
    rails_stop_serving(rails);
    close_ports(rails);
    rails_leave(rails);
}

void rails_free(struct rails *rails)
{
    if (!rails)
        return;
    give_up_fabric(rails);
    list_each (struct braid, braid, &rails->braids, listed)
        braid_free(braid);
    ids_destroy(&rails->depots);
    pages_give(rails->scratch.memory.start, rails->scratch.memory.bytes);
    courier_close(rails->courier);
    free(rails);
}
