#include "future/describe.hpp"

#include <cxxabi.h>

#include <array>
#include <charconv>

#include "os/symbols.hpp"

namespace isopool::detail {

std::string describe(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const std::exception& exception) {
    return exception.what();
  } catch (const std::string& text) {
    return text;
  } catch (const char* text) {
    return text != nullptr ? text : "";
  } catch (...) {
    return "an exception of type " + os::demangle(abi::__cxa_current_exception_type()->name());
  }
}

std::string describe(std::chrono::nanoseconds span) {
  // No stream: it would take the global locale's lock, and its separators.
  const auto in_unit = [](double count, const char* unit) {
    std::array<char, 16> digits{};
    char* const end = std::to_chars(digits.begin(), digits.end(), count, std::chars_format::general, 6).ptr;
    return std::string(digits.data(), end) + unit;
  };
  return span < std::chrono::seconds(1)
             ? in_unit(std::chrono::duration<double, std::milli>(span).count(), " ms")
             : in_unit(std::chrono::duration<double>(span).count(), " s");
}

std::string_view last_bytes(std::string_view text, std::size_t most) noexcept {
  if (text.size() <= most) return text;
  text.remove_prefix(text.size() - most);
  for (int skipped = 0; skipped != 3 && !text.empty() && (text.front() & 0xC0) == 0x80; ++skipped)
    text.remove_prefix(1);
  return text;
}

std::string escaped(std::string_view text, LineBreaks line_breaks) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string shown;
  for (const char character : text) {
    const auto byte = static_cast<unsigned char>(character);
    if ((byte >= ' ' && byte <= '~') || (byte == '\n' && line_breaks == LineBreaks::kept)) {
      shown += character;
    } else {
      shown += {'\\', 'x', digits[byte / 16], digits[byte % 16]};
    }
  }
  return shown;
}

}  // namespace isopool::detail
