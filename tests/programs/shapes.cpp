// Names as C++ programs have them: namespaces, classes, templates and a lambda.
namespace search
{
namespace
{
inline __attribute__((always_inline)) unsigned long long mix(unsigned long long value)
{
    for (int i = 0; i < 1000; i++) value = (value ^ value >> 29) * 31 + 1; // hot line
    return value;
}
} // namespace

class Index
{
    unsigned long long state = 1;

  public:
    void merge(int rounds);
    bool empty() const { return state == 0; }
};

__attribute__((noinline)) void Index::merge(int rounds)
{
    while (rounds--) state = mix(state);
}

template <class Step> __attribute__((noinline)) void repeat(long long count, Step step)
{
    while (count--) step();
}
} // namespace search

extern "C" int main(int argc, char ** /*unused*/)
{
    search::Index index;
    search::repeat(argc > 1 ? 1000000 : 200, [&] { index.merge(1000 * argc); });
    return static_cast<int>(index.empty());
}
