#pragma once

namespace isopool::os {

/// Moves this process's mappings of a file over to this descriptor, with their contents and protection. A
/// mapping keeps the open file that it was made from, and so that one's lock. No other thread may be running.
void remap_file(int descriptor);

/// Puts a private copy in the place of each shared mapping through which this process could write. Throws
/// std::system_error.
void unshare_writable_mappings();

}  // namespace isopool::os
