#include "sweeps.hpp"

namespace bench {
namespace {

template <int Rounds>
Word parallel_sum(Word count) {
  std::vector<Word> values(count);
#pragma omp parallel for num_threads(worker_count) schedule(guided)
  for (Word i = 0; i < count; ++i) values[i] = churn(i, Rounds);
  return sum_of(values);
}

void loops() {
  report_loops("openmp", []<int Rounds>(Word count) { return parallel_sum<Rounds>(count); });
}

template <int Rounds>
Word reduce(Word count) {
  Word sum = 0;
#pragma omp parallel for num_threads(worker_count) schedule(guided) reduction(+ : sum)
  for (Word i = 0; i < count; ++i) sum += churn(i, Rounds);
  return sum;
}

void churn_in_place(std::vector<Word>& values) {
#pragma omp parallel for num_threads(worker_count) schedule(guided)
  for (Word& value : values) value = churn(value, 5);
}

void sums() {
  report_sums("openmp", []<int Rounds>(Word count) { return reduce<Rounds>(count); });
  report_in_place<std::vector<Word>>("openmp", churn_in_place);
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  return bench::run({{"loops", bench::loops}, {"sums", bench::sums}}, argc, argv);
}
