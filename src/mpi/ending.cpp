#include "mpi/ending.hpp"

#include <cstdlib>
#include <mutex>
#include <utility>
#include <vector>

#include "mpi/main_thread.hpp"
#include "mpi/mpi_mutex.hpp"
#include "os/fork.hpp"

namespace isopool::detail::mpi {
namespace {

class OpenNodes {
 public:
  /// Never destroyed, since pools may be static objects themselves.
  static OpenNodes& instance() {
    static OpenNodes& nodes = *new OpenNodes;
    return nodes;
  }

  void add(const std::shared_ptr<Node>& node) {
    const std::lock_guard lock(mutex_);
    std::erase_if(nodes_, [](const std::weak_ptr<Node>& known) { return known.expired(); });
    nodes_.push_back(node);
  }

 private:
  OpenNodes() {
    const auto on_finalize = [](MPI_Comm, int, void*, void*) {
      instance().close_all();
      abort_if_finalizing_would_hang();
      return MPI_SUCCESS;
    };
    {
      const std::lock_guard lock(mpi_mutex());
      int key = MPI_KEYVAL_INVALID;
      MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_finalize, &key, nullptr);
      MPI_Comm_set_attr(MPI_COMM_SELF, key, nullptr);  // MPI_Finalize begins by deleting this
      MPI_Comm_free_keyval(&key);
    }
    const std::lock_guard lock(os::runtime_mutex());
    static_cast<void>(std::atexit([] { instance().close_all(); }));
  }

  void close_all() {
    if (epoch_ != os::process_epoch()) return;  // a forked child is exiting
    std::vector<std::weak_ptr<Node>> nodes;
    {
      const std::lock_guard lock(mutex_);
      nodes.swap(nodes_);
    }
    for (const std::weak_ptr<Node>& known : nodes) {
      if (const std::shared_ptr<Node> node = known.lock()) node->close();
    }
  }

  std::uint32_t epoch_ = os::process_epoch();
  std::mutex mutex_;
  std::vector<std::weak_ptr<Node>> nodes_;
};

}  // namespace

void close_at_the_end(const std::shared_ptr<Node>& node) { OpenNodes::instance().add(node); }

}  // namespace isopool::detail::mpi
