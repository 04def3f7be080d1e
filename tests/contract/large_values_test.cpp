// Values that are larger than any stack, which no part of a call may build on one.
#include <array>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <tuple>
#include <variant>
#include <vector>

#include "contract/harness.hpp"

namespace isopool::test {
namespace {

constexpr std::size_t frame_bytes = std::size_t{9} << 20;

struct Frame {
  std::string name;
  unsigned char pixels[frame_bytes];
};
// It is copied as bytes, and has no default constructor.
struct RawFrame {
  const int number;
  std::array<unsigned char, frame_bytes> pixels;
};

Frame make_frame(unsigned char first) { return {"frame", {first}}; }
ISOPOOL_TASK(make_frame);
int first_pixel(const Frame& frame) { return frame.pixels[0]; }
ISOPOOL_TASK(first_pixel);

struct Reel {
  std::vector<Frame> frames;
  std::list<Frame> listed;
  std::map<int, Frame> numbered;
  std::optional<Frame> still;
  std::variant<int, Frame> either;
  std::unique_ptr<RawFrame> raw;
};

struct FrameMaker {
  operator Frame() const { return {"made", {7}}; }  // NOLINT(*-explicit-*)
};

struct BadFrame : std::runtime_error {
  using std::runtime_error::runtime_error;
  void serialize(auto& archive, unsigned /*version*/) { archive & pixels; }
  unsigned char pixels[frame_bytes]{7};
};
ISOPOOL_EXCEPTION(BadFrame);

CONTRACT_SUITE(LargeValues, Executors);

TYPED_TEST(LargeValues, CrossInsideContainers) {
  TypeParam pool(1);
  const auto fill = [] {
    auto reel = std::make_unique<Reel>();
    reel->frames.emplace_back().pixels[9] = 1;
    reel->listed.emplace_back().pixels[9] = 2;
    reel->numbered[0].pixels[9] = 3;
    reel->still.emplace().pixels[9] = 4;
    reel->either.template emplace<Frame>().pixels[9] = 5;
    reel->raw.reset(new RawFrame{6, {}});  // NOLINT(*-make-unique): that would take the array by value
    return reel;
  };
  const auto read = [](const std::unique_ptr<Reel>& reel) {
    return std::vector<int>{reel->frames.at(0).pixels[9],        reel->listed.front().pixels[9],
                            reel->numbered[0].pixels[9],         reel->still->pixels[9],
                            std::get<1>(reel->either).pixels[9], reel->raw->number};
  };
  EXPECT_EQ(pool.submit(read, pool.submit(fill).take()).result(), (std::vector{1, 2, 3, 4, 5, 6}));
}

TYPED_TEST(LargeValues, AreResultsArgumentsAndInputsOfLaterTasks) {
  TypeParam pool(1);
  const Future<Frame> frame = pool.submit(make_frame, 7);
  EXPECT_EQ(pool.submit(first_pixel, frame.result()).result(), 7);
  EXPECT_EQ(pool.submit(first_pixel, std::cref(frame.result())).result(), 7);
  EXPECT_EQ(pool.submit(first_pixel, broadcast(frame.result())).result(), 7);
  EXPECT_EQ(pool.submit(first_pixel, after(frame)).result(), 7);
  EXPECT_EQ(frame.then(pool, first_pixel).result(), 7);
  EXPECT_EQ(frame.then([](Frame&& own) { return own.pixels[0]; }).result(), 7);
  const auto all = when_all({frame});
  EXPECT_EQ(all.result().at(0).pixels[0], 7);
}

TYPED_TEST(LargeValues, AreItemsOfMapsAndStreams) {
  TypeParam pool(1);
  std::vector<Frame> frames = pool.map(make_frame, std::vector<unsigned char>{1, 2}).to_vector();
  EXPECT_EQ(pool.map(first_pixel, frames).to_vector(), (std::vector{1, 2}));

  std::vector<int> seen;
  // NOLINTNEXTLINE(*-return-const-ref-from-parameter): the pool copies it at once
  const auto same = [](const Frame& frame) -> const Frame& { return frame; };
  for (const auto& outcome : pool.map_with_input(same, frames)) {
    seen.push_back(outcome.input().pixels[0] + outcome.value().pixels[0]);
  }
  const auto play = [](const Emitter<Frame>& out, const std::vector<Frame>& all) {
    for (const Frame& frame : all) out.emit(frame);
  };
  for (const Frame& frame : pool.stream(play, frames)) seen.push_back(frame.pixels[0]);
  EXPECT_EQ(seen, (std::vector{2, 4, 1, 2}));
}

TYPED_TEST(LargeValues, AreConvertedArgumentsAndExceptions) {
  TypeParam pool(1);
  EXPECT_EQ(pool.submit(first_pixel, FrameMaker()).result(), 7);
  EXPECT_EQ(pool.map(first_pixel, std::vector<FrameMaker>(2)).to_vector(), (std::vector{7, 7}));
  SKIP_IN_SANDBOX("a sandbox does not rebuild registered exceptions");
  EXPECT_TRUE(holds<BadFrame>(pool.submit([] { throw BadFrame("torn"); }).exception(), "torn"));
}

TYPED_TEST(LargeValues, AreTaskObjectsAndActors) {
  struct Viewer {
    Frame frame;
    int operator()(int offset) { return frame.pixels[0] + offset; }
  };
  TypeParam pool(1);
  const auto viewer = std::make_unique<Viewer>();
  viewer->frame.pixels[0] = 7;
  EXPECT_EQ(pool.submit(*viewer, 1).result(), 8);
  EXPECT_EQ(pool.map(*viewer, numbers(2)).to_vector(), (std::vector{7, 8}));
  EXPECT_EQ(pool.template make_actor<Frame>(viewer->frame).call(first_pixel).result(), 7);
}

}  // namespace
}  // namespace isopool::test
