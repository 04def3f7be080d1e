#pragma once

#include <gtest/gtest.h>

#include <exception>
#include <stdexcept>
#include <string_view>

namespace isopool::test {

testing::AssertionResult contains(std::string_view text, std::string_view part);

// A failure that says what `error` holds.
testing::AssertionResult unexpected_error(const std::exception_ptr& error);

// Whether `error` can be caught as an E whose what() contains `part`.
template <class E>
testing::AssertionResult holds(const std::exception_ptr& error, std::string_view part = {}) {
  try {
    if (error) std::rethrow_exception(error);
  } catch (const E& caught) {
    return contains(caught.what(), part);
  } catch (...) {
    return unexpected_error(error);
  }
  return unexpected_error(error);
}

// A copy of the E in `error`. Any other exception escapes, which fails the test.
template <class E>
E caught_as(const std::exception_ptr& error) {
  try {
    if (error) std::rethrow_exception(error);
  } catch (const E& caught) {
    return caught;
  }
  throw std::logic_error("nothing was thrown");
}

// What `action` throws, or null.
template <class Action>
std::exception_ptr thrown_by(Action action) {
  try {
    action();
  } catch (...) {
    return std::current_exception();
  }
  return nullptr;
}

}  // namespace isopool::test
