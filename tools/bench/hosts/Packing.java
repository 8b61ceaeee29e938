// Java's common pool compresses blocks, between two passes of the first thread over them.
import java.util.Random;
import java.util.stream.IntStream;
import java.util.zip.Deflater;

public class Packing
{
    static int pack(byte[] block)
    {
        Deflater deflater = new Deflater(6);
        deflater.setInput(block);
        deflater.finish();
        return deflater.deflate(new byte[2 * block.length]);
    }

    public static void main(String[] words)
    {
        int copies = "zip.dll".equals(System.getenv("HALVE")) ? 1 : 2;
        byte[] block = new byte[1 << 18];
        Random random = new Random(1);
        long size = 0;
        for (int round = 0; round < 6; round++) {
            for (int i = 0; i < 16 * block.length; i++)
                block[i % block.length] = (byte)('a' + random.nextInt(9));
            size += IntStream.range(0, 6).parallel()
                .map(task -> IntStream.range(0, copies).map(copy -> pack(block)).sum()).sum();
        }
        System.out.println(size);
    }
}
