// Subscribes to CUPTI, which allows one client only, and unsubscribes again.
#pragma once

#include "recorder/recording.h"

namespace rcpnb::cuda::subscription {

// A failure is written to the recording.
void begin(const Recording& recording);
void listen_for_code(bool);  // of each kernel that is launched. With counters, that is always on
bool is_held();
void end();
void forget_after_fork();

}  // namespace rcpnb::cuda::subscription
