// Part of <oneflight/oneflight.hpp>: how much memory a value counts toward max_bytes.
#ifndef ONEFLIGHT_CPP_WEIGHT_HPP
#define ONEFLIGHT_CPP_WEIGHT_HPP

#include <array>
#include <climits>
#include <cstdint>
#include <deque>
#include <forward_list>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <queue>
#include <set>
#include <stack>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <variant>
#include <vector>

namespace oneflight
{

namespace detail
{

template <class... Types> struct type_list {
};

// Describes a standard container, string or wrapper. `parts` lists the types that it holds, and
// owned(value) is the memory that it has outside its own sizeof. Other types have neither member.
template <class Value, class = void> struct contents {
};

template <class Value, class = void> inline constexpr bool is_standard = false;
template <class Value>
inline constexpr bool is_standard<Value, std::void_t<typename contents<Value>::parts>> = true;

} // namespace detail

// What an object counts toward max_bytes: its sizeof and the memory that it owns. That is known for
// the standard containers, strings and wrappers, and for types with a trivial destructor, which own
// nothing. A cache of any other type can have max_bytes only once this is specialised:
//
//     template <> struct oneflight::weight<page> {
//         std::size_t operator()(const page &p) const
//         {
//             return sizeof p + oneflight::owned_by(p.body, p.headers);
//         }
//     };
template <class Value> struct weight {
    using built_in = Value;

    std::size_t operator()([[maybe_unused]] const Value &value) const
    {
        if constexpr (detail::is_standard<Value>)
            return sizeof(Value) + detail::contents<Value>::owned(value);
        else
            return sizeof(Value);
    }
};

namespace detail
{

// A class that derives from another type's weight inherits `built_in`, but not with its own name.
template <class Value, class = void> inline constexpr bool has_own_weight = true;
template <class Value>
inline constexpr bool has_own_weight<
    Value, std::enable_if_t<std::is_same_v<typename weight<Value>::built_in, Value>>> = false;

// A pointer to a polymorphic class may lead to a derived one, which can own anything.
template <class Value>
inline constexpr bool owns_nothing =
    std::is_trivially_destructible_v<Value> && !std::is_polymorphic_v<Value>;

template <class... Parts> constexpr auto first_unweighed(type_list<Parts...>);

// Lists the type within Value that may own memory and has no weight, or nothing if there is none.
template <class Value> constexpr auto unweighed()
{
    if constexpr (!has_own_weight<Value> && is_standard<Value>)
        return first_unweighed(typename contents<Value>::parts());
    else if constexpr (has_own_weight<Value> || owns_nothing<Value>)
        return type_list<>();
    else
        return type_list<Value>();
}

template <class Value>
inline constexpr bool is_weighed = std::is_same_v<decltype(unweighed<Value>()), type_list<>>;

template <class Part, class... Rest> constexpr auto first_unweighed_of()
{
    if constexpr (is_weighed<Part> && sizeof...(Rest) > 0)
        return first_unweighed_of<Rest...>();
    else
        return unweighed<Part>();
}

template <class... Parts> constexpr auto first_unweighed(type_list<Parts...>)
{
    return first_unweighed_of<char, std::remove_cv_t<Parts>...>();
}

// The name of a type. The compiler gives it within this function's own, as "[Type = name]".
template <class Type> const char *signature_with() noexcept
{
    return __PRETTY_FUNCTION__;
}

template <class Type> std::string name_of(type_list<Type>)
{
    const std::string signature = signature_with<Type>(), before = "Type = ";
    std::size_t start = signature.find(before) + before.size();
    return signature.substr(start, signature.rfind(']') - start);
}

// Why a cache of such values cannot have max_bytes, and how to mend that.
template <class Value> std::string missing_weight()
{
    const std::string type = name_of(unweighed<Value>());
    return "max_bytes needs to know how much memory a value of type " + type +
           " owns. Add: template <> struct oneflight::weight<" + type +
           "> { std::size_t operator()(const " + type +
           " &value) const { return sizeof value + oneflight::owned_by(value.member, ...); } };";
}

// What a part owns beyond its sizeof, which the object around it has counted already.
template <class Part> std::size_t owned_by_part(const Part &part)
{
    std::size_t whole = weight<Part>()(part);
    return whole > sizeof(Part) ? whole - sizeof(Part) : 0;
}

// What malloc takes for a block: one word more, rounded up to two, and at least four. For a node of
// a list or a map, that is often more than its element.
constexpr std::size_t block_size(std::size_t size) noexcept
{
    constexpr std::size_t word = sizeof(void *);
    std::size_t rounded = (size + 3 * word - 1) / (2 * word) * (2 * word);
    return size == 0 ? 0 : rounded < 4 * word ? 4 * word : rounded;
}

template <class Element, class Range> std::size_t owned_by_elements(const Range &elements)
{
    std::size_t sum = 0;
    if constexpr (has_own_weight<Element> || is_standard<Element>)
        for (const Element &element : elements)
            sum += owned_by_part(element);
    return sum;
}

template <class Char, class... More> struct contents<std::basic_string<Char, More...>> {
    using parts = type_list<>;

    static std::size_t owned(const std::basic_string<Char, More...> &text)
    {
        // A short string keeps its characters within itself.
        auto offset =
            reinterpret_cast<std::uintptr_t>(text.data()) - reinterpret_cast<std::uintptr_t>(&text);
        return offset < sizeof text ? 0 : block_size((text.capacity() + 1) * sizeof(Char));
    }
};

template <class Element, class Allocator> struct contents<std::vector<Element, Allocator>> {
    using parts = type_list<Element>;

    static std::size_t owned(const std::vector<Element, Allocator> &elements)
    {
        if constexpr (std::is_same_v<Element, bool>)
            return block_size(elements.capacity() / CHAR_BIT);
        else
            return block_size(elements.capacity() * sizeof(Element)) +
                   owned_by_elements<Element>(elements);
    }
};

template <class Element, std::size_t Size> struct contents<std::array<Element, Size>> {
    using parts = type_list<Element>;

    static std::size_t owned(const std::array<Element, Size> &elements)
    {
        return owned_by_elements<std::remove_cv_t<Element>>(elements);
    }
};

// The sizes are those of libstdc++, whose deque has a chunk and an index even when it is empty.
template <class Element, class Allocator> struct contents<std::deque<Element, Allocator>> {
    using parts = type_list<Element>;

    static std::size_t owned(const std::deque<Element, Allocator> &elements)
    {
        constexpr std::size_t per_chunk = sizeof(Element) < 512 ? 512 / sizeof(Element) : 1;
        std::size_t chunks = elements.size() / per_chunk + 1;
        return chunks * block_size(per_chunk * sizeof(Element)) +
               block_size((chunks + 7) * sizeof(void *)) + owned_by_elements<Element>(elements);
    }
};

// A container with a block for each element, in which `Links` words stand before the element.
template <class Container, std::size_t Links> struct node_contents {
    using element = typename Container::value_type;
    using parts = type_list<element>;

    static std::size_t owned(const Container &elements)
    {
        std::size_t sum = 0;
        for (const element &each : elements)
            sum += block_size(Links * sizeof(void *) + sizeof each) + owned_by_part(each);
        return sum;
    }
};

// A node has a link and may have its hash, and there is a word for each bucket.
template <class Container> struct hashed_contents : node_contents<Container, 2> {
    static std::size_t owned(const Container &elements)
    {
        std::size_t buckets = elements.bucket_count() > 1 ? elements.bucket_count() : 0;
        return node_contents<Container, 2>::owned(elements) + block_size(buckets * sizeof(void *));
    }
};

// An adaptor shows its container only to a class that derives from it.
template <class Adaptor> struct adaptor_contents {
    using parts = type_list<typename Adaptor::container_type>;

    static std::size_t owned(const Adaptor &adaptor)
    {
        struct opened : Adaptor {
            using Adaptor::c;
        };
        return owned_by_part(adaptor.*&opened::c);
    }
};

// clang-format off
template <class... A> struct contents<std::forward_list<A...>> : node_contents<std::forward_list<A...>, 1> {};
template <class... A> struct contents<std::list<A...>> : node_contents<std::list<A...>, 2> {};
template <class... A> struct contents<std::set<A...>> : node_contents<std::set<A...>, 4> {};
template <class... A> struct contents<std::multiset<A...>> : node_contents<std::multiset<A...>, 4> {};
template <class... A> struct contents<std::map<A...>> : node_contents<std::map<A...>, 4> {};
template <class... A> struct contents<std::multimap<A...>> : node_contents<std::multimap<A...>, 4> {};
template <class... A> struct contents<std::unordered_set<A...>> : hashed_contents<std::unordered_set<A...>> {};
template <class... A> struct contents<std::unordered_multiset<A...>> : hashed_contents<std::unordered_multiset<A...>> {};
template <class... A> struct contents<std::unordered_map<A...>> : hashed_contents<std::unordered_map<A...>> {};
template <class... A> struct contents<std::unordered_multimap<A...>> : hashed_contents<std::unordered_multimap<A...>> {};
template <class... A> struct contents<std::stack<A...>> : adaptor_contents<std::stack<A...>> {};
template <class... A> struct contents<std::queue<A...>> : adaptor_contents<std::queue<A...>> {};
template <class... A> struct contents<std::priority_queue<A...>> : adaptor_contents<std::priority_queue<A...>> {};
// clang-format on

// A std::valarray is known by a member that only it has, because its header is slow to compile.
template <template <class> class Array, class Element>
struct contents<Array<Element>, std::void_t<decltype(std::declval<Array<Element>>().cshift(0))>> {
    using parts = type_list<Element>;

