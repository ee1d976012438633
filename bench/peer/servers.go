package peer

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/ramify-mq/ramify/cmd/ramify/launch"
	"github.com/ramify-mq/ramify/internal/ports"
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
	reserved  []*ports.Reservation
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
	for _, reservation := range s.reserved {
		reservation.Release()
	}
	os.RemoveAll(s.dir)
}

// reservePorts returns ports that are the servers' until they stop.
func (s *servers) reservePorts(count int) ([]int, error) {
	numbers := make([]int, count)
	for i := range numbers {
		reservation, err := ports.Reserve()
		if err != nil {
			return nil, err
		}
		s.reserved = append(s.reserved, reservation)
		numbers[i] = reservation.Port
	}
	return numbers, nil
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
