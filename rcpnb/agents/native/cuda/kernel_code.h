// A hash of each launched kernel's machine code, which tells apart the kernels that share a symbol.
#pragma once

#include <optional>
#include <string>

#include "cuda/functions.h"

namespace rcpnb::cuda::kernel_code {

void reset();
void forget_handles();  // which the driver may use again
void forget_after_fork();

// In this order, on the thread that launches.
void before_launch(const Function& launch, const CallbackData& data, bool is_by_runtime);
void on_module(const ModuleData& module);
std::optional<uint64_t> after_launch(const CallbackData& data);  // for a kernel that is new, its hash or 0

// Ask once for each launch. It is 0 if unknown, as for the kernels of a graph or a large library.
uint64_t take(const std::string& symbol, const KernelActivity& launch);

}  // namespace rcpnb::cuda::kernel_code
