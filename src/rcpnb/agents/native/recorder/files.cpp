#include "recorder/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>

namespace rcpnb {
namespace {

struct File {
  File(const char* path, int flags) : descriptor(open(path, flags | O_RDWR | O_CLOEXEC, 0600)) {}
  ~File() {
    if (descriptor >= 0) close(descriptor);
  }
  void* map(size_t size) const {
    void* address = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, descriptor, 0);
    return address == MAP_FAILED ? nullptr : address;
  }
  const KeepErrno keep_errno;
  const int descriptor;
};

// Growing a file past the process's limit would kill it with SIGXFSZ.
bool may_grow_to(uint64_t size) {
  rlimit limit;
  return getrlimit(RLIMIT_FSIZE, &limit) != 0 || size <= limit.rlim_cur;
}

// On tmpfs, older kernels give up at any signal that the program handles.
bool reserve(int descriptor, size_t size) {
  int error = EINTR;
  while (error == EINTR) error = posix_fallocate(descriptor, 0, static_cast<off_t>(size));
  return !error;
}

}  // namespace

bool write_at(const std::string& path, uint64_t offset, const void* data, size_t size) {
  const File file(path.c_str(), O_CREAT);
  return may_grow_to(offset + size) &&
         pwrite(file.descriptor, data, size, static_cast<off_t>(offset)) == static_cast<ssize_t>(size);
}

std::string read_whole(const std::string& path) {
  const File file(path.c_str(), 0);
  std::string content(static_cast<size_t>(std::max<off_t>(lseek(file.descriptor, 0, SEEK_END), 0)), '\0');
  return pread(file.descriptor, content.data(), content.size(), 0) == static_cast<ssize_t>(content.size()) ? content : "";
}

void touch(const char* path) { const File file(path, O_CREAT); }

void* map_new(const std::string& path, size_t size) {
  const File file(path.c_str(), O_CREAT | O_EXCL);
  if (file.descriptor < 0) return nullptr;
  void* address = may_grow_to(size) && reserve(file.descriptor, size) ? file.map(size) : nullptr;
  if (!address) unlink(path.c_str());
  return address;
}

void* map_existing(const std::string& path, size_t size) { return File(path.c_str(), 0).map(size); }

}  // namespace rcpnb
