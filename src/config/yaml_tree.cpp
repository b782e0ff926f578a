#include "config/yaml_tree.hpp"

#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <map>
#include <sstream>

#include "config/document.hpp"
#include "core/error.hpp"
#include "core/text.hpp"

namespace lockstep {
namespace {

using Kind = YamlNode::Kind;

[[noreturn]] void refuse_nesting(const std::string& source, Index line) {
  bad_input("{}:{}: nested more than {} deep", source, line, Document::kDeepestNesting);
}

class TreeBuilder final : public YAML::EventHandler {
 public:
  explicit TreeBuilder(const std::string& source) : source_(source) {}

  std::shared_ptr<YamlNode> root() const { return root_ ? root_ : std::make_shared<YamlNode>(); }

  void OnDocumentStart(const YAML::Mark& /*mark*/) override { anchors_.clear(); }
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override { finish(make(Kind::kNull, mark), anchor); }

  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& value) override {
    const auto node = make(Kind::kScalar, mark);
    node->text = value;
    node->quoted = tag == "!" || tag == "tag:yaml.org,2002:str";
    node->expanded_bytes = std::ssize(value);
    finish(node, anchor);
  }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto target = anchors_.find(anchor);
    if (target == anchors_.end())
      bad_input("{}:{}: an alias refers to a value that contains it", source_, mark.line + 1);
    target->second->has_alias = true;
    const auto node = make(Kind::kAlias, mark);
    node->children = {target->second};
    node->expanded_values = target->second->expanded_values;
    node->expanded_bytes = target->second->expanded_bytes;
    node->depth = target->second->depth;
    finish(node, YAML::NullAnchor);
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    open(Kind::kList, mark, anchor);
  }
  void OnMapStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    open(Kind::kMapping, mark, anchor);
  }
  void OnSequenceEnd() override { close(); }
  void OnMapEnd() override { close(); }

 private:
  static std::shared_ptr<YamlNode> make(Kind kind, const YAML::Mark& mark) {
    auto node = std::make_shared<YamlNode>();
    node->kind = kind;
    node->line = mark.line + 1;
    return node;
  }

  void open(Kind kind, const YAML::Mark& mark, YAML::anchor_t anchor) {
    if (std::ssize(open_) == Document::kDeepestNesting) refuse_nesting(source_, mark.line + 1);
    open_.emplace_back(make(kind, mark), anchor);
    open_.back().first->depth = 1;
  }

  void close() {
    const auto [node, anchor] = open_.back();
    open_.pop_back();
    finish(node, anchor);
  }

  void finish(const std::shared_ptr<YamlNode>& node, YAML::anchor_t anchor) {
    if (anchor != YAML::NullAnchor) anchors_[anchor] = node;
    if (open_.empty()) {
      if (node->kind == Kind::kNull) return;
      if (root_) bad_input("{}:{}: a second YAML document starts here; a config is one document", source_, node->line);
      root_ = node;
      return;
    }
    if (std::ssize(open_) + node->depth > Document::kDeepestNesting) refuse_nesting(source_, node->line);
    YamlNode& parent = *open_.back().first;
    parent.children.push_back(node);
    parent.depth = std::max(parent.depth, node->depth + 1);
    parent.expanded_values += node->expanded_values;
    parent.expanded_bytes += node->expanded_bytes;
    if (parent.expanded_values > Document::kMaxValues || parent.expanded_bytes > 2 * Document::kLargestFile) {
      bad_input("{}:{}: with its aliases expanded the config holds more than {} values or 2 MiB", source_, node->line,
                Document::kMaxValues);
    }
  }

  const std::string& source_;
  std::shared_ptr<YamlNode> root_;
  std::vector<std::pair<std::shared_ptr<YamlNode>, YAML::anchor_t>> open_;
  std::map<YAML::anchor_t, std::shared_ptr<YamlNode>> anchors_;
};

// The scanner queues a token for every bracket of a line before it reports the first: hundreds of megabytes for a
// megabyte of them. No config comes near this count.
void refuse_bracket_floods(std::string_view text, const std::string& source) {
  Index line = 1;
  Index depth = 0;
  for (const char character : text) {
    line += character == '\n' ? 1 : 0;
    if (character == ']' || character == '}') depth = std::max<Index>(depth - 1, 0);
    if ((character == '[' || character == '{') && ++depth > Document::kMaxValues) refuse_nesting(source, line);
  }
}

[[noreturn]] void refuse_syntax(std::string_view text, const YAML::Exception& error, const std::string& source) {
  const std::vector<std::string> lines = split(text, '\n');
  const Index at = std::clamp<Index>(error.mark.line, 0, std::ssize(lines) - 1);
  // The parser often fails a line or two after the cause.
  for (Index line = std::max<Index>(at - 2, 0); line <= at; ++line) {
    if (lines[line].find("\u00A0") == std::string::npos) continue;
    bad_input("{}:{}: not valid YAML: it has a no-break space, as text copied from a page may; type a plain one",
              source, line + 1);
  }
  if (lines[at].starts_with('\t')) bad_input("{}:{}: not valid YAML: indent with spaces, not tabs", source, at + 1);
  bad_input("{}:{}: not valid YAML: {}, in '{}'", source, at + 1, printable(error.msg), printable(trim(lines[at])));
}

}  // namespace

std::shared_ptr<YamlNode> parse_yaml(std::string_view text, const std::string& source) {
  refuse_bracket_floods(text, source);
  std::string lines(text);
  // yaml-cpp knows LF and CRLF, and not the lone CR that YAML also allows.
  if (lines.find('\n') == std::string::npos) std::ranges::replace(lines, '\r', '\n');
  std::istringstream stream(lines);
  TreeBuilder builder(source);
  try {
    YAML::Parser parser(stream);
    // A stray comma makes the parser report empty documents without end.
    constexpr int kMaxDocuments = 100;
    for (int documents = 0; parser.HandleNextDocument(builder); ++documents) {
      if (documents == kMaxDocuments) bad_input("{}: not valid YAML: a config is one document", source);
    }
  } catch (const YAML::Exception& error) {
    refuse_syntax(lines, error, source);
  }
  return builder.root();
}

}  // namespace lockstep
