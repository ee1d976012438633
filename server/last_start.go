package server

import (
	"cmp"
	"net"
	"strings"

	"go.uber.org/zap"

	"github.com/ramify-mq/ramify/internal/model"
)

// followLastStart completes the settings of a node that has run before. Every start keeps the node's name and address,
// by which its cluster and the tokens know it. Only one that repeats the last takes anything else from that.
func (s *Server) followLastStart(record *nodeRecord, repeat bool) error {
	c, last := &s.config, record.Config
	if repeat {
		c.repeat(last)
	}
	if c.Name != "" && c.Name != last.Name && last.Name != "" {
		s.logger.Warn("a node keeps its name, so RAMIFY_NAME is ignored", zap.String("name", last.Name), zap.String("ignored", c.Name))
	}
	// Nothing needs a lone node to be on the network, so whoever leaves --listen out may mean to close it.
	if c.Listen == "" && !repeat && len(record.Seeds) <= 1 && isOnNetwork(last.Listen) {
		return invalid("this node listened on %[1]s, and a start with settings opens only what it names: "+
			"give --listen %[1]s to stay there, or --listen %[2]s for this host alone", last.Listen, DefaultListen)
	}
	// Port 0 means the port that was picked then, on the host that is given now.
	if _, port, err := net.SplitHostPort(last.Listen); err == nil && strings.HasSuffix(c.Listen, ":0") {
		c.Listen = strings.TrimSuffix(c.Listen, "0") + port
	}
	c.Name, c.Listen, c.Advertise = cmp.Or(last.Name, c.Name), cmp.Or(c.Listen, last.Listen), cmp.Or(c.Advertise, last.Advertise)

	if flags := last.flagsNotIn(Config{}); repeat && len(flags) > 0 {
		s.logger.Info("repeating the settings of the last start", zap.Strings("flags", flags))
	}
	if flags := last.flagsNotIn(*c); len(flags) > 0 {
		s.logger.Warn("flags of the last start were left out, and have their defaults again", zap.Strings("flags", flags))
	}
	return nil
}

func isOnNetwork(listen string) bool {
	host, _, err := net.SplitHostPort(listen)
	return err == nil && host != "localhost" && !net.ParseIP(host).IsLoopback()
}

// repeat copies the settings that a node remembers, but for its name and address.
func (c *Config) repeat(last Config) {
	c.Socket, c.Transport, c.Memory, c.Limits = last.Socket, last.Transport, last.Memory, last.Limits
	c.HTTP, c.HTTPOrigins, c.Redis, c.TLSCert, c.TLSKey = last.HTTP, last.HTTPOrigins, last.Redis, last.TLSCert, last.TLSKey
}

// flagsNotIn names those of the same settings that c has, and other lacks.
func (c *Config) flagsNotIn(other Config) (flags []string) {
	compare := func(flag string, here, there bool) {
		if here && !there {
			flags = append(flags, flag)
		}
	}
	compare("--socket", c.Socket != "", other.Socket != "")
	compare("--transport", c.Transport != "", other.Transport != "")
	compare("--memory", c.Memory != 0, other.Memory != 0)
	compare("--max-connections", c.MaxConnections != 0, other.MaxConnections != 0)
	compare("--max-consumers", c.MaxConsumers != 0, other.MaxConsumers != 0)
	compare("--max-handshakes", c.MaxHandshakes != 0, other.MaxHandshakes != 0)
	compare("--http", c.HTTP != "", other.HTTP != "")
	compare("--http-origins", len(c.HTTPOrigins) > 0, len(other.HTTPOrigins) > 0)
	compare("--redis", c.Redis != "", other.Redis != "")
	compare("--tls-cert", c.TLSCert != "", other.TLSCert != "")
	return flags
}

// toRemember is what the next start can repeat. That is no setting of a start that had only variables: if the same
// command line comes without them, they have been taken away.
func (s *Server) toRemember(config NodeConfig) Config {
	if config.OnlyVariables {
		return Config{Name: s.config.Name, Listen: s.config.Listen, Advertise: s.config.Advertise}
	}
	return s.config
}

// agreeWithName refuses another --name, which is likely to mean the wrong directory. Another RAMIFY_NAME is accepted,
// since units and containers make that from the name of a host.
func (r *nodeRecord) agreeWithName(config NodeConfig) error {
	if config.Name != "" && config.Name != r.Config.Name && !config.NameIsVariable {
		return model.Errorf(model.CodeConflict, "%s belongs to node %s, and a node keeps its name: leave --name out, or give another --data",
			config.Data, r.Config.Name)
	}
	return nil
}
