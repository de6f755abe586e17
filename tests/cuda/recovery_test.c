/* A rank is lost while streams wait for it. The others shrink, go on in the same process and the
 * same context, and grow again. The job's last rank stands by as the newcomer. */
#include "api/recovery.h"
#include "cuda/gpu.h"

enum { SHORT = 1031, LONG = 300001, ROUNDS = 6, MOST_RANKS = 5 };

enum { ENQUEUED }; /* the job's event */

enum fault { KILL, FREEZE, REVOKE };
enum work { ON_STREAM, IN_GRAPH };
enum teardown { PARENT_FIRST, PARENT_LATER }; /* than the successor's first call */

struct episode {
    enum fault fault;
    enum work work;
    enum teardown teardown;
    int victim, victims; /* the first of them, and how many */
};

/* The ranks inherit these from the test's process. */
static const struct episode *episodes;
static size_t n_episodes;

struct scene {
    struct rank *self;
    covey_comm *backstage; /* all ranks of the job, on the host */
    const struct episode *episode;
    CUstream stream;
    int workers, survivors;
    int32_t pids[MOST_RANKS];
    covey_id id;
    covey_comm *parent;
    struct trial doomed;
    CUgraphExec graph; /* of the doomed call, or NULL */
    int64_t start;
};

/* A failed job shows its log, and so how far each rank came, and when. */
static void stage(const struct scene *scene, const char *what)
{
    check_note("%s", what);
    fprintf(stderr, "episode %td, rank %d, %lld ms: %s\n", scene->episode - episodes,
            scene->self->rank, (long long)(now_ms() - scene->start), what);
}

static bool is_victim(const struct episode *episode, int rank)
{
    return rank >= episode->victim && rank < episode->victim + episode->victims;
}

static int revoker_of(const struct scene *scene)
{
    return (scene->episode->victim + 1) % scene->workers;
}

/* A barrier that involves no stream. Threads on one GPU need it between a call that waits for the
 * whole device and one that leaves a stream waiting for a peer. */
static void line_up(covey_comm *comm)
{
    uint64_t all = 0;
    CHECK_OK(covey_comm_agree(comm, 1, &all));
    CHECK_EQUAL(all, 1);
}

static CUgraphExec capture(struct trial *trial)
{
    gpu_capture(trial->place.stream);
    CHECK_OK(trial_issue(trial));
    CUgraphExec graph = gpu_instantiate(trial->place.stream);
    line_up(trial->arguments.comm);
    return graph;
}

/* ---- The fault ---- */

static covey_status launch_doomed(struct scene *scene, int rounds)
{
    covey_status status = COVEY_OK;
    for (int round = 0; round < rounds && status == COVEY_OK; round++)
        if (scene->graph)
            CU(cuGraphLaunch, scene->graph, scene->stream);
        else
            status = trial_issue(&scene->doomed);
    return status;
}

static void warm_up(struct scene *scene)
{
    stage(scene, "warming up");
    trial_open(&scene->doomed, scene->parent, RECIPE(DO_ALLREDUCE, .count = LONG));
    line_up(scene->parent);
    if (scene->episode->work == IN_GRAPH)
        scene->graph = capture(&scene->doomed);
    CHECK_OK(launch_doomed(scene, 1));
    CHECK_OK(trial_finish(&scene->doomed));
    trial_check(&scene->doomed);
}

/* Only for a while, since a driver may hold up a launch behind a stream that waits. */
static void let_survivors_enqueue(const struct scene *scene)
{
    int64_t limit = now_ms() + 500;
    while (job_posts(scene->self, ENQUEUED) < scene->survivors && now_ms() < limit)
        sleep_ms(1);
}

/* The victim's own calls are still on its stream when it goes. */
static void fall(struct scene *scene)
{
    enum fault fault = scene->episode->fault;
    covey_comm *successor = NULL;
    if (fault != REVOKE)
        let_survivors_enqueue(scene);
    stage(scene, "falling");
    launch_doomed(scene, ROUNDS - 1);
    if (fault != REVOKE)
        raise(fault == KILL ? SIGKILL : SIGSTOP);
    while (fault == REVOKE && covey_comm_status(scene->parent) == COVEY_OK)
        sleep_ms(1);
    gpu_drain(scene->stream);
    stage(scene, "leaving");
    if (fault == FREEZE)
        CHECK_STATUS(covey_comm_shrink(scene->parent, NULL, 0, NULL, &successor),
                     COVEY_ERR_NO_QUORUM);
    CHECK_OK(covey_comm_abort(scene->parent));
}

