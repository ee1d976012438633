//go:build unix

package behaviours

import (
	"bytes"
	"encoding/json"
	"io"
	"os/exec"
	"sync"
	"syscall"
)

// maxUnread is the most answers that one command may have waiting for the test.
const maxUnread = 4096

// actor is the test's handle on the process of an actor, which has one client.
type actor struct {
	*scene
	name  string
	cmd   *exec.Cmd
	input io.Writer
	// ended is closed when the process has gone.
	ended chan struct{}

	mu    sync.Mutex
	calls []*call
}

// call is a command that was given, and the name of what it has opened or taken.
type call struct {
	actor   *actor
	op      string
	id      int
	answers chan answer
}

// start runs an actor that is not yet connected. It fails the test if it writes to standard error, as it does for an error that nobody has caught.
func (s *scene) start(l language) *actor {
	a := &actor{scene: s, name: l.name, cmd: withSource(l.command), ended: make(chan struct{})}
	var complaints bytes.Buffer
	a.cmd.Stderr = &complaints
	a.input, _ = a.cmd.StdinPipe()
	output, _ := a.cmd.StdoutPipe()
	s.must(a.cmd.Start())
	go func() {
		a.readAnswers(output)
		_ = a.cmd.Wait()
		close(a.ended)
	}()
	s.Cleanup(func() {
		a.kill()
		if complaints.Len() > 0 {
			s.Errorf("the actor for %s has written to standard error:\n%s", a.name, &complaints)
		}
	})
	return a
}

func (a *actor) readAnswers(output io.Reader) {
	for answers := json.NewDecoder(output); answers.More(); {
		var said answer
		if err := answers.Decode(&said); err != nil {
			a.Errorf("reading the actor for %s: %v", a.name, err)
			_ = a.cmd.Process.Kill()
			return
		}
		a.mu.Lock()
		asked := a.calls[said.ID-1]
		a.mu.Unlock()
		asked.answers <- said
	}
}

// connect starts an actor at the given servers, or else at the site's proxies.
func (s *scene) connect(l language, servers ...string) *actor {
	s.Helper()
	if len(servers) == 0 {
		servers = s.proxyAddrs
	}
	a := s.start(l)
	s.same("the failure to connect", a.connect(s.token, servers), failure{})
	return a
}

// connect outlasts the 10 s for which a library tries, since a process that is starting on a busy machine may need more.
func (a *actor) connect(token string, servers []string) failure {
	a.Helper()
	for tries := 1; ; tries++ {
		said := a.send(command{Op: "connect", Token: token, Servers: servers}).wait()
		if said.Code != "unavailable" || tries == 5 {
			return said.failure
		}
	}
}

func (a *actor) kill() {
	_ = a.cmd.Process.Kill()
	<-a.ended
}

func (a *actor) freeze() { a.must(a.cmd.Process.Signal(syscall.SIGSTOP)) }
func (a *actor) wake()   { a.must(a.cmd.Process.Signal(syscall.SIGCONT)) }

// send gives a command, and does not wait.
func (a *actor) send(c command) *call {
	a.Helper()
	unread := 1
	if c.Op == "work" || c.Op == "replies" {
		unread = maxUnread
	}
	a.mu.Lock()
	c.ID = len(a.calls) + 1
	asked := &call{a, c.Op, c.ID, make(chan answer, unread)}
	a.calls = append(a.calls, asked)
	a.mu.Unlock()
	a.must(json.NewEncoder(a.input).Encode(c))
	return asked
}

// open gives a command, and waits until it has succeeded.
func (a *actor) open(c command) *call {
	a.Helper()
	asked := a.send(c)
	asked.succeed()
	return asked
}

// send gives a command about what an earlier one has opened or taken, and does not wait.
func (c *call) send(next command) *call {
	c.actor.Helper()
	next.On = c.id
	return c.actor.send(next)
}

// do is send, and waits for a success.
func (c *call) do(next command) answer {
	c.actor.Helper()
	return c.send(next).succeed()
}

// wait returns the command's next answer.
func (c *call) wait() (said answer) {
	c.actor.Helper()
	select {
	case said = <-c.answers:
	case <-c.actor.ended:
		c.actor.Fatalf("the actor for %s ended before it answered %q", c.actor.name, c.op)
	case <-c.actor.ctx.Done():
		c.actor.Fatalf("gave up waiting until the actor for %s answers %q", c.actor.name, c.op)
	}
	return said
}

func (c *call) answered() bool { return len(c.answers) > 0 }

func (c *call) succeed() answer {
	c.actor.Helper()
	return c.end("")
}

// end waits for an answer, which must have this code.
func (c *call) end(code string) answer {
	c.actor.Helper()
	said := c.wait()
	if said.Code != code {
		c.actor.Fatalf("%s: %q ended with the code %q, want %q: %s", c.actor.name, c.op, said.Code, code, said.Error)
	}
	return said
}

// receiver is an actor's consumer or subscriber.
type receiver struct {
	*call
	// asking is a "next" whose answer the test has yet to take.
	asking *call
}

// received is a delivery or an event, to which further commands can be given.
type received struct {
	*call
	message
}

func (a *actor) consume(queue string, options command) *receiver {
	a.Helper()
	options.Op, options.Queue = "consume", queue
	return &receiver{call: a.open(options)}
}

func (a *actor) listen(queue string, options command) *receiver {
	a.Helper()
	options.Op, options.Queue = "listen", queue
	return &receiver{call: a.open(options)}
}

// ready asks for the next message, and reports whether it has come.
func (r *receiver) ready() bool {
	if r.asking == nil {
		r.asking = r.send(command{Op: "next"})
	}
	return r.asking.answered()
}

func (r *receiver) next() received {
	r.actor.Helper()
	r.ready()
	asked := r.asking
	r.asking = nil
	return received{asked, *asked.succeed().Message}
}

// expect takes the next message, which must have this body and attempt. An event has attempt 0.
func (r *receiver) expect(body string, attempt int) received {
	r.actor.Helper()
	got := r.next()
	if got.Gap || string(got.Body) != body || got.Attempt != attempt {
		r.actor.Fatalf("%s got %q in attempt %d (a gap: %t), want %q in attempt %d", r.actor.name, got.Body, got.Attempt, got.Gap, body, attempt)
	}
	return got
}

// ack waits until the ack is committed.
func (d received) ack() {
	d.actor.Helper()
	d.do(command{Op: "ack"})
}

// tryAck is ack for a message that a fault may have taken away.
func (d received) tryAck() {
	d.actor.Helper()
	if said := d.send(command{Op: "ack"}).wait(); said.Code != "" && said.Code != "not_held" && said.Code != "outcome_unknown" {
		d.actor.Fatalf("%s: an ack ended with the code %q: %s", d.actor.name, said.Code, said.Error)
	}
}

// drain handles and acks messages until the queue has none unsettled.
func (r *receiver) drain(queue string, handle func(received)) {
	r.actor.Helper()
	r.actor.await(queue+" is drained", func() bool {
		for r.ready() {
			d := r.next()
			handle(d)
			d.tryAck()
		}
		return r.actor.app(queue).Lag == 0
	})
}
