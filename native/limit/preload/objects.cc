#include "objects.h"

#include <cstdlib>

namespace vramkit::limit {

size_t Objects::HomeOf(nvidia::Handle client, nvidia::Handle handle) const {
  const uint64_t key = uint64_t{client} << 32 | handle;
  return (key * 0x9e3779b97f4a7c15 >> 32) & (capacity_ - 1);
}

const Object* Objects::Find(nvidia::Handle client, nvidia::Handle handle) const {
  if (count_ == 0) return nullptr;
  for (size_t at = HomeOf(client, handle); table_[at].serial != 0; at = After(at)) {
    if (table_[at].client == client && table_[at].handle == handle) return &table_[at];
  }
  return nullptr;
}

bool Objects::Grow() {
  Objects larger;
  larger.capacity_ = capacity_ ? capacity_ * 2 : 64;
  larger.table_ = static_cast<Object*>(std::calloc(larger.capacity_, sizeof(Object)));
  if (!larger.table_) return false;
  for (size_t at = 0; at < capacity_; at++) {
    if (table_[at].serial != 0) larger.Add(table_[at]);
  }
  std::free(table_);
  *this = larger;
  return true;
}

bool Objects::Add(const Object& object) {
  if (count_ >= capacity_ / 2 && !Grow()) return false;
  size_t at = HomeOf(object.client, object.handle);
  while (table_[at].serial != 0) at = After(at);
  table_[at] = object;
  count_++;
  return true;
}

// Closes the gap with each later object that a search would otherwise no longer reach.
void Objects::Remove(const Object* object) {
  size_t gap = object - table_;
  for (size_t at = After(gap); table_[at].serial != 0; at = After(at)) {
    const size_t from_home = (at - HomeOf(table_[at].client, table_[at].handle)) & (capacity_ - 1);
    if (from_home < ((at - gap) & (capacity_ - 1))) continue;
    table_[gap] = table_[at];
    gap = at;
  }
  table_[gap].serial = 0;
  count_--;
}

}  // namespace vramkit::limit
