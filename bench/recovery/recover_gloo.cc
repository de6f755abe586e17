/* Gloo's rank in a trial, over TCP on the loopback interface.
 *
 *     recover_gloo TIMEOUT_MS     with RANK and WORLD_SIZE set
 *
 * Gloo cannot tell the survivors who is left, so they are given that for nothing. They close their
 * context, which is how an error reaches the others, and make a new one through a store. */
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <err.h>
#include <thread>

#include <gloo/allreduce.h>
#include <gloo/math.h>
#include <gloo/rendezvous/context.h>
#include <gloo/rendezvous/file_store.h>
#include <gloo/rendezvous/prefix_store.h>
#include <gloo/transport/tcp/device.h>

#include "board.h"

namespace
{

/* FileStore's own wait sleeps 10 ms at a time, which would be most of what is measured. */
struct QuickStore : gloo::rendezvous::FileStore {
    using FileStore::FileStore;
    using FileStore::wait;

    void wait(const std::vector<std::string> &keys, const std::chrono::milliseconds &) override
    {
        while (!check(keys))
            std::this_thread::sleep_for(std::chrono::microseconds(500));
    }
};

std::shared_ptr<gloo::transport::Device> device;
std::shared_ptr<gloo::rendezvous::Context> context;
std::chrono::milliseconds timeout;

template <typename Call> const char *text_of(Call call)
{
    static std::string text;
    try {
        call();
        return nullptr;
    } catch (const std::exception &error) {
        text = error.what();
        return text.c_str();
    }
}

void join(const char *generation, int rank, int size)
{
    QuickStore files(".");
    gloo::rendezvous::PrefixStore store(generation, files);
    context = std::make_shared<gloo::rendezvous::Context>(rank, size);
    context->connectFullMesh(store, device);
}

void sum(void *out, const void *a, const void *b, size_t count)
{
    gloo::sum<float>(out, a, b, count);
}

const char *allreduce(const float *input, float *output)
{
    return text_of([&] {
        gloo::AllreduceOptions options(context);
        options.setInput(const_cast<float *>(input), COUNT);
        options.setOutput(output, COUNT);
        options.setReduceFunction(sum);
        options.setTimeout(timeout);
        gloo::allreduce(options);
    });
}

const char *recover(int victim)
{
    return text_of([&] {
        int rank = context->rank, size = context->size;
        context.reset();
        join("survivors", rank - (rank > victim), size - 1);
    });
}

} // namespace

int main(int argc, char **argv)
{
    const char *rank = getenv("RANK"), *size = getenv("WORLD_SIZE");
    if (argc != 2 || !rank || !size)
        errx(2, "usage: covey run -n %d recover_gloo TIMEOUT_MS", RANKS);
    signal(SIGPIPE, SIG_IGN); /* as under Python; else a write to the victim can kill a survivor */
    const char *error = text_of([&] {
        timeout = std::chrono::milliseconds(std::stoi(argv[1]));
        device = gloo::transport::tcp::CreateDevice("127.0.0.1");
        join("all", std::stoi(rank), std::stoi(size));
    });
    if (error)
        errx(1, "%s", error);
    const subject calls = {allreduce, recover};
    board_play(&calls, context->rank, context->size);
}
