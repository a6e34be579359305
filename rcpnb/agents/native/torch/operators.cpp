#include "torch/operators.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "recorder/agent.h"
#include "recorder/call_filter.h"
#include "recorder/hash_cache.h"
#include "recorder/python_interpreter.h"
#include "recorder/recording.h"
#include "torch/inputs.h"
#include "torch/modules.h"

namespace rcpnb::torch {
namespace {

// Where in the model an operator belongs. The backward pass takes it from the forward pass.
struct Origin {
  Id module = 0, stack = 0;
  bool is_elsewhere = false;  // than where this thread's Python frames are
};

struct Operator {
  OperatorRecord record{};
  uint64_t generation = 0;
  std::atomic<bool> has_ended{false};
  bool is_hidden = false;    // with all that it calls
  bool is_range = false;     // from `record_function`, and not one call
  bool awaits_node = false;  // the engine's record around a backward function
  bool holds_stack = false;
  const char* frame = nullptr;           // the innermost one, if it lasts as long as the operator
  const char* backward_frame = nullptr;  // this one and those above it only started the backward pass
  std::shared_ptr<LaunchSites> sites;
  uint64_t first_node = 0, outermost_first_node = 0;

  Origin origin() const { return {record.module, record.stack, record.lends_place}; }
  void set(Origin origin) { record.module = origin.module, record.stack = origin.stack, record.lends_place = origin.is_elsewhere; }
  // What autograd will differentiate is part of the forward pass, also outside modules.
  void update_phase() {
    const bool may_change = record.phase == Phase::unknown || record.phase == Phase::optimizer;  // as in its closure
    if (may_change && !is_range && next_node_number() != outermost_first_node) record.phase = Phase::forward;
  }
};

// The origins of the latest nodes of autograd. PyTorch numbers the nodes of each thread.
class Nodes {
 public:
  // The innermost operator ends first, and keeps its nodes.
  static void add(uint64_t thread, uint64_t number, uint64_t generation, Origin origin) {
    Node& node = at(thread, number);
    if (!node.is(thread, number, generation)) node = {number, static_cast<uint32_t>(thread), static_cast<uint32_t>(generation), origin};
  }

  static const Origin* find(uint64_t thread, uint64_t number, uint64_t generation) {
    const Node& node = at(thread, number);
    return node.is(thread, number, generation) ? &node.origin : nullptr;
  }

 private:
  struct Node {
    uint64_t number;
    uint32_t thread, generation;
    Origin origin;

    bool is(uint64_t t, uint64_t n, uint64_t g) const { return thread == t && number == n && generation == g; }
  };
  static constexpr size_t kCount = 1 << 19;

  static Node& at(uint64_t thread, uint64_t number) {
    static Node* const nodes = static_cast<Node*>(std::calloc(kCount, sizeof(Node)));  // untouched pages take no memory
    if (!nodes) throw std::bad_alloc();
    return nodes[(number + thread * 0x9E3779B9) % kCount];
  }
};

const LaunchSite* site_in(const Operator& graph, const char* top) {
  const LaunchSite* site = nullptr;
  if (!graph.sites) return site;
  python::for_each_frame(top, [&](const char* frame, const char*) {
    site = graph.sites->at(python::field(frame, python::interpreter.load()->layout.frame_instruction));
    return !site && frame != graph.frame;
  });
  return site;
}

bool starts_with(std::string_view text, std::string_view prefix) { return text.substr(0, prefix.size()) == prefix; }

// Inside another operator, these say nothing that it does not. They are two fifths of all operators.
bool is_bookkeeping(std::string_view name) {
  static constexpr std::string_view kNames[] = {
      "aten::empty", "aten::as_strided", "aten::view", "aten::empty_strided", "aten::transpose", "aten::empty_like", "aten::t",
      "aten::detach", "detach", "aten::slice", "aten::narrow", "aten::select", "aten::expand", "aten::permute", "aten::squeeze",
      "aten::unsqueeze", "aten::_unsafe_view", "aten::_reshape_alias", "aten::result_type", "aten::resolve_conj",
      "aten::_to_copy", "aten::_local_scalar_dense"};
  return std::find(std::begin(kNames), std::end(kNames), name) != std::end(kNames);
}

struct Running final : Context {
  Operator* own = nullptr;            // its thread keeps it until it has ended
  std::unique_ptr<Operator> if_async;  // then no thread does
};

}  // namespace

class ThreadOperators {
 public:
  ~ThreadOperators() {
    for (std::unique_ptr<Operator>& own : open_) {
      if (!own->has_ended) static_cast<void>(own.release());  // as in `pop`
    }
  }

  Operator* innermost(const ThreadLog& log) {
    while (!open_.empty() && (open_.back()->has_ended || open_.back()->record.tid != log.tid)) pop();
    return open_.empty() ? nullptr : open_.back().get();
  }

