#include "cuda/counters.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <mutex>
#include <optional>
#include <shared_mutex>
#include <unordered_set>
#include <utility>

#include "cuda/activity.h"
#include "cuda/capture.h"
#include "cuda/contexts.h"
#include "cuda/describe.h"
#include "cuda/libraries.h"
#include "cuda/range_profiler.h"
#include "helper/channel.h"
#include "recorder/agent.h"
#include "recorder/files.h"
#include "recorder/process_state.h"
#include "recorder/recording.h"

namespace rcpnb::cuda::counters {
namespace {

using helper::Operation, helper::Reply, helper::Request;
using namespace std::chrono_literals;

constexpr int64_t kCudaGreeting = 1, kWarmUpGreeting = 2;
enum Answer : int64_t { kDone, kCuptiFailed, kLaunchFailed, kOthersBusy, kStillBusy, kOldDriver, kUnreadable };
enum Subject : uint64_t { kChip, kLaunch, kAllocations };

// One recording's state. A thread whose call outlasts the recording keeps it alive.
struct Session {
  std::string folder;
  std::shared_timed_mutex memory;
  std::mutex asking;  // from the greeting to the helper's last word; guards what follows
  std::unordered_set<std::string> declined;   // symbols, alone or followed by sizes
  std::unordered_set<uint32_t> host_writers;  // threads that have made host memory that the GPU can reach
  RangeProfiler profiler;
};

struct Shared {
  std::mutex mutex;
  std::shared_ptr<Session> session;
};
ProcessState<Shared> shared;

std::shared_ptr<Session> current_session() {
  const std::lock_guard lock(shared->mutex);
  return shared->session;
}

Reply failure(const CuptiFailure& cause) { return {kCuptiFailed, cause.function + '\0' + cause.status}; }

bool goes_into_graph(Handle stream) {
  int capture = 0;
  return contexts::is_capturing() || (stream && nv.cuStreamIsCapturing(stream, &capture) == 0 && capture);
}

Answer wait_for(Handle context) {
  if (contexts::wait_is_under_way()) return kStillBusy;  // an earlier launch has used up the patience
  contexts::notice_use(context);
  contexts::begin_wait();
  return contexts::wait_is_under_way(30s) ? kStillBusy : kDone;
}

// What a thread holds during a call that may change memory.
class Hold {
 public:
  explicit Hold(std::shared_ptr<Session> session) : session_(std::move(session)), changing_(session_->memory) {}

  void offer(const Launch& launch, const CallbackData& data, const Call& call) {
    changing_.unlock();  // or two launching threads would wait for each other
    asking_ = std::unique_lock(session_->asking);
    launch_ = launch;
    name_and_shape_ = data.symbol + std::string(reinterpret_cast<const char*>(launch.shape), offsetof(LaunchShape, shared_bytes));
    if (armed() && !session_->declined.count(data.symbol) && !session_->declined.count(name_and_shape_)) {
      nv.cuCtxGetDevice(&device_);
      Reply greeting{kCudaGreeting, {}};
      greeting.add(getpid(), call.log()->tid, call.start_ns(), session_->host_writers.size());
      for (uint32_t thread : session_->host_writers) greeting.add(thread);
      greeting.data += device_name(device_) + '\0' + *nv.cupti_path + '\0' + data.symbol + '\0' + kernel_name(data.symbol);
      channel_.emplace(session_->folder);
      if (serve(greeting, data)) return;
    }
    let_go();
  }

  void notice_code(const ModuleData& module) {
    if (wants_code_ && code_.empty() && module.code) code_.assign(module.code, module.code_size);
  }

  void finish(const CallbackData& data) {
    if (!channel_) return;
    const uint64_t end_ns = now_ns();
    Reply reply;
    try {
      if (is_profiled_) reply.data = session_->profiler.stop();
    } catch (const CuptiFailure& cause) {
      session_->profiler.disable();  // until then it refuses everything
      reply = failure(cause);
    }
    if (data.result && *data.result) reply = {kLaunchFailed, driver_status_name(*data.result)};
    serve(reply, data);
    // A kernel that faulted stays unfinished.
    if (is_profiled_ && reply.status == kDone) activity::set_measured_time(data.correlation, duration_ns_, end_ns);
    let_go();
  }

 private:
  // Answers the helper. Gives true if an answer has to wait for the launch.
  bool serve(Reply reply, const CallbackData& data) {
    for (Request request; channel_->send(reply) && channel_->receive(request);) {
      try {
        if (request.operation == Operation::done) {
          decline(request.words[0], data.symbol);
          duration_ns_ = request.words[1];
          return false;
        }
        if (request.operation == Operation::run) start(data.context, request);
        if (!data.is_exit && (request.operation == Operation::run || request.operation == Operation::launch)) return true;
        reply = answer(request, data.context);
      } catch (const CuptiFailure& cause) {
        session_->profiler.disable();
        reply = failure(cause);
      }
    }
    is_armed = false;
    touch((session_->folder + "/unanswered").c_str());
    return false;
  }

