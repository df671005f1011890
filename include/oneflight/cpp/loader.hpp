// Part of <oneflight/oneflight.hpp>: calls the program's loaders, in whichever form they have.
#ifndef ONEFLIGHT_CPP_LOADER_HPP
#define ONEFLIGHT_CPP_LOADER_HPP

#include <oneflight/cpp/key.hpp>
#include <oneflight/cpp/load.hpp>

namespace oneflight
{

namespace detail
{

template <class Function> struct detached_loader {
    Function function;
};

template <class Function> Function &unwrapped(Function &loader) noexcept
{
    return loader;
}

template <class Function> Function &unwrapped(detached_loader<Function> &loader) noexcept
{
    return loader.function;
}

} // namespace detail

// Lets the loader of one get run after that get has returned, so it must capture no local variable
// by reference. A hit that sets off a refresh then returns at once, and does not run it first.
template <class Function> detail::detached_loader<Function> detached(Function loader)
{
    return {std::move(loader)};
}

namespace detail
{

inline std::string_view key_of(const oneflight_load *load) noexcept
{
    std::size_t size = 0;
    const char *key = oneflight_load_key(load, &size);
    return {key, size};
}

// Whether an argument is meant as a loader, because it is nothing else that can stand in its place.
// Its form is checked later, so that a wrong one gets a message and not a list of overloads.
template <class Argument, class... Others>
using if_loader = std::enable_if_t<!std::disjunction_v<
    std::is_convertible<Argument, duration>, std::is_convertible<Argument, request>,
    std::is_convertible<Argument, options>, std::is_base_of<Others, Argument>...>>;

template <class Key, class Value, class Codec> struct loading {
    using keys = key_format<Key>;
    using load_type = load<Value, Codec>;
    using promise_type = promise<Value, Codec>;

    template <class Function, class... More>
    using takes = std::is_invocable<Function, const Key &, More...>;

    template <class Function, class... More>
    using returns_value = std::is_invocable_r<std::optional<Value>, Function, const Key &, More...>;

    enum class form { none, key_only, with_load, with_promise };

    // The forms are tried one by one, for a generic lambda may not compile with a later one.
    template <class Function> static constexpr form form_of()
    {
        if constexpr (takes<Function>::value)
            return returns_value<Function>::value ? form::key_only : form::none;
        else if constexpr (takes<Function, load_type &>::value)
            return returns_value<Function, load_type &>::value ? form::with_load : form::none;
        else
            return takes<Function, promise_type>::value ? form::with_promise : form::none;
    }

    template <class Function> static constexpr bool check_form()
    {
        constexpr bool fits = form_of<const Function &>() != form::none;
        static_assert(
            fits, "A loader takes (const Key &) or (const Key &, load &) and returns a Value or "
                  "a std::optional<Value>, or it takes (const Key &, promise). Threads share it, "
                  "so it cannot be mutable.");
        return fits;
    }

    // A loader that takes a promise has nothing to return, unless it is a coroutine.
    template <class Function> static constexpr bool is_coroutine()
    {
        if constexpr (form_of<const Function &>() == form::with_promise)
            return !std::is_void_v<
                std::invoke_result_t<const Function &, const Key &, promise_type>>;
        else
            return false;
    }

    // Runs a loader within the gate. `owner` keeps the loader alive, and may be null. A promise
    // holds it until it answers. A coroutine uses its captures until it ends, which may be after
    // its answer or its cache, so its promise holds `owner` until the last copy is destroyed.
    template <class Function>
    static oneflight_status run(core &cache, oneflight_load *native, const Function &loader,
                                [[maybe_unused]] const std::shared_ptr<const void> &owner)
    {
        constexpr form its_form = form_of<const Function &>();
        if constexpr (its_form == form::with_promise) {
            std::optional<promise_type> answer;
            auto thrown = thrown_by([&] {
                auto kept = std::make_shared<kept_key>(key_of(native));
                if constexpr (is_coroutine<Function>())
                    kept->coroutine = owner;
                answer.emplace(std::make_shared<pending_load>(cache, native, kept, owner));
                loader(kept->key, promise_type(*answer));
            });
            if (!answer)
                return fail(native, std::move(thrown));
            if (thrown)
                answer->set_exception(std::move(thrown));
            return ONEFLIGHT_PENDING;
        } else {
            return conclude(native, thrown_by([&] {
                                const Key key = keys::decode(key_of(native));
                                load_type handle(native);
                                if constexpr (its_form == form::key_only)
                                    set(native, loader(key));
                                else
                                    set(native, loader(key, handle));
                            }));
        }
    }

    // A loader that has a promise is often a coroutine, which goes on using its key after it has
    // returned. The promise therefore keeps the key, and the bytes that a view of it points into.
    struct kept_key {
        explicit kept_key(std::string_view given) : bytes(given), key(keys::decode(bytes))
        {
        }

        const std::string bytes;
        const Key key;
        std::shared_ptr<const void> coroutine; // the loader itself, if it is one
    };

    static void set(oneflight_load *native, std::optional<Value> value)
    {
        if (value)
            set_value<Value, Codec>(native, std::move(*value));
    }

    // The loader of one get. A hit leaves it where it is, in the caller's frame. If a load that can
    // outlast the call needs it, it is moved to the heap, and that load gets a copy of this object.
    template <class Function> class own_loader
    {
    public:
        own_loader(core &cache, Function &function) noexcept : cache_(cache), function_(&function)
        {
        }

        void attach(oneflight_request &request, bool within_call) noexcept
        {
            request.input = &self_;
            request.input_size = sizeof self_;
            request.loader = run_once;
            if (within_call)
                request.flags |= ONEFLIGHT_LOAD_WITHIN_CALL;
            if (within_call && form_of<const Function &>() != form::with_promise)
                return;
            request.input_retain = [](void *input) {
                own_loader *&loader = *static_cast<own_loader **>(input);
                return !thrown_by([&] { loader = loader->new_copy(); });
            };
            request.input_release = [](void *input) { delete *static_cast<own_loader **>(input); };
        }

    private:
        own_loader *new_copy()
        {
            if (!moved_)
                moved_ = std::make_shared<const Function>(std::move(*function_));
            return new own_loader(*this);
        }

        static oneflight_status run_once(oneflight_load *native, void *)
        {
            own_loader &self =
                **static_cast<own_loader *const *>(oneflight_load_input(native, nullptr));
            gate::pass pass(self.cache_.running);
            if (!pass)
                return ONEFLIGHT_ECLOSED;
            // The captures are destroyed within the gate, for they may hold a share of the cache.
            const auto moved = std::move(self.moved_);
            return run<Function>(self.cache_, native, moved ? *moved : *self.function_, moved);
        }

        core &cache_;
        Function *function_;
        std::shared_ptr<const Function> moved_;
        own_loader *const self_ = this; // the request's input
    };

    // Calls `get` while `request` has this loader, which may be moved from.
    template <class Given, class Get>
    static void with_loader(core &cache, oneflight_request &request, Given &loader,
                            bool within_call, Get get)
    {
        using bare = std::remove_reference_t<decltype(unwrapped(loader))>;
        if constexpr (check_form<bare>()) {
            own_loader<bare> own(cache, unwrapped(loader));
            own.attach(request, within_call);
            get();
        }
    }
};

} // namespace detail

} // namespace oneflight

#endif
