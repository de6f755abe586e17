/* A covey_window of a group. It may outlive the group, and is then stale: its calls say so, and its
 * mappings stay until it is freed. */
#pragma once

#include "backend.h"

namespace covey
{

/* Runs `release` once no stream can be using the device's memory. That cannot be waited for in a
 * capture, so it is then left to the next call. */
void retire(at::Device device, std::function<void()> release);

class Window : public std::enable_shared_from_this<Window>
{
  public:
    using Access = std::function<covey_status(covey_window *, const covey_opts *)>;
    /* Where it goes; the same view in this rank's part; whose part, or COVEY_ALL_RANKS. */
    using Piece = std::tuple<Tensor, Tensor, int>;

    /* The one that this thread's collectives pass, if it is their group's. */
    static inline thread_local std::shared_ptr<Window> chosen;
    static covey_window *chosen_for(const Communicator &comm);

    /* A collective. With no `memory` it allocates zeroes. */
    Window(const Backend::Handle &backend, at::Device device, void *memory, size_t bytes);

    const at::Device device;
    const size_t bytes;
    const int rank, size;
    uint64_t serial = 0;    /* the same on all ranks */
    bool is_common = false; /* every rank can address every part */
    bool is_direct = false; /* and can reduce straight out of them */

    bool belongs_to(const Communicator &comm) const;
    bool is_stale() const;
    void verify() const;
    void check_rank(int64_t peer) const;
    /* Keeps the tensor alive until the window is freed. */
    void keep(Tensor tensor);
    /* Null if only the rank's proxy reaches its part. */
    char *pointer(int rank) const;
    /* What kernels pass to the calls of covey_device.cuh. */
    uintptr_t on_device() const;

    /* Makes a one-sided call, on a stream if the window is on a GPU. */
    WorkHandle run(Operation &&operation, Access access);
    void run(const char *title, milliseconds timeout, Access access);
    void barrier(milliseconds timeout);

    static Access signal(int peer, int counter);
    static Access take(int counter);

    /* ---- fused.cc ---- */

    /* A barrier that fails unless all ranks have the same `digest`. */
    void fence(const Tensor &input, uint64_t digest);
    /* After a fence: reads pieces of the ranks' `input`, and ends with another. */
    void fetch(const Tensor &input, const std::vector<Piece> &pieces,
               const std::optional<c10d::ReduceOp> &how);
    void alltoallv(const Tensor &send, const Tensor &send_counts, const Tensor &recv,
                   const Tensor &recv_counts);

  private:
    struct Free {
        at::Device device;
        Tensor kept;
        void operator()(covey_window *window);
    };

    Backend::Handle backend() const;
    void agree_on_reach(Communicator &host, Communicator &own);

    const c10::weak_intrusive_ptr<Backend> backend_;
    std::weak_ptr<Communicator> comm_;
    std::unique_ptr<covey_window, Free> window_;
};

/* A tensor over memory that `owner` keeps alive. */
Tensor view_of(void *memory, at::IntArrayRef sizes, at::TensorOptions options,
               std::shared_ptr<void> owner);

/* ---- symmetric.cc ---- */

/* Makes Covey the backend of symmetric memory on CPUs, and one that CUDA can be set to. */
void offer_symmetric_memory();
/* Bytes of symmetric memory, whichever backend is set. */
Tensor symmetric_bytes(int64_t bytes, at::Device device);
/* The window that holds a tensor, or null if that is not symmetric. The first call for an
 * allocation is a collective. */
std::shared_ptr<Window> window_of(const Backend::Handle &backend, const Tensor &tensor);

} // namespace covey
