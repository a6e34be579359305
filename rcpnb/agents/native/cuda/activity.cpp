#include "cuda/activity.h"

#include <algorithm>
#include <condition_variable>
#include <memory>
#include <thread>
#include <unordered_set>
#include <vector>

#include "cuda/describe.h"
#include "cuda/libraries.h"
#include "recorder/agent.h"
#include "recorder/process_state.h"
#include "recorder/signals.h"

namespace rcpnb::cuda::activity {
namespace {

constexpr ActivityKind kKinds[] = {kKernel, kMemcpy, kPeerMemcpy, kMemset};
constexpr size_t kBufferBytes = 256 * 1024, kMostSpares = 8;
// The interval bounds what a killed program loses, but each flush costs a launch a new buffer.
constexpr std::chrono::milliseconds kIntervalInProgram{5}, kIntervalInCell{25};

// CUPTI puts a record here when work is queued, and its times at a flush after the work has ended. It returns the
// buffer only once all work in it has ended, which may be seconds later, so finished records are read before that.
struct Buffer {
  std::vector<uint8_t> bytes;  // zeros where CUPTI has not written
  std::atomic<bool> is_returned{false};
  size_t returned_size = 0;

  const ActivityKind* written_up_to = nullptr;
  std::unordered_set<const ActivityKind*> written_beyond;
};

struct State {
  std::mutex mutex;  // never held across a call of CUPTI, whose threads take it
  std::condition_variable stopping;
  std::vector<std::shared_ptr<Buffer>> buffers;
  std::vector<std::vector<uint8_t>> spares;  // cleared here, which spares the launching thread its page faults
  bool running = false;
  std::thread fetcher;

