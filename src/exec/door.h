/* How the proxy reaches a part on a GPU without calling the driver: it writes letters into a ring
 * in pinned memory, which a kernel obeys in order. The calls here are under the mailbox's lock. */
#ifndef EXEC_DOOR_H
#define EXEC_DOOR_H

#include <string.h>

#include "covey_device.cuh"
#include "exec/stage.h"

static_assert(COVEY_DEVICE_LETTER_BYTES == MESSAGE_SLICE_BYTES, "a packet fills one letter");

struct door {
    struct covey_device_letter *_Atomic letters; /* NULL until it opens */
    void (*knock)(void);                         /* says that there is a new one */
    _Atomic uint64_t posted;
    uint64_t collected;
    void *results[COVEY_DEVICE_LETTERS];
};

static inline uint64_t letter_state(uint64_t number, int stage)
{
    return number / COVEY_DEVICE_LETTERS * COVEY_LETTER_STAGES + (uint64_t)stage;
}

/* Any thread may ask. */
static inline bool letter_has_reached(const struct covey_device_letter *ring, uint64_t number,
                                      int stage)
{
    return __atomic_load_n(&ring[number % COVEY_DEVICE_LETTERS].state, __ATOMIC_ACQUIRE) >=
           letter_state(number, stage);
}

static inline void letter_advance(struct covey_device_letter *ring, uint64_t number, int stage)
{
    __atomic_store_n(&ring[number % COVEY_DEVICE_LETTERS].state, letter_state(number, stage),
                     __ATOMIC_RELEASE);
}

/* Whether so many letters are done. Results leave the ring at once, so that a peer which is slow to
 * take its answer holds up no other. */
static inline bool door_has_served(struct door *door, uint64_t letters)
{
    for (; door->collected < letters; door->collected++) {
        if (!letter_has_reached(door->letters, door->collected, COVEY_LETTER_ANSWERED))
            return false;
        size_t place = door->collected % COVEY_DEVICE_LETTERS;
        const struct covey_device_letter *letter = &door->letters[place];
        if (door->results[place])
            memcpy(door->results[place], letter->data,
                   letter->verb == COVEY_LETTER_GET ? letter->amount : sizeof(uint64_t));
    }
    return true;
}

static inline bool door_has_room(struct door *door)
{
    return door->letters && (door->posted < COVEY_DEVICE_LETTERS ||
                             door_has_served(door, door->posted - COVEY_DEVICE_LETTERS + 1));
}

/* These two need room. */
static inline struct covey_device_letter *door_next(const struct door *door)
{
    return &door->letters[door->posted % COVEY_DEVICE_LETTERS];
}

/* Gives how many letters there have been with it. */
static inline uint64_t door_post(struct door *door, int verb, uint64_t offset, uint64_t amount,
                                 int signal, void *result)
{
    struct covey_device_letter *letter = door_next(door);
    letter->verb = verb;
    letter->offset = offset;
    letter->amount = amount;
    letter->signal = signal;
    door->results[door->posted % COVEY_DEVICE_LETTERS] = result;
    letter_advance(door->letters, door->posted, COVEY_LETTER_POSTED);
    uint64_t letters = ++door->posted;
    door->knock();
    return letters;
}

#endif
