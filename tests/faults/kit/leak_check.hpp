#pragma once

#include <map>
#include <string>

namespace faults {

// Finds the processes, threads, descriptors and mappings that pools made after it have left behind. It makes
// this process a subreaper, so that an orphan at any depth shows up as a child.
class LeakCheck {
 public:
  LeakCheck();

  // A line a leak; empty if there is none.
  [[nodiscard]] std::string leaks() const;

 private:
  std::map<int, std::string> descriptors_;
};

}  // namespace faults
