#include "opencl/pending_events.h"

#include <algorithm>

#include "opencl/missing_data.h"
#include "opencl/query.h"
#include "recorder/thread_log.h"

namespace rcpnb::opencl {

// Past this the program helps the collector, which keeps memory bounded.
constexpr size_t kCollectorsLag = 1 << 16;

bool PendingEvents::add(const Command& command) {
  {
    const std::lock_guard lock(mutex_);
    if (!closed_) {
      commands_.push_back(command);
      return commands_.size() >= (reader_ == Reader::program ? collect_at_ : collect_at_ + kCollectorsLag);
    }
  }
  cl_.clReleaseEvent(command.event);
  return false;
}

bool PendingEvents::read_times(const Command& command, Wait wait) {
  int32_t status = CL_COMPLETE;
  const int32_t answer = cl_.clGetEventInfo(command.event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status,
                                            reinterpret_cast<char*>(&status), nullptr);
  if (answer != CL_SUCCESS) {  // after a kernel's fault, NVIDIA refuses to tell of any command, good or bad
    if (!is_refused_.exchange(true)) report_missing_data("events refused", std::to_string(answer));
    cl_.clReleaseEvent(command.event);
    return true;
  }
  if (status > CL_COMPLETE) return false;
  TimingRecord timing{};
  timing.command = command.record;
  ThreadLog* log = ThreadLog::current();
  if (log) timing.done_by_ns = command.enqueued_ns <= wait.start_ns ? wait.end_ns : log->clock.now();
  timing.outcome = Outcome::failed;
  if (status == CL_COMPLETE) {
    const bool timed = cl_.clGetEventProfilingInfo(command.event, CL_PROFILING_COMMAND_END, sizeof timing.end,
                                                   reinterpret_cast<char*>(&timing.end), nullptr) == CL_SUCCESS;
    timing.outcome = timed ? Outcome::timed : Outcome::untimed;
    timing.queued = query<uint64_t>(cl_.clGetEventProfilingInfo, command.event, CL_PROFILING_COMMAND_QUEUED);
    timing.submit = query<uint64_t>(cl_.clGetEventProfilingInfo, command.event, CL_PROFILING_COMMAND_SUBMIT);
    timing.start = query<uint64_t>(cl_.clGetEventProfilingInfo, command.event, CL_PROFILING_COMMAND_START);
  }
  if (log) log->add(timing);
  cl_.clReleaseEvent(command.event);
  return true;
}

size_t PendingEvents::collect(Wait wait, bool thorough) {
  // Bounds the work per wait when an out-of-order queue has many commands running.
  const size_t timeout = thorough ? SIZE_MAX : out_of_order_ ? 32 : 1;
  std::vector<Command> running;
  std::unique_lock lock(mutex_);
  while (!commands_.empty() && running.size() < timeout) {
    const Command command = commands_.front();
    commands_.pop_front();
    ++being_read_;
    lock.unlock();
    const bool done = read_times(command, wait);
    lock.lock();
    if (done) {
      --being_read_;
    } else {
      running.push_back(command);
    }
  }
  being_read_ -= running.size();
  commands_.insert(commands_.begin(), running.begin(), running.end());
  const size_t left = commands_.size() + being_read_;
  // Small batches are still in the processor's and the allocator's caches; a device that has
  // fallen behind is asked less often.
  collect_at_ = left + std::clamp<size_t>(left, 4, 64);
  const bool closed_meanwhile = closed_;
  lock.unlock();
  if (closed_meanwhile) close();
  return left;
}

void PendingEvents::collect_after_wait(Wait wait) {
  if (reader_ != Reader::collector) {
    collect(wait);
  } else if (wait.end_ns) {
    const std::lock_guard lock(mutex_);
    last_wait_ = wait;
  }
}

void PendingEvents::collect_in_background() {
  if (reader_ == Reader::program) return;
  std::unique_lock lock(mutex_);
  const Wait wait = last_wait_;
  lock.unlock();
  collect(wait);
}

bool PendingEvents::holds(Handle event) {
  const std::lock_guard lock(mutex_);
  return std::any_of(commands_.rbegin(), commands_.rend(), [&](const Command& each) { return each.event == event; });
}

bool PendingEvents::is_running() {
  collect({});
  std::unique_lock lock(mutex_);
  if (commands_.empty()) return false;
  // Taken out, so that no other thread releases it meanwhile.
  const Command oldest = commands_.front();
  commands_.pop_front();
  ++being_read_;
  lock.unlock();
  const bool running = query<int32_t>(cl_.clGetEventInfo, oldest.event, CL_EVENT_COMMAND_EXECUTION_STATUS) == CL_RUNNING;
  lock.lock();
  --being_read_;
  commands_.push_front(oldest);
  return running;
}

bool PendingEvents::uses_host_memory() {
  const std::lock_guard lock(mutex_);
  return std::any_of(commands_.begin(), commands_.end(), [](const Command& each) { return each.uses_host_memory; });
}

bool PendingEvents::empty() {
  const std::lock_guard lock(mutex_);
  return commands_.empty() && !being_read_;
}

void PendingEvents::close() {
  std::deque<Command> abandoned;
  {
    const std::lock_guard lock(mutex_);
    closed_ = true;
    abandoned.swap(commands_);
  }
  for (const Command& command : abandoned) cl_.clReleaseEvent(command.event);
}

}  // namespace rcpnb::opencl
