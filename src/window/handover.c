#include "window/handover.h"

#include <inttypes.h>
#include <openssl/crypto.h>
#include <stdio.h>

#include "base/error.h"
#include "net/auth.h"
#include "net/socket.h"

/* More than a listener's queue holds, so strangers can neither crowd out a rank nor keep it busy.
 */
#define MOST_CALLS 1024

struct delivery {
    unsigned char ticket[16];
    int32_t seat, layer;
};

struct name {
    char text[48];
};

static struct name name_of(const struct handover_address *address)
{
    struct name name;
    snprintf(name.text, sizeof name.text, "covey-window-%016" PRIx64 "%016" PRIx64,
             address->name[0], address->name[1]);
    return name;
}

static bool has_neighbours(const struct member *member)
{
    const struct mates *mates = &member->trace.mates;
    for (int seat = 0; seat < mates->count; seat++)
        if (!member_shares_process(member, mates_rank(mates, seat)))
            return true;
    return false;
}

covey_status handover_open(struct handover *handover, const struct member *member,
                           struct handover_address *out)
{
    if (!has_neighbours(member))
        return COVEY_OK;
    TRY(auth_random(&handover->address, sizeof handover->address));
    struct name name = name_of(&handover->address);
    if ((handover->listener = socket_listen(name.text)) < 0)
        return error_system("cannot listen for the other ranks' memory");
    *out = handover->address;
    return COVEY_OK;
}

void handover_close(struct handover *handover)
{
    if (handover->listener >= 0)
        socket_close(handover->listener);
    handover->listener = -1;
}

void handover_give(const struct handover_address *to, int seat, struct block *const *layers)
{
    struct delivery delivery = {.seat = seat};
    struct name name = name_of(to);
    int socket = socket_connect(name.text);
    if (socket < 0)
        return;
    memcpy(delivery.ticket, to->ticket, sizeof delivery.ticket);
    for (; delivery.layer < LAYERS && layers[delivery.layer] && !layers[delivery.layer]->gpu;
         delivery.layer++)
        socket_send(socket, &delivery, sizeof delivery, layers[delivery.layer]->fd);
    socket_close(socket);
}

static bool is_next(const struct handover *handover, int socket, int seats, enum layer layer,
                    struct delivery *out)
{
    return socket_peek(socket, out, sizeof *out) == sizeof *out &&
           CRYPTO_memcmp(out->ticket, handover->address.ticket, sizeof out->ticket) == 0 &&
           out->seat >= 0 && out->seat < seats && out->layer == (int32_t)layer;
}

void handover_take(struct handover *handover, int seats,
                   void (*take)(void *argument, int seat, enum layer layer, int socket),
                   void *argument)
{
    for (int calls = 0; handover->listener >= 0 && calls < MOST_CALLS; calls++) {
        struct delivery delivery;
        int socket = socket_accept(handover->listener);
        if (socket < 0)
            return;
        for (enum layer layer = 0;
             layer < LAYERS && is_next(handover, socket, seats, layer, &delivery); layer++)
            take(argument, delivery.seat, layer, socket);
        socket_close(socket);
    }
}
