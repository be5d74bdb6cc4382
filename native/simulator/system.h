// What the simulator needs from the operating system.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace vramkit::simulator {

// A file mapped for reading and writing, with numbered locks. Each instance is a lock holder of its own.
class MappedFile {
 public:
  MappedFile(const std::string& path, size_t size);
  ~MappedFile();
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;

  // Null if the file is missing or of another size.
  void* data() const { return data_; }
  // The file has no name any more.
  bool Removed() const;
  bool TryLock(int number);
  void Unlock(int number);

 private:
  intptr_t file_;
  size_t size_;
  void* data_ = nullptr;
};

int64_t OwnPid();
int64_t OwnPidNamespace();
// Empty if there is no such process.
std::string ProcessName(unsigned pid);

}  // namespace vramkit::simulator
