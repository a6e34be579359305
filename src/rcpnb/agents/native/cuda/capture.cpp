#include "cuda/capture.h"

#include <cstring>
#include <thread>

#include "cuda/activity.h"
#include "cuda/libraries.h"
#include "helper/channel.h"
#include "recorder/signals.h"

namespace rcpnb::cuda {
namespace {

bool joins(const LaunchAttribute& attribute) {
  if (attribute.id == kCooperative) return attribute.value[0];
  return attribute.id == kClusterSize && attribute.value[0] * attribute.value[1] * attribute.value[2] > 1;
}

// The list has keys and values in turn, and ends at a null key.
const char* buffer_of(void* const* packed) {
  for (; packed && *packed; packed += 2) {
    if (reinterpret_cast<uintptr_t>(packed[0]) == kPackedBuffer) return static_cast<const char*>(packed[1]);
  }
  return nullptr;
}

}  // namespace

Launch::Launch(const Function& function, const CallbackData& data) {
  if (function.role == Role::launch_with_config) {
    const auto& call = *reinterpret_cast<const ConfiguredLaunchParameters*>(data.parameters);
    kernel = call.kernel;
    shape = call.config ? &call.config->shape : nullptr;
    arguments = call.arguments;
    packed_arguments = call.packed_arguments;
    for (uint32_t index = 0; shape && call.config->attributes && index < call.config->attribute_count; ++index) {
      joins_blocks |= joins(call.config->attributes[index]);
    }
  } else {
    const auto& call = *reinterpret_cast<const LaunchParameters*>(data.parameters);
    kernel = call.kernel;
    shape = &call.shape;
    arguments = call.arguments;
    joins_blocks = function.role == Role::launches_cooperatively;
    if (!joins_blocks) packed_arguments = call.packed_arguments;
  }
}

std::optional<std::string> Launch::description() const {
  if (!nv.cuFuncGetParamInfo || !nv.cuKernelGetParamInfo) return {};
  size_t offset = 0, size = 0;
  const bool is_function = nv.cuFuncGetParamInfo(kernel, 0, &offset, &size) != kInvalidHandle;
  const auto parameter = is_function ? nv.cuFuncGetParamInfo : nv.cuKernelGetParamInfo;
  helper::Reply reply;
  reply.add(shape->grid[0], shape->grid[1], shape->grid[2], shape->block[0], shape->block[1], shape->block[2]);
  reply.add(shape->shared_bytes, joins_blocks);
  const char* buffer = buffer_of(packed_arguments);
  for (size_t index = 0; parameter(kernel, index, &offset, &size) == 0; ++index) {
    const char* value = buffer ? buffer + offset : arguments ? static_cast<const char*>(arguments[index]) : nullptr;
    if (!value) break;  // the driver is about to refuse the launch
    reply.add(size).data.append(value, size);
  }
  return reply.data;
}

std::string allocations_at(const std::string& addresses) {
  helper::Reply reply;
  for (size_t at = 0; at + sizeof(uint64_t) <= addresses.size(); at += sizeof(uint64_t)) {
    uint64_t address, kind = 0, is_managed = 0, start = 0, size = 0;
    std::memcpy(&address, &addresses[at], sizeof address);
    PointerAttribute wanted[] = {kMemoryType, kIsManaged, kRangeStart, kRangeSize};
    void* values[] = {&kind, &is_managed, &start, &size};
    nv.cuPointerGetAttributes(std::size(wanted), wanted, values, address);
    reply.add(kind == kHostMemory && !is_managed, start, size);
  }
  return reply.data;
}

// On another thread, since CUPTI does not tell the number of a call that is made inside one of its callbacks.
Status read_memory(Handle context, uint64_t address, std::string& into) {
  Status status = 0;
  uint32_t correlation = 0;
  const SignalsBlocked for_the_new_thread;
  std::thread([&] {
    const OwnCalls ours;
    status = nv.cuCtxSetCurrent(context);
    if (!status) status = nv.cuMemcpyDtoH_v2(into.data(), address, into.size());
    correlation = OwnCalls::latest_correlation;
    nv.cuCtxSetCurrent(nullptr);
  }).join();
  activity::leave_out(correlation);
  return status;
}

}  // namespace rcpnb::cuda
