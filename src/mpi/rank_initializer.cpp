#include "mpi/rank_initializer.hpp"

#include <utility>
#include <vector>

#include "codec/code_id.hpp"
#include "schedule/task_context.hpp"

namespace isopool::detail {

void mpi::RankInitializer::operator()() const {
  if (int& index = TaskContext::current().worker_index; index >= 0) index += first_index;
  if (task.empty()) return;
  Reader identity(task);
  call_without_arguments(load_task(identity), payload->bytes(), payload->attachments());
}

void Codec<mpi::RankInitializer>::save(Writer& writer, const mpi::RankInitializer& initializer) {
  const Payload& payload = *initializer.payload;
  writer.write(initializer.first_index);
  detail::save(writer, initializer.task);
  writer.write(payload.attachments().size());
  for (const Attachment& array : payload.attachments()) writer.write_array(array.extent, false);
  writer.write(payload.size());
  writer.write(payload.bytes().data(), payload.size());
}

void Codec<mpi::RankInitializer>::load(Reader& reader, mpi::RankInitializer& initializer) {
  initializer.first_index = reader.read<int>();
  detail::fill(reader, initializer.task);
  std::vector<Attachment> arrays(reader.read<std::size_t>());
  for (Attachment& array : arrays) array.extent = reader.read_array();
  initializer.payload =
      std::make_shared<const Payload>(reader.take(reader.read<std::size_t>()), std::move(arrays));
}

}  // namespace isopool::detail
