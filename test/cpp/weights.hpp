// What values count toward max_bytes, and the refusal of a limit that could not be kept.
#include "support.hpp"

#include <valarray>

TestSuite(weights, .timeout = 120);

namespace weights
{

struct article {
    int status;
    std::string body;
};

struct shape {
    virtual double area() const = 0;

protected:
    ~shape() = default;
};

struct tree {
    std::string label;
    std::vector<tree> children;
};

// A copy allocates what the value owns and nothing else, so the allocator is the judge. The weight
// may exceed that by malloc's overhead, which is at most 32 bytes for a block.
template <class Value> bool weighs_what_it_owns(const Value &value)
{
    std::size_t blocks = allocations(), bytes = allocated_bytes();
    const Value copy = value; // NOLINT(performance-unnecessary-copy-initialization)
    blocks = allocations() - blocks;
    bytes = allocated_bytes() - bytes;
    std::size_t owned = oneflight::weight<Value>()(copy) - sizeof copy;
    return owned >= bytes && owned <= bytes + 32 * blocks;
}

template <class... Values>
constexpr bool none_is_weighed = (!oneflight::detail::is_weighed<Values> && ...);

static_assert(none_is_weighed<article, std::any, std::function<void()>, std::unique_ptr<char[]>,
                              std::shared_ptr<void>, std::shared_ptr<struct incomplete>,
                              std::shared_ptr<shape>, std::unique_ptr<int, void (*)(int *)>,
                              std::map<int, std::optional<std::shared_ptr<const article>>>>);

} // namespace weights

template <> struct oneflight::weight<weights::tree> {
    std::size_t operator()(const weights::tree &node) const
    {
        return sizeof node + oneflight::owned_by(node.label, node.children);
    }
};

Test(weights, standard_types_weigh_what_they_own_to_any_depth)
{
    using std::string;
    using weights::weighs_what_it_owns;
    const string text(1000, 'x');
    CHECK(weighs_what_it_owns(string("short")) && weighs_what_it_owns(string(16, 'x')));
    CHECK(weighs_what_it_owns(std::u32string(1000, U'x')));
    CHECK(weighs_what_it_owns(std::vector<bool>(10000)));
    CHECK(weighs_what_it_owns(std::valarray<double>(1000)));
    CHECK(weighs_what_it_owns(std::list<char>(100)));
    CHECK(weighs_what_it_owns(std::forward_list<string>(3, text)));
    CHECK(weighs_what_it_owns(std::deque<string>()));
    CHECK(weighs_what_it_owns(std::queue<string>(std::deque<string>(100, text))));
    CHECK(weighs_what_it_owns(std::multiset<string>{text, text}));
    CHECK(weighs_what_it_owns(std::unordered_map<string, string>{{text, text}, {"", text}}));
    CHECK(weighs_what_it_owns(std::map<string, std::vector<string>>{{text, {text, text}}}));
    using wrapped = std::tuple<std::optional<string>, std::variant<int, std::array<string, 2>>>;
    CHECK(weighs_what_it_owns(wrapped{text, std::array<string, 2>{text, text}}));
    CHECK(weighs_what_it_owns(wrapped{}));
    CHECK(weighs_what_it_owns(weights::tree{text, {{text, {{text, {}}}}, {text, {}}}}));

    auto pointers = std::make_unique<std::shared_ptr<const string>>(std::make_shared<string>(text));
    std::size_t owned = oneflight::owned_by(pointers);
    CHECK(owned > 1000 + sizeof text && owned < 1200);
}

Test(weights, max_bytes_holds_for_a_type_with_a_weight)
{
    oneflight::options options;
    options.max_bytes = 25000;
    names cache(options);
    for (int id = 0; id < 5; id++)
        cache.set(id, std::string(10000, 'x'));
    CHECK(cache.stats().entries == 2);
}

Test(weights, max_bytes_is_refused_for_a_type_without_one_and_the_message_shows_the_fix)
{
    using articles = oneflight::cache<int, std::vector<weights::article>>;
    const char *fix = "template <> struct oneflight::weight<weights::article> {";
    oneflight::options direct, native, counted;
    direct.max_bytes = native.native.max_bytes = counted.max_entries = 1000;
    CHECK(mentions(THROWN_TEXT(articles(direct)), fix));
    CHECK(mentions(THROWN_TEXT(articles(native)), fix));
    articles cache(counted);
    CHECK(THROWN(cache.resize(10, 0)).empty() && mentions(THROWN_TEXT(cache.resize(0, 1)), fix));
}
