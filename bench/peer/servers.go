package peer

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/launch"
)

const (
	loopback      = "127.0.0.1"
	startPatience = 2 * time.Minute
	retryInterval = 50 * time.Millisecond
)

// servers is the processes of one peer, and their directory.
type servers struct {
	dir       string
	processes []*launch.Process
	// cluster is nil unless the processes are Ramify's.
	cluster *launch.Cluster
}

func (s *servers) run(name string, variables []string, program string, args ...string) error {
	p, err := launch.StartProgram(name, s.dir, variables, program, args...)
	if err == nil {
		s.processes = append(s.processes, p)
	}
	return err
}

func (s *servers) writeFile(name, text string) (path string, err error) {
	path = filepath.Join(s.dir, name)
	return path, os.WriteFile(path, []byte(text), 0o600)
}

// await tries until it succeeds, a server has ended, or two minutes have passed.
func (s *servers) await(ctx context.Context, try func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, startPatience)
	defer cancel()
	for {
		for _, p := range s.processes {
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

func (s *servers) stop() {
	if s.cluster != nil {
		s.cluster.Close()
	}
	for _, p := range slices.Backward(s.processes) {
		p.Kill()
	}
	os.RemoveAll(s.dir)
}

// freePorts returns different TCP ports that were free a moment ago.
func freePorts(count int) ([]int, error) {
	ports := make([]int, count)
	for i := range ports {
		listener, err := net.Listen("tcp", address(0))
		if err != nil {
			return nil, err
		}
		defer listener.Close()
		ports[i] = listener.Addr().(*net.TCPAddr).Port
	}
	return ports, nil
}

func address(port int) string { return fmt.Sprintf("%s:%d", loopback, port) }

func onPath(program, advice string) (string, error) {
	path, err := exec.LookPath(program)
	if err != nil {
		return "", &MissingError{program, advice}
	}
	return path, nil
}

// newName is short, since the peers send it with every message.
func newName() string { return rand.Text()[:4] }
