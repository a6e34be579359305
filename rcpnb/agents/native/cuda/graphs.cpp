#include "cuda/graphs.h"

#include <mutex>
#include <unordered_map>
#include <utility>

#include "cuda/libraries.h"
#include "recorder/files.h"
#include "recorder/process_state.h"

namespace rcpnb::cuda::graphs {
namespace {

struct Known {
  std::mutex mutex;  // never held across a driver call
  std::unordered_map<Handle, GraphSteps> graphs;
  std::unordered_map<uint64_t, std::string> cubins;  // by CUPTI's id of the module, plus 1
  std::unordered_map<Handle, uint64_t> ids;          // by module
};
ProcessState<Known> known;

struct Calling {
  bool wants_code;
  uint64_t id;
  int modules;
};
thread_local Calling calling;

bool begins(const Function& function, std::string_view prefix) { return function.name.compare(0, prefix.size(), prefix) == 0; }
bool gives_code(const Function& function) { return function.launches() || begins(function, "cuModuleLoad"); }

}  // namespace

void reset() {
  const std::lock_guard lock(known->mutex);
  known->graphs.clear();
  known->cubins.clear();
  known->ids.clear();
}

void forget_after_fork() { known.abandon(); }

void before_call(const Function& function) {
  if (gives_code(function)) calling = {true, 0, 0};
}

void on_module(const ModuleData& module) {
  if (!calling.wants_code || !module.code || calling.id == module.id + uint64_t{1}) return;
  calling.id = module.id + uint64_t{1};
  ++calling.modules;
  const std::lock_guard lock(known->mutex);
  known->cubins.try_emplace(calling.id, module.code, module.code_size);
}

void after_call(const Function& function, const CallbackData& data) {
  const KeepErrno keep_errno;
  const OwnCalls ours;
  const Calling shown = gives_code(function) ? std::exchange(calling, {}) : Calling{};
  if (!data.parameters || !data.result || *data.result) return;
  const auto* handles = reinterpret_cast<const Handle*>(data.parameters);
  if (shown.modules == 1) {
    const Handle module = function.launches() ? module_of(Launch(function, data).function()) : *static_cast<Handle*>(handles[0]);
    const std::lock_guard lock(known->mutex);
    if (module) known->ids[module] = shown.id;
  } else if (begins(function, "cuGraphInstantiate")) {
    GraphSteps steps(handles[1]);
    const std::lock_guard lock(known->mutex);
    known->graphs.insert_or_assign(*static_cast<Handle*>(handles[0]), std::move(steps));
  } else if (begins(function, "cuGraphNodeSetEnabled") || (begins(function, "cuGraphExec") && !begins(function, "cuGraphExecGet"))) {
    const std::lock_guard lock(known->mutex);
    known->graphs.erase(handles[0]);
  } else if (begins(function, "cuModuleUnload") || begins(function, "cuLibraryUnload")) {
    const std::lock_guard lock(known->mutex);
    // A handle may be used again, and those of a library's modules are not known.
    begins(function, "cuModule") ? void(known->ids.erase(handles[0])) : known->ids.clear();
  }
}

std::optional<GraphSteps> take(Handle executable) {
  std::unique_lock lock(known->mutex);
  auto entry = known->graphs.extract(executable);
  if (!entry) return {};
  GraphSteps& graph = entry.mapped();
  for (size_t at = 0; at < graph.functions.size(); ++at) {
    lock.unlock();
    const Handle module = graph.functions[at] ? module_of(graph.functions[at]) : nullptr;
    lock.lock();
    graph.description.steps[at].module = known->ids[module];
  }
  return std::move(graph);
}

std::string cubin(uint64_t module) {
  const std::lock_guard lock(known->mutex);
  return known->cubins[module];
}

}  // namespace rcpnb::cuda::graphs
