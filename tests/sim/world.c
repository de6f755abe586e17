/* The clock: events happen one at a time, in the order of their moments. */
#include "sim/world.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "support/dice.h"

#define LONGEST_RUN (3600 * SECOND)

struct world world;

void *reallocate(void *old, size_t count, size_t bytes)
{
    void *memory = reallocarray(old, count, bytes);
    if (!memory)
        abort();
    return memory;
}

void *allocate(size_t count, size_t bytes)
{
    void *memory = calloc(count, bytes);
    if (!memory)
        abort();
    return memory;
}

int roll(int sides)
{
    return dice_roll(&world.dice, sides);
}

int64_t roll_time(int64_t most)
{
    return most * roll(1025) / 1024;
}

void tell(const struct node *node, const char *format, ...)
{
    if (!world.tells)
        return;
    printf("%12.6f ", (double)world.now / SECOND);
    if (node)
        printf("rank %d ", rank_of(node));
    va_list arguments;
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    putchar('\n');
}

/* ---- Events ---- */

static size_t add_room(struct events *events)
{
    if (events->count == events->room) {
        events->room = 2 * events->room + 64;
        events->all = reallocate(events->all, events->room, sizeof *events->all);
    }
    return events->count++;
}

static bool is_before(const struct event *a, const struct event *b)
{
    return a->at != b->at ? a->at < b->at : a->order < b->order;
}

void later(int64_t delay, bool (*happen)(void *subject), void *subject)
{
    struct event event = {world.now + delay, world.order++, happen, subject};
    size_t place = add_room(&world.heap);
    struct event *all = world.heap.all;
    for (; place > 0 && is_before(&event, &all[(place - 1) / 2]); place = (place - 1) / 2)
        all[place] = all[(place - 1) / 2];
    all[place] = event;
}

static struct event take_first(void)
{
    struct event *all = world.heap.all, first = all[0], last = all[--world.heap.count];
    size_t place = 0;
    for (size_t child; (child = 2 * place + 1) < world.heap.count; place = child) {
        child += child + 1 < world.heap.count && is_before(&all[child + 1], &all[child]);
        if (!is_before(&all[child], &last))
            break;
        all[place] = all[child];
    }
    all[place] = last;
    return first;
}

void release_held_up(void)
{
    int64_t spread = roll(2) ? world.schedule.latency : world.schedule.patience / 4;
    for (size_t i = 0; i < world.held_up.count; i++)
        later(roll_time(spread), world.held_up.all[i].happen, world.held_up.all[i].subject);
    world.held_up.count = 0;
}

/* ---- A run ---- */

static void play(void)
{
    while (world.heap.count > 0 && !world.violation[0]) {
        struct event event = take_first();
        world.now = event.at;
        world.digest = dice_mix(world.digest, (uint64_t)event.at ^ event.order);
        if (world.now > LONGEST_RUN) {
            judge_object("the ranks are still at work after an hour");
        } else if (!event.happen(event.subject)) {
            size_t place = add_room(&world.held_up);
            world.held_up.all[place] = event;
        }
    }
}

void world_run(const struct schedule *schedule, bool tells)
{
    int size = schedule->size;
    world = (struct world){.schedule = *schedule,
                           .dice = ~schedule->seed,
                           .tells = tells,
                           .now = SECOND,
                           .nodes = allocate((size_t)size, sizeof *world.nodes)};
    for (int rank = 0; rank < size; rank++) {
        council_init(&world.nodes[rank].council, &network_host, rank, size);
        caller_start(&world.nodes[rank]);
    }
    network_open();
    play();
    judge_end();
    judge_free();
    network_free();
    for (int rank = 0; rank < size; rank++)
        council_free(&world.nodes[rank].council);
    free(world.nodes);
    free(world.heap.all);
    free(world.held_up.all);
}
