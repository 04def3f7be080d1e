// The members and checks of the structs that struct_shapes.py writes.
#pragma once

#include <gtest/gtest.h>

#include <boost/serialization/tracking.hpp>
#include <isopool/isopool.hpp>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

namespace shapes {

struct Serialized {
  int value;
  void serialize(auto& archive, unsigned /*version*/) { archive & value; }
};

// Boost writes only the first of two at one address.
struct Tracked {
  int value;
  void serialize(auto& archive, unsigned /*version*/) { archive & value; }
};

// These two get their value as they are constructed. Only the first can be packed.
struct Constructed {
  const int value;
  void serialize(auto& /*archive*/, unsigned /*version*/) {}
};
struct NoDefault {
  explicit NoDefault(int given) : value(given) {}
  const int value;
  void serialize(auto& /*archive*/, unsigned /*version*/) {}
};

template <class Archive, isopool::detail::OneOf<Constructed, NoDefault> T>
void save_construct_data(Archive& archive, const T* object, unsigned /*version*/) {
  archive << object->value;
}
template <class Archive, isopool::detail::OneOf<Constructed, NoDefault> T>
void load_construct_data(Archive& archive, T* place, unsigned /*version*/) {
  int value = 0;
  archive >> value;
  ::new (place) T{value};
}

// With [[no_unique_address]], the next members lie in its padding.
struct Padded {
  long first = 0;
  char value = 0;
};
struct Empty {};

// From 1 to 97, so that it fits any member and is never a zero or a default value.
constexpr int mix(int number, int index) { return (number * 31 + index * 7 + 3) % 97 + 1; }

inline std::string text_of(int number) { return std::to_string(number) + std::string(30, '.'); }

inline void expect_member(const std::string& name, int got, int sent) {
  if (got == sent) return;
  throw std::logic_error(name + " was sent as " + std::to_string(sent) + " and arrived as " +
                         std::to_string(got));
}

template <class T>
T make(int number);
template <class T>
void check(const T& value, int number);

template <class T>
void expect_whole(isopool::ProcessPoolExecutor& pool, const char* name) {
  const auto answer = [](const T& argument) {
    check(argument, 1);
    return std::vector{make<T>(2), make<T>(3)};
  };
  try {
    const auto future = pool.submit(answer, make<T>(1));
    check(future.result().at(0), 2);
    check(future.result().at(1), 3);
  } catch (const std::exception& error) {
    ADD_FAILURE() << name << ": " << error.what();
  }
}

}  // namespace shapes

BOOST_CLASS_TRACKING(shapes::Tracked, boost::serialization::track_always)
