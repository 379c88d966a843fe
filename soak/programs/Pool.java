import java.util.*;
import java.util.concurrent.*;

/** The compiler, the JIT and the collector, with the faults that the JVM handles: null pointers and full stacks. */
public class Pool {
    static int descend(int depth) { return descend(depth + 1) + 1; }

    static long work(int seed) {
        var random = new Random(seed);
        var map = new TreeMap<Integer, String>();
        long total = 0;
        for (int i = 0; i < 20_000; i++) {
            map.put(random.nextInt(5000), "value " + i);
            try { total += map.get(random.nextInt(5000)).length(); } catch (NullPointerException e) { total++; }
        }
        try { descend(0); } catch (StackOverflowError e) { total++; }
        return total;
    }

    public static void main(String[] words) throws Exception {
        var pool = Executors.newFixedThreadPool(4);
        var results = new ArrayList<Future<Long>>();
        for (int i = 0; i < 12; i++) { int seed = i; results.add(pool.submit(() -> work(seed))); }
        for (var result : results) System.out.println(result.get());
        pool.shutdown();
        System.out.println(new ProcessBuilder("true").start().waitFor());
    }
}
