#include <gtest/gtest.h>

#include <any>
#include <array>
#include <bitset>
#include <chrono>
#include <complex>
#include <functional>
#include <isopool/isopool.hpp>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "unit/boost_types.hpp"
#include "unit/round_trip.hpp"

namespace aggregates {

struct TupleLike {
  int first;
  int second;
};

}  // namespace aggregates

template <>
struct std::tuple_size<aggregates::TupleLike> : std::integral_constant<std::size_t, 1> {};

namespace aggregates {
namespace {

using isopool::detail::traits_of;
using isopool::test::encoded_and_loaded;

template <class T>
constexpr bool crosses = traits_of<T>.can_cross();

template <class T>
void expect_unchanged(const T& value) {
  EXPECT_TRUE(encoded_and_loaded(value)->value == value);
}

struct Point {
  double x, y;
  bool operator==(const Point&) const = default;
};
static_assert(!traits_of<Point>.may_run_user_code && isopool::detail::Flat<Point>);

struct WithOwnDestructor {
  ~WithOwnDestructor() { static_cast<void>(name.capacity()); }
  std::string name;
};
struct Named {
  long id;
  std::string name;
};
static_assert(!traits_of<std::vector<Named>>.may_run_user_code);
struct HoldingItself {
  std::vector<HoldingItself> children;
};
static_assert(traits_of<WithOwnDestructor>.may_run_user_code && traits_of<HoldingItself>.may_run_user_code);

struct Defaults {
  std::string name = "default";
  std::vector<int> sizes{1, 2, 3};
  std::vector<std::string> tags{"a"};
  std::map<int, int> table{{1, 2}};
  std::optional<int> limit = 5;
  std::variant<int, std::string> choice = "text";
  bool operator==(const Defaults&) const = default;
};
static_assert(!traits_of<Defaults>.uses_archive);

TEST(Aggregates, DefaultMemberValuesAreReplacedEvenByNothing) {
  expect_unchanged(Defaults{});
  expect_unchanged(Defaults{"", {}, {}, {}, std::nullopt, 0});
  expect_unchanged(Defaults{"x", {9}, {"b"}, {{3, 4}}, 6, "other"});

  struct Boxed {
    std::unique_ptr<int> box = std::make_unique<int>(1);
  };
  EXPECT_EQ(encoded_and_loaded(Boxed{nullptr})->value.box, nullptr);
}

struct Arrays {
  char text[4096];
  std::string grid[2][2];
  Point corners[2];
  int lone[1];
  bool operator==(const Arrays&) const = default;
};

TEST(Aggregates, AnArrayIsOneMember) {
  expect_unchanged(Arrays{"text", {{"a", "b"}, {"c", "d"}}, {{1, 2}, {3, 4}}, {5}});
}

struct Tree {
  int value = 0;
  std::vector<Tree> children;
  bool operator==(const Tree&) const = default;
};

struct Sum;
struct Term {
  std::variant<int, std::unique_ptr<Sum>> node;
};
struct Sum {
  Term left, right;
};

TEST(Aggregates, MayHoldThemselves) {
  expect_unchanged(Tree{1, {{2, {{3, {}}}}, {4, {}}}});
  const auto copy = encoded_and_loaded(Term{std::make_unique<Sum>(Sum{{1}, {2}})});
  EXPECT_EQ(std::get<0>(std::get<1>(copy->value.node)->right.node), 2);
}

struct Booking {
  std::optional<int> row;
  int seats[3];
  user::Ticket tickets[2];
  const std::string name;
};
struct DefaultBooking {
  int before = 0;
  user::Ticket ticket{1};
};

TEST(Aggregates, MembersWithoutADefaultConstructorGetTheirConstructData) {
  const auto copy = encoded_and_loaded(Booking{9, {1, 2, 3}, {user::Ticket(4), user::Ticket(5)}, "name"});
  EXPECT_EQ(copy->value.row, 9);
  EXPECT_EQ(copy->value.seats[2], 3);
  EXPECT_EQ(copy->value.tickets[1].number, 5);
  EXPECT_EQ(copy->value.name, "name");
  const std::pair<int, std::array<DefaultBooking, 1>> nested{1, {{{2, user::Ticket(7)}}}};
  EXPECT_EQ(encoded_and_loaded(nested)->value.second[0].ticket.number, 7);
}

struct Flags {
  unsigned low : 3 = 1;
  std::string name;
  int high : 5 = 1;
  short pair[2];
  bool operator==(const Flags&) const = default;
};
enum class Level : std::uint8_t { low, middle, high };
struct Alarm {
  Level level : 2;
  std::string name;
  bool operator==(const Alarm&) const = default;
};
struct [[gnu::packed]] Header {
  char kind;
  int length;
};
struct Tag {
  bool operator==(const Tag&) const = default;
};
struct Overlapping {
  std::string name;
  [[no_unique_address]] Tag tag;
  bool operator==(const Overlapping&) const = default;
};

TEST(Aggregates, BitFieldsPackedAndEmptyMembersArrive) {
  expect_unchanged(Flags{5, "name", -7, {1, 2}});
  expect_unchanged(Alarm{Level::high, "name"});
  EXPECT_EQ(int{encoded_and_loaded(Header{'k', 77})->value.length}, 77);
  expect_unchanged(Overlapping{"name", {}});
  expect_unchanged(std::vector<Tag>(3));
}

struct Versioned {
  const unsigned version : 4;
  std::string name;
  const unsigned straddles : 7;
  bool operator==(const Versioned&) const = default;
};
struct Serial {
  int value;
  void serialize(auto& archive, unsigned /*version*/) { archive & value; }
};
struct [[gnu::packed]] Packet {
  char kind;
  Serial serial;
};

TEST(Aggregates, MembersWithNoUsableAddressArrive) {
  expect_unchanged(Versioned{5, "name", 127});
  EXPECT_EQ(int{encoded_and_loaded(Packet{'k', {7}})->value.serial.value}, 7);
}

struct Tickets {
  user::Ticket first{1};
  user::Ticket rest[2] = {user::Ticket(2), user::Ticket(3)};
  int last;
};
struct TicketsAfterNumber {
  int first;
  user::Ticket rest[2] = {user::Ticket(2), user::Ticket(3)};
  int last;
};

TEST(Aggregates, AnArrayWithADefaultValueHidesNoMember) {
  EXPECT_EQ(encoded_and_loaded(Tickets{.last = 7})->value.last, 7);
  EXPECT_EQ(encoded_and_loaded(TicketsAfterNumber{.first = 1, .last = 7})->value.last, 7);
}

// These would take hours to compile if anything were done for each element.
constexpr std::size_t long_length = 1'000'000;
struct LongWithBitField {
  unsigned kind : 4;
  std::string peer;
  char data[long_length];
};
struct LongWithTicket {
  DefaultBooking booking;
  char data[long_length];
};

TEST(Aggregates, ALongArrayCostsNoCompileTime) {
  const auto first = std::make_unique<LongWithBitField>();
  first->kind = 3;
  first->data[long_length - 1] = 'z';
  EXPECT_EQ(unsigned{encoded_and_loaded(*first)->value.kind}, 3U);
  EXPECT_EQ(encoded_and_loaded(*first)->value.data[long_length - 1], 'z');
  const std::unique_ptr<LongWithTicket> second(new LongWithTicket{{2, user::Ticket(7)}, {'a'}});
  EXPECT_EQ(encoded_and_loaded(*second)->value.booking.ticket.number, 7);
}

struct Counted {
  static inline int alive = 0;
  explicit Counted(bool refuses) : is_refused(refuses) { ++alive; }
  Counted(const Counted& other) : Counted(other.is_refused) {}
  Counted& operator=(const Counted&) = delete;
  ~Counted() { --alive; }
  void serialize(auto& /*archive*/, unsigned /*version*/) {}
  bool is_refused;
};
template <class Archive>
void save_construct_data(Archive& archive, const Counted* object, unsigned /*version*/) {
  archive << object->is_refused;
}
template <class Archive>
void load_construct_data(Archive& archive, Counted* place, unsigned /*version*/) {
  bool is_refused = false;
  archive >> is_refused;
  if (is_refused) throw std::range_error("refused");
  ::new (place) Counted(false);
}

TEST(Aggregates, MembersAreDestroyedIfALaterOneCannotBeConstructed) {
  struct Row {
    Counted first;
    Counted rest[2];
  };
  EXPECT_THROW(encoded_and_loaded(Row{Counted(false), {Counted(false), Counted(true)}}), std::range_error);
  EXPECT_EQ(Counted::alive, 0);
}

struct Widest {
  std::string m63;
  int m0, m1, m2, m3, m4, m5, m6, m7, m8, m9, m10, m11, m12, m13, m14, m15, m16, m17, m18, m19, m20, m21, m22,
      m23, m24, m25, m26, m27, m28, m29, m30, m31, m32, m33, m34, m35, m36, m37, m38, m39, m40, m41, m42, m43,
      m44, m45, m46, m47, m48, m49, m50, m51, m52, m53, m54, m55, m56, m57, m58, m59, m60, m61, m62;
  bool operator==(const Widest&) const = default;
};

TEST(Aggregates, MayHaveSixtyFourMembers) {
  Widest widest{};
  widest.m63 = "first";
  widest.m31 = 31;
  widest.m62 = 62;
  expect_unchanged(widest);
}

struct FinalWithPrivateSerialize final {
  int sent = 0;
  int kept = 0;

