package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ramify-mq/ramify/client"
)

// maxProxyRows keeps a fleet of proxies from pushing the nodes off the screen.
const maxProxyRows = 20

// drawProxies puts the missing ones first. It is empty for a cluster without proxies.
func drawProxies(proxies []client.ProxyStatus) string {
	if len(proxies) == 0 {
		return ""
	}
	missing := slices.DeleteFunc(slices.Clone(proxies), func(p client.ProxyStatus) bool { return p.Up })
	up := slices.DeleteFunc(slices.Clone(proxies), func(p client.ProxyStatus) bool { return !p.Up })
	rows := table{{"PROXY", "ADDRESS", "HOST", "STATE", "CONNECTIONS", "VERSION", "PARENTS"}}
	for _, proxy := range slices.Concat(missing, up)[:min(len(proxies), maxProxyRows)] {
		state := "up"
		if !proxy.Up {
			state = "missing"
		}
		rows.add(proxy.Name, proxy.Addr, proxy.Host, state, commas(proxy.Connections), proxy.Version, strings.Join(proxy.Parents, ", "))
	}
	if len(proxies) <= maxProxyRows {
		return rows.String() + "\n"
	}
	return fmt.Sprintf("%sIn all, %s up and %s missing: --json lists them.\n\n", rows, commas(len(up)), commas(len(missing)))
}
