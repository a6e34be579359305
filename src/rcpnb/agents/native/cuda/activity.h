// Fetches CUPTI's records of kernels, copies and fills.
#pragma once

#include <mutex>

#include "cuda/types.h"

namespace rcpnb::cuda::activity {

Status start();
void fetch_finished();
void stop();  // fetches the rest, finished or not

// CUPTI's record of a measured kernel has no times. Fetching is held until its counters have told them.
std::unique_lock<std::mutex> hold();
void set_measured_time(uint32_t correlation, uint64_t duration_ns, uint64_t end_ns);  // a duration of 0 is unknown
void leave_out(uint32_t correlation);                                                 // a copy of our own

void forget_after_fork();

}  // namespace rcpnb::cuda::activity
