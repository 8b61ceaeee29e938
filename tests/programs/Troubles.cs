// One way to burden .NET's runtime for each argument.
using System;
using System.IO;
using System.Runtime.CompilerServices;
using System.Threading;
using System.Threading.Tasks;

sealed class Link
{
    public Link Next;
}

static class Troubles
{
    static readonly object gate = new object();
    static Link chain;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Grow()
    {
        for (int i = 0; i < 6000000; i++) chain = new Link { Next = i % 2000000 == 0 ? null : chain };
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Refuse() => throw new FormatException();

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Queue()
    {
        for (int i = 0; i < 20; i++)
        {
            lock (gate) Thread.Sleep(10);
            Thread.Sleep(1);
        }
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Block(CountdownEvent all)
    {
        all.Signal();
        while (!all.IsSet) Thread.Sleep(20);
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Await(CountdownEvent all, TaskCompletionSource done)
    {
        if (all.Signal()) done.SetResult();
        done.Task.Wait();
    }

    static void Main(string[] words)
    {
        if (words[0] == "objects") Grow();
        if (words[0] == "serve") Console.WriteLine(Environment.ProcessId);
        while (words[0] == "serve" && !File.Exists("stop.txt")) Grow();
        if (words[0] == "shy" && Environment.GetEnvironmentVariable("DOTNET_EnableDiagnostics") != "0")
            Environment.Exit(5);
        for (int i = 0; i < 3000 && words[0] == "exception"; i++)
        {
            try { Refuse(); } catch (FormatException) { }
        }
        if (words[0] == "contention")
        {
            var other = new Thread(Queue);
            other.Start();
            Queue();
            other.Join();
        }
        if (words[0] == "awaiting")
        {
            var all = new CountdownEvent(4 * Environment.ProcessorCount + 4);
            var done = new TaskCompletionSource();
            for (int i = 0; i < all.InitialCount; i++) Task.Run(() => Await(all, done));
            all.Wait();
        }
        if (words[0] == "starvation")
        {
            var all = new CountdownEvent(Environment.ProcessorCount + 1);
            for (int i = 0; i < all.InitialCount; i++) Task.Run(() => Block(all));
            all.Wait();
        }
    }
}
