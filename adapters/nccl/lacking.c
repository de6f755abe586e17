/* What needs hardware or private layouts that Covey lacks. */
#include "nccl/error.h"

#define REFUSE(name, need)                                                                   \
    ncclResult_t nccl##name(void)                                                            \
    {                                                                                        \
        return FAIL(ncclInvalidUsage, "nccl" #name " needs %s, which Covey's libnccl lacks", \
                    need);                                                                   \
    }

NCCL_REFUSED(REFUSE)

ncclResult_t ncclSetEncryption(const ncclEncryptionConfig_t *config)
{
    ncclEncryptionConfig_t known = {0};
    NEED(config);
    TRY(read_versioned(config, "ncclEncryptionConfig_t", &known, sizeof known));
    return known.mode ? FAIL(ncclInvalidUsage,
                             "Covey authenticates its connections, but cannot encrypt them")
                      : ncclSuccess;
}

/* A slot carries 8 bytes. */
int ncclLLA2ACalcSlots(int elements, int element_bytes)
{
    return elements * ((element_bytes + 7) / 8);
}
