// The events of one queue whose times have not been read yet.
#pragma once

#include <atomic>
#include <deque>
#include <mutex>

#include "generated/records.h"
#include "opencl_table.h"

namespace rcpnb::opencl {

// The commands of one queue whose times are still to be read. We hold a reference to each event.
class PendingEvents {
 public:
  struct Command {
    Handle event;
    RecordRef record;
    uint64_t enqueued_ns;
    bool uses_host_memory;
  };
  enum class Reader {
    program,    // its own threads, when they have waited or have queued a few more
    collector,  // the collector's thread
    both,       // that, and the program after a wait, so that a sudden exit loses nothing
  };
  // A wait by the program: it covers the commands enqueued before it began.
  struct Wait {
    uint64_t start_ns = 0, end_ns = 0;
  };

  PendingEvents(const Table& table, bool out_of_order) : cl_(table), out_of_order_(out_of_order) {}

  bool add(const Command& command);  // says whether it is time to collect
  // Gives the number still running. `thorough` looks past any number of running commands.
  size_t collect(Wait wait, bool thorough = false);
  void collect_after_wait(Wait wait);
  void collect_in_background();
  void set_reader(Reader reader) { reader_ = reader; }  // before this is shared
  bool holds(Handle event);
  bool is_running();  // whether the driver says so of the oldest unfinished command
  bool uses_host_memory();
  bool empty();
  void close();  // lets go of all events, now and from now on

 private:
  bool read_times(const Command& command, Wait wait);

  const Table& cl_;
  const bool out_of_order_;
  std::mutex mutex_;  // never held across a driver call, which may run the program's callbacks
  std::deque<Command> commands_;
  Reader reader_ = Reader::program;
  Wait last_wait_;
  size_t being_read_ = 0;
  size_t collect_at_ = 0;
  bool closed_ = false;
  std::atomic<bool> is_refused_{false};
};

}  // namespace rcpnb::opencl
