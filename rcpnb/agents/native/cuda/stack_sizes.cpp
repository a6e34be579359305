#include "cuda/stack_sizes.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "cuda/capture.h"
#include "cuda/libraries.h"
#include "generated/records.h"
#include "recorder/process_state.h"

namespace rcpnb::cuda::stack_sizes {
namespace {

struct Known {
  std::mutex mutex;  // never held across a driver call
  std::map<std::tuple<std::string, int, uint64_t>, uint64_t> bytes;
};
ProcessState<Known> known;

// A launch takes either of two kinds of handle.
bool ask(int& value, int attribute, Handle kernel) {
  int device = 0;
  return nv.cuFuncGetAttribute(&value, attribute, kernel) == 0 ||
         (nv.cuCtxGetDevice(&device) == 0 && nv.cuKernelGetAttribute(&value, attribute, kernel, device) == 0);
}

}  // namespace

void reset() {
  const std::lock_guard lock(known->mutex);
  known->bytes.clear();
}

void forget_after_fork() { known.abandon(); }

void learn(const Function& launch, const CallbackData& data, uint64_t code) {
  if (!data.symbol || !data.result || *data.result) return;
  const Handle kernel = Launch::kernel_of(launch, data);
  const OwnCalls ours;
  int bytes = 0, registers = 0;
  if (!ask(bytes, kLocalBytesOfFunction, kernel) || !ask(registers, kRegistersOfFunction, kernel)) return;
  const std::lock_guard lock(known->mutex);
  for (const uint64_t each : {code, uint64_t{0}}) {
    uint64_t& stored = known->bytes.try_emplace({data.symbol, std::max(registers, kFewestRegisters), each}, bytes).first->second;
    if (stored != static_cast<uint64_t>(bytes)) stored = kUnknown;
  }
}

uint64_t of(const std::string& symbol, int registers, uint64_t code) {
  const std::lock_guard lock(known->mutex);
  const auto found = known->bytes.find({symbol, registers, code});
  return found == known->bytes.end() ? kUnknown : found->second;
}

}  // namespace rcpnb::cuda::stack_sizes
