#include "nn/observation_loader.hpp"

#include <algorithm>
#include <iterator>

namespace lockstep {

ObservationLoader::ObservationLoader(const MemoryScope& memory, const PolicyDescription& description)
    : description_(description),
      record_bytes_(description.spaces.record_bytes()),
      vector_width_(description.vector_width()),
      vector_input_(description.vector_input()) {
  for (const ObservationEntry& entry : description.spaces.observations) {
    if (description.is_grid(entry)) std::ranges::copy(channels_of(entry), std::back_inserter(channel_list_));
  }
  const Spaces& spaces = description.spaces;
  for (Index number = 0, column = 0; number < std::ssize(spaces.observations); ++number) {
    const ObservationEntry& entry = spaces.observations[number];
    if (!description.is_vector(entry)) continue;
    const Bytes offset = spaces.entry_offset(number);
    const bool follows = !runs_.empty() && runs_.back().type == entry.type &&
                         runs_.back().offset + runs_.back().columns.count * size_of(entry.type) == offset;
    if (!follows) runs_.push_back({offset, entry.type, {column, 0}});
    runs_.back().columns.count += element_count(entry.shape);
    column = runs_.back().columns.end();
  }
  host_channels_ = memory.pinned<PlaneChannel>("actors/channels", {std::ssize(channel_list_)});
  channels_ = memory.device<PlaneChannel>("actors/channels", {std::ssize(channel_list_)});
  if (!description.normalize_observations || vector_width_ == 0) return;
  const MemoryScope own = memory.within("normalizers/observations");
  moments_.emplace(own, vector_width_);
  host_normalizer_ = own.pinned<float>("published", {2, vector_width_});
  normalizer_ = own.device<float>("published", {2, vector_width_});
  exact_means_ = {own, "exact means", {vector_width_}};
}

void ObservationLoader::observe(std::span<const std::byte> records) {
  if (!moments_ || records.empty()) return;
  for (const VectorRun& run : runs_) {
    const Index first = run.columns.first;
    const Index count = run.columns.count;
    visit_dtype(run.type, [&]<class Element>(Element) {
      if (moments_->is_empty()) {
        const auto* values = reinterpret_cast<const Element*>(&records[run.offset]);
        for (Index i = 0; i < count; ++i) moments_->start_at(first + i, static_cast<double>(values[i]));
      }
      for (Bytes at = run.offset; at < std::ssize(records); at += record_bytes_) {
        const auto* values = reinterpret_cast<const Element*>(&records[at]);
        for (Index i = 0; i < count; ++i) moments_->add(first + i, static_cast<double>(values[i]));
      }
    });
  }
  moments_->count_samples(std::ssize(records) / record_bytes_);
}

void ObservationLoader::sync_to_device(Device& device) {
  std::ranges::copy(channel_list_, host_channels_.begin());
  device.upload(channels_, host_channels_);
  if (moments_) {
    for (Index column = 0; column < vector_width_; ++column) {
      exact_means_.host[column] = moments_->mean(column);
      host_normalizer_[column] = static_cast<float>(moments_->mean(column));
      host_normalizer_[vector_width_ + column] =
          static_cast<float>(moments_->inverse_deviation(column, description_.min_variance));
    }
  }
  device.upload(normalizer_, host_normalizer_);
  device.upload(exact_means_.device, exact_means_.host);
}

LoadObservations ObservationLoader::load_of(const VectorRun& run, const Records& records,
                                            DeviceSpan<float> input) const {
  const auto [column, width] = run.columns;
  return {.input = input.empty() ? input : input.from(column),
          .input_width = vector_width_,
          .records = records,
          .entry_offset = run.offset,
          .type = run.type,
          .width = width,
          .mean = moments_ ? normalizer_.subspan(column, width) : DeviceSpan<float>(),
          .exact_mean = moments_ ? exact_means_.device.subspan(column, width) : DeviceSpan<double>(),
          .inverse_deviation = moments_ ? normalizer_.subspan(vector_width_ + column, width) : DeviceSpan<float>(),
          .clip = description_.observation_clip};
}

void ObservationLoader::load(Device& device, const Records& records, const Network& network) const {
  const Spaces& spaces = description_.spaces;
  Index channel = 0;
  Index grid_input = 0;
  for (Index number = 0; number < std::ssize(spaces.observations); ++number) {
    const ObservationEntry& entry = spaces.observations[number];
    if (!description_.is_grid(entry)) continue;
    const LayerSpec& grid = description_.graph[grid_input];
    const DeviceSpan<float> input = network.output(grid_input++, records.count);
    if (const ImageInput* image = description_.image_of(entry)) {
      device.launch(LoadImages{input, records, spaces.entry_offset(number), entry.type, grid.positions(), grid.width,
                               image_layout(entry.shape, image->channels_first).interleaved, 1 / image->pixel_max});
      continue;
    }
    device.launch(LoadPlanes{input, records, spaces.entry_offset(number), entry.type, grid.positions(),
                             channels_.subspan(channel, grid.width)});
    channel += grid.width;
  }
  for (const VectorRun& run : runs_) device.launch(load_of(run, records, network.output(vector_input_, records.count)));
}

LoadObservations ObservationLoader::vector_load(Device& device, const Records& records, const Network& network) const {
  if (has_one_vector_load()) return load_of(runs_.front(), records, {});
  load(device, records, network);
  const DeviceSpan<const std::byte> input = network.output(vector_input_, records.count).as<const std::byte>();
  return {.records = {input, vector_width_ * Bytes{sizeof(float)}, records.count}, .width = vector_width_};
}

void ObservationLoader::queue_sums(Device& device, const Records& records, DeviceSpan<const Ending> endings,
                                   DeviceSpan<double> sums) const {
  for (const VectorRun& run : runs_)
    device.launch(SumObservations{sums.from(run.columns.first), load_of(run, records, {}),
                                  moments_.value().has_samples(), endings});
}

}  // namespace lockstep
