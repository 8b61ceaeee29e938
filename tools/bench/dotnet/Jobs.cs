// Parallel.For with a serial part, and two stages with a channel between them.
using System;
using System.Runtime.CompilerServices;
using System.Threading.Channels;
using System.Threading.Tasks;

static class Jobs
{
    static readonly string halved = Environment.GetEnvironmentVariable("HALVE");

    static int Steps(string name, int count) => name == halved ? count / 2 : count;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static ulong Shade(ulong value, int steps)
    {
        for (int i = 0; i < steps; i++) value = (value ^ value >> 29) * 31 + 1;
        return value;
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static ulong Merge(ulong value, int steps)
    {
        for (int i = 0; i < steps; i++) value = (value ^ value >> 27) * 33 + 1;
        return value;
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static ulong Produce(ulong value, int steps)
    {
        for (int i = 0; i < steps; i++) value = (value ^ value >> 25) * 35 + 1;
        return value;
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static ulong Consume(ulong value, int steps)
    {
        for (int i = 0; i < steps; i++) value = (value ^ value >> 23) * 37 + 1;
        return value;
    }

    static ulong RunFrames()
    {
        var tiles = new ulong[32];
        ulong total = 0;
        for (int frame = 0; frame < 10; frame++)
        {
            Parallel.For(0, tiles.Length, i => tiles[i] = Shade((ulong)i, Steps("Shade", 4000000)));
            total = Merge(total + tiles[frame], Steps("Merge", 50000000));
        }
        return total;
    }

    static async Task<ulong> RunStages()
    {
        var channel = Channel.CreateBounded<ulong>(8);
        var producer = Task.Run(async () =>
        {
            for (ulong i = 0; i < 200; i++)
                await channel.Writer.WriteAsync(Produce(i, Steps("Produce", 2000000)));
            channel.Writer.Complete();
        });
        ulong total = 0;
        await foreach (ulong item in channel.Reader.ReadAllAsync())
            total += Consume(item, Steps("Consume", 5000000));
        await producer;
        return total;
    }

    static void Main(string[] words) =>
        Console.WriteLine(words[0] == "parallel" ? RunFrames() : RunStages().Result);
}
