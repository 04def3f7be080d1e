// The classes that are thrown in place of a worker's exception.
#pragma once

#include <concepts>
#include <exception>
#include <stdexcept>
#include <string>
#include <system_error>
#include <type_traits>

#include "isopool/detail/types/off_stack.hpp"
#include "isopool/errors.hpp"

namespace isopool::detail {

/// What a rebuilt exception gets from outside its own members.
struct ExceptionParts {
  const std::string& message;
  /// The type that was thrown, if that is not the one being rebuilt.
  const std::string* remote_type = nullptr;
  std::exception_ptr cause{};
  /// Has the error code, which no constructor from a message can know.
  const std::system_error* system_error = nullptr;
};

template <class Exception>
concept Derivable = std::is_class_v<Exception> && !std::is_final_v<Exception>;

/// A derived class's constructor leaves virtual bases blank.
template <class Exception>
void copy_virtual_bases([[maybe_unused]] Exception& copy, [[maybe_unused]] const Exception& original) {
  if constexpr (std::is_copy_assignable_v<Exception>) copy = original;
}

/// For a type that no constructor gives the `what()` it had in the worker.
template <class Exception>
class Reworded final : public Exception {
 public:
  Reworded(const Exception& original, const std::string& message) : Exception(original), message_(message) {
    detail::copy_virtual_bases<Exception>(*this, original);
  }
  [[nodiscard]] const char* what() const noexcept override { return message_.what(); }

 private:
  std::runtime_error message_;  // a string whose copying cannot throw
};

/// Takes the place of a base that a class has already.
template <class Base>
struct AlreadyHas {
  template <class... Arguments>
  explicit AlreadyHas(const Arguments&... /*arguments*/) {}
};
template <class Exception, class Base, class Present = Base>
using BaseUnlessPresent = std::conditional_t<std::is_base_of_v<Present, Exception>, AlreadyHas<Base>, Base>;

/// Stands for an unknown type that derives from `Exception`. It is always a `std::exception` too.
template <class Exception>
class RemoteBases : public Exception,
                    public BaseUnlessPresent<Exception, Error, std::exception>,
                    public BaseUnlessPresent<Exception, RemoteException> {
 public:
  RemoteBases(const Exception& base, const ExceptionParts& parts)
      : Exception(base),
        BaseUnlessPresent<Exception, Error, std::exception>(parts.message),
        BaseUnlessPresent<Exception, RemoteException>(*parts.remote_type, parts.message) {}
};

/// The what() of a class outside the standard hierarchy may have any signature, so it is left alone.
template <class Exception>
class Remote : public RemoteBases<Exception> {
 public:
  using RemoteBases<Exception>::RemoteBases;
};
template <std::derived_from<std::exception> Exception>
class Remote<Exception> : public RemoteBases<Exception> {
 public:
  using RemoteBases<Exception>::RemoteBases;
  [[nodiscard]] const char* what() const noexcept override { return RemoteException::what(); }
};

[[nodiscard]] std::nested_exception nested_in(const std::exception_ptr& cause) noexcept;

template <class Exception>
class RemoteWithCause final : public Remote<Exception>, public std::nested_exception {
 public:
  RemoteWithCause(const Exception& base, const ExceptionParts& parts)
      : Remote<Exception>(base, parts), std::nested_exception(nested_in(parts.cause)) {}
};

/// As std::make_exception_ptr, which would copy a large exception to the stack.
template <class Thrown, class... Arguments>
std::exception_ptr make_thrown(const Arguments&... arguments) {
  if constexpr (Large<Thrown>) {
    try {
      throw Thrown(arguments...);
    } catch (...) {
      return std::current_exception();
    }
  } else {
    return std::make_exception_ptr(Thrown(arguments...));
  }
}

template <class StandIn, class Exception>
std::exception_ptr make_remote(const Exception& base, const ExceptionParts& parts) {
  OffStack<StandIn> remote([&] { return StandIn(base, parts); });
  detail::copy_virtual_bases<Exception>(*remote, base);
  static_cast<RemoteException&>(*remote) = RemoteException(*parts.remote_type, parts.message);
  return detail::make_thrown<StandIn>(*remote);
}

/// Gives a rebuilt exception its parts.
template <class Exception>
std::exception_ptr complete_exception(Exception& exception, const ExceptionParts& parts) {
  if constexpr (std::derived_from<Exception, std::system_error>) {
    std::system_error& base = exception;
    if (parts.system_error != nullptr && parts.system_error->code() != base.code())
      base = *parts.system_error;
  }
  if constexpr (std::derived_from<Exception, std::nested_exception>) {
    static_cast<std::nested_exception&>(exception) = nested_in(parts.cause);
  }
  if constexpr (Derivable<Exception>) {
    if (parts.remote_type != nullptr) {
      if constexpr (!std::is_base_of_v<std::nested_exception, Exception>) {
        if (parts.cause) return detail::make_remote<RemoteWithCause<Exception>>(exception, parts);
      }
      return detail::make_remote<Remote<Exception>>(exception, parts);
    }
    if constexpr (std::derived_from<Exception, std::exception>) {
      if (parts.message != exception.what()) {
        return detail::make_thrown<Reworded<Exception>>(exception, parts.message);
      }
    }
  }
  return detail::make_thrown<Exception>(exception);
}

}  // namespace isopool::detail
