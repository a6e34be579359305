// What the helper asks in order to capture a held launch. agents/counters/cuda/launch.py reads the answers.
#pragma once

#include <optional>
#include <string>

#include "cuda/functions.h"

namespace rcpnb::cuda {

// A call that launches one kernel, in any of the driver's forms.
struct Launch {
  Launch(const Function& function, const CallbackData& data);

  // Its sizes and arguments. There is nothing if the driver is too old to tell them.
  std::optional<std::string> description() const;

  Handle kernel;
  const LaunchShape* shape;
  void* const* arguments;
  void* const* packed_arguments = nullptr;
  bool joins_blocks = false;  // in clusters, or by a cooperative launch
};

// For each 64-bit address, whether it is in host memory, and the start and size of its allocation, or zeros.
std::string allocations_at(const std::string& addresses);

// The trace does not show this copy. Fetching must be held.
Status read_memory(Handle context, uint64_t address, std::string& into);

}  // namespace rcpnb::cuda
