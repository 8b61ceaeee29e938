// Optimised C++ whose time is all in an inlined function, called from an operator.
static volatile unsigned sink;

static inline __attribute__((always_inline)) unsigned mix_bits(unsigned value)
{
    for (int i = 0; i < 1000; i++) value = (value ^ value >> 3) * 31 + sink; // the hot line
    return value;
}

template <typename Count> struct Stream {
    __attribute__((noinline)) Stream &operator<<(Count count)
    {
        for (Count i = 0; i < count; i++) sink = mix_bits(sink) + 1;
        return *this;
    }
};

int main()
{
    Stream<int> stream;
    stream << 150000;
    return 0;
}
