#include "worker/output.hpp"

#include <stdio_ext.h>

#include <cstdio>
#include <iostream>

namespace isopool::detail {
namespace {

/// A C++ stream has a buffer of its own once `sync_with_stdio` is off.
struct StreamBuffer : std::streambuf {
  static void flush(std::streambuf* buffer) noexcept {
    if (buffer != nullptr && (buffer->*&StreamBuffer::pptr)() != (buffer->*&StreamBuffer::pbase)())
      buffer->pubsync();
  }
};

}  // namespace

void flush_standard_streams() noexcept {
  static const std::ios_base::Init streams;  // a pool may be made before any other static object
  StreamBuffer::flush(std::cout.rdbuf());
  StreamBuffer::flush(std::clog.rdbuf());
  if (::__fpending(stdout) != 0) static_cast<void>(std::fflush(stdout));
}

void flush_all_streams() noexcept {
  flush_standard_streams();
  static_cast<void>(std::fflush(nullptr));
}

}  // namespace isopool::detail
