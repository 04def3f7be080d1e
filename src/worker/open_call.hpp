#pragma once

#include <exception>
#include <memory>
#include <span>
#include <vector>

#include "channel/record.hpp"
#include "worker/descriptor_link.hpp"
#include "worker/remote_heap.hpp"

namespace isopool::detail {

/// A call record with its shared memory mapped. The record must outlive it.
struct OpenCall {
  OpenCall(std::span<const Word> record, RemoteHeap& heap, DescriptorLink& descriptors) : call(record) {
    if (call.scratch.size != 0 || call.arrays.size() != 0) map(heap, descriptors);
    if (failure) return;
    task = call.bytes.subspan(call.task.offset, call.task.size);
    items = call.bytes.subspan(call.items.offset, call.items.size);
  }

  DecodedCall call;
  std::shared_ptr<Extent> scratch;
  std::vector<Attachment> arrays;
  Bytes task;
  Bytes items;
  bool has_descriptors = false;
  std::exception_ptr failure;  // of mapping

 private:
  void map(RemoteHeap& heap, DescriptorLink& descriptors);
};

}  // namespace isopool::detail
