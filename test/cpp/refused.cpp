// Programs that must not compile, each with a single message: see check_refused.py.
#include <oneflight/oneflight.hpp>

using names = oneflight::cache<int, std::string>;
template <class Key> using keyed = oneflight::cache<Key, int>;
template <class Value> using result = oneflight::result<Value>;

struct padded {
    char kind;
    int id;
};

void keys()
{
    keyed<padded>().get({});                  // refused: specialise oneflight::key_traits
    keyed<const char *>().clear();            // refused: specialise oneflight::key_traits
    keyed<std::tuple<int, double>>().clear(); // refused: specialise oneflight::key_traits
    keyed<std::array<float, 2>>().get({});    // refused: specialise oneflight::key_traits
}

void loaders(names &cache)
{
    names no_key([] { return "v"; });                         // refused: A loader takes
    names wrong_key([](const std::string &) { return "v"; }); // refused: A loader takes
    names wrong_value([](int) { return 1.5; });               // refused: A loader takes
    names no_value([](int, names::load &) {});                // refused: A loader takes
    names changes([n = 0](int) mutable { return n++, "v"; }); // refused: A loader takes
    cache.get(1, [] { return "v"; });                         // refused: A loader takes
    cache.try_get(1, oneflight::detached([](int) {}));        // refused: A loader takes
    auto callback = [](const names::result &) {};
    auto nothing = [](int) {};
    cache.get_async(1, nothing, callback); // refused: A loader takes
    cache.get_async(1, nothing);           // refused: A callback takes

    names::callbacks many;
    many.load_many = [](int) { return "v"; }; // refused: A batch loader takes
    many.load_many = [](const std::vector<int> &ids) {
        return ids;
    }; // refused: A batch loader takes
}

struct row {
    std::string name;
};

struct row_view {
    std::string_view name;
};

struct row_codec {
    static std::string encode(const row &);
    static row_view decode(std::string_view);
};

void temporaries()
{
    *result<std::unique_ptr<int>>();                     // refused: Give the result a name
    result<std::vector<std::unique_ptr<int>>>().value(); // refused: Give the result a name
    (void)oneflight::result<row, row_codec>()->name;     // refused: Give the result a name
}

void weights(const std::vector<row> &rows)
{
    oneflight::owned_by(rows); // refused: may own memory but has no weight
}
