/* What ranks tell each other over wires: at the desk, down its tree, and in the mesh. All of it has
 * a fixed layout with no pointer. A frame is checked whole before any of it is used. */
#ifndef MEMBER_FRAMES_H
#define MEMBER_FRAMES_H

#include "net/ip.h"
#include "net/wire.h"
#include "rail/rails.h"
#include "trace/trace.h"

/* What a connection is for, as its hello says. */
enum purpose {
    PURPOSE_COLLECTIVES, /* these two are lines, which carry a link's bytes and no frames */
    PURPOSE_MESSAGES,
    PURPOSE_CONTROL,
    PURPOSE_DESK,
    PURPOSE_TREE,
    PURPOSE_DETOUR,  /* a control connection in place of one that is stuck */
    PURPOSE_STRANDS, /* and the next: of the braid that is the first line, or the second */
    PURPOSE_WHY = PURPOSE_STRANDS + 2, /* no rank calls, but `covey why` */
};

/* Who a rank is, and where it listens. */
struct contact {
    int32_t rank, pid;
    int32_t machine; /* some rank of its machine, the same for all of them */
    uint32_t links;  /* its COVEY_LINKS */
    struct endpoint endpoint;
    char host[TRACE_HOST_MAX];
};

/* Who seems to hold up a collective. */
struct suspect {
    enum suspicion { SUSPECT_NONE, SUSPECT_ABSENT, SUSPECT_SILENT, SUSPECT_END } suspicion;
    int32_t rank;
    uint64_t hops;         /* how many have passed this on */
    struct signature last; /* of an absent rank; its sequence number is 0 if it has made no call */
    uint64_t holdup;       /* of an absent rank, as trace_holdup gives it */
};

enum report_flag { REPORT_EXITING = 1, REPORT_LEFT = 2 };

/* A rank's trace record, for a peer that cannot read it. */
struct report {
    uint64_t flags, finished;
    uint64_t sent;   /* bytes of collectives to that peer, which include all of call `finished` */
    uint64_t mailed; /* bytes of messages to it, which include all before `failure` */
    uint64_t asked_about; /* the call that the suspect holds up */
    struct suspect suspect;
    uint64_t holdups[HOLDUPS];
    struct failure failure;                 /* its status may be COVEY_OK */
    struct signature calls[HISTORY_LENGTH]; /* oldest first; sequence 0 marks a gap */
};

struct line_note {
    uint32_t line;
    struct braid_note note;
};

enum frame_type {
    FRAME_ENROL = 1,   /* contact: to the desk */
    FRAME_PARENT,      /* contact: whom to attach to; the rank's own stands for the desk */
    FRAME_ATTACHED,    /* to the desk */
    FRAME_OVERDUE,     /* number: up the tree, the timeout that has passed */
    FRAME_MISSING,     /* text: down the tree, who is still missing */
    FRAME_ROSTER,      /* contact: down the tree, each rank's in order */
    FRAME_MET,         /* through the tree: a rank has met all the others */
    FRAME_PING,        /* in the tree: asks for a sign of life */
    FRAME_PONG,        /* gives one */
    FRAME_FAILURE,     /* failure */
    FRAME_QUESTION,    /* number: the collective that the asker waits in, or 0 */
    FRAME_ANSWER,      /* report */
    FRAME_NOTICE,      /* report, unasked */
    FRAME_DEATH,       /* number: a rank */
    FRAME_BYTES,       /* any length: part of an allgather */
    FRAME_GREETING,    /* number: on a new connection, the bytes of allgathers that have come */
    FRAME_LETTER_PART, /* any length: of a council's letter, all but its last part */
    FRAME_LETTER,
    FRAME_BRAID, /* note */
    FRAME_END
};

/* A frame that holds contacts may hold this many. */
#define FRAME_CONTACTS (WIRE_FRAME_MAX / sizeof(struct contact))

union frame {
    int64_t number;
    char text[TRACE_CAUSE_MAX];
    struct contact contact; /* the first */
    struct failure failure;
    struct report report;
    struct line_note note;
};

/* False unless the frame has its type's length, every rank in it is below `size`, and every text
 * ends. */
bool frame_read(const struct wire_frame *frame, int size, union frame *out);

/* "rank 2 (pid 4711 on node7)" */
void contact_describe(struct text *text, const struct contact *contact);

#endif
