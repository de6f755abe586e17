#include "support/fabric.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define SONAME "libfabric.so.1"
#define STAND_IN STRICT_FOLDER "/" SONAME

/* The real providers lose some memory with each endpoint and connection. The stand-in lies in no
 * folder of libraries, so what Covey leaves open there still shows. */
__attribute__((visibility("default"))) const char *__lsan_default_suppressions(void);
const char *__lsan_default_suppressions(void)
{
    return "leak:/lib*/libfabric.so";
}

#if __has_include(<rdma/fabric.h>)
#include <rdma/fabric.h>

/* Prints its providers, if there is a list. */
static void start_libfabric(const char *file, FILE *list)
{
    void *library = dlopen(file, RTLD_NOW);
    __typeof__(fi_getinfo) *getinfo;
    __typeof__(fi_freeinfo) *freeinfo;
    struct fi_info *all;
    if (!library || !(*(void **)&getinfo = dlsym(library, "fi_getinfo")) ||
        !(*(void **)&freeinfo = dlsym(library, "fi_freeinfo")) ||
        getinfo(FI_VERSION(1, 17), NULL, NULL, 0, NULL, &all) != 0)
        return;
    for (const struct fi_info *one = all; list && one; one = one->next)
        if (one->ep_attr->type == FI_EP_RDM)
            fprintf(list, " %s ", one->fabric_attr->prov_name);
    freeinfo(all);
}
#else
static void start_libfabric(UNUSED const char *file, UNUSED FILE *list)
{
}
#endif

/* A child asks, so that each rank still loads and starts libfabric by itself. */
static char *list_providers(void)
{
    int line[2];
    CHECK_EQUAL(pipe(line), 0);
    pid_t child = fork();
    CHECK(child >= 0);
    close(line[child != 0]);
    FILE *list = fdopen(line[child == 0], child ? "r" : "w");
    CHECK(list);
    if (child == 0) {
        start_libfabric(SONAME, list);
        fputc(' ', list);
        _exit(fclose(list));
    }
    char *names = NULL;
    CHECK(getline(&names, &(size_t){0}, list) > 0);
    fclose(list);
    waitpid(child, NULL, 0);
    return names;
}

static bool is_offered(const char *provider)
{
    static char *names;
    char word[NETWORK_MAX_WORD + 2];
    if (!names)
        names = list_providers();
    snprintf(word, sizeof word, " %s ", provider);
    return strstr(names, word);
}

/* The first two are the same code, under its names in libfabric 1.17 and 2. */
static const char *usual_provider(void)
{
    return is_offered("net") ? "net" : is_offered("tcp") ? "tcp" : "tcp;ofi_rxm";
}

bool fabric_choose(struct network *network)
{
    char *provider = network->provider;
    if (!network->ofi)
        return true;
    if (*network->strict) {
        snprintf(provider, NETWORK_MAX_WORD, "%.*s", (int)strcspn(network->strict, "-"),
                 network->strict);
        if (access(STAND_IN, R_OK) == 0)
            return true;
        fputs("skipped: " STAND_IN " has not been built\n", stderr);
        return false;
    }
    if (!*provider)
        snprintf(provider, NETWORK_MAX_WORD, "%s", usual_provider());
    if (is_offered(provider))
        return true;
    fprintf(stderr, "skipped: no libfabric with headers and the provider %s\n", provider);
    return false;
}

/* LD_LIBRARY_PATH is read only at exec, but a dlopen by soname takes the first that was loaded. */
static void load_stand_in(void)
{
    if (!dlopen(STAND_IN, RTLD_NOW))
        FAIL("%s", dlerror());
}

void fabric_preload(const struct network *network)
{
    static bool is_loaded;
    if (is_loaded || !network->ofi)
        return;
    setenv("IPATH_NO_BACKTRACE", "1", 1); /* or a library of libfabric's catches signals */
    if (*network->strict)
        load_stand_in();
    start_libfabric(*network->strict ? UNDER_STAND_IN : SONAME, NULL);
    is_loaded = true;
}

const char *fabric_provider(const struct network *network)
{
    return strcmp(network->strict, "verbs") == 0 ? "verbs;ofi_rxm" : network->provider;
}

void fabric_enter(const struct network *network)
{
    if (!network->ofi)
        return;
    setenv("COVEY_OFI_PROVIDER", network->provider, 1);
    if (network->tagged || network->write)
        setenv("COVEY_OFI_PROTOCOL", network->tagged ? "tagged" : "write", 1);
    if (network->write && strcmp(network->provider, "cxi") == 0)
        setenv("FI_CXI_ENABLE_WRITEDATA", "1", 1);
    if (!*network->strict)
        return;
    setenv("STRICT_FABRIC", network->strict, 1);
    setenv("STRICT_FAULTS", network->faults, 1);
    load_stand_in();
}
