/* NVRTC compiles covey_device.cuh with no other header, and it has covey.h's values there. */
#include <nvrtc.h>
#include <stdio.h>
#include <stdlib.h>

#include "covey_device.cuh"

/* clang-format off */
#define CONSTANTS(X)                                                                               \
    X(COVEY_OK) X(COVEY_PENDING) X(COVEY_ERR_ARGUMENT) X(COVEY_ERR_MISMATCH) X(COVEY_ERR_TIMEOUT)  \
    X(COVEY_ERR_PEER_LOST) X(COVEY_ERR_REVOKED) X(COVEY_ERR_STALE) X(COVEY_ERR_NO_QUORUM)          \
    X(COVEY_ERR_UNSUPPORTED) X(COVEY_ERR_NO_MEMORY) X(COVEY_ERR_SYSTEM) X(COVEY_EQ) X(COVEY_NE)    \
    X(COVEY_LT) X(COVEY_LE) X(COVEY_GT) X(COVEY_GE) X(COVEY_NEVER) X(COVEY_SIGNALS)                \
    X(COVEY_ALL_RANKS) X(sizeof(struct covey_device_window)) X(sizeof(struct covey_device_desk))
/* clang-format on */

static const char kernel[] = "#include <covey_device.cuh>\n"
                             "__global__ void use(const covey_device_window *w, covey_u64 *p) {\n"
                             "  covey_device_put_signal<COVEY_WARP>(w, p, *p, 1, 0, 0);\n"
                             "  covey_device_atomic_add(w, 1, 1, 0, p);\n"
                             "  *p = covey_device_barrier<COVEY_BLOCK>(w, COVEY_NEVER);\n"
                             "}\n";

int main(void)
{
    static char source[4096], log[1 << 16];
    char *end = source + sprintf(source, "%s", kernel);
#define COMPARE(name) end += sprintf(end, "static_assert(" #name " == %d);\n", (int)(name));
    CONSTANTS(COMPARE)
    const char *options[] = {("-I" INCLUDE_FOLDER), "-arch=compute_80", "-std=c++17"};
    nvrtcProgram program;
    size_t bytes = 0;
    if (nvrtcCreateProgram(&program, source, "use.cu", 0, NULL, NULL) != NVRTC_SUCCESS)
        return EXIT_FAILURE;
    nvrtcResult result = nvrtcCompileProgram(program, 3, options);
    nvrtcGetProgramLogSize(program, &bytes);
    if (bytes <= sizeof log)
        nvrtcGetProgramLog(program, log);
    printf("%s%s\n", log, nvrtcGetErrorString(result));
    nvrtcDestroyProgram(&program);
    return result == NVRTC_SUCCESS && bytes <= 1 ? EXIT_SUCCESS : EXIT_FAILURE;
}
