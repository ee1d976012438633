package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/cmd/ramify/lines"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/net/transport"
)

const (
	defaultTimeout     = 10 * time.Second
	outagePollInterval = 500 * time.Millisecond
	tokenVariable      = "RAMIFY_TOKEN"
	serverVariable     = "RAMIFY_SERVER"
)

// connection is the flags that say how to reach a cluster.
type connection struct {
	token, servers string
	timeout        time.Duration
	// command is the command's name, from which the client gets the name that "ramify tree" shows.
	command string
}

func (c *connection) addFlags(cmd *cobra.Command) {
	c.timeout = defaultTimeout
	c.command = cmd.Name()
	flags := cmd.Flags()
	flags.StringVar(&c.token, "token", "", "a `TOKEN`, or @FILE (default $RAMIFY_TOKEN, or the admin.token of a server started here)")
	flags.StringVar(&c.servers, "server", "", "use only these `ADDR,...` (default $RAMIFY_SERVER, or the token's)")
	flags.Var((*positiveDuration)(&c.timeout), "timeout", "how long to try to reach the cluster")
}

// patience applies --timeout to ctx. It covers connecting and the first request together.
func (c *connection) patience(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, c.timeout)
}

// dial connects to the cluster, and keeps trying until ctx ends.
func (c *connection) dial(ctx context.Context) (*client.Client, error) {
	config, err := c.config()
	if err != nil {
		return nil, err
	}
	connected, err := client.Dial(ctx, config)
	if errors.Is(err, client.ErrUnreachable) {
		return nil, fmt.Errorf("%w\nIf no node is running, start one with `ramify serve`. If one is, say where with --server or RAMIFY_SERVER", err)
	}
	return connected, err
}

// dialAndOpen connects and opens a queue, both within the timeout. The caller closes the client.
func dialAndOpen[Opened any](ctx context.Context, to *connection, open func(context.Context, *client.Client) (Opened, error)) (c *client.Client, opened Opened, err error) {
	ctx, cancel := to.patience(ctx)
	defer cancel()
	if c, err = to.dial(ctx); err != nil {
		return nil, opened, err
	}
	if opened, err = open(ctx, c); err != nil {
		c.Close()
	} else {
		go warnOfAnotherCluster(c)
	}
	return c, opened, err
}

// warnOfAnotherCluster prints a warning if the client's token is refused while it reconnects,
// as it is by a node that was started again on an empty directory. Unlike other outages, that seldom ends by itself.
func warnOfAnotherCluster(c *client.Client) {
	for {
		select {
		case <-c.Done():
			return
		case <-time.After(outagePollInterval):
		}
		if outage := c.Outage(); errors.Is(outage, client.ErrUnauthorized) {
			fmt.Fprintln(os.Stderr, "still trying to reconnect, but", outage)
			return
		}
	}
}

func (c *connection) config() (config client.Config, err error) {
	config.Name = fmt.Sprintf("%s-%d", c.command, os.Getpid())
	config.Addrs = splitList(cmp.Or(c.servers, os.Getenv(serverVariable)))
	for _, addr := range config.Addrs {
		if err := transport.CheckAddr(addr); err != nil {
			return config, asUsage(err)
		}
	}
	if typed := cmp.Or(c.token, os.Getenv(tokenVariable)); typed != "" {
		config.Token, err = expandToken(typed)
		config.TokenSource = tokenSourceOf(typed)
		return config, err
	}
	config.Token, err = localAdminToken()
	switch {
	case !errors.Is(err, errNoLocalToken):
		return config, err
	case len(config.Addrs) > 0:
		return config, fmt.Errorf("the token is missing: pass --token or set RAMIFY_TOKEN; `ramify invite client` makes one (%w)", err)
	}
	return config, exitError{exitUnreachable, fmt.Errorf("no server has been started here (%w)\n"+
		"Start one with `ramify serve`, or pass the token of another with --token or RAMIFY_TOKEN", err)}
}

var errNoLocalToken = errors.New("there is no " + adminTokenFile)

func localAdminToken() (string, error) {
	dir, err := defaultDataDir()
	if err != nil {
		return "", fmt.Errorf("%w: %w", errNoLocalToken, err)
	}
	token, err := readTokenFile(filepath.Join(dir, adminTokenFile))
	if errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("%w in %s", errNoLocalToken, dir)
	}
	return token, err
}

const adminTokenFile = "admin.token"

// defaultDataDir follows the XDG rule, by which a relative path in the variable is ignored.
func defaultDataDir() (string, error) {
	if state := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(state) {
		return filepath.Join(state, "ramify"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", err
	}
	return filepath.Join(home, ".local", "state", "ramify"), nil
}

// expandToken returns the token that was typed, or for @FILE the one in that file.
func expandToken(typed string) (string, error) {
	path, isFile := strings.CutPrefix(typed, "@")
	// No token has a slash.
	if !isFile && (strings.Contains(typed, "/") || strings.HasSuffix(typed, ".token")) {
		return "", usageErrorf("a file was given in the place of a token: write @ before its name")
	}
	if !isFile {
		return typed, nil
	}
	token, err := readTokenFile(path)
	return token, asUsage(err)
}

// tokenSourceOf returns what reads @FILE again. It is nil for a token that was typed, and for a pipe or a terminal, which can be read only once.
func tokenSourceOf(typed string) func(context.Context) (string, error) {
	path, isFile := strings.CutPrefix(typed, "@")
	if !isFile {
		return nil
	}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil
	}
	return func(context.Context) (string, error) { return readTokenFile(path) }
}

// errEmptyTokenFile keeps an empty file from passing for no token, with which a node would found a cluster of its own.
var errEmptyTokenFile = errors.New("the file is empty")

func readTokenFile(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", fmt.Errorf("cannot read the token: %w", err)
	}
	defer file.Close()
	line, err := lines.NewReader(file, auth.MaxTokenBytes).Next()
	if errors.Is(err, io.EOF) {
		err = errEmptyTokenFile
	} else if errors.Is(err, lines.ErrTooLong) {
		err = auth.ErrTokenMalformed
	}
	if err != nil {
		return "", fmt.Errorf("cannot read the token in %s: %w", path, err)
	}
	return strings.TrimSpace(string(line)), nil
}
