package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/ramify-mq/ramify/cmd/ramify/launch"
	"github.com/ramify-mq/ramify/internal/ports"
)

// This file stands in for your deployment: it builds Ramify from the checkout, and runs it on loopback.

// downtime is how long a killed server stays away, at least.
const downtime = 5 * time.Second

// command runs a program in dir, and returns what it printed.
func command(ctx context.Context, dir string, words ...string) (string, error) {
	cmd := exec.CommandContext(ctx, words[0], words[1:]...)
	cmd.Dir, cmd.Stderr = dir, os.Stderr
	output, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", strings.Join(words, " "), err, output)
	}
	return strings.TrimSpace(string(output)), nil
}

// buildModule bundles sdk/js for browsers, in dir.
func buildModule(ctx context.Context, dir string) (module string, err error) {
	top, err := command(ctx, "", "go", "list", "-m", "-f", "{{.Dir}}", "github.com/ramify-mq/ramify")
	if err != nil {
		return "", fmt.Errorf("run this in a checkout of Ramify: %w", err)
	}
	if _, err := exec.LookPath("npm"); err != nil {
		return "", errors.New("the page needs Ramify's JavaScript library, which is built with npm: install Node 20 or later, with npm")
	}
	sdk := filepath.Join(top, "sdk", "js")
	if _, err := os.Stat(filepath.Join(sdk, "node_modules", "esbuild")); err != nil {
		log.Print("installing the packages of sdk/js")
		if _, err := command(ctx, sdk, "npm", "ci", "--include=dev", "--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error"); err != nil {
			return "", err
		}
	}
	module = filepath.Join(dir, "ramify.js")
	_, err = command(ctx, sdk, "npm", "run", "bundle", "--", "--outfile="+module)
	return module, err
}

// localCluster is a node and two proxies.
type localCluster struct {
	*launch.Cluster
	// urls are the proxies' WebSockets.
	urls []string

	stop        context.CancelFunc
	supervising sync.WaitGroup
}

// startCluster keeps all its files in dir. Its proxies accept pages from origin.
func startCluster(ctx context.Context, dir, origin string) (*localCluster, error) {
	log.Print("building and starting Ramify")
	binary := filepath.Join(dir, "ramify")
	if _, err := command(ctx, "", "go", "build", "-o", binary, "github.com/ramify-mq/ramify/cmd/ramify"); err != nil {
		return nil, err
	}
	cluster, err := launch.Start(ctx, launch.Config{Binary: binary, Dir: dir, Flags: []string{"--http", "off"}})
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(ctx)
	local := &localCluster{Cluster: cluster, stop: stop}
	origins := origin + "," + strings.Replace(origin, "127.0.0.1", "localhost", 1)
	for range 2 {
		if err := local.addProxy(ctx, origins); err != nil {
			local.close()
			return nil, err
		}
	}
	local.supervising.Go(func() { supervise(ctx, cluster) })
	return local, nil
}

func (c *localCluster) addProxy(ctx context.Context, origins string) error {
	web, err := ports.Reserve()
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, web.Release)
	c.urls = append(c.urls, "ws://"+web.Addr+"/v1/ws")
	_, err = c.AddProxy(ctx, launch.ProxyConfig{Flags: []string{"--http", web.Addr, "--http-origins", origins}})
	return err
}

func (c *localCluster) close() {
	c.stop()
	c.supervising.Wait()
	c.Close()
}

// supervise invites the user to kill the servers, and starts them again, until ctx ends.
func supervise(ctx context.Context, cluster *launch.Cluster) {
	invite := func(p *launch.Process) { log.Printf("to see the page survive without %s: kill -9 %d", p.Name, p.Pid()) }
	for _, p := range cluster.Processes() {
		invite(p)
	}
	died := map[*launch.Process]time.Time{}
	for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		for _, p := range cluster.Processes() {
			switch {
			case p.Running():
			case died[p].IsZero():
				log.Printf("%s has died, and starts again in %v", p.Name, downtime)
				died[p] = time.Now()
			case time.Since(died[p]) > downtime:
				delete(died, p)
				if err := p.Restart(ctx); err != nil {
					log.Print(err)
				} else {
					invite(p)
				}
			}
		}
	}
}
