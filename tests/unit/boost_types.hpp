#pragma once

#include <boost/serialization/access.hpp>
#include <boost/serialization/base_object.hpp>
#include <boost/serialization/export.hpp>
#include <boost/serialization/is_bitwise_serializable.hpp>
#include <boost/serialization/shared_ptr.hpp>
#include <boost/serialization/split_member.hpp>
#include <boost/serialization/string.hpp>
#include <boost/serialization/version.hpp>
#include <boost/serialization/weak_ptr.hpp>
#include <cstdint>
#include <memory>
#include <string>

// One type for each feature of Boost.Serialization, in a namespace of their own as a user's would be.
namespace user {

// Private, split and versioned.
class Cached {
 public:
  Cached() = default;
  explicit Cached(std::string text) : text_(std::move(text)) {}
  std::string describe() const { return text_ + " v" + std::to_string(loaded_version_); }

 private:
  friend class boost::serialization::access;

  template <class Archive>
  void save(Archive& archive, unsigned /*version*/) const {
    archive << text_;
  }
  template <class Archive>
  void load(Archive& archive, unsigned version) {
    archive >> text_;
    loaded_version_ = version;
  }
  BOOST_SERIALIZATION_SPLIT_MEMBER()

  std::string text_;
  unsigned loaded_version_ = 0;
};

struct Shape {
  int id = 0;

  virtual ~Shape() = default;
  virtual int area() const = 0;

  template <class Archive>
  void serialize(Archive& archive, unsigned /*version*/) {
    archive & id;
  }
};

// Exported, so that it crosses through a pointer to its base.
struct Square : Shape {
  int side = 0;

  int area() const override { return side * side; }

  template <class Archive>
  void serialize(Archive& archive, unsigned /*version*/) {
    Shape& base = boost::serialization::base_object<Shape>(*this);
    archive & base & side;
  }
};

struct Node {
  int value = 0;
  std::shared_ptr<Node> left;
  std::shared_ptr<Node> right;
  std::weak_ptr<Node> parent;

  template <class Archive>
  void serialize(Archive& archive, unsigned /*version*/) {
    archive & value & left & right & parent;
  }
};

// Has no default constructor.
struct Ticket {
  explicit Ticket(int ticket_number) : number(ticket_number) {}

  const int number;
  std::string holder;

  template <class Archive>
  void serialize(Archive& archive, unsigned /*version*/) {
    archive & holder;
  }
};

template <class Archive>
void save_construct_data(Archive& archive, const Ticket* ticket, unsigned /*version*/) {
  archive << ticket->number;
}

template <class Archive>
void load_construct_data(Archive& archive, Ticket* storage, unsigned /*version*/) {
  int number = 0;
  archive >> number;
  ::new (storage) Ticket(number);
}

// Trivially copyable, yet its free serialize() must be obeyed.
struct Session {
  int user_id = 0;
  int local_handle = -1;
};

template <class Archive>
void serialize(Archive& archive, Session& session, unsigned /*version*/) {
  archive & session.user_id;
}

// Has no serialize().
struct Pixel {
  std::uint8_t channel;
  double level;
  bool operator==(const Pixel&) const = default;
};

}  // namespace user

BOOST_CLASS_VERSION(user::Cached, 3)
BOOST_CLASS_EXPORT_KEY(user::Square)
BOOST_IS_BITWISE_SERIALIZABLE(user::Pixel)
