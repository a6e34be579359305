#include "rocprofiler/tool.h"

#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <map>
#include <optional>

#include "hsa/runtime.h"
#include "interpose/imports.h"
#include "interpose/lookup.h"
#include "interpose/thunks.h"
#include "recorder/agent.h"
#include "recorder/exports.h"
#include "recorder/recording.h"
#include "rocprofiler/commands.h"
#include "rocprofiler/counters.h"
#include "rocprofiler/hip_calls.h"
#include "rocprofiler/roctx.h"

namespace rcpnb::rocprofiler {
namespace {

// The first that finds the queues which exist already, and takes a tool after another one.
constexpr uint32_t kStartsLate = version_number(1, 3, 2);
constexpr uint32_t kVersion1 = version_number(1, 0, 0);

std::atomic<bool> was_tried{false}, was_asked{false}, is_ready{false}, is_reporting{false};
uint32_t version = 0;
Handle context = 0;

// ROCm 6.2 to 6.4, and ROCm 7 or later. The versions between them were never released.
bool is_known(uint32_t number) {
  return (number >= version_number(0, 4, 0) && number < version_number(0, 7, 0)) || number / kVersion1 == 1;
}

// The SDK changes the times that a program reads from its HSA signals, and the HSA agent does not. So a program that
// does not use HIP is left to that agent, if it can still get in.
bool is_wanted() {
  if (hsa::was_offered() || hsa::settings & (kHsaHasOtherTool | kHipAsHsa)) return false;
  return hsa::started_late || !interpose::loaded_library("libamdhip64").empty();
}

bool find_functions(void* library) {
  bool found = true;
#define RCPNB_FIND(name, parameters) found &= !!(sdk.name = reinterpret_cast<decltype(sdk.name)>(interpose::lookup(library, "rocprofiler_" #name)));
  RCPNB_ROCPROFILER_FUNCTIONS(RCPNB_FIND)
  const bool can_trace = found;
  RCPNB_ROCPROFILER_COUNTER_FUNCTIONS(RCPNB_FIND)
#undef RCPNB_FIND
  if (!found) sdk.configure_callback_dispatch_counting_service = nullptr;
  dlerror();
  return can_trace;
}

// The one that is loaded, or else the one beside rocprofiler-register. Another ROCm's would bring its own runtime.
std::string sdk_path() {
  if (std::string loaded = interpose::loaded_library("/librocprofiler-sdk.so"); !loaded.empty()) return loaded;
  const std::filesystem::path neighbor = interpose::loaded_library("/librocprofiler-register.so");
  for (const char* name : {"librocprofiler-sdk.so", "librocprofiler-sdk.so.1", "librocprofiler-sdk.so.0"}) {
    if (const auto path = neighbor.parent_path() / name; !neighbor.empty() && access(path.c_str(), R_OK) == 0) return path;
  }
  return {};
}

void on_event(const Event& event, UserData& own) {
  guarded([&] {
    switch (event.kind) {
      case kHipCalls: return event.phase == kEnter ? hip_calls::enter(event, own) : hip_calls::leave(event, own);
      case kRoctxCalls: return roctx::on_call(event);
      case kCodeObjects: return commands::on_kernel_symbol(event);
      case kDispatches: return commands::on_dispatch(event);
      case kCopies: return commands::on_copy(event, own);
    }
  });
}

template <typename Record>
void on_record(Record record, UserData* own, void*) {
  on_event(record.event, *own);
}

void on_table(int table, uint64_t, uint64_t instance, void** tables) {
  guarded([&] { table == kHipTable ? hsa::note_hip() : hsa::load_through_sdk(*tables, instance); });
}

int initialize(void*, void*) {
  guarded([] {
    void* callback = version < kVersion1 ? reinterpret_cast<void*>(on_record<RecordOfVersion0>) : reinterpret_cast<void*>(on_record<RecordOfVersion1>);
    const auto listen = [&](Handle in, Kind kind, const std::vector<int32_t>& operations = {}) {
      return sdk.configure_callback_tracing_service(in, kind, operations.empty() ? nullptr : operations.data(), operations.size(), callback, nullptr);
    };
    // Kernels are loaded between recordings too.
    Handle always = 0;
    if (sdk.create_context(&always) || listen(always, kCodeObjects, {kKernelSymbol}) || sdk.create_context(&context)) return;
    if (listen(context, kHipCalls, hip_calls::learn_functions()) || listen(context, kRoctxCalls)) return;
    if (listen(context, kDispatches) || listen(context, kCopies) || sdk.start_context(always)) return;
    if (sdk.at_intercept_table_registration(on_table, kHsaTable | kHipTable, nullptr)) return;
    // With counters, the SDK would not see the queues that exist.
    if (version >= kVersion1 && !hsa::started_late) counters::prepare(sdk_path());
    is_ready = true;
    attach();
  });
  return 0;
}

const Tool* configure(uint32_t number) {
  static constexpr Tool tool{sizeof(Tool), initialize, [](void*) { is_ready = false; }, nullptr};
  bool accepts = false;
  guarded([&] {
    if (!is_known(number) || !is_wanted() || was_asked.exchange(true)) return;
    const interpose::OpenLibrary library(sdk_path());
    version = number;
    accepts = library.handle && find_functions(library.handle);
  });
  return accepts ? &tool : nullptr;
}

// The SDK sets these so that rocprofiler-register finds it, which is needed only once. A child that inherited them would
// load the SDK with no tool, and would abort if its own ROCm has none. GLOG_v would make its logs verbose.
class RegisterVariables {
 public:
  void remember() {
    for (const char* name : {"ROCPROFILER_REGISTER_FORCE_LOAD", "ROCPROFILER_REGISTER_LIBRARY", "GLOG_v"}) {
      const char* value = std::getenv(name);
      before_[name] = value ? std::optional<std::string>(value) : std::nullopt;
    }
  }
  ~RegisterVariables() {
    for (const auto& [name, value] : before_) value ? setenv(name, value->c_str(), true) : unsetenv(name);
  }

