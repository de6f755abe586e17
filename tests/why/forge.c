/* Writes the dumps of a job that never ran, in which one rank is at fault.
 *
 *     forge FOLDER RANKS CALLS absent|frozen|mismatch|late|none VICTIM
 *
 * Each machine has 8 ranks, and a clock that is wrong by seconds. Each rank has made CALLS
 * allreduces on the world, one every 10 ms, and as many with its machine's ranks in between. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/parse.h"
#include "trace/dump.h"

#define PER_MACHINE 8
#define STEP (10 * MILLISECOND)
#define BEGINNING (INT64_C(1798000000) * SECOND)

enum fault { ABSENT, FROZEN, MISMATCH, LATE, NONE };

struct job {
    int ranks, calls, fault, victim;
};

static void must(covey_status status)
{
    if (status != COVEY_OK)
        errx(EXIT_FAILURE, "%s", covey_last_error());
}

static int64_t time_on(const struct job *job, int rank, int64_t since_beginning)
{
    int machine = rank / PER_MACHINE;
    return BEGINNING + job->ranks * (3600 * SECOND) + (machine * 7 % 11 - 5) * SECOND +
           since_beginning;
}

static struct dump_call call_at(const struct job *job, int rank, int number, bool is_local)
{
    int64_t lateness = job->fault == LATE && !is_local ? 3 * MILLISECOND : 0;
    int64_t start = time_on(job, rank, number * STEP + (is_local ? STEP / 2 : 0));
    int64_t came =
        start + (rank == job->victim ? lateness : 0) + (rank + number) % 16 * MICROSECOND;
    return (struct dump_call){
        .signature = {(uint64_t)number, 1024,
                      .manner = signature_manner(CALL_ALLREDUCE, COVEY_FLOAT32, COVEY_SUM, 0)},
        .bytes = 4096,
        .issued = came,
        .started = came,
        .ended = start + lateness + 40 * MICROSECOND,
        .peer = -1,
        .stage = STAGE_DONE,
        .meter = 1};
}

/* A watchdog revokes the world and kills the victim, and only rank 0 dumps in between. */
static void see_victim(const struct job *job, struct dump_member *world)
{
    bool is_first = world->is.rank == 0;
    world->peers.count = 1;
    if (!(world->peers.at = malloc(sizeof *world->peers.at)))
        errx(EXIT_FAILURE, "out of memory");
    *world->peers.at = (struct dump_peer){.rank = job->victim,
                                          .fate = is_first ? FATE_IS_SILENT : FATE_HAS_DIED,
                                          .silent_for = is_first ? 500 * MILLISECOND : 0};
}

static void end_badly(const struct job *job, struct dump_member *world)
{
    struct dump_call *last = world->calls.at;
    bool is_victim = world->is.rank == job->victim;
    if (job->fault == ABSENT && is_victim) {
        *last = world->calls.at[--world->calls.count];
        return;
    }
    last->signature.count += job->fault == MISMATCH && is_victim;
    last->stage = STAGE_FAILED;
    last->flags = CALL_BLOCKS;
    last->status = job->fault == ABSENT   ? COVEY_ERR_TIMEOUT
                   : job->fault == FROZEN ? COVEY_ERR_REVOKED
                                          : COVEY_ERR_MISMATCH;
    last->ended = world->is.seen_at - MILLISECOND;
    world->failure = (struct dump_failure){last->ended, last->status, 0, -1, -1, "it was made up"};
    if (job->fault == FROZEN)
        see_victim(job, world);
}

static struct dump_member member_of(const struct job *job, int rank, bool is_local)
{
    int first = is_local ? rank - rank % PER_MACHINE : 0;
    struct dump_member member = {
        .is = {.comm = (uint64_t)job->ranks << 32 | (is_local ? 1U + (unsigned)first : 0),
               .made_at = time_on(job, rank, 0),
               .seen_at = time_on(job, rank, job->calls * STEP + 60 * SECOND),
               .rank = rank - first,
               .size = is_local ? (int)min_size(PER_MACHINE, (size_t)(job->ranks - first))
                                : job->ranks},
        .meters = {calloc(1, sizeof(struct dump_meter)), 1},
        .calls = {calloc((size_t)job->calls, sizeof(struct dump_call)), (size_t)job->calls},
    };
    if (!member.meters.at || !member.calls.at)
        errx(EXIT_FAILURE, "out of memory");
    snprintf(member.is.name, sizeof member.is.name, is_local ? "machine" : "world");
    *member.meters.at = (struct dump_meter){.link = is_local ? DUMP_LINK_SHM : DUMP_LINK_SHM_OFI,
                                            .algorithm = "ring"};
    for (int i = 0; i < job->calls; i++)
        member.calls.at[i] = call_at(job, rank, job->calls - i - is_local, is_local);
    if (!is_local && job->fault <= MISMATCH)
        end_badly(job, &member);
    return member;
}

static void write_rank(const struct job *job, int rank, const char *folder)
{
    struct dump_member members[] = {member_of(job, rank, false), member_of(job, rank, true)};
    struct dump dump = {.process = {members->is.comm + (uint64_t)rank, members->is.seen_at,
                                    100 * job->ranks + rank, .program = "forged"},
                        .members = {members, LENGTH(members)}};
    struct buffer bytes = {0};
    char name[64];
    snprintf(dump.process.host, sizeof dump.process.host, "node%d", rank / PER_MACHINE);
    snprintf(name, sizeof name, "%d-of-%d" DUMP_SUFFIX, rank, job->ranks);
    if (!dump_write(&dump, &bytes))
        errx(EXIT_FAILURE, "out of memory");
    must(files_replace(folder, name, bytes.bytes, bytes.end));
    buffer_free(&bytes);
    for (size_t i = 0; i < LENGTH(members); i++)
        dump_member_free(&members[i]);
}

int main(int argc, char **argv)
{
    struct job job = {0};
    if (argc != 6)
        errx(EXIT_FAILURE, "usage: forge FOLDER RANKS CALLS FAULT VICTIM");
    must(parse_integer("RANKS", argv[2], 1, 20000, &job.ranks));
    must(parse_integer("CALLS", argv[3], 2, 100000, &job.calls));
    must(parse_choice("FAULT", argv[4], "absent frozen mismatch late none", &job.fault));
    must(parse_integer("VICTIM", argv[5], 0, job.ranks - 1, &job.victim));
    for (int rank = 0; rank < job.ranks; rank++)
        if (job.fault != FROZEN || rank != job.victim)
            write_rank(&job, rank, argv[1]);
    return 0;
}
