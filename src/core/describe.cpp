#include "core/describe.hpp"

#include <cxxabi.h>

#include <sstream>

#include "os/symbols.hpp"

namespace isopool::detail {

std::string describe(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const std::exception& exception) {
    return exception.what();
  } catch (const std::string& text) {
    return text;
  } catch (const char* text) {
    return text != nullptr ? text : "";
  } catch (...) {
    return "an exception of type " + os::demangle(abi::__cxa_current_exception_type()->name());
  }
}

std::string describe(std::chrono::nanoseconds span) {
  std::ostringstream text;
  if (span < std::chrono::seconds(1)) {
    text << std::chrono::duration<double, std::milli>(span).count() << " ms";
  } else {
    text << std::chrono::duration<double>(span).count() << " s";
  }
  return text.str();
}

}  // namespace isopool::detail
