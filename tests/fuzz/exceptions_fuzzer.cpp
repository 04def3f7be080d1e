// Loads any bytes as a sandboxed worker's exception, and then does with it what a program might.
#include <filesystem>
#include <future>
#include <regex>

#include "codec/exception_codec.hpp"
#include "codec/payload_reader.hpp"
#include "fuzzer.hpp"
#include "isopool/exception.hpp"

namespace isopool::fuzz {
namespace {

struct Registered : std::runtime_error {
  Registered() : std::runtime_error("registered") {}

  template <class Archive>
  void serialize(Archive& archive, unsigned /*version*/) {
    require(Archive::is_saving::value, "the user's code never parses a worker's bytes");
    archive & line;
  }

  int line = 3;
};

struct OwnCategory : std::error_category {
  [[nodiscard]] const char* name() const noexcept override { return "own"; }
  [[nodiscard]] std::string message(int /*value*/) const override { return "own"; }
};
const OwnCategory own_category;

std::exception_ptr with_cause(const std::exception_ptr& cause) {
  try {
    try {
      std::rethrow_exception(cause);
    } catch (...) {
      std::throw_with_nested(std::logic_error("outer"));
    }
  } catch (...) {
    return std::current_exception();
  }
}

/// Returns its cause, if it has one.
std::exception_ptr inspect(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const std::exception& caught) {
    require(std::string_view(caught.what()).size() <= std::size_t{64} << 10, "the text is bounded");
    if (const auto* const system = dynamic_cast<const std::system_error*>(&caught)) {
      require(system->code().category() != own_category, "a worker cannot name a category");
      require(!system->code().message().empty(), "a code has a message");
    }
    if (const auto* const crash = dynamic_cast<const WorkerCrashed*>(&caught))
      require(crash->stack_trace().size() <= std::size_t{64} << 10, "the trace is bounded");
    const auto* const nested = dynamic_cast<const std::nested_exception*>(&caught);
    return nested != nullptr ? nested->nested_ptr() : nullptr;
  }
}

}  // namespace

std::vector<std::string> seeds() {
  using std::make_exception_ptr;
  const std::error_code missing = std::make_error_code(std::errc::no_such_file_or_directory);
  std::vector<std::string> all;
  for (const std::exception_ptr& error :
       {make_exception_ptr(std::runtime_error("plain")), make_exception_ptr(7),
        make_exception_ptr(Registered()), make_exception_ptr(std::system_error(5, own_category, "read")),
        make_exception_ptr(std::filesystem::filesystem_error("copy", "/a/b", "c", missing)),
        make_exception_ptr(std::future_error(std::future_errc::no_state)),
        make_exception_ptr(std::regex_error(std::regex_constants::error_paren)),
        make_exception_ptr(SandboxViolation("execve", 31)), make_exception_ptr(TaskTimeout("late")),
        with_cause(with_cause(make_exception_ptr(std::bad_alloc())))}) {
    detail::Writer writer;
    detail::save_exception(writer, error);
    all.emplace_back(reinterpret_cast<const char*>(writer.bytes().data()), writer.size());
  }
  return all;
}

}  // namespace isopool::fuzz

ISOPOOL_EXCEPTION(isopool::fuzz::Registered);

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace isopool;
  const detail::Payload payload(std::as_bytes(std::span(data, size)), {});
  std::exception_ptr error = detail::load_exception(*detail::PayloadReader(payload, std::size_t{16} << 20));
  fuzz::require(error != nullptr, "a task that has failed has an exception");
  for (int causes = 0; error; ++causes) {
    fuzz::require(causes <= 64, "the causes are bounded");
    error = fuzz::inspect(error);
  }
  return 0;
}
