package ingress

// Clients counts the connections that --max-connections limits: the links of clients and admins, WebSockets and event streams.
func (in *Ingress) Clients() int { return in.quotas.clients.Taken() }

// HasProxies reports whether any proxy is linked to this process.
func (in *Ingress) HasProxies() bool {
	for range in.ofProxies.Range {
		return true
	}
	return false
}
