#include "cuda/capture.h"

#include <algorithm>
#include <cstring>
#include <thread>

#include "cuda/libraries.h"
#include "recorder/agent.h"
#include "recorder/signals.h"

namespace rcpnb::cuda {
namespace {

constexpr uint64_t kMappingStep = 2 << 20;

// The list has keys and values in turn, and ends at a null key.
const char* buffer_of(void* const* packed) {
  for (; packed && *packed; packed += 2) {
    if (reinterpret_cast<uintptr_t>(packed[0]) == kPackedBuffer) return static_cast<const char*>(packed[1]);
  }
  return nullptr;
}

// On another thread, since CUPTI does not tell the number of a call that is made inside one of its callbacks.
template <typename Work>
Status on_another_thread(Handle context, Work work) {
  Status status = 0;
  const SignalsBlocked for_the_new_thread;
  std::thread([&] {
    const OwnCalls ours;
    OwnCalls::are_copies = true;
    status = nv.cuCtxSetCurrent(context);
    if (!status) guarded([&] { status = work(); });
    nv.cuCtxSetCurrent(nullptr);
  }).join();
  return status;
}

// A pool that grows has addresses with no memory behind them.
Status copy_what_is_mapped(uint64_t to, uint64_t from, uint64_t size) {
  for (uint64_t at = from, end; at < from + size; at = end) {
    uint64_t base = 0;
    size_t mapped = 0;
    const bool is_mapped = nv.cuMemGetAddressRange_v2(&base, &mapped, at) == 0 && base + mapped > at;
    end = std::min(from + size, is_mapped ? base + mapped : at - at % kMappingStep + kMappingStep);
    if (const Status status = is_mapped ? nv.cuMemcpy(to + (at - from), at, end - at) : 0) return status;
  }
  return 0;
}

}  // namespace

Handle Launch::kernel_of(const Function& function, const CallbackData& data) {
  return function.role == Role::launch_with_config ? reinterpret_cast<const ConfiguredLaunchParameters*>(data.parameters)->kernel
                                                   : reinterpret_cast<const LaunchParameters*>(data.parameters)->kernel;
}

Launch::Launch(const Function& function, const CallbackData& data) : kernel(kernel_of(function, data)) {
  if (function.role == Role::launch_with_config) {
    const auto& call = *reinterpret_cast<const ConfiguredLaunchParameters*>(data.parameters);
    shape = call.config ? &call.config->shape : nullptr;
    arguments = call.arguments;
    packed_arguments = call.packed_arguments;
    for (uint32_t index = 0; shape && call.config->attributes && index < call.config->attribute_count; ++index) {
      const LaunchAttribute& attribute = call.config->attributes[index];
      if (attribute.id == kCooperative) is_cooperative = attribute.value[0];
      if (attribute.id == kClusterSize) std::copy_n(attribute.value, 3, cluster);
    }
  } else {
    const auto& call = *reinterpret_cast<const LaunchParameters*>(data.parameters);
    shape = &call.shape;
    arguments = call.arguments;
    is_cooperative = function.role == Role::launches_cooperatively;
    if (!is_cooperative) packed_arguments = call.packed_arguments;
  }
  if (shape) stream = shape->stream;
  if (!stream && std::strstr(data.function_name, "_ptsz")) stream = reinterpret_cast<Handle>(kPerThreadStream);
}

Handle Launch::function() const {
  Handle found = kernel;  // a launch takes either of two kinds of handle
  if (int registers = 0; nv.cuFuncGetAttribute(&registers, kRegistersOfFunction, kernel)) nv.cuKernelGetFunction(&found, kernel);
  if (nv.cuFuncLoad) nv.cuFuncLoad(found);
  return found;
}

int Launch::attribute(int which) const {
  int value = 0;
  nv.cuFuncGetAttribute(&value, which, function());
  return value;
}

Handle module_of(Handle function) {
  Handle module = nullptr;
  nv.cuFuncGetModule(&module, function);
  return module;
}

helper::FindVariables::Reply Launch::variables(const std::vector<std::string>& names) const {
  const Handle module = module_of(function());
  helper::FindVariables::Reply found;
  for (const std::string& name : names) {
    uint64_t address = 0;
    size_t size = 0;
    nv.cuModuleGetGlobal_v2(&address, &size, module, name.c_str());
    found.push_back({address, size});
  }
  return found;
}

std::optional<helper::LaunchDescription> Launch::description() const {
  if (!nv.cuFuncGetParamInfo || !nv.cuKernelGetParamInfo) return {};
  size_t offset = 0, size = 0;
  const bool is_function = nv.cuFuncGetParamInfo(kernel, 0, &offset, &size) != kInvalidHandle;
  const auto parameter = is_function ? nv.cuFuncGetParamInfo : nv.cuKernelGetParamInfo;
  const auto xyz = [](const uint32_t* sizes) { return std::array<uint64_t, 3>{sizes[0], sizes[1], sizes[2]}; };
  helper::LaunchDescription described{xyz(shape->grid),    xyz(shape->block), xyz(cluster),
                                      shape->shared_bytes, is_cooperative,    attribute(kCarveoutOfFunction)};
  const char* buffer = buffer_of(packed_arguments);
  for (size_t index = 0; parameter(kernel, index, &offset, &size) == 0; ++index) {
    const char* value = buffer ? buffer + offset : arguments ? static_cast<const char*>(arguments[index]) : nullptr;
    if (!value) break;  // the driver is about to refuse the launch
    described.values.emplace_back(value, size);
  }
  return described;
}

helper::Allocation allocation_at(uint64_t address) {
  uint64_t kind = 0, is_managed = 0, start = 0, size = 0;
  PointerAttribute wanted[] = {kMemoryType, kIsManaged, kRangeStart, kRangeSize};
  void* values[] = {&kind, &is_managed, &start, &size};
  nv.cuPointerGetAttributes(std::size(wanted), wanted, values, address);
  return {kind == kHostMemory && !is_managed, start, start + size};
}

Status read_memory(Handle context, uint64_t address, std::string& into) {
  return on_another_thread(context, [&] { return nv.cuMemcpyDtoH_v2(into.data(), address, into.size()); });
}

Status copy_to_process(Handle context, const helper::CopyToProcess& request) {
  return on_another_thread(context, [&] {
    SharedAllocation shared{};
    request.ipc_handle.copy(shared.bytes, sizeof shared);
    uint64_t theirs = 0;
    Status status = nv.cuIpcOpenMemHandle_v2(&theirs, shared, kLazyPeerAccess);
    if (status) return status;
    for (const helper::CopyRange& range : request.ranges) {
      if (!status) status = copy_what_is_mapped(theirs + range.offset, range.start, range.end - range.start);
    }
    const Status later = nv.cuCtxSynchronize();
    nv.cuIpcCloseMemHandle(theirs);
    return status ? status : later;
  });
}

}  // namespace rcpnb::cuda
