#pragma once

#include <gtest/gtest.h>

#include <isopool/isopool.hpp>
#include <memory>

namespace isopool::test {

template <class T>
struct Copy {
  explicit Copy(detail::Reader& reader) : loaded(reader) {}

  detail::Loaded<T> loaded;
  T& value = *loaded;
};

// Saves and loads a value as a pool does, without the cost of compiling a task. The copy never moves.
template <class T>
std::unique_ptr<Copy<T>> encoded_and_loaded(const T& value) {
  static_assert(detail::require_crossing<detail::Role::argument, T>());
  detail::Writer writer;
  detail::save(writer, value);
  const detail::Payload payload = writer.finish();
  detail::Reader reader(payload.bytes(), payload.attachments());
  auto loaded = std::make_unique<Copy<T>>(reader);
  EXPECT_TRUE(reader.rest().empty());
  return loaded;
}

}  // namespace isopool::test
