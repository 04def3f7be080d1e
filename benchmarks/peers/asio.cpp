#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>
#include <utility>

#include "thread_peer.hpp"
#include "tiny_tasks.hpp"

namespace {

class Asio : public bench::ThreadPeer {
 public:
  static constexpr std::string_view name = "asio";

  std::future<std::int64_t> add(std::int64_t a, std::int64_t b) {
    bench::Addition task{.a = a, .b = b};
    auto future = task.sum.get_future();
    boost::asio::post(pool_, std::move(task));
    return future;
  }

 private:
  boost::asio::thread_pool pool_{bench::worker_count};
};

}  // namespace

int main(int argc, char** argv) { return bench::run(bench::tiny_task_workloads<Asio>(), argc, argv); }
