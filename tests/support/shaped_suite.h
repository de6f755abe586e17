/* Rank bodies for covey_get_boxes and covey_window_alltoallv, on memory of any place. */
#ifndef SUPPORT_SHAPED_SUITE_H
#define SUPPORT_SHAPED_SUITE_H

#include "support/trial.h"

/* Where there are no peer pointers, these two check that boxes are refused. */
void shaped_boxes(covey_comm *comm, const struct place *place);
void shaped_tall_box(covey_comm *comm, const struct place *place);
void shaped_refusals(covey_comm *comm, const struct place *place);

/* One rank's side of an all-to-allv, whose counts and rows follow from the round's number. */
struct deal {
    const struct place *place;
    covey_window *window;
    int rank, size;
    size_t capacity, row_bytes;
    uint8_t *send, *recv;
    uint64_t *send_counts, *recv_counts;
    int64_t timeout_ms;
};

struct deal deal_open(covey_comm *comm, const struct place *place, size_t capacity,
                      size_t row_bytes);
void deal_fill(const struct deal *deal, int round);
covey_status deal_issue(const struct deal *deal, covey_request **request);
void deal_check(const struct deal *deal, int round);
void deal_close(const struct deal *deal);

void shaped_rows(covey_comm *comm, const struct place *place);
/* It fails the communicator. */
void shaped_too_many_rows(covey_comm *comm, const struct place *place);
/* Rank 1 gives other arguments, makes another call or makes none, and no row may land. */
void shaped_disagreements(covey_comm *comm, const struct place *place);

#endif
