// Part of <oneflight/oneflight.hpp>: typed keys as bytes.
//
// The encoding will not change, for snapshots and Redis keep it. An integer or an enum is its bytes
// in memory, a string is its characters, and a tuple or a pair is oneflight_key_join of its parts.
// An array of integers or enums is its bytes in memory, and any other array is joined like a tuple.
#ifndef ONEFLIGHT_CPP_KEY_HPP
#define ONEFLIGHT_CPP_KEY_HPP

#include <oneflight/cpp/error.hpp>

#include <array>
#include <cstring>
#include <memory>
#include <optional>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>

namespace oneflight
{

// Specialise this to make a type of your own a key, by way of one that is a key already:
//
//     template <> struct oneflight::key_traits<page> {
//         using as = std::tuple<std::string_view, int>;
//         static as encode(const page &p) { return {p.path, p.revision}; }
//         static page decode(const as &a) { return {std::string(std::get<0>(a)), std::get<1>(a)}; }
//     };
template <class Key> struct key_traits {
    using unspecialised = Key;
};

namespace detail
{

[[noreturn]] inline void throw_foreign_key()
{
    throw std::system_error(ONEFLIGHT_EINVAL, "the cache has a key that is not of its key type");
}

// For each kind of key: `view` is how it is passed without a copy; encode(key, use) calls `use`
// with its bytes, which last for that call; and decode(bytes) gives it back.
template <class Key, class = void> struct key_format;

template <class Key, class = void> inline constexpr bool has_traits = true;
template <class Key>
inline constexpr bool has_traits<Key, std::void_t<typename key_traits<Key>::unspecialised>> = false;

template <class Key>
inline constexpr bool is_number = std::is_integral_v<Key> || std::is_enum_v<Key>;

// A type that is no key. Its members keep the message from being followed by other errors.
template <class Key> struct no_format {
    static_assert(
        !std::is_same_v<Key, Key>,
        "A key is an integer, an enum, a std::string, a std::string_view, or a tuple, pair "
        "or array of keys. For any other type, specialise oneflight::key_traits.");
    using view = const Key &;

    template <class Use> static auto encode(view, Use &&use)
    {
        return use(std::string_view());
    }

    static Key decode(std::string_view);
};

template <class Key> struct mapped_format {
    using traits = key_traits<Key>;
    using format = key_format<typename traits::as>;
    using view = const Key &;

    template <class Use> static auto encode(view key, Use &&use)
    {
        return format::encode(traits::encode(key), use);
    }

    static Key decode(std::string_view bytes)
    {
        return traits::decode(format::decode(bytes));
    }
};

template <class Key, class>
struct key_format : std::conditional_t<has_traits<Key>, mapped_format<Key>, no_format<Key>> {
};

template <class Key> struct key_format<Key, std::enable_if_t<is_number<Key>>> {
    using view = Key;

    template <class Use> static auto encode(view key, Use &&use)
    {
        return use(std::string_view(reinterpret_cast<const char *>(&key), sizeof key));
    }

    static Key decode(std::string_view bytes)
    {
        std::conditional_t<std::is_same_v<Key, bool>, unsigned char, Key> key;
        if (bytes.size() != sizeof key)
            throw_foreign_key();
        std::memcpy(&key, bytes.data(), sizeof key);
        return key;
    }
};

template <class Key>
struct key_format<Key, std::enable_if_t<std::is_same_v<Key, std::string> ||
                                        std::is_same_v<Key, std::string_view>>> {
    using view = std::string_view;

    template <class Use> static auto encode(view key, Use &&use)
    {
        return use(key);
    }

    static Key decode(std::string_view bytes)
    {
        return Key(bytes);
    }
};

// Collects the bytes of a key, and allocates only if there are more than 256.
class key_buffer
{
public:
    void append(std::string_view bytes)
    {
        if (large_.empty() && bytes.size() <= sizeof small_ - size_) {
            size_ += bytes.copy(small_ + size_, bytes.size());
        } else {
            large_.append(small_, std::exchange(size_, 0));
            large_.append(bytes);
        }
    }

