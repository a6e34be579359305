// Mocks of ROCm's libraries above the HSA runtime, one for each of the macros REGISTER, SDK, HIP and ROCTX. WSL adds that system's device.
// They keep the rules of the real ones: the order of callbacks, their threads, and when a tool is taken.
// $STAND_IN_SDK is the SDK's version, as in 10000 for 1.0.0. Kernels take a microsecond for each work-group.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

typedef uint64_t Word;
enum { kHipCalls = 5, kRoctxCalls = 7, kCodeObjects = 10, kDispatches = 12, kCopies = 13 };
enum { kNoPhase, kEnter, kExit };

typedef struct {
  Word size, agent, queue, kernel, id;
  uint32_t private_bytes, group_bytes, workgroup[3], grid[3];
  char reserved[56];
} Dispatch;

// HIP's and ROCTx's table. The SDK fills it in, so that they can do what its wrappers would.
typedef struct {
  int (*listens)(int kind, int operation);
  void (*report)(int kind, int operation, int phase, void* payload, Word* own);
  void (*count)(const Dispatch*, int has_ended);
  int sees_queues;
} Table;

#define HIP_FUNCTIONS(each) \
  each(hipFree) each(hipGetLastError) each(hipHostMalloc) each(hipMalloc) each(hipMemcpy) each(hipMemcpyAsync) each(hipModuleGetFunction) \
  each(hipModuleLaunchKernel) each(hipModuleLoad) each(hipStreamCreate) each(hipStreamSynchronize)

static inline Word its_clock(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (time.tv_sec + 5000) * 1000000000ull + time.tv_nsec;  // the machine has slept
}

int rocprofiler_register_library_api_table(const char* name, void* import, uint32_t version, void** tables, Word count, void* id);

#ifdef REGISTER
static struct { const char* name; void* table; } known[8];
static int known_count;

static int pass_on(int index, int is_late) {
  static int (*set)(const char*, void**, int);
  if (getenv("ROCPROFILER_REGISTER_FORCE_LOAD") && !(set = dlsym(RTLD_DEFAULT, "rocprofiler_set_api_table"))) abort();
  return set ? set(known[index].name, &known[index].table, is_late) : 1;
}

int rocprofiler_register_library_api_table(const char* name, void* import, uint32_t version, void** tables, Word count, void* id) {
  known[known_count].name = name, known[known_count].table = *tables;
  return pass_on(known_count++, 0);
}

void rocprofiler_register_invoke_all_registrations(void) {
  for (int index = 0; index < known_count; ++index) pass_on(index, 1);
}
#endif

#ifdef SDK
void rocprofiler_register_invoke_all_registrations(void);

typedef struct { Word size; int (*initialize)(void*, void*); void (*finalize)(void*); void* data; } Tool;
typedef struct { int kind, operation, phase; void* payload; } Event;
typedef struct { Word ids[4]; Event event; } OldRecord;
typedef struct { Word ids[5]; Event event; } Record;
typedef struct { Word size, correlation[2], start, end; Dispatch dispatch; } Counted;
typedef struct { Word instance; double value; Word dispatch, own, agent; } Value;

static int is_configuring, is_configured, contexts, is_active[8], counting_context;
static struct { int context; Word operations; void* callback; } services[16];
static void (*on_table)(int, Word, Word, void**, Word, void*);
static void (*choose)(Counted, Word*, Word*, void*), (*take)(Counted, Value*, size_t, Word, void*);
static const char* const counters[] = {"SQ_WAVES", "SQ_INSTS_VALU", "FETCH_SIZE", "WRITE_SIZE"};

static int version(void) { return atoi(getenv("STAND_IN_SDK")); }

static int listens(int kind, int operation) { return is_active[services[kind].context] && services[kind].operations >> operation & 1; }

static void report(int kind, int operation, int phase, void* payload, Word* own) {
  const Event event = {kind, operation, phase, payload};
  if (version() < 10000) ((void (*)(OldRecord, Word*, void*))services[kind].callback)((OldRecord){{}, event}, own, 0);
  else ((void (*)(Record, Word*, void*))services[kind].callback)((Record){{}, event}, own, 0);
}

