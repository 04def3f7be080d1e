// An exception travels as its type's name, its message, its nearest standard base, and the members of its
// nearest registered type, if it has one. A reader that does not know that type still has the standard base.
// Its nested causes come before it, innermost first.
#include "codec/exception_codec.hpp"

#include <cxxabi.h>

#include <algorithm>
#include <boost/archive/archive_exception.hpp>
#include <optional>
#include <string_view>
#include <variant>
#include <vector>

#include "codec/code_id.hpp"
#include "codec/registry.hpp"
#include "codec/standard_exceptions.hpp"
#include "codec/type_identity.hpp"
#include "future/describe.hpp"
#include "future/out_of_memory.hpp"
#include "isopool/exception.hpp"
#include "os/symbols.hpp"

namespace isopool::detail {
namespace {

constinit Registry<std::monostate, ExceptionEntry> exception_registry;

// For an exception from a sandbox. Printing or destroying it recurses once for each cause.
constexpr std::size_t most_causes = 64;
constexpr std::size_t most_exception_text = std::size_t{64} << 10;

const std::nested_exception& without_cause() noexcept {
  // Never destroyed, since pools may be static objects themselves.
  static const auto& blank = *new std::nested_exception;  // NOLINT(*-unhandled-exception-at-new)
  return blank;
}

// While no exception is being handled, and before any thread can be inside the static's guard.
[[gnu::constructor(101)]] void make_blank_nested_exception() { static_cast<void>(without_cause()); }

struct RegisteredType {
  const ExceptionEntry* entry = nullptr;
  bool is_exact = false;
};

/// The type of the current exception if that is registered, and otherwise its most derived registered base.
RegisteredType find_registered_type(const std::type_info& thrown, StandardPart standard) {
  RegisteredType found;
  exception_registry.find([&](std::monostate, const ExceptionEntry& candidate) {
    if (is_same_type(*candidate.type, thrown) || is_same_type(*candidate.reworded_type, thrown))
      found = {&candidate, true};
    return false;
  });
  if (found.entry != nullptr || standard == StandardPart::whole) return found;
  exception_registry.find([&](std::monostate, const ExceptionEntry& candidate) {
    // Only one base can be rebuilt, and a standard one is not given up for a class beside it.
    if (standard == StandardPart::base && !candidate.is_standard) return false;
    if (is_known_exception(*candidate.type) || !candidate.catches_current()) return false;
    if (!is_rightly_caught_as(thrown, *candidate.type)) return false;
    // The search goes from the newest to the oldest, so of two unrelated bases the first registered wins.
    const bool is_further = found.entry != nullptr && !is_same_type(*candidate.type, *found.entry->type) &&
                            candidate.catches_pointer(found.entry->throw_pointer);
    if (!is_further) found = {&candidate, false};
    return false;
  });
  return found;
}

void save_current_exception(Writer& writer, const std::exception* standard) {
  const std::type_info& type = *abi::__cxa_current_exception_type();
  const auto* relayed = dynamic_cast<const RemoteException*>(standard);
  save(writer, relayed != nullptr ? relayed->type_name() : os::demangle(type.name()));
  save(writer, describe(std::current_exception()));
  const RegisteredType registered = find_registered_type(type, save_standard_part(writer, standard));

  writer.write(registered.entry != nullptr);
  if (registered.entry == nullptr) return;
  identify(registered.entry).value().save(writer);
  writer.write(registered.is_exact);
  save(writer, std::string(registered.entry->type->name()));
  const std::size_t size_offset = writer.size();
  writer.write(std::size_t{0});
  registered.entry->save_current(writer);
  writer.end_value();
  writer.overwrite(size_offset, writer.size() - size_offset - sizeof(std::size_t));
}

std::exception_ptr cause_of(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const std::nested_exception& nested) {
    return nested.nested_ptr();
  } catch (...) {
    return nullptr;
  }
}

void save_or_throw(Writer& writer, const std::exception_ptr& error) {
  std::vector<std::exception_ptr> chain;
  for (auto link = error; link && std::ranges::find(chain, link) == chain.end(); link = cause_of(link)) {
    chain.push_back(link);
  }
  writer.write(chain.size());
  for (std::size_t i = chain.size(); i-- != 0;) {
    try {
      std::rethrow_exception(chain[i]);
    } catch (const std::exception& standard) {
      save_current_exception(writer, &standard);
    } catch (...) {
      save_current_exception(writer, nullptr);
    }
  }
}

/// `located` is where the writer's entry lies here, or null if this process lacks that build of its module.
const ExceptionEntry* find_entry(const void* located, std::string_view mangled_name) noexcept {
  if (located == nullptr) return nullptr;
  const ExceptionEntry* const same = exception_registry.find(
      [&](std::monostate, const ExceptionEntry& candidate) { return &candidate == located; });
  // Libraries that register one type share an entry, whose copy depends on the order in which they were
  // loaded.
  if (same != nullptr || is_private_type(mangled_name)) return same;
  return exception_registry.find([&](std::monostate, const ExceptionEntry& candidate) {
    return mangled_name == candidate.type->name();
  });
}

std::exception_ptr load_one_exception(Reader& reader, const std::exception_ptr& cause,
                                      std::size_t most_text) {
  // A long message leaves some room for the paths or the trace that follow it.
  TextAllowance text(most_text);
  const std::string type_name = text.load(reader, most_text / 4);
  const std::string message = text.load(reader, most_text / 4 * 3);
  ExceptionParts parts{message, &type_name, cause};
  std::exception_ptr standard = load_standard_part(reader, parts, text);
  if (!reader.read<bool>()) return standard;

  const CodeId id = CodeId::load(reader);
  if (reader.read<bool>()) parts.remote_type = nullptr;
  const auto mangled_name = load<std::string>(reader);
  Reader members(reader.take(reader.read<std::size_t>()), reader.attachments());
  if (reader.is_sandboxed()) return standard;  // the user's code is not to parse those bytes
  const ExceptionEntry* const entry = find_entry(locate(id), mangled_name);
  if (entry == nullptr) return standard;

  std::optional<std::system_error> system_error;
  try {
    std::rethrow_exception(standard);
  } catch (const std::system_error& base) {
    parts.system_error = &system_error.emplace(base);
  } catch (...) {  // NOLINT(*-empty-catch): it has no code
  }
  return entry->load(members, parts);
}

/// What to do about the current exception, where Boost's own words do not say.
const char* cure_for_current_exception() noexcept {
  using boost::archive::archive_exception;
  try {
    throw;
  } catch (const archive_exception& error) {
    if (error.code == archive_exception::unregistered_class ||
        error.code == archive_exception::unregistered_cast) {
      return "; export the class with BOOST_CLASS_EXPORT. If it is exported, the workers were forked before "
             "that ran, as those of a global pool are: make the pool after main has started, for example as "
             "a function's static";
    }
  } catch (...) {  // NOLINT(*-empty-catch): it speaks for itself
  }
  return "";
}

}  // namespace

