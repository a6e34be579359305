// This process's part of a recording: its folder, its settings and its threads' logs.
#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "recorder/thread_log.h"

namespace rcpnb {

// This process's part of a recording: a folder of thread logs, and the Ids that they share.
class Recording {
 public:
  // `child` is a descendant of a process that records a block; `forked_child` belongs to a program.
  enum class Scope { block, child, program, forked_child };

  static bool active() { return active_.load(std::memory_order_acquire); }
  static std::shared_ptr<Recording> current();
  static bool start(const std::string& root, Scope scope);
  static void stop();
  // In a forked child: goes on in a folder of its own if a whole program is recorded, else stops.
  static void restart_after_fork();

  Recording(std::string root, Scope extent, Control& shared);
  ~Recording();

  Id new_id() { return ++last_id_; }
  Id intern(std::string_view text, ThreadLog& writer);
  std::unique_ptr<ThreadLog> take_log();
  void give_back(std::unique_ptr<ThreadLog> log);
  // These two keep a millisecond of file work each out of the program's time.
  void open_spare_logs(int count);
  void keep_until_stopped(std::shared_ptr<Recording> earlier);
  const int* calls_in_flight_of(uint32_t tid);  // for the sampler; null if that thread has no log
  bool restore_folder() const;  // makes it if it is missing
  void close_logs();
  const std::string& root() const { return root_; }
  std::string helper_folder() const { return settings.flags & kHasHelper ? root_ + "/counters" : ""; }  // empty for none
  bool set_paused(bool paused);  // records the time of a change, and gives the earlier state

  // Leaves an empty file that states a fact about this image of a process, or takes it back.
  // Safe in a signal handler, and does nothing in the child of a vfork.
  static void mark(const char* fact, bool holds = true);

  Control& control;
  const Control& settings;  // a private copy of the page from the start, which no damage to the file can change
  const Scope scope;
  StackTable stacks;
  std::atomic<bool> counters_paused{false};
  std::atomic<int> pooled_trials{0};  // whose launches come from threads that run no Python

 private:
  static inline std::atomic<bool> active_{false};
  const std::string root_;
  const std::string folder_;
  std::atomic<bool> is_open_{true};
  std::atomic<Id> last_id_{0};
  std::atomic<uint64_t> switch_count_{0};
  std::mutex mutex_;
  std::unordered_map<std::string, Id> strings_;
  std::vector<std::unique_ptr<ThreadLog>> idle_logs_;
  std::vector<ThreadLog*> logs_;
  std::vector<std::shared_ptr<Recording>> earlier_;
  alignas(Control) char spare_control_[sizeof(Control)];
  uint64_t retry_at_ns_ = 0;
};

// The texts in a field of the control page.
template <size_t size>
std::vector<std::string> texts_in(const char (&field)[size]) {
  std::vector<std::string> texts;
  for (size_t at = 0; at < size && field[at]; at += texts.back().size() + 1) texts.emplace_back(field + at, strnlen(field + at, size - at));
  return texts;
}

}  // namespace rcpnb
