#include "eval/video.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "device/cpu/cpu_device.hpp"
#include "device/rank_memory.hpp"
#include "eval/players.hpp"
#include "export/gif.hpp"
#include "export/new_file.hpp"

namespace lockstep {
namespace {

constexpr Index kMaxFrames = 3000;

// Of a stack of frames the newest; of three channels, the colours.
class SeenImage {
 public:
  SeenImage(const Spaces& spaces, const ObservationEntry& entry, const ImageInput& image)
      : offset_(spaces.entry_offset(spaces.find_entry(entry.name))),
        type_(entry.type),
        scale_(255 / image.pixel_max),
        layout_(image_layout(entry.shape, image.channels_first)),
        in_colour_(layout_.channels == 3 || layout_.interleaved == 3) {}

  Shape shape() const { return {layout_.height, layout_.width, 3}; }
  void draw(std::span<const std::byte> record, std::span<std::uint8_t> frame) const {
    const Index together = layout_.interleaved;
    visit_dtype(type_, [&]<class Pixel>(Pixel) {
      const auto* pixels = reinterpret_cast<const Pixel*>(&record[offset_]);
      for (Index i = 0; i < std::ssize(frame); ++i) {
        const Index channel = layout_.channels - (in_colour_ ? 3 - i % 3 : 1);
        const Index at = (channel / together * layout_.height * layout_.width + i / 3) * together + channel % together;
        frame[i] = static_cast<std::uint8_t>(std::clamp(static_cast<float>(pixels[at]) * scale_, 0.F, 255.F));
      }
    });
  }

 private:
  Bytes offset_;
  DType type_;
  float scale_;
  ImageLayout layout_;
  bool in_colour_;
};

std::optional<SeenImage> image_for_frames(const EnvSpec& env_spec, const PolicyDescription& policy,
                                          const std::string& id) {
  if (!env_spec.frame_shape().empty()) return std::nullopt;
  for (const ObservationEntry& entry : env_spec.spaces().observations) {
    if (const ImageInput* image = policy.image_of(entry)) return SeenImage(env_spec.spaces(), entry, *image);
    // The policy may take a small grid of bytes as numbers.
    if (entry.type == DType::kUInt8 && entry.shape.size() == 3 && !is_planes(entry))
      return SeenImage(env_spec.spaces(), entry, {entry.shape.front() <= entry.shape.back()});
  }
  bad_input("--video: {} cannot render, and observes no image", printable(id));
}

struct OneSlot {
  OneSlot(const MemoryScope& memory, const std::vector<StoredPolicy>& stored, const EnvSpec& env_spec,
          const Settings& settings)
      : policies(memory, stored, {env_spec.spaces().agent_count(), 0}),
        envs(memory.unsaved(), env_spec, {0, 1}, settings.resources),
        players(memory.unsaved(), envs, policies.all(), settings),
        files(memory) {}

  LoadedPolicies policies;
  VectorEnv envs;
  Players players;
  StateFiles files;
};

}  // namespace

void write_video(const Settings& settings, const std::vector<StoredPolicy>& policies, const Path& out) {
  if (lowercase(out.extension().string()) != ".gif") bad_input("--video {}: the name must end in .gif", out.string());
  NewFile file(out, true);
  const std::shared_ptr<const EnvSpec> env_spec = settings.env_spec_with_frames();
  const std::optional<SeenImage> seen =
      image_for_frames(*env_spec, policies.front().description, settings.resolved.find("env.id").value_or(""));
  const Shape shape = seen ? seen->shape() : env_spec->frame_shape();
  const std::unique_ptr<Device> device = make_cpu_device();
  ThreadPool threads(1);
  std::unique_ptr<RankMemory> memory;
  std::unique_ptr<OneSlot> slot;
  memory = RankMemory::make(*device, [&](const MemoryScope& scope) {
    slot = std::make_unique<OneSlot>(scope, policies, *env_spec, settings);
  });
  slot->policies.load(*device, slot->files);
  slot->players.load_opponents(*device, slot->files);
  VectorEnv& envs = slot->envs;
  envs.environment().open(threads);
  envs.reset({settings.seed, Purpose::kEvaluationEpisodes, 0});
  slot->players.take_sides();

  GifWriter gif(file.draft(), shape);
  std::vector<std::uint8_t> frame(element_count(shape));
  for (Index step = 1; step <= std::min(settings.eval.max_steps, kMaxFrames) && !envs.ended(0); ++step) {
    if (seen) {
      seen->draw(envs.buffers().observations, frame);
    } else {
      envs.environment().render(0, frame);
    }
    gif.add(frame);
    slot->players.step(*device, settings.eval.mode(), step);
  }
  gif.finish();
  file.publish();
}

}  // namespace lockstep
