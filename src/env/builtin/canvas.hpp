#pragma once

#include <array>
#include <cmath>
#include <span>

#include "core/shape.hpp"

namespace lockstep {

// A square frame with a white ground, on which -1 and 1 are the edges and y points up.
class Canvas {
 public:
  using Colour = std::array<std::uint8_t, 3>;
  struct Position2d {
    double x;
    double y;

    // `angle` is clockwise from straight up.
    Position2d ahead(double angle, double length) const {
      return {x + length * std::sin(angle), y + length * std::cos(angle)};
    }
  };

  static constexpr Index kSide = 256;
  static constexpr Colour kInk = {40, 40, 40};
  static constexpr Colour kBlue = {0, 114, 178};
  static constexpr Colour kOrange = {230, 159, 0};

  explicit Canvas(std::span<std::uint8_t> frame);

  // All that lies within `radius` of the line between two spots.
  void stroke(Position2d from, Position2d to, double radius, Colour colour) const;
  void dot(Position2d at, double radius, Colour colour) const { stroke(at, at, radius, colour); }

 private:
  std::span<std::uint8_t> frame_;
};

}  // namespace lockstep
