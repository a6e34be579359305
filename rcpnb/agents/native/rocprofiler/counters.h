// Has the SDK count during each dispatch, in one pass. agents/counters/amd/in_process.py is the other side.
#pragma once

#include <string>

#include "recorder/call.h"

namespace rcpnb::rocprofiler::counters {

// As the SDK starts, which is the only time at which it takes a service. `library` is its path.
void prepare(const std::string& library);
void start();
void stop();

// For a dispatch that is being recorded, before the SDK asks what to count in it.
void expect(uint64_t dispatch, const Call& call);
size_t awaited();
void forget_after_fork();

}  // namespace rcpnb::rocprofiler::counters
