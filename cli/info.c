/* `covey info`: what this build and this machine offer, and the parameters in force. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "algo/profile.h"
#include "base/error.h"
#include "base/params.h"
#include "base/parse.h"
#include "commands.h"
#include "device/device.h"
#include "drawing.h"
#include "exec/engine.h"
#include "net/address.h"
#include "net/tcp.h"
#include "options.h"
#include "rail/rails.h"
#include "reduce/reduce.h"
#include "topo/topo.h"
#include "witness/witness.h"

#define LINE_MAX_BYTES 512

static void print_vector_units(void)
{
    printf("vector units ");
    for (int unit = VECTOR_SCALAR; unit < VECTOR_END; unit++)
        if (reducer_get(unit))
            printf(" %s", reducer_get(unit)->name);
    printf(" (auto picks %s)\n", reducer_get(VECTOR_AUTO)->name);
}

static void print_machine(void)
{
    struct topo_local local;
    topo_probe(&local);
    struct topo topo;
    (void)topo_merge(&local, 1, &topo);
    char line[LINE_MAX_BYTES];
    struct text text = TEXT(line);
    text_add_bytes(&text, topo.core_cache);
    text_add(&text, " per core, ");
    text_add_bytes(&text, topo.shared_cache);
    printf("cores         %d, by affinity and cgroup quota\n", topo.cores);
    printf("caches        %s shared\n", line);
}

static void print_gpus(void)
{
    int count = 0;
    if (device_count(&count) != COVEY_OK)
        printf("GPUs          none: %s\n", covey_last_error());
    for (int ordinal = 0; ordinal < count; ordinal++) {
        struct device *device;
        printf(GPU_WORD ":%-8d ", ordinal);
        if (device_open(ordinal, &device) != COVEY_OK) {
            printf("not usable: %s\n", covey_last_error());
            continue;
        }
        printf("%s, %d multiprocessors\n", device->name, device->processors);
        device_close(device);
    }
}

/* Opens the NICs as a rank would, so that a refusal shows. Gives those that have a place, and fails
 * only if a variable asks for what is not there. */
static covey_status print_network(const struct params *params, struct nic nics[NICS_MOST],
                                  int *count)
{
    struct interfaces interfaces;
    struct rails_spec spec = {.who = "covey info", .params = params, .interfaces = &interfaces};
    struct rails *rails;
    covey_status status = interfaces_find(params->ifname, &interfaces);
    if (status == COVEY_OK)
        status = rails_open(&spec, &rails);
    if (status != COVEY_OK) {
        printf("network       none: %s\n", covey_last_error());
        return params->ifname[0] || params->links == LINKS_OFI ? status : COVEY_OK;
    }
    const struct survey *survey = rails_survey(rails);
    const struct nic_list *list = rails_use_fabric(rails) ? &survey->ofi : &survey->tcp;
    char line[LINE_MAX_BYTES];
    struct text text = TEXT(line);
    rails_describe(&text, rails);
    printf("network       %s, %s%s\n", rails_use_fabric(rails) ? "ofi" : "tcp",
           text.length ? line : "1 rail: ", text.length ? "" : list->all[list->own.first].name);
    if (survey->trouble[0])
        printf("libfabric     not usable: %s\n", survey->trouble);
    if (params->links == LINKS_OFI && !rails_use_fabric(rails))
        status = error_set(COVEY_ERR_UNSUPPORTED, "COVEY_LINKS is ofi, but %s", survey->trouble);
    *count = list->has_places ? list->count : 0;
    memcpy(nics, list->all, sizeof list->all);
    rails_free(rails);
    return status;
}

/* Another machine's description goes with the NICs that it has, and not with this one's. */
static void print_topology(struct nic nics[NICS_MOST], int count)
{
    drawing_print(nics, count && !getenv("HWLOC_XMLFILE") ? count : drawing_find_nics(nics));
}

static void print_algorithms(void)
{
    printf("\nAlgorithms\n");
    for (const struct algorithm *const *each = algorithms; *each; each++) {
        printf("  %-11s %s\n  %-11s", (*each)->name, (*each)->help, "");
        const char *lead = " For";
        for (int kind = 0; kind < CALL_SPLIT; kind++)
            if (algorithm_knows(*each, kind)) {
                printf("%s %s", lead, kind_name(kind));
                lead = ",";
            }
        printf(".\n");
    }
}