static void check_failure(const struct scene *scene)
{
    const struct episode *episode = scene->episode;
    const char *culprit = NAMED(episode->fault == REVOKE ? revoker_of(scene) : episode->victim);
    CHECK_STATUS(covey_comm_status(scene->parent),
                 episode->fault == REVOKE ? COVEY_ERR_REVOKED : COVEY_ERR_PEER_LOST,
                 episode->victims == 1 ? culprit : "rank ",
                 (const char *[]){"died", "silent", "revoked"}[episode->fault]);
}

static void suffer(struct scene *scene)
{
    const volatile uint32_t *word;
    pthread_t thread = pthread_self();
    bool revokes = scene->episode->fault == REVOKE && scene->self->rank == revoker_of(scene);
    CHECK_OK(covey_comm_status_word(scene->parent, &word));
    job_meet(scene->self);
    scene->start = now_ms();
    if (revokes)
        thread = start_thread(revoke_soon, scene->parent);
    launch_doomed(scene, ROUNDS + 2);
    if (scene->episode->fault != REVOKE)
        job_post(scene->self, ENQUEUED);
    stage(scene, "waiting for the stream's release");
    gpu_drain(scene->stream);
    check_failure(scene);
    stage(scene, covey_last_error());
    CHECK_EQUAL(__atomic_load_n(word, __ATOMIC_ACQUIRE), covey_comm_status(scene->parent));
    if (revokes)
        pthread_join(thread, NULL);
    trial_check_bounds(&scene->doomed);
}

/* ---- The recovery ---- */

static covey_comm *shrink(struct scene *scene)
{
    const struct episode *episode = scene->episode;
    int rank = scene->self->rank;
    uint64_t flags = 0, survivors = 0;
    covey_comm *successor = NULL;
    for (int worker = 0; worker < scene->workers; worker++)
        survivors |= (uint64_t)!is_victim(episode, worker) << worker;
    stage(scene, "agreeing");
    CHECK_OK(covey_comm_agree(scene->parent, ~((uint64_t)1 << rank), &flags));
    CHECK_EQUAL(~flags, survivors);
    stage(scene, "shrinking");
    if (scene->graph) /* so that the successor is made beside work of its failed parent */
        launch_doomed(scene, 2);
    CHECK_OK(covey_comm_shrink(scene->parent, NULL, 0, COVEY_CONFIG(.name = "shrunk"), &successor));
    CHECK_EQUAL(covey_size(successor), scene->survivors);
    CHECK_EQUAL(covey_rank(successor), rank < episode->victim ? rank : rank - episode->victims);
    return successor;
}

static void use_first(struct scene *scene, covey_comm *successor)
{
    struct trial first;
    stage(scene, "making the successor's first call");
    if (scene->episode->teardown == PARENT_FIRST)
        CHECK_OK(covey_comm_destroy(scene->parent));
    BEGIN(&first, successor, DO_ALLREDUCE, .count = LONG, .seed = 1);
    if (scene->episode->teardown == PARENT_LATER)
        CHECK_OK(covey_comm_destroy(scene->parent));
    trial_conclude(&first);
}

/* The parent's graph, if there is one, runs before and after each replay. */
static void replay(struct scene *scene, covey_comm *comm)
{
    struct trial trial;
    stage(scene, "replaying a new graph");
    trial_open(&trial, comm, RECIPE(DO_ALLREDUCE, .count = SHORT, .seed = 2));
    CUgraphExec graph = capture(&trial);
    for (int round = 0; round < 3; round++) {
        trial_refill(&trial);
        launch_doomed(scene, scene->graph != NULL);
        CU(cuGraphLaunch, graph, scene->stream);
        launch_doomed(scene, scene->graph != NULL);
        CHECK_OK(trial_finish(&trial));
        trial_check(&trial);
    }
    CU(cuGraphExecDestroy, graph);
    trial_close(&trial);
}

static void work(struct scene *scene, covey_comm *comm)
{
    stage(scene, "working");
    line_up(comm);
    RUN(comm, DO_ALLGATHER, .count = SHORT);
    RUN(comm, DO_BROADCAST, NONBLOCKING, .count = SHORT, .root = covey_size(comm) - 1);
    replay(scene, comm);
    line_up(comm);
}

