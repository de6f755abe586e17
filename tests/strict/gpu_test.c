/* CUDA memory: who is offered it, how it is registered, and when what arrives there can be seen. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "device/cuda/driver.h"
#include "strict/client.h"

#define CAPS (READ_CAPS | WRITE_CAPS | FI_HMEM)
#define FLAG_DMABUF ((uint64_t)1 << 40)
#define GPU_BYTES (2 * MEMORY_SIZE)

static struct driver cuda;
static void *stream;
static char *gpu;
static struct fid_mr *gpu_mr; /* all of it, at side a */

/* The driver's threads never end, for which ThreadSanitizer would wait a second in each scene. */
__attribute__((visibility("default"))) const char *__tsan_default_options(void);
const char *__tsan_default_options(void)
{
    return "atexit_sleep_ms=0";
}

static void open_as(const char *hmem)
{
    void *context;
    CHECK(cuda.Init(0) == 0 && cuda.DevicePrimaryCtxRetain(&context, 0) == 0);
    CHECK(cuda.CtxPushCurrent(context) == 0 && cuda.MemAlloc((void **)&gpu, GPU_BYTES) == 0);
    CHECK(cuda.StreamCreate(&stream, CUDA_STREAM_NON_BLOCKING) == 0);
    CHECK(cuda.MemsetD8Async(gpu, 0, GPU_BYTES, stream) == 0);
    CHECK(cuda.StreamSynchronize(stream) == 0);
    setenv("STRICT_HMEM", hmem, 1);
    client_api = fi_version();
    pair_open(*hmem ? CAPS : READ_CAPS);
}

static char seen(size_t offset)
{
    char byte;
    CHECK(cuda.MemcpyAsync(&byte, gpu + offset, 1, stream) == 0);
    CHECK(cuda.StreamSynchronize(stream) == 0);
    return byte;
}

static struct fi_mr_attr on_gpu(const void *bytes)
{
    return (struct fi_mr_attr){
        .mr_iov = bytes, .iov_count = 1, .access = ALL_ACCESS, .iface = FI_HMEM_CUDA};
}

static int register_plainly(struct side *side, size_t offset, size_t size, struct fid_mr **mr)
{
    return side_register_as(side, on_gpu(&(struct iovec){gpu + offset, size}), 0, mr);
}

static int register_dmabuf(int fd, size_t offset, size_t size, struct fid_mr **mr)
{
    struct {
        int fd;
        uint64_t offset;
        size_t len;
        void *base_addr;
    } dmabuf = {fd, offset, size, gpu};
    return side_register_as(&a, on_gpu(&dmabuf), FLAG_DMABUF, mr);
}

static void open_with_region(void)
{
    open_as("peermem");
    CHECK(register_plainly(&a, 0, GPU_BYTES, &gpu_mr) == 0);
}

static void close_all(void)
{
    CHECK(fi_close(&gpu_mr->fid) == 0);
    pair_close();
}

static uint64_t gpu_address(size_t offset)
{
    return offset + (a.info->domain_attr->mr_mode & FI_MR_VIRT_ADDR ? (uintptr_t)gpu : 0);
}

/* Side a reads so many bytes of this mark into the GPU. */
static void pull(struct fid_mr *mr, size_t offset, size_t size, char mark)
{
    memset(b.memory, mark, size);
    CHECK(fi_read(a.ep, gpu + offset, size, fi_mr_desc(mr), a.peer, side_address(&b, 0),
                  fi_mr_key(b.mr), a.contexts) == 0);
    CHECK(!side_next(&a).err);
}

static char fetch(struct side *side, fi_addr_t from, uint64_t address, struct fid_mr *mr)
{
    CHECK(fi_read(side->ep, side->memory, 1, side->desc, from, address, fi_mr_key(mr),
                  side->contexts) == 0);
    CHECK(!side_next(side).err);
    return side->memory[0];
}

static char flush(struct side *side, struct fid_mr *mr)
{
    return fetch(side, side_self(side), gpu_address(0), mr);
}

