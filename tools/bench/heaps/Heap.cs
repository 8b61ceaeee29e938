// Sites that allocate. The one that HALVE names uses each object twice. The program prints the bytes
// that each site has asked for.
using System;
using System.Runtime.CompilerServices;

sealed class Order
{
    public long Number, Price, Count;
}

static class Heap
{
    static readonly object[] kept = new object[4096];
    static ulong value;

    [MethodImpl(MethodImplOptions.NoInlining | MethodImplOptions.AggressiveOptimization)]
    static void Think(int steps)
    {
        ulong own = value;
        while (steps-- > 0) own = (own ^ own >> 29) * 31 + 1;
        value = own;
    }

    [MethodImpl(MethodImplOptions.NoInlining | MethodImplOptions.AggressiveOptimization)]
    static void Orders(int every)
    {
        object last = null;
        for (int i = 0; i < 20000000; i++)
        {
            if ((i & (every - 1)) == 0) last = new Order { Number = i, Price = 2, Count = 1 };
            kept[i % kept.Length] = last;
            Think(6);
        }
    }

    [MethodImpl(MethodImplOptions.NoInlining | MethodImplOptions.AggressiveOptimization)]
    static void Buffers(int every)
    {
        for (int i = 0; i < 100000; i++)
        {
            if ((i & (every - 1)) == 0) kept[0] = new byte[20000];
            Think(1500);
        }
    }

    static void Run(string name, Action<int> site)
    {
        int every = Environment.GetEnvironmentVariable("HALVE") == name ? 2 : 1;
        long before = GC.GetAllocatedBytesForCurrentThread();
        site(every);
        long bytes = GC.GetAllocatedBytesForCurrentThread() - before;
        Console.WriteLine(name + " " + bytes);
    }

    static void Main()
    {
        Run("Orders", Orders);
        Run("Buffers", Buffers);
    }
}
