#include <cstdint>
#include <exception>
#include <stdexcept>
#include <string>
#include <system_error>
#include <version>
#ifdef __cpp_lib_format
#include <format>
#endif

#include "contract/harness.hpp"

namespace isopool::test {
namespace {

struct StorageError : std::runtime_error {
  using runtime_error::runtime_error;
};
struct DiskError : StorageError {
  explicit DiskError(const std::string& message, int number = 0) : StorageError(message), disk(number) {}
  int disk;
  void serialize(auto& archive, unsigned /*version*/) { archive & disk; }
};
struct SectorError : DiskError {
  using DiskError::DiskError;
};
struct TapeError : StorageError {
  using StorageError::StorageError;
};
struct JamError : TapeError {
  using TapeError::TapeError;
};
// A base is registered once after, and once before, the class that derives from it.
ISOPOOL_EXCEPTION(DiskError);
ISOPOOL_EXCEPTION(StorageError);
ISOPOOL_EXCEPTION(TapeError);

struct Veto {
  int votes = 0;
};
ISOPOOL_EXCEPTION(Veto);
struct LateVeto : Veto {};
struct LoudVeto : Veto, std::out_of_range {
  LoudVeto() : out_of_range("loud") {}  // NOLINT(*-throw-keyword-missing)
};

struct LegacyError {
  virtual ~LegacyError() = default;
  virtual std::string what() const { return "legacy"; }
};
ISOPOOL_EXCEPTION(LegacyError);

struct SocketError : std::system_error {
  explicit SocketError(const char* message, std::errc code = std::errc::io_error)
      : system_error(std::make_error_code(code), message) {}
};
ISOPOOL_EXCEPTION(SocketError);

struct Wrapper : std::logic_error, std::nested_exception {
  using logic_error::logic_error;
};
ISOPOOL_EXCEPTION(Wrapper);

enum class Thrown : std::uint8_t { sector, jam, late_veto, loud_veto, socket, chain, wrapper, format };

void throw_kind(Thrown kind) {
  try {
    switch (kind) {
      case Thrown::sector:
        throw SectorError("bad sector", 3);
      case Thrown::jam:
        throw JamError("jam");
      case Thrown::late_veto:
        throw LateVeto{{4}};
      case Thrown::loud_veto:
        throw LoudVeto();
      case Thrown::socket:
        throw SocketError("connecting", std::errc::timed_out);
      case Thrown::chain:
        return throw_kind(Thrown::wrapper);
      case Thrown::wrapper:
        return throw_kind(Thrown::sector);
      case Thrown::format:
#ifdef __cpp_lib_format
        throw std::format_error("unmatched brace");
#endif
        return;
    }
  } catch (...) {
    if (kind == Thrown::wrapper) throw Wrapper("wrapped");
    if (kind != Thrown::chain) throw;
    try {
      std::throw_with_nested(std::invalid_argument("middle"));
    } catch (...) {
      std::throw_with_nested(DiskError("outer", 8));
    }
  }
}
ISOPOOL_TASK(throw_kind);

std::exception_ptr cause_in(const std::exception_ptr& error) {
  return caught_as<std::nested_exception>(error).nested_ptr();
}

CONTRACT_SUITE(ExceptionBases, Executors);

TYPED_TEST(ExceptionBases, UnregisteredTypeIsCaughtAsItsNearestRegisteredBase) {
  SKIP_IN_SANDBOX("a sandbox does not rebuild registered exceptions");
  TypeParam pool(1);
  const auto error_of = [&](Thrown kind) { return pool.submit(throw_kind, kind).exception(); };
  EXPECT_TRUE(holds<DiskError>(error_of(Thrown::sector), "bad sector"));
  EXPECT_EQ(caught_as<DiskError>(error_of(Thrown::sector)).disk, 3);
  EXPECT_TRUE(holds<TapeError>(error_of(Thrown::jam), "jam"));
  EXPECT_EQ(caught_as<Veto>(error_of(Thrown::late_veto)).votes, 4);
  EXPECT_TRUE(holds<std::out_of_range>(error_of(Thrown::loud_veto), "loud"));
  EXPECT_TRUE(caught_as<SocketError>(error_of(Thrown::socket)).code() == std::errc::timed_out);
#ifdef __cpp_lib_format
  EXPECT_TRUE(holds<std::format_error>(error_of(Thrown::format), "unmatched brace"));
#endif
}

TYPED_TEST(ExceptionBases, NestedCausesArriveEachAsItsOwnType) {
  SKIP_IN_SANDBOX("a sandbox does not rebuild registered exceptions");
  TypeParam pool(1);
  std::exception_ptr error = pool.submit(throw_kind, Thrown::chain).exception();
  EXPECT_EQ(caught_as<DiskError>(error).disk, 8);
  EXPECT_TRUE(holds<std::invalid_argument>(error = cause_in(error), "middle"));
  EXPECT_TRUE(holds<Wrapper>(error = cause_in(error), "wrapped"));
  EXPECT_TRUE(holds<DiskError>(error = cause_in(error), "bad sector"));
  EXPECT_THROW(cause_in(error), DiskError);
}

CONTRACT_SUITE(RemoteSubclasses, IsolatingExecutors);

TYPED_TEST(RemoteSubclasses, UnregisteredTypeIsStillARemoteException) {
  TypeParam pool(1);
  const auto error_of = [&](Thrown kind) { return pool.submit(throw_kind, kind).exception(); };
  EXPECT_TRUE(contains(caught_as<RemoteException>(error_of(Thrown::sector)).type_name(), "SectorError"));
  EXPECT_TRUE(contains(caught_as<RemoteException>(error_of(Thrown::chain)).type_name(), "DiskError"));
  EXPECT_TRUE(holds<Error>(error_of(Thrown::late_veto), "LateVeto"));
}

}  // namespace
}  // namespace isopool::test
