// An OpenCL driver that runs nothing, and describes kernels as NVIDIA's or AMD's does (STAND_IN_VENDOR).
// A program's binary is its source. Its first number is the registers, unless a build option caps them.
#include <CL/cl_icd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct Object {
  cl_icd_dispatch* table;
  struct Object* program;
  char *text, *options;
  cl_ulong local_bytes;
} Object;

static cl_icd_dispatch table;
static Object platform = {&table}, device = {&table}, context = {&table};

static int is_nvidia(void) { return !strcmp(getenv("STAND_IN_VENDOR"), "nvidia"); }

static Object* make(cl_int* status, const char* text, size_t size) {
  Object* made = calloc(1, sizeof *made);
  *made = (Object){&table, NULL, strndup(text, size ? size : strlen(text)), ""};
  if (status) *status = CL_SUCCESS;
  return made;
}

static cl_int give(const void* source, size_t size, void* value, size_t* size_ret) {
  if (value) memcpy(value, source, size);
  if (size_ret) *size_ret = size;
  return CL_SUCCESS;
}
#define ANSWER size_t size, void *value, size_t *size_ret
#define TEXT(text) return give(text, strlen(text) + 1, value, size_ret)
#define NUMBER(type, number) return give(&(type){number}, sizeof(type), value, size_ret)

static size_t registers(Object* program) {
  const char* cap = strstr(program->options, "maxrregcount=");
  return strtoul(cap ? strchr(cap, '=') + 1 : strpbrk(program->text, "0123456789"), NULL, 10);
}

static cl_int platform_info(Object* self, cl_uint name, ANSWER) {
  if (name == CL_PLATFORM_NAME) TEXT(is_nvidia() ? "NVIDIA CUDA" : "AMD Accelerated Parallel Processing");
  TEXT(name == CL_PLATFORM_EXTENSIONS ? "cl_khr_icd" : name == CL_PLATFORM_VERSION ? "OpenCL 1.2 stand-in" : "stand-in");
}

static cl_int device_info(Object* self, cl_uint name, ANSWER) {
  switch (name) {
    case CL_DEVICE_TYPE: NUMBER(cl_ulong, CL_DEVICE_TYPE_GPU);
    case CL_DEVICE_PLATFORM: NUMBER(void*, &platform);
    case CL_DEVICE_NAME: TEXT(is_nvidia() ? "Stand-in H100" : "gfx1030:xnack-");
    case CL_DEVICE_VERSION: case CL_DEVICE_VENDOR: case CL_DRIVER_VERSION: TEXT("OpenCL 1.2 stand-in");
    case CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV: NUMBER(cl_uint, 9);
    case CL_DEVICE_COMPUTE_CAPABILITY_MINOR_NV: NUMBER(cl_uint, 0);
  }
  return CL_INVALID_VALUE;
}

static cl_int context_info(Object* self, cl_uint name, ANSWER) {
  if (name == CL_CONTEXT_DEVICES) NUMBER(void*, &device);
  NUMBER(cl_uint, 1);
}

static cl_int queue_info(Object* self, cl_uint name, ANSWER) {
  if (name == CL_QUEUE_PROPERTIES) NUMBER(cl_ulong, CL_QUEUE_PROFILING_ENABLE);
  if (name == CL_QUEUE_REFERENCE_COUNT) NUMBER(cl_uint, 2);
  NUMBER(void*, name == CL_QUEUE_DEVICE ? &device : &context);
}

static cl_int program_info(Object* self, cl_uint name, ANSWER) {
  if (name == CL_PROGRAM_BINARY_SIZES) NUMBER(size_t, strlen(self->text) + 1);
  if (name == CL_PROGRAM_BINARIES) return give(self->text, strlen(self->text) + 1, *(char**)value, NULL);
  if (name == CL_PROGRAM_NUM_DEVICES) NUMBER(cl_uint, 1);
  NUMBER(void*, name == CL_PROGRAM_DEVICES ? &device : &context);
}

static cl_int build_info(Object* self, Object* on, cl_uint name, ANSWER) {
  char log[256] = "";
  if (name == CL_PROGRAM_BUILD_OPTIONS) TEXT(self->options);
  // Like the real one, it is silent when its cache hits. Only a whole binary has the last word.
  const int is_new = getenv("CUDA_CACHE_DISABLE") || strstr(self->text, "\n// ");
  if (strstr(self->options, "-cl-nv-verbose") && is_new && strstr(self->text, "end")) {
    if (strstr(self->text, "crash")) _Exit(9);
    sprintf(log, "ptxas info    : Compiling entry function 'k' for 'sm_90a'\nptxas info    : Used %zu registers\n", registers(self));
  }
  TEXT(log);
}

static cl_int kernel_info(Object* self, cl_uint name, ANSWER) {
  if (name == CL_KERNEL_FUNCTION_NAME) TEXT(self->text);
  NUMBER(void*, self->program);
}

