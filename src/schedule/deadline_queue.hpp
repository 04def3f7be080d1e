#pragma once

#include <boost/intrusive/set.hpp>

#include "future/job_extras.hpp"

namespace isopool::detail {

/// The unfinished jobs that have a deadline, earliest first. They are linked through themselves, so nothing
/// here can fail. Deadlines mostly come in order, and then each step takes constant time.
class DeadlineQueue {
 public:
  void add(Job& job) noexcept {
    if (terms_of(job).deadline != never) jobs_.insert(jobs_.end(), *job.extras);
  }
  void remove(Job& job) noexcept {
    if (job.extras && job.extras->is_linked()) jobs_.erase(jobs_.iterator_to(*job.extras));
  }

  [[nodiscard]] Deadline earliest() const noexcept {
    return jobs_.empty() ? never : jobs_.begin()->terms.deadline;
  }
  [[nodiscard]] Job& pop() noexcept {
    Job& job = jobs_.begin()->job;
    jobs_.erase(jobs_.begin());
    return job;
  }

 private:
  struct IsEarlier {
    bool operator()(const JobExtras& left, const JobExtras& right) const noexcept {
      return left.terms.deadline < right.terms.deadline;
    }
  };

  boost::intrusive::multiset<JobExtras, boost::intrusive::compare<IsEarlier>> jobs_;
};

}  // namespace isopool::detail
