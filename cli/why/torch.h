/* A job's collectives as the files of PyTorch's flight recorder, which torchfrtrace reads. */
#ifndef CLI_WHY_TORCH_H
#define CLI_WHY_TORCH_H

#include "why/scene.h"

/* Makes `folder` if need be, and leaves one file in it for each rank that has told anything. It
 * prints what it did and what is lacking. False if it could not write. */
bool torch_write(const struct scene *scene, const char *folder);

#endif
