// Total is compiled again once it is hot, and the sort is precompiled in the runtime.
using System;
using System.Runtime.CompilerServices;

static class Orders
{
    [MethodImpl(MethodImplOptions.NoInlining)]
    static ulong Total(ulong value)
    {
        for (int i = 0; i < 1000000; i++) value = (value ^ value >> 29) * 31 + 1;
        return value;
    }

    static void Main()
    {
        var values = new int[1000000];
        var random = new Random(1);
        for (int i = 0; i < values.Length; i++) values[i] = random.Next();
        Array.Sort(values);
        ulong total = (ulong)values[500];
        for (int i = 0; i < 300; i++) total = Total(total);
        Console.WriteLine(total);
    }
}