static void only_its_own_domain_flushes(void)
{
    struct fid_mr *other;
    open_with_region();
    CHECK(register_plainly(&b, 0, 1, &other) == 0);
    pull(gpu_mr, 0, MEMORY_SIZE, '1');
    pull(gpu_mr, 1, 1, '2');
    fetch(&a, side_self(&a), side_address(&a, 1), a.mr);
    CHECK(flush(&b, other) == 0 && seen(0) == 0 && seen(MEMORY_SIZE - 1) == 0);
    CHECK(flush(&a, gpu_mr) == '1' && seen(1) == '2' && seen(MEMORY_SIZE - 1) == '1');
    CHECK(seen(MEMORY_SIZE) == 0 && fi_close(&other->fid) == 0);
    close_all();
}

static void a_peers_read_flushes_its_write(void)
{
    open_with_region();
    b.memory[0] = 'W';
    CHECK(fi_writedata(b.ep, b.memory, 1, b.desc, 7, b.peer, gpu_address(9), fi_mr_key(gpu_mr),
                       b.contexts) == 0);
    CHECK(side_next(&a).data == 7 && !side_next(&b).err && seen(9) == 0);
    CHECK(fetch(&b, b.peer, gpu_address(0), gpu_mr) == 0 && seen(9) == 'W');
    close_all();
}

static void a_send_flushes_a_receive(void)
{
    open_with_region();
    b.memory[0] = 'M';
    CHECK(fi_recv(a.ep, gpu, 1, fi_mr_desc(gpu_mr), a.peer, a.contexts) == 0);
    CHECK(fi_send(b.ep, b.memory, 1, b.desc, b.peer, b.contexts) == 0);
    CHECK(!side_next(&a).err && !side_next(&b).err && seen(0) == 0);
    CHECK(fi_recv(b.ep, b.memory + 1, 1, b.desc, b.peer, b.contexts) == 0);
    CHECK(fi_send(a.ep, gpu, 1, fi_mr_desc(gpu_mr), a.peer, a.contexts) == 0);
    CHECK(!side_next(&b).err && b.memory[1] == 'M' && seen(0) == 'M');
    CHECK(!side_next(&a).err);
    close_all();
}

static void closing_a_region_flushes(void)
{
    struct fid_mr *small;
    open_with_region();
    CHECK(register_plainly(&a, 0, 1, &small) == 0);
    pull(gpu_mr, 0, 1, '1');
    pull(small, 0, 1, '2');
    pull(gpu_mr, 1, 1, '3');
    CHECK(fi_close(&a.ep->fid) == 0 && seen(0) == 0);
    CHECK(fi_close(&small->fid) == 0 && seen(0) == '2' && seen(1) == 0);
    CHECK(fi_close(&gpu_mr->fid) == 0 && seen(0) == '2' && seen(1) == '3');
}

/* Freeing the memory also spares the test the copies. */
static void what_is_held_is_bounded(void)
{
    open_with_region();
    pull(gpu_mr, 0, MEMORY_SIZE, '1');
    for (int i = 1; i < 64; i++)
        pull(gpu_mr, MEMORY_SIZE, MEMORY_SIZE, '2');
    CHECK(seen(0) == 0);
    pull(gpu_mr, MEMORY_SIZE, 1, '2');
    CHECK(seen(0) == '1' && seen(MEMORY_SIZE) == 0 && cuda.MemFree(gpu) == 0);
    close_all();
}

static void nothing_lands_in_a_later_allocation(void)
{
    open_with_region();
    pull(gpu_mr, 0, 1, '1');
    CHECK(cuda.MemFree(gpu) == 0 && cuda.MemAlloc((void **)&gpu, GPU_BYTES) == 0);
    close_all();
    CHECK(seen(0) != '1');
}

