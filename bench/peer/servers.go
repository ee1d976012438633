package peer

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/ramify-mq/ramify/cmd/ramify/launch"
	"github.com/ramify-mq/ramify/internal/ports"
)

const (
	loopback      = "127.0.0.1"
	startPatience = 2 * time.Minute
	retryInterval = 50 * time.Millisecond
)

// Running is a peer whose servers are up: their processes, ports and directory.
type Running struct {
	// Version is the servers' name and version, as they gave it.
	Version string

	name, dir string
	attach    attach
	processes []*launch.Process
	reserved  []*ports.Reservation
	// cluster is nil unless the processes are Ramify's.
	cluster *launch.Cluster
	// proxyHTTP is then the address of the proxy's HTTP listener.
	proxyHTTP string
	// setUpErr is the first failure of reservePort, writeFile or run. After it nothing is run or awaited, and Start fails.
	setUpErr error
}

// reservePort returns a port that is the servers' until they stop.
func (r *Running) reservePort() int {
	reservation, err := ports.Reserve()
	if err != nil {
		r.setUpErr = cmp.Or(r.setUpErr, err)
		return 0
	}
	r.reserved = append(r.reserved, reservation)
	return reservation.Port
}

func (r *Running) writeFile(name, text string) (path string) {
	path = filepath.Join(r.dir, name)
	r.setUpErr = cmp.Or(r.setUpErr, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func (r *Running) run(name string, variables []string, program string, args ...string) {
	if r.setUpErr != nil {
		return
	}
	var p *launch.Process
	if p, r.setUpErr = launch.StartProgram(name, r.dir, variables, program, args...); r.setUpErr == nil {
		r.processes = append(r.processes, p)
	}
}

// await tries until it succeeds, a server has ended, or two minutes have passed.
func (r *Running) await(ctx context.Context, try func(context.Context) error) error {
	if r.setUpErr != nil {
		return r.setUpErr
	}
	ctx, cancel := context.WithTimeout(ctx, startPatience)
	defer cancel()
	for {
		for _, p := range r.processes {
			if !p.Running() {
				return fmt.Errorf("%s ended; its log ends:\n%s", p.Name, p.LogTail())
			}
		}
		err := try(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w; the last try gave: %w", ctx.Err(), err)
		case <-time.After(retryInterval):
		}
	}
}

// Stop kills the servers and removes their files.
func (r *Running) Stop() {
	if r.cluster != nil {
		r.cluster.Close()
	}
	r.kill()
	for _, reservation := range r.reserved {
		reservation.Release()
	}
	os.RemoveAll(r.dir)
}

func (r *Running) kill() {
	for _, p := range slices.Backward(r.processes) {
		p.Kill()
	}
}

func address(port int) string { return fmt.Sprintf("%s:%d", loopback, port) }

func onPath(program, advice string) (string, error) {
	path, err := exec.LookPath(program)
	if err != nil {
		return "", fmt.Errorf("%s is missing: %s", program, advice)
	}
	return path, nil
}

// newName is short, since the peers send it with every message.
func newName() string { return rand.Text()[:4] }

// goInstall finds a program by building its pinned version once, and keeps it in a directory of that name under GOPATH.
func goInstall(name, dirName, pinned string) func(context.Context) (string, error) {
	missing := func(reason error, output []byte) error {
		return fmt.Errorf("%s is missing: `go install %s` must work, and gave: %w %s", name, pinned, reason, output)
	}
	return func(ctx context.Context) (string, error) {
		output, err := exec.CommandContext(ctx, "go", "env", "GOPATH").Output()
		if err != nil {
			return "", missing(err, nil)
		}
		gopath, _, _ := strings.Cut(strings.TrimSpace(string(output)), string(filepath.ListSeparator))
		dir := filepath.Join(gopath, "ramify-tools", dirName)
		program := filepath.Join(dir, name)
		if _, err := os.Stat(program); err == nil {
			return program, nil
		}
		install := exec.CommandContext(ctx, "go", "install", pinned)
		install.Env = append(os.Environ(), "GOBIN="+dir)
		if output, err := install.CombinedOutput(); err != nil {
			return "", missing(err, output)
		}
		return program, nil
	}
}

// call makes an HTTP request, and returns the body of an answer of 200. The caller closes it, or ends ctx.
func call(ctx context.Context, method, url, authorization string, body io.Reader) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, body)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", authorization)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		defer response.Body.Close()
		text, _ := io.ReadAll(io.LimitReader(response.Body, 1<<10))
		return nil, fmt.Errorf("%s answered %s: %s", url, response.Status, text)
	}
	return response.Body, nil
}
