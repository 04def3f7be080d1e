#include "kit/scratch_file.hpp"

#include <cerrno>
#include <fstream>
#include <sstream>
#include <system_error>

namespace faults {

ScratchFile::ScratchFile() : file_(std::tmpfile(), std::fclose) {
  if (!file_) throw std::system_error(errno, std::generic_category(), "making a scratch file");
}

std::string ScratchFile::text() const {
  std::ostringstream text;
  text << std::ifstream("/proc/self/fd/" + std::to_string(descriptor())).rdbuf();
  return text.str();
}

}  // namespace faults