static void recover(struct scene *scene)
{
    covey_comm *shrunk = shrink(scene), *grown = NULL;
    use_first(scene, shrunk);
    work(scene, shrunk);
    stage(scene, "growing");
    CHECK_OK(covey_comm_grow(shrunk, &scene->id, 1, COVEY_CONFIG(.name = "grown"), &grown));
    CHECK_EQUAL(covey_rank(grown), covey_rank(shrunk));
    CHECK_OK(covey_comm_destroy(shrunk));
    if (scene->episode->fault == FREEZE && covey_rank(grown) == 0)
        CHECK_EQUAL(kill(scene->pids[scene->episode->victim], SIGCONT), 0);
    work(scene, grown);
    CHECK_OK(covey_comm_destroy(grown));
    trial_check_bounds(&scene->doomed);
}

static void stand_by(struct scene *scene)
{
    covey_comm *grown = NULL;
    job_meet(scene->self);
    stage(scene, "standing by");
    CHECK_OK(covey_comm_from_id(&scene->id, scene->survivors, scene->survivors + 1,
                                &scene->self->config, &grown));
    work(scene, grown);
    CHECK_OK(covey_comm_destroy(grown));
}

/* ---- The job ---- */

static void set_scene(struct scene *scene)
{
    struct rank *self = scene->self;
    int32_t pid = getpid();
    bool works = self->rank < scene->workers;
    stage(scene, "making the parent");
    if (!works)
        CHECK_OK(covey_id_make(&scene->id));
    CHECK_OK(covey_broadcast(scene->backstage, &scene->id, &scene->id, sizeof scene->id,
                             COVEY_UINT8, scene->workers, NULL));
    CHECK_OK(covey_allgather(scene->backstage, &pid, scene->pids, 1, COVEY_INT32, NULL));
    CHECK_OK(covey_comm_split(scene->backstage, works ? 0 : COVEY_NO_COLOR, 0,
                              COVEY_CONFIG(.name = "parent", .device = self->config.device),
                              &scene->parent));
}

static void take_part(struct scene *scene)
{
    warm_up(scene);
    if (is_victim(scene->episode, scene->self->rank)) {
        job_meet(scene->self);
        fall(scene);
    } else {
        suffer(scene);
        recover(scene);
    }
    if (scene->graph)
        CU(cuGraphExecDestroy, scene->graph);
    trial_close(&scene->doomed);
}

static void run_episodes(struct rank *self)
{
    covey_comm *backstage = NULL;
    CHECK_OK(covey_comm_split(self->comm, 0, 0, COVEY_CONFIG(.device = COVEY_HOST), &backstage));
    CUstream stream = mode_use(self, true);
    gpu_byte(gpu_allocate(1)); /* so that the stream for copies has a hardware queue of its own */
    job_meet(self);
    for (const struct episode *episode = episodes; episode < episodes + n_episodes; episode++) {
        struct scene scene = {.self = self,
                              .backstage = backstage,
                              .episode = episode,
                              .stream = stream,
                              .workers = self->size - 1,
                              .survivors = self->size - 1 - episode->victims,
                              .start = now_ms()};
        set_scene(&scene);
        (scene.parent ? take_part : stand_by)(&scene);
        stage(&scene, "done");
        if (episode->fault != KILL)
            job_meet(self);
    }
    CHECK_OK(covey_comm_destroy(backstage));
}

#define EPISODES(...) \
    (const struct episode[]){__VA_ARGS__}, COUNT_OF(((const struct episode[]){__VA_ARGS__}))

static void assert_path(const char *name, const char *path)
{
    char comm[32], line[32];
    snprintf(comm, sizeof comm, "comm \"%s\"", name);
    snprintf(line, sizeof line, "; path %s (", job_network_has_tcp() ? "host" : path);
    job_assert_logged(comm, line);
}

/* Only the last episode may kill. `path_after` is that of the shrunk communicator. */
static void play(const struct mode *mode, const char *path_after, const struct episode *list,
                 size_t count)
{
    const struct episode *last = &list[count - 1];
    episodes = list;
    n_episodes = count;
    MODE_JOB(mode, .body = run_episodes, .hard_timeout_s = SCALED(40, 240),
             .killed = (uint64_t)(last->fault == KILL) << last->victim / mode->threads);
    assert_path("parent", mode->path);
    if (!job_network_has_machines()) /* or it depends on whether the survivors share one */
        assert_path("shrunk", path_after);
    assert_path("grown", mode->path);
}

