#include <png.h>
#include <sys/stat.h>

#include <array>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <map>
#include <string>
#include <vector>

#include <gmock/gmock.h>
#include <jpeglib.h>

#include "integration/subprocess.hpp"
#include "support/sanitized.hpp"
#include "support/scratch.hpp"

namespace isopool::test {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using Samples = std::vector<std::uint8_t>;
using Colour = std::array<std::uint8_t, 4>;

constexpr unsigned picture_width = 256;
constexpr unsigned picture_height = 100;

// A row of a picture whose left half has the samples of `pixel`, and whose right half is all zero.
Samples row_of(const Samples& pixel) {
  Samples row(picture_width * pixel.size());
  for (std::size_t i = 0; i != row.size() / 2; ++i) row[i] = pixel[i % pixel.size()];
  return row;
}

// The header may claim a square of `claimed_side`, in which case the file ends early.
std::string png_of(int colour_type, const Samples& pixel, int depth = 8, int interlace = PNG_INTERLACE_NONE,
                   unsigned claimed_side = 0) {
  std::string bytes;
  png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, nullptr, nullptr, nullptr);
  png_infop info = png_create_info_struct(png);
  const auto append = [](png_structp to, png_bytep data, std::size_t size) {
    static_cast<std::string*>(png_get_io_ptr(to))->append(data, data + size);
  };
  png_set_write_fn(png, &bytes, append, [](png_structp) {});
  png_set_IHDR(png, info, claimed_side != 0 ? claimed_side : picture_width,
               claimed_side != 0 ? claimed_side : picture_height, depth, colour_type, interlace, 0, 0);
  const std::array<png_color, 2> palette{{{0, 0, 0}, {200, 100, 50}}};
  if (colour_type == PNG_COLOR_TYPE_PALETTE) png_set_PLTE(png, info, palette.data(), 2);
  png_write_info(png, info);
  if (claimed_side != 0) {
    png_write_chunk(png, reinterpret_cast<png_const_bytep>("IDAT"), pixel.data(), pixel.size());
  } else {
    Samples row = row_of(pixel);
    png_write_image(png, std::vector(picture_height, row.data()).data());
    png_write_end(png, nullptr);
  }
  png_destroy_write_struct(&png, &info);
  return bytes;
}

std::string jpeg_of(J_COLOR_SPACE space, const Samples& pixel, bool is_progressive = false) {
  jpeg_error_mgr errors{};
  jpeg_compress_struct jpeg{};
  jpeg.err = jpeg_std_error(&errors);
  jpeg_create_compress(&jpeg);
  unsigned char* data = nullptr;
  unsigned long size = 0;
  jpeg_mem_dest(&jpeg, &data, &size);
  jpeg.image_width = picture_width;
  jpeg.image_height = picture_height;
  jpeg.input_components = static_cast<int>(pixel.size());
  jpeg.in_color_space = space;
  jpeg_set_defaults(&jpeg);
  if (is_progressive) jpeg_simple_progression(&jpeg);
  jpeg_start_compress(&jpeg, TRUE);
  Samples row = row_of(pixel);
  jpeg_write_scanlines(&jpeg, std::vector(picture_height, row.data()).data(), picture_height);
  jpeg_finish_compress(&jpeg);
  jpeg_destroy_compress(&jpeg);
  std::string bytes(data, data + size);
  std::free(data);  // NOLINT(*-no-malloc)
  return bytes;
}

// Expects a thumbnail of such a picture, with that colour on its left.
void expect_thumbnail(const fs::path& path, const Colour& left) {
  SCOPED_TRACE(path);
  png_image png{};
  png.version = PNG_IMAGE_VERSION;
  ASSERT_TRUE(png_image_begin_read_from_file(&png, path.c_str()));
  png.format = PNG_FORMAT_RGBA;
  std::vector<Colour> pixels(std::size_t{png.width} * png.height);
  ASSERT_TRUE(png_image_finish_read(&png, nullptr, pixels.data(), 0, nullptr));
  ASSERT_EQ(png.width, picture_width / 2);
  ASSERT_EQ(png.height, picture_height / 2);
  for (std::size_t y = 0; y != png.height; ++y) {
    for (std::size_t i = 0; i != 4; ++i) ASSERT_NEAR(pixels[y * png.width + 20][i], left[i], 3) << y;
    ASSERT_NEAR(pixels[y * png.width + 100][0], 0, 3) << y;
  }
}

class Thumbnails : public testing::Test {
 protected:
  struct Output {
    std::vector<std::string> lines;
    int status = 0;
    std::map<std::string, std::string> files{};
  };

  Thumbnails() { fs::create_directory(uploads); }

  void upload(const std::string& name, const std::string& bytes) const {
    std::ofstream(uploads / name) << bytes;
  }

  Output run_confined() const { return run({uploads, small}); }
  Output run_unconfined() const { return run({"--unconfined", uploads, scratch_path()}); }

  const fs::path uploads = scratch_path();
  const fs::path small = scratch_path();
  const std::string good_png = png_of(PNG_COLOR_TYPE_RGB, {200, 100, 50});
  const std::string good_jpeg = jpeg_of(JCS_RGB, {200, 100, 50});