static void add_values(struct text *text, const struct param *param)
{
    static const char *const kinds[] = {
        [PARAM_KIND_flag] = "on or off",  [PARAM_KIND_bytes] = "a size",
        [PARAM_KIND_duration] = "a time", [PARAM_KIND_device] = "a device",
        [PARAM_KIND_text] = "text",       [PARAM_KIND_word] = "a name",
        [PARAM_KIND_secret] = "text",     [PARAM_KIND_rate] = "a bit rate",
        [PARAM_KIND_rails] = "a number",  [PARAM_KIND_records] = "a number",
        [PARAM_KIND_threads] = "a number"};
    if (param->kind == PARAM_KIND_choice)
        text_add_choices(text, param->choices);
    else
        text_add(text, "%s", kinds[param->kind]);
}

static const char *agreement(const struct param *param)
{
    return param->agreed ? " All ranks must agree on it." : "";
}

/* Without `params`, the values are left out. */
static void print_parameters(const struct params *params)
{
    printf("\nParameters\n");
    for (const struct param *param = param_table; param < param_table + param_count; param++) {
        if (!param->help)
            continue;
        char line[LINE_MAX_BYTES];
        struct text text = TEXT(line);
        if (params) {
            text_add(&text, " = ");
            param_describe(&text, param, params);
        }
        text_add(&text, "  [");
        add_values(&text, param);
        if (*param->fallback)
            text_add(&text, "; default %s", param->fallback);
        printf("  %s%s]\n      %s%s\n", param->variable, line, param->help, agreement(param));
    }
}

static void print_markdown(void)
{
    printf("| Variable | Takes | Default | Meaning |\n|---|---|---|---|\n");
    for (const struct param *param = param_table; param < param_table + param_count; param++) {
        if (!param->help)
            continue;
        char values[LINE_MAX_BYTES];
        struct text text = TEXT(values);
        add_values(&text, param);
        printf("| `%s` | %s | ", param->variable, values);
        printf(*param->fallback ? "`%s`" : "none", param->fallback);
        printf(" | %s%s |\n", param->help, agreement(param));
    }
}

static covey_status check_addresses(const struct params *params)
{
    struct port_range ports;
    struct address address;
    TRY(port_range_parse("COVEY_PORTS", params->ports, &ports));
    TRY(witness_check_params(params));
    if (params->addr[0] && address_parse(params->addr, &address) != COVEY_OK)
        return error_set(COVEY_ERR_ARGUMENT, "COVEY_ADDR: %s", covey_last_error());
    return COVEY_OK;
}

static covey_status check_gpu(int ordinal)
{
    struct device *device;
    covey_status status = device_open(ordinal, &device);
    if (status != COVEY_OK)
        return error_set(status, "COVEY_DEVICE is " GPU_WORD ":%d, which cannot be used: %s",
                         ordinal, covey_last_error());
    device_close(device);
    return COVEY_OK;
}

/* Refuses what would stop a rank on this machine, its NICs aside. */
static covey_status read_params(struct params *params)
{
    static struct profile profile;
    const struct algorithm *forced;
    const struct reducer *reducer;
    TRY(params_read(params));
    TRY(algorithm_find("COVEY_ALGO", params->algo, &forced));
    TRY(profile_load(params, &profile));
    TRY(engine_find_reducer(params, &reducer));
    TRY(check_addresses(params));
    return params->device == COVEY_HOST ? COVEY_OK : check_gpu(gpu_ordinal(params->device));
}

static int print_info(void)
{
    puts("version       " VERSION_TEXT);
    print_vector_units();
    print_machine();
    print_gpus();
    struct params params;
    struct nic nics[NICS_MOST];
    int count = 0;
    bool has_params = read_params(&params) == COVEY_OK;
    bool valid = has_params && print_network(&params, nics, &count) == COVEY_OK;
    char error[ERROR_MAX];
    snprintf(error, sizeof error, "%s", covey_last_error());
    print_topology(nics, count);
    print_algorithms();
    print_parameters(has_params ? &params : NULL);
    if (valid)
        return EXIT_SUCCESS;
    fflush(stdout);
    fprintf(stderr, "covey info: %s\n", error);
    return EXIT_FAILURE;
}

int info_main(int argc, char **argv)
{
    bool markdown = false;
    const struct option_spec options[] = {
        {0, "markdown", OPTION_SWITCH, &markdown, .help = NULL}, /* for docs/parameters.md */
    };
    const struct usage usage = {
        .command = "info",
        .synopsis = "[OPTION]...",
        .about = "Shows the version, what this machine offers, the algorithms, and each\n"
                 "parameter's value here. It fails if a COVEY_* variable has a bad value.",
        .examples = "  covey info\n  COVEY_TIMEOUT=90s covey info\n",
        .options = options,
        .option_count = LENGTH(options),
    };
    int first = options_read(&usage, argc, argv);
    if (first < argc)
        options_refuse(&usage, "it takes only options, and \"%s\" is none", argv[first]);
    if (!markdown)
        return print_info();
    print_markdown();
    return EXIT_SUCCESS;
}
