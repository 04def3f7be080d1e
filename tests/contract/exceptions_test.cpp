#include <any>
#include <cerrno>
#include <csignal>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <future>
#include <ios>
#include <memory>
#include <new>
#include <optional>
#include <regex>
#include <stdexcept>
#include <string>
#include <system_error>
#include <typeinfo>
#include <variant>
#include <vector>

#include "contract/harness.hpp"

namespace isopool::test {
namespace {

struct QuotaError : std::runtime_error {
  using std::runtime_error::runtime_error;
  int excess = 0;

  template <class Archive>
  void serialize(Archive& archive, unsigned /*version*/) {
    archive & excess;
  }
};
ISOPOOL_EXCEPTION(QuotaError);

struct PlainError : std::logic_error {
  using std::logic_error::logic_error;
};
ISOPOOL_EXCEPTION(PlainError);

struct Refusal {
  int reason = 0;

  template <class Archive>
  void serialize(Archive& archive, unsigned /*version*/) {
    archive & reason;
  }
};
ISOPOOL_EXCEPTION(Refusal);

template <class... E>
std::vector<std::exception_ptr> with_message() {
  return {std::make_exception_ptr(E("the message"))...};
}

template <class... E>
std::vector<std::exception_ptr> without_message() {
  return {std::make_exception_ptr(E())...};
}

// Every type whose whole content is its what().
std::vector<std::exception_ptr> simple_exceptions() {
  auto all = with_message<std::logic_error, std::invalid_argument, std::domain_error, std::length_error,
                          std::out_of_range, std::runtime_error, std::range_error, std::overflow_error,
                          std::underflow_error, Error, TaskTimeout, MemoryLimitExceeded, CancelledError,
                          TimeoutError, InvalidStateError, SerializationError, UnregisteredTask,
                          ShutdownError, BrokenExecutor, PlainError>();
  const auto more =
      without_message<std::exception, std::bad_alloc, std::bad_array_new_length, std::bad_cast,
                      std::bad_typeid, std::bad_exception, std::bad_function_call, std::bad_optional_access,
                      std::bad_variant_access, std::bad_any_cast, std::bad_weak_ptr>();
  all.insert(all.end(), more.begin(), more.end());
  return all;
}

int throw_simple(int index) {
  std::rethrow_exception(simple_exceptions().at(static_cast<std::size_t>(index)));
}
ISOPOOL_TASK(throw_simple);

std::string type_and_message(const std::exception_ptr& error) {
  try {
    if (error) std::rethrow_exception(error);
  } catch (const std::exception& caught) {
    return typeid(caught).name() + (": " + std::string(caught.what()));
  }
  return "nothing";
}

enum class Rich : std::uint8_t { system, filesystem, stream, future, regex, crash, quota, refusal };

int throw_rich(Rich kind) {
  switch (kind) {
    case Rich::system:
      throw std::system_error(EACCES, std::system_category(), "opening the vault");
    case Rich::filesystem:
      throw std::filesystem::filesystem_error("copying", "from here", "to there",
                                              std::make_error_code(std::errc::file_exists));
    case Rich::stream:
      throw std::ios_base::failure("bad stream");
    case Rich::future:
      throw std::future_error(std::future_errc::no_state);
    case Rich::regex:
      throw std::regex_error(std::regex_constants::error_paren);
    case Rich::crash:
      throw WorkerCrashed("made up", SIGBUS, 3);
    case Rich::quota: {
      QuotaError error("over quota");
      error.excess = 12;
      throw QuotaError(error);
    }
    default:
      throw Refusal{.reason = 4};
  }
}
ISOPOOL_TASK(throw_rich);

CONTRACT_SUITE(Exceptions, Executors);

TYPED_TEST(Exceptions, KeepTheirExactTypeAndMessage) {
  SKIP_IN_SANDBOX("a sandbox does not rebuild registered exceptions");
  TypeParam pool(1);
  int index = 0;
  for (const std::exception_ptr& original : simple_exceptions()) {
    EXPECT_EQ(type_and_message(pool.submit(throw_simple, index++).exception()), type_and_message(original));
  }
  for (const Rich kind :
       {Rich::system, Rich::filesystem, Rich::stream, Rich::future, Rich::regex, Rich::crash, Rich::quota}) {
    EXPECT_EQ(type_and_message(pool.submit(throw_rich, kind).exception()),
              type_and_message(thrown_by([kind] { throw_rich(kind); })));
  }
}

TYPED_TEST(Exceptions, KeepTheirCodesAndPaths) {
  TypeParam pool(1);
  const auto error_of = [&](Rich kind) { return pool.submit(throw_rich, kind).exception(); };
  EXPECT_EQ(caught_as<std::system_error>(error_of(Rich::system)).code(),
            std::error_code(EACCES, std::system_category()));
  EXPECT_TRUE(caught_as<std::ios_base::failure>(error_of(Rich::stream)).code() == std::io_errc::stream);
  EXPECT_TRUE(caught_as<std::future_error>(error_of(Rich::future)).code() == std::future_errc::no_state);
  EXPECT_TRUE(caught_as<std::regex_error>(error_of(Rich::regex)).code() == std::regex_constants::error_paren);

  const auto copying = caught_as<std::filesystem::filesystem_error>(error_of(Rich::filesystem));
  EXPECT_EQ(copying.code(), std::make_error_code(std::errc::file_exists));
  EXPECT_EQ(copying.path1().string() + ", " + copying.path2().string(), "from here, to there");

  const auto crashed = caught_as<WorkerCrashed>(error_of(Rich::crash));
  EXPECT_EQ(crashed.signal(), SIGBUS);
  EXPECT_EQ(crashed.exit_code(), 3);
}

TYPED_TEST(Exceptions, RegisteredTypesKeepTheirMembers) {
  SKIP_IN_SANDBOX("a sandbox does not rebuild registered exceptions");
  TypeParam pool(1);
  const auto error_of = [&](Rich kind) { return pool.submit(throw_rich, kind).exception(); };
  EXPECT_EQ(caught_as<QuotaError>(error_of(Rich::quota)).excess, 12);
  EXPECT_EQ(caught_as<Refusal>(error_of(Rich::refusal)).reason, 4);
}

TYPED_TEST(Exceptions, LongMessageArrivesWhole) {
  SKIP_IN_SANDBOX("a sandbox cuts a long message short");
  TypeParam pool(1);
  const std::string message(1'000'000, 'x');
  EXPECT_TRUE(caught_as<std::runtime_error>(pool.submit(fail, message).exception()).what() == message);
}

TYPED_TEST(Exceptions, TaskThatThrowsCancelledErrorHasFailed) {
  TypeParam pool(1);
  const Future<int> future = pool.submit([]() -> int { throw CancelledError("from inside"); });
  EXPECT_TRUE(holds<CancelledError>(future.exception(), "from inside"));
  EXPECT_FALSE(future.cancelled());
}

}  // namespace
}  // namespace isopool::test
