// What the README's example is compared with for compile time: a future and Boost's two binary archives.
#include <boost/archive/binary_iarchive.hpp>
#include <boost/archive/binary_oarchive.hpp>
#include <future>
#include <iostream>
#include <sstream>

int main() {
  std::stringstream bytes;
  const int sent = std::async([] { return 42; }).get();
  boost::archive::binary_oarchive(bytes) << sent;
  int received = 0;
  boost::archive::binary_iarchive(bytes) >> received;
  std::cout << received << '\n';
}