static void play_on(const char *path, const struct episode *list, size_t count)
{
    char env[64];
    bool freezes = list[count - 1].fault == FREEZE;
    snprintf(env, sizeof env, "COVEY_GPU_PATH=%s %s", path, freezes ? IMPATIENT : "");
    play(MODE(4, 1, path, env), path, list, count);
}

TEST(turns_outlive_a_death_in_an_allreduce)
{
    play_on("turns", EPISODES({KILL, ON_STREAM, PARENT_FIRST, 0, 1}));
}

TEST(turns_outlive_a_death_in_a_replay)
{
    play_on("turns", EPISODES({KILL, IN_GRAPH, PARENT_LATER, 1, 1}));
}

TEST(turns_outlive_a_revoke_and_a_freeze)
{
    play_on("turns", EPISODES({REVOKE, ON_STREAM, PARENT_LATER, 2, 1},
                              {FREEZE, IN_GRAPH, PARENT_FIRST, 0, 1}));
}

TEST(peers_outlive_a_death_in_an_allreduce)
{
    play_on("peer", EPISODES({KILL, ON_STREAM, PARENT_LATER, 2, 1}));
}

TEST(peers_outlive_a_death_in_a_replay)
{
    play_on("peer", EPISODES({KILL, IN_GRAPH, PARENT_FIRST, 0, 1}));
}

TEST(peers_outlive_a_revoke_and_a_freeze)
{
    play_on("peer", EPISODES({REVOKE, IN_GRAPH, PARENT_LATER, 0, 1},
                             {FREEZE, ON_STREAM, PARENT_FIRST, 1, 1}));
}

TEST(the_host_path_outlives_a_death_in_an_allreduce)
{
    play_on("host", EPISODES({KILL, ON_STREAM, PARENT_LATER, 1, 1}));
}

TEST(the_host_path_outlives_a_death_in_a_replay)
{
    play_on("host", EPISODES({KILL, IN_GRAPH, PARENT_FIRST, 0, 1}));
}

TEST(the_host_path_outlives_a_revoke_and_a_freeze)
{
    play_on("host", EPISODES({REVOKE, IN_GRAPH, PARENT_LATER, 1, 1},
                             {FREEZE, ON_STREAM, PARENT_FIRST, 2, 1}));
}

/* Threads die and freeze only together. */
TEST(threads_outlive_a_revoke)
{
    play(MODE(4, 4, "meet", MANY_QUEUES), "meet",
         EPISODES({REVOKE, ON_STREAM, PARENT_FIRST, 0, 1}, {REVOKE, IN_GRAPH, PARENT_LATER, 1, 1}));
}

#if RANKS_MAY_MIX
TEST(threads_that_outlive_another_process_meet_from_then_on)
{
    play(MODE(5, 2, "turns", MANY_QUEUES), "meet", EPISODES({KILL, ON_STREAM, PARENT_FIRST, 0, 2}));
}
#endif

/* ---- Leaving by choice with work on the streams, and dying in a shrink ---- */

enum { ON_STREAM_ALONE, WITH_REQUEST, REPLAYED, PENDING };

struct backlog {
    CUstream stream;
    CUgraphExec graph;
    struct trial trials[PENDING];
};

static void backlog_open(struct backlog *backlog, struct rank *self)
{
    backlog->stream = mode_use(self, true);
    RUN(self->comm, DO_ALLREDUCE, .count = LONG);
    for (int i = 0; i < PENDING; i++)
        trial_open(&backlog->trials[i], self->comm,
                   RECIPE(DO_ALLREDUCE, i == WITH_REQUEST ? NONBLOCKING : BLOCKING, .count = LONG,
                          .seed = (uint64_t)i));
    backlog->graph = capture(&backlog->trials[REPLAYED]);
}

static void backlog_enqueue(struct backlog *backlog)
{
    CHECK_OK(trial_issue(&backlog->trials[ON_STREAM_ALONE]));
    CHECK_OK(trial_issue(&backlog->trials[WITH_REQUEST]));
    CU(cuGraphLaunch, backlog->graph, backlog->stream);
}

static covey_status backlog_close(struct backlog *backlog, void (*check)(const struct trial *))
{
    for (int i = 0; i < PENDING; i++)
        check(&backlog->trials[i]);
    covey_status status = trial_finish(&backlog->trials[WITH_REQUEST]);
    CU(cuGraphExecDestroy, backlog->graph);
    for (int i = 0; i < PENDING; i++)
        trial_close(&backlog->trials[i]);
    return status;
}

