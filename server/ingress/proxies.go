package ingress

import (
	"net"

	"github.com/ramify-mq/ramify/server/roster"
)

// Clients counts the connections that --max-connections limits: the links of clients and admins, WebSockets and event streams.
func (in *Ingress) Clients() int { return in.quotas.clients.Taken() }

// HasProxies reports whether any proxy is linked to this process.
func (in *Ingress) HasProxies() bool {
	for range in.ofProxies.Range {
		return true
	}
	return false
}

// OlderProxies lists the linked proxies that never report to the nodes. They are of the first release, which is also the one without streams.
func (in *Ingress) OlderProxies() (places []roster.Place) {
	for key := range in.ofProxies.Range {
		if ss := key.(*session); !ss.knowsStreams {
			host, _, _ := net.SplitHostPort(ss.link.RemoteAddr())
			places = append(places, roster.Place{Name: ss.who.Name, Host: host, Addr: ss.proxyAddr}.Trimmed())
		}
	}
	return places
}
