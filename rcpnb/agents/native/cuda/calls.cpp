#include "cuda/calls.h"

#include "cuda/contexts.h"
#include "cuda/counters.h"
#include "cuda/graphs.h"
#include "cuda/kernel_code.h"
#include "cuda/libraries.h"
#include "cuda/stack_sizes.h"
#include "recorder/call.h"

namespace rcpnb::cuda::calls {
namespace {

// The runtime's statuses are numbered from here, since it and the driver use the same numbers.
constexpr int32_t kRuntimeStatuses = 10'000;

// It has no destructor, since the runtime makes calls after its thread's destructors have run.
struct Outermost {
  uint64_t epoch;
  int depth;
  bool made_graph_node;
  Call* call;
  uint64_t words[kMostParameters];
  alignas(Call) char storage[sizeof(Call)];

  void close() {
    if (call) call->~Call();
    call = nullptr;
  }
};
thread_local Outermost outermost;

std::atomic<uint64_t> epoch{0};
std::atomic<int> in_flight{0};

void begin(Outermost& own, Function& function, const CallbackData& data) {
  const Signature* signature = data.parameters ? function.signature : nullptr;
  const size_t count = signature ? signature->read(data.parameters, own.words) : 0;
  own.made_graph_node = false;
  in_flight.fetch_add(1, std::memory_order_relaxed);
  own.call = new (own.storage) Call(Api::cuda, function.number, own.words, count);
  ThreadLog::abandon_call = [] { outermost.close(); };  // no end is told once we have stopped listening
  ThreadLog* log = own.call->log();
  if (log && !function.signature && function.named_in.exchange(own.epoch) != own.epoch) {
    const Id id = log->new_id();
    log->add_property(id, "number", function.number);
    log->add_property(id, "name", function.name);
    log->add_property(id, "is", "function");
  }
  if (counters::armed()) counters::enter_outermost(function);
}

void end(Outermost& own, Domain domain, const Function& function, const CallbackData& data) {
  const Status status = data.result ? *data.result : 0;
  own.call->finish(data.result ? status + (domain == kRuntimeDomain) * kRuntimeStatuses : kNoStatus);
  for (uint8_t index = 0; !status && data.parameters && function.signature && index < function.signature->count; ++index) {
    if (function.signature->fields[index].is_output) own.call->pointee(index, reinterpret_cast<void*>(own.words[index]), 8);
  }
  const bool is_captured = own.made_graph_node && function.name.find("Graph") == std::string::npos;
  if (!is_captured) own.call->correlate(data.correlation);
  own.close();
  counters::leave_outermost();
  in_flight.fetch_sub(1, std::memory_order_relaxed);

  if (function.role == Role::ends_capture) {
    contexts::end_capture();
  } else if (function.role == Role::begins_capture) {
    if (!status) contexts::begin_capture();
  } else if (is_captured) {
    contexts::mark_capturing();
  } else if (function.role != Role::query) {
    contexts::mark_used(data.context);
  }
}

}  // namespace

void reset() {
  ++epoch;
  in_flight = 0;
}

void enter(Function& function, const CallbackData& data) {
  Outermost& own = outermost;
  if (const uint64_t current = epoch.load(std::memory_order_relaxed); own.epoch != current) {
    own.close();
    counters::leave_outermost();
    own.epoch = current;
    own.depth = 0;
  }
  if (function.memory_hook && function.memory_hook->before && data.parameters) {
    const OwnCalls ours;
    function.memory_hook->before(reinterpret_cast<const uint64_t*>(data.parameters));
  }
  if (!own.depth++) begin(own, function, data);
  if (counters::armed()) graphs::before_call(function);
  if (function.launches() && counters::armed() && own.call) counters::before_launch(function, data, *own.call);
  if (counters::armed() && own.call && function.name == "cuGraphLaunch") counters::before_graph_launch(data, *own.call);
  if (function.launches()) kernel_code::before_launch(function, data, own.depth > 1);
  if (function.role == Role::unloads_code) kernel_code::forget_handles();
}

void leave(Domain domain, const Function& function, const CallbackData& data) {
  Outermost& own = outermost;
  if (!own.depth || own.epoch != epoch.load(std::memory_order_relaxed)) return;  // it began before we listened
  const bool is_outermost = !--own.depth;
  if (counters::armed()) graphs::after_call(function, data);
  if (function.launches()) {
    if (const std::optional<uint64_t> code = kernel_code::after_launch(data)) stack_sizes::learn(function, data, *code);
    counters::after_launch(data);
  }
  if (is_outermost && own.call) end(own, domain, function, data);
  // An allocation that is captured into a graph has no memory yet.
  if (function.memory_hook && function.memory_hook->after && data.parameters && data.result && !own.made_graph_node) {
    const OwnCalls ours;
    function.memory_hook->after(reinterpret_cast<const uint64_t*>(data.parameters), *data.result);
  }
}

void on_graph_node() { outermost.made_graph_node = true; }

bool any_in_flight() { return in_flight > 0; }

}  // namespace rcpnb::cuda::calls
