/* Each rule fires on a client that breaks it, and fi_getinfo answers as each provider does. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "strict/client.h"

static void send_with(size_t size, void *desc, void *context)
{
    CHECK(fi_send(a.ep, a.memory, size, desc, a.peer, context) == 0);
}

static void write_to(uint64_t address, uint64_t key)
{
    CHECK(fi_write(a.ep, a.memory, 8, a.desc, a.peer, address, key, a.contexts) == 0);
    side_next(&b); /* never, since the target aborts */
}

static struct fid_mr *unbound_region(struct side *side)
{
    struct fid_mr *mr;
    CHECK(fi_mr_reg(side->domain, side->memory, 8, ALL_ACCESS, 0, 0, 0, &mr, NULL) == 0);
    return mr;
}

static void no_descriptor(void)
{
    send_with(8, NULL, a.contexts);
}

static void descriptor_of_another_domain(void)
{
    send_with(8, b.desc, a.contexts);
}

static void descriptor_too_short(void)
{
    send_with(9, fi_mr_desc(side_register(&a, a.memory, 8, FI_SEND)), a.contexts);
}

static void descriptor_without_access(void)
{
    send_with(8, fi_mr_desc(side_register(&a, a.memory, 8, FI_RECV | FI_WRITE)), a.contexts);
}

static void region_not_enabled(void)
{
    struct fid_mr *mr = unbound_region(&a);
    CHECK(fi_mr_bind(mr, &a.ep->fid, 0) == 0 && fi_mr_key(mr) == FI_KEY_NOTAVAIL);
    send_with(8, fi_mr_desc(mr), a.contexts);
}

static void enabled_before_bound(void)
{
    fi_mr_enable(unbound_region(&a));
}

static void no_context(void)
{
    send_with(8, a.desc, NULL);
}

static void context_of_half_the_size(void)
{
    send_with(8, a.desc, a.contexts);
    send_with(8, a.desc, (struct fi_context *)(void *)a.contexts + 1);
}

static void context_written(void)
{
    send_with(8, a.desc, a.contexts);
    CHECK(a.contexts[0].internal[7]);
    a.contexts[0].internal[7] = NULL;
    side_next(&a);
}

static void send_too_large(void)
{
    size_t most = 0, size = sizeof most;
    CHECK(a.info->ep_attr->max_msg_size > 8192);
    CHECK(fi_getopt(&a.ep->fid, FI_OPT_ENDPOINT, 12, &most, &size) == 0); /* MAX_MSG_SIZE */
    send_with(most, a.desc, a.contexts);
    send_with(most + 1, a.desc, a.contexts + 1);
}

static void wide_tag(void)
{
    pair_close();
    pair_open(FI_TAGGED);
    fi_tsend(a.ep, a.memory, 8, a.desc, a.peer, (uint64_t)1 << 48, NULL);
}

static void tag_without_capability(void)
{
    fi_tsend(a.ep, a.memory, 8, a.desc, a.peer, 0, NULL);
}

static void unknown_peer(void)
{
    a.peer++;
    send_with(8, a.desc, NULL);
}

static void wrong_key(void)
{
    write_to(side_address(&b, 0), 0);
}

static void offset_for_address(void)
{
    write_to(0, fi_mr_key(b.mr));
}

static void address_for_offset(void)
{
    write_to((uintptr_t)b.memory, fi_mr_key(b.mr));
}

static void write_past_the_end(void)
{
    write_to(side_address(&b, MEMORY_SIZE - 7), fi_mr_key(b.mr));
}

static void write_without_access(void)
{
    write_to(side_address(&b, 0), fi_mr_key(side_register(&b, b.memory, 8, FI_WRITE)));
}

static void initiator_unknown(void)
{
    CHECK(fi_av_remove(b.av, &b.peer, 1, 0) == 0);
    write_to(side_address(&b, 0), fi_mr_key(b.mr));
}

static void target_unmapped(void)
{
    munmap(b.memory, MEMORY_SIZE);
    write_to(side_address(&b, 0), fi_mr_key(b.mr));
}

static void cq_first(void)
{
    fi_close(&a.cq->fid);
}

static void av_first(void)
{
    fi_close(&a.av->fid);
}

static void domain_first(void)
{
    fi_close(&a.domain->fid);
}

static void fabric_first(void)
{
    fi_close(&a.fabric->fid);
}

static void endpoint_first(void)
{
    fi_close(&a.ep->fid);
}

static void region_closed_in_flight(void)
{
    CHECK(fi_recv(a.ep, a.memory, 8, a.desc, a.peer, a.contexts) == 0);
    fi_close(&a.mr->fid);
    pair_idle(1);
}

