/* Reads the journals of a run that is over, for what no single rank can know. */
#ifndef CHAOS_JUDGE_H
#define CHAOS_JUDGE_H

#include "chaos/board.h"

/* Prints each broken promise to standard error, and gives true if there is none. */
bool judge(const struct board *board);

/* The faults, the generations and the errors, in the order of time. */
void judge_tell_story(const struct board *board);

#endif
