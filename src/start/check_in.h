/* Tells a launcher that this process has become a member of its job. Nothing else shows it whether
 * a replacement is at work, or still waits to be taken in.
 *
 * A ticket is "NAME:anything". It is sent whole, as one datagram, to the abstract socket NAME. */
#ifndef START_CHECK_IN_H
#define START_CHECK_IN_H

/* Does nothing with an empty ticket. It waits a few seconds at most, and a failure only warns. */
void check_in(const char *ticket);

#endif