  // Null if it is left out.
  std::unique_ptr<Running> begin(ThreadLog& log, std::string_view name, const RecordFunction& function) {
    Operator* parent = innermost(log);
    const char* frame = python::innermost_frame();
    // The threads that share an operator's work are part of that operator.
    if (parent ? parent->is_hidden : !frame && in_parallel_region()) return nullptr;
    if (parent && !parent->is_range && parent->frame == frame && is_bookkeeping(name)) return nullptr;

    auto running = std::make_unique<Running>();
    std::unique_ptr<Operator> own = fresh();
    own->generation = ThreadLog::generation;
    own->is_range = function.scope == Scope::user;
    own->frame = own->is_range ? nullptr : frame;
    own->first_node = next_node_number();
    own->outermost_first_node = parent && !parent->is_range ? parent->outermost_first_node : own->first_node;
    own->is_hidden = !describe_into(own->record, log, name, function) || !locate(*own, parent, log, name, function, frame);
    own->record.tid = function.is_async ? 0 : log.tid;
    own->record.start_ns = log.clock.now();
    running->own = (function.is_async ? running->if_async = std::move(own) : open_.emplace_back(std::move(own))).get();
    return running;
  }

 private:
  std::unique_ptr<Operator> fresh() {
    if (spare_.empty()) return std::make_unique<Operator>();
    std::unique_ptr<Operator> own = std::move(spare_.back());
    spare_.pop_back();
    std::destroy_at(own.get());
    new (own.get()) Operator;
    return own;
  }

  // One that outlives its thread or the recording is never freed. Shared counts would slow every operator.
  void pop() {
    Operator* own = open_.back().release();
    open_.pop_back();
    if (own->has_ended) spare_.emplace_back(own);
  }

  struct alignas(32) Described {
    uint64_t hash = 0;  // of the name and the inputs
    Id framework = 0, name = 0, shapes = 0, dtypes = 0, scalars = 0;
    bool is_whole = false;  // else the scalars matter too
  };

  // A graph's sites, for one of the places from which it is called.
  struct PlacedSites {
    std::vector<Origin> origins;
    Id list = 0;
  };

  // Most operators' scalars, such as a slice's ends, would only make each call look new.
  const Described* described(ThreadLog& log, std::string_view name, Values inputs, bool with_scalars) {
    uint64_t hash = std::hash<std::string_view>()(name) + with_scalars;
    if (!add_to_hash(hash, inputs, with_scalars)) return nullptr;
    Described& known = described_.slot_of(hash |= 1);
    if (!known.hash && !with_scalars && needs_scalars(name)) {
      described_.set(known, {hash});
    } else if (!known.hash) {
      const auto intern = [&](std::string_view text) { return text.empty() ? 0 : log.intern(text); };
      const Description texts = describe(inputs, with_scalars);
      described_.set(known, {hash, intern("torch"), intern(name), intern(texts.shapes), intern(texts.dtypes), intern(texts.scalars), true});
    }
    return known.is_whole ? &known : described(log, name, inputs, true);
  }

  bool describe_into(OperatorRecord& record, ThreadLog& log, std::string_view name, const RecordFunction& function) {
    const Described* found = described(log, name, {function.inputs, function.inputs + function.input_count}, false);
    if (!found) return false;
    const Described& known = *found;
    record.framework = known.framework, record.name = known.name;
    record.shapes = known.shapes, record.dtypes = known.dtypes, record.scalars = known.scalars;
    return true;
  }

  // False if the operator is to be left out.
  bool locate(Operator& own, Operator* parent, ThreadLog& log, std::string_view name, const RecordFunction& function, const char* frame) {
    Phase& phase = own.record.phase;
    if (parent) phase = parent->record.phase, own.backward_frame = parent->backward_frame, own.set(parent->origin());
    own.awaits_node = starts_with(name, "autograd::engine::evaluate_function");
    if (own.awaits_node) {
      const modules::Caller caller = modules::find(log, frame, nullptr);
      if (caller.is_ignored) return false;
      phase = Phase::backward, own.backward_frame = frame;
      own.set({0, log.python_stacks.here(log).stack});
    } else if (function.scope == Scope::backward_function) {
      phase = Phase::backward, own.backward_frame = frame;
      // A parameter's AccumulateGrad has no number. It runs straight after the node that completes its gradient.
      const Origin* forward = function.sequence < 0 ? &last_backward_ : Nodes::find(function.forward_thread, function.sequence, own.generation);
      last_backward_ = forward ? *forward : Origin{};
      if (last_backward_.stack) own.set({last_backward_.module, last_backward_.stack, true});
      if (parent && parent->awaits_node) parent->set(own.origin());
    } else if (const LaunchSite* site = parent ? site_in(*parent, frame) : nullptr) {
      own.record.fused = site->fused;
      own.set(placed(log, *parent).origins[site - parent->sites->in_order.data()]);
      if (phase == Phase::unknown && own.record.module) phase = Phase::forward;
    } else if (parent && parent->sites && name == "CUDAGraph.replay") {
      own.record.replays = list_for_replay(log, *parent);
    } else if (!parent || parent->is_range || parent->frame != frame) {
      if (parent && parent->record.lends_place && phase != Phase::backward) return true;  // inside a compiled kernel's call
      const modules::Caller caller = modules::find(log, frame, own.backward_frame);
      if (caller.is_ignored) return false;
      if (phase == Phase::backward && !caller.is_call) return true;  // a call here repeats part of the forward pass
      if (own.is_range && starts_with(name, "Optimizer.")) {
        phase = Phase::optimizer;
      } else if (own.is_range && starts_with(name, "enumerate(DataLoader)")) {
        phase = Phase::data;
      } else if (caller.is_call && (phase == Phase::unknown || phase == Phase::optimizer)) {
        phase = Phase::forward;  // an optimizer may run the model again
      }
      const bool has_module = phase != Phase::optimizer && phase != Phase::data;
      own.holds_stack = !own.is_range && !function.is_async;
      const Place place = own.holds_stack ? log.python_stacks.hold(log) : log.python_stacks.here(log);
      const bool borrows = phase == Phase::backward && !place.line;  // autograd's own thread has no user's frame
      own.set({has_module ? caller.module : 0, borrows ? own.record.stack : place.stack, borrows});
    }
    return true;
  }

