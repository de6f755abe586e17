#include "strict/client.h"

#include <fcntl.h>
#include <poll.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include <cmocka.h>

struct side a, b;
uint32_t client_api = FI_VERSION(1, 9);
static void (*prologue)(void);

void check_failed(const char *condition, const char *file, int line)
{
    fprintf(stderr, "%s:%d: not true: %s\n", file, line, condition);
    _exit(1);
}

struct fi_info *hints_for(uint64_t caps)
{
    struct fi_info *hints = fi_allocinfo();
    CHECK(hints);
    hints->caps = caps;
    hints->mode = FI_CONTEXT | FI_CONTEXT2;
    hints->ep_attr->type = FI_EP_RDM;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY |
                                  FI_MR_ENDPOINT | FI_MR_HMEM;
    return hints;
}

int side_register_as(struct side *side, struct fi_mr_attr attr, uint64_t flags, struct fid_mr **mr)
{
    struct {
        struct fi_mr_attr attr;
        void *hmem_data; /* the headers may be older than the API */
    } whole = {attr, NULL};
    int error = fi_mr_regattr(side->domain, &whole.attr, flags, mr);
    if (!error && side->info->domain_attr->mr_mode & FI_MR_ENDPOINT)
        CHECK(fi_mr_bind(*mr, &side->ep->fid, 0) == 0 && fi_mr_enable(*mr) == 0);
    return error;
}

struct fid_mr *side_register(struct side *side, void *buffer, size_t size, uint64_t access)
{
    struct fid_mr *mr;
    struct iovec bytes = {buffer, size};
    struct fi_mr_attr attr = {.mr_iov = &bytes, .iov_count = 1, .access = access};
    CHECK(side_register_as(side, attr, 0, &mr) == 0);
    return mr;
}

static void open_cq(struct side *side)
{
    struct fi_cq_attr attr = {.format = side->info->caps & FI_TAGGED ? FI_CQ_FORMAT_TAGGED
                                                                     : FI_CQ_FORMAT_DATA,
                              .wait_obj = FI_WAIT_FD};
    side->descriptor = -1;
    if (fi_cq_open(side->domain, &attr, &side->cq, NULL) == 0) {
        CHECK(fi_control(&side->cq->fid, FI_GETWAIT, &side->descriptor) == 0);
        return;
    }
    attr.wait_obj = FI_WAIT_NONE;
    CHECK(fi_cq_open(side->domain, &attr, &side->cq, NULL) == 0);
}

