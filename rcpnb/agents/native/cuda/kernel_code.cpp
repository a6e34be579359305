#include "cuda/kernel_code.h"

#include <elf.h>

#include <algorithm>
#include <mutex>
#include <unordered_map>
#include <utility>

#include "cuda/capture.h"
#include "cuda/libraries.h"
#include "cuda/subscription.h"
#include "recorder/process_state.h"

namespace rcpnb::cuda::kernel_code {
namespace {

// CUPTI copies a whole module to show one kernel, which takes up to 20 ms for one of PyTorch's.
constexpr unsigned kMostKernelsInModule = 32;

struct Kernel {
  uint64_t code;
  bool is_first;  // of its symbol
};

struct Known {
  std::mutex mutex;  // never held across a driver call
  std::unordered_map<Handle, Kernel> kernels;
  std::unordered_map<Handle, bool> is_large;  // by module
  std::unordered_map<std::string, uint64_t> first_of_symbol;
  std::unordered_map<uint32_t, uint64_t> others;  // by correlation

  std::mutex listening;
  int listeners = 0;
};
ProcessState<Known> known;
std::atomic<Handle> recent[509];  // kernels that are the first of their symbols, which spares most launches the lock

std::atomic<Handle>& place_in_recent(Handle kernel) { return recent[reinterpret_cast<uintptr_t>(kernel) % std::size(recent)]; }

struct Launching {
  Handle kernel;
  const char* symbol;
  uint32_t correlation;
  bool is_new = false, awaits_code = false;
  uint64_t code = 0;
};
thread_local Launching launching;

std::string_view part(std::string_view bytes, uint64_t offset, uint64_t size = std::string_view::npos) {
  return offset <= bytes.size() ? bytes.substr(offset, size) : std::string_view();
}

template <typename Struct>
Struct read(std::string_view bytes, uint64_t offset) {
  Struct value{};
  part(bytes, offset).copy(reinterpret_cast<char*>(&value), sizeof value);
  return value;
}

// Of its own instructions and constants. A library has one template's kernel in many modules.
uint64_t hash_of(std::string_view cubin, const std::string& symbol) {
  if (part(cubin, 0, SELFMAG) != ELFMAG) return 0;
  const auto header = read<Elf64_Ehdr>(cubin, 0);
  const auto section = [&](size_t index) { return read<Elf64_Shdr>(cubin, header.e_shoff + index * sizeof(Elf64_Shdr)); };
  const std::string_view names = part(cubin, section(header.e_shstrndx).sh_offset);
  uint64_t hash = 0;
  for (const std::string& wanted : {".text." + symbol + '\0', ".nv.constant2." + symbol + '\0'}) {
    for (size_t index = 0; index < header.e_shnum; ++index) {
      const Elf64_Shdr each = section(index);
      if (part(names, each.sh_name, wanted.size()) != wanted) continue;
      hash = 31 * hash + std::hash<std::string_view>()(part(cubin, each.sh_offset, each.sh_size));
    }
  }
  return hash;
}

bool is_in_large_module(Handle kernel) {
  const OwnCalls ours;
  const Handle module = nv.cuModuleGetFunctionCount ? module_of(Launch(kernel).function()) : nullptr;
  if (!module) return false;
  if (const std::lock_guard lock(known->mutex); known->is_large.count(module)) return known->is_large[module];
  unsigned count = 0;
  nv.cuModuleGetFunctionCount(&count, module);
  const std::lock_guard lock(known->mutex);
  return known->is_large[module] = count > kMostKernelsInModule;
}

void change_listeners(int by) {
  const std::lock_guard lock(known->listening);
  subscription::listen_for_code((known->listeners += by) > 0);
}

// With the lock held.
void note_launch(const Kernel& kernel) {
  if (kernel.is_first) {
    place_in_recent(launching.kernel) = launching.kernel;
  } else {
    known->others[launching.correlation] = kernel.code;
  }
}

void learn(uint64_t code) {
  launching.code = code;
  const std::lock_guard lock(known->mutex);
  const bool is_first = known->first_of_symbol.try_emplace(launching.symbol, code).first->second == code;
  note_launch(known->kernels[launching.kernel] = {code, is_first});
}

}  // namespace

void reset() {
  forget_handles();
  const std::scoped_lock lock(known->mutex, known->listening);
  known->first_of_symbol.clear();
  known->others.clear();
  known->listeners = 0;
}

void forget_handles() {
  const std::lock_guard lock(known->mutex);
  std::fill(std::begin(recent), std::end(recent), nullptr);
  known->kernels.clear();
  known->is_large.clear();
}

void forget_after_fork() { known.abandon(); }

void before_launch(const Function& launch, const CallbackData& data, bool is_by_runtime) {
  launching = {Launch::kernel_of(launch, data), data.symbol, data.correlation};
  if (!launching.symbol || place_in_recent(launching.kernel).load(std::memory_order_relaxed) == launching.kernel) return;
  std::unique_lock lock(known->mutex);
  if (const auto found = known->kernels.find(launching.kernel); found != known->kernels.end()) return note_launch(found->second);
  lock.unlock();
  launching.is_new = true;
  if (is_by_runtime && is_in_large_module(launching.kernel)) return learn(0);
  launching.awaits_code = true;
  change_listeners(+1);
}

void on_module(const ModuleData& module) {
  if (launching.awaits_code && !launching.code && module.code) learn(hash_of({module.code, module.code_size}, launching.symbol));
}

std::optional<uint64_t> after_launch(const CallbackData& data) {
  const Launching ended = std::exchange(launching, {});
  if (ended.awaits_code) change_listeners(-1);
  if (ended.is_new && data.result && *data.result) forget_handles();  // so that it is new at a launch that works
  return ended.is_new ? std::optional(ended.code) : std::nullopt;
}

uint64_t take(const std::string& symbol, const KernelActivity& launch) {
  if (launch.graph_node) return 0;
  const std::lock_guard lock(known->mutex);
  if (const auto other = known->others.extract(launch.correlation)) return other.mapped();
  const auto first = known->first_of_symbol.find(symbol);
  return first == known->first_of_symbol.end() ? 0 : first->second;
}

}  // namespace rcpnb::cuda::kernel_code
