/* The Param calls, over the variables that are honoured. Those that are on or off have the type
 * int32_t, and the others are strings. */
#include <string.h>

#include "nccl/error.h"
#include "nccl/settings.h"

ncclResult_t ncclParamBind(ncclParamHandle_t *out, const char *key)
{
    NEED(out);
    NEED(key);
    for (const struct nccl_setting *setting = settings(); setting < settings() + SETTING_END;
         setting++)
        if (strcmp(setting->key, key) == 0) {
            *out = setting;
            return ncclSuccess;
        }
    return FAIL(ncclInvalidArgument, "\"%s\" is no parameter of Covey's libnccl", key);
}

static const char *text_of(ncclParamHandle_t handle)
{
    return handle->text ? handle->text : "";
}

/* An unset flag reads as its default. */
static int32_t flag_of(ncclParamHandle_t handle)
{
    return handle->flag == NCCL_UNSET ? handle == &settings()[SETTING_COMM_BLOCKING] : handle->flag;
}

static ncclResult_t refuse_type(ncclParamHandle_t handle, const void *out)
{
    NEED(handle);
    NEED(out);
    return FAIL(ncclInvalidArgument, "%s is read with %s", handle->key,
                handle->is_flag ? "ncclParamGetI32" : "ncclParamGetStr");
}

#define UNUSED_TYPE(suffix, pointer)                                         \
    ncclResult_t ncclParamGet##suffix(ncclParamHandle_t handle, pointer out) \
    {                                                                        \
        return refuse_type(handle, out);                                     \
    }

UNUSED_TYPE(I8, int8_t *)
UNUSED_TYPE(I16, int16_t *)
UNUSED_TYPE(I64, int64_t *)
UNUSED_TYPE(U8, uint8_t *)
UNUSED_TYPE(U16, uint16_t *)
UNUSED_TYPE(U32, uint32_t *)
UNUSED_TYPE(U64, uint64_t *)

ncclResult_t ncclParamGetI32(ncclParamHandle_t handle, int32_t *out)
{
    if (!handle || !out || !handle->is_flag)
        return refuse_type(handle, out);
    *out = flag_of(handle);
    return ncclSuccess;
}

ncclResult_t ncclParamGetStr(ncclParamHandle_t handle, const char **out)
{
    if (!handle || !out || handle->is_flag)
        return refuse_type(handle, (const void *)out);
    *out = text_of(handle);
    return ncclSuccess;
}

ncclResult_t ncclParamGet(ncclParamHandle_t handle, void *out, int room, int *length)
{
    NEED(handle);
    NEED(out);
    NEED(length);
    int32_t flag = flag_of(handle);
    size_t bytes = handle->is_flag ? sizeof flag : strlen(text_of(handle)) + 1;
    if (room < 0 || bytes > (size_t)room)
        return FAIL(ncclInvalidArgument, "%s takes %zu bytes, and there is room for %d",
                    handle->key, bytes, room);
    memcpy(out, handle->is_flag ? (const void *)&flag : text_of(handle), bytes);
    *length = (int)bytes;
    return ncclSuccess;
}

static const char *shown(ncclParamHandle_t handle)
{
    return !handle->is_flag ? text_of(handle) : flag_of(handle) ? "1" : "0";
}

ncclResult_t ncclParamGetParameter(const char *key, const char **out, int *length)
{
    ncclParamHandle_t handle = NULL;
    NEED(out);
    NEED(length);
    TRY(ncclParamBind(&handle, key));
    *out = shown(handle);
    *length = (int)strlen(*out);
    return ncclSuccess;
}

ncclResult_t ncclParamGetAllParameterKeys(const char ***out, int *count)
{
#define SETTING_KEY(name, is_flag) "NCCL_" #name,
    static const char *keys[] = {SETTINGS(SETTING_KEY)};
    NEED(out);
    NEED(count);
    *out = keys;
    *count = SETTING_END;
    return ncclSuccess;
}

void ncclParamDumpAll(void)
{
    for (int name = 0; name < SETTING_END; name++)
        say(SAY_ALWAYS, "%s=%s", settings()[name].key, shown(&settings()[name]));
}

/* NCCL has deprecated these, which would read the log's variables again. */
void ncclResetDebugInit(void)
{
}

void ncclResetDebugInitInternal(void)
{
}
