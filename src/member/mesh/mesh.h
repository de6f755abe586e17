/* How a rank reaches the ranks of other hosts, and what it knows of them. The service thread does
 * the work, so a peer is served whatever its own threads are doing.
 *
 * Each rank has a control connection to those at distance 2^k on either side. They carry set-up,
 * and failures to all ranks, by so many ways that no death cuts anyone off. Any other pair connects
 * on first use: a control connection, and then a *line* for each kind of data. A line is one TCP
 * connection, or where there is a fabric or a choice of interfaces, a braid of rail/rails.h.
 *
 * Of each rank that it is connected to, the mesh keeps a copy of the trace record. The copy is
 * refreshed when a stalled call asks for it, and when that rank leaves.
 *
 * Everything here is thread-safe, and takes the loop's lock itself where it needs it. */
#ifndef MEMBER_MESH_MESH_H
#define MEMBER_MESH_MESH_H

#include <sys/uio.h>

#include "member/patience.h"
#include "member/roster.h"

struct mesh;
struct line;

/* Takes over the roster and begins to connect; it waits for nobody. */
covey_status mesh_open(struct trace *trace, struct roster *roster, const struct member_spec *spec,
                       struct mesh **out);
/* The first allgather, and before any line. A failure fails the communicator, and sets the last
 * error. */
covey_status mesh_agree_on_rails(struct mesh *mesh, struct patience *patience);
const struct rails *mesh_rails(const struct mesh *mesh);

/* Tells the connected ranks that this one has left, or that its process is ending. Both wait, for
 * `patience` at most, until what it sent has reached them, which takes no call of theirs. After the
 * first the mesh holds no connection. */
void mesh_leave(struct mesh *mesh, int64_t patience);
void mesh_note_exit(struct mesh *mesh, int64_t patience);
/* Whether a signal handler has called exit() under a lock that the service thread may wait for. */
bool mesh_is_interrupted(void);

/* For the whole process, which is ending: libfabric is not to be called any more. */
void mesh_halt_fabrics(void);

/* After mesh_leave. NULL is accepted. */
void mesh_free(struct mesh *mesh);

const struct roster *mesh_roster(const struct mesh *mesh);

/* As member_allgather, but it sets no last error. */
covey_status mesh_allgather(struct mesh *mesh, struct patience *patience, const void *mine,
                            size_t bytes, void *all);

/* The council is the caller's from the first to the second. The bell rings for an outcome. */
struct council *mesh_council_enter(struct mesh *mesh);
void mesh_council_leave(struct mesh *mesh);

/* ---- Lines ---- */

/* The line to a rank, or NULL until there is one; the bell rings then. Only the first starts to
 * connect. A line lasts as long as the mesh. */
struct line *mesh_line(struct mesh *mesh, int rank, enum purpose purpose);
struct line *mesh_line_if_open(const struct mesh *mesh, int rank, enum purpose purpose);

/* Both give the bytes that they moved, without waiting. A line that has ended moves none, and the
 * rank's record tells why. */
size_t line_write(struct line *line, const struct iovec *parts, size_t count);
size_t line_read(struct line *line, const struct iovec *parts, size_t count);
/* Whether what it has taken needs this thread no more. */
bool line_flush(struct line *line);

/* Has the bell rung once, when some line may have more to read or room to write. */
void mesh_arm(struct mesh *mesh);

/* Of the braids for collectives, or for messages where there is none of those. */
void mesh_gauge_rails(struct mesh *mesh,
                      void (*visit)(void *, int rank, const struct rail_gauge gauges[RAILS_MOST]),
                      void *argument);

/* Takes over the connections of PURPOSE_WHY, with the key that they have proved. It is called with
 * the loop's lock. Without one, they are refused. */
typedef void mesh_receptionist(int socket, const unsigned char key[AUTH_BYTES]);
void mesh_set_receptionist(struct mesh *mesh, mesh_receptionist *receptionist);

/* ---- Stalled calls ---- */

/* One stalled collective's questions. The first two fields are the caller's; zero the rest. */
struct inquiry {
    uint64_t sequence;
    int64_t timeout;
    int64_t since, due;
    int64_t swept;               /* how long it had waited when it last asked all neighbours */
    int64_t asked, asked_before; /* answers from before the last two rounds no longer count */
};

/* Asks the awaited rank, which may be -1, and now and then the neighbours too. The longer the
 * stall, the more rarely. */
void mesh_inquire(struct mesh *mesh, struct inquiry *inquiry, int awaited, int64_t now);

/* Asks one rank, unless it has just answered. */
void mesh_ask(struct mesh *mesh, int rank);

/* The same, and gives for how long the question has been open, by pulse_now. */
int64_t mesh_silence(struct mesh *mesh, int rank);

/* Whether the rank has answered a question that was asked at `since` or later. If not, it asks. */
bool mesh_has_answered(struct mesh *mesh, int rank, int64_t since);

/* Asks the neighbours, and in a small communicator all ranks of other hosts. */
void mesh_canvass(struct mesh *mesh);

/* Of the open questions to other hosts' ranks that are not known to have finished that collective.
 * It asks nobody, and sets `rank` unless it gives 0. */
int64_t mesh_longest_silence(struct mesh *mesh, uint64_t sequence, int *rank);

/* Whether the rank has said, in this inquiry, that it has yet to make the call. */
bool mesh_is_absent(struct mesh *mesh, const struct inquiry *inquiry, int rank);

/* It also takes the word of those whom the inquiry has asked. */
struct suspect mesh_find_suspect(struct mesh *mesh, const struct inquiry *inquiry);

/* Adds what is known of why a silent rank cannot be reached. */
void mesh_describe_calls(struct text *text, struct mesh *mesh, int rank);
/* For set-up, from which nobody is absent. Adds a clause and gives true, if there is a suspect. */
bool mesh_describe_suspect(struct text *text, struct mesh *mesh, const struct inquiry *inquiry);

/* Adds why a rank counts as gone, if that is only that it could not be called. */
void mesh_describe_refusal(struct text *text, struct mesh *mesh, int rank);

/* Whether this rank has read all that `rank` sent it in the calls that its record shows finished.
 */
bool mesh_has_read_all(const struct mesh *mesh, int rank);
/* Whether a braid still keeps data of collectives for it. A call may then wait to hand over a frame
 * that the rank has already got by another rail. */
bool mesh_awaits_acknowledgement(const struct mesh *mesh, int rank);
/* Whether it has yet to read messages that `rank` had sent by its latest report. */
bool mesh_has_mail_under_way(const struct mesh *mesh, int rank);

/* Tells the other hosts of a death that this one's kernel has shown. */
void mesh_note_death(struct mesh *mesh, int rank);

/* Like a leave in the record, this shows only once all that the rank sent can be read. */
bool mesh_is_dead(const struct mesh *mesh, int rank);
/* Whether it is known to be gone, although its record may not show that yet. */
bool mesh_is_parting(struct mesh *mesh, int rank);
/* Whether it left before the two were connected, so that its record shows none of its calls. */
bool mesh_has_vanished(const struct mesh *mesh, int rank);

#endif