 private:
  static Output run(const std::vector<std::string>& arguments) {
    Example thumbnails("thumbnails", arguments);
    Output output{thumbnails.read_lines(), thumbnails.wait_for_status()};
    for (const fs::path& path : fs::directory_iterator(arguments.back())) {
      std::ifstream file(path);
      output.files[path.filename()].assign(std::istreambuf_iterator<char>(file), {});
    }
    return output;
  }
};

TEST_F(Thumbnails, EveryKindOfPictureGivesWhatAnUnconfinedRunDoes) {
  constexpr Colour orange{200, 100, 50, 255};
  constexpr Colour grey{100, 100, 100, 255};
  const std::map<std::string, std::pair<std::string, Colour>> pictures{
      {"same.png", {good_png, orange}},
      {"same.jpg", {jpeg_of(JCS_GRAYSCALE, {100}), grey}},
      {"grey.png", {png_of(PNG_COLOR_TYPE_GRAY, {100}), grey}},
      {"palette.png", {png_of(PNG_COLOR_TYPE_PALETTE, {1}), orange}},
      {"deep.png", {png_of(PNG_COLOR_TYPE_RGB, {200, 200, 100, 100, 50, 50}, 16), orange}},
      {"alpha.png", {png_of(PNG_COLOR_TYPE_RGBA, {200, 100, 50, 128}), {200, 100, 50, 128}}},
      {"interlaced.png", {png_of(PNG_COLOR_TYPE_RGB, {200, 100, 50}, 8, PNG_INTERLACE_ADAM7), orange}},
      {"deep_interlaced.png", {png_of(PNG_COLOR_TYPE_GRAY, {100, 100}, 16, PNG_INTERLACE_ADAM7), grey}},
      {"progressive.jpeg", {jpeg_of(JCS_RGB, {200, 100, 50}, true), orange}},
      {"cmyk.jpg", {jpeg_of(JCS_CMYK, {250, 125, 63, 204}), orange}},
      {"CAMERA.JPG", {good_jpeg, orange}},
      {"jpeg.png", {good_jpeg, orange}},
      {"no extension", {good_png, orange}}};
  for (const auto& [name, picture] : pictures) upload(name, picture.first);

  const Output confined = run_confined();
  EXPECT_EQ(confined.status, 0);
  EXPECT_THAT(confined.lines, testing::Each(testing::EndsWith(": 128 x 50")));
  for (const auto& [name, picture] : pictures) expect_thumbnail(small / (name + ".png"), picture.second);
  const Output unconfined = run_unconfined();
  EXPECT_EQ(confined.lines, unconfined.lines);
  EXPECT_EQ(confined.files, unconfined.files);
}

TEST_F(Thumbnails, BadFilesFailAloneWithTheirReasons) {
  const std::string cut_jpeg = good_jpeg.substr(0, good_jpeg.size() - 100);
  upload("cut.jpg", cut_jpeg);
  upload("cut.png", good_png.substr(0, good_png.size() - 100));
  upload("cut_and_closed.jpg", cut_jpeg + "\xFF\xD9");
  upload("empty.png", "");
  ASSERT_EQ(::mkfifo((uploads / "fifo.png").c_str(), 0600), 0);
  upload("good\x1B[2J\n\x9B.png", good_png);

  const Output confined = run_confined();
  EXPECT_EQ(confined.status, 1);
  EXPECT_THAT(
      confined.lines,
      ElementsAre("cut.jpg: failed: Premature end of JPEG file", "cut.png: failed: Premature end of PNG file",
                  "cut_and_closed.jpg: failed: Corrupt JPEG data: premature end of data segment",
                  "empty.png: failed: neither PNG nor JPEG", "fifo.png: failed: not a regular file",
                  "good?[2J??.png: 128 x 50"));
  EXPECT_EQ(confined.files.size(), 1U);
  const Output unconfined = run_unconfined();
  EXPECT_EQ(confined.lines, unconfined.lines);
  EXPECT_EQ(confined.files, unconfined.files);
}

TEST_F(Thumbnails, BombsFailAlone) {
#ifdef ISOPOOL_TEST_SANITIZED
  GTEST_SKIP() << "A sanitizer's allocator ends the worker at the memory limit.";
#endif
  std::string jpeg_bomb = good_jpeg;
  jpeg_bomb.replace(jpeg_bomb.find("\xFF\xC0") + 5, 4, "\xF0\xF0\xF0\xF0");  // its height and width
  upload("bomb.jpg", jpeg_bomb);
  upload("bomb.png", png_of(PNG_COLOR_TYPE_GRAY, {0}, 1, PNG_INTERLACE_NONE, 30'000));
  upload("good.png", good_png);
  const auto says_why = testing::HasSubstr("memory_limit");
  EXPECT_THAT(run_confined().lines, ElementsAre(says_why, says_why, "good.png: 128 x 50"));
}

TEST_F(Thumbnails, LinkOutOfTheFolderIsFollowedOnlyWithoutTheSandbox) {
  const fs::path secret = scratch_path();
  std::ofstream(secret) << good_png;
  fs::create_symlink(secret, uploads / "link.png");
  EXPECT_THAT(run_confined().lines, ElementsAre("link.png: failed: cannot open it: Permission denied"));
  EXPECT_THAT(run_unconfined().lines, ElementsAre("link.png: 128 x 50"));
}

}  // namespace
}  // namespace isopool::test
