// Makes thumbnails of a folder of PNG and JPEG files that strangers have sent. libpng and libjpeg run in a
// sandbox, which can read that folder and can write nothing. A file that is bad in any way fails alone.
//
//   thumbnails uploads small                 uploads/cat.jpg becomes small/cat.jpg.png
//   thumbnails --unconfined uploads small    the same without the sandbox, for comparison

#include <png.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <iostream>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include <jpeglib.h>
// Its codes depend on the version that jpeglib.h defines.
#include <jerror.h>

#include <isopool/isopool.hpp>

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr std::size_t longest_side = 128;

using Pixel = std::array<std::uint8_t, 4>;  // red, green, blue and alpha

// What comes out of a sandbox is made of standard types and plain structs.
struct Image {
  std::size_t width = 0;
  std::size_t height = 0;
  std::vector<Pixel> pixels;
};

// These run in the sandbox. They believe a file's header: a bomb just runs into the pool's memory_limit.

Image blank_image(std::size_t width, std::size_t height) {
  return {width, height, std::vector<Pixel>(width * height)};
}

Image decode_png(FILE* file) {
  png_image png{};
  png.version = PNG_IMAGE_VERSION;
  if (png_image_begin_read_from_stdio(&png, file) == 0) throw std::runtime_error(png.message);
  png.format = PNG_FORMAT_RGBA;
  png.flags |= PNG_IMAGE_FLAG_16BIT_sRGB;
  Image image = blank_image(png.width, png.height);
  if (png_image_finish_read(&png, nullptr, image.pixels.data(), 0, nullptr) == 0)
    throw std::runtime_error(std::feof(file) != 0 ? "Premature end of PNG file" : png.message);
  return image;
}

[[noreturn]] void throw_jpeg_message(j_common_ptr jpeg) {
  std::array<char, JMSG_LENGTH_MAX> message{};
  jpeg->err->format_message(jpeg, message.data());
  throw std::runtime_error(message.data());
}

// When the data run out, libjpeg only warns, and fills the rest with grey.
void refuse_missing_data(j_common_ptr jpeg, int /*level*/) {
  if (jpeg->err->msg_code == JWRN_JPEG_EOF || jpeg->err->msg_code == JWRN_HIT_MARKER)
    throw_jpeg_message(jpeg);
}

// A CMYK file holds the inverse of each ink, as Photoshop writes it.
Pixel from_inks(const Pixel& inks) {
  const auto light = [&](std::uint8_t ink) { return static_cast<std::uint8_t>(ink * inks[3] / 255); };
  return {light(inks[0]), light(inks[1]), light(inks[2]), 255};
}

Image decode_jpeg(FILE* file) {
  jpeg_error_mgr errors{};
  jpeg_decompress_struct jpeg{};
  jpeg.err = jpeg_std_error(&errors);
  errors.error_exit = throw_jpeg_message;
  errors.emit_message = refuse_missing_data;
  jpeg_create_decompress(&jpeg);
  const std::unique_ptr<jpeg_decompress_struct, void (*)(j_decompress_ptr)> owner(&jpeg,
                                                                                  jpeg_destroy_decompress);
  jpeg_stdio_src(&jpeg, file);
  jpeg_read_header(&jpeg, TRUE);
  const bool has_inks = jpeg.out_color_space == JCS_CMYK;
  if (!has_inks) jpeg.out_color_space = JCS_EXT_RGBA;

  Image image = blank_image(jpeg.image_width, jpeg.image_height);
  jpeg_start_decompress(&jpeg);
  for (std::size_t y = 0; y != image.height; ++y) {
    JSAMPROW row = image.pixels[y * image.width].data();
    jpeg_read_scanlines(&jpeg, &row, 1);
  }
  if (has_inks) std::ranges::transform(image.pixels, image.pixels.begin(), from_inks);
  return image;
}

// Goes by the first byte, since an extension may be wrong.
Image decode(const fs::path& path) {
  if (!fs::is_regular_file(path)) throw std::runtime_error("not a regular file");
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "rb"), std::fclose);
  if (!file) throw std::system_error(errno, std::generic_category(), "cannot open it");
  const int first = std::ungetc(std::getc(file.get()), file.get());
  if (first == 0x89) return decode_png(file.get());
  if (first == 0xFF) return decode_jpeg(file.get());
  throw std::runtime_error("neither PNG nor JPEG");
}

