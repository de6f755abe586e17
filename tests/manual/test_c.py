"""Builds and runs the manual's C, C++ and CUDA. A fragment takes the place of HERE in a frame that
declares what it uses, and checks what it did."""

import re
import shutil

import pytest
from pages import ROOT, block_with, each_block, entry_for

PROGRAM = """
#include <assert.h>
#include <covey.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
static void check(covey_status status) { assert(status == COVEY_OK); }
#define backward(model, to) ((to)[0] = 1)
%s
int main(void)
{
    covey_comm *comm;
    check(covey_comm_from_env(NULL, &comm));
    int rank = covey_rank(comm), size = covey_size(comm), step = 0;
    int next = (rank + 1) %% size, previous = (rank + size - 1) %% size;
    size_t count = 1, bytes = sizeof(float);
    float gradients[] = {2.0f * rank}, mean[1] = {0}, own[] = {(float)rank};
    %s
    check(covey_comm_status(comm));
    return covey_comm_destroy(comm);
}
"""

STORE = """
#include <filesystem>
#include <fstream>
#include <vector>
namespace c10d {
struct Store {
    static auto file(std::string key) { return std::to_string(std::hash<std::string>()(key)); }
    void set(std::string key, std::vector<uint8_t> value)
    {
        std::ofstream(file(key) + ".new").write((char *)value.data(), value.size());
        std::filesystem::rename(file(key) + ".new", file(key));
    }
    bool check(std::vector<std::string> keys) { return std::filesystem::exists(file(keys[0])); }
    std::vector<uint8_t> get(std::string key)
    {
        std::ifstream in(file(key));
        return {std::istreambuf_iterator<char>(in), {}};
    }
};
}
"""

# What goes before main, and what goes into it. Each runs on 4 ranks.
FRAMES = {
    ("c.md", "covey_wait"): ("", "float next_gradients[1]; HERE assert(mean[0] == 3);"),
    ("c.md", "covey_send"): ("", "float *mine = own, theirs[1]; HERE assert(*theirs == previous);"),
    ("c.md", "split"): ("", "HERE assert(covey_size(pair) == 2 && covey_rank(pair) == rank % 2);"),
    ("narrow.md", ".wire"): ("", "HERE assert(gradients[0] == 3);"),
    ("failure.md", "covey_comm_agree"): (
        "#define update(model, mean) if (step == 1 && rank == 3) return covey_comm_abort(comm)",
        "int steps = 4; HERE assert(covey_size(comm) == 3 && step == 4 && mean[0] == 1);",
    ),
    ("windows.md", "covey_put_signal"): (
        "#define covey_window_free(window) assert(*mine == previous && !covey_window_free(window))",
        "enum { READY = 5 }; float *tokens = own; HERE",
    ),
    ("windows.md", ".window"): (
        "",
        """covey_window *window;
        float *mine;
        check(covey_window_alloc(comm, bytes, &window));
        check(covey_window_pointer(window, rank, (void **)&mine));
        *mine = rank; HERE assert(*mine == 6);""",
    ),
    ("nccl.md", "ncclPutSignal"): (
        '#include "nccl/abi.h"\n#define NCCL_WIN_COLL_SYMMETRIC 1',
        """ncclUniqueId id;
        assert(rank || !ncclGetUniqueId(&id));
        check(covey_broadcast(comm, &id, &id, sizeof id, COVEY_UINT8, 0, NULL));
        {
            ncclComm_t comm;
            ncclWindow_t window;
            void *inbox, *data = own, *stream = NULL;
            assert(!ncclCommInitRank(&comm, size, id, rank));
            HERE assert(*(float *)inbox == previous && !ncclCommDestroy(comm));
        }""",
    ),
    ("starting.md", "c10d::Store"): (
        STORE,
        """c10d::Store files, *c10d_store = &files;
        { covey_comm *comm = NULL; HERE assert(covey_size(comm) == size); }""",
    ),
}

