#pragma once

#include <boost/serialization/string.hpp>
#include <chrono>
#include <string>

namespace isopool::test {

// How long a test waits for something that must happen.
inline constexpr std::chrono::seconds patience{20};

// A count that any process on the host can reach, and that survives a user's death at any instruction.
// It lives in a file, so it can be made before or after a pool, and holds no descriptor or mapping between
// calls. Copies, serialized ones included, share the count. ThreadSanitizer sees no ordering through it.
class Counter {
 public:
  Counter() = default;  // only to be loaded into
  static Counter create();

  // Returns the new count.
  int increment() const;
  int value() const;
  // Sleeps until the count is at least `target`. Throws std::runtime_error once `patience` has run out.
  void wait_for(int target) const;

  template <class Archive>
  void serialize(Archive& archive, unsigned /*version*/) {
    archive & path_;
  }

 private:
  std::string path_;
};

}  // namespace isopool::test