    std::string_view bytes() const noexcept
    {
        return large_.empty() ? std::string_view(small_, size_) : large_;
    }

private:
    std::size_t size_ = 0;
    char small_[256];
    std::string large_;
};

// Refers to a Part, or keeps the one made from an argument of another type. A plain reference would
// bind to a temporary that dies with the constructor of the tuple around it.
template <class Part> class part_reference
{
public:
    part_reference(const Part &part) noexcept : given_(std::addressof(part))
    {
    }

    template <class From,
              std::enable_if_t<!std::is_same_v<std::decay_t<From>, Part> &&
                                   !std::is_same_v<std::decay_t<From>, part_reference> &&
                                   std::is_convertible_v<From, Part>,
                               int> = 0>
    part_reference(From &&from) : converted_(std::in_place, std::forward<From>(from))
    {
    }

    operator const Part &() const noexcept
    {
        return converted_ ? *converted_ : *given_;
    }

private:
    const Part *given_ = nullptr;
    std::optional<Part> converted_;
};

template <class Part, class View = typename key_format<Part>::view>
using part_view = std::conditional_t<std::is_reference_v<View>, part_reference<Part>, View>;

// Appends a part of a joined key. If its size does not fit in two bytes, the key becomes so long
// that the library refuses it.
template <class Part, class View> void append_part(key_buffer &buffer, const View &part)
{
    key_format<Part>::encode(part, [&](std::string_view bytes) {
        const char size[] = {static_cast<char>(bytes.size() >> 8), static_cast<char>(bytes.size())};
        buffer.append({size, sizeof size});
        buffer.append(bytes.substr(0, ONEFLIGHT_MAX_KEY_SIZE));
    });
}

// Removes `size` bytes from the front of `bytes`, and returns them.
inline std::string_view take_bytes(std::string_view &bytes, std::size_t size)
{
    if (size > bytes.size())
        throw_foreign_key();
    return std::exchange(bytes, bytes.substr(size)).substr(0, size);
}

template <class Part> Part take_part(std::string_view &bytes)
{
    std::string_view size = take_bytes(bytes, 2);
    return key_format<Part>::decode(take_bytes(bytes, static_cast<unsigned char>(size[0]) * 256U +
                                                          static_cast<unsigned char>(size[1])));
}

template <template <class...> class Tuple, class... Parts> struct joined_format {
    using view = Tuple<part_view<Parts>...>;

    template <class Use> static auto encode(const view &key, Use &&use)
    {
        key_buffer buffer;
        std::apply([&](const auto &...parts) { (append_part<Parts>(buffer, parts), ...); }, key);
        return use(buffer.bytes());
    }

    static Tuple<Parts...> decode(std::string_view bytes)
    {
        Tuple<Parts...> key{take_part<Parts>(bytes)...}; // braces evaluate the parts in order
        if (!bytes.empty())
            throw_foreign_key();
        return key;
    }
};

template <class... Parts>
struct key_format<std::tuple<Parts...>> : joined_format<std::tuple, Parts...> {
};

template <class First, class Second>
struct key_format<std::pair<First, Second>> : joined_format<std::pair, First, Second> {
};

template <class Part, std::size_t Size> struct array_format {
    using key_type = std::array<Part, Size>;
    using view = const key_type &;

    template <class Use> static auto encode(view key, Use &&use)
    {
        if constexpr (is_number<Part>) {
            return use(
                std::string_view(reinterpret_cast<const char *>(key.data()), Size * sizeof(Part)));
        } else {
            key_buffer buffer;
            for (const Part &part : key)
                append_part<Part>(buffer, part);
            return use(buffer.bytes());
        }
    }

    static key_type decode(std::string_view bytes)
    {
        key_type key = take_all(bytes, std::make_index_sequence<Size>());
        if (!bytes.empty())
            throw_foreign_key();
        return key;
    }

    template <std::size_t... Index>
    static key_type take_all([[maybe_unused]] std::string_view &bytes,
                             std::index_sequence<Index...>)
    {
        if constexpr (is_number<Part>) {
            key_type key{};
            for (Part &part : key)
                part = key_format<Part>::decode(take_bytes(bytes, sizeof(Part)));
            return key;
        } else {
            return {{(void(Index), take_part<Part>(bytes))...}};
        }
    }
};

// A program's own key_traits for an array come first, for its stored keys have that encoding.
template <class Part, std::size_t Size>
struct key_format<std::array<Part, Size>>
    : std::conditional_t<has_traits<std::array<Part, Size>>, mapped_format<std::array<Part, Size>>,
                         array_format<Part, Size>> {
};

} // namespace detail

// A key as an argument: a std::string_view for a std::string, and likewise within tuples.
template <class Key> using key_view = typename detail::key_format<Key>::view;

// The key as the C API knows it.
template <class Key> std::string key_bytes(key_view<Key> key)
{
    return detail::key_format<Key>::encode(
        key, [](std::string_view bytes) { return std::string(bytes); });
}

} // namespace oneflight

#endif
