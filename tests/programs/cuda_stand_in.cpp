// Stands in for NVIDIA's driver and CUPTI, with host memory as the GPU's. It logs the range profiler's calls.
#include <cupti.h>
#include <cupti_profiler_target.h>
#include <cupti_range_profiler.h>
#include <cupti_target.h>

#include <cstring>
#include <sstream>
#include <string>

namespace {

std::string calls, failing;
CUpti_CallbackFunc listener = nullptr;
uint8_t* counter_data = nullptr;
uintptr_t kernel = 0xA0;
uint32_t memory[16], other_process[16];
const auto context = reinterpret_cast<CUcontext>(0xC0);
const auto profiler = reinterpret_cast<CUpti_RangeProfiler_Object*>(0xF0);

template <typename Parameters, typename... Values>
int log(const std::string& name, const Parameters* parameters, Values... values) {
  std::ostringstream line;
  line << name << ' ' << parameters->structSize;
  ((line << ' ' << values), ...);
  calls += line.str() + '\n';
  return parameters->pPriv || name == failing ? CUPTI_ERROR_INSUFFICIENT_PRIVILEGES : 0;
}

}  // namespace

// Under the name that the headers declare, but with simpler types.
#define DEFINE(name, ...) \
  int stand_in_##name(__VA_ARGS__) __asm__(#name); \
  int stand_in_##name(__VA_ARGS__)
#define SUCCEED(name) \
  int stand_in_##name() __asm__(#name); \
  int stand_in_##name() { return 0; }
