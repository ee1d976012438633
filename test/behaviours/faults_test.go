//go:build unix

package behaviours

import (
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

// stepInterval is the pause between the steps that a test takes while a fault is under way.
const stepInterval = 100 * time.Millisecond

// These behaviours share one cluster, since three nodes cost much CPU even while they wait. Each calls throughFaults.
func TestThroughFaults(t *testing.T) {
	t.Parallel()
	startSite(t, 3).runTogether(map[string]func(*scene){
		"PutsAreStoredOnceAndInOrder":        putsAreStoredOnceAndInOrder,
		"ALostServerCostsNoAttempt":          aLostServerCostsNoAttempt,
		"AWorkerWithAGoStandbyLosesNothing":  aWorkerWithAGoStandbyLosesNothing,
		"ARequestIsAnswered":                 aRequestIsAnswered,
		"AStreamResumesWithNoGapAndNoRepeat": aStreamResumesWithNoGapAndNoRepeat,
		"ABroadcastMissesNothingWithoutAGap": aBroadcastMissesNothingWithoutAGap,
		"ATableEqualsItsQueue":               aTableEqualsItsQueue,
		"ACacheIsNeitherStaleNorEmptied":     aCacheIsNeitherStaleNorEmptied,
	})
}

// fault does something to a site. It is given the queue of each subtest.
type fault func(s *site, queues []string) error

// meeting lets the subtests of a site share each fault, which happens when the last of them has asked for it.
type meeting struct {
	mu sync.Mutex
	// expected counts the subtests that have not ended.
	expected int
	next     *appointment
}

type appointment struct {
	happen func(queues []string) error
	queues []string
	// err is set before over is closed.
	begun, over chan struct{}
	err         error
}

func (m *meeting) arrive(queue string, happen func(queues []string) error) *appointment {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.next == nil {
		m.next = &appointment{happen: happen, begun: make(chan struct{}), over: make(chan struct{})}
	}
	joined := m.next
	joined.queues = append(joined.queues, queue)
	m.beginIfAllCame()
	return joined
}

func (m *meeting) leave() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.expected--
	m.beginIfAllCame()
}

func (m *meeting) beginIfAllCame() {
	due := m.next
	if due == nil || len(due.queues) < m.expected {
		return
	}
	m.next = nil
	close(due.begun)
	go func() {
		due.err = due.happen(due.queues)
		close(due.over)
	}()
}

// suffer returns when the fault has happened, and repeats the steps meanwhile. All subtests must suffer the same faults in the same order.
func (s *scene) suffer(f fault, queue string, steps ...func()) {
	s.Helper()
	due := s.meeting.arrive(queue, func(queues []string) error { return f(s.site, queues) })
	// Even a subtest that fails waits, since the site may not be closed in the middle of a fault.
	defer func() { <-due.over }()
	<-due.begun
	for {
		for _, step := range steps {
			step()
		}
		select {
		case <-due.over:
			s.must(due.err)
			return
		case <-time.After(stepInterval):
		}
	}
}

// throughFaults runs a round for a frozen proxy, one for the killed primary of the queue, and one for a killed proxy.
// Each round calls strike once, which is suffer for its fault. The frozen proxy wakes after its round, with all that was sent to it.
func (s *scene) throughFaults(queue string, round func(strike func(steps ...func()))) {
	s.Helper()
	run := func(name string, f fault) {
		s.Log("with", name)
		round(func(steps ...func()) { s.suffer(f, queue, steps...) })
	}
	run("a frozen proxy", freezeProxy)
	s.suffer(wakeProxy, queue)
	run("a killed primary", killPrimaries)
	run("a killed proxy", killProxy)
}

// swapProxies starts the spare afresh, for the actors to move to. The proxy that has them now becomes the spare.
func (s *site) swapProxies() error {
	s.proxy, s.spare = s.spare, s.proxy
	return s.proxy.Restart(s.ctx)
}

func killProxy(s *site, _ []string) error {
	err := s.swapProxies()
	s.spare.Kill()
	return err
}

func freezeProxy(s *site, _ []string) error {
	return errors.Join(s.swapProxies(), s.spare.Signal(syscall.SIGSTOP))
}

func wakeProxy(s *site, _ []string) error { return s.spare.Signal(syscall.SIGCONT) }

// killPrimaries kills the primary of each queue, one node at a time, and starts it again once another has taken over.
func killPrimaries(s *site, queues []string) error {
	primaryOf := func(queue string) string {
		info, _ := s.observer.Admin().Queue(s.ctx, queue)
		return info.Primary
	}
	healthy := func() bool {
		status, err := s.observer.Admin().Status(s.ctx)
		return err == nil && status.Healthy
	}
	for len(queues) > 0 {
		queue := queues[0]
		name := primaryOf(queue)
		node := s.cluster.Node(name)
		if node == nil {
			return errors.New(queue + " has no primary")
		}
		queues = slices.DeleteFunc(queues[1:], func(other string) bool { return primaryOf(other) == name })
		node.Kill()
		replaced := func() bool { return primaryOf(queue) != name }
		if err := errors.Join(s.poll(replaced), node.Restart(s.ctx), s.poll(healthy)); err != nil {
			return err
		}
	}
	return nil
}

// relay passes TCP connections on to a server, and can lose what that answers.
type relay struct {
	addr  string
	muted atomic.Bool
}

func (s *scene) startRelay(server string) *relay {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	s.must(err)
	s.Cleanup(func() { listener.Close() })
	r := &relay{addr: listener.Addr().String()}
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			go r.pass(near, server)
		}
	}()
	return r
}

func (r *relay) pass(near net.Conn, server string) {
	defer near.Close()
	far, err := net.Dial("tcp", server)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(far, near)
		far.Close()
	}()
	buffer := make([]byte, 32<<10)
	for err == nil {
		var n int
		n, err = far.Read(buffer)
		if !r.muted.Load() {
			_, _ = near.Write(buffer[:n])
		}
	}
}
