// A Boost.Asio server on loopback that hands each request to a naive parser in a worker process.
//
// A request is a line of arithmetic, and its answer is a line too:
//
//   2 * (3 + 4)!          ok 10080
//   2 +                   error expected a number at column 4
//   1e18!                 timeout     at the deadline, whether it was waiting or running
//   a million times (     crashed     the parser overflows its stack
//   anything              busy        when too many requests are waiting
//   urgent 1 + 1          ok 2        ahead of all that wait, and with room of its own
//
// None of them disturbs the event loop or another client. The workers' log lines go to standard error, each
// with the number of its request. If a client closes its end before the answer, its request is killed.
//
// After SIGTERM or Ctrl-C it answers what it has
// accepted, and says "stopping" to the rest. A second signal, or the end of the grace period, cuts that
// short.

#include <algorithm>
#include <charconv>
#include <chrono>
#include <csignal>
#include <cstddef>
#include <cstdint>
#include <iostream>
#include <sstream>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/read_until.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/asio/write.hpp>

#include <isopool/asio.hpp>
#include <isopool/isopool.hpp>

namespace asio = boost::asio;
using asio::ip::tcp;

// Stands in for a library that you must use and cannot trust: it bounds neither its depth nor its time.
class Parser {
 public:
  explicit Parser(std::string_view text) : text_(text) {}

  double whole_text() {
    const double value = sum();
    if (position_ < text_.size()) fail("an operator");
    return value;
  }

 private:
  double sum() {
    for (double value = product();;) {
      if (accept('+')) {
        value += product();
      } else if (accept('-')) {
        value -= product();
      } else {
        return value;
      }
    }
  }

  double product() {
    for (double value = factor();;) {
      if (accept('*')) {
        value *= factor();
      } else if (accept('/')) {
        value /= factor();
      } else {
        return value;
      }
    }
  }

  double factor() {
    if (accept('-')) return -factor();
    const double value = operand();
    if (!accept('!')) return value;
    double factorial = 1;
    for (std::uint64_t n = 2; static_cast<double>(n) <= value; ++n) factorial *= static_cast<double>(n);
    return factorial;
  }

  double operand() {
    double value = 0;
    if (accept('(')) {
      value = sum();
      if (!accept(')')) fail("')'");
      return value;
    }
    const auto [end, error] = std::from_chars(text_.begin() + position_, text_.end(), value);
    if (error != std::errc()) fail("a number");
    position_ = static_cast<std::size_t>(end - text_.begin());
    return value;
  }

  bool accept(char symbol) {
    position_ = std::min(text_.find_first_not_of(" \t\r", position_), text_.size());
    if (!text_.substr(position_).starts_with(symbol)) return false;
    ++position_;
    return true;
  }

  [[noreturn]] void fail(const std::string& expected) const {
    throw std::invalid_argument("expected " + expected + " at column " + std::to_string(position_ + 1));
  }

  std::string_view text_;
  std::size_t position_ = 0;
};

using Log = isopool::HostFunction<void(std::string_view)>;

void log_line(std::uint64_t request, std::string_view text) {
  std::cerr << "request " + std::to_string(request) + ": " + std::string(text) + '\n';
}

std::string calculate(const Log& log, const std::string& request) {
  log.post("parsing " + std::to_string(request.size()) + " bytes");  // it arrives even if the parser crashes
  std::ostringstream text;
  text.precision(15);
  text << Parser(request).whole_text();
  return text.str();
}
ISOPOOL_TASK(calculate);

class Server {
 public:
  Server(std::uint16_t port, std::chrono::milliseconds deadline, std::chrono::milliseconds grace)
      : deadline_(deadline), grace_(grace), acceptor_(context_, {asio::ip::address_v4::loopback(), port}) {}

  // Ending every task hands every waiting coroutine back to the context, while that still exists.
  ~Server() { pool_.shutdown({.kill_running = true}); }

  // Serves until SIGINT or SIGTERM.
  void run() {
    stop_signals_.async_wait([this](boost::system::error_code, int) { drain(); });
    asio::co_spawn(context_, accept_clients(), [this](const std::exception_ptr& error) {
      if (error && acceptor_.is_open()) std::rethrow_exception(error);
    });
    std::cout << "listening on " << acceptor_.local_endpoint() << '\n' << std::flush;
    context_.run();
  }

 private:
  static constexpr std::size_t room_for_each_class = 4;

  void drain() {
    acceptor_.close();
    pool_.shutdown({.wait = false});
    std::cout << "stopping\n" << std::flush;
    stop_if_drained();

    stop_signals_.async_wait([this](boost::system::error_code, int) { timer_.cancel(); });
    timer_.expires_after(grace_);
    timer_.async_wait([this](boost::system::error_code) {
      pool_.shutdown({.wait = false, .kill_running = true});
      timer_.expires_after(std::chrono::seconds(1));  // a client that reads no reply must not hold us
      timer_.async_wait([this](boost::system::error_code) { context_.stop(); });
    });
  }

