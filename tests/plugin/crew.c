#include "plugin/crew.h"

#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "support/dice.h"

#define V(number) ((const struct nccl_rma_v##number *)plugin_symbol("Rma", number))
#define MOVE crew->queues, 0, from.offset, from.window, bytes, to.offset, to.window, (uint32_t)rank

struct crew crew_start(struct rank *self, int version, int device)
{
    struct crew crew = {version, version == 14 ? V(14)->setup : V(15)->setup,
                        version == 14 ? V(14)->ending : V(15)->ending};
    struct nccl_properties_v12 properties;
    handle_t own, all[JOB_MAX_RANKS];
    void *listener, *handles[JOB_MAX_RANKS];
    check_note("one-sided version %d", version);
    NCCL(crew.setup.init(&crew.context, COMM_ID, plugin_log));
    NCCL(crew.setup.getProperties(device, &properties));
    CHECK_EQUAL(properties.device_type, NCCL_DEVICE_GIN_PROXY);
    NCCL(crew.setup.listen(crew.context, device, own, &listener));
    handles_swap(self, own, all);
    for (int rank = 0; rank < self->size; rank++)
        handles[rank] = all[rank];
    NCCL(crew.setup.connect(crew.context, handles, self->size, self->rank, listener, &crew.team));
    NCCL(crew.setup.closeListen(listener));
    NCCL(crew.setup.createContext(crew.team, (int[]){1, -1, 1}, &crew.queues));
    return crew;
}

void crew_end(const struct crew *crew)
{
    NCCL(crew->setup.destroyContext(crew->queues));
    NCCL(crew->setup.closeColl(crew->team));
    NCCL(crew->ending.finalize(crew->context));
}

void *crew_register(const struct crew *crew, void *data, size_t bytes, int type)
{
    void *window;
    NCCL(crew->setup.regMrSym(crew->team, data, bytes, type, 0, &window));
    return window;
}

ncclResult_t crew_put(const struct crew *crew, struct at from, struct at to, size_t bytes, int rank,
                      void **request)
{
    return crew->version == 14 ? V(14)->iput(MOVE, request) : V(15)->iput(MOVE, 0, request);
}

ncclResult_t crew_signal(const struct crew *crew, struct at from, struct at to, size_t bytes,
                         int rank, struct at signal, uint64_t addend, void **request)
{
    uint32_t op = addend ? NCCL_SIGNAL_ADD : NCCL_SIGNAL_INCREMENT;
    return crew->version == 14
               ? V(14)->iputSignal(MOVE, signal.offset, signal.window, addend, op, true, request)
               : V(15)->iputSignal(MOVE, signal.offset, signal.window, addend, op, true, 0,
                                   request);
}

ncclResult_t crew_get(const struct crew *crew, struct at from, struct at to, size_t bytes, int rank,
                      void **request)
{
    return crew->version == 14 ? V(14)->iget(MOVE, request) : V(15)->iget(MOVE, 0, request);
}

ncclResult_t crew_await(const struct crew *crew, void *request)
{
    ncclResult_t result;
    for (int done = 0;
         (result = crew->ending.test(crew->team, request, &done)) == ncclSuccess && !done;)
        sched_yield();
    return result;
}

void crew_meet(struct rank *self, const struct crew *crew)
{
    crew->ending.rmaProgress(crew->queues);
    job_meet(self);
    crew->ending.rmaProgress(crew->queues);
}

static void await_signal(const struct crew *crew, _Atomic uint64_t *signal, uint64_t value)
{
    for (; *signal < value; sched_yield())
        NCCL(crew->ending.rmaProgress(crew->queues));
}

/* The signal comes with a short put behind the long one, which it would pass on another rail. The
 * second signal tells the sender that the piece has been checked. */
void crew_pass_round(struct rank *self, const struct crew *crew, int rounds, size_t longest)
{
    int next = (self->rank + 1) % self->size, previous = (self->rank + self->size - 1) % self->size;
    char *out = check_alloc(longest), *in = check_alloc(longest);
    _Atomic uint64_t *signals = check_alloc(2 * sizeof *signals);
    void *from = crew_register(crew, out, longest, NCCL_PTR_HOST),
         *to = crew_register(crew, in, longest, NCCL_PTR_HOST);
    void *flags = crew_register(crew, signals, 2 * sizeof *signals, NCCL_PTR_HOST), *requests[3];
    uint64_t dice = longest;
    for (uint64_t round = 1; round <= (uint64_t)rounds; round++) {
        size_t bytes = 1 + (size_t)dice_roll(&dice, (int)(longest >> 4 * dice_roll(&dice, 4))),
               most = bytes - 1;
        check_note("round %d, of %zu bytes", (int)round, bytes);
        pattern_fill(out, bytes, round * JOB_MAX_RANKS + (uint64_t)self->rank);
        NCCL(crew_put(crew, (struct at){from}, (struct at){to}, most, next, &requests[0]));
        NCCL(crew_signal(crew, (struct at){from, most}, (struct at){to, most}, 1, next,
                         (struct at){flags}, 0, &requests[1]));
        await_signal(crew, &signals[0], round);
        CHECK(pattern_holds(in, bytes, round * JOB_MAX_RANKS + (uint64_t)previous));
        NCCL(crew_signal(crew, (struct at){0}, (struct at){0}, 0, previous, (struct at){flags, 8},
                         3, &requests[2]));
        for (size_t i = 0; i < COUNT_OF(requests); i++)
            NCCL(crew_await(crew, requests[i]));
        await_signal(crew, &signals[1], 3 * round);
    }
    crew_meet(self, crew);
    CHECK(signals[0] == (uint64_t)rounds && signals[1] == 3 * (uint64_t)rounds);
    for (void **window = (void *[]){from, to, flags, NULL}; *window; window++)
        NCCL(crew->setup.deregMrSym(crew->team, *window));
    free(out);
    free(in);
    free(signals);
}