// Each of two instances of a block counts half.
static void count(const Dispatch* dispatch, int has_ended) {
  static Word configs[256];
  Word *config = configs + dispatch->id % 256, own = 0;
  const Counted counted = {.dispatch = *dispatch};
  if (!has_ended && (*config = 0, is_active[counting_context])) choose(counted, config, &own, 0);
  const double waves = dispatch->grid[0] * dispatch->grid[1] / 64, totals[] = {waves, 7 * waves, waves / 4, waves / 2};
  Value values[8];
  size_t size = 0;
  for (int instance = 0; instance < 8; ++instance) {
    if (*config >> instance / 2 & 1) values[size++] = (Value){instance, totals[instance / 2] / 2};
  }
  if (has_ended && size) take(counted, values, size, own, 0);
}

int rocprofiler_set_api_table(const char* name, void** tables, int is_late) {
  if (strcmp(name, "hsa")) *(Table*)*tables = (Table){listens, report, count, !is_late || !getenv("ROCPROFILER_QUEUE_INTERPOSITION")};
  if (on_table && name[0] == 'h') on_table(name[1] == 's' ? 1 : 2, 0, 0, tables, 1, 0);
  return 0;
}

int rocprofiler_force_configure(Tool* (*configure)(uint32_t, const char*, uint32_t, void*)) {
  if (is_configured) return 16;
  setenv("ROCPROFILER_REGISTER_FORCE_LOAD", "1", 1);
  Word client[3];
  is_configuring = is_configured = 1;
  const Tool* tool = configure(version(), "", 0, client);
  if (tool) tool->initialize(0, tool->data);
  is_configuring = 0;
  if (version() >= 10300) rocprofiler_register_invoke_all_registrations();
  return 0;
}

int rocprofiler_get_version(uint32_t* major, uint32_t* minor, uint32_t* patch) { return *major = version() / 10000, *minor = version() / 100 % 100, *patch = version() % 100, 0; }
int rocprofiler_get_timestamp(Word* ns) { return *ns = its_clock(), 0; }
int rocprofiler_create_context(Word* context) { return *context || !is_configuring ? 1 : (*context = ++contexts, 0); }
int rocprofiler_start_context(Word context) { return is_active[context] = 1, 0; }
int rocprofiler_stop_context(Word context) { return is_active[context] = 0; }
int rocprofiler_at_intercept_table_registration(void* callback, int tables, void* data) { return on_table = callback, !is_configuring; }

int rocprofiler_configure_callback_tracing_service(Word context, int kind, int* operations, size_t size, void* callback, void* data) {
  services[kind].context = context, services[kind].callback = callback, services[kind].operations = size ? 0 : -1;
  while (size--) services[kind].operations |= 1 << operations[size];
  return !is_configuring;
}

int rocprofiler_query_callback_tracing_kind_operation_name(int kind, int operation, const char** name, Word* size) {
#define NAME(function) #function,
  static const char* const names[] = {HIP_FUNCTIONS(NAME)};
  return operation < sizeof names / sizeof *names ? (*name = names[operation], 0) : 1;
}

int rocprofiler_query_available_agents(int info_version, int (*callback)(int, void*, size_t, void*), size_t size, void* data) {
  struct { Word size, id; char between[268]; int logical_node; } agents[] = {{0, 70, "", 0}, {0, 71, "", 1}, {0, 72, "", 2}};
  return callback(info_version, (void*[]){agents, agents + 1, agents + 2}, 3, data);
}

int rocprofiler_configure_callback_dispatch_counting_service(Word context, void* first, void* a, void* second, void* b) {
  if (strcmp(getenv("ROCPROFILER_METRICS_PATH"), getenv("ROCM_PATH"))) abort();  // the definitions are not there
  return counting_context = context, choose = first, take = second, !is_configuring;
}
int rocprofiler_iterate_agent_supported_counters(Word agent, int (*callback)(Word, Word*, size_t, void*), void* data) {
  return getenv("STAND_IN_NEW_GPU") ? 1 : callback(agent, (Word[]){0, 1, 2, 3}, 4, data);
}
int rocprofiler_query_counter_info(Word counter, int info_version, const char** info) { return info[1] = counters[counter], 0; }
int rocprofiler_query_record_counter_id(Word instance, Word* counter) { return *counter = instance / 2, 0; }
int rocprofiler_destroy_counter_config(Word config) { return 0; }

