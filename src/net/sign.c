#include "net/sign.h"

#include <errno.h>

#include "base/clock.h"
#include "net/socket.h"

#define REST (10 * MILLISECOND) /* when descriptors are short */
#define ASK_EVERY (50 * MILLISECOND)

static void tell(struct source *source)
{
    struct sign *sign = CONTAINER(source, struct sign, source);
    int reader = socket_accept(source->fd);
    if (reader >= 0) {
        socket_send(reader, &sign->number, sizeof sign->number, -1);
        socket_close(reader);
    } else if (errno != EAGAIN) {
        loop_watch(source, 0);
        alarm_set(&sign->rested, REST);
    }
}

static void resume(struct alarm *alarm)
{
    loop_watch(&CONTAINER(alarm, struct sign, rested)->source, EPOLLIN);
}

bool sign_put_up(struct sign *sign, const char *name, int32_t number)
{
    *sign = (struct sign){.source = {socket_listen(name), tell}, .number = number};
    alarm_init(&sign->rested, resume);
    if (sign->source.fd >= 0 && !loop_watch(&sign->source, EPOLLIN))
        sign_take_down(sign);
    return sign->source.fd >= 0;
}

void sign_take_down(struct sign *sign)
{
    if (sign->source.fd < 0)
        return;
    alarm_clear(&sign->rested);
    loop_forget(&sign->source);
    socket_close(sign->source.fd);
    sign->source.fd = -1;
}

bool sign_is_up(const char *name)
{
    int socket = socket_connect(name);
    if (socket < 0)
        return errno == EAGAIN;
    socket_close(socket);
    return true;
}

bool sign_read(const char *name, bool (*waits_on)(void *), void *argument, int32_t *out)
{
    int socket = socket_connect(name);
    if (socket < 0)
        return false;
    bool answered;
    while (!(answered = socket_wait(socket, clock_now() + ASK_EVERY)) && waits_on(argument))
        continue;
    bool read = answered && socket_receive(socket, out, sizeof *out) == sizeof *out;
    socket_close(socket);
    return read;
}
