#include "codec/standard_exceptions.hpp"

#include <algorithm>
#include <any>
#include <filesystem>
#include <functional>
#include <future>
#include <ios>
#include <mutex>
#include <regex>
#include <string_view>
#include <version>
#ifdef __cpp_lib_format
#include <format>
#endif

#include "codec/code_id.hpp"
#include "isopool/detail/codec/standard_codecs.hpp"
#include "isopool/errors.hpp"
#include "os/fork.hpp"

namespace isopool::detail {
namespace {

using std::filesystem::filesystem_error;

std::array<const std::error_category*, 4> standard_categories() {
  return {&std::generic_category(), &std::system_category(), &std::iostream_category(),
          &std::future_category()};
}

/// Stands for a category that exists only in the worker.
class UnknownCategory final : public std::error_category {
 public:
  [[nodiscard]] const char* name() const noexcept override { return "isopool.remote"; }
  [[nodiscard]] std::string message(int value) const override { return "error " + std::to_string(value); }
};

void save_code(Writer& writer, const std::error_code& code) {
  const auto standard = standard_categories();
  const auto index =
      static_cast<std::size_t>(std::ranges::find(standard, &code.category()) - standard.begin());
  writer.write(code.value());
  writer.write(index);
  if (index < standard.size()) return;
  identify(&code.category()).value_or(CodeId{"?"}).save(writer);
}

std::error_code load_code(Reader& reader) {
  const auto standard = standard_categories();
  const int value = reader.read<int>();
  if (const auto index = reader.read<std::size_t>(); index < standard.size())
    return {value, *standard[index]};
  const CodeId id = CodeId::load(reader);
  // The program calls through a category, so a sandboxed worker must not choose its address.
  const void* category = reader.is_sandboxed() ? nullptr : locate(id);
  // A function's static that only the worker has constructed is still zero here, vtable pointer and all.
  if (category != nullptr && *static_cast<const void* const*>(category) != nullptr) {
    return {value, *static_cast<const std::error_category*>(category)};
  }
  const std::lock_guard lock(os::runtime_mutex());
  static const UnknownCategory unknown;
  return {value, unknown};
}

/// The argument that made a constructor produce `message`, given what it makes of a marker.
std::string undecorated(const std::string& message, std::string_view decorated_marker) {
  const std::size_t marker = decorated_marker.find('\1');
  if (marker == std::string_view::npos) return message;
  const std::string_view prefix = decorated_marker.substr(0, marker);
  const std::string_view suffix = decorated_marker.substr(marker + 1);
  const bool fits = message.size() >= prefix.size() + suffix.size() && message.starts_with(prefix) &&
                    message.ends_with(suffix);
  return fits ? message.substr(prefix.size(), message.size() - prefix.size() - suffix.size()) : message;
}

template <class Exception>
void save_members(Writer& writer, const Exception& exception) {
  if constexpr (std::derived_from<Exception, std::system_error> ||
                std::same_as<Exception, std::future_error>) {
    save_code(writer, exception.code());
  }
  if constexpr (std::same_as<Exception, filesystem_error>) {
    save(writer, exception.path1());
    save(writer, exception.path2());
  } else if constexpr (std::same_as<Exception, std::regex_error>) {
    writer.write(exception.code());
  } else if constexpr (std::same_as<Exception, RankLost>) {
    writer.write(exception.rank());
    save(writer, exception.task_name());
  } else if constexpr (std::derived_from<Exception, WorkerCrashed>) {
    writer.write(std::array{exception.signal(), exception.exit_code(), exception.pid()});
    save(writer, exception.task_name());
    save(writer, exception.stack_trace());
  } else if constexpr (OneOf<Exception, TaskTimeout, Deadlock>) {
    save(writer, exception.stack_trace());
  }
}

template <class Exception>
Exception rebuild(Reader& reader, const std::string& message, TextAllowance& allowance) {
  if constexpr (std::derived_from<Exception, std::system_error>) {
    const std::error_code code = load_code(reader);
    std::array<std::filesystem::path, 2> paths;
    if constexpr (std::same_as<Exception, filesystem_error>)
      paths = {allowance.load(reader), allowance.load(reader)};
    const auto make = [&](const std::string& text) {
      if constexpr (std::same_as<Exception, std::system_error>) {
        return message == code.message() ? Exception(code) : Exception(code, text);
      } else if constexpr (std::same_as<Exception, filesystem_error>) {
        if (!paths[1].empty()) return Exception(text, paths[0], paths[1], code);
        return paths[0].empty() ? Exception(text, code) : Exception(text, paths[0], code);
      } else {
        return Exception(text, code);
      }
    };
    // The standard categories read message catalogues. Any other is user code, which runs under no lock.
    std::unique_lock lock(os::runtime_mutex(), std::defer_lock);
    if (std::ranges::count(standard_categories(), &code.category()) != 0) lock.lock();
    return make(undecorated(message, make("\1").what()));
  } else if constexpr (std::same_as<Exception, std::future_error>) {
    return Exception(static_cast<std::future_errc>(load_code(reader).value()));
  } else if constexpr (std::same_as<Exception, std::regex_error>) {
    using namespace std::regex_constants;
    // The enum has no fixed underlying type, so not every number is one of its values.
    using Number = std::underlying_type_t<error_type>;
    const auto code = reader.read<Number>();
    return Exception(static_cast<error_type>(
        reader.is_sandboxed() ? std::clamp<Number>(code, error_collate, error_stack) : code));
  } else if constexpr (std::same_as<Exception, RankLost>) {
    const auto rank = reader.read<int>();
    return Exception(message, rank, allowance.load(reader));
  } else if constexpr (std::derived_from<Exception, WorkerCrashed>) {
    const auto [signal, exit_code, pid] = reader.read<std::array<int, 3>>();
    return Exception(message,
                     std::make_shared<const CrashReport>(CrashReport{
                         signal, exit_code, pid, allowance.load(reader), {}, allowance.load(reader)}));
  } else if constexpr (OneOf<Exception, TaskTimeout, Deadlock>) {
    return Exception(message,
                     std::make_shared<const CrashReport>(CrashReport{.named_trace = allowance.load(reader)}));
  } else if constexpr (std::is_constructible_v<Exception, const std::string&>) {
    return Exception(message);
  } else {
    return Exception();
  }
}

struct KnownKind {
  const std::type_info* type;
  const std::type_info* reworded_type;
  bool (*is_base_of)(const std::exception*);
  void (*save)(Writer&, const std::exception&);
  std::exception_ptr (*load)(Reader&, const ExceptionParts&, TextAllowance&);
};

template <class Exception>
constexpr KnownKind known_kind{
    &typeid(Exception), &typeid(Reworded<Exception>),
    [](const std::exception* thrown) { return dynamic_cast<const Exception*>(thrown) != nullptr; },
    [](Writer& writer, const std::exception& thrown) {
      save_members(writer, dynamic_cast<const Exception&>(thrown));
    },
    [](Reader& reader, const ExceptionParts& parts, TextAllowance& text) {
      auto rebuilt = rebuild<Exception>(reader, parts.message, text);
      return complete_exception(rebuilt, parts);
    }};

template <class... Exceptions>
constexpr std::array kinds_of{known_kind<Exceptions>...};

// Each comes before its bases.
constexpr auto known_kinds = kinds_of<
    SandboxViolation, RankLost, WorkerCrashed, SandboxUnavailable, TaskTimeout, Deadlock, MemoryLimitExceeded,
    CancelledError, TimeoutError, InvalidStateError, SerializationError, UnregisteredTask, ShutdownError,
    BrokenExecutor, ActorLost, Error, filesystem_error, std::ios_base::failure, std::system_error,
    std::regex_error, std::range_error, std::overflow_error, std::underflow_error,
#ifdef __cpp_lib_format
    std::format_error,
#endif
    std::runtime_error, std::future_error, std::invalid_argument, std::domain_error, std::length_error,
    std::out_of_range, std::logic_error, std::bad_array_new_length, std::bad_alloc, std::bad_any_cast,
    std::bad_cast, std::bad_typeid, std::bad_exception, std::bad_function_call, std::bad_weak_ptr,
    std::bad_optional_access, std::bad_variant_access, std::exception>;

}  // namespace

std::string TextAllowance::load(Reader& reader, std::size_t most) {
  const Bytes text = reader.take(reader.read<std::size_t>());
  const std::size_t kept = std::min({text.size(), most, left_});
  left_ -= kept;
  return {reinterpret_cast<const char*>(text.data()), kept};
}

bool is_known_exception(const std::type_info& type) noexcept {
  return std::ranges::any_of(known_kinds, [&](const KnownKind& kind) { return *kind.type == type; });
}

StandardPart save_standard_part(Writer& writer, const std::exception* exception) {
  for (std::size_t index = 0; exception != nullptr && index < known_kinds.size(); ++index) {
    const KnownKind& kind = known_kinds[index];
    if (!kind.is_base_of(exception)) continue;
    const bool exact = typeid(*exception) == *kind.type || typeid(*exception) == *kind.reworded_type;
    // Error is a std::exception too, and a more useful thing to catch.
    if (!exact && *kind.type == typeid(std::exception)) break;
    writer.write(index);
    writer.write(exact);
    kind.save(writer, *exception);
    return exact ? StandardPart::whole : StandardPart::base;
  }
  writer.write(known_kinds.size());
  writer.write(false);
  return StandardPart::none;
}

std::exception_ptr load_standard_part(Reader& reader, ExceptionParts parts, TextAllowance& text) {
  const auto index = reader.read<std::size_t>();
  if (reader.read<bool>()) parts.remote_type = nullptr;
  const KnownKind& kind = index < known_kinds.size() ? known_kinds[index] : known_kind<Error>;
  return kind.load(reader, parts, text);
}

}  // namespace isopool::detail
