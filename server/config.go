package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/transport"
	httpdoor "github.com/ramify-mq/ramify/server/door/http"
	"github.com/ramify-mq/ramify/server/loop"
	"github.com/ramify-mq/ramify/server/membership"
	"github.com/ramify-mq/ramify/storage"
)

// DefaultListen is where a node or a proxy listens unless it is told.
const DefaultListen = membership.DefaultListen

// MinMemory is the least that a server can be given.
const MinMemory = 64 << 20

const defaultMemory = 1 << 30

// Settings is the part of a Config that a node remembers.
type Settings = membership.Settings

// Config is what nodes and proxies have in common. A field that is left empty has its default,
// but a node that has run before keeps its Name, Listen and Advertise.
type Config struct {
	Settings
	// These stand in for Memory and HTTP, and are not remembered. With neither HTTP nor HTTPUnlessSet there is no HTTP listener.
	MemoryUnlessSet int64
	HTTPUnlessSet   string
	// Join is a token. Without one a new node founds a cluster.
	Join string
	// JoinAt is asked before the addresses in the token, which may be out of date. A member looks there for nodes that have moved.
	JoinAt []string
	Logger *zap.Logger
	// Network is set only in tests.
	Network Network
	// Sizes is set only in tests.
	Sizes loop.Sizes
	// WallClock is set only in tests, which make it wrong. Durations are measured without it.
	WallClock func() time.Time
}

// NodeConfig is what a node needs.
type NodeConfig struct {
	Config
	Data string
	// Repeat takes the other settings from the last start too.
	Repeat bool
	// OnlyVariables says that there are settings beside Data, and that all came from the environment. NameIsVariable says so of Name.
	OnlyVariables, NameIsVariable bool
	// Copies is 3 or 5, and counts when a cluster is founded.
	Copies       int
	SegmentBytes int64
	// CertificateLifetime is set only in tests. It counts for the certificates that this node signs for proxies.
	CertificateLifetime time.Duration
	// FS is set only in tests.
	FS storage.FS
}

// ProxyConfig is what a proxy needs.
type ProxyConfig struct {
	Config
	// Upstream, if given, is the only nodes or proxies that it attaches to.
	Upstream []string
	// TokenSource, if set, gives the token that is to replace Join, before that expires and when it is refused.
	TokenSource func(context.Context) (string, error)
}

// Network makes connections.
type Network interface {
	Listen(hostport string, conf *tls.Config, resetKey [32]byte) (transport.Listener, error)
	Dial(ctx context.Context, addr string, conf *tls.Config) (transport.Conn, error)
}

type realNetwork struct{ server *Server }

func (n realNetwork) Listen(hostport string, conf *tls.Config, resetKey [32]byte) (transport.Listener, error) {
	limits := n.server.listenerLimits()
	limits.Web = n.server.serveMainPort()
	return transport.Listen(hostport, conf, resetKey, limits)
}

func (realNetwork) Dial(ctx context.Context, addr string, conf *tls.Config) (transport.Conn, error) {
	return transport.Dial(ctx, addr, conf)
}

func invalid(format string, args ...any) error {
	return model.Errorf(model.CodeInvalid, format, args...)
}

func (c *Config) check() error {
	if c.Logger == nil {
		c.Logger = zap.NewNop()
	}
	if min(c.MaxConnections, c.MaxConsumers, c.MaxHandshakes) < 0 || max(c.MaxConnections, c.MaxConsumers, c.MaxHandshakes) > 1e9 {
		return invalid("--max-connections, --max-consumers and --max-handshakes are from 1 to 1,000,000,000")
	}
	if _, _, err := net.SplitHostPort(cmp.Or(c.Listen, DefaultListen)); err != nil {
		return invalid("--listen needs HOST:PORT: %v", err)
	}
	if c.Advertise != "" && (strings.Contains(c.Advertise, "://") || transport.CheckAddr(c.Advertise) != nil) {
		return invalid("--advertise needs HOST:PORT, not %.300q", c.Advertise)
	}
	for _, addr := range c.JoinAt {
		if err := transport.CheckAddr(addr); err != nil {
			return invalid("--server: %v", err)
		}
	}
	if c.Transport != "" && c.Transport != transport.KindQUIC && c.Transport != transport.KindTLS {
		return invalid("--transport is quic or tls, not %.20q", c.Transport)
	}
	if c.Memory != 0 && c.Memory < MinMemory {
		return invalid("--memory must be at least 64 MiB")
	}
	if err := c.checkDoors(); err != nil {
		return err
	}
	if c.Name != "" {
		return model.CheckName("server", c.Name)
	}
	return nil
}

