/* STRICT_HMEM, and which memory may be registered in which way. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "strict/strict.h"

/* What the headers of 1.17 lack: FI_MR_DMABUF, struct fi_mr_dmabuf, and the field hmem_data, which
 * follows `device` in struct fi_mr_attr. */
#define FLAG_DMABUF ((uint64_t)1 << 40)
#define HMEM_DATA_OFFSET (offsetof(struct fi_mr_attr, device) + sizeof(uint64_t))

struct dmabuf {
    int fd;
    uint64_t offset;
    size_t len;
    void *base_addr;
};

enum hmem hmem_chosen(void)
{
    const char *word = getenv("STRICT_HMEM");
    if (!word || !*word)
        return HMEM_NONE;
    if (strcmp(word, "peermem") == 0)
        return HMEM_PEERMEM;
    REQUIRE(strcmp(word, "dmabuf") == 0, "STRICT_HMEM is '%s'; it takes peermem or dmabuf", word);
    return HMEM_DMABUF;
}

bool hmem_is_on_gpu(const struct domain *domain, const void *address)
{
    return domain->fabric->hmem != HMEM_NONE && gpu_memory_at(address).device != NO_GPU;
}

static void require_whole(const struct domain *domain, const struct fi_mr_attr *attr)
{
    void *hmem_data = NULL;
    if (domain->has_hmem && domain->fabric->fid.api_version >= FI_VERSION(1, 19))
        memcpy(&hmem_data, (const char *)attr + HMEM_DATA_OFFSET, sizeof hmem_data);
    REQUIRE(!hmem_data, "fi_mr_regattr is given an hmem_data; from API 1.19 on it reads that "
                        "pointer after `device`, whatever the client's headers have");
    REQUIRE(attr->iov_count == 1, "fi_mr_regattr has %zu buffers, and mr_iov_limit is 1",
            attr->iov_count);
}

static struct iovec bytes_of_dmabuf(const struct dmabuf *dmabuf)
{
    REQUIRE(fcntl(dmabuf->fd, F_GETFD) >= 0, "fi_mr_regattr is given dma-buf %d, which is not open",
            dmabuf->fd);
    return (struct iovec){(void *)((uintptr_t)dmabuf->base_addr + dmabuf->offset), dmabuf->len};
}

int hmem_read_request(const struct domain *domain, const struct fi_mr_attr *attr, uint64_t flags,
                      struct iovec *bytes)
{
    const struct fabric *fabric = domain->fabric;
    bool cuda = attr->iface == FI_HMEM_CUDA;
    require_whole(domain, attr);
    if (attr->iface != FI_HMEM_SYSTEM && !(cuda && domain->has_hmem))
        return -FI_ENOSYS;
    REQUIRE(!(flags & ~FLAG_DMABUF), "fi_mr_regattr takes no flag but FI_MR_DMABUF");
    if (flags && (fabric->hmem != HMEM_DMABUF || fabric->fid.api_version < DMABUF_VERSION))
        return -FI_EBADFLAGS;
    if (!flags && cuda && fabric->hmem == HMEM_DMABUF)
        return -FI_EFAULT;
    *bytes = flags ? bytes_of_dmabuf((const void *)attr->mr_iov) : *attr->mr_iov;
    return 0;
}

struct gpu_memory hmem_require_host(const struct domain *domain, struct iovec bytes)
{
    REQUIRE(!hmem_is_on_gpu(domain, bytes.iov_base),
            "CUDA memory at %p is registered as FI_HMEM_SYSTEM", bytes.iov_base);
    require_mapped(bytes.iov_base, bytes.iov_len, "fi_mr_reg", "(FI_MR_ALLOCATED)");
    return (struct gpu_memory){.device = NO_GPU};
}

struct gpu_memory hmem_require_cuda(int device, struct iovec bytes)
{
    struct gpu_memory first = gpu_memory_at(bytes.iov_base);
    struct gpu_memory last = gpu_memory_at((char *)bytes.iov_base + bytes.iov_len - 1);
    REQUIRE(first.device != NO_GPU && last.device != NO_GPU,
            "%zu bytes at %p are registered as FI_HMEM_CUDA, and are not all on a GPU",
            bytes.iov_len, bytes.iov_base);
    REQUIRE(first.device == device && last.device == device,
            "memory of GPU %d is registered with a device.cuda of %d",
            first.device == device ? last.device : first.device, device);
    return first;
}
