#include "recorder/recording.h"

#include <unistd.h>

#include <climits>

#include "recorder/agent.h"
#include "recorder/call_filter.h"
#include "recorder/clock.h"
#include "recorder/files.h"
#include "recorder/process_state.h"
#include "recorder/python_interpreter.h"
#include "recorder/rank_identity.h"
#include "recorder/sigbus_guard.h"

namespace rcpnb {
namespace {

struct Current {
  std::mutex mutex;
  std::shared_ptr<Recording> recording;
};
ProcessState<Current> state;

// Where mark writes, kept apart so that it needs no lock.
char marked_folder[PATH_MAX];
pid_t marked_pid = 0;

std::shared_ptr<Recording> exchange(std::shared_ptr<Recording> recording) {
  const std::lock_guard lock(state->mutex);
  state->recording.swap(recording);
  ++ThreadLog::generation;
  return recording;
}

}  // namespace

std::shared_ptr<Recording> Recording::current() {
  const std::lock_guard lock(state->mutex);
  return state->recording;
}

bool Recording::start(const std::string& root, Scope scope) {
  auto* control = static_cast<Control*>(map_existing(root + "/control", sizeof(Control)));
  if (!control) return false;
  auto recording = std::make_shared<Recording>(root, scope, *control);
  if (control->version != kLayoutVersion) return false;
  if (scope == Scope::program && is_other_machine(recording->settings)) return false;
  ++control->processes;
  write_rank_variables(recording->settings, root + "/rank-" + recording->folder_.substr(root.size() + 1));
  if (scope != Scope::forked_child) {
    call_filter::set_paused(control->start_disabled);
    recording->counters_paused = control->start_disabled;
  }
  if (scope != Scope::block) {
    marked_folder[recording->folder_.copy(marked_folder, sizeof marked_folder - 1)] = 0;
    marked_pid = getpid();
  }
  python::attach();
  exchange(std::move(recording));
  active_ = true;
  return true;
}

void Recording::stop() {
  active_ = false;
  marked_pid = 0;
  if (const auto recording = exchange(nullptr)) recording->close_logs();
  python::detach();
  ThreadLog::release_current();
}

void Recording::restart_after_fork() {
  const Recording* parents = state->recording.get();
  state.abandon();
  ThreadLog::forget_after_fork();
  active_ = false;
  python::detach();
  if (parents && parents->scope >= Scope::program && start(parents->root_, Scope::forked_child)) {
    current()->counters_paused = parents->counters_paused.load();
  }
}

Recording::Recording(std::string root, Scope extent, Control& shared)
    : control(shared),
      settings(*reinterpret_cast<const Control*>(spare_control_)),
      scope(extent),
      root_(std::move(root)),
      folder_(root_ + "/" + std::to_string(getpid()) + "-" + std::to_string(now_ns())) {
  std::memcpy(spare_control_, static_cast<const void*>(&control), sizeof control);
  sigbus_guard::guard(&control, sizeof control, spare_control_);
}

Recording::~Recording() { sigbus_guard::unmap(&control, sizeof control); }

bool Recording::set_paused(bool paused) {
  const bool earlier = call_filter::set_paused(paused);
  if (earlier == paused) return earlier;
  const SwitchRecord record{now_ns(), paused};
  guarded([&] {
    restore_folder();
    const std::string path = root_ + "/switches-" + folder_.substr(root_.size() + 1);
    if (write_at(path, sizeof record * switch_count_++, &record, sizeof record)) return void(++control.switches);
    control.write_errno = static_cast<uint64_t>(latest_file_error);
    ++control.others_unwritten;
  });
  return earlier;
}

Id Recording::intern(std::string_view text, ThreadLog& writer) {
  const std::lock_guard lock(mutex_);
  Id& id = strings_[std::string(text)];
  if (!id) {
    const Id fresh = new_id();
    if (writer.add_property(fresh, "text", text)) id = fresh;
  }
  return id;
}

std::unique_ptr<ThreadLog> Recording::take_log() {
  const std::lock_guard lock(mutex_);
  if (!idle_logs_.empty()) {
    std::unique_ptr<ThreadLog> log = std::move(idle_logs_.back());
    idle_logs_.pop_back();
    return log;
  }
  if (now_ns() < retry_at_ns_) return nullptr;
  sigbus_guard::survive_truncation();
  auto log = std::make_unique<ThreadLog>(*this, static_cast<uint32_t>(logs_.size()));
  if (!restore_folder() || !log->open(folder_)) {
    control.write_errno = static_cast<uint64_t>(latest_file_error);
    retry_at_ns_ = now_ns() + 100'000'000;
    return nullptr;
  }
  logs_.push_back(log.get());
  ++control.logs;
  return log;
}

void Recording::open_spare_logs(int count) {
  std::unique_ptr<ThreadLog> log = count ? take_log() : nullptr;
  if (!log) return;
  open_spare_logs(count - 1);
  give_back(std::move(log));
}

void Recording::keep_until_stopped(std::shared_ptr<Recording> earlier) {
  const std::lock_guard lock(mutex_);
  if (is_open_ && earlier.get() != this) earlier_.push_back(std::move(earlier));
}

const int* Recording::calls_in_flight_of(uint32_t tid) {
  const std::lock_guard lock(mutex_);
  for (const ThreadLog* log : logs_) {
    if (__atomic_load_n(&log->tid, __ATOMIC_RELAXED) == tid) return &log->calls_in_flight;
  }
  return nullptr;
}

// Only the process that made the root knows that the root is still wanted.
bool Recording::restore_folder() const {
  if ((scope == Scope::block && is_open_ && !make_folder(root_)) || !make_folder(folder_)) return false;
  if (scope == Scope::forked_child) mark("forked");
  if (scope == Scope::child) mark("child");
  return true;
}

void Recording::close_logs() {
  const std::lock_guard lock(mutex_);
  for (ThreadLog* log : logs_) guarded([&] { log->close(); });
  is_open_ = false;
  earlier_.clear();
}

void Recording::give_back(std::unique_ptr<ThreadLog> log) {
  const std::lock_guard lock(mutex_);
  idle_logs_.push_back(std::move(log));
}

void Recording::mark(const char* fact, bool holds) {
  if (getpid() != marked_pid) return;
  const KeepErrno keep_errno;
  char path[sizeof marked_folder + 16];
  std::strcpy(stpcpy(stpcpy(path, marked_folder), "/"), fact);
  if (holds) {
    touch(path);
  } else {
    unlink(path);
  }
}

}  // namespace rcpnb
