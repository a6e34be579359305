#include "cuda/functions.h"

#include <algorithm>
#include <string_view>

#include "cuda/libraries.h"
#include "generated/records.h"

namespace rcpnb::cuda {
namespace {

constexpr Signature kSignatures[] = {
#include "cuda_table.inc"
};

// By how their names begin.
constexpr std::string_view kBookkeeping[] = {
    "__cuda", "cudaGetDevice", "cudaSetDevice", "cudaGetLastError", "cudaPeekAtLastError", "cudaGetError",
    "cudaCreateChannelDesc", "cudaStreamIsCapturing", "cudaStreamGet", "cudaDeviceGet", "cudaFuncGetAttributes",
    "cudaGetDriverEntryPoint", "cudaPointerGetAttributes", "cudaThreadExchangeStreamCaptureMode", "cudaOccupancy",
    "cudaGetFuncBySymbol", "cudaGetKernel", "cuGetProcAddress", "cuGetError", "cuGetExportTable", "cuCtxGet",
    "cuCtxSetCurrent", "cuCtxPushCurrent", "cuCtxPopCurrent", "cuDeviceGet", "cuDevicePrimaryCtxGetState",
    "cuKernelGet", "cuFuncGetAttribute", "cuFuncGetName", "cuPointerGetAttribute",
    "cuStreamIsCapturing", "cuStreamGet", "cuThreadExchangeStreamCaptureMode", "cuOccupancy", "cuDriverGetVersion"};

// By a part of their names.
constexpr std::string_view kMemoryChanges[] = {"Launch", "Memcpy", "Memset", "Free", "Unmap", "Unregister", "MemRelease", "WriteValue"};

Function* functions = nullptr;  // the driver's, then the runtime's; the last of each is never learned

Role role_of(std::string_view name) {
  const auto has = [&](std::string_view part) { return name.find(part) != name.npos; };
  const auto begins = [&](std::string_view prefix) { return name.substr(0, prefix.size()) == prefix; };
  if (std::any_of(std::begin(kBookkeeping), std::end(kBookkeeping), begins)) return Role::ignored;
  if (name == "cuLaunchKernel") return Role::launch;
  if (name == "cuLaunchCooperativeKernel") return Role::launches_cooperatively;
  if (name == "cuLaunchKernelEx") return Role::launch_with_config;
  if (has("StreamBeginCapture")) return Role::begins_capture;
  if (has("StreamEndCapture")) return Role::ends_capture;
  if (has("Query")) return Role::query;
  if (has("Unload")) return Role::unloads_code;
  return std::any_of(std::begin(kMemoryChanges), std::end(kMemoryChanges), has) ? Role::changes_memory : Role::plain;
}

void learn(Function& function, std::string_view full_name, uint16_t own_number) {
  function.name = full_name.substr(0, full_name.find('_', 2));
  function.role = role_of(function.name);
  function.memory_hook = memory::hook_for(function.name);
  function.number = own_number;
  for (const Signature& signature : kSignatures) {
    if (function.name != signature.name) continue;
    function.signature = &signature;
    function.number = signature.number;
  }
}

}  // namespace

void learn_functions() {
  if (functions) return;
  functions = new Function[2 * kMostCallbacks];
  for (Domain domain : {kDriverDomain, kRuntimeDomain}) {
    for (uint32_t callback = 1; callback < kMostCallbacks - 1; ++callback) {
      const char* name = nullptr;
      if (nv.cuptiGetCallbackName(domain, callback, &name) != 0 || !name) continue;
      Function& function = function_of(domain, callback);
      learn(function, name, static_cast<uint16_t>(kFunctionsPerApi + (&function - functions)));
    }
  }
}

Function& function_of(Domain domain, uint32_t callback) {
  return functions[(domain - kDriverDomain) * kMostCallbacks + std::min(callback, kMostCallbacks - 1)];
}

}  // namespace rcpnb::cuda
