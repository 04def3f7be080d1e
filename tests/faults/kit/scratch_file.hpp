#pragma once

#include <cstdio>
#include <memory>
#include <string>

namespace faults {

// A regular file without a name.
class ScratchFile {
 public:
  ScratchFile();

  [[nodiscard]] int descriptor() const { return fileno(file_.get()); }
  [[nodiscard]] std::string text() const;

 private:
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
};

}  // namespace faults
