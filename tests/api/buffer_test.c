/* What holds of buffers after each error, as docs/failure.md lists it. Ranks 0 and 1 are in the
 * midst of every kind of call at once, each on a communicator of its own, and rank 2 spoils them.
 */
#include <sys/mman.h>

#include "api/recovery.h"

enum { SPOILER = 2, CALLS = VERBS + COLLECTIVES, LONG = SCALED(150001, 40001) };
enum { ENDED, DONE };

enum cause { MISMATCH, ABSENCE, LEAVE, DEATH, REVOKE, DESTROY, ABORT, CAUSES };

static const covey_status errors[CAUSES] = {
    [MISMATCH] = COVEY_ERR_MISMATCH, [ABSENCE] = COVEY_ERR_TIMEOUT, [LEAVE] = COVEY_ERR_PEER_LOST,
    [DEATH] = COVEY_ERR_PEER_LOST,   [REVOKE] = COVEY_ERR_REVOKED,  [DESTROY] = COVEY_ERR_STALE,
    [ABORT] = COVEY_ERR_REVOKED,
};

struct scene {
    struct rank *self;
    enum cause cause;
    covey_comm *comms[CALLS]; /* NULL once destroyed */
    struct trial trials[CALLS];
    covey_status issued[CALLS];
};

/* ---- Memory that faults at any touch after its release ---- */

enum { FRONT = 64 }; /* holds the mapping's length */

