// Calls rows.f90, which is either linked in or loaded by the tasks. The first argument says how.
#include <dlfcn.h>
#include <pthread.h>

#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <isopool/isopool.hpp>
#include <iterator>
#include <string>
#include <typeinfo>
#include <utility>

namespace {

// An empty library is the program itself.
template <class Argument>
void call_fortran(const std::string& library, const std::string& name, Argument argument) {
  void* const handle = dlopen(library.empty() ? nullptr : library.c_str(), RTLD_NOW);
  reinterpret_cast<void (*)(Argument)>(dlsym(handle, name.c_str()))(argument);
}

bool refuses_next_thread = false;

}  // namespace

ISOPOOL_TASK(call_fortran<int>);

extern "C" int pthread_create(pthread_t* newthread, const pthread_attr_t* attr, void* (*start_routine)(void*),
                              void* arg) {
  if (std::exchange(refuses_next_thread, false)) return EAGAIN;
  return reinterpret_cast<decltype(&pthread_create)>(dlsym(RTLD_NEXT, "pthread_create"))(newthread, attr,
                                                                                         start_routine, arg);
}

int main(int argc, char** argv) {
  const std::string mode = argv[1];
  const std::string library = argc > 2 ? argv[2] : "";
  if (mode == "inside_print") {
    call_fortran(
        "", "print_result",
        +[] { return isopool::ProcessPoolExecutor(1).submit([] { return 7; }).result(); });
    return 0;
  }
  if (mode == "throw_in_print") {
    const auto task = [] { call_fortran("", "print_result", +[]() -> int { throw std::bad_cast(); }); };
    return isopool::ProcessPoolExecutor(1).submit(task).exception() ? 0 : 1;
  }
  if (mode == "records") {
    call_fortran("", "write_record", 1);
    isopool::ProcessPoolExecutor(1).submit(call_fortran<int>, "", "write_record", 2).result();
    return 0;
  }
  if (mode == "linked") call_fortran("", "write_row", 0);

  isopool::ProcessPoolExecutor pool(1);
  if (mode == "failed_flush") {
    // After an exception, the flush needs a thread.
    const auto fail = [] {
      refuses_next_thread = true;
      throw std::bad_cast();
    };
    if (!pool.submit(fail).exception()) return 4;
  }
  pool.submit(call_fortran<int>, library, "write_row", 1).result();
  std::ifstream rows("rows");
  if (!std::string(std::istreambuf_iterator<char>(rows), {}).ends_with("1\n")) return 1;
  if (!pool.submit([] { std::abort(); }).exception()) return 2;
  pool.submit(call_fortran<int>, library, "write_row", 2).result();
  return pool.submit(call_fortran<int>, library, "fail_in_statement", 3).exception() ? 0 : 3;
}
