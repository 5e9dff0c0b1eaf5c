// Namespaces, templates, virtual calls and overloads, with unwind tables.
#include "shapes.hpp"

extern "C" {
#include "proto/proto.h"

// Stands in for the C++ and C runtimes, which the unwinder would otherwise bring in.
void abort()
{
    for (;;) {
    }
}

void __cxa_pure_virtual() { abort(); }
}

#define KEEP [[gnu::noipa]]

namespace util {

template <typename T, unsigned Capacity> class Ring {
public:
    KEEP void push(T value) { items_[next_++ % Capacity] = value; }

    KEEP T sum() const
    {
        T total{};
        for (T item : items_)
            total += item;
        return total;
    }

private:
    T items_[Capacity];
    unsigned next_;
};

template <typename T> KEEP T larger(T left, T right) { return left < right ? right : left; }

template <typename Action> KEEP void repeat(unsigned times, Action action)
{
    while (times--)
        action(times);
}

} // namespace util

namespace io::console {

KEEP void print(int value) { proto_number(value); }
KEEP void print(const char *text) { proto_text(text); }

KEEP void print(const geometry::Shape &shape)
{
    print(shape.name());
    print(" of area ");
    print(shape.area());
}

} // namespace io::console

namespace {

geometry::Rectangle panel(4, 3);
geometry::Circle dial(5);
util::Ring<int, 16> areas;
util::Ring<short, 8> factors;
util::Ring<unsigned char, 50> keys;

KEEP geometry::Shape &choose(unsigned key)
{
    if (key & 1)
        return panel;
    return dial;
}

} // namespace

int main()
{
    using io::console::print;
    for (;;) {
        unsigned key = proto_receive();
        geometry::Shape &shape = choose(key);
        keys.push(key);
        factors.push(util::larger<short>(key >> 4, 1));
        shape.scale(factors.sum());
        areas.push(shape.area());
        util::repeat(keys.sum(), [&](unsigned) { print(shape); });
        print(panel < dial ? "the dial is larger\n" : "the panel is larger\n");
        print(util::larger(areas.sum(), 0) + int(util::larger(key, 9u)));
    }
}
