#include "codec/exception_codec.hpp"
#include "isopool/exception.hpp"
#include "parts/sandboxed_bytes.hpp"

namespace isopool::detail {
namespace {

struct ParseFailure : std::out_of_range {
  ParseFailure() : std::out_of_range("line 3") {}

  template <class Archive>
  void serialize(Archive& archive, unsigned /*version*/) {
    archive & line;
  }

  int line = 3;
};

struct ParserCategory : std::error_category {
  [[nodiscard]] const char* name() const noexcept override { return "parser"; }
  [[nodiscard]] std::string message(int /*value*/) const override { return "bad"; }
};

}  // namespace
}  // namespace isopool::detail

ISOPOOL_EXCEPTION(isopool::detail::ParseFailure);

namespace isopool::detail {
namespace {

std::exception_ptr passed_on(const std::exception_ptr& error, std::size_t limit = usual_limit) {
  Writer writer;
  save_exception(writer, error);
  return load_exception(*PayloadReader(writer.finish(), limit));
}

std::exception_ptr with_causes(int count, const std::string& message) {
  std::exception_ptr error = std::make_exception_ptr(std::range_error(message));
  for (int i = 0; i != count; ++i) {
    try {
      std::rethrow_exception(error);
    } catch (...) {
      error = test::thrown_by([&] { std::throw_with_nested(std::range_error(message)); });
    }
  }
  return error;
}

TEST(SandboxedExceptions, ARegisteredTypeArrivesAsItsStandardBase) {
  const std::exception_ptr thrown = std::make_exception_ptr(ParseFailure());
  EXPECT_TRUE(test::holds<ParseFailure>(passed_on(thrown, 0)));
  const std::exception_ptr error = passed_on(thrown);
  EXPECT_FALSE(test::holds<ParseFailure>(error));
  EXPECT_TRUE(test::holds<std::out_of_range>(error, "line 3"));
  EXPECT_TRUE(test::contains(test::caught_as<RemoteException>(error).type_name(), "ParseFailure"));
}

TEST(SandboxedExceptions, OnlyAStandardCategoryIsKept) {
  static const ParserCategory own;
  const auto category_after = [](const std::error_category& category, std::size_t limit) {
    const std::exception_ptr error =
        passed_on(std::make_exception_ptr(std::system_error(5, category)), limit);
    return std::string(test::caught_as<std::system_error>(error).code().category().name());
  };
  EXPECT_EQ(category_after(own, 0), "parser");
  EXPECT_EQ(category_after(own, usual_limit), "isopool.remote");
  EXPECT_EQ(category_after(std::generic_category(), usual_limit), "generic");
}

TEST(SandboxedExceptions, CausesAreLimited) {
  EXPECT_TRUE(test::holds<std::range_error>(passed_on(with_causes(64, "why")), "why"));
  EXPECT_TRUE(test::holds<SerializationError>(passed_on(with_causes(65, "why")), "at most 64"));
  EXPECT_TRUE(
      test::holds<SerializationError>(load_exception(*PayloadReader(sent(std::size_t{0}), 8)), "empty"));
}

TEST(SandboxedExceptions, LongTextIsCutAndSharedAmongTheCauses) {
  const auto length_with = [](int causes) {
    const std::exception_ptr error = passed_on(with_causes(causes, std::string(100'000, 'x')));
    return std::string(test::caught_as<std::range_error>(error).what()).size();
  };
  EXPECT_EQ(length_with(0), 48U << 10);
  EXPECT_EQ(length_with(3), 12U << 10);
}

TEST(SandboxedExceptions, TheSandboxsOwnErrorsKeepTheirTypes) {
  const auto violation =
      test::caught_as<SandboxViolation>(passed_on(std::make_exception_ptr(SandboxViolation("execve", 31))));
  EXPECT_EQ(violation.signal(), 31);
  EXPECT_TRUE(test::holds<SandboxUnavailable>(
      passed_on(std::make_exception_ptr(SandboxUnavailable("Landlock")), 0), "Landlock"));
}

}  // namespace
}  // namespace isopool::detail
