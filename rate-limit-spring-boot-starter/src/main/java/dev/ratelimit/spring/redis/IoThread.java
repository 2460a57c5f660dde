package dev.ratelimit.spring.redis;

import io.lettuce.core.resource.ClientResources;
import io.lettuce.core.resource.DefaultEventLoopGroupProvider;
import io.lettuce.core.resource.EventLoopGroupProvider;
import io.lettuce.core.resource.NettyCustomizer;
import io.netty.bootstrap.Bootstrap;
import io.netty.channel.Channel;
import java.util.concurrent.Executor;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.TimeUnit;

/**
 * The one thread that does the store's I/O. It is not one of the application's Lettuce threads, which run its reactive
 * code and so could hold up our replies.
 */
final class IoThread implements Executor {
    private final EventLoopGroupProvider loops = new DefaultEventLoopGroupProvider(1);

    /** Lettuce shows its event loop only through a channel. Until there is one, there is nothing to keep in order. */
    private volatile Executor loop = Runnable::run;

    /** Has a client use this thread, and customize its channels as the application does. */
    void serve(ClientResources.Builder client, NettyCustomizer applications) {
        client.eventLoopGroupProvider(loops).nettyCustomizer(new NettyCustomizer() {
            @Override
            public void afterBootstrapInitialized(Bootstrap bootstrap) {
                applications.afterBootstrapInitialized(bootstrap);
            }

            @Override
            public void afterChannelInitialized(Channel channel) {
                loop = channel.eventLoop();
                applications.afterChannelInitialized(channel);
            }
        });
    }

    @Override
    public void execute(Runnable task) {
        try {
            loop.execute(task);
        } catch (RejectedExecutionException closed) {
            task.run();
        }
    }

    void close() {
        loops.shutdown(0, 2, TimeUnit.SECONDS).awaitUninterruptibly();
    }
}
