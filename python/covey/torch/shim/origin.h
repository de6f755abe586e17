/* The line of Python from which a call has come, for covey_opts.origin. */
#pragma once

#include <string>
#include <vector>

namespace covey
{

/* Begins the tracking. Files whose paths start with one of `libraries` are not the user's. */
void track_origins(std::vector<std::string> libraries);

/* Such as "/job/train.py:41 in step", and good for ever; or null. On a thread that is inside a call
 * from Python it may take the GIL, so the caller may hold no lock. Other threads never wait. */
const char *current_origin();

} // namespace covey
