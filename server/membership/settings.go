package membership

import (
	"cmp"
	"net"
	"strings"

	"go.uber.org/zap"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/server/ingress"
)

// DefaultListen is where a node or a proxy listens unless it is told.
const DefaultListen = "127.0.0.1:7420"

// Settings is what a node or a proxy is started with, and what a node remembers of its last start.
type Settings struct {
	// Listen is a host and port for both QUIC and TLS. Port 0 picks a free one.
	Listen string `json:"listen"`
	// Advertise is where others can reach this process, if that is not Listen.
	Advertise string `json:"advertise,omitempty"`
	Name      string `json:"name"`
	// Socket is the path of a Unix socket to listen on as well.
	Socket string `json:"socket,omitempty"`
	// Transport is "quic" or "tls", to dial with that alone.
	Transport string `json:"transport,omitempty"`
	// Memory sizes the caches and the budget for what is held for others.
	Memory int64 `json:"memory,omitempty"`
	ingress.Limits
	// HTTP is a host and port, "off" or "default".
	HTTP string `json:"http,omitempty"`
	// Redis is a host and port. Empty or "off", there is no such listener.
	Redis string `json:"redis,omitempty"`
	// RedisQueue is the broadcast or the stream that carries its channels, if that is not the default.
	RedisQueue string `json:"redis_queue,omitempty"`
	// TLSCert and TLSKey are PEM files for those two listeners, in place of the cluster's certificate.
	TLSCert string `json:"tls_cert,omitempty"`
	TLSKey  string `json:"tls_key,omitempty"`
	// HTTPOrigins may use the HTTP door from a browser. It is origins such as https://shop.example, or "*", or "none".
	HTTPOrigins []string `json:"http_origins,omitempty"`
}

// Start is what a node has been started with. The fields are explained in server.NodeConfig.
type Start struct {
	Settings
	Data, Join             string
	JoinAt                 []string
	Copies                 int
	Repeat, NameIsVariable bool
}

// Complete returns the settings that a start is to run with. Every start keeps the node's name and address,
// by which its cluster and the tokens know it. Only one that repeats the last takes anything else from the record.
func (r *Record) Complete(start Start, logger *zap.Logger) (Settings, error) {
	s, last := start.Settings, r.Settings
	if r.IsJustRestored() {
		last.Name = cmp.Or(start.Name, last.Name)
	}
	if err := r.agreeWith(start, last.Name); err != nil {
		return s, err
	}
	if start.Repeat {
		s = last
		s.Name, s.Listen, s.Advertise = start.Name, start.Listen, start.Advertise
	}
	if s.Name != "" && s.Name != last.Name && last.Name != "" {
		logger.Warn("a node keeps its name, so RAMIFY_NAME is ignored", zap.String("name", last.Name), zap.String("ignored", s.Name))
	}
	// Nothing needs a lone node to be on the network, so whoever leaves --listen out may mean to close it.
	if s.Listen == "" && !start.Repeat && len(r.Seeds) <= 1 && isOnNetwork(last.Listen) {
		return s, invalid("this node listened on %[1]s, and a start with settings opens only what it names: "+
			"give --listen %[1]s to stay there, or --listen %[2]s for this host alone", last.Listen, DefaultListen)
	}
	// Port 0 means the port that was picked then, on the host that is given now.
	if _, port, err := net.SplitHostPort(last.Listen); err == nil && strings.HasSuffix(s.Listen, ":0") {
		s.Listen = strings.TrimSuffix(s.Listen, "0") + port
	}
	s.Name = cmp.Or(last.Name, s.Name)
	s.Listen = cmp.Or(s.Listen, last.Listen)
	s.Advertise = cmp.Or(s.Advertise, last.Advertise)

	if flags := last.flagsNotIn(Settings{}); start.Repeat && len(flags) > 0 {
		logger.Info("repeating the settings of the last start", zap.Strings("flags", flags))
	}
	if flags := last.flagsNotIn(s); len(flags) > 0 {
		logger.Warn("flags of the last start were left out, and have their defaults again", zap.Strings("flags", flags))
	}
	return s, nil
}

// agreeWith refuses flags that would make a node another than it is.
func (r *Record) agreeWith(start Start, name string) error {
	switch {
	case r.ID == 0 && start.Join == "" && len(start.JoinAt) > 0:
		return invalid("%s has no node yet, so --server says where to join, and needs --join", start.Data)
	case r.ID == 0:
		return nil
	// Another --name is likely to mean the wrong directory. Another RAMIFY_NAME is accepted, since units and containers
	// make that from the name of a host.
	case start.Name != "" && start.Name != name && !start.NameIsVariable:
		return model.Errorf(model.CodeConflict, "%s belongs to node %s, and a node keeps its name: leave --name out, or give another --data", start.Data, name)
	case start.Copies != 0 && r.Copies != 0 && start.Copies != r.Copies:
		return model.Errorf(model.CodeConflict, "the cluster was founded with %d copies, which cannot be changed: leave --copies out", r.Copies)
	case start.Join == "":
		return nil
	}
	token, err := ParseJoinToken(start.Join, auth.RoleNode)
	if err != nil {
		return err
	}
	authority, err := auth.UnmarshalAuthority(r.Authority)
	if err == nil && authority.Trust().Fingerprint() != token.Fingerprint {
		err = model.Errorf(model.CodeConflict, "%s belongs to a node of another cluster than the token: give an empty --data to join that one", start.Data)
	}
	return err
}

func isOnNetwork(listen string) bool {
	host, _, err := net.SplitHostPort(listen)
	return err == nil && host != "localhost" && !net.ParseIP(host).IsLoopback()
}

// flagsNotIn names the flags that s has and other lacks, but for the name and the address.
func (s Settings) flagsNotIn(other Settings) (flags []string) {
	compare := func(flag string, here, there bool) {
		if here && !there {
			flags = append(flags, flag)
		}
	}
	compare("--socket", s.Socket != "", other.Socket != "")
	compare("--transport", s.Transport != "", other.Transport != "")
	compare("--memory", s.Memory != 0, other.Memory != 0)
	compare("--max-connections", s.MaxConnections != 0, other.MaxConnections != 0)
	compare("--max-consumers", s.MaxConsumers != 0, other.MaxConsumers != 0)
	compare("--max-handshakes", s.MaxHandshakes != 0, other.MaxHandshakes != 0)
	compare("--http", s.HTTP != "", other.HTTP != "")
	compare("--http-origins", len(s.HTTPOrigins) > 0, len(other.HTTPOrigins) > 0)
	compare("--redis", s.Redis != "", other.Redis != "")
	compare("--redis-queue", s.RedisQueue != "", other.RedisQueue != "")
	compare("--tls-cert", s.TLSCert != "", other.TLSCert != "")
	return flags
}

func invalid(format string, args ...any) error {
	return model.Errorf(model.CodeInvalid, format, args...)
}
