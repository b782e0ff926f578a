#include "device/cpu/tiles.hpp"

#include "device/cpu/dot_tiles.hpp"
#include "device/cpu/panel_tiles.hpp"
#include "device/cpu/targets.hpp"

namespace lockstep {

namespace {

// The tiles of one vector set. Each keeps about as many sums as there are registers for.
template <class Target>
struct TilesOf {
  static constexpr bool kIsAvx2 = Target::kLanes == 8;
  static constexpr int kWideVectors = Target::kLanes == 16 ? 4 : 2;

  using Dots = DotTiles<Target, Target::kLanes == 16 ? 4 : kIsAvx2 ? 3 : 2>;
  using Wide = PanelTiles<Target, kIsAvx2 ? 6 : 4, kWideVectors>;
  using Flat = std::conditional_t<kIsAvx2, PanelTiles<Target, 3, 4>, Wide>;  // for up to 3 rows
  using Narrow = PanelTiles<Target, 8, 1>;

  static void by_panels(const GemmView& view) {
    if (view.rows <= 3 && view.columns % Flat::kWidth == 0) {
      Flat::multiply(view);
      return;
    }
    const Index whole = view.columns / Wide::kWidth * Wide::kWidth;
    if (whole == view.columns) {
      Wide::multiply(view);
      return;
    }
    if (whole > 0) Wide::multiply(view.block({0, view.rows}, {0, whole}));
    Narrow::multiply(view.block({0, view.rows}, {whole, view.columns - whole}));
  }

  static void multiply(const GemmView& view) {
    constexpr Index kThin = 8;  // fewer columns than this cannot fill a vector
    const bool thin = view.columns < kThin && view.rows > view.columns;
    if (view.left.column_stride == 1 && view.right.row_stride == 1 && view.depth >= Target::kLanes) {
      if (thin && view.rows >= Dots::kWidth) {
        Dots::multiply(view.transposed());
        return;
      }
      // Adding up the lanes costs little beside a long dot product, and less than transposing the weights for a few
      // rows.
      if (view.columns >= Dots::kWidth && (view.rows <= 8 || view.depth >= Index{32} * Target::kLanes))
        return Dots::multiply(view);
    }
    by_panels(thin && view.left.row_stride == 1 ? view.transposed() : view);
  }
};

}  // namespace

void multiply_by_tiles(const GemmView& view, VectorSet set) {
  visit_target(set, [&]<class Target>(Target) { TilesOf<Target>::multiply(view); });
}

}  // namespace lockstep
