/* Plays the TCPStore of torchrun's agent, or a fault in its place. It prints its port, logs each
 * request, and ends after two minutes.
 *
 *   mock_torch [plain|dribbling|http|tls|silent|hangup|huge] */
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { VALIDATE = 0, SET = 1, GET = 3, CHECK = 5, WAIT = 6, CANCEL_WAIT = 12, PING = 13 };
enum { CLIENTS = 16, ENTRIES = 256, STRING_MAX = 1024 };

struct string {
    uint64_t length;
    char bytes[STRING_MAX + 1];
};

static const char *manner = "plain";
static struct pollfd sockets[CLIENTS];
static struct string awaited[CLIENTS], keys[ENTRIES], values[ENTRIES];
static int entries;

static bool is(const char *word)
{
    return strcmp(manner, word) == 0;
}

static void take(int client, void *out, size_t bytes)
{
    if (recv(sockets[client].fd, out, bytes, MSG_WAITALL) != (ssize_t)bytes)
        exit(2);
}

static struct string take_string(int client)
{
    struct string string = {0};
    take(client, &string.length, sizeof string.length);
    if (string.length > STRING_MAX)
        exit(2);
    take(client, string.bytes, string.length);
    return string;
}

static void give(int client, const void *data, size_t bytes)
{
    size_t done = 0;
    for (; is("dribbling") && done < bytes && done < 10; done++) {
        send(sockets[client].fd, (const char *)data + done, 1, MSG_NOSIGNAL);
        usleep(200);
    }
    send(sockets[client].fd, (const char *)data + done, bytes - done, MSG_NOSIGNAL);
}

static int find(const struct string *key)
{
    int entry = 0;
    while (entry < entries && strcmp(keys[entry].bytes, key->bytes) != 0)
        entry++;
    return entry;
}

static void serve_set(int client)
{
    struct string key = take_string(client);
    int entry = find(&key);
    if (entry == entries && ++entries == ENTRIES)
        exit(2);
    keys[entry] = key;
    values[entry] = take_string(client);
    for (int other = 1; other < CLIENTS; other++)
        if (awaited[other].length && strcmp(awaited[other].bytes, key.bytes) == 0) {
            awaited[other].length = 0;
            give(other, "\0", 1);
        }
}

static void serve_lookup(int client, uint8_t query)
{
    uint64_t count = 1;
    if (query != GET)
        take(client, &count, sizeof count);
    if (count != 1)
        exit(2);
    struct string key = take_string(client);
    bool found = find(&key) < entries || is("huge");
    const struct string *value = &values[find(&key)];
    if (query == GET && is("huge"))
        give(client, &(uint64_t){UINT64_MAX}, sizeof(uint64_t));
    else if (query == GET)
        give(client, value, sizeof value->length + value->length);
    else if (query == CHECK || found)
        give(client, found ? "\0" : "\1", 1);
    else
        awaited[client] = key;
}

static void serve_greeting(int client, uint8_t query)
{
    uint32_t number;
    take(client, &number, sizeof number);
    if (query == VALIDATE && number != 0x3C85F7CE)
        exit(2);
    if (query == VALIDATE || is("silent"))
        return;
    if (is("http"))
        give(client, "HTTP/1.1 400 Bad Request\r\n\r\n", 28);
    else
        give(client, is("tls") ? &(uint32_t){0x7F4C5352} : &number, sizeof number);
}

/* False to hang up. */
static bool serve(int client)
{
    uint8_t query;
    if (recv(sockets[client].fd, &query, 1, 0) != 1)
        return false;
    fprintf(stderr, "%s %d\n", query == CANCEL_WAIT ? "cancel" : "query", query);
    if (query == VALIDATE || query == PING) {
        serve_greeting(client, query);
    } else if (is("hangup")) {
        return false;
    } else if (query == SET) {
        serve_set(client);
    } else if (query == CANCEL_WAIT) {
        awaited[client].length = 0;
        give(client, "\1", 1);
    } else if (query == GET || query == CHECK || query == WAIT) {
        serve_lookup(client, query);
    } else {
        exit(2);
    }
    return true;
}

static void admit(void)
{
    int client = 1;
    while (sockets[client].fd >= 0)
        if (++client == CLIENTS)
            exit(2);
    sockets[client].fd = accept(sockets[0].fd, NULL, NULL);
    setsockopt(sockets[client].fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
}

int main(int argc, char **argv)
{
    alarm(120);
    manner = argc > 1 ? argv[1] : manner;
    for (int i = 0; i < CLIENTS; i++)
        sockets[i] = (struct pollfd){i ? -1 : socket(AF_INET, SOCK_STREAM, 0), POLLIN, 0};
    struct sockaddr_in name = {.sin_family = AF_INET};
    socklen_t length = sizeof name;
    if (listen(sockets[0].fd, CLIENTS) < 0 ||
        getsockname(sockets[0].fd, (struct sockaddr *)&name, &length) < 0)
        return 2;
    printf("%d\n", ntohs(name.sin_port));
    fflush(stdout);
    while (poll(sockets, CLIENTS, -1) > 0) {
        for (int client = 1; client < CLIENTS; client++)
            if (sockets[client].revents && !serve(client)) {
                close(sockets[client].fd);
                sockets[client].fd = -1;
                awaited[client].length = 0;
            }
        if (sockets[0].revents)
            admit();
    }
    return 2;
}
