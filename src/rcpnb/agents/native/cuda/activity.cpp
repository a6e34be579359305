#include "cuda/activity.h"

#include <condition_variable>
#include <cstdlib>
#include <optional>
#include <thread>
#include <vector>

#include "cuda/describe.h"
#include "cuda/libraries.h"
#include "recorder/agent.h"
#include "recorder/process_state.h"
#include "recorder/signals.h"

namespace rcpnb::cuda::activity {
namespace {

constexpr ActivityKind kKinds[] = {kKernel, kMemcpy, kPeerMemcpy, kMemset};
// CUPTI hands a buffer over once all work in it is done, so these two bound what a killed program loses.
constexpr size_t kBufferBytes = 256 * 1024;
constexpr std::chrono::milliseconds kInterval{200};

struct Buffer {
  std::unique_ptr<uint8_t, void (*)(void*)> bytes;
  size_t size;
  uint64_t returned_ns;
};

struct State {
  std::mutex mutex;  // never held across a call of CUPTI, whose threads take it
  std::condition_variable stopping;
  std::vector<Buffer> returned;
  bool running = false;
  std::thread fetcher;

  std::mutex fetching;
  Describer describer;
};
ProcessState<State> state;

void lend_buffer(uint8_t** buffer, size_t* size, size_t* most_records) {
  *buffer = static_cast<uint8_t*>(std::malloc(kBufferBytes));
  *size = *buffer ? kBufferBytes : 0;
  *most_records = 0;
}

void take_buffer(Handle, uint32_t, uint8_t* bytes, size_t, size_t size) {
  guarded([&] {
    Buffer buffer{{bytes, std::free}, size, now_ns()};
    const std::lock_guard lock(state->mutex);
    state->returned.push_back(std::move(buffer));
  });
}

void fetch(std::optional<uint32_t> flush) {
  const OwnCalls ours;
  const std::lock_guard one_at_a_time(state->fetching);
  if (flush) nv.cuptiActivityFlushAll(*flush);
  std::vector<Buffer> buffers;
  if (const std::lock_guard lock(state->mutex); true) buffers.swap(state->returned);
  if (size_t dropped = 0; nv.cuptiActivityGetNumDroppedRecords(nullptr, 0, &dropped) == 0 && dropped) {
    give_notice("dropped", std::to_string(dropped));
  }
  ThreadLog* log = buffers.empty() ? nullptr : ThreadLog::current();
  if (!log) return;
  for (const Buffer& buffer : buffers) {
    for (const ActivityKind* record = nullptr; nv.cuptiActivityGetNextRecord(buffer.bytes.get(), buffer.size, &record) == 0;) {
      state->describer.write(*log, record, buffer.returned_ns);
    }
  }
}

void fetch_until_stopped() {
  std::unique_lock lock(state->mutex);
  while (!state->stopping.wait_for(lock, kInterval, [] { return !state->running; })) {
    // A flush stalls launches, and a busy program's buffers come without one.
    const bool is_busy = !state->returned.empty();
    lock.unlock();
    guarded([&] { is_busy ? fetch({}) : fetch_finished(); });
    lock.lock();
  }
}

}  // namespace

Status start() {
  state->describer = {};
  state->returned.clear();
  Status status = nv.cuptiActivityRegisterTimestampCallback(now_ns);
  if (!status) status = nv.cuptiActivityRegisterCallbacks(lend_buffer, take_buffer);
  for (ActivityKind kind : kKinds) status = status ? status : nv.cuptiActivityEnable(kind);
  const SignalsBlocked for_the_new_thread;
  state->running = true;
  state->fetcher = std::thread(fetch_until_stopped);
  return status;
}

void fetch_finished() { fetch(0); }

void stop() {
  if (const std::lock_guard lock(state->mutex); true) state->running = false;
  state->stopping.notify_all();
  if (state->fetcher.joinable()) state->fetcher.join();
  for (ActivityKind kind : kKinds) nv.cuptiActivityDisable(kind);
  fetch(kForcedFlush);
}

std::unique_lock<std::mutex> hold() { return std::unique_lock(state->fetching); }

void set_measured_time(uint32_t correlation, uint64_t duration_ns, uint64_t end_ns) {
  state->describer.measured[correlation] = {duration_ns, end_ns};
}

void leave_out(uint32_t correlation) { state->describer.own_copies.insert(correlation); }

void forget_after_fork() { state.abandon(); }

}  // namespace rcpnb::cuda::activity
