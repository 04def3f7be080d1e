#pragma once

#include <exception>
#include <functional>

#include "schedule/backlog.hpp"
#include "schedule/callback_thread.hpp"
#include "schedule/pool_lock.hpp"

namespace isopool::detail {

using ReportCallback = std::function<void(const TaskReport&)>;

/// Completes the reports of items that are about to be published. Unless `on_task_done` is empty, that thread
/// calls it with each.
void complete_reports(const Slice& slice, Status ending, const std::exception_ptr& error,
                      const ReportCallback& on_task_done, CallbackThread& thread) noexcept ISOPOOL_LOCKED;

}  // namespace isopool::detail