  std::mutex fetching;
  Describer describer;
  uint64_t started_ns = 0, to_our_clock_ns = 0;
};
ProcessState<State> state;

void lend_buffer(uint8_t** bytes, size_t* size, size_t* most_records) {
  *bytes = nullptr;
  *size = *most_records = 0;
  guarded([&] {
    const auto buffer = std::make_shared<Buffer>();
    const std::lock_guard lock(state->mutex);
    if (!state->spares.empty()) {
      buffer->bytes.swap(state->spares.back());
      state->spares.pop_back();
    }
    buffer->bytes.resize(kBufferBytes);
    state->buffers.push_back(buffer);
    *bytes = buffer->bytes.data();
    *size = kBufferBytes;
  });
}

void take_buffer(Handle, uint32_t, uint8_t* bytes, size_t, size_t size) {
  const std::lock_guard lock(state->mutex);
  for (const std::shared_ptr<Buffer>& buffer : state->buffers) {
    if (buffer->bytes.data() != bytes) continue;
    buffer->returned_size = size;
    buffer->is_returned = true;
  }
}

std::vector<std::shared_ptr<Buffer>> buffers() {
  const std::lock_guard lock(state->mutex);
  return state->buffers;
}

// One of CUPTI's threads may be filling the record in. Whatever looks odd waits until the buffer is returned.
template <typename Activity>
bool has_times(const ActivityKind* record, uint64_t by_ns) {
  const auto& activity = *reinterpret_cast<const Activity*>(record);
  const uint64_t start = __atomic_load_n(&activity.start, __ATOMIC_ACQUIRE) + state->to_our_clock_ns;
  const uint64_t end = __atomic_load_n(&activity.end, __ATOMIC_ACQUIRE) + state->to_our_clock_ns;
  return state->started_ns < start && start <= end && end <= by_ns;
}

// Gives true if CUPTI has no more to put there.
bool write_finished(ThreadLog* log, Buffer& buffer) {
  const bool is_returned = buffer.is_returned;
  const size_t size = is_returned ? buffer.returned_size : kBufferBytes;
  const uint64_t by_ns = now_ns();
  bool skipped_one = false;
  const ActivityKind* record = buffer.written_up_to;
  while (log && nv.cuptiActivityGetNextRecord(buffer.bytes.data(), size, &record) == 0) {
    const bool is_ours = std::count(std::begin(kKinds), std::end(kKinds), *record);
    if (!is_returned && !is_ours) break;  // nothing is there yet
    const bool is_written = buffer.written_beyond.count(record);
    if (!is_written && !is_returned && !(*record == kKernel ? has_times<KernelActivity> : has_times<MemoryActivity>)(record, by_ns)) {
      skipped_one = true;
      continue;
    }
    if (!is_written) state->describer.write(*log, record, by_ns, state->to_our_clock_ns);
    if (skipped_one) {
      buffer.written_beyond.insert(record);
    } else {
      buffer.written_up_to = record;
    }
  }
  return is_returned;
}

void fetch(uint32_t flush) {
  const OwnCalls ours;
  if (flush == kForcedFlush || !buffers().empty()) nv.cuptiActivityFlushAll(flush);
  size_t dropped = 0;
  if (nv.cuptiActivityGetNumDroppedRecords) nv.cuptiActivityGetNumDroppedRecords(nullptr, 0, &dropped);
  if (dropped) report_missing_data("dropped", std::to_string(dropped));
  for (const std::shared_ptr<Buffer>& buffer : buffers()) {
    if (!write_finished(ThreadLog::current(), *buffer)) continue;
    std::fill(buffer->bytes.begin(), buffer->bytes.end(), 0);
    const std::lock_guard lock(state->mutex);
    if (state->spares.size() < kMostSpares) state->spares.push_back(std::move(buffer->bytes));
    state->buffers.erase(std::find(state->buffers.begin(), state->buffers.end(), buffer));
  }
}

void fetch_until_stopped(std::chrono::milliseconds interval) {
  std::unique_lock lock(state->mutex);
  while (!state->stopping.wait_for(lock, interval, [] { return !state->running; })) {
    lock.unlock();
    guarded(fetch_finished);
    lock.lock();
  }
}

// CUPTI would clear each buffer again, on the launching thread.
void promise_cleared_buffers(uint8_t are_cleared) {
  constexpr uint32_t kZeroedOutBuffer = 5;
  size_t size = sizeof are_cleared;
  if (nv.cuptiActivitySetAttribute) nv.cuptiActivitySetAttribute(kZeroedOutBuffer, &size, &are_cleared);
}

Status share_clock() {
  state->started_ns = now_ns();
  state->to_our_clock_ns = 0;
  if (nv.cuptiActivityRegisterTimestampCallback) return nv.cuptiActivityRegisterTimestampCallback(now_ns);
  uint64_t cuptis_ns = 0;
  const Status status = nv.cuptiGetTimestamp(&cuptis_ns);
  state->to_our_clock_ns = now_ns() - cuptis_ns;
  return status;
}

}  // namespace

Status start(bool is_whole_program) {
  state->describer = {};
  Status status = share_clock();
  promise_cleared_buffers(true);
  if (!status) status = nv.cuptiActivityRegisterCallbacks(lend_buffer, take_buffer);
  for (ActivityKind kind : kKinds) status = status ? status : nv.cuptiActivityEnable(kind);
  const SignalsBlocked for_the_new_thread;
  state->running = true;
  state->fetcher = std::thread(fetch_until_stopped, is_whole_program ? kIntervalInProgram : kIntervalInCell);
  return status;
}

void fetch_finished() { hold(); }

void stop() {
  if (const std::lock_guard lock(state->mutex); true) state->running = false;
  state->stopping.notify_all();
  if (state->fetcher.joinable()) state->fetcher.join();
  for (ActivityKind kind : kKinds) nv.cuptiActivityDisable(kind);
  const std::lock_guard lock(state->fetching);
  fetch(kForcedFlush);
  promise_cleared_buffers(false);  // for the next client
}

std::unique_lock<std::mutex> hold() {
  std::unique_lock lock(state->fetching);
  fetch(0);
  return lock;
}

void add(const KernelActivity& kernel) {
  if (ThreadLog* log = ThreadLog::current()) state->describer.write(*log, &kernel.kind, now_ns(), 0);
}

void leave_out(uint32_t correlation) { state->describer.own_copies.insert(correlation); }

void forget_after_fork() { state.abandon(); }

}  // namespace rcpnb::cuda::activity
