// A relay on Netty with no login and no storage: the least that a chat server on it could do.
//
// A client connects to /USER and gets an empty frame. It sends an id (8 bytes), a receiver (4 bytes,
// or -1 for everyone) and a body. The receivers get the body, and the sender gets the id back.
import io.netty.bootstrap.ServerBootstrap;
import io.netty.buffer.ByteBuf;
import io.netty.channel.*;
import io.netty.channel.nio.NioEventLoopGroup;
import io.netty.channel.socket.nio.NioServerSocketChannel;
import io.netty.handler.codec.http.*;
import io.netty.handler.codec.http.websocketx.*;
import java.util.*;

public class Relay extends SimpleChannelInboundHandler<BinaryWebSocketFrame> {
    // One event loop serves every channel, so these need no lock.
    private static final Map<Integer, Channel> online = new HashMap<>();
    private static final Set<Channel> unflushed = new HashSet<>();

    public static void main(String[] arguments) throws InterruptedException {
        var protocol = WebSocketServerProtocolConfig.newBuilder().websocketPath("/").checkStartsWith(true).build();
        var pipeline = new ChannelInitializer<Channel>() {
            @Override
            protected void initChannel(Channel channel) {
                channel.pipeline().addLast(new HttpServerCodec(), new HttpObjectAggregator(8192));
                channel.pipeline().addLast(new WebSocketServerProtocolHandler(protocol), new Relay());
            }
        };
        var server = new ServerBootstrap().group(new NioEventLoopGroup(1)).channel(NioServerSocketChannel.class);
        server.option(ChannelOption.SO_BACKLOG, 4096).childOption(ChannelOption.TCP_NODELAY, true);
        server.childHandler(pipeline).bind("127.0.0.1", Integer.parseInt(arguments[0])).sync();
    }

    @Override
    public void userEventTriggered(ChannelHandlerContext context, Object event) {
        if (event instanceof WebSocketServerProtocolHandler.HandshakeComplete handshake) {
            Integer user = Integer.valueOf(handshake.requestUri().substring(1));
            online.put(user, context.channel());
            context.channel().closeFuture().addListener(closed -> online.remove(user, context.channel()));
            context.writeAndFlush(new BinaryWebSocketFrame());
        }
    }

    @Override
    protected void channelRead0(ChannelHandlerContext context, BinaryWebSocketFrame frame) {
        ByteBuf content = frame.content(), id = content.readSlice(8);
        int receiver = content.readInt();
        for (Channel channel : receiver < 0 ? online.values() : List.of(online.get(receiver))) {
            queue(channel, content);
        }
        queue(context.channel(), id);
    }

    // Flushing once for each turn of the loop, not for each frame, is what Netty advises for throughput.
    private static void queue(Channel channel, ByteBuf bytes) {
        if (unflushed.isEmpty()) {
            channel.eventLoop().execute(() -> {
                unflushed.forEach(Channel::flush);
                unflushed.clear();
            });
        }
        unflushed.add(channel);
        channel.write(new BinaryWebSocketFrame(bytes.retainedDuplicate()), channel.voidPromise());
    }

    @Override
    public void exceptionCaught(ChannelHandlerContext context, Throwable cause) {
        context.close();
    }
}
