/* The NCCL_* variables that mean something here, read once from the environment and NCCL's files,
 * and the log that they steer. */
#ifndef NCCL_SETTINGS_H
#define NCCL_SETTINGS_H

#include "nccl/abi.h"

/* X(name after NCCL_, whether it is on or off) */
#define SETTINGS(X)         \
    X(COMM_BLOCKING, true)  \
    X(COMM_ID, false)       \
    X(CONF_FILE, false)     \
    X(DEBUG, false)         \
    X(DEBUG_FILE, false)    \
    X(P2P_DISABLE, true)    \
    X(RMA_EAGER_INIT, true) \
    X(SHM_DISABLE, true)    \
    X(SOCKET_IFNAME, false)

#define SETTING_NAME(name, is_flag) SETTING_##name,
enum setting_name { SETTINGS(SETTING_NAME) SETTING_END };

struct nccl_setting {
    const char *key;
    bool is_flag;
    int32_t flag; /* 0, 1 or NCCL_UNSET */
    char *text;   /* NULL if it is unset or blank */
};

/* Indexed by name. */
const struct nccl_setting *settings(void);

/* Before an id or a communicator is made: refuses a bad value, and the first time hands the values
 * to Covey and logs who is answering. */
ncclResult_t settings_apply(void);

enum say_level { SAY_ALWAYS, SAY_VERSION, SAY_WARN, SAY_INFO };

/* Logs a line, if NCCL_DEBUG is at that level or above. */
void say(enum say_level at, const char *format, ...) __attribute__((format(printf, 2, 3)));

#endif
