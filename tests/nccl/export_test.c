/* The library's exports, and those of them that need no communicator. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "nccl/ranks.h"

/* Those of NCCL 2.32.3, without their prefix. */
static const char exports[] =
    "AllGather AllGatherConfig AllReduce AllReduceConfig AlltoAll AlltoAllConfig Bcast Broadcast "
    "BroadcastConfig CommAbort CommCount CommCuDevice CommDeregister CommDestroy CommFinalize "
    "CommGetAsyncError CommGetUniqueId CommGrow CommInitAll CommInitRank CommInitRankConfig "
    "CommInitRankScalable CommMemStats CommQueryProperties CommRegister CommResume CommRevoke "
    "CommShrink CommSplit CommSuspend CommUserRank CommWindowDeregister CommWindowRegister "
    "DevCommCreate DevCommDestroy Gather GatherConfig GetCftDeviceLeInfo GetErrorString "
    "GetLastError GetLsaDevicePointer GetLsaMultimemDevicePointer GetMultimemDeviceLeInfo "
    "GetMultimemDevicePointer GetPeerDeviceLeInfo GetPeerDevicePointer GetUniqueId GetVersion "
    "GinBarrierCreateRequirement GinInboxA2ACreateRequirement GinOutboxCreateRequirement GroupEnd "
    "GroupSimulateEnd GroupStart LLA2ACalcSlots LLA2ACreateRequirement "
    "LsaBarrierCreateRequirement MemAlloc MemFree ParamBind ParamDumpAll ParamGet "
    "ParamGetAllParameterKeys ParamGetI16 ParamGetI32 ParamGetI64 ParamGetI8 ParamGetParameter "
    "ParamGetStr ParamGetU16 ParamGetU32 ParamGetU64 ParamGetU8 PutSignal Recv "
    "RedOpCreatePreMulSum RedOpDestroy Reduce ReduceConfig ReduceScatter ReduceScatterConfig "
    "ResetDebugInit ResetDebugInitInternal Scatter ScatterConfig Send SetEncryption Signal "
    "TeamCft TeamCftMultimem TeamLsa TeamRail TeamRankToLsa TeamRankToWorld TeamWorld WaitSignal "
    "WinGetUserPtr ";

static void *find(const char *prefix, const char *name)
{
    char symbol[96];
    Dl_info place;
    snprintf(symbol, sizeof symbol, "%s%s", prefix, name);
    void *address = dlsym(RTLD_DEFAULT, symbol);
    if (!address || !dladdr(address, &place) || !strstr(place.dli_fname, "libnccl.so.2"))
        FAIL("libnccl.so.2 does not export %s", symbol);
    return address;
}

static void run_twins(UNUSED struct rank *self)
{
    const char *rest = exports;
    char name[64];
    int count = 0, version = 0;
    for (int used; sscanf(rest, "%63s%n", name, &used) == 1; rest += used, count++)
        CHECK(find("nccl", name) == find("pnccl", name));
    CHECK_EQUAL(count, 97);
    CHECK_SUCCESS(((__typeof__(ncclGetVersion) *)find("pnccl", "GetVersion"))(&version));
    CHECK_EQUAL(version, NCCL_VERSION);
    CHECK_RESULT(ncclGetVersion(NULL), ncclInvalidArgument);
}

TEST(every_export_is_there_with_its_twin)
{
    HOST_JOB(1, run_twins, .bare = true);
}

static void run_error_strings(UNUSED struct rank *self)
{
    CHECK(ncclGetLastError(NULL) && !*ncclGetLastError(NULL));
    for (ncclResult_t result = 0; result <= ncclNumResults; result++) {
        CHECK(*ncclGetErrorString(result));
        for (ncclResult_t other = 0; other < result; other++)
            CHECK(strcmp(ncclGetErrorString(result), ncclGetErrorString(other)) != 0);
    }
    CHECK(*ncclGetErrorString((ncclResult_t)-1));
}

TEST(every_result_has_words_of_its_own)
{
    HOST_JOB(1, run_error_strings, .bare = true);
}

static void run_refused(UNUSED struct rank *self)
{
#define CHECK_LACKING(name, need) CHECK_RESULT(nccl##name(), ncclInvalidUsage, "nccl" #name, need);
    NCCL_REFUSED(CHECK_LACKING)
}

TEST(what_covey_lacks_is_refused_with_the_reason)
{
    HOST_JOB(1, run_refused, .bare = true);
}

static void run_encryption(UNUSED struct rank *self)
{
    ncclEncryptionConfig_t config = {NCCL_HEADER(ncclEncryptionConfig_t)};
    CHECK_SUCCESS(ncclSetEncryption(&config));
    config.mode = 1;
    config.psk = "00112233445566778899aabbccddeeff00112233445566778899aabbccddeeff";
    CHECK_RESULT(ncclSetEncryption(&config), ncclInvalidUsage);
}

TEST(encryption_is_never_a_false_success)
{
    HOST_JOB(1, run_encryption, .bare = true);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_export_is_there_with_its_twin),
        cmocka_unit_test(every_result_has_words_of_its_own),
        cmocka_unit_test(what_covey_lacks_is_refused_with_the_reason),
        cmocka_unit_test(encryption_is_never_a_false_success),
    };
    return JOB_MAIN(tests, argc, argv);
}