  Reply answer(const Request& request, Handle context) {
    switch (request.operation) {
      case Operation::query: return query(request);
      case Operation::settle: return {settle(context, request.words[0]), {}};
      case Operation::await: return {wait_for(context), {}};
      case Operation::binary: return {kDone, std::move(code_)};
      case Operation::dump: {
        if (contexts::is_capturing()) return {kUnreadable, "a copy would spoil the graph that another thread is capturing"};
        std::string bytes(request.words[1], '\0');
        const Status status = read_memory(context, request.words[0], bytes);
        return status ? Reply{kUnreadable, driver_status_name(status)} : Reply{kDone, std::move(bytes)};
      }
      default: return {};  // the launch has been made already
    }
  }

  Reply query(const Request& request) {
    if (request.words[0] == kChip) return {kDone, session_->profiler.chip_name(device_)};
    if (request.words[0] == kAllocations) return {kDone, allocations_at(request.text)};
    const std::optional<std::string> description = launch_->description();
    return {description ? kDone : kOldDriver, description.value_or("")};
  }

  void decline(uint64_t what, const char* symbol) {
    if (what == helper::this_shape) session_->declined.insert(name_and_shape_);
    if (what == helper::this_name) session_->declined.insert(symbol);
    if (what == helper::everything) is_armed = false;
  }

  Answer settle(Handle context, bool for_counters) {
    if (!fetching_) {
      if (!alone_) alone_ = std::unique_lock(session_->memory, 3s);
      if (!alone_) return kOthersBusy;
      if (wait_for(context) != kDone) return kStillBusy;
      fetching_ = activity::hold();
    }
    if (for_counters) session_->profiler.enable(context);
    wants_code_ |= !for_counters;
    return kDone;
  }

  // The request's text is the configuration, and then the names of its metrics.
  void start(Handle context, const Request& request) {
    std::vector<std::string> metrics;
    for (size_t at = request.words[0]; at < request.text.size(); at += metrics.back().size() + 1) {
      metrics.emplace_back(request.text.c_str() + at);
    }
    session_->profiler.start(context, request.text.substr(0, request.words[0]), metrics);
    is_profiled_ = true;
  }

  void let_go() {
    channel_.reset();
    if (!armed()) session_->profiler.disable();
    duration_ns_ = 0;
    is_profiled_ = wants_code_ = false;
    code_ = {};
    fetching_ = {};
    alone_ = {};
    asking_ = {};
    changing_.lock();
  }

  const std::shared_ptr<Session> session_;
  std::shared_lock<std::shared_timed_mutex> changing_;
  std::unique_lock<std::shared_timed_mutex> alone_;
  std::unique_lock<std::mutex> asking_, fetching_;
  std::optional<helper::Channel> channel_;
  std::optional<Launch> launch_;
  std::string name_and_shape_, code_;
  int device_ = 0;
  bool is_profiled_ = false, wants_code_ = false;
  uint64_t duration_ns_ = 0;
};
thread_local Hold* hold = nullptr;

}  // namespace

void arm(const std::string& recording) {
  const KeepErrno keep_errno;
  const std::string folder = recording + "/counters";
  if (access(folder.c_str(), F_OK) != 0) return;
  const std::lock_guard lock(shared->mutex);
  shared->session = std::make_shared<Session>();
  shared->session->folder = folder;
  is_armed = true;
}

void warm_up() {
  const std::shared_ptr<Session> session = current_session();
  if (!session) return;
  const OwnCalls ours;
  const std::lock_guard lock(session->asking);
  guarded([&] {  // a failure comes again with the first launch
    int device = 0;
    nv.cuCtxGetDevice(&device);
    const std::string chip = session->profiler.chip_name(device);
    helper::Channel(session->folder).send({kWarmUpGreeting, device_name(device) + '\0' + *nv.cupti_path + '\0' + chip});
    session->profiler.initialize();
  });
}

void disarm() {
  is_armed = false;
  const std::shared_ptr<Session> session = current_session();
  if (!session) return;
  const std::lock_guard after_any_measurement(session->asking);
  session->profiler.disable();
  const std::lock_guard lock(shared->mutex);
  shared->session.reset();
}

void forget(Handle context) {
  const std::shared_ptr<Session> session = current_session();
  if (!session) return;
  const OwnCalls ours;
  const std::lock_guard lock(session->asking);
  if (session->profiler.context() == context) session->profiler.disable();
}

void forget_after_fork() {
  is_armed = false;
  shared.abandon();
}

void enter_outermost(const Function& function) {
  if (const auto session = function.role == Role::shares_host_memory ? current_session() : nullptr) {
    const std::lock_guard lock(session->asking);
    session->host_writers.insert(static_cast<uint32_t>(syscall(SYS_gettid)));
  }
  if (function.role != Role::changes_memory && function.role != Role::unloads_code && !function.launches()) return;
  if (std::shared_ptr<Session> session = current_session()) hold = new Hold(std::move(session));
}

void leave_outermost() { delete std::exchange(hold, nullptr); }

void before_launch(const Function& function, const CallbackData& data, const Call& call) {
  const KeepErrno keep_errno;
  const OwnCalls ours;
  if (!hold || !data.symbol || !data.context || !call.log() || call.log()->recording().counters_paused) return;
  const Launch launch(function, data);
  if (launch.shape && !goes_into_graph(launch.shape->stream)) hold->offer(launch, data, call);
}

void notice_code(const ModuleData& module) {
  if (hold) hold->notice_code(module);
}

void after_launch(const CallbackData& data) {
  if (!hold) return;
  const KeepErrno keep_errno;
  const OwnCalls ours;
  hold->finish(data);
}

}  // namespace rcpnb::cuda::counters
