/* Covey's log and errors, as NCCL's. Thread-safe. */
#ifndef PLUGIN_JOURNAL_H
#define PLUGIN_JOURNAL_H

#include "base/params.h"
#include "plugin/abi.h"

#define PLUGIN_NAME "Covey" /* for NCCL_NET */

/* From now on all lines go to that logger, whose NCCL_DEBUG picks among them. Then it reads the
 * parameters. */
covey_status journal_open(nccl_logger *logger, struct params *params);

void journal_note_tuning(const char *format, ...) PRINTF(1, 2);

/* NCCL's word for a status. A failure's sentence is logged. */
ncclResult_t journal_result(covey_status status);
/* The same for a start, whose failure NCCL would pass over in silence. */
ncclResult_t journal_start(const char *what, covey_status status);

#endif