static void go_on_in(covey_comm *successor)
{
    CHECK_EQUAL(covey_size(successor), 2);
    RUN(successor, DO_ALLREDUCE, .count = LONG);
    CHECK_OK(covey_comm_destroy(successor));
}

/* Rank 0 is excluded, and enqueues its part late. Nobody else synchronises before the check. */
static void shrink_by_plan(struct rank *self)
{
    struct backlog backlog;
    covey_comm *successor = NULL;
    backlog_open(&backlog, self);
    if (self->rank == 0) {
        sleep_ms(300);
        job_post(self, ENQUEUED);
    }
    backlog_enqueue(&backlog);
    if (self->rank == 0)
        gpu_drain(backlog.stream);
    else
        CHECK_OK(covey_comm_shrink(self->comm, (int[]){0}, 1, NULL, &successor));
    CHECK_EQUAL(job_posts(self, ENQUEUED), 1);
    CHECK_OK(backlog_close(&backlog, trial_check));
    if (successor)
        go_on_in(successor);
}

/* Rank 2 never enqueues its part. */
static void abort_with_backlog(struct rank *self)
{
    struct backlog backlog;
    covey_comm *successor = NULL;
    backlog_open(&backlog, self);
    if (self->rank < 2)
        backlog_enqueue(&backlog);
    job_meet(self);
    if (self->rank == 0) {
        CHECK_OK(covey_comm_abort(self->comm));
        self->comm = NULL;
    }
    gpu_drain(backlog.stream);
    covey_status status = backlog_close(&backlog, trial_check_bounds);
    if (self->rank == 0) {
        CHECK(status == COVEY_ERR_REVOKED || status == COVEY_ERR_STALE);
        return;
    }
    if (self->rank == 1)
        CHECK_STATUS(status, COVEY_ERR_REVOKED, "rank 0 (");
    CHECK_OK(covey_comm_shrink(self->comm, NULL, 0, NULL, &successor));
    go_on_in(successor);
}

/* The ranks do little else than make successors, so rank 0 most likely dies amid the sharing of
 * their GPU memory. */
static void die_in_a_shrink(struct rank *self)
{
    mode_use(self, true);
    RUN(self->comm, DO_ALLREDUCE, .count = SHORT);
    if (self->rank == 0)
        die_in(30000);
    while (covey_size(self->comm) == 3) {
        covey_comm *successor = NULL;
        CHECK_OK(covey_comm_shrink(self->comm, NULL, 0, NULL, &successor));
        job_leave(self);
        self->comm = successor;
    }
    RUN(self->comm, DO_ALLREDUCE, .count = LONG);
}

static void on_every_path(rank_fn *body, uint64_t killed)
{
    SHM_JOB(PROCESSES(3), .body = body, .killed = killed);
    SHM_JOB(PEER_PROCESSES(3), .body = body, .killed = killed);
    MODE_JOB(MODE(3, 1, "host", "COVEY_GPU_PATH=host"), .body = body, .killed = killed);
}

TEST(a_planned_shrink_finishes_what_is_on_the_streams)
{
    on_every_path(shrink_by_plan, 0);
}

TEST(an_abort_releases_the_streams_of_all_ranks)
{
    on_every_path(abort_with_backlog, 0);
}

TEST(a_rank_may_die_while_the_successor_is_made)
{
    on_every_path(die_in_a_shrink, BIT(0));
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        shm_test(turns_outlive_a_death_in_an_allreduce),
        shm_test(turns_outlive_a_death_in_a_replay),
        shm_test(turns_outlive_a_revoke_and_a_freeze),
        shm_test(peers_outlive_a_death_in_an_allreduce),
        shm_test(peers_outlive_a_death_in_a_replay),
        shm_test(peers_outlive_a_revoke_and_a_freeze),
        cmocka_unit_test(the_host_path_outlives_a_death_in_an_allreduce),
        cmocka_unit_test(the_host_path_outlives_a_death_in_a_replay),
        cmocka_unit_test(the_host_path_outlives_a_revoke_and_a_freeze),
        shm_test(threads_outlive_a_revoke),
#if RANKS_MAY_MIX
        shm_test(threads_that_outlive_another_process_meet_from_then_on),
#endif
        cmocka_unit_test(a_planned_shrink_finishes_what_is_on_the_streams),
        cmocka_unit_test(an_abort_releases_the_streams_of_all_ranks),
        cmocka_unit_test(a_rank_may_die_while_the_successor_is_made),
    };
    return JOB_MAIN(tests, argc, argv);
}
