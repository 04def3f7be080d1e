// What ISOPOOL_EXCEPTION registers: the functions that serialize one type of exception and rebuild it.
#pragma once

#include <atomic>
#include <concepts>
#include <exception>
#include <string>
#include <type_traits>
#include <typeinfo>
#include <utility>

#include "isopool/detail/codec/boost_statics.hpp"
#include "isopool/detail/codec/rebuilt_exception.hpp"
#include "isopool/detail/codec/refusal.hpp"
#include "isopool/detail/codec/standard_codecs.hpp"

namespace isopool::detail {

struct ExceptionEntry {
  const std::type_info* type;
  const std::type_info* reworded_type;
  bool is_standard;  // derives from std::exception
  /// Call these two while handling an exception.
  bool (*catches_current)() noexcept;
  void (*save_current)(Writer&);
  std::exception_ptr (*load)(Reader&, const ExceptionParts&);
  /// One type derives from another if the other catches a pointer to it.
  void (*throw_pointer)();
  bool (*catches_pointer)(void (*thrower)()) noexcept;
  /// Constructs Boost's static objects for the type, so that they outlast a global pool.
  void (*prepare)();
};

template <class Exception>
struct ExceptionCodec {
  static constexpr bool from_message =
      std::derived_from<Exception, std::exception> && std::is_constructible_v<Exception, const char*>;
  static constexpr bool has_members = SurelyCrosses<Exception>;
  static_assert(from_message || has_members || std::is_default_constructible_v<Exception>,
                "isopool: ISOPOOL_EXCEPTION needs a type that is constructible from a message, is default "
                "constructible, or has serialize() and load_construct_data");

  static_assert(
      require_crossing<Role::result, std::conditional_t<LosesOwnMembers<Exception>, Exception, int>>());

  static bool catches_current() noexcept {
    try {
      throw;
    } catch (const Exception&) {
      return true;
    } catch (...) {
      return false;
    }
  }

  // NOLINTBEGIN(*-throw-by-value-catch-by-reference): a pointer needs no object
  static void throw_pointer() { throw static_cast<const Exception*>(nullptr); }
  static bool catches_pointer(void (*thrower)()) noexcept {
    try {
      thrower();
    } catch (const Exception*) {
      return true;
    } catch (...) {  // NOLINT(*-empty-catch): an unrelated type
    }
    return false;
  }
  // NOLINTEND(*-throw-by-value-catch-by-reference)

  static void prepare() {
    if constexpr (has_members && own_traits<Exception>.uses_archive) {
      static_cast<void>(boost::serialization::singleton<BoostLoader<Exception>>::get_const_instance());
    }
  }

  static void save_current([[maybe_unused]] Writer& writer) {
    if constexpr (has_members) {
      try {
        throw;
      } catch (const Exception& exception) {
        detail::prepare_boost_for(exception, !from_message);
        if constexpr (!from_message) detail::save_construction(writer, exception);
        detail::save_contents(writer, exception);
      }
    }
  }

  static std::exception_ptr load([[maybe_unused]] Reader& reader, const ExceptionParts& parts) {
    OffStack<Exception> exception([&]() -> Exception {
      if constexpr (from_message) {
        // NOLINTNEXTLINE(readability-redundant-string-cstr): some types take only a const char*
        return Exception(parts.message.c_str());
      } else if constexpr (has_members) {
        return *Blank<Exception>(reader);
      } else {
        return Exception();
      }
    });
    if constexpr (has_members) detail::fill(reader, *exception);
    return detail::complete_exception<Exception>(*exception, parts);
  }
};

template <class Exception>
inline constexpr ExceptionEntry exception_entry{
    &typeid(Exception),
    &typeid(std::conditional_t<Derivable<Exception> && std::derived_from<Exception, std::exception>,
                               Reworded<Exception>, Exception>),
    std::derived_from<Exception, std::exception>,
    &ExceptionCodec<Exception>::catches_current,
    &ExceptionCodec<Exception>::save_current,
    &ExceptionCodec<Exception>::load,
    &ExceptionCodec<Exception>::throw_pointer,
    &ExceptionCodec<Exception>::catches_pointer,
    &ExceptionCodec<Exception>::prepare};

/// Keeps a type in the registry for as long as the library that holds it is loaded.
class ExceptionRegistration {
 public:
  explicit ExceptionRegistration(const ExceptionEntry& entry) noexcept;
  ExceptionRegistration(const ExceptionRegistration&) = delete;
  ExceptionRegistration& operator=(const ExceptionRegistration&) = delete;
  ~ExceptionRegistration() { entry_->store(nullptr, std::memory_order_relaxed); }

 private:
  std::atomic<const ExceptionEntry*>* entry_;
};

}  // namespace isopool::detail
