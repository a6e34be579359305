#include "cuda/kernel_code.h"

#include <elf.h>

#include <map>
#include <mutex>
#include <unordered_map>
#include <utility>

#include "cuda/capture.h"
#include "recorder/process_state.h"

namespace rcpnb::cuda::kernel_code {
namespace {

struct Kernel {
  uint64_t code;
  bool is_first;  // of its symbol
};

struct Known {
  std::mutex mutex;
  std::map<std::pair<uint32_t, Handle>, Kernel> kernels;  // by module, since a handle may be used again
  std::unordered_map<std::string, uint64_t> first_of_symbol;
  std::unordered_map<uint32_t, uint64_t> others;  // by correlation
};
ProcessState<Known> known;

struct Launching {
  Handle kernel;
  const char* symbol;
  uint32_t correlation;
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

}  // namespace

void reset() {
  const std::lock_guard lock(known->mutex);
  known->kernels.clear();
  known->first_of_symbol.clear();
  known->others.clear();
}

void forget_after_fork() { known.abandon(); }

void before_launch(const Function& launch, const CallbackData& data) { launching = {Launch::kernel_of(launch, data), data.symbol, data.correlation}; }

void on_module(const ModuleData& module) {
  if (!launching.symbol || !module.code) return;
  const std::lock_guard lock(known->mutex);
  const auto [entry, is_new] = known->kernels.try_emplace({module.id, launching.kernel});
  Kernel& kernel = entry->second;
  if (is_new && (kernel.code = hash_of({module.code, module.code_size}, launching.symbol))) {
    kernel.is_first = known->first_of_symbol.try_emplace(launching.symbol, kernel.code).first->second == kernel.code;
  }
  if (kernel.code) launching.code = kernel.code;
  if (kernel.code && !kernel.is_first) known->others[launching.correlation] = kernel.code;
}

uint64_t after_launch() { return std::exchange(launching, {}).code; }

uint64_t take(const std::string& symbol, const KernelActivity& launch) {
  if (launch.graph_node) return 0;
  const std::lock_guard lock(known->mutex);
  if (const auto other = known->others.extract(launch.correlation)) return other.mapped();
  const auto first = known->first_of_symbol.find(symbol);
  return first == known->first_of_symbol.end() ? 0 : first->second;
}

}  // namespace rcpnb::cuda::kernel_code
