// error: a class that inherits serialize() and adds members
#include <isopool/isopool.hpp>
#include <stdexcept>

struct ParseError : std::runtime_error {
  using std::runtime_error::runtime_error;
  int line = 0;
  void serialize(auto& archive, unsigned /*version*/) { archive & line; }
};
struct SyntaxError : ParseError {
  using ParseError::ParseError;
  int column = 0;
};
ISOPOOL_EXCEPTION(SyntaxError);
