/* Covey's cost model, as advice to NCCL: whether a collective's data should go round a ring of the
 * machines, or through a tree.
 *
 * Ranks that chose differently would hang. So the advice rests only on what NCCL tells all ranks
 * alike, and on two figures that the user gives and that every connection compares. What a NIC says
 * of its own speed would not do, since one may be degraded. */
#ifndef PLUGIN_ADVICE_H
#define PLUGIN_ADVICE_H

#include "base/params.h"

#define ADVICE_TERMS_MAX 48

/* Those figures: "20 us and 400 Gbit/s", or "no figures". */
void advice_terms(const struct params *params, char out[ADVICE_TERMS_MAX]);

#endif
