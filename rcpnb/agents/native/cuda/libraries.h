// The driver and CUPTI, which are opened at run time.
#pragma once

#include <string>
#include <vector>

#include "cuda/types.h"

namespace rcpnb::cuda {

#define RCPNB_DRIVER_FUNCTIONS(F)                                          \
  F(cuDriverGetVersion, int*)                                              \
  F(cuDeviceGetCount, int*)                                                \
  F(cuDeviceGetName, char*, int, int)                                      \
  F(cuDeviceGetAttribute, int*, DeviceAttribute, int)                      \
  F(cuDeviceTotalMem_v2, size_t*, int)                                     \
  F(cuMemGetInfo_v2, size_t*, size_t*)                                     \
  F(cuCtxGetDevice, int*)                                                  \
  F(cuCtxGetCurrent, Handle*)                                              \
  F(cuCtxSetCurrent, Handle)                                               \
  F(cuCtxSynchronize)                                                      \
  F(cuStreamIsCapturing, Handle, int*)                                     \
  F(cuFuncGetAttribute, int*, int, Handle)                                 \
  F(cuKernelGetAttribute, int*, int, Handle, int)                          \
  F(cuMemcpyDtoH_v2, void*, uint64_t, size_t)                              \
  F(cuPointerGetAttributes, unsigned, PointerAttribute*, void**, uint64_t) \
  F(cuMemGetAddressRange_v2, uint64_t*, size_t*, uint64_t)                 \
  F(cuMemcpy, uint64_t, uint64_t, size_t)                                  \
  F(cuIpcOpenMemHandle_v2, uint64_t*, SharedAllocation, unsigned)          \
  F(cuIpcCloseMemHandle, uint64_t)                                         \
  F(cuDeviceGetUuid_v2, char*, int)                                        \
  F(cuKernelGetFunction, Handle*, Handle)                                  \
  F(cuFuncGetModule, Handle*, Handle)                                      \
  F(cuModuleGetGlobal_v2, uint64_t*, size_t*, Handle, const char*)         \
  F(cuLaunchHostFunc, Handle, void (*)(void*), void*)                      \
  F(cuEventCreate, Handle*, unsigned)                                      \
  F(cuEventRecord, Handle, Handle)                                         \
  F(cuEventElapsedTime, float*, Handle, Handle)                            \
  F(cuEventDestroy_v2, Handle)                                             \
  F(cuGetErrorName, Status, const char**)

// Before CUDA 12.4, all are null.
#define RCPNB_LATER_DRIVER_FUNCTIONS(F)                              \
  F(cuFuncGetParamInfo, Handle, size_t, size_t*, size_t*)            \
  F(cuKernelGetParamInfo, Handle, size_t, size_t*, size_t*)          \
  F(cuFuncLoad, Handle)                                              \
  F(cuModuleGetFunctionCount, unsigned*, Handle)                     \
  F(cuGraphGetNodes, Handle, Handle*, size_t*)                       \
  F(cuGraphNodeGetType, Handle, NodeKind*)                           \
  F(cuGraphChildGraphNodeGetGraph, Handle, Handle*)                  \
  F(cuGraphKernelNodeGetParams_v2, Handle, KernelNode*)              \
  F(cuGraphKernelNodeGetAttribute, Handle, LaunchAttributeId, void*) \
  F(cuGraphMemsetNodeGetParams, Handle, FillNode*)                   \
  F(cuGraphMemcpyNodeGetParams, Handle, CopyNode*)                   \
  F(cuGraphGetEdges_v2, Handle, Handle*, Handle*, void*, size_t*)    \
  F(cuFuncGetName, const char**, Handle)

#define RCPNB_CUPTI_FUNCTIONS(F)                                        \
  F(cuptiGetVersion, uint32_t*)                                         \
  F(cuptiGetTimestamp, uint64_t*)                                       \
  F(cuptiSubscribe, Handle*, Callback, void*)                           \
  F(cuptiUnsubscribe, Handle)                                           \
  F(cuptiFinalize)                                                      \
  F(cuptiGetCallbackName, Domain, uint32_t, const char**)               \
  F(cuptiEnableDomain, uint32_t, Handle, Domain)                        \
  F(cuptiEnableCallback, uint32_t, Handle, Domain, uint32_t)            \
  F(cuptiActivityRegisterCallbacks, BufferRequest, BufferReturn)        \
  F(cuptiActivityEnable, ActivityKind)                                  \
  F(cuptiActivityDisable, ActivityKind)                                 \
  F(cuptiActivityFlushAll, uint32_t)                                    \
  F(cuptiActivityGetNextRecord, uint8_t*, size_t, const ActivityKind**) \
  F(cuptiGetContextId, Handle, uint32_t*)                               \
  F(cuptiGetStreamIdEx, Handle, Handle, uint8_t, uint32_t*)

// Tracing works without these, and NVIDIA means to drop some. Each may be null.
#define RCPNB_OPTIONAL_CUPTI_FUNCTIONS(F)                         \
  F(cuptiGetGraphNodeId, Handle, uint64_t*)                       \
  F(cuptiActivityRegisterTimestampCallback, uint64_t (*)())       \
  F(cuptiActivitySetAttribute, uint32_t, size_t*, void*)          \
  F(cuptiActivityGetNumDroppedRecords, Handle, uint32_t, size_t*)

#define RCPNB_DECLARE(name, ...) Status (*name)(__VA_ARGS__) = nullptr;
struct Libraries {
  RCPNB_DRIVER_FUNCTIONS(RCPNB_DECLARE)
  RCPNB_LATER_DRIVER_FUNCTIONS(RCPNB_DECLARE)
  RCPNB_CUPTI_FUNCTIONS(RCPNB_DECLARE)
  RCPNB_OPTIONAL_CUPTI_FUNCTIONS(RCPNB_DECLARE)
  void* cupti = nullptr;
  std::string* cupti_path = nullptr;
};
#undef RCPNB_DECLARE

// Once found they stay, since CUPTI cannot be unloaded.
extern Libraries nv;

// Whether the program has started CUDA. We never do, as a process cannot fork after that.
bool open_running_driver();
bool open_driver();  // for when the driver itself is calling
int driver_version();

// The copy that is in the process already, else the first of these that the driver can run.
bool open_cupti(const std::vector<std::string>& paths);
void open_metrics_library();  // before any use of the counters
std::string cupti_status_name(Status status, void* cupti = nv.cupti);
std::string driver_status_name(Status status);

// While one lives, this thread's CUDA calls are ours and are passed over.
struct OwnCalls {
  OwnCalls() { ++depth; }
  OwnCalls(const OwnCalls&) = delete;
  ~OwnCalls() { --depth; }
  static inline thread_local int depth = 0;
  static inline thread_local bool are_copies = false;  // whose work the trace must leave out
};

}  // namespace rcpnb::cuda
