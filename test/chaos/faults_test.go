//go:build unix

package chaos

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"sync"
	"syscall"

	"github.com/ramify-mq/ramify/cmd/ramify/launch"
)

const quotedBytes = 4 << 10

var panicLine = regexp.MustCompile(`(?m)^(panic|fatal error): `)

// server is a node or a proxy. A fault holds its mutex, and whenever that is free the process must be running.
type server struct {
	sync.Mutex
	*launch.Process
}

func (s *server) checkAlive() error {
	if s.Running() {
		return nil
	}
	return fmt.Errorf("%s exited by itself; its log says:\n%s", s.Name, s.lastWords())
}

// lastWords starts at a panic if there was one, since the stacks after it may be longer than the log's tail.
func (s *server) lastWords() string {
	log, _ := os.ReadFile(s.LogFile)
	if at := panicLine.FindIndex(log); at != nil {
		return string(log[at[0]:min(at[0]+quotedBytes, len(log))])
	}
	return s.LogTail()
}

// inflict starts a fault, lets it last, and heals it.
func (r *run) inflict(f fault) {
	if f.drops != nil {
		r.announce(f)
		lift, err := testNetwork.impose(f.drops)
		if err == nil {
			r.pause(f.lasts)
			err = lift()
		}
		r.failOn(err)
		return
	}

	for _, name := range f.victims {
		r.servers[name].Lock()
		defer r.servers[name].Unlock()
	}
	r.announce(f)
	// The victims come back side by side, since a proxy is not ready before its parent.
	var victims sync.WaitGroup
	for _, name := range f.victims {
		victims.Go(func() { r.failOn(r.inflictOn(r.servers[name], f)) })
	}
	victims.Wait()
}

func (r *run) inflictOn(s *server, f fault) error {
	if err := s.checkAlive(); err != nil {
		return err
	}
	switch f.kind {
	case freeze:
		if err := s.Signal(syscall.SIGSTOP); err != nil {
			return err
		}
		r.pause(f.lasts)
		return s.Signal(syscall.SIGCONT)
	case terminate:
		if err := s.Terminate(); err != nil {
			return err
		}
	default:
		s.Kill()
	}
	if !r.pause(f.lasts) {
		return nil
	}
	if f.kind == wipe {
		return r.cluster.Wipe(r.ctx, s.Process)
	}
	return s.Restart(r.ctx)
}

// checkServers skips those that a fault has.
func (r *run) checkServers() (err error) {
	for _, s := range r.servers {
		if s.TryLock() {
			err = errors.Join(err, s.checkAlive())
			s.Unlock()
		}
	}
	return err
}
