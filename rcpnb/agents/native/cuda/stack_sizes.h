// The private memory of each kernel's threads, which CUPTI's records lack.
#pragma once

#include <string>

#include "cuda/functions.h"

namespace rcpnb::cuda::stack_sizes {

void reset();
void forget_after_fork();
void learn(const Function& launch, const CallbackData& data, uint64_t code);  // just before a kernel's first launch returns

// `code` is from kernel_code. If it is 0, all launched kernels with that symbol and as many registers must agree.
uint64_t of(const std::string& symbol, int registers, uint64_t code);

}  // namespace rcpnb::cuda::stack_sizes