// noOrigins, alone in Config.HTTPOrigins, allows no origin.
const noOrigins = "none"

func (c *Config) origins() []string {
	if slices.Equal(c.HTTPOrigins, []string{noOrigins}) {
		return nil
	}
	return c.HTTPOrigins
}

func (c *Config) checkDoors() (err error) {
	if _, addr := splitHTTP(c.HTTP); c.HTTP != "" && c.HTTP != HTTPOff && c.HTTP != HTTPDefault && !isHostAndPort(addr) {
		return invalid("--http needs HOST:PORT, http://HOST:PORT, https://HOST:PORT, off or default, not %.300q", c.HTTP)
	}
	if (c.TLSCert == "") != (c.TLSKey == "") {
		return invalid("--tls-cert and --tls-key go together: give both")
	}
	for _, origin := range c.origins() {
		if err := httpdoor.CheckOrigin(origin); err != nil {
			return invalid("--http-origins: %v", err)
		}
	}
	if c.Redis != "" && c.Redis != redisOff && !isHostAndPort(c.Redis) {
		return invalid("--redis needs HOST:PORT or off, not %.300q", c.Redis)
	}
	if err := c.checkRedisQueue(); err != nil {
		return err
	}
	// A node remembers them, and may be restarted from another directory.
	if c.TLSCert != "" {
		if c.TLSCert, err = filepath.Abs(c.TLSCert); err == nil {
			c.TLSKey, err = filepath.Abs(c.TLSKey)
		}
	}
	return err
}

// checkRedisQueue refuses what is plainly wrong. Only the cluster knows any other domain's mode, so the door checks that at each use.
func (c *Config) checkRedisQueue() error {
	if c.RedisQueue == "" {
		return nil
	}
	name, domain, err := model.ParseQueueName(c.RedisQueue)
	switch {
	case err != nil:
		return invalid("--redis-queue: %v", err)
	case domain == string(model.Priority) || domain == string(model.Fanout):
		return invalid("--redis-queue needs a broadcast or a stream, such as stream/redis, and %s is a %s queue", name, domain)
	case c.Redis == "":
		return invalid("--redis-queue is for the Redis door: give --redis HOST:PORT too")
	}
	return nil
}

func isHostAndPort(addr string) bool {
	_, port, err := net.SplitHostPort(addr)
	_, badPort := strconv.ParseUint(port, 10, 16)
	return err == nil && badPort == nil && !strings.Contains(addr, "/")
}

// check also fills in the defaults.
func (c *NodeConfig) check() error {
	if err := c.Config.check(); err != nil {
		return err
	}
	if c.Copies != 0 && c.Copies != 3 && c.Copies != 5 {
		return invalid("--copies is 3 or 5, not %d", c.Copies)
	}
	if c.FS == nil {
		c.FS = storage.OwnedLike(c.Data)
	}
	c.SegmentBytes = cmp.Or(c.SegmentBytes, storage.DefaultSegmentBytes)
	return nil
}

// memory is what the process stays within.
func (c *Config) memory() int64 { return cmp.Or(c.Memory, c.MemoryUnlessSet, defaultMemory) }

// largestRequest bounds one request or command at a door, which is copied twice before it is stored.
// It always has room for a message of the default largest size, in base64.
func (c *Config) largestRequest() int { return int(max(c.memory()/4, 24<<20)) }

func (c *Config) wallClock() time.Time {
	if c.WallClock == nil {
		return time.Now()
	}
	return c.WallClock()
}

// dial uses the chosen transport for an address that names none.
func (c *Config) dial(ctx context.Context, addr string, conf *tls.Config) (transport.Conn, error) {
	if c.Transport != "" && !strings.Contains(addr, "://") {
		addr = c.Transport + "://" + addr
	}
	return c.Network.Dial(ctx, addr, conf)
}

// advertised is the address to give others. For a listener on every interface it is that of the first real one.
func (c *Config) advertised() string {
	host, port, _ := net.SplitHostPort(c.Listen)
	if ip := net.ParseIP(host); c.Advertise != "" || host != "" && (ip == nil || !ip.IsUnspecified()) {
		return cmp.Or(c.Advertise, c.Listen)
	}
	addrs, _ := net.InterfaceAddrs()
	for _, addr := range addrs {
		if network, ok := addr.(*net.IPNet); ok && network.IP.IsGlobalUnicast() {
			return net.JoinHostPort(network.IP.String(), port)
		}
	}
	return net.JoinHostPort("127.0.0.1", port)
}
