#include "cuda/subscription.h"

#include <cstdlib>
#include <mutex>
#include <utility>

#include "cuda/activity.h"
#include "cuda/calls.h"
#include "cuda/contexts.h"
#include "cuda/counters.h"
#include "cuda/describe.h"
#include "cuda/graph_nodes.h"
#include "cuda/graphs.h"
#include "cuda/kernel_code.h"
#include "cuda/libraries.h"
#include "cuda/stack_sizes.h"
#include "interpose/imports.h"
#include "interpose/thunks.h"
#include "recorder/agent.h"
#include "recorder/process_state.h"

namespace rcpnb::cuda::subscription {
namespace {

constexpr uint32_t kCupti12_6 = 24;
constexpr std::chrono::seconds kWaitBeforeRelease{2}, kWaitBeforeTakingOver{10};

struct State {
  std::mutex mutex;
  std::atomic<Handle> subscriber{nullptr};
};
ProcessState<State> state;
thread_local Handle finalizing = nullptr;

void on_event(Domain domain, uint32_t callback, const void* details) {
  const auto& data = *static_cast<const CallbackData*>(details);
  if (domain == kResourceDomain) {
    if (callback == kGraphNodeCloned) return graph_nodes::on_cloned(*static_cast<const ResourceData*>(details)->graph);
    if (callback == kGraphNodeMade) {
      calls::on_graph_node();
      return graph_nodes::on_made(*static_cast<const ResourceData*>(details)->graph);
    }
    if (callback == kModuleLoaded) return graphs::on_module(*static_cast<const ResourceData*>(details)->module);
    if (callback == kModuleLaunched) {
      graphs::on_module(*static_cast<const ResourceData*>(details)->module);
      kernel_code::on_module(*static_cast<const ResourceData*>(details)->module);
      return counters::keep_cubin(*static_cast<const ResourceData*>(details)->module);
    }
    if (!OwnCalls::depth) counters::forget(static_cast<const ResourceData*>(details)->context);
    kernel_code::forget_handles();
    contexts::forget(static_cast<const ResourceData*>(details)->context);
  } else if (!OwnCalls::depth) {
    Function& function = function_of(domain, callback);
    if (function.role == Role::ignored) return;
    data.is_exit ? calls::leave(domain, function, data) : calls::enter(function, data);
  } else if (finalizing && data.is_exit) {
    nv.cuptiUnsubscribe(std::exchange(finalizing, nullptr));
    nv.cuptiFinalize();
  } else if (OwnCalls::are_copies) {
    activity::leave_out(data.correlation);
  }
}

void callback_for_cupti(void*, Domain domain, uint32_t callback, const void* details) {
  guarded([&] { on_event(domain, callback, details); });
}

Status listen(Handle subscriber) {
  learn_functions();
  for (ResourceEvent event : {kContextEnding, kGraphNodeMade, kGraphNodeCloned}) nv.cuptiEnableCallback(1, subscriber, kResourceDomain, event);
  for (ResourceEvent event : {kModuleLoaded, kModuleLaunched}) nv.cuptiEnableCallback(counters::armed(), subscriber, kResourceDomain, event);
  for (Domain domain : {kDriverDomain, kRuntimeDomain}) {
    if (const Status status = nv.cuptiEnableDomain(1, subscriber, domain)) return status;
    for (uint32_t callback = 1; callback < kMostCallbacks; ++callback) {
      const Function& function = function_of(domain, callback);
      if (function.role == Role::ignored && !function.name.empty()) nv.cuptiEnableCallback(0, subscriber, domain, callback);
    }
  }
  return 0;
}

// Until it is finalized, CUPTI slows every launch. Before 12.6, doing so breaks CUDA graphs.
bool may_finalize() {
  const char* wish = std::getenv("TEARDOWN_CUPTI");
  uint32_t version = 0;
  return !(wish && *wish == '0') && nv.cuptiGetVersion(&version) == 0 && version >= kCupti12_6;
}

uint64_t cuptis_usual_clock() { return static_cast<uint64_t>(std::chrono::system_clock::now().time_since_epoch().count()); }

// PyTorch stays subscribed after profiling. It is known by the clock that it gives CUPTI.
bool has_torchs_clock() {
  uint64_t cuptis_ns = 0;
  return nv.cuptiGetTimestamp(&cuptis_ns) == 0 && std::llabs(static_cast<int64_t>(cuptis_ns - cuptis_usual_clock())) > 1'000'000'000 &&
         std::llabs(static_cast<int64_t>(cuptis_ns - now_ns())) > 1'000'000'000;
}

void leave(bool finalize) {
  const OwnCalls ours;
  const std::lock_guard lock(state->mutex);
  const Handle subscriber = state->subscriber.exchange(nullptr);
  if (!subscriber) return;
  counters::disarm();
  graphs::reset();
  activity::stop();
  if (const Status fault = contexts::fault()) report_missing_data("fault", driver_status_name(fault));
  finalizing = subscriber;
  // It is safe only at the end of a call, so we make one.
  if (finalize && contexts::are_idle() && !calls::any_in_flight() && may_finalize()) {
    nv.cuptiEnableDomain(1, subscriber, kDriverDomain);
    driver_version();
  }
  if (!std::exchange(finalizing, nullptr)) return;
  nv.cuptiUnsubscribe(subscriber);
  // The next client may count on it.
  if (nv.cuptiActivityRegisterTimestampCallback) nv.cuptiActivityRegisterTimestampCallback(cuptis_usual_clock);
}

// Another client would fail to start, in PyTorch's case for good, or would take our records.
template <typename... Arguments>
Status release_cupti_first(Status (*function)(Arguments...), Arguments... arguments) {
  guarded([] {
    if (!is_held()) return;
    contexts::begin_wait();
    contexts::wait_is_under_way(kWaitBeforeRelease);
    report_missing_data("gave way");
    end();
  });
  return function(arguments...);
}

using OtherClientThunks = interpose::Thunks<release_cupti_first<void*, void*, void*, void*>>;
const interpose::Watch other_clients[] RCPNB_AGENT = {
    {"cuptiSubscribe", OtherClientThunks::wrap, OtherClientThunks::unwrap},
    {"cuptiSubscribe_v2", OtherClientThunks::wrap, OtherClientThunks::unwrap},
    {"cuptiActivityRegisterCallbacks", OtherClientThunks::wrap, OtherClientThunks::unwrap},
    {"cuptiActivityRegisterTimestampCallback", OtherClientThunks::wrap, OtherClientThunks::unwrap}};

Status subscribe(bool torch_profiler_is_idle, Handle& subscriber) {
  const Status status = nv.cuptiSubscribe(&subscriber, callback_for_cupti, nullptr);
  if (status != kAnotherSubscriber || !torch_profiler_is_idle || !has_torchs_clock() || !may_finalize()) return status;
  Handle context = nullptr;
  nv.cuCtxGetCurrent(&context);
  contexts::mark_used(context);
  contexts::begin_wait();
  if (contexts::wait_is_under_way(kWaitBeforeTakingOver)) return status;
  nv.cuptiActivityFlushAll(kForcedFlush);
  nv.cuptiFinalize();  // PyTorch sets up all that it needs each time that it profiles
  return nv.cuptiSubscribe(&subscriber, callback_for_cupti, nullptr);
}

}  // namespace

void begin(const Recording& recording) {
  const OwnCalls ours;
  const std::lock_guard lock(state->mutex);
  if (state->subscriber) return;
  const Control& settings = recording.settings;
  if (!open_cupti(texts_in(settings.cupti_paths))) return report_missing_data("no cupti", std::to_string(driver_version() / 1000));
  contexts::reset();
  Handle subscriber = nullptr;
  Status status = subscribe(settings.flags & kTorchProfilerIsIdle, subscriber);
  if (status) return report_missing_data(status == kAnotherSubscriber ? "taken" : "refused", cupti_status_name(status));
  demangles = !(settings.flags & kMangledNames);
  calls::reset();
  graph_nodes::reset();
  kernel_code::reset();
  stack_sizes::reset();
  counters::arm(recording.helper_folder());
  state->subscriber = subscriber;
  // Registered after the driver's and CUPTI's own handlers, so it runs before them.
  [[maybe_unused]] static const int registered = std::atexit([] { guarded([] { leave(false); }); });
  status = activity::start(recording.scope >= Recording::Scope::program);
  if (const Status later = listen(subscriber); status || later) report_missing_data("refused", cupti_status_name(status ? status : later));
}

void listen_for_code(bool is_wanted) {
  if (const Handle subscriber = state->subscriber) nv.cuptiEnableCallback(is_wanted || counters::armed(), subscriber, kResourceDomain, kModuleLaunched);
}

bool is_held() { return state->subscriber; }

void end() { leave(true); }

void forget_after_fork() {
  state.abandon();
  activity::forget_after_fork();
  contexts::forget_after_fork();
  counters::forget_after_fork();
  graph_nodes::forget_after_fork();
  graphs::forget_after_fork();
  kernel_code::forget_after_fork();
  stack_sizes::forget_after_fork();
}

}  // namespace rcpnb::cuda::subscription
