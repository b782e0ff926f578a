#include "env/builtin/canvas.hpp"

#include <algorithm>

namespace lockstep {

Canvas::Canvas(std::span<std::uint8_t> frame) : frame_(frame) { std::ranges::fill(frame, 255); }

void Canvas::stroke(Position2d from, Position2d to, double radius, Colour colour) const {
  constexpr double kPixel = 2.0 / kSide;
  const auto pixel_of = [](double place) {
    return static_cast<Index>(std::clamp((place + 1) / kPixel, 0.0, kSide - 1.0));
  };
  const Position2d along{to.x - from.x, to.y - from.y};
  const double squared_length = std::max(along.x * along.x + along.y * along.y, 1e-12);
  for (Index row = pixel_of(std::min(from.y, to.y) - radius); row <= pixel_of(std::max(from.y, to.y) + radius); ++row) {
    for (Index column = pixel_of(std::min(from.x, to.x) - radius); column <= pixel_of(std::max(from.x, to.x) + radius);
         ++column) {
      const Position2d offset{(static_cast<double>(column) + 0.5) * kPixel - 1 - from.x,
                              (static_cast<double>(row) + 0.5) * kPixel - 1 - from.y};
      const double share = std::clamp((offset.x * along.x + offset.y * along.y) / squared_length, 0.0, 1.0);
      if (std::hypot(offset.x - share * along.x, offset.y - share * along.y) > radius) continue;
      std::ranges::copy(colour, &frame_[3 * ((kSide - 1 - row) * kSide + column)]);
    }
  }
}

}  // namespace lockstep
