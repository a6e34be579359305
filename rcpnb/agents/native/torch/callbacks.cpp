// Joins PyTorch's RecordFunction callbacks. agents/python_hooks/torch_operators.py calls these functions, with the GIL.
#include <dlfcn.h>

#include <cstring>
#include <utility>

#include "interpose/lookup.h"
#include "recorder/agent.h"
#include "recorder/exports.h"
#include "recorder/python_interpreter.h"
#include "recorder/recording.h"
#include "torch/inputs.h"
#include "torch/modules.h"
#include "torch/operators.h"

namespace rcpnb::torch {
namespace {

uint64_t (*add_global_callback)(Callback);
uint64_t (*add_thread_callback)(Callback);
void (*remove_callback)(uint64_t handle);
const char* (*name_of)(const RecordFunction&);
size_t (*count_inputs)(const RecordFunction&);
int (*uncaught_exceptions)();  // of PyTorch's C++ runtime, which is not the agent's

uint64_t handle = 0;
std::string probed;

bool find_functions() {
  void* library = dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD);
  const auto find = [&](auto& function, const char* name) {
    return (function = reinterpret_cast<std::remove_reference_t<decltype(function)>>(interpose::lookup(library, name)));
  };
  const bool found = library && find(add_global_callback, "_ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE") &&
                     find(add_thread_callback, "_ZN2at22addThreadLocalCallbackENS_22RecordFunctionCallbackE") &&
                     find(remove_callback, "_ZN2at14removeCallbackEm") && find(name_of, "_ZNK2at14RecordFunction4nameEv") &&
                     find(count_inputs, "_ZNK2at14RecordFunction10num_inputsEv") &&
                     find(next_node_number, "_ZN2at15sequence_number4peekEv") &&
                     find(thread_number, "_ZN2at14RecordFunction15currentThreadIdEv") &&
                     find(in_parallel_region, "_ZN2at18in_parallel_regionEv");
  if (found) find(uncaught_exceptions, "_ZSt19uncaught_exceptionsv");
  dlerror();
  return found;
}

// It follows a pointer only after the numbers beside it have turned out right.
std::unique_ptr<Context> probe(const RecordFunction& function) {
  const bool fits = function.scope == Scope::user && function.thread == thread_number() && function.sequence == -1 &&
                    function.input_count > 1 && function.input_count == count_inputs(function) &&
                    function.inputs[0].tag == kTensorTag && function.inputs[1].tag == layout.list_tag &&
                    python::field<size_t>(function.inputs[0].object, layout.tensor_sizes) == 2;
  if (!fits) return nullptr;
  layout.plain_tensor_class = python::field(function.inputs[0].object, 0);
  guarded([&] {
    const Description texts = describe({function.inputs, function.inputs + function.input_count}, true);
    probed = "[" + texts.shapes + ", " + texts.dtypes + ", " + texts.scalars + "]";
  });
  return nullptr;
}

std::unique_ptr<Context> on_start(const RecordFunction& function) { return begin_operator(name_of(function), function); }

// Checkpointing ends its second forward pass by raising when the last tensor is saved. A product saves its inputs
// before it runs. Attention saves its result, so it has run by then.
void on_end(const RecordFunction& function, Context* context) {
  if (!context) return;
  const bool raised = uncaught_exceptions && uncaught_exceptions();
  end_operator(context, raised && !std::strstr(name_of(function), "attention"));
}

class TorchAgent final : public Agent {
  void attach(bool) override {}
  size_t collect(bool) override { return 0; }
  bool may_wait_at_exit() override { return true; }
  void detach() override {}
  void forget_after_fork() override { modules::forget_after_fork(); }
};

TorchAgent agent RCPNB_AGENT;

}  // namespace
}  // namespace rcpnb::torch

using namespace rcpnb;
using namespace rcpnb::torch;

// Describes the inputs of the range that `record` records: a matrix, a list, and then anything. Empty if it cannot.
RCPNB_EXPORT const char* rcpnb_torch_probe(int tensor_sizes, uint32_t bool_tag, uint32_t list_tag, python::Object* record) {
  probed.clear();
  const Layout earlier = std::exchange(layout, {tensor_sizes, bool_tag, list_tag});
  if (!python::interpreter || !find_functions()) return "";
  const uint64_t own = add_thread_callback({probe, nullptr});
  python::Py_DecRef(python::PyObject_CallObject(record, nullptr));
  remove_callback(own);
  if (probed.empty()) layout = earlier;
  return probed.c_str();
}

// After a probe that succeeded.
RCPNB_EXPORT void rcpnb_torch_start(python::Object* module_type, python::Object* tensor_type, int tensor_in_object) {
  layout.tensor_type = tensor_type, layout.tensor_in_object = tensor_in_object;
  guarded([&] {
    modules::start(module_type);
    if (const auto recording = Recording::current()) recording->open_spare_logs(2);  // this thread's and autograd's
    if (!handle) handle = add_global_callback({on_start, on_end});
  });
}

RCPNB_EXPORT void rcpnb_torch_stop() {
  guarded([] {
    if (handle) remove_callback(std::exchange(handle, 0));
    modules::stop();
  });
}