/* Of the stand-in's eight queues, these streams hold up the next seven. */
static void streams_that_wait_hold_up_no_copy(void)
{
    static _Atomic uint32_t gate;
    open_with_region();
    CHECK(cuda.MemHostRegister(&gate, sizeof gate, CUDA_PORTABLE_AND_MAPPED) == 0);
    struct cuda_memory_op wait = {CUDA_WAIT_32, &gate, 1, CUDA_WAIT_EQUAL, {0}};
    static void *streams[8];
    for (int i = 0; i < 8; i++) {
        CHECK(cuda.StreamCreate(&streams[i], CUDA_STREAM_NON_BLOCKING) == 0);
        CHECK(i == 7 || cuda.StreamBatchMemOp(streams[i], 1, &wait, 0) == 0);
    }
    pull(gpu_mr, 0, 1, '1');
    CHECK(flush(&a, gpu_mr) == '1');
    gate = 1;
    for (int i = 0; i < 8; i++)
        CHECK(cuda.StreamSynchronize(streams[i]) == 0 && cuda.StreamDestroy(streams[i]) == 0);
    close_all();
}

static void answers_of_dmabuf(void)
{
    int fd = memfd_create("dma-buf", MFD_CLOEXEC);
    open_as("dmabuf");
    CHECK(fi_version() == FI_VERSION(1, 20) && register_plainly(&a, 0, 8, &gpu_mr) == -FI_EFAULT);
    CHECK(register_dmabuf(fd, 4096, 8, &gpu_mr) == 0 && close(fd) == 0);
    pull(gpu_mr, 4096, 8, 'D');
    bool addresses = a.info->domain_attr->mr_mode & FI_MR_VIRT_ADDR;
    CHECK(seen(4096) == 0 && fetch(&b, b.peer, gpu_address(addresses ? 4096 : 0), gpu_mr) == 'D');
    close_all();
    client_api = FI_VERSION(1, 19);
    pair_open(CAPS);
    CHECK(register_dmabuf(STDERR_FILENO, 0, 8, &gpu_mr) == -FI_EBADFLAGS);
    pair_close();
}

static uint64_t caps_offered(uint64_t caps, int mr_mode_lacking)
{
    struct fi_info *info, *hints = hints_for(caps);
    hints->domain_attr->mr_mode &= ~mr_mode_lacking;
    caps = fi_getinfo(client_api, NULL, NULL, 0, hints, &info) ? 0 : info->caps;
    CHECK(!caps || !(caps & FI_HMEM) == !(info->domain_attr->mr_mode & FI_MR_HMEM));
    fi_freeinfo(info);
    fi_freeinfo(hints);
    return caps;
}

static void answers_of_peermem(void)
{
    open_as("peermem");
    CHECK(register_dmabuf(STDERR_FILENO, 0, 8, &gpu_mr) == -FI_EBADFLAGS);
    CHECK(caps_offered(CAPS, 0) & FI_HMEM && !caps_offered(CAPS, FI_MR_HMEM));
    CHECK((caps_offered(READ_CAPS, 0) & (FI_RMA | FI_HMEM)) == FI_RMA);
    pair_close();
}

static void answers_without_the_variable(void)
{
    open_as("");
    CHECK(!caps_offered(CAPS, 0) && register_plainly(&a, 0, 8, &gpu_mr) == -FI_ENOSYS);
    pair_close();
}

static void options(void)
{
    const int cuda_api_permitted = 10, p2p = FI_HMEM_P2P_REQUIRED;
    bool no = false;
    size_t size = sizeof no;
    struct fid_ep *ep;
    open_as("peermem");
    CHECK(fi_endpoint(a.domain, a.info, &ep, NULL) == 0);
    CHECK(fi_setopt(&ep->fid, FI_OPT_ENDPOINT, FI_OPT_FI_HMEM_P2P, &p2p, sizeof p2p) == 0);
    CHECK(fi_setopt(&ep->fid, FI_OPT_ENDPOINT, cuda_api_permitted, &no, sizeof no) == 0);
    CHECK(fi_setopt(&ep->fid, FI_OPT_ENDPOINT, cuda_api_permitted, &p2p, sizeof p2p) == -FI_EINVAL);
    CHECK(fi_setopt(&ep->fid, FI_OPT_ENDPOINT, 11, &no, sizeof no) == -FI_ENOPROTOOPT);
    CHECK(fi_getopt(&ep->fid, FI_OPT_ENDPOINT, 11, &no, &size) == -FI_ENOPROTOOPT);
    fi_setopt(&a.ep->fid, FI_OPT_ENDPOINT, cuda_api_permitted, &no, sizeof no);
}

