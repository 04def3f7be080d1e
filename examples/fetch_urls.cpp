// Downloads the URLs on the command line, five at a time, and prints a size or an error for each.
// The work is waiting, not computing, so threads suit it.

#include <cstddef>
#include <iostream>
#include <memory>
#include <ranges>
#include <span>
#include <stdexcept>
#include <string>
#include <unordered_map>

#include <curl/curl.h>

#include <isopool/isopool.hpp>

std::size_t append_to_string(char* data, std::size_t size, std::size_t count, void* body) {
  static_cast<std::string*>(body)->append(data, size * count);
  return size * count;
}

std::string fetch(const std::string& url) {
  std::string body;
  std::string error(CURL_ERROR_SIZE, '\0');
  const std::unique_ptr<CURL, void (*)(CURL*)> request(curl_easy_init(), curl_easy_cleanup);
  if (!request) throw std::runtime_error("libcurl could not start a request");

  curl_easy_setopt(request.get(), CURLOPT_URL, url.c_str());
  curl_easy_setopt(request.get(), CURLOPT_WRITEFUNCTION, append_to_string);
  curl_easy_setopt(request.get(), CURLOPT_WRITEDATA, &body);
  curl_easy_setopt(request.get(), CURLOPT_ERRORBUFFER, error.data());
  curl_easy_setopt(request.get(), CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(request.get(), CURLOPT_FAILONERROR, 1L);
  curl_easy_setopt(request.get(), CURLOPT_TIMEOUT, 60L);
  curl_easy_setopt(request.get(), CURLOPT_NOSIGNAL, 1L);  // libcurl asks this of threaded programs.
  if (const CURLcode code = curl_easy_perform(request.get()); code != CURLE_OK) {
    throw std::runtime_error(error.front() != '\0' ? error.c_str() : curl_easy_strerror(code));
  }
  return body;
}

bool report_on(std::span<char*> urls) {
  isopool::ThreadPoolExecutor pool(5);
  std::unordered_map<isopool::Future<std::string>, std::string> url_of;
  for (const std::string url : urls) url_of.emplace(pool.submit(fetch, url), url);

  bool all_fetched = true;
  for (const auto& future : isopool::as_completed(url_of | std::views::keys)) {
    std::cout << url_of.at(future) << ": ";
    try {
      std::cout << future.result().size() << " bytes\n";
    } catch (const std::exception& error) {
      std::cout << error.what() << '\n';
      all_fetched = false;
    }
  }
  return all_fetched;
}

int main(int argc, char** argv) {
  if (argc < 2) {
    std::cerr << "usage: fetch_urls URL...\n";
    return 2;
  }
  curl_global_init(CURL_GLOBAL_DEFAULT);
  const bool all_fetched = report_on({argv + 1, argv + argc});
  curl_global_cleanup();
  return all_fetched ? 0 : 1;
}
