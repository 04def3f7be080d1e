#include <sys/socket.h>

#include <cstdlib>
#include <string>
#include <vector>

#include <gmock/gmock.h>

#include "integration/loopback.hpp"
#include "integration/subprocess.hpp"

namespace isopool::test {
namespace {

class FetchUrls : public testing::Test {
 protected:
  struct Request {
    TextChannel client;
    std::string path;

    void respond(const std::string& status, const std::string& body) const {
      client.write("HTTP/1.1 " + status + "\r\nConnection: close\r\nContent-Length: " +
                   std::to_string(body.size()) + "\r\n\r\n" + body);
    }
  };

  FetchUrls() {
    ::setenv("no_proxy", "*", 1);
    ::listen(server_.descriptor(), 16);
  }

  static std::string url_at(const TextChannel& socket, const std::string& path) {
    return "http://127.0.0.1:" + std::to_string(port_of(socket)) + path;
  }
  std::string url(const std::string& path) const { return url_at(server_, path); }

  Request next_request() const {
    TextChannel client(::accept(server_.descriptor(), nullptr, nullptr));
    const std::string first_line = client.read_line();  // GET /path HTTP/1.1
    while (client.read_line().size() > 1) continue;
    return {std::move(client), first_line.substr(4, first_line.rfind(' ') - 4)};
  }

 private:
  TextChannel server_ = bind_to_loopback();
};

TEST_F(FetchUrls, FetchesFiveAtOnce) {
  Example fetch("fetch_urls", {url("/0"), url("/1"), url("/20"), url("/300"), url("/400000")});

  std::vector<Request> requests;
  while (requests.size() < 5) requests.push_back(next_request());
  for (const Request& request : requests) {
    request.respond("200 OK", std::string(std::stoul(request.path.substr(1)), 'x'));
  }

  EXPECT_THAT(fetch.read_lines(),
              testing::UnorderedElementsAre(url("/0: 0 bytes"), url("/1: 1 bytes"), url("/20: 20 bytes"),
                                            url("/300: 300 bytes"), url("/400000: 400000 bytes")));
  EXPECT_EQ(fetch.wait_for_status(), 0);
}

TEST_F(FetchUrls, ReportsEachErrorAndGoesOn) {
  const TextChannel refusing = bind_to_loopback();
  Example fetch("fetch_urls", {url("/missing"), url_at(refusing, "/"), url("/fine")});

  for (int i = 0; i < 2; ++i) {
    const Request request = next_request();
    request.respond(request.path == "/fine" ? "200 OK" : "404 Not Found", "hello");
  }

  EXPECT_THAT(fetch.read_lines(),
              testing::UnorderedElementsAre(testing::ContainsRegex("/missing: .*404"),
                                            testing::ContainsRegex("/: .*connect"), url("/fine: 5 bytes")));
  EXPECT_EQ(fetch.wait_for_status(), 1);
}

}  // namespace
}  // namespace isopool::test