  void stop_if_drained() {
    if (!acceptor_.is_open() && unanswered_ == 0) context_.stop();
  }

  asio::awaitable<void> accept_clients() {
    for (;;) {
      tcp::socket client = co_await acceptor_.async_accept(asio::use_awaitable);
      asio::co_spawn(context_, talk_to(std::move(client)), asio::detached);
    }
  }

  // Ends by an exception, which closes the socket, when the client hangs up or sends too long a line.
  asio::awaitable<void> talk_to(tcp::socket client) {
    constexpr std::size_t longest_request = 4 << 20;
    for (std::string received;;) {
      const std::size_t length = co_await asio::async_read_until(
          client, asio::dynamic_buffer(received, longest_request), '\n', asio::use_awaitable);
      ++unanswered_;
      std::string reply = co_await answer(client, received.substr(0, length - 1));
      reply += '\n';
      received.erase(0, length);
      boost::system::error_code hung_up;  // the next read then throws
      co_await asio::async_write(client, asio::buffer(reply),
                                 asio::redirect_error(asio::use_awaitable, hung_up));
      --unanswered_;
      stop_if_drained();
    }
  }

  // It only peeks, and so leaves a further request where it is. Such a client is not watched any longer.
  void kill_at_hang_up(tcp::socket& client, const isopool::Future<std::string>& future,
                       std::uint64_t request) {
    client.async_receive(asio::buffer(&peeked_, 1), tcp::socket::message_peek,
                         [future, request](boost::system::error_code error, std::size_t /*size*/) {
                           if (error && !future.done() && future.kill())
                             log_line(request, "the client has hung up");
                         });
  }

  asio::awaitable<std::string> answer(tcp::socket& client, std::string request) {
    if (!acceptor_.is_open()) co_return "stopping";
    constexpr std::string_view urgent = "urgent ";
    isopool::TaskOptions options{.deadline = std::chrono::steady_clock::now() + deadline_,
                                 .tag = ++requests_};
    if (request.starts_with(urgent)) {
      options.priority = 1;
      request.replace(0, urgent.size(), urgent.size(), ' ');  // keeps the columns of its errors right
    } else if (pool_.stats().pending >= room_for_each_class) {
      co_return "busy";
    }
    // Where submit() would block the event loop, try_submit() declines.
    const auto future = pool_.try_submit(options, calculate, log_, std::move(request));
    if (!future) co_return "busy";

    kill_at_hang_up(client, *future, options.tag);
    co_await isopool::async_wait(*future, asio::use_awaitable);
    client.cancel();
    try {
      co_return "ok " + future->result();
    } catch (const isopool::TaskTimeout&) {
      co_return "timeout";
    } catch (const isopool::CancelledError&) {
      co_return "stopping";
    } catch (const isopool::WorkerCrashed& crash) {
      log_line(options.tag, crash.what());
      co_return "crashed";
    } catch (const std::exception& error) {
      co_return std::string("error ") + error.what();
    }
  }

  std::chrono::milliseconds deadline_;
  std::chrono::milliseconds grace_;
  int unanswered_ = 0;
  std::uint64_t requests_ = 0;
  char peeked_ = 0;
  Log log_{[](std::string_view text) { log_line(isopool::this_task::tag(), text); }};
  asio::io_context context_;
  // Before the pool: workers survive the signals that the program handles when that is made.
  asio::signal_set stop_signals_{context_, SIGINT, SIGTERM};
  isopool::ProcessPoolExecutor pool_{{.max_workers = 2, .max_pending = 2 * room_for_each_class}};
  asio::steady_timer timer_{context_};
  tcp::acceptor acceptor_;
};

template <class Number>
Number parse_argument(const std::string& name, std::string_view text) {
  Number number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end()) {
    throw std::invalid_argument("'" + std::string(text) + "' is not a valid " + name);
  }
  return number;
}

int main(int argc, char** argv) try {
  if (argc < 2 || argc > 4) {
    std::cerr << "usage: calculator_server PORT [DEADLINE_MS [GRACE_MS]]   (port 0 picks a free one)\n";
    return 2;
  }
  const auto port = parse_argument<std::uint16_t>("port", argv[1]);
  const auto deadline_ms = argc > 2 ? parse_argument<unsigned>("deadline in milliseconds", argv[2]) : 1000;
  const auto grace_ms = argc > 3 ? parse_argument<unsigned>("grace period in milliseconds", argv[3]) : 2000;
  Server(port, std::chrono::milliseconds(deadline_ms), std::chrono::milliseconds(grace_ms)).run();
} catch (const std::exception& error) {
  std::cerr << "calculator_server: " << error.what() << '\n';
  return 2;
}
