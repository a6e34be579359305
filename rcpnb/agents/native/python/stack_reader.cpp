#include "python/stack_reader.h"

#include <algorithm>

#include "recorder/python_interpreter.h"

namespace rcpnb::python {
namespace {

constexpr int kThreadNext = 8, kThreadInterpreter = 16, kOwnedByThread = 0, kOwnedByGenerator = 1, kOwnedByC = 3;
constexpr size_t kTries = 8, kMostThreads = 1 << 14, kDeepest = 1 << 17, kMostRanges = 500, kPage = 4096;
constexpr size_t kRoomForNewFrames = 512, kLargestBlock = 1 << 20, kSpareStrays = 32;
// This far from the innermost frame, the stack stays as it is for long enough to be read after the snapshot.
constexpr size_t kCalmDepth = 64;

}  // namespace

bool StackReader::list_threads(std::vector<Thread>& threads) {
  const Interpreter& python = *interpreter.load();
  const size_t size = python.layout.thread_id + sizeof(long);
  snapshot_.clear();
  for (size_t at = 0; at < std::min(threads.size(), kMostRanges); ++at) snapshot_.add(threads[at].state, size);
  snapshot_.take();
  threads.clear();
  // The main interpreter is static data, so these calls are safe even after Python has shut down.
  const char* main = python.main_interpreter();
  for (const char* state = main ? python.first_thread(main) : nullptr; state;) {
    char late[256];
    const char* copy = snapshot_.find(state, size);
    if (!copy && copy_checked(late, state, size)) copy = late;
    if (!copy || field(copy, kThreadInterpreter) != main || threads.size() == kMostThreads) return false;
    threads.push_back({state, field<uint32_t>(copy, python.layout.thread_id)});
    state = field(copy, kThreadNext);
  }
  // In Python 3.11, a thread that is still starting has its maker's id. The list has the newest first.
  std::stable_sort(threads.rbegin(), threads.rend(), [](const Thread& a, const Thread& b) { return a.tid > b.tid; });
  threads.erase(threads.begin(), std::unique(threads.rbegin(), threads.rend(), [](const Thread& a, const Thread& b) { return a.tid == b.tid; }).base());
  return true;
}

bool StackReader::read(ThreadLog& log, const Thread& thread, Strays& strays, const int* flag) {
  for (size_t tries = 0; tries < kTries; ++tries) {
    if (try_to_read(log, thread, strays, flag)) return true;
  }
  frames.clear();
  return false;
}

// The pointer to the innermost frame is copied before the frames and after them. Frames that both lead to were there
// throughout. Trying again until the two agree would favor code that calls few functions.
bool StackReader::try_to_read(ThreadLog& log, const Thread& thread, Strays& strays, const int* flag) {
  const Layout& layout = interpreter.load()->layout;
  char state[384];
  frames.clear();
  if (!copy_checked(state, thread.state, layout.thread_block + 3 * sizeof(void*))) return false;
  const char *block = field(state, layout.thread_block), *top = field(state, layout.thread_block + 8), *limit = field(state, layout.thread_block + 16);
  const size_t used = std::min<size_t>(limit - block, top - block + kRoomForNewFrames);
  const bool has_cframe = layout.cframe_frame >= 0;
  const char *slot = thread.state + layout.thread_frame, *cframe = field(state, layout.thread_frame);
  const auto add_pointer = [&] {
    const size_t place = snapshot_.add(has_cframe ? cframe + layout.cframe_frame : slot, sizeof(void*));
    if (has_cframe) snapshot_.add(slot, sizeof(void*));
    return place;
  };

  const uint64_t frees = all_frees;
  snapshot_.clear();
  const size_t first = add_pointer();
  if (block && used <= kLargestBlock) snapshot_.add(block, used);
  for (const char* frame : strays) snapshot_.add(frame, layout.frame_owner + 1);
  const size_t flag_place = flag ? snapshot_.add(flag, sizeof *flag) : 0, second = add_pointer();
  if (!snapshot_.take()) return strays.clear(), false;
  has_flag = flag && field<int>(snapshot_.at(flag_place), 0);
  if (has_cframe && (field(snapshot_.at(first), 8) != cframe || field(snapshot_.at(second), 8) != cframe)) return false;

  const char *before = field(snapshot_.at(first), 0), *after = field(snapshot_.at(second), 0);
  if (!walk(before, before_, strays)) return false;
  auto innermost = before_.begin();
  if (after != before) {
    if (!walk(after, after_, strays)) return false;
    const auto same = [](const Link& a, const Link& b) { return a.address == b.address; };
    innermost = std::mismatch(before_.rbegin(), before_.rend(), after_.rbegin(), after_.rend(), same).first.base();
  }
  if (strays.size() > before_.size() + kSpareStrays) strays.clear();
  for (auto link = innermost; link != before_.end(); ++link) {
    if (!codes_.frame_at(log, link->code, link->instruction, frees, frames.emplace_back())) return false;
  }
  return true;
}

bool StackReader::walk(const char* frame, std::vector<Link>& chain, Strays& strays) {
  const Layout& layout = interpreter.load()->layout;
  const size_t size = layout.frame_owner + 1;
  char late[kPage + 128];
  const char *late_start = nullptr, *late_last = nullptr;
  int owner = kOwnedByThread;
  bool is_one_moment = true;
  chain.clear();
  for (size_t depth = 0; frame; ++depth) {
    const char* copy = snapshot_.find(frame, size);
    const char* page = frame - reinterpret_cast<uintptr_t>(frame) % kPage;
    if (!copy) {
      if (page != late_start || frame > late_last) {
        if (!copy_checked(late, page, frame + size - page)) return false;
        late_start = page, late_last = frame;
      }
      copy = late + (frame - page);
      if (depth < kCalmDepth) {
        is_one_moment = false;
        if (strays.size() == kMostRanges) strays.clear();
        strays.push_back(frame);
      }
    }
    owner = field<char>(copy, layout.frame_owner);
    const auto* code = reinterpret_cast<const char*>(field<uintptr_t>(copy, layout.frame_code) & ~kReferenceTagBits);
    if (owner < kOwnedByC) chain.push_back({frame, code, field(copy, layout.frame_instruction)});
    frame = field(copy, layout.frame_previous);
    if (depth == kDeepest) return false;
  }
  return is_one_moment && owner != kOwnedByGenerator;  // one that has just yielded has no caller
}

}  // namespace rcpnb::python
