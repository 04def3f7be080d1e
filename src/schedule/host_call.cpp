#include "schedule/host_call.hpp"

#include <cstdio>
#include <new>

#include "codec/exception_codec.hpp"
#include "codec/payload_reader.hpp"
#include "future/describe.hpp"
#include "isopool/detail/future/current_error.hpp"
#include "schedule/host_callable.hpp"

namespace isopool::detail {

void HostCall::run() noexcept {
  try {
    invoke();
    drop_arguments();
  } catch (...) {
    refuse(current_error());
  }
}

void HostCall::refuse(const std::exception_ptr& error) noexcept {
  drop_arguments();
  if (kind == Kind::call) return keep_error(error);
  try {
    std::fprintf(stderr, "isopool: a call that was posted to a host function failed: %s\n",
                 describe(error).c_str());
  } catch (const std::bad_alloc&) {
    std::fputs(
        "isopool: a call that was posted to a host function failed, and there is no memory to say why\n",
        stderr);
  }
}

void EncodedHostCall::invoke() {
  using Step = ItemStream::Step;
  Step step = Step::loading;
  try {
    check_arguments();
    PayloadReader reader(arguments, result_limit);
    if (kind != Kind::call) return function->serve.load()(function->body(), *reader, nullptr, step);
    Writer result;
    result.audience = result_limit != 0 ? Audience::sandbox : Audience::trusted;
    function->serve.load()(function->body(), *reader, &result, step);
    result.finish_into(reply);
    check_reply(reply);
  } catch (...) {
    if (step == Step::running) throw;
    std::rethrow_exception(serialization_failure(step == Step::loading
                                                     ? "deserialize an argument of a host function"
                                                     : "serialize the result of a host function"));
  }
}

void EncodedHostCall::keep_error(const std::exception_ptr& error) noexcept {
  try {
    Writer writer;
    save_exception(writer, error);
    reply = writer.finish();
    outcome = Outcome::error;
  } catch (const std::exception&) {
    reply.clear();
    outcome = Outcome::out_of_memory;
  }
}

}  // namespace isopool::detail