static void peer_removed_in_flight(void)
{
    send_with(8, a.desc, NULL);
    fi_av_remove(a.av, &a.peer, 1, 0);
}

static void unmapped_in_flight(void)
{
    send_with(8, a.desc, NULL);
    munmap(a.memory, MEMORY_SIZE);
    side_next(&a);
}

static void unmapped_before_closing(void)
{
    CHECK(fi_recv(a.ep, a.memory, 8, a.desc, a.peer, NULL) == 0);
    munmap(a.memory, MEMORY_SIZE);
    fi_close(&a.ep->fid);
}

static void unmapped_registered(void)
{
    munmap(a.memory, MEMORY_SIZE);
    unbound_region(&a);
}

static void error_entry_not_cleared(void)
{
    struct fi_cq_err_entry entry = {.err_data_size = 64};
    send_with(8, a.desc, NULL);
    while (fi_cq_read(a.cq, NULL, 0) != -FI_EAVAIL)
        pair_idle(1);
    fi_cq_readerr(a.cq, &entry, 0);
}

static void *poll_for_ever(void *unused)
{
    for (;;)
        fi_cq_read(a.cq, NULL, 0);
    return unused;
}

/* This thread's call touches nothing of the other's, or ThreadSanitizer would speak first. */
static void two_threads(void)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, poll_for_ever, NULL) == 0);
    for (;;)
        fi_av_insert(a.av, NULL, 0, NULL, 0, NULL);
}

static void call_not_emulated(void)
{
    fi_inject(a.ep, a.memory, 0, a.peer);
}

static bool is_met(struct fi_info *hints)
{
    struct fi_info *info;
    int error = fi_getinfo(FI_VERSION(1, 9), NULL, NULL, 0, hints, &info);
    CHECK(error == 0 || error == -FI_ENODATA);
    fi_freeinfo(info);
    fi_freeinfo(hints);
    return error == 0;
}

static bool has_provider(const char *name)
{
    struct fi_info *hints = hints_for(FI_MSG);
    hints->fabric_attr->prov_name = strdup(name);
    return is_met(hints);
}

static bool does_without(uint64_t mode, int mr_mode)
{
    struct fi_info *hints = hints_for(WRITE_CAPS);
    hints->mode &= ~mode;
    hints->domain_attr->mr_mode &= ~mr_mode;
    return is_met(hints);
}

static bool has_cq_data(size_t size)
{
    struct fi_info *hints = hints_for(WRITE_CAPS);
    hints->domain_attr->cq_data_size = size;
    return is_met(hints);
}

static void answers_of_efa(void)
{
    CHECK(has_provider("efa") && !has_provider("tcp") && a.descriptor < 0);
    CHECK(does_without(FI_CONTEXT2, FI_MR_LOCAL) && !does_without(0, FI_MR_VIRT_ADDR));
    CHECK(has_cq_data(4) && !has_cq_data(8) && !is_met(hints_for(FI_MSG | FI_HMEM)));
}

static void answers_of_efa_direct(void)
{
    CHECK(has_provider("efa") && strcmp(a.info->fabric_attr->name, "efa-direct") == 0);
    CHECK(!does_without(FI_CONTEXT2, 0) && !does_without(0, FI_MR_LOCAL));
    CHECK(!is_met(hints_for(FI_TAGGED)) && fi_cancel(&a.ep->fid, NULL) == -FI_ENOSYS);
}

static void answers_of_verbs(void)
{
    CHECK(has_provider("verbs") && has_provider("verbs;ofi_rxm") && has_provider("^tcp"));
    CHECK(!has_provider("tcp;ofi_rxm") && !has_provider("verb") && !has_provider("^verbs"));
    CHECK(!does_without(0, FI_MR_PROV_KEY) && a.descriptor >= 0);
    CHECK(strcmp(a.info->domain_attr->name, "lo") == 0 && !a.info->next);
}

static void answers_of_cxi(void)
{
    CHECK(!does_without(0, FI_MR_ENDPOINT) && does_without(0, FI_MR_VIRT_ADDR | FI_MR_LOCAL));
    CHECK(!has_cq_data(4) && is_met(hints_for(FI_TAGGED)));
    setenv("FI_CXI_ENABLE_WRITEDATA", "1", 1);
    CHECK(has_cq_data(8));
}

static void answers_of_quiet_cxi(void)
{
    CHECK(has_cq_data(8));
    CHECK(fi_writedata(a.ep, a.memory, 8, a.desc, 0, a.peer, 0, fi_mr_key(b.mr), NULL) ==
          -FI_ENOSYS);
}

