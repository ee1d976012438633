//go:build unix

package process

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/cmd/ramify/launch"
)

// stalled is a queue in a domain of its own, on which one stall is provoked and cured.
type stalled struct {
	*cluster
	// proxy is where the test's own clients attach, and httpAddr is its HTTP listener.
	proxy    *launch.Process
	httpAddr string
	// app is empty unless this is a fan-out queue with an app.
	domain, queue, app string
	cause              string
	// stored counts the messages. The body and the property n of each are its offset.
	stored int

	// These are for a provocation to leave for its cure.
	holder, standby *command
	subscriber      *client.Subscriber
	// again, if set, provokes a cause anew that may have passed before it was seen.
	again func()
	// says is a part of the detail that the cause must have.
	says string

	remedy string
	// commands has the remedy's by their shapes, and followed the shapes that have been run.
	commands map[string]string
	followed map[string]bool
	// started has the remedy's commands that keep running.
	started []*command
}

func (s *stalled) makeQueue(stall stall, v variant, serial int32) {
	s.domain = fmt.Sprint(v.prefix, "d", serial)
	s.queue = s.domain + "/q"
	s.apply("--mode " + string(v.mode) + " " + stall.settings)
	if v.mode == client.Fanout && !stall.noApp {
		s.app = v.prefix + "app"
		_, err := s.Admin().AddApp(s.ctx, s.queue, s.app, client.AppOptions{})
		s.must(err)
	}
}

func (s *stalled) apply(flags string) {
	s.t.Helper()
	s.start(anyNode, nil, strings.Fields("domain apply "+flags+" -- "+s.domain)...).finish()
}

// startPut puts so many messages, and store also waits for their receipts.
func (s *stalled) startPut(count int, flags string) *command {
	var lines []string
	for n := s.stored; n < s.stored+count; n++ {
		lines = append(lines, fmt.Sprintf(`{"body":"%[1]d","key":"%[1]d","props":{"n":%[1]d}}`, n))
	}
	return s.start(s.proxy, input(lines), strings.Fields("put --json "+flags+" -- "+s.queue)...)
}

func (s *stalled) store(count int, flags string) {
	s.t.Helper()
	s.startPut(count, flags).finish()
	s.stored += count
}

// consume starts a consumer of the test's own.
func (s *stalled) consume(flags ...string) *command {
	s.t.Helper()
	var app []string
	if s.app != "" {
		app = []string{"--app", s.app}
	}
	return s.get(s.proxy, slices.Concat(flags, app, []string{"--", s.queue})...)
}

// hold starts a consumer that takes the first message, and is then stuck.
func (s *stalled) hold(flags ...string) {
	s.t.Helper()
	s.holder = s.consume(append(flags, "--no-ack")...)
	s.holder.awaitLines(1)
}

func (s *stalled) dial() *client.Client {
	addrs := launch.Addrs(s.Nodes)
	if s.proxy != anyNode {
		addrs = []string{s.proxy.Addr}
	}
	at, err := s.Dial(s.ctx, addrs...)
	s.must(err)
	s.t.Cleanup(func() { at.Close() })
	return at
}

func (s *stalled) state() client.QueueInfo {
	s.t.Helper()
	info, err := s.Admin().Queue(s.ctx, s.queue)
	s.must(err)
	return info
}

func (s *stalled) causeIn(why client.Why) (client.Cause, bool) {
	causes := why.Causes
	for _, app := range why.Apps {
		causes = append(causes, app.Causes...)
	}
	at := slices.IndexFunc(causes, func(c client.Cause) bool { return c.Cause == s.cause && strings.Contains(c.Detail, s.says) })
	if at < 0 {
		return client.Cause{}, false
	}
	return causes[at], true
}

var quotedCommand = regexp.MustCompile(`"(ramify [^"]*)"`)

