package transport

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

const (
	quicScheme = KindQUIC + "://"
	tlsScheme  = KindTLS + "://"
	unixScheme = KindUnix + "://"

	maxAddrBytes = 512
	// maxHostIPs bounds how many of a name's addresses one dial tries.
	maxHostIPs = 8
)

type address struct {
	scheme string // empty for QUIC and then TLS
	host   string
	port   uint16
	path   string // in place of host and port, for a Unix socket
}

// CheckAddr returns an error unless addr is host:port, quic://host:port, tls://host:port or unix://path.
// It looks nothing up.
func CheckAddr(addr string) error {
	_, err := parseAddr(addr)
	return err
}

func parseAddr(text string) (address, error) {
	refuse := func(advice string) (address, error) {
		return address{}, fmt.Errorf("%.80q is not an address: %s", text, advice)
	}
	if len(text) > maxAddrBytes {
		return refuse(fmt.Sprintf("it is longer than %d bytes", maxAddrBytes))
	}
	scheme, rest := "", text
	if name, after, found := strings.Cut(text, "://"); found {
		scheme, rest = name+"://", after
	}
	switch scheme {
	case "", quicScheme, tlsScheme:
	case unixScheme:
		if rest == "" {
			return refuse("give the socket's path, as in unix:///run/ramify.sock")
		}
		return address{scheme: scheme, path: rest}, nil
	default:
		return refuse("use host:port, or start with quic://, tls:// or unix://")
	}
	host, portText, err := net.SplitHostPort(rest)
	if err != nil || host == "" || strings.ContainsAny(host, "/,@") || strings.ContainsFunc(host, unicode.IsSpace) {
		return refuse("give a host and a port, as in localhost:7420")
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil || port == 0 {
		return refuse("the port must be a number from 1 to 65535")
	}
	return address{scheme: scheme, host: host, port: uint16(port)}, nil
}

// lookUp returns at least one address. IPv4 comes first, because that is where a server listens by default.
func lookUp(ctx context.Context, host string) ([]netip.Addr, error) {
	if ip, err := netip.ParseAddr(host); err == nil && !ip.IsUnspecified() {
		return []netip.Addr{ip.Unmap()}, nil
	} else if err == nil || strings.EqualFold(host, "localhost") {
		// A small container may have no hosts file to say what localhost is.
		return []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}, nil
	}
	ips, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	if err != nil {
		return nil, err
	}
	for i, ip := range ips {
		ips[i] = ip.Unmap()
	}
	slices.SortStableFunc(ips, func(a, b netip.Addr) int { return a.BitLen() - b.BitLen() })
	return ips[:min(len(ips), maxHostIPs)], nil
}
