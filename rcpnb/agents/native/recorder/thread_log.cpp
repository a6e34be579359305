#include "recorder/thread_log.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "recorder/child_recording.h"
#include "recorder/files.h"
#include "recorder/recording.h"
#include "recorder/sigbus_guard.h"

namespace rcpnb {
namespace {

struct StreamLayout {
  Stream ThreadLog::*stream;
  const char* suffix;
  size_t capacity;
};

#define RCPNB_STREAM(name, capacity) {&ThreadLog::name, "." #name, capacity},
constexpr StreamLayout kStreams[] = {RCPNB_STREAMS(RCPNB_STREAM)};
constexpr size_t kLongestProperty = 64 << 10;

constexpr size_t mapping_bytes() {
  size_t total = kLogHeaderBytes;
  for (const StreamLayout& layout : kStreams) total += layout.capacity;
  return total;
}

void release_at_thread_exit(ThreadLog* log) {
  static const pthread_key_t key = [] {
    pthread_key_t created{};
    pthread_key_create(&created, [](void*) { ThreadLog::release_current(); });
    return created;
  }();
  pthread_setspecific(key, log);
}

}  // namespace

bool ThreadLog::is_in_use() {
  if (this_thread_ && this_thread_->calls_in_flight && abandon_call) abandon_call();
  return this_thread_ && this_thread_->calls_in_flight;
}

ThreadLog* ThreadLog::acquire() {
  if (is_in_use()) return nullptr;  // an outer call still uses the old log
  child_recording::catch_up();
  if (!this_thread_ && !Recording::active()) return nullptr;
  const KeepErrno keep_errno;
  std::shared_ptr<Recording> earlier = this_thread_ ? this_thread_->recording_ : nullptr;
  release_current();
  const uint64_t current_generation = generation.load();
  std::shared_ptr<Recording> recording = Recording::current();
  ThreadLog* log = recording ? recording->take_log().release() : nullptr;
  if (!log) return nullptr;
  if (earlier) recording->keep_until_stopped(std::move(earlier));
  log->generation_ = current_generation;
  log->recording_ = std::move(recording);
  log->tid = static_cast<uint32_t>(syscall(SYS_gettid));
  release_at_thread_exit(log);
  return this_thread_ = log;
}

void ThreadLog::release_current() {
  if (!this_thread_ || is_in_use()) return;
  std::unique_ptr<ThreadLog> log(this_thread_);
  this_thread_ = nullptr;
  log->open_markers.clear();
  log->last_poll = {};
  const std::shared_ptr<Recording> recording = std::move(log->recording_);
  recording->give_back(std::move(log));
}

void ThreadLog::forget_after_fork() { this_thread_ = nullptr; }

bool ThreadLog::may_measure() {
  return !is_in_trial && !owner_.counters_paused && (!owner_.pooled_trials || python_stacks.here(*this).stack);
}

ThreadLog::ThreadLog(Recording& recording, uint32_t number) : control(recording.control), number_(number), owner_(recording) {
  notes.copy = &all_notes_;
}

bool ThreadLog::open(const std::string& folder) {
  const std::string stem = folder + "/" + std::to_string(number_);
  mapping_ = map_new(live_path_ = stem + ".live", mapping_bytes());
  if (!mapping_) return false;
  sigbus_guard::guard(mapping_, mapping_bytes());
  size_t number = 0, offset = kLogHeaderBytes;
  for (const StreamLayout& layout : kStreams) {
    (this->*layout.stream).open(stem + layout.suffix, *this, number++, offset, layout.capacity);
    offset += layout.capacity;
  }
  return true;
}

bool ThreadLog::restore_live_file() {
  const int64_t size = file_size(live_path_);
  if (size == mapping_bytes() && header().streams[0].buffer_offset) return true;
  if (!is_open || !owner_.restore_folder()) return false;
  // Reading the last byte makes a truncated mapping private and empty, if that has not happened yet.
  static_cast<const volatile char*>(mapping_)[mapping_bytes() - 1];
  if (size >= 0 || !header().streams[0].buffer_offset) {
    const KeepErrno keep_errno;
    if (!sigbus_guard::make_private(mapping_, mapping_bytes())) return false;
    for (const StreamLayout& layout : kStreams) (this->*layout.stream).restore_buffer();
  }
  if (!write_at(live_path_, 0, mapping_, mapping_bytes())) return false;
  // Only the writer can move to the new file without losing a record.
  if (this != this_thread_ || map_existing(live_path_, mapping_bytes(), mapping_)) return true;
  const KeepErrno keep_errno;
  unlink(live_path_.c_str());
  return false;
}

void ThreadLog::close() {
  const std::lock_guard lock(files_mutex);
  if (!is_open) return;
  owner_.restore_folder();
  for (const StreamLayout& layout : kStreams) (this->*layout.stream).close();
  restore_live_file();
  is_open = false;
}

ThreadLog::~ThreadLog() {
  if (mapping_) sigbus_guard::unmap(mapping_, mapping_bytes());
}

Id ThreadLog::new_id() { return recording_->new_id(); }

Id ThreadLog::intern(std::string_view text) { return recording_->intern(text, *this); }

bool ThreadLog::add_property(Id id, std::string_view key, std::string_view text) {
  const auto size = static_cast<uint32_t>(std::min(text.size(), kLongestProperty));
  return append_property({id, static_cast<uint16_t>(key.size()), false, size}, key, text.data());
}

bool ThreadLog::add_property(Id id, std::string_view key, uint64_t number) {
  return append_property({id, static_cast<uint16_t>(key.size()), true, sizeof number}, key, &number);
}

bool ThreadLog::append_property(PropertyHeader header, std::string_view key, const void* value) {
  const size_t size = sizeof header + key.size() + header.value_size;
  char* room = notes.reserve(size);
  if (!room) {
    ++control.others_unwritten;
    return false;
  }
  const std::lock_guard lock(files_mutex);
  all_notes_.resize(notes.size() + size);
  char* kept = &all_notes_[notes.size()];
  std::memcpy(kept, &header, sizeof header);
  std::memcpy(kept + sizeof header, key.data(), key.size());
  if (header.value_size) std::memcpy(kept + sizeof header + key.size(), value, header.value_size);
  std::memcpy(room, kept, size);
  notes.commit(size);
  return true;
}

RecordRef ThreadLog::add(const CommandRecord& command) {
  const uint64_t index = commands.size() / sizeof command;
  if (commands.append(command)) return reference(index);
  ++control.others_unwritten;
  return kUnknown;
}

void ThreadLog::add(const TimingRecord& timing) {
  if (!timings.append(timing)) ++control.others_unwritten;
}

}  // namespace rcpnb
