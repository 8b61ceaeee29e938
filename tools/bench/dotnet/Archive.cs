// Tasks compress blocks with Brotli, and the first thread sorts each batch's index afterwards.
using System;
using System.IO;
using System.IO.Compression;
using System.Linq;
using System.Threading.Tasks;

static class Archive
{
    static readonly int copies = Environment.GetEnvironmentVariable("HALVE")?.Length > 0 ? 1 : 2;

    static int Pack(byte[] block)
    {
        int size = 0;
        for (int i = 0; i < copies; i++)
            BrotliEncoder.TryCompress(block, new byte[block.Length], out size, 7, 20);
        return size;
    }

    static void Main()
    {
        byte[] block = File.ReadAllBytes("text.txt")[..(1 << 19)];
        var random = new Random(1);
        for (int batch = 0; batch < 6; batch++)
        {
            Task.WaitAll(Enumerable.Range(0, 5).Select(_ => Task.Run(() => Pack(block))).ToArray());
            var index = new int[400000];
            for (int i = 0; i < index.Length; i++) index[i] = random.Next();
            Array.Sort(index);
        }
    }
}