// The two sizes do not fit one pass.
int rocprofiler_create_counter_config(Word agent, Word* list, size_t size, Word* config) {
  Word chosen = 0;
  while (size--) chosen |= 1 << list[size];
  return chosen >> 2 == 3 ? 1 : (*config = chosen, 0);
}
#endif

#if defined(HIP) || defined(ROCTX)
static Table table;
static int listens(int kind, int operation) { return table.listens && table.listens(kind, operation); }

static inline void enroll(const char* name) {
  static int is_enrolled;
  Word id;
  if (!is_enrolled++) rocprofiler_register_library_api_table(name, 0, 0, (void*[]){&table}, 1, &id);
}

// Runs `work` between the two callbacks of a call. The arguments are the members of a structure.
#define TRACED(library, kind, operation, result_words, work, ...)                             \
  enroll(library);                                                                            \
  struct { Word size; union { Word words[20]; uint32_t halves[40]; }; Word result[result_words]; } data = {sizeof data, {__VA_ARGS__}}; \
  Word own = 0;                                                                               \
  const int is_heard = listens(kind, operation);                                              \
  if (is_heard) table.report(kind, operation, kEnter, &data, &own);                           \
  data.result[0] = (work);                                                                    \
  if (is_heard) table.report(kind, operation, kExit, &data, &own);                            \
  return data.result[0]
#endif

#ifdef ROCTX  // the older library, whose file has another name, never enrolls
#ifdef OLDER
#define enroll(name)
#endif
int roctxMarkA(Word name) { TRACED("roctx", kRoctxCalls, 0, 1, 0, {name}); }
int roctxRangePushA(Word name) { TRACED("roctx", kRoctxCalls, 1, 1, 0, {name}); }
int roctxRangePop(void) { TRACED("roctx", kRoctxCalls, 2, 1, 0, {0}); }
Word roctxRangeStartA(Word name) { TRACED("roctx", kRoctxCalls, 3, 1, 1ull << 40, {name}); }
int roctxRangeStop(Word id) { TRACED("roctx", kRoctxCalls, 4, 1, 0, {id}); }
#endif

#ifdef HIP
#define NUMBER(function) k_##function,
enum { HIP_FUNCTIONS(NUMBER) };
#define CALL(function, work, ...) TRACED("hip", kHipCalls, k_##function, 3, (start(), work), __VA_ARGS__)

typedef struct { char name[64]; Word id; } Kernel;
static hsa_agent_t cpu, gpu;
static hsa_executable_t executable;
static struct { int kind; Word own; struct { Word size, start, end; union { Dispatch dispatch; Word copy[3]; }; } data; } queued[64];
static int queued_count;
static Word busy_until;

// Debian's HSA runtime does not enroll by itself, so HSA_TOOLS_LIB names this library.
_Bool OnLoad(void* tables) { return rocprofiler_register_library_api_table("hsa", 0, 0, &tables, 1, &(Word){0}), 1; }

static hsa_status_t keep_agent(hsa_agent_t agent, void* data) { return *(cpu.handle ? &gpu : &cpu) = agent, gpu.handle != 0; }
static hsa_status_t keep_pool(hsa_amd_memory_pool_t pool, void* found) { return *(hsa_amd_memory_pool_t*)found = pool, 1; }

static void start(void) {
  if (!cpu.handle) hsa_init(), hsa_iterate_agents(keep_agent, 0);
}

static int allocate(hsa_agent_t owner, void** memory, Word bytes) {
  hsa_amd_memory_pool_t pool;
  hsa_amd_agent_iterate_memory_pools(owner, keep_pool, &pool);
  return memory ? hsa_amd_memory_pool_allocate(pool, bytes, 0, memory) : 1;
}

static int load(const char* path) {
  hsa_code_object_reader_t reader;
  return hsa_code_object_reader_create_from_file(open(path, O_RDONLY), &reader) || hsa_executable_create_alt(HSA_PROFILE_BASE, 0, "", &executable) ||
         hsa_executable_load_agent_code_object(executable, gpu, reader, "", 0) || hsa_executable_freeze(executable, "");
}

