// Fetches CUPTI's records of kernels, copies and fills.
#pragma once

#include <mutex>

#include "cuda/types.h"

namespace rcpnb::cuda::activity {

Status start(bool is_whole_program);
void fetch_finished();
void stop();  // fetches the rest, finished or not

// Fetches what has finished, and then holds fetching, which the next two need.
std::unique_lock<std::mutex> hold();
void add(const KernelActivity& kernel);  // one that CUPTI did not trace
void leave_out(uint32_t correlation);    // a copy of our own

void forget_after_fork();

}  // namespace rcpnb::cuda::activity
