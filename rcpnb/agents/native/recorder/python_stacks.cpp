#include "recorder/python_stacks.h"

#include <algorithm>

#include "recorder/python_interpreter.h"
#include "recorder/recording.h"

namespace rcpnb {
using namespace python;
namespace {

// Every bit of the result depends on every bit of the input, so that two stacks do not get one hash.
uint64_t mixed(uint64_t hash, const void* address) {
  hash = (hash ^ reinterpret_cast<uintptr_t>(address)) * 0x9E3779B97F4A7C15;
  return hash ^ hash >> 32;
}

std::string text_of(const char* text) {
  const Layout& layout = interpreter.load()->layout;
  const auto state = field<uint8_t>(text, kUnicodeState);
  const size_t width = state >> 2 & 7;
  const bool compact = state & 0x20, ascii = state & 0x40;
  const char* characters = text + (ascii ? layout.ascii_characters : layout.wide_characters);
  return compact ? to_utf8({characters, field<size_t>(text, kObjectSize) * width}, width) : "";
}

}  // namespace

Place PythonStacks::here(ThreadLog& log) {
  const char* innermost = innermost_frame();
  if (!innermost) return {};
  const int instruction_offset = interpreter.load(std::memory_order_relaxed)->layout.frame_instruction;
  if (innermost == held_.frame && field(innermost, instruction_offset) == held_.instruction) return held_.place;
  uint64_t hash = 0;
  size_t depth = 0;
  for_each_frame(innermost, [&](const char* frame, const char* code) {
    const char* instruction = field(frame, instruction_offset);
    if (depth == positions_.size()) positions_.resize(2 * depth + 64);
    positions_[depth++] = {code, instruction};
    hash = mixed(mixed(hash, code), instruction);
    return true;
  });
  return depth ? look_up(log, hash | 1, depth) : Place{};
}

Place PythonStacks::hold(ThreadLog& log) {
  release();
  const Place place = here(log);
  if (const char* frame = innermost_frame()) held_ = {frame, field(frame, interpreter.load()->layout.frame_instruction), place};
  return place;
}

Place PythonStacks::look_up(ThreadLog& log, uint64_t hash, size_t depth) {
  if (stacks_.is_at_its_limit()) frames_.clear();
  KnownStack& known = stacks_.slot_of(hash);
  const uint64_t frees_now = all_frees.load(std::memory_order_acquire);
  if (known.hash && known.all_frees == frees_now) return known.place;
  uint64_t frees = 0;
  for (size_t at = 0; at < depth; ++at) frees += frees_at(positions_[at].code);
  if (!known.hash || known.frees != frees) {
    std::vector<Frame> frames(depth);
    for (size_t at = 0; at < depth; ++at) frames[at] = frame_at(log, positions_[at]);
    const Place place = log.recording().stacks.intern(log, frames);
    stacks_.set(known, {hash, place, frees});
  }
  known.all_frees = frees_now;
  return known.place;
}

const Frame& PythonStacks::frame_at(ThreadLog& log, Position position) {
  const auto [code, instruction] = position;
  KnownFrame& known = frames_[instruction];
  if (const uint64_t frees = frees_at(code); known.code != code || known.frees != frees) {
    const Interpreter& found = *interpreter.load();
    const auto offset = static_cast<int>(instruction - code - field<size_t>(found.code_type, kTypeBasicSize));
    const auto line = static_cast<uint32_t>(std::max(found.address_to_line(code, offset), 0));
    const std::string file = text_of(field(code, kCodeFilename)), name = text_of(field(code, kCodeQualifiedName));
    known = {code, frees, log.recording().stacks.frame(log, file, name, line)};
  }
  return known.frame;
}

}  // namespace rcpnb
