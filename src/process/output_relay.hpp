#pragma once

#include <array>

#include "os/descriptor.hpp"
#include "os/pipe.hpp"
#include "os/thread.hpp"

namespace isopool::detail {

/// Copies what sandboxed workers print to the program's standard output and error, as those are when this is
/// made. A worker that held the streams themselves could read the terminal, or truncate the file. Each stream
/// has a thread, so one that is stalled holds up only the workers that write to it.
class OutputRelay {
 public:
  /// Throws std::system_error.
  OutputRelay();
  OutputRelay(const OutputRelay&) = delete;
  OutputRelay& operator=(const OutputRelay&) = delete;
  /// Waits until all that the pipes hold now has been written.
  ~OutputRelay() { finish(); }

  /// Returns the write ends for a server's standard output and error.
  [[nodiscard]] std::array<int, 2> write_ends() const noexcept;

 private:
  struct Stream {
    os::Descriptor target;  // empty if the program has closed it
    os::Pipe pipe;
    os::Thread thread;
  };

  void start(Stream& stream, int number);
  void relay(const Stream& stream) const noexcept;
  void finish() noexcept;

  os::Pipe finishing_;
  Stream output_;
  Stream error_output_;  // unused if both go to one file, where one pipe keeps their order
};

}  // namespace isopool::detail
