package dev.ratelimit.benchmarks;

import dev.ratelimit.TimeSource;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.time.Duration;
import java.util.Arrays;
import java.util.Queue;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.LinkedBlockingQueue;

/**
 * Puts a server on loopback some way off: requests pass at once, and each reply is held back. Replies are held side by
 * side, as on a wire, so it adds delay and limits no throughput.
 */
final class Relay implements AutoCloseable {
    private record Reply(long dueNanos, Work sending) {}

    private interface Work {
        void run() throws IOException, InterruptedException;
    }

    private final ServerSocket listener = new ServerSocket(0, 500, InetAddress.getLoopbackAddress());
    private final ExecutorService threads = Executors.newCachedThreadPool();
    private final Queue<Socket> sockets = new ConcurrentLinkedQueue<>();

    /** All are held equally long, so they fall due in this order. */
    private final BlockingQueue<Reply> held = new LinkedBlockingQueue<>();

    Relay(int serverPort, Duration delay) throws IOException {
        start(this::release);
        start(() -> {
            while (true) {
                Socket client = opened(listener.accept());
                Socket server = opened(new Socket(InetAddress.getLoopbackAddress(), serverPort));
                start(() -> client.getInputStream().transferTo(server.getOutputStream()));
                start(() -> hold(server.getInputStream(), client.getOutputStream(), delay.toNanos()));
            }
        });
    }

    int port() {
        return listener.getLocalPort();
    }

    @Override
    public void close() throws IOException {
        threads.shutdownNow();
        listener.close();
        for (Socket socket : sockets) {
            socket.close();
        }
    }

    private Socket opened(Socket socket) throws IOException {
        socket.setTcpNoDelay(true);
        sockets.add(socket);
        return socket;
    }

    private void hold(InputStream server, OutputStream client, long delayNanos) throws IOException {
        byte[] buffer = new byte[65_536];
        for (int read; (read = server.read(buffer)) > 0; ) {
            byte[] bytes = Arrays.copyOf(buffer, read);
            held.add(new Reply(System.nanoTime() + delayNanos, () -> client.write(bytes)));
        }
    }

    private void release() throws InterruptedException {
        while (true) {
            Reply reply = held.take();
            TimeSource.system().sleep(reply.dueNanos - System.nanoTime());
            try {
                reply.sending.run();
            } catch (IOException clientIsGone) {
                // The other connections go on.
            }
        }
    }

    private void start(Work work) {
        threads.execute(() -> {
            try {
                work.run();
            } catch (IOException | InterruptedException closed) {
                // That is how its threads end.
            }
        });
    }
}
