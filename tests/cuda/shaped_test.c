/* Boxes and counted rows of a window, on a GPU. */
#include "cuda/gpu.h"
#include "support/shaped_suite.h"

typedef void suite_fn(covey_comm *comm, const struct place *place);

/* A mode is the job's argument. */
static suite_fn *body;
static bool streamed;

static void run(struct rank *self)
{
    struct place place = gpu_place(ON_DEVICE, mode_use(self, streamed));
    body(self->comm, &place);
}

static void suite(const struct mode *mode, suite_fn *function, bool on_stream)
{
    body = function;
    streamed = on_stream;
    MODE_JOB(mode, .body = run, .env = MANY_QUEUES);
}

TEST(boxes_are_copied_or_reduced)
{
    suite(THREADS(3), shaped_boxes, true);
    suite(PROCESSES(2), shaped_tall_box, false);
}

static void pageable(covey_comm *comm, const struct place *place)
{
    covey_window *window;
    char out[8];
    shaped_refusals(comm, place);
    CHECK_OK(covey_window_alloc(comm, sizeof out, &window));
    covey_box box = {out, 0, sizeof out, 1, 1, .peer = covey_rank(comm)};
    CHECK_STATUS(covey_get_boxes(window, &box, 1, COVEY_INT8, COVEY_SUM, NULL), COVEY_ERR_ARGUMENT,
                 "`recv` must be on cuda:0");
    CHECK_OK(covey_window_free(window));
}

TEST(bad_shapes_are_refused)
{
    suite(THREADS(2), pageable, false);
}

TEST(rows_go_by_their_counts)
{
    suite(PROCESSES(3), shaped_rows, true);
    suite(THREADS(2), shaped_rows, false);
}

static void replay(covey_comm *comm, const struct place *place)
{
    struct deal deal = deal_open(comm, place, 40, 2000);
    gpu_capture(place->stream);
    CHECK_OK(deal_issue(&deal, NULL));
    CUgraphExec graph = gpu_instantiate(place->stream);
    for (int round = 0; round < 4; round++) {
        deal_fill(&deal, round);
        CU(cuGraphLaunch, graph, place->stream);
        gpu_drain(place->stream);
        CHECK_OK(covey_comm_status(comm));
        deal_check(&deal, round);
    }
    CU(cuGraphExecDestroy, graph);
    deal_close(&deal);
}

TEST(a_replay_reads_the_counts_afresh)
{
    suite(PROCESSES(2), replay, true);
    suite(THREADS(2), replay, true);
}

TEST(too_many_rows_fail_all_ranks)
{
    suite(PROCESSES(2), shaped_too_many_rows, true);
}

TEST(no_row_lands_unless_all_ranks_agree)
{
    suite(PROCESSES(3), shaped_disagreements, true);
    suite(PROCESSES(2), shaped_disagreements, false);
    suite(THREADS(3), shaped_disagreements, true);
    suite(PEER_PROCESSES(3), shaped_disagreements, true);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(boxes_are_copied_or_reduced),
        shm_test(bad_shapes_are_refused),
        cmocka_unit_test(rows_go_by_their_counts),
        cmocka_unit_test(a_replay_reads_the_counts_afresh),
        shm_test(too_many_rows_fail_all_ranks),
        cmocka_unit_test(no_row_lands_unless_all_ranks_agree),
    };
    return JOB_MAIN(tests, argc, argv);
}
