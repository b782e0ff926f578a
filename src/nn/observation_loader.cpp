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
  const Spaces& spaces = description_.spaces;
  Index first_column = 0;
  for (Index entry = 0; entry < std::ssize(spaces.observations); ++entry) {
    if (!description_.is_vector(spaces.observations[entry])) continue;
    const Index width = element_count(spaces.observations[entry].shape);
    visit_dtype(spaces.observations[entry].type, [&]<class Element>(Element) {
      if (moments_->is_empty()) {
        const auto* values = reinterpret_cast<const Element*>(&records[spaces.entry_offset(entry)]);
        for (Index i = 0; i < width; ++i) moments_->start_at(first_column + i, static_cast<double>(values[i]));
      }
      for (Bytes at = spaces.entry_offset(entry); at < std::ssize(records); at += record_bytes_) {
        const auto* values = reinterpret_cast<const Element*>(&records[at]);
        for (Index i = 0; i < width; ++i) moments_->add(first_column + i, static_cast<double>(values[i]));
      }
    });
    first_column += width;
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

void ObservationLoader::load(Device& device, const Records& records, const Network& network) const {
  const Spaces& spaces = description_.spaces;
  Index column = 0;
  Index channel = 0;
  Index grid_input = 0;
  for (Index number = 0; number < std::ssize(spaces.observations); ++number) {
    const ObservationEntry& entry = spaces.observations[number];
    if (description_.is_grid(entry)) {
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
    } else if (description_.is_vector(entry)) {
      const Index width = element_count(entry.shape);
      device.launch(LoadObservations{
          .input = network.output(vector_input_, records.count).from(column),
          .input_width = vector_width_,
          .records = records,
          .entry_offset = spaces.entry_offset(number),
          .type = entry.type,
          .width = width,
          .mean = moments_ ? normalizer_.subspan(column, width) : DeviceSpan<float>(),
          .exact_mean = moments_ ? exact_means_.device.subspan(column, width) : DeviceSpan<double>(),
          .inverse_deviation = moments_ ? normalizer_.subspan(vector_width_ + column, width) : DeviceSpan<float>(),
          .clip = description_.observation_clip});
      column += width;
    }
  }
}

}  // namespace lockstep
