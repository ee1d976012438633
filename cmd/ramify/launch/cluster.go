// Package launch runs a cluster of real ramify processes on free loopback ports, for the demo, the benchmark and tests.
package launch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/ports"
)

const (
	healthPatience = 30 * time.Second
	healthInterval = 20 * time.Millisecond
)

// Config describes a cluster.
type Config struct {
	// Binary is the path of the ramify program.
	Binary string
	// Dir takes the data directories, the logs and the tokens. Close leaves them there.
	Dir string
	// Nodes is how many nodes Start runs; 0 means 1. They are named node-1, node-2 and so on.
	Nodes int
	// Flags are given to every node and proxy, at every start: "--transport", "tls", for example.
	Flags []string
	// Place, if given, says where the node or proxy of each name runs.
	Place func(name string) Place
}

// Place is where a process runs. The zero value is a port on loopback that is reserved until Close.
type Place struct {
	Listen string
	// Wrapper is a command that replaces itself with the one that follows it: "ip", "netns", "exec", "a", for example.
	Wrapper []string
	// Flags are for this process alone.
	Flags []string
}

// ProxyConfig describes a proxy.
type ProxyConfig struct {
	// Name defaults to proxy-1, proxy-2 and so on.
	Name string
	// Upstreams, if given, are the only addresses that it attaches to.
	Upstreams []string
	// Socket, if given, is the path of a Unix socket that it also listens on.
	Socket string
	Flags  []string
}

// Cluster owns some processes. Only Dial, and the client behind Admin, may be used by several goroutines at once.
type Cluster struct {
	// Nodes and Proxies are in the order of their first start, running or not.
	Nodes, Proxies []*Process
	// AdminToken is an invited token, and not a node's own, which would be revoked with that node. AdminTokenFile holds it.
	AdminToken, AdminTokenFile string

	config Config
	admin  *client.Client
	// tokenFiles has a path for each role that has been invited.
	tokenFiles map[string]string
	reserved   []*ports.Reservation
}

// Start runs the nodes and waits until the cluster is healthy. After a failure nothing is left running.
// Once it has returned, ctx has no effect.
func Start(ctx context.Context, config Config) (*Cluster, error) {
	c := &Cluster{config: config, tokenFiles: map[string]string{}}
	if err := c.start(ctx); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context) error {
	if err := os.MkdirAll(c.config.Dir, 0o700); err != nil {
		return err
	}
	first, err := c.startNode(ctx)
	if err != nil {
		return err
	}
	if err := c.actAs(ctx, filepath.Join(first.DataDir, "admin.token")); err != nil {
		return err
	}
	for len(c.Nodes) < c.config.Nodes {
		if _, err := c.AddNode(ctx); err != nil {
			return err
		}
	}
	if err := c.WaitHealthy(ctx); err != nil {
		return err
	}
	// A token that is made now has the addresses of all the nodes.
	invited, err := c.TokenFile(ctx, "admin")
	if err != nil {
		return err
	}
	c.admin.Close()
	return c.actAs(ctx, invited)
}

// actAs connects the cluster's admin with the token in a file.
func (c *Cluster) actAs(ctx context.Context, tokenFile string) error {
	token, err := os.ReadFile(tokenFile)
	if err != nil {
		return err
	}
	c.AdminToken, c.AdminTokenFile = strings.TrimSpace(string(token)), tokenFile
	c.admin, err = c.Dial(ctx)
	return err
}

// AddNode joins one more node, and waits until it is ready. WaitHealthy waits until it has its copies.
func (c *Cluster) AddNode(ctx context.Context) (*Process, error) {
	tokenFile, err := c.TokenFile(ctx, "node")
	if err != nil {
		return nil, err
	}
	return c.startNode(ctx, "--join", "@"+tokenFile)
}

func (c *Cluster) startNode(ctx context.Context, join ...string) (*Process, error) {
	p, err := c.newProcess(fmt.Sprintf("node-%d", len(c.Nodes)+1))
	if err != nil {
		return nil, err
	}
	p.DataDir = filepath.Join(c.config.Dir, p.Name)
	p.restartArgs = slices.Concat([]string{"serve", "--data", p.DataDir, "--listen", p.place.Listen}, c.config.Flags)
	if err := p.start(ctx, slices.Concat(p.restartArgs, []string{"--name", p.Name}, join)); err != nil {
		return nil, err
	}
	c.Nodes = append(c.Nodes, p)
	return p, nil
}

// Wipe kills a node, empties its data directory, and joins it again at its old address. The other nodes must have
// a majority. It waits until the node is ready; WaitHealthy waits until it has its copies.
func (c *Cluster) Wipe(ctx context.Context, node *Process) error {
	node.Kill()
	// An earlier token may name no node but this one.
	delete(c.tokenFiles, "node")
	tokenFile, err := c.TokenFile(ctx, "node")
	if err == nil {
		err = os.RemoveAll(node.DataDir)
	}
	if err != nil {
		return err
	}
	return node.start(ctx, slices.Concat(node.restartArgs, []string{"--name", node.Name, "--listen", node.Addr, "--join", "@" + tokenFile}))
}

