package main

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/ports"
)

func TestStatusListsAProxyFromItsStartUntilSIGTERM(t *testing.T) {
	u, _ := withNode(t, "--name", "north")
	proxy := u.serve("proxy", "--join", u.run("invite", "proxy"), "--listen", ports.For(t), "--name", "edge")
	u.contains(squeezed(u.run("status")), "PARENTS edge "+proxy.addr(), " up 0 ", " north PARTITION")
	proxy.signal(syscall.SIGTERM).exits(0)
	u.contains(u.run("status", "--json"), `"proxies":[]`)
}

func TestAFleetOfProxiesIsCutShortWithTheMissingOnesFirst(t *testing.T) {
	var proxies []client.ProxyStatus
	for n := range 100 {
		proxies = append(proxies, client.ProxyStatus{Name: fmt.Sprint("edge-", n), Up: n != 99, Version: "v1"})
	}
	drawn := drawProxies(proxies)
	if !strings.Contains(squeezed(drawn), "PARENTS edge-99 missing") || !strings.Contains(drawn, "99 up and 1 missing") || strings.Count(drawn, "edge-") != maxProxyRows {
		t.Error(drawn)
	}
}