ExceptionRegistration::ExceptionRegistration(const ExceptionEntry& entry) noexcept {
  entry_ = exception_registry.add({}, entry);
  entry.prepare();
}

void save_exception(Writer& writer, const std::exception_ptr& error) {
  try {
    save_or_throw(writer, error);
  } catch (...) {
    writer.clear();
    save_or_throw(writer, serialization_failure("serialize the task's exception"));
  }
}

std::exception_ptr load_exception(Reader& reader) noexcept {
  try {
    std::exception_ptr error;
    const auto links = reader.read<std::size_t>();
    if (links == 0) throw SerializationError("it is empty");
    if (reader.is_sandboxed() && links > most_causes + 1) {
      throw SerializationError("one from a sandbox may have at most " + std::to_string(most_causes) +
                               " nested causes");
    }
    const std::size_t share = reader.is_sandboxed() ? most_exception_text / links : TextAllowance::unlimited;
    for (std::size_t link = 0; link != links; ++link) error = load_one_exception(reader, error, share);
    return error;
  } catch (...) {
    return serialization_failure("deserialize the task's exception");
  }
}

std::exception_ptr serialization_failure(const char* doing) noexcept {
  return make_error([&] {
    return SerializationError(std::string("cannot ") + doing + ": " + describe(std::current_exception()) +
                              cure_for_current_exception());
  });
}

std::nested_exception nested_in(const std::exception_ptr& cause) noexcept {
  // Its constructor takes the exception being handled, and nothing else can set it.
  try {
    if (cause) std::rethrow_exception(cause);
  } catch (...) {
    return {};
  }
  return without_cause();
}

}  // namespace isopool::detail
