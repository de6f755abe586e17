/* The packets of handshake.h on a socket. Neither call blocks. */
#ifndef NET_GREET_H
#define NET_GREET_H

#include "net/handshake.h"

/* A fresh connection has room for each packet, so false means that it is broken. */
bool greet_say(int socket, struct handshake *handshake, enum auth_role role, const void *words);

/* Reads no further than the packet's end. False if the other side has hung up. */
bool greet_hear(int socket, struct handshake *handshake, enum auth_role role, enum hearing *out);

#endif
