#include "rail/survey.h"

#include <stdio.h>
#include <string.h>

#include "base/error.h"

static struct adapters choose_adapters(const struct interfaces *interfaces,
                                       const struct in6_addr *listen_ip)
{
    if (ip_is_any(listen_ip) && interfaces->adapters.count)
        return interfaces->adapters;
    struct in6_addr ip = ip_is_loopback(listen_ip) ? *listen_ip : endpoint_loopback(0).ips[0];
    return (struct adapters){1, {{.name = "lo", .ip = ip}}};
}

/* An interface that the kernel gives no place is not the one of that name which sysfs may show
 * from another network namespace. */
static void arrange(struct nic_list *list, bool are_interfaces, const struct params *params,
                    int seat)
{
    struct text why = TEXT(list->why);
    list->has_places = !are_interfaces;
    for (int i = 0; i < list->count; i++)
        list->has_places |= list->all[i].pci[0] != '\0';
    if (list->has_places) {
        struct nic_user user = {params->device, seat};
        list->own = nics_arrange(list->all, list->count, &user, params->rails, &why);
    } else {
        list->own.count = list->count < params->rails ? list->count : params->rails;
        text_add(&why, "no interface has a place on a bus");
    }
}

static bool has_adapter(const struct adapters *adapters, const char *name)
{
    for (size_t i = 0; i < adapters->count; i++)
        if (strcmp(adapters->all[i].name, name) == 0)
            return true;
    return false;
}

static void find_fabric(const struct params *params, int seat, enum reach reach,
                        struct survey *survey)
{
    struct nic_list *list = &survey->ofi;
    bool is_expected =
        params->links == LINKS_OFI ||
        (params->links == LINKS_AUTO && (params->ofi_provider[0] || ofi_sees_hardware()));
    if (!is_expected)
        return;
    if (ofi_find(params, &survey->adapters, reach, &survey->fabric, list->all, &list->count) ==
        COVEY_OK)
        arrange(list, has_adapter(&survey->adapters, list->all[0].name), params, seat);
    else
        snprintf(survey->trouble, sizeof survey->trouble, "%s", covey_last_error());
}

static void take(const struct params *params, const struct interfaces *interfaces,
                 const struct in6_addr *listen_ip, int seat, enum reach reach, struct survey *out)
{
    *out = (struct survey){.adapters = choose_adapters(interfaces, listen_ip)};
    for (; out->tcp.count < (int)out->adapters.count; out->tcp.count++) {
        const struct adapter *adapter = &out->adapters.all[out->tcp.count];
        struct nic *nic = &out->tcp.all[out->tcp.count];
        *nic = (struct nic){.mbit = adapter->mbit, .index = out->tcp.count};
        memcpy(nic->name, adapter->name, sizeof adapter->name);
        memcpy(nic->pci, adapter->pci, sizeof nic->pci);
    }
    arrange(&out->tcp, true, params, seat);
    find_fabric(params, seat, reach, out);
}

void survey_take(const struct params *params, const struct interfaces *interfaces,
                 const struct in6_addr *listen_ip, int seat, struct survey *out)
{
    take(params, interfaces, listen_ip, seat, REACH_NONE, out);
}

void survey_take_all(const struct params *params, const struct interfaces *interfaces,
                     enum reach reach, struct survey *out)
{
    take(params, interfaces, &in6addr_any, 0, reach, out);
}

covey_status survey_narrow(struct survey *survey, const struct nic *chosen, int count)
{
    struct nic_list *list = survey_nics(survey);
    struct nic kept[RAILS_MOST];
    for (int i = 0; i < count; i++) {
        int place = 0;
        while (place < list->count && strcmp(list->all[place].name, chosen[i].name) != 0)
            place++;
        if (place == list->count)
            return error_set(COVEY_ERR_SYSTEM, "the NIC %s is gone%s%s", chosen[i].name,
                             survey->trouble[0] ? ": " : "", survey->trouble);
        kept[i] = list->all[place];
    }
    memcpy(list->all, kept, (size_t)count * sizeof *kept);
    list->count = count;
    list->own = (struct nic_span){0, count};
    return COVEY_OK;
}

void survey_forget_fabric(struct survey *survey)
{
    if (survey->fabric.provider)
        survey->fabric.calls->forget(survey->fabric.provider);
    survey->fabric = (struct fabric){0};
    survey->ofi.count = 0;
    survey->ofi.own = (struct nic_span){0};
}