#define RANGE(name, Name, ...) \
  DEFINE(cuptiRangeProfiler##name, CUpti_RangeProfiler_##Name##_Params* p) { return log(#name, p, p->pRangeProfilerObject, ##__VA_ARGS__); }

SUCCEED(cuDeviceGetAttribute) SUCCEED(cuDeviceTotalMem_v2) SUCCEED(cuCtxGetDevice) SUCCEED(cuCtxGetCurrent) SUCCEED(cuCtxSetCurrent)
SUCCEED(cuCtxSynchronize) SUCCEED(cuStreamIsCapturing) SUCCEED(cuKernelGetAttribute) SUCCEED(cuIpcCloseMemHandle) SUCCEED(cuFuncLoad)
SUCCEED(cuKernelGetFunction) SUCCEED(cuFuncGetModule) SUCCEED(cuEventCreate) SUCCEED(cuEventRecord) SUCCEED(cuEventElapsedTime)
SUCCEED(cuEventDestroy_v2) SUCCEED(cuKernelGetParamInfo) SUCCEED(cuDeviceGetCount) SUCCEED(cuDriverGetVersion) SUCCEED(cuptiGetVersion)
SUCCEED(cuptiGetTimestamp) SUCCEED(cuptiUnsubscribe) SUCCEED(cuptiFinalize) SUCCEED(cuptiEnableDomain) SUCCEED(cuptiEnableCallback)
SUCCEED(cuptiActivityRegisterCallbacks) SUCCEED(cuptiActivityEnable) SUCCEED(cuptiActivityDisable) SUCCEED(cuptiActivityFlushAll)
SUCCEED(cuptiActivityGetNextRecord) SUCCEED(cuptiGetContextId) SUCCEED(cuptiGetStreamIdEx) SUCCEED(cuMemGetInfo_v2)

DEFINE(cuLaunchHostFunc) { return CUDA_ERROR_NOT_SUPPORTED; }
DEFINE(cuGetErrorName, int, const char** name) { return *name = "CUDA_ERROR_INVALID_VALUE", 0; }
DEFINE(cuDeviceGetName, char* name) { return std::strcpy(name, "Stand-in"), 0; }
DEFINE(cuDeviceGetUuid_v2, char* uuid) { return std::memset(uuid, 0xAB, 16), 0; }
DEFINE(cuMemcpy, void* to, const void* from, size_t size) { return std::memcpy(to, from, size), 0; }
DEFINE(cuIpcOpenMemHandle_v2, void** address, CUipcMemHandle handle) { return *address = other_process, handle.reserved[63] != 'h'; }
DEFINE(cuMemGetAddressRange_v2, void** start, size_t* size) { return *start = memory, *size = sizeof memory, 0; }

int stack_size_questions;

DEFINE(cuFuncGetAttribute, int* value, CUfunction_attribute which) {
  stack_size_questions += which == CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES;
  *value = which == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT ? -1 : 0;
  return 0;
}

DEFINE(cuMemcpyDtoH_v2, void* to, const void* from, size_t size) {
  if (from != memory) return CUDA_ERROR_INVALID_VALUE;
  return std::memcpy(to, from, size), 0;
}

// The kernel is add(uint32_t* memory, uint32_t amount).
DEFINE(cuFuncGetParamInfo, void*, size_t index, size_t* offset, size_t* size) {
  *offset = 8 * index, *size = index ? 4 : 8;
  return index < 2 ? 0 : CUDA_ERROR_INVALID_VALUE;
}

DEFINE(cuPointerGetAttributes, unsigned count, CUpointer_attribute* which, uint64_t** values, void* address) {
  for (unsigned index = 0; address == memory && index < count; ++index) {
    if (which[index] == CU_POINTER_ATTRIBUTE_RANGE_START_ADDR) *values[index] = reinterpret_cast<uint64_t>(memory);
    if (which[index] == CU_POINTER_ATTRIBUTE_RANGE_SIZE) *values[index] = sizeof memory;
  }
  return 0;
}

DEFINE(cuModuleGetGlobal_v2, uint64_t* address, size_t* size, void*, const char* name) {
  if (std::strcmp(name, "total") != 0) return CUDA_ERROR_NOT_FOUND;
  return *address = 0x7000, *size = 4, 0;
}

DEFINE(cuptiGetResultString, int, const char** name) { return *name = "CUPTI_ERROR_INSUFFICIENT_PRIVILEGES", 0; }
DEFINE(cuptiSubscribe, void** subscriber, CUpti_CallbackFunc function) { return *subscriber = &listener, listener = function, 0; }
DEFINE(cuptiProfilerInitialize, CUpti_Profiler_Initialize_Params* p) { return log("Initialize", p); }
DEFINE(cuptiDeviceGetChipName, CUpti_Device_GetChipName_Params* p) { return p->pChipName = "GH100", 0; }

DEFINE(cuptiGetCallbackName, CUpti_CallbackDomain domain, uint32_t callback, const char** name) {
  *name = "cuLaunchKernel";
  return domain != CUPTI_CB_DOMAIN_DRIVER_API || callback != CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel;
}

RANGE(Start, Start) RANGE(PopRange, PopRange) RANGE(Disable, Disable) RANGE(PushRange, PushRange, p->pRangeName)
RANGE(Stop, Stop, p->passIndex, p->targetNestingLevel, +p->isAllPassSubmitted)
RANGE(DecodeData, DecodeData, std::strcpy(reinterpret_cast<char*>(counter_data), "counted"))
RANGE(CounterDataImageInitialize, CounterDataImage_Initialize, p->counterDataSize, +*(counter_data = p->pCounterData))
RANGE(GetCounterDataSize, GetCounterDataSize, p->pMetricNames[0], p->pMetricNames[p->numMetrics - 1], p->maxNumOfRanges,
      p->maxNumRangeTreeNodes, p->counterDataSize = 8)
RANGE(SetConfig, SetConfig, std::string(reinterpret_cast<const char*>(p->pConfig), p->configSize), p->counterDataImageSize,
      p->pCounterDataImage == counter_data, p->range, p->replayMode, p->maxRangesPerPass, p->numNestingLevels, p->minNestingLevel,
      p->passIndex, p->targetNestingLevel)

DEFINE(cuptiRangeProfilerEnable, CUpti_RangeProfiler_Enable_Params* p) { return p->pRangeProfilerObject = profiler, log("Enable", p, p->ctx); }

DEFINE(cuptiRangeProfilerGetCounterDataInfo, CUpti_RangeProfiler_GetCounterDataInfo_Params* p) {
  p->numTotalRanges = 1;
  return log("GetCounterDataInfo", p, reinterpret_cast<const char*>(p->pCounterDataImage), p->counterDataImageSize);
}

extern "C" {

const char* logged_calls() { return calls.c_str(); }
void use_kernel(unsigned handle) { kernel = handle; }
void fail(const char* name) { failing = name; }
uint32_t copied(int index) { return other_process[index]; }

// An amount of 0 is refused.
void launch(uint32_t amount) {
  void* pointer = memory;
  void* arguments[] = {&pointer, &amount};
  cuLaunchKernel_params parameters{reinterpret_cast<CUfunction>(kernel), 4, 3, 2, 32, 1, 1, 128, nullptr, arguments, nullptr};
  CUresult result = amount ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
  CUpti_CallbackData data{CUPTI_API_ENTER, "cuLaunchKernel", &parameters, &result, "_Z3addPjj", context};
  CUpti_ModuleResourceData module{1, 5, "cubin"};
  CUpti_ResourceData resource{context, {}, &module};
  if (listener) listener(nullptr, CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel, &data);
  if (listener) listener(nullptr, CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_MODULE_PROFILED, &resource);
  calls += "launch\n";
  for (uint32_t& each : memory) each += amount;
  data.callbackSite = CUPTI_API_EXIT;
  if (listener) listener(nullptr, CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel, &data);
}
}
