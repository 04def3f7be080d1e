// Tests numbers for primality and prints each answer as it arrives.

#include <cstdint>
#include <iostream>
#include <ranges>
#include <unordered_map>

#include <isopool/isopool.hpp>

// Name isopool::ThreadPoolExecutor here, and the same program runs on threads.
using Pool = isopool::ProcessPoolExecutor;

bool is_prime(std::uint64_t n) {
  for (std::uint64_t divisor = 2; divisor <= n / divisor; ++divisor) {
    if (n % divisor == 0) return false;
  }
  return n > 1;
}
ISOPOOL_TASK(is_prime);

int main() {
  Pool pool;
  std::unordered_map<isopool::Future<bool>, std::uint64_t> numbers;
  for (std::uint64_t n :
       {999'999'999'999'989U, 99'999'999'999'973U, 99'999'640'000'243U, 1'000'000'000'001U}) {
    numbers.emplace(pool.submit(is_prime, n), n);
  }

  for (const auto& future : isopool::as_completed(numbers | std::views::keys)) {
    std::cout << numbers.at(future) << (future.result() ? " is prime\n" : " is not prime\n");
  }
}