  PlacedSites& placed(ThreadLog& log, const Operator& graph) {
    const Origin caller = graph.origin();
    PlacedSites& known = placed_[{graph.sites->serial, caller.module, caller.stack}];
    while (known.origins.size() < graph.sites->in_order.size()) {
      const LaunchSite& site = graph.sites->in_order[known.origins.size()];
      const std::string path = caller.module && site.submodule ? modules::path(caller.module) + *site.submodule : site.module;
      const Id stack = log.recording().stacks.extend(log, caller.stack, site.frames);
      known.origins.push_back({path.empty() ? caller.module : log.intern(path), stack, true});
    }
    return known;
  }

  Id list_for_replay(ThreadLog& log, Operator& graph) {
    PlacedSites& known = placed(log, graph);
    if (known.list) return known.list;
    graph.update_phase();
    std::vector<OperatorRecord> records;
    for (const LaunchSite& site : graph.sites->in_order) {
      const Origin origin = known.origins[records.size()];
      OperatorRecord& record = records.emplace_back();
      record.start_ns = records.size();  // only tells them apart
      record.framework = graph.record.framework, record.phase = graph.record.phase;
      record.name = site.name, record.fused = site.fused, record.module = origin.module, record.stack = origin.stack;
    }
    return known.list = name_with_operators(log, "launch sites", records);
  }

  std::vector<std::unique_ptr<Operator>> open_, spare_;
  std::map<std::tuple<uint64_t, Id, Id>, PlacedSites> placed_;
  Origin last_backward_;
  HashCache<Described> described_;
};

namespace {

void end(Operator& own, bool was_stopped) {
  ThreadLog* log = own.is_hidden ? nullptr : ThreadLog::current();
  if (!log || own.generation != ThreadLog::generation) return;
  if (own.holds_stack) log->python_stacks.release();
  OperatorRecord& record = own.record;
  record.end_ns = std::max(record.start_ns, log->clock.now());
  if (was_stopped && record.phase == Phase::backward) record.shapes = 0;
  if (record.tid == log->tid && !own.is_range) {
    for (uint64_t number = own.first_node, next = next_node_number(); number < next; ++number) {
      Nodes::add(thread_number(), number, own.generation, own.origin());
    }
    own.update_phase();
  }
  if (!log->operators.append(record)) ++log->control.others_unwritten;
}

}  // namespace

std::unique_ptr<Context> begin_operator(std::string_view name, const RecordFunction& function,
                                        const std::shared_ptr<LaunchSites>& sites) noexcept {
  std::unique_ptr<Running> running;
  guarded([&] {
    ThreadLog* log = ThreadLog::current();
    if (!log || !call_filter::would_accept_call(log->control, 0)) return;
    if (!log->torch_operators) log->torch_operators = std::make_shared<ThreadOperators>();
    running = log->torch_operators->begin(*log, name, function);
    if (sites && running) running->own->sites = sites;
  });
  return running;
}

void end_operator(Context* context, bool was_stopped) noexcept {
  Operator* own = context ? std::exchange(static_cast<Running*>(context)->own, nullptr) : nullptr;
  if (!own) return;
  guarded([&] { end(*own, was_stopped); });
  own->has_ended.store(true, std::memory_order_release);
}

std::optional<OperatorRecord> running_operator() {
  const ThreadLog* log = ThreadLog::current();
  Operator* own = log && log->torch_operators ? log->torch_operators->innermost(*log) : nullptr;
  if (!own || own->is_hidden) return {};
  own->update_phase();
  return own->record;
}

Id name_with_operators(ThreadLog& log, std::string_view text, const std::vector<OperatorRecord>& operators) {
  const Id id = log.new_id();
  constexpr size_t kEach = 1000;  // a property holds little more
  for (size_t first = 0; first < operators.size(); first += kEach) {
    const size_t size = std::min(kEach, operators.size() - first) * sizeof(OperatorRecord);
    if (!log.add_property(id, "operators" + std::to_string(first), {reinterpret_cast<const char*>(&operators[first]), size})) return 0;
  }
  return log.add_property(id, "text", text) ? id : 0;
}

}  // namespace rcpnb::torch
