// Part of <oneflight/oneflight.hpp>: calls a batch loader, and gives its rows to the loads.
#ifndef ONEFLIGHT_CPP_BATCH_HPP
#define ONEFLIGHT_CPP_BATCH_HPP

#include <oneflight/cpp/loader.hpp>

namespace oneflight::detail
{

template <class Key, class Value, class Codec> class batch
{
    using keys = key_format<Key>;
    using single = loading<Key, Value, Codec>;
    using handles = std::vector<load<Value, Codec>>;

    template <class Function, class... More>
    using takes = std::is_invocable<const Function &, const std::vector<Key> &, More...>;

    template <class Rows, class = void> struct is_rows : std::false_type {
    };

    template <class Rows>
    struct is_rows<Rows, std::void_t<decltype(*std::begin(std::declval<Rows &>()))>>
        : std::is_class<std::remove_reference_t<decltype(*std::begin(std::declval<Rows &>()))>> {
    };

    template <class Function, class... More> static constexpr bool returns_rows()
    {
        if constexpr (takes<Function, More...>::value)
            return is_rows<
                std::invoke_result_t<const Function &, const std::vector<Key> &, More...>>::value;
        else
            return false;
    }

public:
    template <class Function> static constexpr bool check_form()
    {
        constexpr bool fits = [] {
            if constexpr (takes<Function>::value)
                return returns_rows<Function>();
            else
                return returns_rows<Function, handles &>();
        }();
        static_assert(fits, "A batch loader takes (const std::vector<Key> &), perhaps followed by "
                            "(std::vector<load> &), and returns a map or another range of pairs of "
                            "a key and a value. Threads share it, so it cannot be mutable.");
        return fits;
    }

    // Finishes all the loads. A key comes twice if a write beat its first load in the queue. A row
    // can be moved to only one load, so the loader is then called again for the rest.
    template <class Function>
    static void run(const Function &loader, oneflight_load *const *loads, std::size_t count)
    {
        for (std::size_t done = 0, end = 0; done < count; done = end) {
            auto thrown = thrown_by([&] {
                batch call;
                while (end < count && !call.by_key_.count(key_of(loads[end])))
                    call.add(loads[end++]);
                if constexpr (takes<Function>::value)
                    call.set_rows(loader(std::as_const(call.wanted_)), true);
                else
                    call.set_rows(loader(std::as_const(call.wanted_), call.handles_), false);
            });
            oneflight_status failure = ONEFLIGHT_OK;
            for (std::size_t i = done; thrown && failure != ONEFLIGHT_ENOMEM && i < end; i++)
                failure = fail(loads[i], std::exception_ptr(thrown));
            thrown = nullptr;
            for (std::size_t i = done; i < end; i++)
                oneflight_load_finish(loads[i], failure ? failure : conclude(loads[i], nullptr));
        }
    }

private:
    void add(oneflight_load *native)
    {
        by_key_.emplace(key_of(native), native);
        wanted_.push_back(keys::decode(key_of(native)));
        handles_.emplace_back(native);
    }

    template <class Rows> void set_rows(Rows rows, bool with_extra_rows)
    {
        // A container passes its constness on to its rows. A view does not, and its rows are not
        // ours to move.
        using row = std::remove_reference_t<decltype(*std::begin(std::as_const(rows)))>;
        auto take = [](auto &value) -> decltype(auto) {
            if constexpr (std::is_const_v<row>)
                return std::move(value);
            else
                return std::as_const(value);
        };
        std::vector<std::pair<std::string, std::optional<Value>>> extra;
        for (auto &&[key, named_value] : rows) {
            auto &value = named_value; // a lambda cannot capture a structured binding
            keys::encode(key, [&](std::string_view bytes) {
                if (auto found = by_key_.find(bytes); found != by_key_.end())
                    single::set(found->second, take(value));
                else if (with_extra_rows)
                    extra.emplace_back(bytes, take(value));
            });
        }
        if (oneflight_load *carrier = extra.empty() ? nullptr : carrier_of_extra_rows())
            for (auto &each : extra)
                if (each.second) // A row that cannot be stored must not fail the wanted ones.
                    thrown_by([&] {
                        also_set<Value, Codec>(carrier, each.first, std::move(*each.second));
                    });
    }

    // An extra row gets the TTL and tags of the load that offers it, and only if that has a value.
    // If the loads differ in those or one is private, none can speak for the row, and this is null.
    oneflight_load *carrier_of_extra_rows() const noexcept
    {
        oneflight_load *carrier = by_key_.begin()->second;
        for (const auto &[key, native] : by_key_) {
            if (!have_same_terms(carrier, native) || oneflight_load_is_private(native))
                return nullptr;
            if (oneflight_load_value(native, nullptr))
                carrier = native;
        }
        return carrier;
    }

    static bool have_same_terms(const oneflight_load *a, const oneflight_load *b) noexcept
    {
        for (std::size_t i = 0;; i++) {
            const char *in_a = oneflight_load_tag(a, i), *in_b = oneflight_load_tag(b, i);
            if (!in_a || !in_b)
                return in_a == in_b && oneflight_load_ttl(a) == oneflight_load_ttl(b);
            if (std::strcmp(in_a, in_b) != 0)
                return false;
        }
    }

    std::map<std::string_view, oneflight_load *> by_key_;
    std::vector<Key> wanted_;
    handles handles_;
};

} // namespace oneflight::detail

#endif