// AddProxy starts a proxy, and waits until it is ready.
func (c *Cluster) AddProxy(ctx context.Context, config ProxyConfig) (*Process, error) {
	tokenFile, err := c.TokenFile(ctx, "proxy")
	if err != nil {
		return nil, err
	}
	p, err := c.newProcess(cmp.Or(config.Name, fmt.Sprintf("proxy-%d", len(c.Proxies)+1)))
	if err != nil {
		return nil, err
	}
	args := slices.Concat([]string{"proxy", "--join", "@" + tokenFile, "--name", p.Name}, c.config.Flags, config.Flags)
	if len(config.Upstreams) > 0 {
		args = append(args, "--upstream", strings.Join(config.Upstreams, ","))
	}
	if config.Socket != "" {
		args = append(args, "--socket", config.Socket)
	}
	if err := p.start(ctx, slices.Concat(args, []string{"--listen", p.place.Listen})); err != nil {
		return nil, err
	}
	p.restartArgs = append(args, "--listen", p.Addr)
	c.Proxies = append(c.Proxies, p)
	return p, nil
}

func (c *Cluster) newProcess(name string) (*Process, error) {
	p := &Process{Name: name, LogFile: filepath.Join(c.config.Dir, name+".log"), binary: c.config.Binary}
	if c.config.Place != nil {
		p.place = c.config.Place(name)
	}
	if p.place.Listen == "" {
		port, err := ports.Reserve()
		if err != nil {
			return nil, fmt.Errorf("starting %s: %w", name, err)
		}
		c.reserved = append(c.reserved, port)
		p.place.Listen = port.Addr
	}
	return p, nil
}

// TokenFile returns the path of a file with a token for the role: "client", "admin", "proxy" or "node".
// Tokens go by file because every user of the machine can read a command line.
func (c *Cluster) TokenFile(ctx context.Context, role string) (string, error) {
	if path, ok := c.tokenFiles[role]; ok {
		return path, nil
	}
	token, err := c.Admin().Invite(ctx, client.Invitation{Role: role})
	if err != nil {
		return "", fmt.Errorf("inviting a %s: %w", role, err)
	}
	path := filepath.Join(c.config.Dir, role+".token")
	if err := os.WriteFile(path, []byte(token+"\n"), 0o600); err != nil {
		return "", err
	}
	c.tokenFiles[role] = path
	return path, nil
}

// Admin manages the cluster, through whichever node is up.
func (c *Cluster) Admin() client.Admin { return c.admin.Admin() }

// Dial connects a new client with the admin's token, to the given addresses or else to any node. The caller closes it.
func (c *Cluster) Dial(ctx context.Context, addrs ...string) (*client.Client, error) {
	return client.Dial(ctx, client.Config{Token: c.AdminToken, Addrs: addrs})
}

// WaitHealthy waits, for 30 s at most, until the cluster says that it is healthy and knows all its nodes.
func (c *Cluster) WaitHealthy(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, healthPatience)
	defer cancel()
	var last client.Status
	for {
		status, err := c.Admin().Status(ctx)
		if err == nil {
			last = status
			if status.Healthy && len(status.Nodes) >= len(c.Nodes) {
				return nil
			}
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("the cluster did not become healthy: %w; its last status was %+v", errors.Join(ctx.Err(), err), last)
		case <-time.After(healthInterval):
		}
	}
}

// Node returns the node of that name, or nil.
func (c *Cluster) Node(name string) *Process {
	if i := slices.IndexFunc(c.Nodes, func(p *Process) bool { return p.Name == name }); i >= 0 {
		return c.Nodes[i]
	}
	return nil
}

// Primary returns the node that is the primary of a queue that exists.
func (c *Cluster) Primary(ctx context.Context, queue string) (*Process, error) {
	info, err := c.Admin().Queue(ctx, queue)
	if err != nil {
		return nil, err
	}
	if p := c.Node(info.Primary); p != nil {
		return p, nil
	}
	return nil, fmt.Errorf("the primary of %s is %q, which is none of this cluster's nodes", queue, info.Primary)
}

// Processes returns the nodes and then the proxies.
func (c *Cluster) Processes() []*Process { return slices.Concat(c.Nodes, c.Proxies) }

// Close kills every process, and waits until all have gone.
func (c *Cluster) Close() {
	if c.admin != nil {
		c.admin.Close()
	}
	var killing sync.WaitGroup
	for _, p := range c.Processes() {
		killing.Go(p.Kill)
	}
	killing.Wait()
	for _, port := range c.reserved {
		port.Release()
	}
}

// Addrs returns the address of each process.
func Addrs(processes []*Process) []string {
	addrs := make([]string, len(processes))
	for i, p := range processes {
		addrs[i] = p.Addr
	}
	return addrs
}
