// The calls that a sandboxed pool turns away before they reach a worker.
#include <map>

#include "isopool/isopool.hpp"
#include "parts/fakes.hpp"

namespace isopool::detail {
namespace {

enum Loose { loose };
enum Pinned : short { pinned };
struct Parsed {
  template <class Archive>
  void serialize(Archive& archive, unsigned /*version*/) {
    archive & number;
  }
  int number;
};
struct Opaque {
  int number;
};
struct Nest {
  std::vector<Nest> children;
  std::optional<SharedArray<int>> array;
};
struct HoldsLoose {
  Loose value;
};

}  // namespace
}  // namespace isopool::detail

BOOST_IS_BITWISE_SERIALIZABLE(isopool::detail::Opaque)

namespace isopool::detail {
namespace {

template <class R, class... Params>
constexpr Hazard hazard_of = WireCalls<true>::Call<R (*)(Params...), Params...>::sandbox_refusal().hazard;

TEST(SandboxRefusal, AResultIsStandardTypesAndPlainStructs) {
  EXPECT_EQ((hazard_of<std::map<std::string, std::vector<Pinned>>>), Hazard::none);
  EXPECT_EQ(hazard_of<Nest>, Hazard::none);
  EXPECT_EQ(hazard_of<std::vector<Parsed>>, Hazard::archive);
  EXPECT_EQ(hazard_of<HoldsLoose>, Hazard::loose_enum);
  EXPECT_EQ(hazard_of<SharedArray<const HoldsLoose>>, Hazard::loose_enum);
  EXPECT_EQ(hazard_of<Opaque>, Hazard::opaque_bytes);
  EXPECT_EQ(hazard_of<SharedArray<std::optional<int>>>, Hazard::opaque_bytes);
  EXPECT_EQ(hazard_of<SharedArray<char*>>, Hazard::opaque_bytes);
  EXPECT_EQ(hazard_of<std::optional<FileDescriptor>>, Hazard::handle);
  EXPECT_EQ(hazard_of<HostFunction<void()>>, Hazard::handle);
}

TEST(SandboxRefusal, AnArgumentIsAnythingButAWritableArray) {
  EXPECT_EQ((hazard_of<void, Parsed, Loose, Opaque, FileDescriptor, SharedArray<const int>>), Hazard::none);
  EXPECT_EQ((hazard_of<void, int, SharedArray<int>>), Hazard::writable_array);
  EXPECT_EQ((hazard_of<void, const Nest&>), Hazard::writable_array);
}

TEST(SandboxRefusal, WhatComesBackThroughAnArgumentCountsAsAResult) {
  EXPECT_EQ((hazard_of<void, Emitter<Parsed>>), Hazard::archive);
  EXPECT_EQ((hazard_of<void, Emitter<SharedArray<int>>>), Hazard::none);
  EXPECT_EQ((hazard_of<void, std::vector<HostFunction<void(Loose)>>>), Hazard::loose_enum);
  EXPECT_EQ((hazard_of<void, HostFunction<Parsed(std::string_view)>>), Hazard::none);
}

TEST(SandboxRefusal, ItIsThrownAtOnceAndNamesTheTypeAndTheCure) {
  FakePool pool({.sandbox = Sandbox()});
  const std::shared_ptr<Backend> backend(std::shared_ptr<void>(), &pool.scheduler);
  const Submitter<WireCalls<true>> submitter(backend, false);
  const std::exception_ptr error =
      test::thrown_by([&] { submitter.submit(no_options, [] { return HoldsLoose{}; }); });
  EXPECT_TRUE(test::holds<std::invalid_argument>(error, "::Loose to the program"));
  EXPECT_TRUE(test::holds<std::invalid_argument>(error, "enum class"));
  EXPECT_TRUE(pool.served.empty());
}

TEST(SandboxRefusal, AWritableArrayThatNoTypeShowsIsRefusedAsItIsSaved) {
  Writer writer;
  writer.audience = Audience::sandbox;
  save(writer, SharedArray<const int>(SharedArray<int>(1)));
  EXPECT_THROW(save(writer, SharedArray<int>(1)), SerializationError);
  EXPECT_EQ(writer.attachment_count(), 1U);
}

}  // namespace
}  // namespace isopool::detail