static cl_int group_info(Object* self, Object* on, cl_uint name, ANSWER) { NUMBER(size_t, name == CL_KERNEL_LOCAL_MEM_SIZE ? self->local_bytes : name == CL_KERNEL_PRIVATE_MEM_SIZE ? 16 : 256); }
static cl_int amd_info(Object* self, Object* on, cl_uint name, ANSWER) { NUMBER(size_t, name == 13 ? registers(self->program) : name == 11 ? 30 : 64); }

static cl_int event_info(Object* self, cl_uint name, ANSWER) {
  if (getenv("STAND_IN_HAS_FAULTED")) return -9999;
  if (name != CL_EVENT_COMMAND_EXECUTION_STATUS) return CL_INVALID_VALUE;
  NUMBER(cl_int, CL_COMPLETE);
}

static cl_int devices(Object* self, cl_ulong type, cl_uint room, Object** found, cl_uint* count) {
  if (count) *count = 1;
  return give(&(Object*){&device}, sizeof(Object*), found, NULL);
}

static Object* create_context(void* properties, cl_uint count, void* list, void* callback, void* data, cl_int* status) {
  if (status) *status = CL_SUCCESS;
  return &context;
}
static Object* create_queue(Object* in, Object* on, cl_ulong flags, cl_int* status) { return make(status, "", 0); }
static Object* from_binary(Object* in, cl_uint count, void* list, size_t* sizes, char** binaries, cl_int* each, cl_int* status) { return make(status, *binaries, *sizes); }
static cl_int build(Object* self, cl_uint count, void* list, const char* options) { return self->options = strdup(options ? options : ""), CL_SUCCESS; }
static cl_int set_argument(Object* self, cl_uint index, size_t size) { return self->local_bytes = size, CL_SUCCESS; }
static cl_int succeed(void) { return CL_SUCCESS; }
static cl_int refuse(void) { return CL_INVALID_VALUE; }

static Object* create_kernel(Object* program, const char* name, cl_int* status) {
  Object* kernel = make(status, name, 0);
  kernel->program = program;
  return kernel;
}

static cl_int launch(Object* queue, Object* kernel, cl_uint axes, void* offset, size_t* global, size_t* local, cl_uint waits, void* list, Object** event) {
  // For the stand-in rocprofv3. As in AMD's driver, each queue submits from a thread of its own.
  FILE* log = getenv("STAND_IN_DISPATCHES") ? fopen(getenv("STAND_IN_DISPATCHES"), "a") : NULL;
  if (log) {
    size_t items = 1, group = local ? 1 : 256;
    for (cl_uint axis = 0; axis < axes; ++axis) items *= global[axis], group *= local ? local[axis] : 1;
    fprintf(log, "%d\t%zu\t%s\t%zu\t%zu\t%zu\n", getpid(), (size_t)queue % 1000003, kernel->text, items, group, (size_t)kernel->local_bytes);
    fclose(log);
  }
  if (event) *event = make(NULL, "", 0);
  return CL_SUCCESS;
}

static void* extension(Object* self, const char* name) { return strcmp(name, "clGetKernelInfoAMD") ? NULL : (void*)amd_info; }

static cl_int platforms(cl_uint room, Object** found, cl_uint* count) {
  if (!table.clGetPlatformInfo) {
    for (size_t slot = 0; slot < sizeof table / sizeof(void*); ++slot) ((void**)&table)[slot] = succeed;
#define SET(name, function) table.name = (void*)function
    SET(clGetPlatformInfo, platform_info), SET(clGetDeviceIDs, devices), SET(clGetDeviceInfo, device_info);
    SET(clCreateContext, create_context), SET(clGetContextInfo, context_info);
    SET(clCreateCommandQueue, create_queue), SET(clGetCommandQueueInfo, queue_info);
    SET(clCreateProgramWithBinary, from_binary), SET(clBuildProgram, build);
    SET(clGetProgramInfo, program_info), SET(clGetProgramBuildInfo, build_info);
    SET(clCreateKernel, create_kernel), SET(clSetKernelArg, set_argument), SET(clEnqueueNDRangeKernel, launch);
    SET(clGetKernelInfo, kernel_info), SET(clGetKernelWorkGroupInfo, group_info);
    SET(clGetEventInfo, event_info), SET(clGetEventProfilingInfo, refuse), SET(clGetExtensionFunctionAddressForPlatform, extension);
  }
  return devices(NULL, 0, room, NULL, count), give(&(Object*){&platform}, sizeof(Object*), found, NULL);
}

void* clGetExtensionFunctionAddress(const char* name) {
  return !strcmp(name, "clIcdGetPlatformIDsKHR") ? (void*)platforms : !strcmp(name, "clGetPlatformInfo") ? (void*)platform_info : NULL;
}
