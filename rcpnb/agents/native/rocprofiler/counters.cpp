#include "rocprofiler/counters.h"

#include <fnmatch.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "recorder/agent.h"
#include "recorder/files.h"
#include "recorder/process_state.h"
#include "recorder/recording.h"
#include "rocprofiler/types.h"

namespace rcpnb::rocprofiler::counters {
namespace {

struct Launch {
  uint32_t tid;
  uint64_t call_start_ns;
};

struct State {
  std::mutex mutex;
  std::vector<std::string> wanted;  // for each column, patterns for the names of its counters
  std::string results;              // the path of that file
  uint64_t written = 0;
  std::unordered_map<Handle, Handle> configs;  // by agent; 0 if nothing can be counted
  std::unordered_map<uint64_t, Launch> launches;
};
ProcessState<State> state;
Handle context = 0;
std::atomic<bool> is_prepared{false}, is_undefined{false}, is_counting{false};

std::string folder() {
  const auto recording = Recording::current();
  return recording ? recording->helper_folder() : "";
}

std::vector<std::string> read_wanted() {
  std::vector<std::string> lines;
  std::ifstream file(folder().empty() ? "" : folder() + "/amd-wanted");
  for (std::string line; std::getline(file, line);) lines.push_back(line);
  return lines;
}

void write(const std::string& line) {
  if (write_at(state->results, state->written, line.data(), line.size())) state->written += line.size();
}

void note_undefined() {
  if (const std::string place = folder(); !place.empty()) std::ofstream(place + "/amd-undefined").close();
}

// The SDK aborts the program if this file is missing, as it is where only the library was copied.
bool has_definitions(const std::filesystem::path& library) {
  const char* chosen = std::getenv("ROCPROFILER_METRICS_PATH");
  const auto place = chosen ? chosen : library.parent_path().parent_path() / "share/rocprofiler-sdk";
  return access((place / "counter_defs.yaml").c_str(), R_OK) == 0 || access((place / "config.yaml").c_str(), R_OK) == 0;
}

std::string name_of(Handle counter) {
  CounterInfo info{};
  return sdk.query_counter_info(counter, kCounterInfoVersion, &info) || !info.name ? "" : info.name;
}

// Takes the columns in order, and leaves out each one that the hardware has no room for.
Handle plan(Handle agent) {
  std::map<std::string, Handle> available;
  const auto keep = [](Handle, const Handle* counters, size_t count, void* found) {
    std::for_each(counters, counters + count, [&](Handle each) { (*static_cast<decltype(available)*>(found))[name_of(each)] = each; });
    return 0;
  };
  sdk.iterate_agent_supported_counters(agent, keep, &available);
  if (available.empty()) return note_undefined(), 0;
  std::string line = "agent " + std::to_string(agent);
  for (const auto& each : available) line += " " + each.first;
  write(line + "\n");

  std::set<Handle> chosen;
  Handle config = 0;
  for (const std::string& column : state->wanted) {
    std::set<Handle> more = chosen;
    std::istringstream patterns(column);
    for (std::string pattern; patterns >> pattern;) {
      for (const auto& [name, counter] : available) {
        if (fnmatch(pattern.c_str(), name.c_str(), 0) == 0) more.insert(counter);
      }
    }
    Handle larger = 0;
    if (more == chosen || sdk.create_counter_config(agent, std::vector(more.begin(), more.end()).data(), more.size(), &larger)) continue;
    if (config) sdk.destroy_counter_config(config);
    config = larger;
    chosen = more;
  }
  return config;
}

std::string about(const Dispatch& dispatch, const Launch& launch) {
  std::string line = "dispatch";
  for (uint64_t number : {dispatch.agent, dispatch.id, uint64_t{launch.tid}, launch.call_start_ns}) line += " " + std::to_string(number);
  return line;
}

void choose(CountedDispatch counted, Handle* config) {
  guarded([&] {
    const std::lock_guard lock(state->mutex);
    const auto launch = state->launches.find(counted.dispatch.id);
    if (launch == state->launches.end()) return;
    const auto [entry, is_new] = state->configs.try_emplace(counted.dispatch.agent);
    if (is_new) entry->second = plan(entry->first);
    write(about(counted.dispatch, launch->second) + "\n");
    *config = entry->second;
    if (!*config) state->launches.erase(launch);
  });
}

// There is a value for each instance of a hardware block. They add up.
void take(CountedDispatch counted, const CounterValue* values, size_t count) {
  guarded([&] {
    std::map<Handle, double> sums;
    for (const CounterValue* each = values; each < values + count; ++each) {
      if (Handle counter = 0; !sdk.query_record_counter_id(each->instance, &counter)) sums[counter] += each->value;
    }
    std::ostringstream text;
    text.precision(17);
    for (const auto& [counter, sum] : sums) text << ' ' << name_of(counter) << '=' << sum;
    const std::lock_guard lock(state->mutex);
    if (const auto launch = state->launches.extract(counted.dispatch.id)) write(about(counted.dispatch, launch.mapped()) + text.str() + "\n");
  });
}

}  // namespace

// The service changes how the SDK treats every queue, even while it is stopped, so it is taken only on request.
void prepare(const std::string& library) {
  const char* asked = std::getenv("RCPNB_AMD_COUNTERS");
  if (!sdk.configure_callback_dispatch_counting_service || (read_wanted().empty() && !(asked && asked == std::string_view("1")))) return;
  is_undefined = !has_definitions(library);
  if (is_undefined) return;
  is_prepared = !sdk.create_context(&context) && !sdk.configure_callback_dispatch_counting_service(context, choose, nullptr, take, nullptr);
}

void start() {
  if (is_undefined) note_undefined();
  if (const std::lock_guard lock(state->mutex); is_prepared) {
    state->wanted = read_wanted();
    state->results = folder() + "/amd-" + std::to_string(getpid()) + ".txt";
    state->written = 0;
    state->configs.clear();
    state->launches.clear();
    is_counting = !state->wanted.empty();
  }
  if (is_counting && sdk.start_context(context)) is_counting = false;
}

void stop() {
  if (is_counting.exchange(false)) sdk.stop_context(context);
}

void expect(uint64_t dispatch, const Call& call) {
  if (!is_counting || call.log()->recording().counters_paused) return;
  const std::lock_guard lock(state->mutex);
  state->launches[dispatch] = {call.log()->tid, call.start_ns()};
}

size_t awaited() {
  const std::lock_guard lock(state->mutex);
  return is_counting ? state->launches.size() : 0;
}

void forget_after_fork() {
  state.abandon();
  is_counting = false;
}

}  // namespace rcpnb::rocprofiler::counters
