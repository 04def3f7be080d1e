#include "support/checks.hpp"

#include <boost/core/demangle.hpp>
#include <typeinfo>

namespace isopool::test {

testing::AssertionResult contains(std::string_view text, std::string_view part) {
  if (text.find(part) != std::string_view::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << '"' << text << "\" lacks \"" << part << '"';
}

testing::AssertionResult unexpected_error(const std::exception_ptr& error) {
  try {
    if (error) std::rethrow_exception(error);
  } catch (const std::exception& caught) {
    return testing::AssertionFailure()
           << "got " << boost::core::demangle(typeid(caught).name()) << ": " << caught.what();
  } catch (...) {
    return testing::AssertionFailure() << "got something that is no std::exception";
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace isopool::test
