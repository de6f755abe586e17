/* STRICT_FAULTS, and the decisions that follow from it. Times are nanoseconds of faults_now. */
#ifndef STRICT_FAULTS_H
#define STRICT_FAULTS_H

#include "base/common.h"

#define MICROSECOND ((uint64_t)1000)
#define MILLISECOND (1000 * MICROSECOND)

struct faults {
    bool reorder, delay, again, none;
    uint64_t fail, late;                    /* one in so many, or 0 */
    uint64_t stuck, registrations, memlock; /* limits, or UINT64_MAX */
    uint64_t seed;
};

enum fate { FATE_SOUND, FATE_LOST, FATE_DELIVERED_YET_FAILED };

struct faults faults_read(void);
uint64_t faults_now(void);

/* Dice for the next endpoint of this process. */
uint64_t faults_dice(const struct faults *faults);

/* Until when to hold each back, or 0. */
uint64_t faults_hold_operation(const struct faults *faults, uint64_t *dice);
uint64_t faults_hold_completion(const struct faults *faults, uint64_t *dice);

bool faults_refuse(const struct faults *faults, uint64_t *dice);
enum fate faults_fate(const struct faults *faults, uint64_t *dice);

/* These count for the whole process. faults_pin gives 0 or a negative error. */
bool faults_stuck(const struct faults *faults);
int faults_pin(const struct faults *faults, const void *buffer, size_t size);
void faults_unpin(const void *buffer, size_t size);

#endif
