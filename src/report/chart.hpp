#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "report/run_history.hpp"

namespace lockstep {

// Users' text as HTML that shows it, and means nothing else.
std::string html_text(std::string_view text);

// "1.5M", "0.25"
std::string short_number(double value);

// The mean of some runs' series, in a band from the least to the most of them.
struct Curve {
  struct Vertex {
    double step;
    double mean;
    double minimum;
    double maximum;
  };

  // Over the steps that all of them cover, and averaged down to a few hundred knots. Empty series are left out.
  static std::vector<Vertex> combine(const std::vector<const std::vector<Point>*>& runs);

  std::vector<Vertex> vertices;
  std::string classes;  // of CSS, for its colour and dashes
  std::string label;
};

// A <figure> with an SVG chart against steps, or nothing if no curve has a knot.
std::string chart(const std::string& title, const std::vector<Curve>& curves, bool from_zero);

}  // namespace lockstep