void side_open(struct side *side, struct fi_info *hints)
{
    struct fi_av_attr av = {.type = FI_AV_TABLE};
    CHECK(fi_getinfo(client_api, NULL, NULL, 0, hints, &side->info) == 0);
    fi_freeinfo(hints);
    CHECK(fi_fabric(side->info->fabric_attr, &side->fabric, NULL) == 0);
    CHECK(fi_domain(side->fabric, side->info, &side->domain, NULL) == 0);
    CHECK(fi_av_open(side->domain, &av, &side->av, NULL) == 0);
    open_cq(side);
    CHECK(fi_endpoint(side->domain, side->info, &side->ep, NULL) == 0);
    CHECK(fi_ep_bind(side->ep, &side->av->fid, 0) == 0);
    CHECK(fi_ep_bind(side->ep, &side->cq->fid, FI_TRANSMIT | FI_RECV) == 0);
    CHECK(fi_enable(side->ep) == 0);
    side->memory =
        mmap(NULL, MEMORY_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(side->memory != MAP_FAILED);
    side->mr = side_register(side, side->memory, MEMORY_SIZE, ALL_ACCESS);
    side->desc = fi_mr_desc(side->mr);
}

static fi_addr_t insert(struct side *side, struct side *other)
{
    char name[FI_NAME_MAX];
    size_t size = sizeof name;
    fi_addr_t peer;
    CHECK(fi_getname(&other->ep->fid, name, &size) == 0);
    CHECK(fi_av_insert(side->av, name, 1, &peer, 0, NULL) == 1);
    return peer;
}

void side_meet(struct side *side, struct side *other)
{
    side->peer = insert(side, other);
    side->other = other;
}

fi_addr_t side_self(struct side *side)
{
    return insert(side, side);
}

void side_close(struct side *side)
{
    bool bound = side->info->domain_attr->mr_mode & FI_MR_ENDPOINT;
    CHECK(fi_close(bound ? &side->mr->fid : &side->ep->fid) == 0);
    CHECK(fi_close(bound ? &side->ep->fid : &side->mr->fid) == 0);
    CHECK(fi_close(&side->cq->fid) == 0 && fi_close(&side->av->fid) == 0);
    CHECK(fi_close(&side->domain->fid) == 0 && fi_close(&side->fabric->fid) == 0);
    munmap(side->memory, MEMORY_SIZE);
    fi_freeinfo(side->info);
    memset(side, 0, sizeof *side);
}

void pair_open(uint64_t caps)
{
    side_open(&a, hints_for(caps));
    side_open(&b, hints_for(caps));
    side_meet(&a, &b);
    side_meet(&b, &a);
}

void pair_close(void)
{
    side_close(&a);
    side_close(&b);
}

uint64_t side_address(const struct side *side, size_t offset)
{
    bool addresses = side->info->domain_attr->mr_mode & FI_MR_VIRT_ADDR;
    return offset + (addresses ? (uintptr_t)side->memory : 0);
}

static void progress(struct side *side)
{
    if (side && side->cq)
        fi_cq_read(side->cq, NULL, 0);
}

static bool may_sleep(struct side *side)
{
    struct fid *cq = &side->cq->fid;
    return side->descriptor >= 0 && fi_trywait(side->fabric, &cq, 1) == 0;
}

/* Without a timeout, so that a wake-up that is lost fails the scene. */
static void doze(struct side *side)
{
    struct side *other = side->other && side->other->cq ? side->other : side;
    if (!may_sleep(side) || !may_sleep(other))
        return;
    struct pollfd both[] = {{side->descriptor, POLLIN, 0}, {other->descriptor, POLLIN, 0}};
    CHECK(poll(both, 2, -1) > 0);
    side->naps++;
}

struct fi_cq_err_entry side_next(struct side *side)
{
    for (;; doze(side)) {
        struct fi_cq_err_entry entry = {0}; /* it begins as every other format does */
        ssize_t count = fi_cq_read(side->cq, &entry, 1);
        if (count == -FI_EAVAIL)
            CHECK(fi_cq_readerr(side->cq, &entry, 0) == 1 && entry.err);
        if (count != -FI_EAGAIN)
            return entry;
        progress(side->other);
    }
}

int open_descriptors(void)
{
    int count = 0;
    for (int descriptor = 0; descriptor < 256; descriptor++)
        count += fcntl(descriptor, F_GETFD) >= 0;
    return count;
}

double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

void pair_idle(int milliseconds)
{
    for (int i = 0; i < milliseconds; i++) {
        progress(&a);
        progress(&b);
        usleep(1000);
    }
}

static _Noreturn void perform(const struct scene *scene, int output)
{
    /* cmocka's handlers would go on to the next test in this process. */
    const int signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE};
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++)
        signal(signals[i], SIG_DFL);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    dup2(output, STDERR_FILENO);
    setenv("STRICT_FABRIC", scene->fabric, 1);
    setenv("STRICT_FAULTS", scene->faults ? scene->faults : "", 1);
    setenv("STRICT_NICS", "lo", 1);
    unsetenv("FI_CXI_ENABLE_WRITEDATA");
    unsetenv("STRICT_HMEM");
    alarm(30);
    if (prologue)
        prologue();
    scene->play();
    exit(0);
}

static void run_scene(void **state)
{
    const struct scene *scene = *state;
    char said[8192] = "";
    int status;
    FILE *output = tmpfile();
    assert_non_null(output);
    fflush(NULL);
    pid_t child = fork();
    if (child == 0)
        perform(scene, fileno(output));
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(pread(fileno(output), said, sizeof said - 1, 0) >= 0);
    fclose(output);

    bool aborted = WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT &&
                   strstr(said, "strict fabric: ") == said;
    if (scene->violation ? !aborted || !strstr(said, scene->violation) : status != 0)
        fail_msg("on %s with faults '%s' it ended with status 0x%x and said:\n%s", scene->fabric,
                 scene->faults ? scene->faults : "", status, said);
}

/* The real library is slow to start, so that is done once for all scenes. */
static int start_library(void **state)
{
    (void)state;
    setenv("STRICT_FABRIC", "verbs", 1);
    setenv("STRICT_NICS", "lo", 1);
    unsetenv("STRICT_FAULTS");
    side_open(&a, hints_for(FI_MSG));
    side_close(&a);
    return 0;
}

int run_scenes(const struct scene *scenes, size_t count, void (*prepare)(void))
{
    static struct CMUnitTest tests[100];
    CHECK(count <= sizeof tests / sizeof *tests);
    prologue = prepare;
    for (size_t i = 0; i < count; i++)
        tests[i] = (struct CMUnitTest){
            .name = scenes[i].name, .test_func = run_scene, .initial_state = (void *)&scenes[i]};
    return _cmocka_run_group_tests("scenes", tests, count, start_library, NULL) != 0;
}
