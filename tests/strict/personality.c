#include "strict/personality.h"

#include <rdma/fabric.h>
#include <rdma/fi_errno.h>
#include <stdlib.h>
#include <string.h>

#include "strict/rule.h"

#define BASIC_CAPS                                                                                 \
    (FI_MSG | FI_SEND | FI_RECV | FI_RMA | FI_WRITE | FI_REMOTE_WRITE | FI_READ | FI_REMOTE_READ | \
     FI_LOCAL_COMM | FI_REMOTE_COMM)
#define TAGGED_CAPS (BASIC_CAPS | FI_TAGGED | FI_DIRECTED_RECV)
#define VERBS_KEYS (FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY)
#define GIB (KIB * MIB)

#define CXI                                                                             \
    .provider = "cxi", .fabric = "cxi", .address_format = FI_ADDR_CXI, .name_size = 16, \
    .caps = TAGGED_CAPS, .order = FI_ORDER_SAS | FI_ORDER_WAW,                          \
    .mr_mode = FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT, .key_size = 8,        \
    .cq_data_size = 8, .max_send = UINT32_MAX, .max_write = UINT32_MAX, .tag_bits = 48, \
    .tx_depth = 32, .rx_depth = 256, .error = FI_EHOSTUNREACH, .wait_descriptor = true, \
    .cancels = true, .acknowledged = true, .writedata_switch = "FI_CXI_ENABLE_WRITEDATA"

static const struct personality personalities[] = {
    {
        .word = "efa",
        .provider = "efa",
        .fabric = "efa",
        .address_format = FI_ADDR_EFA,
        .name_size = 32,
        .caps = TAGGED_CAPS,
        .order = FI_ORDER_SAS,
        .mr_mode = VERBS_KEYS,
        .mr_mode_if_offered = FI_MR_LOCAL,
        .key_size = 4,
        .cq_data_size = 4,
        .max_send = SIZE_MAX,
        .max_write = SIZE_MAX,
        .tag_bits = 64,
        .tx_depth = 32,
        .rx_depth = 256,
        .error = FI_ECONNABORTED,
        .cancels = true,
        .acknowledged = true,
    },
    {
        .word = "efa-direct",
        .provider = "efa",
        .fabric = "efa-direct",
        .address_format = FI_ADDR_EFA,
        .name_size = 32,
        .caps = BASIC_CAPS,
        .mode = FI_CONTEXT2,
        .mode_if_offered = FI_RX_CQ_DATA,
        .mr_mode = VERBS_KEYS | FI_MR_LOCAL,
        .key_size = 4,
        .cq_data_size = 4,
        .max_send = 8 * KIB,
        .max_write = GIB,
        .tx_depth = 16,
        .rx_depth = 128,
        .error = FI_EHOSTUNREACH,
        .wait_descriptor = true,
        .target_knows_initiator = true,
    },
    {
        .word = "verbs",
        .provider = "verbs;ofi_rxm",
        .fabric = "IB-0xfe80000000000000",
        .address_format = FI_SOCKADDR_IN,
        .name_size = 16,
        .caps = TAGGED_CAPS,
        .order = FI_ORDER_SAS | FI_ORDER_SAW | FI_ORDER_WAS | FI_ORDER_WAW,
        .mr_mode = VERBS_KEYS,
        .mr_mode_if_offered = FI_MR_LOCAL,
        .key_size = 4,
        .cq_data_size = 4,
        .max_send = GIB,
        .max_write = GIB,
        .tag_bits = 64,
        .tx_depth = 64,
        .rx_depth = 256,
        .error = FI_EIO,
        .wait_descriptor = true,
        .cancels = true,
    },
    {.word = "cxi", CXI},
    {.word = "cxi-quiet", CXI, .hides_switch = true},
};

const struct personality *personality_chosen(void)
{
    const char *word = getenv("STRICT_FABRIC");
    for (size_t i = 0; word && i < LENGTH(personalities); i++)
        if (strcmp(word, personalities[i].word) == 0)
            return &personalities[i];
    violation("STRICT_FABRIC is '%s'; set it to efa, efa-direct, verbs, cxi or cxi-quiet",
              word ? word : "");
}

bool personality_has_writedata(const struct personality *is)
{
    const char *value = is->writedata_switch ? getenv(is->writedata_switch) : "1";
    return value && strcmp(value, "1") == 0;
}