    static std::size_t owned(const Array<Element> &elements)
    {
        return block_size(elements.size() * sizeof(Element)) + owned_by_elements<Element>(elements);
    }
};

template <class Tuple, class... Parts> struct tuple_contents {
    using parts = type_list<Parts...>;

    static std::size_t owned(const Tuple &tuple)
    {
        return std::apply(
            [](const Parts &...each) { return (std::size_t() + ... + owned_by_part(each)); },
            tuple);
    }
};

template <class... Parts>
struct contents<std::tuple<Parts...>> : tuple_contents<std::tuple<Parts...>, Parts...> {
};

template <class First, class Second>
struct contents<std::pair<First, Second>>
    : tuple_contents<std::pair<First, Second>, First, Second> {
};

template <class Part> struct contents<std::optional<Part>> {
    using parts = type_list<Part>;

    static std::size_t owned(const std::optional<Part> &part)
    {
        return part ? owned_by_part(*part) : 0;
    }
};

template <class... Parts> struct contents<std::variant<Parts...>> {
    using parts = type_list<Parts...>;

    static std::size_t owned(const std::variant<Parts...> &any)
    {
        auto owned_by_one = [](const auto &part) { return owned_by_part(part); };
        return any.valueless_by_exception() ? 0 : std::visit(owned_by_one, any);
    }
};

// `Header` is the size of the counts that a shared pointer keeps with its object. An object that
// several values share counts in full for each, since any of them may be the last.
template <class Pointer, class Object, std::size_t Header> struct pointer_contents {
    using parts = type_list<Object>;

    static std::size_t owned(const Pointer &object)
    {
        return object ? block_size(Header + sizeof(Object)) + owned_by_part(*object) : 0;
    }
};

// The size is not known of an array, of an incomplete type, or of what a custom deleter frees.
template <class Object>
using if_sized =
    std::enable_if_t<std::is_object_v<Object> && !std::is_array_v<Object> && sizeof(Object) != 0>;

template <class Object>
struct contents<std::unique_ptr<Object>, if_sized<Object>>
    : pointer_contents<std::unique_ptr<Object>, Object, 0> {
};

template <class Object>
struct contents<std::shared_ptr<Object>, if_sized<Object>>
    : pointer_contents<std::shared_ptr<Object>, Object, 2 * sizeof(void *)> {
};

template <class Object> struct contents<std::weak_ptr<Object>> {
    using parts = type_list<>;

    static std::size_t owned(const std::weak_ptr<Object> &)
    {
        return 0;
    }
};

} // namespace detail

// The memory that these members own outside themselves, for a specialisation of `weight`.
template <class... Members> std::size_t owned_by(const Members &...members)
{
    static_assert(
        (detail::is_weighed<Members> && ...),
        "A member that is passed to owned_by may own memory but has no weight. Specialise "
        "oneflight::weight for its type, or add its size yourself.");
    return (std::size_t() + ... + detail::owned_by_part(members));
}

} // namespace oneflight

#endif