static int find(Kernel** kernel, const char* name) {
  static Word last_id;
  char descriptor[70];
  hsa_executable_symbol_t symbol;
  Word data[8] = {sizeof data, ++last_id}, own = 0;
  strcpy((*kernel = calloc(1, sizeof **kernel))->name, name);
  hsa_executable_get_symbol_by_name(executable, strcat(strcpy(descriptor, name), ".kd"), &gpu, &symbol);
  hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT, data + 4);
  if (listens(kCodeObjects, 2)) table.report(kCodeObjects, 2, kEnter, data, &own), (*kernel)->id = last_id;
  return 0;
}

static void* complete(void* unused) {
  while (its_clock() < busy_until) usleep(100);
  for (int index = 0; index < queued_count; ++index) {
    const int is_copy = queued[index].kind == kCopies;
    table.report(queued[index].kind, 2, is_copy ? kExit : kNoPhase, &queued[index].data, &queued[index].own);
    if (!is_copy) table.count(&queued[index].data.dispatch, 1);
  }
  return queued_count = 0, unused;
}

static int finish(void) {
  pthread_t handler;
  return pthread_create(&handler, 0, complete, 0) || pthread_join(handler, 0);
}

static int enqueue(int kind, const void* details, size_t size, Word ns) {
  if (!listens(kind, 1) || !table.sees_queues) return 0;
  typeof(*queued)* command = memset(queued + queued_count++, 0, sizeof *queued);
  memcpy(command->data.copy, details, size);
  table.report(command->kind = kind, kind == kCopies ? 2 : 1, kEnter, &command->data, &command->own);
  if (kind == kDispatches) table.count(details, 0), table.report(kind, 1, kExit, &command->data, &command->own);
  command->data.start = its_clock() > busy_until ? its_clock() : busy_until;
  command->data.end = busy_until = command->data.start + ns;
  return 0;
}

static int copy(Word bytes, int kind) { return enqueue(kCopies, (Word[]){kind == 1 ? 71 : 70, kind == 1 ? 70 : 71, bytes}, 24, 50000); }

void __hipRegisterFatBinary(void) { rocprofiler_register_library_api_table("hip_compiler", 0, 0, (void*[]){&(Table){0}}, 1, &(Word){0}); }
int hipGetLastError(void) { CALL(hipGetLastError, 0, {0}); }
int hipMalloc(void** memory, Word bytes) { CALL(hipMalloc, allocate(gpu, memory, bytes), {(Word)memory, bytes}); }
int hipHostMalloc(void** memory, Word bytes) { CALL(hipHostMalloc, allocate(cpu, memory, bytes), {(Word)memory, bytes}); }
int hipFree(void* memory) { CALL(hipFree, hsa_amd_memory_pool_free(memory), {(Word)memory}); }
int hipMemcpy(Word to, Word from, Word bytes, int kind) { CALL(hipMemcpy, copy(bytes, kind) || finish(), {to, from, bytes, kind}); }
int hipMemcpyAsync(Word to, Word from, Word bytes, int kind, Word stream) { CALL(hipMemcpyAsync, copy(bytes, kind), {to, from, bytes, kind, stream}); }
int hipModuleLoad(Word module, const char* path) { CALL(hipModuleLoad, load(path), {module}); }
int hipModuleGetFunction(Kernel** kernel, Word module, const char* name) { CALL(hipModuleGetFunction, find(kernel, name), {0}); }
int hipStreamCreate(void** stream) { CALL(hipStreamCreate, !(*stream = malloc(1)), {(Word)stream}); }
int hipStreamSynchronize(Word stream) { CALL(hipStreamSynchronize, finish(), {stream}); }
const char* hipKernelNameRef(Kernel* kernel) { return kernel->name; }

int hipModuleLaunchKernel(Kernel* kernel, uint32_t x, uint32_t y, uint32_t z, uint32_t width, int height, int depth, int bytes, Word stream) {
  static Word last_id;
  const Dispatch dispatch = {72, 71, 5, kernel->id, ++last_id, 0, bytes, {width, height, depth}, {x * width, y * height, z * depth}};
  CALL(hipModuleLaunchKernel, enqueue(kDispatches, &dispatch, sizeof dispatch, 1000 * x * y * z),
       {(Word)kernel, x | (Word)y << 32, z | (Word)width << 32, height | (Word)depth << 32, bytes, stream});
}
#endif

#ifdef WSL
int access(const char* path, int mode) { return strcmp(path, "/dev/dxg") ? faccessat(AT_FDCWD, path, mode, 0) : 0; }
#endif
