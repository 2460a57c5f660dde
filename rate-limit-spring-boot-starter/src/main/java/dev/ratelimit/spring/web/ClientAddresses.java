package dev.ratelimit.spring.web;

import dev.ratelimit.spring.config.InvalidRateLimitException;
import dev.ratelimit.spring.config.RateLimitProperties;
import java.net.Inet6Address;
import java.net.InetAddress;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.atomic.AtomicBoolean;
import org.apache.commons.logging.Log;
import org.apache.commons.logging.LogFactory;

/** Works out {@code clientIp} from a connection's peer, believing {@code X-Forwarded-For} only from trusted proxies. */
final class ClientAddresses {
    private static final Log log = LogFactory.getLog(ClientAddresses.class);
    private static final String PROPERTY = RateLimitProperties.PREFIX + ".web.trusted-proxies";
    private static final List<AddressRange> PRIVATE = ranges(List.of(
            "10.0.0.0/8",
            "172.16.0.0/12",
            "192.168.0.0/16",
            "100.64.0.0/10",
            "127.0.0.0/8",
            "169.254.0.0/16",
            "::1",
            "fc00::/7",
            "fe80::/10"));

    private final List<AddressRange> trustedProxies;
    private final int ipv6PrefixBits;
    private final AtomicBoolean warned = new AtomicBoolean();

    ClientAddresses(RateLimitProperties.Web properties) {
        this.trustedProxies = ranges(properties.trustedProxies());
        this.ipv6PrefixBits = properties.ipv6PrefixLength();
        if (ipv6PrefixBits < 1 || ipv6PrefixBits > 128) {
            throw new InvalidRateLimitException(
                    RateLimitProperties.PREFIX + ".web.ipv6-prefix-length", "it is " + ipv6PrefixBits, "Use 1 to 128");
        }
    }

    /** A peer with no IP address, as on a Unix socket, is "unknown". */
    String clientIp(Connection connection) {
        InetAddress peer = connection.peer();
        List<String> forwardedFor = connection.forwardedFor();
        if (peer == null) {
            return "unknown";
        }
        InetAddress client = forwardedFor.isEmpty() ? peer : behindProxies(peer, String.join(",", forwardedFor));
        // One IPv6 customer has a whole prefix of addresses to call from.
        return client instanceof Inet6Address
                ? AddressRange.of(client, ipv6PrefixBits).toIpv6Text()
                : client.getHostAddress();
    }

    // From the right: each proxy appends its own peer, and whatever is left of the last trusted one is the client's
    // say.
    private InetAddress behindProxies(InetAddress peer, String hops) {
        if (!isIn(trustedProxies, peer) && isIn(PRIVATE, peer) && warned.compareAndSet(false, true)) {
            log.warn(peer.getHostAddress() + " sends " + Connection.FORWARDED_FOR
                    + " but is not trusted, so all its clients share one allowance. If it is your proxy, add it to "
                    + PROPERTY + ".");
        }
        InetAddress client = peer;
        for (int end = hops.length(); end > 0 && isIn(trustedProxies, client); ) {
            int comma = hops.lastIndexOf(',', end - 1);
            InetAddress hop = AddressRange.parseAddress(hops.substring(comma + 1, end));
            if (hop == null) {
                break;
            }
            client = hop;
            end = comma;
        }
        return client;
    }

    private static boolean isIn(List<AddressRange> ranges, InetAddress address) {
        return ranges.stream().anyMatch(range -> range.contains(address));
    }

    private static List<AddressRange> ranges(List<String> texts) {
        List<AddressRange> ranges = new ArrayList<>();
        for (String text : texts) {
            AddressRange range = AddressRange.parse(text);
            if (range == null) {
                throw new InvalidRateLimitException(
                        PROPERTY, "'" + text + "' is no IP address or range", "Write it like 10.0.0.0/8 or 192.0.2.1");
            }
            ranges.add(range);
        }
        return ranges;
    }
}
