// Part of <oneflight/oneflight.hpp>: typed values as objects, or through a codec as bytes.
#ifndef ONEFLIGHT_CPP_VALUE_HPP
#define ONEFLIGHT_CPP_VALUE_HPP

#include <oneflight/cpp/error.hpp>
#include <oneflight/cpp/weight.hpp>

namespace oneflight
{

// A codec makes a cache keep bytes, which the Redis tier and snapshots need. `encode` returns
// anything with data() and size() in bytes. `decode` runs at each get, and the result holds what it
// returns: either the value, or a view of another type that points into the bytes.
struct string_codec {
    static std::string_view encode(const std::string &text) noexcept
    {
        return text;
    }

    static std::string_view decode(std::string_view bytes) noexcept
    {
        return bytes;
    }
};

namespace detail
{

template <class Type, template <class...> class Template> inline constexpr bool is_a = false;
template <template <class...> class Template, class... Arguments>
inline constexpr bool is_a<Template<Arguments...>, Template> = true;

template <class Type, class = void> inline constexpr bool is_span = false;
template <class Type>
inline constexpr bool is_span<Type, std::void_t<decltype(Type::extent)>> = true;

// The standard trait says that a container can be copied even if its elements cannot.
template <class Type> struct copyable {
    template <class... Parts> static constexpr bool all(type_list<Parts...>)
    {
        return (copyable<std::remove_cv_t<Parts>>::holds() && ...);
    }

    static constexpr bool holds()
    {
        if constexpr (is_standard<Type> && !is_a<Type, std::shared_ptr>)
            return std::is_copy_constructible_v<Type> && all(typename contents<Type>::parts());
        else
            return std::is_copy_constructible_v<Type>;
    }
};

// Whether an object of this type may point into memory that it does not own. Nothing can be told of
// a program's own class, so `OwnClasses` is the answer for those.
template <class Type, bool OwnClasses> struct view {
    template <class... Parts> static constexpr bool any(type_list<Parts...>)
    {
        return (view<std::remove_cv_t<Parts>, OwnClasses>::holds() || ...);
    }

    static constexpr bool holds()
    {
        if constexpr (is_standard<Type>)
            return any(typename contents<Type>::parts());
        else
            return std::is_pointer_v<Type> || is_a<Type, std::basic_string_view> || is_span<Type> ||
                   (OwnClasses && std::is_class_v<Type>);
    }
};

// Lists a type that can be made from what a codec has decoded, and that then needs the cached bytes
// no longer. The list is empty if there is no such type.
template <class Value, class Decoded> constexpr auto independent_type()
{
    if constexpr (!view<Decoded, !std::is_same_v<Decoded, Value>>::holds())
        return std::conditional_t<copyable<Decoded>::holds(), type_list<Decoded>, type_list<>>();
    else if constexpr (is_a<Decoded, std::basic_string_view>)
        return type_list<std::basic_string<typename Decoded::value_type>>();
    else if constexpr (!view<Value, false>::holds() &&
                       std::is_constructible_v<Value, const Decoded &>)
        return type_list<Value>();
    else
        return type_list<>();
}

template <class Copy, class From> Copy copy_as(type_list<Copy>, const From &from)
{
    return Copy(from);
}

template <class From> const From &copy_as(type_list<>, const From &from)
{
    static_assert(!std::is_same_v<From, From>,
                  "This value cannot be copied out of a temporary result, and would dangle. Give "
                  "the result a name first: auto result = cache.get(key); use(*result);");
    return from;
}

// How a cache keeps its values. `type` is what readers see, and read() gives a `pointer` to one.
// copy_type() is the argument for copy_as. store(value, bytes, object) passes the value to one of
// two functions, which have the forms of oneflight_load_set and oneflight_load_set_object.
template <class Value, class Codec> struct value_format {
    using type = std::decay_t<decltype(Codec::decode(std::string_view()))>;
    static constexpr bool is_inline = std::is_trivially_copyable_v<type>;
    using pointer = std::conditional_t<is_inline, std::optional<type>, std::shared_ptr<const type>>;

    static pointer read(const void *data, std::size_t size)
    {
        std::string_view bytes(static_cast<const char *>(data), size);
        if constexpr (is_inline)
            return Codec::decode(bytes);
        else
            return std::make_shared<const type>(Codec::decode(bytes));
    }

    static constexpr auto copy_type()
    {
        return independent_type<Value, type>();
    }

    static void check_limit(std::size_t) noexcept
    {
    }

    template <class Bytes, class Object>
    static oneflight_status store(Value &&value, Bytes &&set_bytes, Object &&)
    {
        const auto &bytes = Codec::encode(std::as_const(value));
        static_assert(sizeof *bytes.data() == 1, "A codec's encode must return bytes.");
        return set_bytes(bytes.data(), bytes.size());
    }
};

template <class Value> struct value_format<Value, void> {
    using type = Value;
    using pointer = const Value *;

    // An object has no size, so anything that has one was stored as bytes through the C API.
    static pointer read(const void *data, std::size_t size)
    {
        if (size != 0)
            throw std::system_error(ONEFLIGHT_EFORMAT, "a cache without a codec holds bytes");
        return static_cast<pointer>(data);
    }

    static constexpr auto copy_type()
    {
        return std::conditional_t<copyable<Value>::holds(), type_list<Value>, type_list<>>();
    }

    // Throws if the cache could not keep to this limit.
    static void check_limit([[maybe_unused]] std::size_t max_bytes)
    {
        if constexpr (!is_weighed<Value>)
            if (max_bytes != 0)
                throw std::system_error(ONEFLIGHT_EINVAL, missing_weight<Value>());
    }

    template <class Bytes, class Object>
    static oneflight_status store(Value &&value, Bytes &&, Object &&set_object)
    {
        std::size_t counted = weight<Value>()(value);
        return set_object(new Value(std::move(value)), counted, destroy<Value>);
    }
};

} // namespace detail

} // namespace oneflight

#endif
