//go:build unix

package chaos

import (
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/ramify-mq/ramify/cmd/ramify/launch"
)

// clientsHost is the test's own namespace, which has the bridge.
const clientsHost = "clients"

var (
	nodeNames   = []string{"node-1", "node-2", "node-3"}
	proxyNames  = []string{"proxy-1", "proxy-2", "proxy-3"}
	serverNames = slices.Concat(nodeNames, proxyNames)
	hostNames   = slices.Concat(serverNames, []string{clientsHost})
)

// network is a namespace for each server, joined by a bridge. No route leads out of it. The servers cannot share one
// loopback, because all their connections would come from 127.0.0.1 and no rule could tell who sent a packet.
type network struct {
	lastTable atomic.Int64
}

// drop is some packets that a host loses as they arrive, so that their sender is told nothing.
type drop struct {
	host string
	// match is in the language of nft.
	match string
}

func ipOf(host string) string { return fmt.Sprintf("192.0.2.%d", 1+slices.Index(hostNames, host)) }

// inHost is the start of a command line that runs a program on a host.
func inHost(host string) []string {
	if host == clientsHost {
		return nil
	}
	return []string{"ip", "netns", "exec", host}
}

func runScript(host, script string, command ...string) error {
	command = append(inHost(host), command...)
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Stdin = strings.NewReader(script)
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", strings.Join(command, " "), err, output)
	}
	return nil
}

func runIP(host string, lines ...string) error {
	return runScript(host, strings.Join(lines, "\n")+"\n", "ip", "-batch", "-")
}

func runNFT(host, script string) error { return runScript(host, script+"\n", "nft", "-f", "-") }

func newNetwork() (*network, error) {
	err := runIP(clientsHost, "link set lo up", "link add name hub type bridge", "addr add "+ipOf(clientsHost)+"/24 dev hub", "link set hub up")
	if err != nil {
		return nil, err
	}
	for _, host := range serverNames {
		err := runIP(clientsHost, "netns add "+host, "link add name "+host+" type veth peer name eth0 netns "+host, "link set "+host+" master hub up")
		if err == nil {
			err = runIP(host, "link set lo up", "addr add "+ipOf(host)+"/24 dev eth0", "link set eth0 up")
		}
		if err != nil {
			return nil, err
		}
	}
	// A kernel may have namespaces and still lack what the rules need.
	n := new(network)
	lift, err := n.impose(slices.Concat(cut(nodeNames, proxyNames), lose(nodeNames, 1), blockUDP(nodeNames)))
	if err != nil {
		return nil, err
	}
	return n, lift()
}

func (*network) place(server string) launch.Place {
	return launch.Place{Listen: ipOf(server) + ":7420", Wrapper: inHost(server)}
}

// impose gives each call a table of its own, so that faults can overlap.
func (n *network) impose(drops []drop) (lift func() error, err error) {
	table := fmt.Sprintf("table ip fault%d", n.lastTable.Add(1))
	rules := map[string]string{}
	for _, d := range drops {
		rules[d.host] += d.match + " drop\n"
	}
	for host, text := range rules {
		if err := runNFT(host, table+" {\nchain arriving {\ntype filter hook input priority 0\n"+text+"}\n}"); err != nil {
			return nil, err
		}
	}
	return func() (err error) {
		for host := range rules {
			err = errors.Join(err, runNFT(host, "delete "+table))
		}
		return err
	}, nil
}

// cut loses all that some hosts send to others, and nothing that comes back.
func cut(senders, receivers []string) (drops []drop) {
	for _, receiver := range receivers {
		for _, sender := range senders {
			drops = append(drops, drop{receiver, "ip saddr " + ipOf(sender)})
		}
	}
	return drops
}

func lose(hosts []string, percent int) []drop {
	return bothWays(hosts, fmt.Sprintf("numgen random mod 100 < %d", percent))
}

func blockUDP(hosts []string) []drop { return bothWays(hosts, "ip protocol udp") }

// bothWays drops the matching packets on every path that has one of the hosts at either end.
func bothWays(hosts []string, match string) []drop {
	drops := cut(hosts, without(hostNames, hosts))
	for _, host := range hosts {
		drops = append(drops, drop{host: host})
	}
	for i := range drops {
		drops[i].match += " " + match
	}
	return drops
}

func without(all, some []string) []string {
	return slices.DeleteFunc(slices.Clone(all), func(name string) bool { return slices.Contains(some, name) })
}
