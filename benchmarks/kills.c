// Calls OpenCL from several threads, and counts in a shared file what has returned. kills.py reads that file.
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { kWorkers = 4, kRounds = 50, kLaunchesPerRound = 3, kArgumentsPerLaunch = 50, kCallsAtExit = 50000 };
enum Phase { kStarting, kSettingUp, kWorking, kExiting };

typedef struct {
  _Atomic long tid, calls, launches, awaited;
} Tally;

static struct {
  _Atomic long phase;
  Tally threads[1 + kWorkers];
}* page;

static cl_device_id device;
static cl_context context;
static cl_program program;

#define COUNTED(call) ((call), ++tally->calls)

static void* work(void* own) {
  Tally* tally = own;
  tally->tid = gettid();
  cl_command_queue queue;
  cl_kernel kernel;
  const size_t one = 1;
  COUNTED(queue = clCreateCommandQueue(context, device, 0, NULL));
  COUNTED(kernel = clCreateKernel(program, "nothing", NULL));
  for (int round = 0; round < kRounds; ++round) {
    for (int launch = 0; launch < kLaunchesPerRound; ++launch) {
      for (int each = 0; each < kArgumentsPerLaunch; ++each) {
        const long place = tally->calls;
        COUNTED(clSetKernelArg(kernel, 0, sizeof place, &place));
      }
      COUNTED(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &one, NULL, 0, NULL, NULL));
      ++tally->launches;
    }
    COUNTED(clFinish(queue));
    tally->awaited = tally->launches;
  }
  COUNTED(clReleaseKernel(kernel));
  COUNTED(clReleaseCommandQueue(queue));
  return NULL;
}

// As a C++ program's static objects do.
static void tidy_up(void) {
  Tally* tally = page->threads;
  for (int each = 0; each < kCallsAtExit / 2; ++each) {
    COUNTED(clRetainProgram(program));
    COUNTED(clReleaseProgram(program));
  }
  COUNTED(clReleaseProgram(program));
  COUNTED(clReleaseContext(context));
}

int main(int argc, char** argv) {
  page = mmap(NULL, sizeof *page, PROT_READ | PROT_WRITE, MAP_SHARED, open(argv[argc - 1], O_RDWR), 0);
  Tally* tally = page->threads;
  tally->tid = gettid();
  page->phase = kSettingUp;
  const char* source = "kernel void nothing(long x) {}";
  cl_platform_id platform;
  cl_int status;
  COUNTED(clGetPlatformIDs(1, &platform, NULL));
  COUNTED(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
  COUNTED(context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL));
  COUNTED(program = clCreateProgramWithSource(context, 1, &source, NULL, NULL));
  COUNTED(status = clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
  if (status != CL_SUCCESS) return 1;
  page->phase = kWorking;
  pthread_t threads[kWorkers];
  for (int each = 0; each < kWorkers; ++each) pthread_create(&threads[each], NULL, work, &page->threads[1 + each]);
  for (int each = 0; each < kWorkers; ++each) pthread_join(threads[each], NULL);
  page->phase = kExiting;
  return atexit(tidy_up);
}
