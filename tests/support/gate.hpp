#pragma once

#include "support/counter.hpp"

namespace isopool::test {

// Holds tasks, in any process on the host, until the test lets them go. It crosses as a Counter does.
//
//   const auto gate = Gate::create();
//   auto future = pool.submit([](const Gate& g) { g.pass(); }, gate);
//   gate.wait_for_arrivals(1);   // the task now runs, and stays running
//   gate.open();
class Gate {
 public:
  Gate() = default;  // only to be loaded into
  static Gate create() {
    Gate gate;
    gate.arrivals_ = Counter::create();
    gate.openings_ = Counter::create();
    return gate;
  }

  // Counts an arrival, then sleeps until the gate is open.
  void pass() const {
    arrivals_.increment();
    openings_.wait_for(1);
  }
  // It stays open.
  void open() const { openings_.increment(); }

  int arrivals() const { return arrivals_.value(); }
  void wait_for_arrivals(int count) const { arrivals_.wait_for(count); }

  template <class Archive>
  void serialize(Archive& archive, unsigned /*version*/) {
    archive & arrivals_ & openings_;
  }

 private:
  Counter arrivals_;
  Counter openings_;
};

}  // namespace isopool::test
