/* Compiles only if Covey's declarations of PMIx agree with PMIx's own. Running it compares the
 * strings. */
#include <pmix.h>
#include <stdio.h>
#include <string.h>

#include "start/pmix_abi.h"

#define SAME(ours, theirs) static_assert((ours) == (theirs), #ours " is not " #theirs)
#define SAME_FIELD(ours, theirs, field)                   \
    SAME(offsetof(ours, field), offsetof(theirs, field)); \
    SAME(sizeof((ours *)0)->field, sizeof((theirs *)0)->field)

SAME(PX_SUCCESS, PMIX_SUCCESS);
SAME(PX_OPERATION_SUCCEEDED, PMIX_OPERATION_SUCCEEDED);
SAME(PX_RANK_WILDCARD, PMIX_RANK_WILDCARD);
SAME(PX_GLOBAL, PMIX_GLOBAL);
SAME(PX_BOOL, PMIX_BOOL);
SAME(PX_UINT32, PMIX_UINT32);
SAME(PX_BYTE_OBJECT, PMIX_BYTE_OBJECT);

SAME(sizeof(struct px_proc), sizeof(pmix_proc_t));
SAME_FIELD(struct px_proc, pmix_proc_t, nspace);
SAME_FIELD(struct px_proc, pmix_proc_t, rank);
SAME(sizeof(struct px_value), sizeof(pmix_value_t));
SAME_FIELD(struct px_value, pmix_value_t, type);
SAME_FIELD(struct px_value, pmix_value_t, data.flag);
SAME_FIELD(struct px_value, pmix_value_t, data.uint32);
SAME_FIELD(struct px_value, pmix_value_t, data.bo.bytes);
SAME_FIELD(struct px_value, pmix_value_t, data.bo.size);
SAME(sizeof(struct px_info), sizeof(pmix_info_t));
SAME_FIELD(struct px_info, pmix_info_t, key);
SAME_FIELD(struct px_info, pmix_info_t, flags);
SAME_FIELD(struct px_info, pmix_info_t, value);

/* With the tags renamed, each of our signatures must be the very type of the real function. */
typedef void real_value_fn(int status, pmix_value_t *value, void *context);
#define px_proc pmix_proc
#define px_value pmix_value
#define px_info pmix_info
#define px_value_fn real_value_fn
#define SAME_CALL(name, result, parameters) \
    static_assert(_Generic(&PMIx_##name, result(*) parameters : 1, default : 0), #name);
PX_CALLS(SAME_CALL)

int main(void)
{
    return strcmp(PX_JOB_SIZE, PMIX_JOB_SIZE) != 0 || strcmp(PX_LOCAL_SIZE, PMIX_LOCAL_SIZE) != 0 ||
           strcmp(PX_COLLECT_DATA, PMIX_COLLECT_DATA) != 0;
}
