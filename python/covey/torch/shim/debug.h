/* Handlers for PyTorch's worker server. They need no GIL and wait for no peer, so they answer while
 * the rank is stuck. */
#pragma once

#include "communicator.h"

namespace covey
{

/* Registers covey_trace_json and covey_counters_json. */
void offer_debug_handlers();

/* The handlers tell of `comm` for as long as it is open. */
void show_in_debug_server(const std::string &name, const std::shared_ptr<Communicator> &comm);

} // namespace covey
