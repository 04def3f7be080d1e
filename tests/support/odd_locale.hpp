#pragma once

#include <locale>
#include <string>

namespace isopool::test {

// While it lives, the global locale writes 12.5 as "1 2,5".
class OddLocale {
 public:
  OddLocale() = default;
  OddLocale(const OddLocale&) = delete;
  OddLocale& operator=(const OddLocale&) = delete;
  ~OddLocale() { std::locale::global(previous_); }

 private:
  struct Punctuation final : std::numpunct<char> {
    [[nodiscard]] char do_thousands_sep() const override { return ' '; }
    [[nodiscard]] char do_decimal_point() const override { return ','; }
    [[nodiscard]] std::string do_grouping() const override { return "\1"; }
  };

  std::locale previous_ = std::locale::global(std::locale(std::locale::classic(), new Punctuation));
};

}  // namespace isopool::test
