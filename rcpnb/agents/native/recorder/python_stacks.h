// Finds the Python stack of the calling thread.
#pragma once

#include "recorder/hash_cache.h"
#include "recorder/stack_table.h"

namespace rcpnb {

// Needs no GIL: a thread's frames cannot change while it is inside a call, and they keep their code objects alive.
// A stack that was seen before costs one walk of the frames and one lookup.
class PythonStacks {
 public:
  Place here(ThreadLog& log);
  // For a call that will ask again before it returns. Until `release`, that needs no walk.
  Place hold(ThreadLog& log);
  void release() { held_.frame = nullptr; }

 private:
  struct Position {
    const char *code, *instruction;
  };
  struct alignas(32) KnownStack {
    uint64_t hash = 0;  // of its positions
    Place place;
    uint64_t frees = 0;      // the sum of `frees_at` for its code objects
    uint64_t all_frees = 0;  // when that sum was last checked
  };
  struct KnownFrame {
    const char* code = nullptr;
    uint64_t frees = 0;
    Frame frame;
  };

  struct Held {
    const char *frame = nullptr, *instruction = nullptr;
    Place place;
  };

  Place look_up(ThreadLog& log, uint64_t hash, size_t depth);
  const Frame& frame_at(ThreadLog& log, Position position);

  Held held_;
  std::vector<Position> positions_;                      // room for the latest walk, innermost first
  HashCache<KnownStack> stacks_;
  std::unordered_map<const char*, KnownFrame> frames_;   // by instruction
};

}  // namespace rcpnb