// awaitRemedy runs "ramify why --json" until it names the cause.
func (s *stalled) awaitRemedy() {
	s.t.Helper()
	var last string
	defer func() { s.t.Logf("why said: %s", last) }()
	s.await("why names "+s.cause, func() bool {
		if s.again != nil {
			s.again()
		}
		asked := s.start(anyNode, nil, "why", "--json", "--", s.queue)
		<-asked.exited
		last = asked.stdout.String() + asked.stderr.String()
		var why client.Why
		if asked.exitErr == nil {
			s.must(json.Unmarshal([]byte(asked.stdout.String()), &why))
		}
		cause, found := s.causeIn(why)
		s.remedy = cause.Remedy
		return found
	})
	s.commands = map[string]string{}
	for _, match := range quotedCommand.FindAllStringSubmatch(s.remedy, -1) {
		s.commands[shapeOf(match[1])] = match[1]
	}
	if s.remedy == "" || len(s.commands) != strings.Count(s.remedy, "ramify ") {
		s.t.Fatalf("the remedy is empty, repeats a command, or has one without quotes: %s", s.remedy)
	}
}

var (
	verbOfCommand = regexp.MustCompile(`^ramify ((?:(?:queue|app|domain|consumer) )?\w+)`)
	flagOfCommand = regexp.MustCompile(` (--[a-z-]+|-n\b)`)
)

// shapeOf reduces a command to its verb and the names of its flags other than --app, as in "queue purge --offset --yes".
func shapeOf(line string) string {
	words := []string{verbOfCommand.FindStringSubmatch(line)[1]}
	for _, match := range flagOfCommand.FindAllStringSubmatch(line, -1) {
		if match[1] != "--app" {
			words = append(words, match[1])
		}
	}
	return strings.Join(words, " ")
}

// printed returns the remedy's command of a shape, which the caller must run.
func (s *stalled) printed(shape string) string {
	s.t.Helper()
	line, found := s.commands[shape]
	if !found {
		s.t.Fatalf("the remedy has no %q: %s", shape, s.remedy)
	}
	s.followed[shape] = true
	return line
}

// follow runs one of the remedy's commands, which must succeed, and returns its output.
func (s *stalled) follow(shape string) []string {
	s.t.Helper()
	return s.startInShell(s.printed(shape)).finish()
}

// followGet starts the remedy's consumer. The remedy must warn that it uses messages up, where there are any to keep.
func (s *stalled) followGet(shape string) *command {
	s.t.Helper()
	line := s.printed(shape)
	if s.state().Mode != client.Broadcast && !strings.Contains(s.remedy, line+`" (it only prints and acks`) {
		s.t.Errorf("the remedy does not say what %q does to the messages: %s", line, s.remedy)
	}
	get := s.startInShell(line).awaitReady()
	s.started = append(s.started, get)
	return get
}

func (s *stalled) followKick() {
	s.t.Helper()
	s.follow("consumer kick")
	s.holder.fails("kicked")
}

func (s *stalled) end() {
	s.t.Helper()
	for _, command := range s.started {
		command.stop()
	}
}

func bodies(offsets ...int) (lines []string) {
	for _, offset := range offsets {
		lines = append(lines, strconv.Itoa(offset))
	}
	return sorted(lines)
}

// prints waits until a consumer has printed just these messages, in any order.
func (r *command) prints(offsets ...int) {
	r.cluster.t.Helper()
	wantLines(r.cluster.t, r.name, sorted(r.awaitLines(len(offsets))), bodies(offsets...))
}

// delivers checks that a new consumer gets these messages, and that no other is due.
func (s *stalled) delivers(offsets ...int) {
	s.t.Helper()
	wantLines(s.t, "a new consumer", sorted(s.consume("-n", strconv.Itoa(len(offsets))).finish()), bodies(offsets...))
	s.awaitSettled()
}

func (s *stalled) awaitSettled() {
	s.t.Helper()
	s.await("no message is unsettled", func() bool { return s.state().Unsettled == 0 })
}

func (s *stalled) awaitCauseGone() {
	s.t.Helper()
	s.says = ""
	s.await("why no longer names "+s.cause, func() bool {
		why, err := s.Admin().Why(s.ctx, s.queue)
		_, found := s.causeIn(why)
		return err == nil && !found
	})
}
