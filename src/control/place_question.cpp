#include "control/questions.h"
#include "control/summary.h"
#include "placement/explain.h"

namespace gputend::questions {
namespace {

struct Wish {
  int count = 0;
  std::optional<std::set<int>> free;
  std::set<int> include;
};

Result<std::set<int>> read_gpus(const Snapshot& snapshot, std::string text) {
  std::ranges::replace(text, ' ', ',');
  std::set<int> gpus;
  for (const auto word : split(text, ',')) {
    const auto named = std::ranges::find_if(
        snapshot.gpus, [&](const GpuState& gpu) { return gpu.identity.is_called(word, gpu.index); });
    auto range = named != snapshot.gpus.end() ? CpuList{named->index} : parse_cpu_list(word);
    if (!range || std::ranges::any_of(*range, [&](int index) { return snapshot.gpu(index) == nullptr; }))
      return fail("no GPU has the index, UUID or PCI address \"{}\"", word);
    gpus.merge(*range);
  }
  return gpus;
}

// A device that is held under another name is not free under this one.
bool is_held(const Snapshot& snapshot, const Resource& resource, const Offer& offer) {
  for (const int gpu : offer.gpus()) {
    for (const auto& workload : snapshot.gpu(gpu)->workloads) {
      for (const auto& holding : workload.devices) {
        const auto* const as = snapshot.offering->find(holding.resource);
        if (as != nullptr && as->find(holding.id) != nullptr
                ? as == &resource && holding.id == offer.id
                : std::ranges::any_of(offer.parts, [&](const Part& part) { return workload.holds(part); }))
          return true;
      }
    }
  }
  return false;
}

// People count GPUs, so a request for bundles is in those of one size.
placement::Request request_for(const Snapshot& snapshot, const Resource& resource, const Wish& wish,
                               int size) {
  placement::Request request{.count = wish.count / size};
  auto wanted = wish.include;
  for (const auto& offer : resource.offers) {
    const auto gpus = offer.gpus();
    if (!snapshot.usable(offer) || std::ssize(gpus) != size) continue;
    const auto may_have = [&](int gpu) { return wish.free->contains(gpu) || wish.include.contains(gpu); };
    if (wish.free ? !std::ranges::all_of(gpus, may_have) : is_held(snapshot, resource, offer)) continue;
    request.free.insert(offer.id);
    if (std::erase_if(wanted, [&](int gpu) { return gpus.contains(gpu); }) > 0)
      request.include.insert(offer.id);
  }
  return request;
}

Result<Json> place_in(const Snapshot& snapshot, const Resource& resource, const Wish& wish) {
  std::set<int, std::greater<>> sizes;
  for (const auto& offer : resource.offers) sizes.insert(static_cast<int>(offer.gpus().size()));
  const bool bundles = resource.rule == PoolRule::kBundle;
  std::string why_not;
  for (const int size : sizes) {
    if (wish.count % size != 0) continue;
    const auto request = request_for(snapshot, resource, wish, size);
    const auto choice = placement::place(*snapshot.topology, resource, request);
    if (!choice) {
      why_not = choice.error().message;
    } else if (!std::ranges::includes(choice->gpus, wish.include)) {
      why_not = fmt::format("{} must be included, and cannot all be had as {}",
                            placement::name_gpus(wish.include), resource.name);
    } else if (!choice->legal && resource.rule == PoolRule::kRequire) {
      why_not = fmt::format("no free set of {} keeps {}", wish.count, placement::name_rule(resource));
    } else {
      return Json{{"gpus", choice->gpus},
                  {"reason", placement::explain(*snapshot.topology, resource, request, *choice)},
                  {"legal", choice->legal},
                  {"resource", resource.name},
                  {"devices", choice->devices}};
    }
  }
  if (bundles)
    return fail("no free bundles of one size make {} under {}",
                count_of(static_cast<unsigned>(wish.count), "GPU"), placement::name_rule(resource));
  return fail("{}", why_not);
}

}  // namespace

Result<std::vector<const Resource*>> resources_asked_for(const Snapshot& snapshot, const Json& question) {
  if (snapshot.gpus.empty()) return fail("no GPU is known ({})", summarise(snapshot).line);
  const auto name = question.value("resource", "");
  std::vector<const Resource*> found;
  std::vector<std::string> names;
  for (const auto& resource : snapshot.offering->resources) {
    if (name.empty() || name == resource.name) found.push_back(&resource);
    names.push_back(resource.name);
  }
  if (found.empty() && !name.empty())
    return fail("this node has no resource {}; it has {}", name, names.empty() ? "none" : join(names, ", "));
  return found;
}

Result<Json> place(const Snapshot& snapshot, const Json& question) {
  const auto resources = resources_asked_for(snapshot, question);
  GPUTEND_TRY(resources);
  const auto free = read_gpus(snapshot, question.value("free", ""));
  GPUTEND_TRY(free);
  const auto include = read_gpus(snapshot, question.value("include", ""));
  GPUTEND_TRY(include);
  const Wish wish{.count = question.value("count", 0),
                  .free = question.contains("free") ? std::optional(*free) : std::nullopt,
                  .include = *include};
  if (wish.count < 1) return fail("the count must be 1 or more");

  std::vector<std::string> reasons;
  std::optional<Json> illegal;
  for (const auto* resource : *resources) {
    auto answer = place_in(snapshot, *resource, wish);
    if (answer && answer->at("legal") == true) return answer;
    if (answer && !illegal) illegal = *answer;
    if (!answer) reasons.push_back(answer.error().message);
  }
  if (illegal) return *illegal;
  std::set<int> withdrawn;
  for (const auto& gpu : snapshot.gpus) {
    if (!gpu.usable()) withdrawn.insert(gpu.index);
  }
  if (!withdrawn.empty()) reasons.push_back("withdrawn: " + placement::name_gpus(withdrawn));
  if (const auto& excluded = snapshot.offering->excluded; !excluded.empty())
    reasons.push_back("excluded: " + placement::name_gpus(excluded));
  std::ranges::copy(snapshot.offering->conflicts, std::back_inserter(reasons));
  return Json{{"gpus", Json::array()}, {"reason", join(reasons, "; ")}};
}

}  // namespace gputend::questions
