#include <gtest/gtest.h>

#include <boost/serialization/base_object.hpp>
#include <boost/serialization/split_member.hpp>
#include <isopool/isopool.hpp>
#include <sstream>
#include <stdexcept>
#include <vector>

#include "support/checks.hpp"
#include "unit/round_trip.hpp"

namespace inherited {
namespace {

using isopool::test::encoded_and_loaded;

template <class T>
constexpr bool crosses = isopool::detail::traits_of<T>.can_cross();

// It has padding at its end, where a derived class puts a small member.
struct Mesh {
  long cells = 0;
  int level = 0;
  void serialize(auto& archive, unsigned /*version*/) { archive & cells & level; }
};
class Private {
  friend class boost::serialization::access;
  void save(auto& archive, unsigned /*version*/) const { archive << value_; }
  void load(auto& archive, unsigned /*version*/) { archive >> value_; }
  BOOST_SERIALIZATION_SPLIT_MEMBER()
  int value_ = 0;
};
struct Abstract {
  virtual ~Abstract() = default;
  virtual void run() {}
  virtual void step() = 0;
  void serialize(auto& archive, unsigned /*version*/) { archive & id; }
  int id = 0;
};

template <class Base, class Member>
struct Adding : Base {
  void step() {}  // NOLINT(*-use-override): only one base has it
  Member own{};
};
template <class Base>
struct AddingNothing : Base {
  void step() {}  // NOLINT(*-use-override): the same
};
struct AddingABit final : Mesh {
  bool flag : 1;
};
struct Other {
  int value;
};
struct AddingABase : Mesh, Other {};
static_assert(!crosses<Adding<Mesh, double>> && !crosses<Adding<Mesh, char>> && !crosses<AddingABit>);
static_assert(!crosses<Adding<Private, int>> && !crosses<Adding<Abstract, char>> && !crosses<AddingABase>);
static_assert(!crosses<AddingNothing<Adding<Mesh, int>>> && !crosses<std::vector<Adding<Mesh, int>>>);

struct Final final : Mesh {};
struct Polymorphic : Mesh {
  virtual ~Polymorphic() = default;
};
struct Virtual : virtual Mesh {};
static_assert(crosses<AddingNothing<Mesh>> && crosses<AddingNothing<Private>> &&
              crosses<AddingNothing<Abstract>>);
static_assert(crosses<Final> && crosses<Polymorphic> && crosses<Virtual>);

struct ErrorWithMesh : std::runtime_error, Mesh {
  using std::runtime_error::runtime_error;
};
struct VirtualErrorWithMesh : Mesh, virtual std::exception {};
static_assert(crosses<ErrorWithMesh> && crosses<VirtualErrorWithMesh> &&
              !crosses<Adding<ErrorWithMesh, int>>);

struct alignas(64) Aligned : Mesh {};
static_assert(crosses<Aligned> && !crosses<Adding<Aligned, char>>);

struct Mended : Mesh {
  void serialize(auto& archive, unsigned /*version*/) {
    archive& boost::serialization::base_object<Mesh>(*this) & own;
  }
  int own = 0;
};
struct MendedFromOutside : Mesh {
  int own = 0;
};
template <class Archive>
void serialize(Archive& archive, MendedFromOutside& value, unsigned /*version*/) {
  archive & value.cells & value.own;
}
template <class Derived>
struct Serializable {  // NOLINT(*-crtp-constructor-accessibility)
  void serialize(auto& archive, unsigned /*version*/) { archive& static_cast<Derived*>(this)->own; }
};
struct Recurring : Serializable<Recurring> {
  int own = 0;
};
template <class Derived, int Version>
struct Versioned {  // NOLINT(*-crtp-constructor-accessibility)
  void serialize(auto& archive, unsigned /*version*/) { archive& static_cast<Derived*>(this)->own; }
};
struct RecurringWithVersion : Versioned<RecurringWithVersion, 2> {
  int own = 0;
};
static_assert(crosses<RecurringWithVersion> && crosses<AddingNothing<Recurring>> &&
              !crosses<Adding<Recurring, int>>);

TEST(InheritedSerialize, AClassThatNamesItsOwnMembersArrivesWhole) {
  EXPECT_EQ(encoded_and_loaded(Mended{{1, 2}, 3})->value.own, 3);
  EXPECT_EQ(encoded_and_loaded(MendedFromOutside{{1, 2}, 3})->value.own, 3);
  EXPECT_EQ(encoded_and_loaded(Recurring{{}, 3})->value.own, 3);
}

struct Outer {
  void serialize(auto& archive, unsigned /*version*/) { archive & inner; }
  Adding<Mesh, int> inner;
};

TEST(InheritedSerialize, IsRefusedInsideAnotherSerializeButNotInTheProgramsOwnArchives) {
  const Outer outer{{{1, 2}, 3}};
  const auto error = isopool::test::thrown_by([&] { encoded_and_loaded(outer); });
  EXPECT_TRUE(isopool::test::holds<isopool::SerializationError>(error, "inherits its serialize()"));

  std::stringstream file;
  boost::archive::binary_oarchive(file) << outer;
  Outer stored;
  boost::archive::binary_iarchive(file) >> stored;
  EXPECT_EQ(stored.inner.level, 2);
}

}  // namespace
}  // namespace inherited
