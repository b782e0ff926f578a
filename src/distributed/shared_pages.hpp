#pragma once

#include <memory>
#include <span>

#include "distributed/group.hpp"

namespace lockstep {

// Committed host memory that all members of a group on one node map. It has a name only while they attach, so a
// killed job leaves nothing behind.
class SharedPages {
 public:
  // Called by all of `world`, each with its own group. Nothing is mapped for 0 bytes.
  SharedPages(const Group& world, const Group& members, Bytes bytes);

  std::span<std::byte> bytes() const { return {static_cast<std::byte*>(mapping_.get()), size_}; }

 private:
  std::shared_ptr<void> mapping_;
  std::size_t size_;
};

}  // namespace lockstep