// The mean of a square of pixels, or of the part of it that is in the image. Transparent ones add no colour.
Pixel mean_of_square(const Image& image, std::size_t left, std::size_t top, std::size_t side) {
  std::array<std::size_t, 4> sum{};
  std::size_t count = 0;
  for (std::size_t y = top; y != std::min(top + side, image.height); ++y) {
    for (std::size_t x = left; x != std::min(left + side, image.width); ++x, ++count) {
      const Pixel& pixel = image.pixels[y * image.width + x];
      for (std::size_t i = 0; i != 4; ++i) sum[i] += std::size_t{pixel[3]} * (i != 3 ? pixel[i] : 1U);
    }
  }
  Pixel mean{};
  for (std::size_t i = 0; i != 4 && sum[3] != 0; ++i)
    mean[i] = static_cast<std::uint8_t>(sum[i] / (i != 3 ? sum[3] : count));
  return mean;
}

Image make_thumbnail(const fs::path& path) {
  const Image large = decode(path);
  const auto divide_up = [](std::size_t a, std::size_t b) { return (a + b - 1) / b; };
  const std::size_t step = divide_up(std::max(large.width, large.height), longest_side);
  Image small = blank_image(divide_up(large.width, step), divide_up(large.height, step));
  for (std::size_t i = 0; i != small.pixels.size(); ++i)
    small.pixels[i] = mean_of_square(large, i % small.width * step, i / small.width * step, step);
  return small;
}
ISOPOOL_TASK(make_thumbnail);

// The rest runs in the program itself.

void write_png(const Image& image, const fs::path& path) {
  // A worker that a file has taken over can return any Image at all.
  if (std::max(image.width, image.height) > longest_side || image.pixels.size() != image.width * image.height)
    throw std::runtime_error("the worker's answer is no thumbnail");
  png_image png{};
  png.version = PNG_IMAGE_VERSION;
  png.width = static_cast<png_uint_32>(image.width);
  png.height = static_cast<png_uint_32>(image.height);
  png.format = PNG_FORMAT_RGBA;
  if (png_image_write_to_file(&png, path.c_str(), 0, image.pixels.data(), 0, nullptr) == 0)
    throw std::runtime_error(std::string("cannot write its thumbnail: ") + png.message);
}

// Neither a file's name nor a worker's message may steer the terminal.
std::string printable(std::string text) {
  std::ranges::replace_if(text, [](unsigned char byte) { return byte < ' ' || byte > '~'; }, '?');
  return text;
}

// Returns how many files failed.
int make_thumbnails(const fs::path& from, const fs::path& to, bool is_confined) {
  std::vector<fs::path> files(fs::directory_iterator(from), fs::directory_iterator{});
  std::ranges::sort(files);
  fs::create_directories(to);
  if (fs::equivalent(from, to)) throw std::invalid_argument("the thumbnails need a folder of their own");

  // With a fresh worker for each file, none can tamper with the thumbnail of another.
  isopool::PoolOptions options{.max_tasks_per_worker = 1, .memory_limit = std::size_t{1} << 30};
  if (is_confined) options.sandbox = isopool::Sandbox{.read = {from}};
  isopool::ProcessPoolExecutor pool(options);

  int failures = 0;
  for (const auto& outcome : pool.map_with_input({.task = {.timeout = 30s}}, make_thumbnail, files)) {
    const std::string name = outcome.input().filename();
    std::cout << printable(name) << ": ";
    try {
      const Image& thumbnail = outcome.value();
      write_png(thumbnail, to / (name + ".png"));
      std::cout << thumbnail.width << " x " << thumbnail.height << '\n';
    } catch (const std::exception& error) {
      std::cout << "failed: " << printable(error.what()) << '\n';
      ++failures;
    }
  }
  return failures;
}

int main(int argc, char** argv) try {
  const bool is_confined = argc < 2 || std::string_view(argv[1]) != "--unconfined";
  if (argc != (is_confined ? 3 : 4)) {
    std::cerr << "usage: thumbnails [--unconfined] FROM_FOLDER TO_FOLDER\n";
    return 2;
  }
  return make_thumbnails(argv[argc - 2], argv[argc - 1], is_confined) == 0 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << "thumbnails: " << printable(error.what()) << '\n';
  return 2;
}
