#include "recorder/agent.h"

#include <dlfcn.h>

#include <climits>
#include <cstdlib>

#include "cuda/activity.h"
#include "cuda/contexts.h"
#include "cuda/counters.h"
#include "cuda/describe.h"
#include "cuda/libraries.h"
#include "cuda/nvtx.h"
#include "cuda/subscription.h"
#include "interpose/lookup.h"
#include "recorder/child_recording.h"
#include "recorder/exports.h"
#include "recorder/recording.h"

namespace rcpnb::cuda {
namespace {

// The driver and NVTX each load the library that their variable names, when they start.
constexpr const char *kDriverVariable = "CUDA_INJECTION64_PATH", *kNvtxVariable = "NVTX_INJECTION64_PATH";

thread_local bool is_inside_init = false;  // where the driver must not be asked whether it runs

std::string own_path() {
  Dl_info info;
  char path[PATH_MAX];
  return dladdr(reinterpret_cast<void*>(own_path), &info) && realpath(info.dli_fname, path) ? path : "";
}

bool names_us(const char* variable) {
  const char* value = std::getenv(variable);
  return value && value == own_path();
}

// Null also on a machine without the driver.
std::shared_ptr<Recording> recording_with_cuda() {
  const std::shared_ptr<Recording> recording = Recording::current();
  return recording && recording->settings.flags & kHasNvidiaDriver ? recording : nullptr;
}

class CudaAgent final : public Agent {
  void attach(bool) override {
    const auto recording = recording_with_cuda();
    if (!recording) return;
    interpose::set_variable(kNvtxVariable, own_path().c_str(), false);
    nvtx::attach();
    if (!is_inside_init && open_running_driver()) {
      subscription::begin(*recording);
      return counters::warm_up();
    }
    interpose::set_variable(kDriverVariable, own_path().c_str(), false);
    if (!names_us(kDriverVariable)) report_missing_data("taken", std::getenv(kDriverVariable));
  }

  void detach() override {
    for (const char* variable : {kDriverVariable, kNvtxVariable}) {
      // A worker may start CUDA between its parent's profiles.
      if (names_us(variable) && !child_recording::is_descendant()) interpose::unset_variable(variable);
    }
    nvtx::detach();
    subscription::end();
  }

  size_t collect(bool flush) override {
    if (!subscription::is_held()) return 0;
    if (flush) owes_wait_ = true;
    // A wait that is under way may be an earlier one, which does not cover the latest work.
    if (!contexts::wait_is_under_way() && owes_wait_.exchange(false)) contexts::begin_wait();
    if (contexts::wait_is_under_way(std::chrono::milliseconds(2)) || owes_wait_) return 1;
    activity::fetch_finished();
    return 0;
  }

  bool may_wait_at_exit() override { return true; }  // the driver keeps alive the host memory that it uses

  void forget_after_fork() override {
    nvtx::forget_after_fork();
    subscription::forget_after_fork();
  }

  std::atomic<bool> owes_wait_{true};
};

CudaAgent agent RCPNB_AGENT;

}  // namespace
}  // namespace rcpnb::cuda

// Called by the driver from within cuInit.
RCPNB_EXPORT int InitializeInjection() {
  using namespace rcpnb::cuda;
  is_inside_init = true;
  rcpnb::guarded(rcpnb::child_recording::catch_up);
  is_inside_init = false;
  rcpnb::guarded([] {
    if (const auto recording = recording_with_cuda(); recording && open_driver()) subscription::begin(*recording);
  });
  return 1;
}