static void gpu_memory_as_the_hosts(void)
{
    open_as("peermem");
    side_register(&a, gpu, 8, FI_READ);
}

static void host_memory_as_the_gpus(void)
{
    open_as("peermem");
    side_register_as(&a, on_gpu(&(struct iovec){a.memory, 8}), 0, &gpu_mr);
}

static void wrong_device(void)
{
    open_as("peermem");
    struct iovec bytes = {gpu, 8};
    struct fi_mr_attr attr = on_gpu(&bytes);
    attr.device.cuda = 1;
    side_register_as(&a, attr, 0, &gpu_mr);
}

static void no_descriptor(void)
{
    open_with_region();
    fi_read(a.ep, gpu, 8, NULL, a.peer, 0, fi_mr_key(b.mr), NULL);
}

static void dmabuf_not_open(void)
{
    open_as("dmabuf");
    int fd = memfd_create("dma-buf", MFD_CLOEXEC);
    close(fd);
    register_dmabuf(fd, 0, 8, &gpu_mr);
}

static void attributes_of_an_older_api(void)
{
    open_as("dmabuf");
    struct fi_mr_attr attrs[2];
    memset(attrs, 0xff, sizeof attrs);
    fi_mr_regattr(a.domain, attrs, 0, &gpu_mr);
}

static void region_outlives_its_memory(void)
{
    open_with_region();
    CHECK(cuda.MemFree(gpu) == 0 && cuda.MemAlloc(&(void *){0}, GPU_BYTES) == 0);
    flush(&a, gpu_mr);
}

static void misspelt_variable(void)
{
    open_as("yes");
}

int main(void)
{
    static const struct scene scenes[] = {
        SCENE(only_its_own_domain_flushes, "efa", ""),
        SCENE(only_its_own_domain_flushes, "efa-direct", "reorder,delay"),
        SCENE(only_its_own_domain_flushes, "cxi", ""),
        SCENE(a_peers_read_flushes_its_write, "verbs", ""),
        SCENE(a_send_flushes_a_receive, "verbs", ""),
        SCENE(closing_a_region_flushes, "verbs", ""),
        SCENE(what_is_held_is_bounded, "verbs", ""),
        SCENE(nothing_lands_in_a_later_allocation, "verbs", ""),
        SCENE(streams_that_wait_hold_up_no_copy, "verbs", ""),
        SCENE(answers_of_dmabuf, "efa-direct", ""),
        SCENE(answers_of_dmabuf, "cxi", ""),
        SCENE(answers_of_peermem, "verbs", ""),
        SCENE(answers_without_the_variable, "verbs", ""),
        BREAKS(options, "efa", "FI_OPT_CUDA_API_PERMITTED comes after fi_enable"),
        BREAKS(gpu_memory_as_the_hosts, "verbs", "as FI_HMEM_SYSTEM"),
        BREAKS(host_memory_as_the_gpus, "verbs", "not all on a GPU"),
        BREAKS(wrong_device, "verbs", "device.cuda of 1"),
        BREAKS(no_descriptor, "cxi", "CUDA memory and no descriptor"),
        BREAKS(dmabuf_not_open, "verbs", "which is not open"),
        BREAKS(attributes_of_an_older_api, "verbs", "hmem_data"),
        BREAKS(region_outlives_its_memory, "verbs", "is freed while its region is open"),
        BREAKS(misspelt_variable, "verbs", "STRICT_HMEM is 'yes'"),
    };
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    if (!library) {
        printf("skipped: %s\n", dlerror());
        return 77;
    }
#define FIND(name, suffix, parameters) cuda.name = dlsym(library, "cu" #name suffix);
    DRIVER_CALLS(FIND)
    return run_scenes(scenes, LENGTH(scenes), NULL);
}
