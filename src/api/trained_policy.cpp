#include <algorithm>
#include <cmath>
#include <limits>
#include <lockstep/trained_policy.hpp>

#include "api/as_failure.hpp"
#include "api/loaded_policy.hpp"
#include "checkpoint/policy_file.hpp"
#include "core/text.hpp"

namespace lockstep {
namespace {

template <class Element, class T>
Element held_as(const std::string& entry, T value) {
  if constexpr (std::is_integral_v<Element>) {
    using Limits = std::numeric_limits<Element>;
    const auto number = static_cast<double>(value);
    if (number != std::trunc(number) || number < static_cast<double>(Limits::min()) ||
        number >= std::ldexp(1.0, Limits::digits)) {
      bad_input("{} was given the value {}, which its type {} cannot hold", printable(entry), value,
                dtype_name(dtype_of<Element>()));
    }
  }
  return static_cast<Element>(value);
}

}  // namespace

class TrainedPolicy::Body {
 public:
  Body(const PolicyFile& file, Index rows)
      : description_(file.header().description),
        rows_(rows),
        record_bytes_(description_.spaces.record_bytes()),
        policy_(StoredPolicy(file), rows),
        records_(rows * record_bytes_),
        actions_(rows * description_.spaces.action_width()) {
    const Spaces& spaces = description_.spaces;
    for (Index row = 0; row < rows; ++row) {
      std::fill(place(row, spaces.mask_offset(0)), place(row, spaces.mask_offset(std::ssize(spaces.actions))),
                std::byte{1});
    }
  }

  std::vector<Input> inputs() const {
    std::vector<Input> seen;
    for (const ObservationEntry& entry : description_.spaces.observations) {
      if (description_.is_seen(entry) && !description_.is_privileged(entry))
        seen.push_back({entry.name, entry.one_hot.sizes.empty() ? entry.shape : entry.one_hot.shape});
    }
    return seen;
  }

  template <class T>
  void observe(const std::string& name, std::span<const T> values) {
    const Spaces& spaces = description_.spaces;
    const Index entry = spaces.find_entry(name);
    if (entry < 0) bad_input("there is no entry {}; the policy {}", printable(name), spaces.describe());
    if (const OneHot& given = spaces.observations[entry].one_hot; !given.sizes.empty()) {
      write_choices(name, spaces.entry_offset(entry), given, values);
      return;
    }
    write(name, spaces.entry_offset(entry), spaces.observations[entry].type,
          element_count(spaces.observations[entry].shape), values);
  }

  void allow(const std::string& name, std::span<const std::uint8_t> legal) {
    const Spaces& spaces = description_.spaces;
    const auto head = std::ranges::find(spaces.actions, name, &ActionSpec::name);
    if (head == spaces.actions.end() || !head->masked)
      bad_input("there is no masked head {}; the policy {}", printable(name), spaces.describe());
    write(name, spaces.mask_offset(head - spaces.actions.begin()), DType::kUInt8, head->size, legal);
  }

  std::span<const float> act() {
    policy_.act(records_, actions_);
    for (auto action = actions_.begin(); action != actions_.end();) {
      for (const ActionSpec& head : description_.spaces.actions) {
        for (Index column = 0; column < head.width(); ++column, ++action) *action = head.decoding.of(*action, column);
      }
    }
    return actions_;
  }

  void start_episode(Index row) {
    if (row < 0 || row >= rows_) bad_input("there is no row {}; the policy has {}", row, counted(rows_, "row"));
    policy_.reset_state(row);
  }

 private:
  std::byte* place(Index row, Bytes offset) { return records_.data() + row * record_bytes_ + offset; }

  void require_width(const std::string& name, Index given, Index width) const {
    if (given != rows_ * width)
      bad_input("{} was given {} values, and needs {} for each of {}", printable(name), given, width,
                counted(rows_, "row"));
  }

  template <class T>
  void write_choices(const std::string& name, Bytes offset, const OneHot& choices, std::span<const T> values) {
    require_width(name, std::ssize(values), std::ssize(choices.sizes));
    auto value = values.begin();
    for (Index row = 0; row < rows_; ++row) {
      std::byte* flag = place(row, offset);
      for (std::size_t choice = 0; choice < choices.sizes.size(); ++choice, ++value) {
        for (Index option = 0; option < choices.sizes[choice]; ++option)
          *flag++ = std::byte{static_cast<double>(*value) == static_cast<double>(choices.starts[choice] + option)};
      }
    }
  }

  template <class T>
  void write(const std::string& name, Bytes offset, DType type, Index width, std::span<const T> values) {
    require_width(name, std::ssize(values), width);
    visit_dtype(type, [&]<class Element>(Element) {
      for (Index row = 0; row < rows_; ++row) {
        std::ranges::transform(values.subspan(row * width, width), reinterpret_cast<Element*>(place(row, offset)),
                               [&](T value) { return held_as<Element>(name, value); });
      }
    });
  }

  PolicyDescription description_;
  Index rows_;
  Bytes record_bytes_;
  LoadedPolicy policy_;
  std::vector<std::byte> records_;
  std::vector<float> actions_;
};

TrainedPolicy::TrainedPolicy(const std::filesystem::path& checkpoint, std::int64_t rows)
    : TrainedPolicy(checkpoint, "", rows) {}

TrainedPolicy::TrainedPolicy(const std::filesystem::path& checkpoint, const std::string& group, std::int64_t rows)
    : body_(throwing_failures([&] {
        if (rows < 1) bad_input("a policy needs at least one row, not {}", rows);
        const PolicyFile file(checkpoint, group);
        if (group.empty()) file.require_one_policy("the constructor that takes a group");
        return std::make_unique<Body>(file, rows);
      })) {}

TrainedPolicy::~TrainedPolicy() = default;
TrainedPolicy::TrainedPolicy(TrainedPolicy&& other) noexcept = default;
TrainedPolicy& TrainedPolicy::operator=(TrainedPolicy&& other) noexcept = default;

std::vector<TrainedPolicy::Input> TrainedPolicy::inputs() const { return body_->inputs(); }

void TrainedPolicy::observe(const std::string& entry, std::span<const float> values) {
  throwing_failures([&] { body_->observe(entry, values); });
}

void TrainedPolicy::observe(const std::string& entry, std::span<const double> values) {
  throwing_failures([&] { body_->observe(entry, values); });
}

void TrainedPolicy::observe(const std::string& entry, std::span<const std::uint8_t> values) {
  throwing_failures([&] { body_->observe(entry, values); });
}

void TrainedPolicy::allow(const std::string& head, std::span<const std::uint8_t> legal) {
  throwing_failures([&] { body_->allow(head, legal); });
}

std::span<const float> TrainedPolicy::act() {
  return throwing_failures([&] { return body_->act(); });
}

void TrainedPolicy::start_episode(std::int64_t row) {
  throwing_failures([&] { body_->start_episode(row); });
}

}  // namespace lockstep
