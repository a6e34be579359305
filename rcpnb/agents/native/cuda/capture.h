// Describes a held launch and copies its memory, for the helper process.
#pragma once

#include <optional>
#include <string>

#include "cuda/functions.h"
#include "generated/messages.h"

namespace rcpnb::cuda {

// A call that launches one kernel, in any of the driver's forms.
struct Launch {
  Launch(const Function& function, const CallbackData& data);
  explicit Launch(Handle function) : kernel(function), shape(nullptr), arguments(nullptr) {}
  static Handle kernel_of(const Function& function, const CallbackData& data);

  // Its sizes and arguments. There is nothing if the driver is too old to tell them.
  std::optional<helper::LaunchDescription> description() const;

  // Loads its code, which the driver would otherwise put off until the launch.
  Handle function() const;
  int attribute(int which) const;

  helper::FindVariables::Reply variables(const std::vector<std::string>& names) const;

  Handle kernel;
  const LaunchShape* shape;
  Handle stream = nullptr;  // null only for the default stream that all threads share
  void* const* arguments;
  void* const* packed_arguments = nullptr;
  bool is_cooperative = false;
  uint32_t cluster[3] = {};
};

Handle module_of(Handle function);  // null if the driver does not say
helper::Allocation allocation_at(uint64_t address);  // zeros if there is none

// The trace does not show these copies. Fetching must be held, and the context idle.
Status read_memory(Handle context, uint64_t address, std::string& into);
Status copy_to_process(Handle context, const helper::CopyToProcess& request);

}  // namespace rcpnb::cuda
