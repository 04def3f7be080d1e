#include "worker/output.hpp"

#include <stdio_ext.h>

#include <cstdio>
#include <iostream>
#include <typeinfo>
#ifdef __GLIBCXX__
#include <ext/stdio_sync_filebuf.h>
#endif

#include "worker/fortran_units.hpp"

// glibc's list of open streams.
// NOLINTBEGIN(*-reserved-identifier, *-identifier-naming, cert-dcl*)
extern "C" {
void _IO_list_lock();
void _IO_list_unlock();
extern FILE* _IO_list_all;
}
// NOLINTEND(*-reserved-identifier, *-identifier-naming, cert-dcl*)

namespace isopool::detail {
namespace {

/// A C++ stream has a buffer of its own once `sync_with_stdio` is off.
template <class Char>
struct PendingOutput : std::basic_streambuf<Char> {
  static bool is_in(std::basic_streambuf<Char>* buffer) noexcept {
    return buffer != nullptr && (buffer->*&PendingOutput::pptr)() != (buffer->*&PendingOutput::pbase)();
  }
};

template <class Char>
bool has_output(const std::basic_ostream<Char>& stream) noexcept {
  return PendingOutput<Char>::is_in(stream.rdbuf());
}

/// A file buffer has no put area until it is first written to, so its type is all that tells.
template <class Char>
bool is_unbuffered([[maybe_unused]] const std::basic_ostream<Char>& stream) noexcept {
#ifdef __GLIBCXX__
  const std::basic_streambuf<Char>* const buffer = stream.rdbuf();
  return buffer == nullptr || &typeid(*buffer) == &typeid(__gnu_cxx::stdio_sync_filebuf<Char>);
#else
  return true;
#endif
}

template <class Char>
void flush_if_needed(const std::basic_ostream<Char>& stream) noexcept {
  try {
    if (has_output(stream)) stream.rdbuf()->pubsync();
  } catch (...) {  // NOLINT(*-empty-catch): a flush ignores a character that cannot be written too
  }
}

/// A new stream goes to the front of the list. Code that is not position-independent, as link-time
/// optimization makes it, would get a copy of the variable that glibc never updates. An address in data is
/// always glibc's own, and `volatile` keeps the compiler from moving it into the code.
constinit FILE* const* volatile first_stream = &_IO_list_all;

/// An empty stream that no task has.
constinit FILE* own_stream = nullptr;

bool has_only_standard_streams() noexcept {
  const FILE* const first = *first_stream;
  return (first == stderr || (first == own_stream && first != nullptr && first->_chain == stderr)) &&
         stderr->_chain == stdout && stdout->_chain == stdin && stdin->_chain == nullptr;
}

/// A task could reopen the first stream, or close it and get its address again for a new one, and the list
/// would seem unchanged.
void put_own_stream_first() noexcept {
  if (own_stream != nullptr) {
    if (*first_stream == own_stream) return;
    static_cast<void>(std::fclose(own_stream));
  }
  own_stream = ::fopencookie(nullptr, "r", {});
}

/// Not `fflush(nullptr)`: that waits for any thread that is blocked reading a stream, and from glibc 2.42 on
/// it moves the offsets of input files.
template <class Action>
void for_each_stream(Action act) noexcept {
  _IO_list_lock();
  for (FILE* stream = *first_stream; stream != nullptr; stream = stream->_chain) act(stream);
  _IO_list_unlock();
}

// The fields of a FILE are part of glibc's ABI, and cheaper than __fpending(). A wide stream has others.
bool may_have_output(const FILE* stream) noexcept {
  return stream->_mode > 0 || stream->_IO_write_ptr != stream->_IO_write_base;
}

/// A pool may be made before any other static object.
void construct_standard_streams() { static const std::ios_base::Init streams; }

[[gnu::noinline]] void flush_standard_streams() noexcept {
  construct_standard_streams();
  flush_if_needed(std::cout);
  flush_if_needed(std::clog);
  flush_if_needed(std::wcout);
  flush_if_needed(std::wclog);
  if (::__fpending(stdout) != 0) static_cast<void>(std::fflush(stdout));
}

[[gnu::noinline]] void flush_c_streams() noexcept {
  for_each_stream([](FILE* stream) {
    if (may_have_output(stream) && ::__fpending(stream) != 0) static_cast<void>(std::fflush(stream));
  });
}

}  // namespace

OutputWords watch_output() noexcept {
  put_own_stream_first();
#ifdef __GLIBCXX__
  struct Stream : std::ios {
    static const void* buffer_of(const std::ios& stream) {
      return static_cast<const void*>(&(stream.*&Stream::_M_streambuf));
    }
  };
  const void* const cpp_buffer = Stream::buffer_of(std::cout);
#else
  const void* const cpp_buffer =
      static_cast<const void*>(&stdout->_chain);  // libc++ always writes through stdout
#endif
  return {static_cast<const void*>(first_stream), cpp_buffer,
          static_cast<const void*>(&stdout->_IO_write_ptr)};
}

bool has_unwatched_buffers() noexcept {
  constexpr int unbuffered = 2;  // in the flags of a FILE, which are part of glibc's ABI
  // A wide stream has other pointers. Becoming one moves the watched pointer only if that is still null.
  const bool may_be_wide = stdout->_mode > 0 || (stdout->_mode == 0 && stdout->_IO_write_ptr != nullptr &&
                                                 (stdout->_flags & unbuffered) == 0);
  // Without memory for the worker's own stream, the list cannot be watched.
  bool has_file = own_stream == nullptr;
  for_each_stream([&](FILE* stream) {
    const bool is_plain_stderr = stream == stderr && (stream->_flags & unbuffered) != 0;
    has_file |= stream != stdout && !is_plain_stderr && ::__fwritable(stream) != 0;
  });
  return may_be_wide || has_file || !is_unbuffered(std::cout) || !is_unbuffered(std::clog) ||
         !is_unbuffered(std::wcout) || !is_unbuffered(std::wclog);
}

void flush_c_and_cpp_streams() noexcept {
  if (has_output(std::cout) || has_output(std::clog) || has_output(std::wcout) || has_output(std::wclog) ||
      may_have_output(stdout))
    flush_standard_streams();
  if (may_have_output(stderr) || !has_only_standard_streams()) flush_c_streams();
}

void flush_all_streams() noexcept {
  flush_c_and_cpp_streams();
  flush_fortran_units();
}

void flush_at_exit() noexcept {
  flush_standard_streams();
  flush_c_streams();
  flush_fortran_units_unless_locked();
}

void flush_before_workers_start() {
  flush_standard_streams();
  flush_fortran_units_of_host();
}

void forget_buffered_output() {
  construct_standard_streams();  // a spawned server has not flushed them yet
  for_each_stream([](FILE* stream) {
    if (::__fpending(stream) != 0) ::__fpurge(stream);
  });
  forget_fortran_output();
}

}  // namespace isopool::detail
