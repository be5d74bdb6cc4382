#include "system.h"

#ifdef _WIN32
#include "../win32.h"
#else
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#endif

namespace vramkit::simulator {

#ifdef _WIN32

namespace {

HANDLE AsHandle(intptr_t file) { return reinterpret_cast<HANDLE>(file); }

// Past the end of the file, where a lock keeps no reader out.
OVERLAPPED LockedByte(int number) {
  OVERLAPPED position{};
  position.Offset = number;
  position.OffsetHigh = 1;
  return position;
}

}  // namespace

MappedFile::MappedFile(const std::string& path, size_t size) : size_(size) {
  const HANDLE file = CreateFileW(Widen(path).c_str(), GENERIC_READ | GENERIC_WRITE,
                                  FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, nullptr, OPEN_EXISTING, 0, nullptr);
  file_ = reinterpret_cast<intptr_t>(file);
  if (file == INVALID_HANDLE_VALUE || GetFileSize(file, nullptr) != size_) return;
  if (const HANDLE mapping = CreateFileMappingW(file, nullptr, PAGE_READWRITE, 0, 0, nullptr)) {
    data_ = MapViewOfFile(mapping, FILE_MAP_WRITE, 0, 0, size_);
    CloseHandle(mapping);
  }
}

MappedFile::~MappedFile() {
  if (data_) UnmapViewOfFile(data_);
  if (AsHandle(file_) != INVALID_HANDLE_VALUE) CloseHandle(AsHandle(file_));
}

bool MappedFile::Removed() const {
  BY_HANDLE_FILE_INFORMATION about;
  return GetFileInformationByHandle(AsHandle(file_), &about) && about.nNumberOfLinks == 0;
}

bool MappedFile::TryLock(int number) {
  OVERLAPPED position = LockedByte(number);
  return LockFileEx(AsHandle(file_), LOCKFILE_EXCLUSIVE_LOCK | LOCKFILE_FAIL_IMMEDIATELY, 0, 1, 0, &position);
}

void MappedFile::Unlock(int number) {
  OVERLAPPED position = LockedByte(number);
  UnlockFileEx(AsHandle(file_), 0, 1, 0, &position);
}

int64_t OwnPid() { return GetCurrentProcessId(); }

int64_t OwnPidNamespace() { return 0; }

std::string ProcessName(unsigned pid) {
  const HANDLE process = OpenProcess(PROCESS_QUERY_LIMITED_INFORMATION, FALSE, pid);
  if (!process) return {};
  wchar_t path[1024];
  DWORD length = 1024;
  const bool named = QueryFullProcessImageNameW(process, 0, path, &length);
  CloseHandle(process);
  return named ? Narrow({path, length}) : "";
}

#else

namespace {

bool SetLock(intptr_t file, int number, short type) {
  struct flock range {};
  range.l_type = type;
  range.l_whence = SEEK_SET;
  range.l_start = number;
  range.l_len = 1;
  return fcntl(static_cast<int>(file), F_OFD_SETLK, &range) == 0;
}

}  // namespace

MappedFile::MappedFile(const std::string& path, size_t size)
    : file_(open(path.c_str(), O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK)), size_(size) {
  struct stat status;
  if (file_ < 0 || fstat(file_, &status) != 0 || static_cast<size_t>(status.st_size) != size_) return;
  void* data = mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_SHARED, file_, 0);
  if (data != MAP_FAILED) data_ = data;
}

MappedFile::~MappedFile() {
  if (data_) munmap(data_, size_);
  if (file_ >= 0) close(file_);
}

bool MappedFile::Removed() const {
  struct stat status;
  return fstat(file_, &status) == 0 && status.st_nlink == 0;
}

bool MappedFile::TryLock(int number) { return SetLock(file_, number, F_WRLCK); }

void MappedFile::Unlock(int number) { SetLock(file_, number, F_UNLCK); }

int64_t OwnPid() { return getpid(); }

int64_t OwnPidNamespace() {
  struct stat status;
  return stat("/proc/self/ns/pid", &status) == 0 ? status.st_ino : 0;
}

std::string ProcessName(unsigned pid) {
  const int file = open(("/proc/" + std::to_string(pid) + "/cmdline").c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return {};
  char words[1024] = {};
  const bool named = read(file, words, sizeof words - 1) > 0;
  close(file);
  return named ? words : "";
}

#endif

}  // namespace vramkit::simulator