static void *map(size_t bytes)
{
    size_t *front =
        mmap(NULL, FRONT + bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(front != MAP_FAILED);
    *front = FRONT + bytes;
    return (char *)front + FRONT;
}

static void seal(void *memory)
{
    size_t *front = (size_t *)memory - FRONT / sizeof(size_t);
    CHECK(mmap(front, *front, PROT_NONE, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == front);
}

/* ---- The calls: each verb, and each collective again in place ---- */

static struct recipe recipe_of(int call)
{
    return (struct recipe){(enum verb)(call % VERBS), NONBLOCKING,      .count = LONG,
                           .peer = SPOILER,           .blocks = GAPPED, .in_place = call >= VERBS};
}

static struct recipe counterpart_of(int call, covey_dtype dtype)
{
    struct recipe recipe = recipe_of(call);
    recipe.dtype = dtype;
    recipe.peer = 0;
    if (recipe.verb >= COLLECTIVES)
        recipe.verb = recipe.verb == DO_SEND ? DO_RECV : DO_SEND;
    else if (recipe.verb == DO_BARRIER && dtype != COVEY_FLOAT32)
        recipe.verb = DO_ALLREDUCE;
    return recipe;
}

static void destroy_all(struct scene *scene, covey_status (*destroy)(covey_comm *))
{
    for (int call = 0; call < CALLS; call++) {
        CHECK_OK(destroy(scene->comms[call]));
        scene->comms[call] = NULL;
    }
}

/* ---- The spoiler ---- */

/* The outcomes do not matter, so none is awaited. */
static void call_and_leave(struct scene *scene, covey_dtype dtype)
{
    for (int call = 0; call < CALLS; call++) {
        struct recipe recipe = counterpart_of(call, dtype);
        trial_open(&scene->trials[call], scene->comms[call], &recipe);
        trial_issue(&scene->trials[call]);
    }
    job_await(scene->self, ENDED, 2);
    sleep_ms(20);
    destroy_all(scene, covey_comm_destroy);
    for (int call = 0; call < CALLS; call++)
        trial_close(&scene->trials[call]);
}

/* Where it can, it makes the right calls once the others have given up their buffers. */
static void spoil(struct scene *scene)
{
    enum cause cause = scene->cause;
    job_meet(scene->self);
    sleep_ms(20);
    if (cause == DEATH)
        raise(SIGKILL);
    for (int call = 0; cause == REVOKE && call < CALLS; call++)
        CHECK_OK(covey_comm_revoke(scene->comms[call]));
    if (cause == LEAVE) {
        destroy_all(scene, covey_comm_destroy);
    } else {
        job_await(scene->self, ENDED, cause == MISMATCH ? 0 : 2);
        call_and_leave(scene, cause == MISMATCH ? COVEY_INT32 : COVEY_FLOAT32);
    }
    job_post(scene->self, DONE);
}

/* ---- The others ---- */

/* Rank 1 may hear that rank 0 has left before it leaves itself. */
static bool is_due(const struct scene *scene, covey_status status)
{
    return status == errors[scene->cause] ||
           (scene->cause == DESTROY && status == COVEY_ERR_PEER_LOST) ||
           (scene->cause == ABORT && status == COVEY_ERR_STALE);
}

/* False if the call succeeded, as one that only sends may. */
static bool check_outcome(struct scene *scene, int call)
{
    struct trial *trial = &scene->trials[call];
    covey_status status = scene->issued[call] ? scene->issued[call] : trial_finish(trial);
    if (status == COVEY_OK)
        trial_check(trial);
    else if (is_due(scene, status))
        trial_check_bounds(trial);
    else
        FAIL("%s: %s", covey_status_name(status), covey_last_error());
    if (status != COVEY_OK && trial->recipe.verb == DO_RECV_ANY)
        CHECK_EQUAL(trial->source, -1);
    return status != COVEY_OK;
}

static void check_next_call(struct scene *scene, int call)
{
    struct trial *trial = &scene->trials[call];
    if (!scene->comms[call] || covey_comm_status(scene->comms[call]) == COVEY_OK)
        return;
    trial_refill(trial);
    CHECK_STATUS(trial_issue(trial), errors[scene->cause]);
    CHECK(trial->request == NULL);
    trial_check_untouched(trial);
}

static void suffer(struct scene *scene)
{
    int failures = 0;
    for (int call = 0; call < CALLS; call++) {
        struct recipe recipe = recipe_of(call);
        recipe.timeout_ms = scene->cause == ABSENCE ? 100 : 0;
        if (scene->cause == LEAVE && recipe.verb == DO_RECV_ANY) /* the other might yet send */
            recipe.verb = DO_RECV;
        trial_open(&scene->trials[call], scene->comms[call], &recipe);
        scene->issued[call] = trial_issue(&scene->trials[call]);
    }
    job_meet(scene->self);
    if (scene->cause >= DESTROY)
        destroy_all(scene, scene->cause == ABORT ? covey_comm_abort : covey_comm_destroy);
    for (int call = 0; call < CALLS; call++) {
        failures += check_outcome(scene, call);
        check_next_call(scene, call);
        trial_close(&scene->trials[call]);
    }
    CHECK(failures > CALLS / 2);
    job_post(scene->self, ENDED);
    job_await(scene->self, ENDED, 2);
    job_await(scene->self, DONE, scene->cause != DEATH);
    destroy_all(scene, covey_comm_destroy);
}

static void all_calls(struct rank *self)
{
    struct scene scene = {.self = self, .cause = *(const enum cause *)self->argument};
    trial_use(&(struct place){.allocate = map, .release = seal, .copy = host_place.copy});
    for (int call = 0; call < CALLS; call++)
        CHECK_OK(covey_comm_split(self->comm, 0, 0, NULL, &scene.comms[call]));
    (self->rank == SPOILER ? spoil : suffer)(&scene);
}

static void play(enum cause cause)
{
    JOB(3, all_calls, &cause, .killed = cause == DEATH ? BIT(SPOILER) : 0);
}

TEST(after_a_mismatch)
{
    play(MISMATCH);
}

TEST(after_a_timeout)
{
    play(ABSENCE);
}

TEST(after_a_leave)
{
    play(LEAVE);
}

TEST(after_a_death)
{
    play(DEATH);
}

TEST(after_a_revoke)
{
    play(REVOKE);
}

TEST(after_a_destroy)
{
    play(DESTROY);
}

TEST(after_an_abort)
{
    play(ABORT);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(after_a_mismatch), cmocka_unit_test(after_a_timeout),
        cmocka_unit_test(after_a_leave),    cmocka_unit_test(after_a_death),
        cmocka_unit_test(after_a_revoke),   cmocka_unit_test(after_a_destroy),
        cmocka_unit_test(after_an_abort),
    };
    return JOB_MAIN(tests, argc, argv);
}