ON_A_GPU = """
#include <assert.h>
#include <covey.h>
#include <stdio.h>
%s
int main()
{
    int blocks = 1, threads = 32;
    size_t count = 1, bytes = sizeof(float);
    float *gradients, *weights, *vector;
    cudaStream_t stream;
    assert(!cudaStreamCreate(&stream) && !cudaMallocManaged(&gradients, bytes));
    assert(!cudaMallocManaged(&weights, bytes) && !cudaMalloc(&vector, bytes));
    %s
    assert(!cudaStreamSynchronize(stream) && covey_comm_status(comm) == COVEY_OK);
    return covey_comm_destroy(comm);
}
"""

JOINED = "covey_comm *comm; assert(!covey_comm_from_env(NULL, &comm));"

# A block's kernel, if it has one, goes before main too.
GPU_FRAMES = {
    ("cuda.md", "covey_allreduce"): (
        """__global__ void backward(float *gradients) { *gradients = 2; }
        __global__ void step(float *weights, float *gradients) { *weights = *gradients; }""",
        "HERE assert(*weights == 2);",
    ),
    ("cuda.md", "volatile"): (
        "",
        JOINED
        + """const volatile uint32_t *word;
        assert(!covey_comm_status_word(comm, &word));
        step<<<1, 1, 0, stream>>>(weights, gradients, word);""",
    ),
    ("cuda.md", "covey_comm_agree"): ("", JOINED + "uint64_t counts = 0; HERE assert(counts);"),
    ("device.md", "pass_on"): (
        "",
        JOINED + "covey_window *window; const covey_device_window *handle; HERE",
    ),
}

LINKED = "-I ~/.local/include -L ~/.local/lib -lcovey -Xlinker -rpath -Xlinker ~/.local/lib"


def check_hello(desk, program):
    lines = desk.run(f"covey run -n 2 --no-prefix -- {program}").splitlines()
    assert sorted(lines) == ["rank 0 counts 2 ranks", "rank 1 counts 2 ranks"]


@each_block("c", "c++")
def test_code_does_what_it_says(block, desk):
    if block.page == "algorithms.md":
        desk.write("level.c", f'#include "algo/level.h"\n{block.text}')
        vendor = """'-DGPU_VENDOR_HEADER="device/cuda/vendor.h"'"""
        inner = f"-D_GNU_SOURCE {vendor} -I {ROOT}/src -I {ROOT}/include"
        desk.run(f"cc -Werror -fsyntax-only {inner} level.c")
    elif "int main" in block.text:
        desk.write("hello.c", block.text)
        desk.run(f"cc -Wall -Wextra -Werror hello.c {LINKED}")
        check_hello(desk, "./a.out")
    else:
        outside, inside = entry_for(block, FRAMES)
        desk.write("code", PROGRAM % (outside, inside.replace("HERE", f"\n{block.text}")))
        compiler = "c++ -std=c++17 -x c++" if block.language == "c++" else "cc -x c"
        nccl = f"-I {ROOT}/adapters -x none {desk.prefix}/lib/covey/libnccl.so.2"
        desk.run(f"{compiler} -Werror code {nccl} {LINKED} && covey run -n 4 --nccl ./a.out")


@each_block("cmake")
def test_cmake_finds_the_package(block, desk):
    desk.write("CMakeLists.txt", block.text)
    desk.write("hello.c", block_with("c.md", "hello.c */").text)
    desk.run("cmake -S . -B built && cmake --build built")
    check_hello(desk, "built/hello")


@each_block("cuda")
def test_cuda_builds_and_runs(block, desk):
    outside, inside = entry_for(block, GPU_FRAMES)
    nvcc = shutil.which("nvcc") or shutil.which("/usr/local/cuda/bin/nvcc")
    if not nvcc:
        pytest.skip("there is no nvcc")
    kernel, _, host = re.sub(r"\n *\.\.\.\n", "\n", block.text).rpartition("\n}\n")
    outside += f"\n{kernel}\n}}\n" if kernel else ""
    desk.write("code.cu", ON_A_GPU % (outside, inside.replace("HERE", f"\n{host}")))
    desk.run(f"{nvcc} -std=c++17 -arch=sm_80 code.cu {LINKED}")
    desk.needs_gpu()
    desk.run("COVEY_DEVICE=cuda:0 covey run -n 2 ./a.out")