 private:
  std::map<const char*, std::optional<std::string>> before_;
};

// There the SDK does not find the runtime's GPUs, and aborts the program.
bool is_wsl() { return access("/dev/dxg", F_OK) == 0; }

void start_sdk(uint32_t oldest, RegisterVariables& variables) {
  if (was_asked || !is_wanted() || was_tried.exchange(true) || is_wsl()) return;
  variables.remember();
  const std::string path = sdk_path();
  void* library = path.empty() ? nullptr : dlopen(path.c_str(), RTLD_LAZY);
  uint32_t major = 0, minor = 0, patch = 0;
  if (library && find_functions(library)) sdk.get_version(&major, &minor, &patch);
  if (const uint32_t number = version_number(major, minor, patch); is_known(number) && number >= oldest) {
    dlopen(path.c_str(), RTLD_LAZY | RTLD_GLOBAL);  // rocprofiler-register looks for it there first
    sdk.force_configure(configure);
  }
  dlerror();
}

// Each of ROCm's libraries calls this as it starts. That is the first moment at which its ROCm is known.
using Register = int (*)(const char*, void*, uint32_t, void**, uint64_t, void*);
int on_registration(Register next, const char* name, void* import, uint32_t library_version, void** tables, uint64_t count, void* id) {
  RegisterVariables variables;
  guarded([&] {
    // This one comes before `main`. The program may yet bring its own tool, and the SDK takes none once it has started.
    if (name == std::string_view("hip_compiler")) return;
    if (name == std::string_view("hsa") || !hsa::runs_without_us()) start_sdk(0, variables);
  });
  return next(name, import, library_version, tables, count, id);
}

using RegisterThunks = interpose::Thunks<on_registration>;
const interpose::Watch registration_watch RCPNB_AGENT("rocprofiler_register_library_api_table", RegisterThunks::wrap, RegisterThunks::unwrap);

}  // namespace

void expect() {
  if (access("/dev/kfd", F_OK) != 0 && !std::getenv("ROCM_PATH")) return;
  // PyTorch may start the SDK as it loads. The SDK then asks each loaded library whether it is a tool too.
  dlopen(hsa::tool_path().c_str(), RTLD_LAZY);
  dlerror();
  interpose::keep_watching = !hsa::was_offered();
}

void start_late() {
  RegisterVariables variables;
  start_sdk(kStartsLate, variables);
}

void attach() {
  if (!is_ready || !Recording::active() || is_reporting.exchange(true)) return;
  commands::reset();
  sdk.start_context(context);
  counters::start();
}

void detach() {
  if (!is_reporting.exchange(false) || !is_ready) return;
  sdk.stop_context(context);
  counters::stop();
}

void forget_after_fork() {
  commands::forget_after_fork();
  counters::forget_after_fork();
  roctx::forget_after_fork();
}

}  // namespace rcpnb::rocprofiler

RCPNB_EXPORT const void* rcpnb_rocprofiler_configure(uint32_t version) { return rcpnb::rocprofiler::configure(version); }