static void no_provider(void)
{
    setenv("STRICT_FAULTS", "none", 1);
    CHECK(!has_provider("verbs"));
}

static void misspelt_fault(void)
{
    setenv("STRICT_FAULTS", "reorder,fail=", 1);
    has_provider("verbs");
}

static int try_to_register(size_t size)
{
    struct fid_mr *mr;
    int error = fi_mr_reg(a.domain, a.memory, size, FI_SEND, 0, 0, 0, &mr, NULL);
    return error ? error : fi_close(&mr->fid);
}

/* Three have been made, one of them by run_scenes. */
static void registrations_fail(void)
{
    CHECK(try_to_register(8) == 0);
    CHECK(try_to_register(8) == -FI_EFAULT);
    CHECK(try_to_register(8) == -FI_EFAULT);
}

static void locked_memory_runs_out(void)
{
    CHECK(try_to_register(MEMORY_SIZE / 2) == 0);
    CHECK(try_to_register(MEMORY_SIZE / 2 + 1) == -FI_ENOMEM);
    CHECK(try_to_register(MEMORY_SIZE / 2) == 0);
}

#define PASSES(play, fabric, faults)      \
    {                                     \
#play, play, fabric, faults, NULL \
    }

static const struct scene scenes[] = {
    BREAKS(no_descriptor, "efa-direct", "no descriptor"),
    BREAKS(descriptor_of_another_domain, "verbs", "not that of an open region"),
    BREAKS(descriptor_too_short, "efa", "does not cover"),
    BREAKS(descriptor_without_access, "verbs", "without FI_SEND"),
    BREAKS(region_not_enabled, "cxi", "not bound and enabled"),
    BREAKS(enabled_before_bound, "cxi", "before fi_mr_bind"),
    BREAKS(no_context, "efa-direct", "no context area"),
    BREAKS(context_of_half_the_size, "efa-direct", "still in use"),
    BREAKS(context_written, "efa-direct", "was written"),
    BREAKS(send_too_large, "efa-direct", "has 8193 bytes"),
    BREAKS(wide_tag, "cxi", "48 tag bits"),
    BREAKS(tag_without_capability, "efa", "capability"),
    BREAKS(unknown_peer, "verbs", "not in the AV"),
    BREAKS(wrong_key, "verbs", "never issued"),
    BREAKS(offset_for_address, "efa", "to address 0x0, outside"),
    BREAKS(address_for_offset, "cxi", "to offset"),
    BREAKS(write_past_the_end, "verbs", "outside the region"),
    BREAKS(write_without_access, "verbs", "without FI_REMOTE_WRITE"),
    BREAKS(initiator_unknown, "efa-direct", "has it in the AV"),
    BREAKS(target_unmapped, "verbs", "while its region is open"),
    BREAKS(cq_first, "verbs", "a CQ is closed"),
    BREAKS(av_first, "verbs", "an AV is closed"),
    BREAKS(domain_first, "verbs", "a domain is closed"),
    BREAKS(fabric_first, "verbs", "a fabric is closed"),
    BREAKS(endpoint_first, "cxi", "an endpoint is closed"),
    BREAKS(region_closed_in_flight, "verbs", "a region is closed while fi_recv"),
    BREAKS(region_closed_in_flight, "cxi", "goes on after a region was closed"),
    BREAKS(peer_removed_in_flight, "verbs", "removed from the AV"),
    BREAKS(unmapped_in_flight, "verbs", "unmapped or freed while it is in flight"),
    BREAKS(unmapped_before_closing, "verbs", "before its endpoint is closed"),
    BREAKS(unmapped_registered, "verbs", "FI_MR_ALLOCATED"),
    {"error_entry_not_cleared", error_entry_not_cleared, "verbs", "fail=1", "clear the entry"},
    BREAKS(two_threads, "verbs", "two threads"),
    BREAKS(call_not_emulated, "verbs", "not emulated"),
    BREAKS(misspelt_fault, "verbs", "has 'fail='"),
    PASSES(answers_of_efa, "efa", ""),
    PASSES(answers_of_efa_direct, "efa-direct", ""),
    PASSES(answers_of_verbs, "verbs", ""),
    PASSES(answers_of_cxi, "cxi", ""),
    PASSES(answers_of_quiet_cxi, "cxi-quiet", ""),
    PASSES(no_provider, "verbs", ""),
    PASSES(registrations_fail, "verbs", "register=5"),
    PASSES(locked_memory_runs_out, "verbs", "memlock=2621440"),
};

static void open_pair(void)
{
    pair_open(WRITE_CAPS);
}

int main(void)
{
    return run_scenes(scenes, sizeof scenes / sizeof *scenes, open_pair);
}