 private:
  friend class boost::serialization::access;
  void serialize(auto& archive, unsigned /*version*/) { archive & sent; }
};
struct FinalPlain final {
  int value;
};
struct WithOtherSerialize {
  int value;
  std::string serialize() const { return std::to_string(value); }
};
struct Mixed {
  FinalWithPrivateSerialize own;
  user::Session session;
  FinalPlain plain;
  WithOtherSerialize other;
  struct {
    int a, b;
  } unnamed;
};

TEST(Aggregates, AMembersSerializeStillDecides) {
  const Mixed copy = encoded_and_loaded(Mixed{{1, 2}, {3, 4}, {5}, {6}, {7, 8}})->value;
  EXPECT_EQ(copy.own.sent, 1);
  EXPECT_EQ(copy.own.kept, 0);
  EXPECT_EQ(copy.session.local_handle, -1);
  EXPECT_EQ(copy.plain.value, 5);
  EXPECT_EQ(copy.other.serialize(), "6");
  EXPECT_EQ(copy.unnamed.b, 8);
}

// Asking is never an error, whatever the answer.
template <class Member>
struct Holding {
  int before;
  Member member;
};
struct Derived : Point {
  int z;
};
struct DerivedWithTicket : Point {
  user::Ticket ticket;
};
struct WithAnonymousUnion {
  int kind;
  union {
    int whole;
    float real;
  };
};
struct WithDefaultReference {
  static inline int target = 0;
  int before = 0;
  int& reference = target;
};
struct TooWide {
  int m0, m1, m2, m3, m4, m5, m6, m7, m8, m9, m10, m11, m12, m13, m14, m15, m16, m17, m18, m19, m20, m21, m22,
      m23, m24, m25, m26, m27, m28, m29, m30, m31, m32, m33, m34, m35, m36, m37, m38, m39, m40, m41, m42, m43,
      m44, m45, m46, m47, m48, m49, m50, m51, m52, m53, m54, m55, m56, m57, m58, m59, m60, m61, m62, m63, m64;
};
struct Undefined;
struct WithHiddenState {
  ~WithHiddenState();
  std::unique_ptr<Undefined> state;
};
static_assert(!crosses<Derived> && !crosses<DerivedWithTicket>);
#if defined(__clang__) || \
    __GNUC__ < 13  // Later ones cannot tell it from a named member, and refuse it in their own words.
static_assert(!crosses<WithAnonymousUnion>);
#endif
static_assert(!crosses<WithDefaultReference> && !crosses<TooWide> && !crosses<TupleLike>);
static_assert(!crosses<Holding<int&>> && !crosses<Holding<const int&>> && !crosses<Holding<int&&>>);
static_assert(!crosses<Holding<int*>> && !crosses<Holding<const char* [2]>> &&
              !crosses<Holding<volatile int>>);
static_assert(!crosses<Holding<std::any>> && !crosses<Holding<std::function<void()>>>);
static_assert(!crosses<Holding<std::mutex>> && !crosses<Holding<std::reference_wrapper<int>>>);
static_assert(!crosses<Holding<std::vector<Derived>>> && !crosses<WithHiddenState>);

TEST(Aggregates, OneThatBoostCouldNotCompileIsStillAnInitializer) {
  struct Initializer {
    std::shared_ptr<std::mutex> mutex;
    void operator()() const {}
  };
  isopool::ThreadPoolExecutor pool(isopool::PoolOptions{.initializer = Initializer{}});
}

struct Ticks {
  const int* source;
};
static_assert(traits_of<std::string_view>.has_view && traits_of<std::wstring_view>.has_view);
static_assert(traits_of<std::span<int, 2>>.has_view && traits_of<std::initializer_list<int>>.has_view);
static_assert(!crosses<std::chrono::duration<Ticks>> && !crosses<std::vector<int>::iterator>);

TEST(StandardTypes, ThoseThatAreOnlyNumbersArrive) {
  using namespace std::chrono_literals;
  expect_unchanged(std::tuple(std::bitset<70>(5).flip(), std::complex(1.0, 2.0), 2024y / 2 / 29,
                              std::chrono::sys_seconds(7s), std::chrono::Monday[2]));
  EXPECT_EQ(encoded_and_loaded(std::chrono::hh_mm_ss(61s))->value.minutes(), 1min);
}

}  // namespace
}  // namespace aggregates
