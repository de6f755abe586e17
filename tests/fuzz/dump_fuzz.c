/* Dumps, through the reader and all that the commands make of them. Random bytes would seldom get
 * far, so the input is also taken as changes to the dumps of a small job. */
#include <stdlib.h>

#include "fuzz.h"
#include "why/report.h"
#include "why/timeline.h"

enum { RANKS = 3, CALLS = 10 };

static void forge(int rank, struct buffer *out)
{
    struct dump_call calls[CALLS];
    struct dump_member members[2];
    for (int i = 0; i < CALLS; i++)
        calls[i] = (struct dump_call){.signature = {CALLS - (uint64_t)i, 1, .dtype = COVEY_FLOAT32},
                                      .issued = (CALLS - i) * SECOND,
                                      .ended = (CALLS - i) * SECOND + rank * MILLISECOND,
                                      .peer = (rank + 1) % RANKS,
                                      .origin = 1,
                                      .meter = 1,
                                      .stage = i ? STAGE_DONE : STAGE_RUNNING};
    struct dump_peer peer = {.rank = (rank + 1) % RANKS};
    struct dump_rail rail = {.peers = 1};
    struct dump_meter meter = {0};
    struct dump_origin origin = {"here"};
    for (int i = 0; i < 2; i++) {
        bool makes_last = rank != i;
        members[i] = (struct dump_member){
            .is = {.comm = (uint64_t)i, .seen_at = 60 * SECOND, .rank = rank, .size = RANKS},
            .failure = {.status = rank == 2 && i ? COVEY_ERR_TIMEOUT : COVEY_OK,
                        .silent = -1,
                        .noticed_at = 50 * SECOND},
            .nan.found_at = rank,
            .peers = {&peer, 1},
            .rails = {&rail, 1},
            .meters = {&meter, 1},
            .origins = {&origin, 1},
            .calls = {calls + !makes_last, CALLS - !makes_last}};
    }
    dump_write(
        &(struct dump){{.id = (uint64_t)rank, .host = {(char)('a' + rank)}}, {members, 2}, true},
        out);
}

static void add(struct evidence *evidence, const void *bytes, size_t length)
{
    struct dump dump;
    if (dump_read(bytes, length, 1000, &dump) == COVEY_OK)
        *APPEND(evidence->dumps) = dump;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct evidence *evidence = allocate(1, sizeof *evidence);
    struct scenes scenes;
    add(evidence, data, size);
    for (int rank = 0; rank < RANKS; rank++) {
        struct buffer bytes = {0};
        forge(rank, &bytes);
        for (size_t i = 0; i + 4 <= min_size(size, 400); i += 4)
            if (data[i] % RANKS == rank)
                bytes.bytes[(data[i + 1] << 8 | data[i + 2]) % bytes.end] = (char)data[i + 3];
        add(evidence, bytes.bytes, bytes.end);
        buffer_free(&bytes);
    }
    if (scenes_stage(evidence, &(struct whence)WHENCE_INIT, &scenes) == COVEY_OK) {
        FILE *nowhere = fopen("/dev/null", "we");
        report_print(nowhere, &scenes, USUAL_AFTER, size % 2);
        timeline_print(nowhere, scenes.at);
        fclose(nowhere);
    }
    scenes_free(&scenes);
    evidence_free(evidence);
    free(evidence);
    return 0;
}
