/* Two network plugins of NCCL's side by side, on host memory and with no GPU.
 *
 *     covey run -n 2 -- plugin_rate FIRST.so SECOND.so [bytes ...]
 *
 * Each rank sends to the other and receives from it at once, as in a ring. One step at a time shows
 * the latency, and eight, as NCCL keeps under way, the rate. A time is that of one step. */
#include <dlfcn.h>
#include <err.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "plugin/abi.h"
#include "race.h"

#define STEPS 8

struct end {
    void *comm, *memory, *requests[STEPS];
    long posted, done;
    char *data;
};

struct entrant {
    const struct nccl_net_v12 *net;
    void *context;
    struct end out, in;
};

struct relay {
    struct course course;
    size_t bytes;
    int depth;
};

static covey_comm *comm;
static struct entrant entrants[RACE_CONTENDERS];

static void nccl(ncclResult_t result)
{
    if (result != ncclSuccess)
        errx(1, "a plugin has failed with %d", result);
}

static void show_warnings(int level, unsigned long about, const char *file, int line,
                          const char *format, ...)
{
    (void)about, (void)file, (void)line;
    va_list arguments;
    va_start(arguments, format);
    if (level == NCCL_LOG_WARN)
        vwarnx(format, arguments);
    va_end(arguments);
}

static void enter(struct entrant *e, const char *file)
{
    char handles[2][NCCL_HANDLE_BYTES] = {""}, own[NCCL_HANDLE_BYTES] = "";
    void *library = dlopen(file, RTLD_NOW), *listener, *offload = NULL;
    if (!library || !(e->net = dlsym(library, "ncclNetPlugin_v12")))
        errx(2, "%s", dlerror());
    nccl(e->net->init(&e->context, 1, &(int){-1}, show_warnings, NULL));
    nccl(e->net->listen(e->context, 0, own, &listener));
    must(covey_allgather(comm, own, handles, sizeof own, COVEY_UINT8, NULL));
    while (!e->out.comm || !e->in.comm) {
        if (!e->out.comm)
            nccl(
                e->net->connect(e->context, 0, handles[!covey_rank(comm)], &e->out.comm, &offload));
        if (!e->in.comm)
            nccl(e->net->calls.accept(listener, &e->in.comm, &offload));
    }
    nccl(e->net->calls.closeListen(listener));
}

static void poll_end(const struct entrant *e, struct end *end)
{
    int done = 0, bytes;
    if (end->done < end->posted)
        nccl(e->net->calls.test(end->requests[end->done % STEPS], &done, &bytes));
    end->done += done;
}

/* Receives are always posted ahead. A send follows the receive of the step that it depends on. */
static void run(struct course *course, int contender, long calls)
{
    const struct relay *r = (struct relay *)course;
    struct entrant *e = &entrants[contender];
    struct end *out = &e->out, *in = &e->in;
    for (long last = in->done + calls; out->done < last || in->done < last;
         poll_end(e, in), poll_end(e, out)) {
        void *data = in->data + in->posted % STEPS * r->bytes, *request = NULL;
        if (in->posted < last && in->posted < in->done + STEPS)
            nccl(e->net->calls.irecv(in->comm, 1, &data, &(size_t){r->bytes}, &(int){0},
                                     &in->memory, &(void *){NULL}, &request));
        if (request)
            in->requests[in->posted++ % STEPS] = request;
        request = NULL;
        if (out->posted < last && out->posted < in->done + r->depth &&
            out->posted < out->done + STEPS)
            nccl(e->net->calls.isend(out->comm, out->data + out->posted % STEPS * r->bytes,
                                     r->bytes, 0, out->memory, NULL, &request));
        if (request)
            out->requests[out->posted++ % STEPS] = request;
    }
}

static void check(struct course *course, int contender)
{
    const struct relay *r = (struct relay *)course;
    const struct entrant *e = &entrants[contender];
    size_t last = (size_t)((e->in.done - 1) % STEPS) * r->bytes;
    if (memcmp(e->in.data + last, e->out.data + last, r->bytes) != 0)
        errx(1, "the data has not arrived whole");
    memset(e->in.data + last, 0, r->bytes);
}

static void equip(const struct entrant *e, struct end *end, size_t bytes)
{
    if (end->data)
        nccl(e->net->calls.deregMr(end->comm, end->memory));
    free(end->data);
    if (!(end->data = malloc(STEPS * bytes)))
        errx(1, "no memory for %zu bytes", bytes);
    for (size_t i = 0; i < STEPS * bytes; i++)
        end->data[i] = (char)(end == &e->out ? 1 + i % 251 : 0);
    nccl(e->net->calls.regMr(end->comm, end->data, STEPS * bytes, NCCL_PTR_HOST, &end->memory));
}

static void play(const char *size, int depth)
{
    struct relay relay = {{run, check}, bytes_from(size), depth};
    for (struct entrant *e = entrants; e < entrants + RACE_CONTENDERS; e++) {
        equip(e, &e->out, relay.bytes);
        equip(e, &e->in, relay.bytes);
    }
    struct race_result result = race_on(comm, &relay.course);
    if (covey_rank(comm) == 0)
        race_row(size, result);
}

int main(int argc, char **argv)
{
    static char *usual[] = {"64", "4096", "32768", "131072", "524288", "2097152", NULL};
    must(covey_comm_from_env(NULL, &comm));
    if (argc < 3 || covey_size(comm) != 2)
        errx(2, "usage: covey run -n 2 -- plugin_rate FIRST.so SECOND.so [bytes ...]");
    for (int i = 0; i < RACE_CONTENDERS; i++)
        enter(&entrants[i], argv[1 + i]);
    for (int depth = 1; depth <= STEPS; depth *= STEPS) {
        if (covey_rank(comm) == 0) {
            printf("%d at a time\n", depth);
            race_heading("first, us", "second, us");
        }
        for (char **size = argc > 3 ? argv + 3 : usual; *size; size++)
            play(*size, depth);
    }
    must(covey_comm_destroy(comm));
    return 0;
}
