package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/ramify-mq/ramify/bench/edge"
	"github.com/ramify-mq/ramify/bench/netlab"
	"github.com/ramify-mq/ramify/bench/peer"
)

// trialPatience is how much longer than its duration a trial may take.
const trialPatience = 6 * time.Minute

// lab is what trials share. An isolated trial is given the exported fields.
type lab struct {
	// Binary is the ramify program.
	Binary   string
	Duration time.Duration

	// connections is 0 unless it was chosen. profiles is the directory for those, or empty.
	connections int
	profiles    string
	// round has the runs of the present round so far.
	round map[string]run
	// kept has the peers that are too slow to start for each run.
	kept map[*peer.Peer]*peer.Running
}

// measure saves each group when its last round is over. A trial that fails is saved as such, and the others go on.
func measure(ctx context.Context, s settings, groups []group, saved results) error {
	if err := checkPrograms(ctx, trialsOf(groups)); err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "ramify-build-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	l := &lab{Binary: filepath.Join(dir, "ramify"), Duration: s.duration, connections: s.connections, kept: map[*peer.Peer]*peer.Running{}}
	if s.profile {
		l.profiles = s.dir
	}
	if err := os.MkdirAll(s.dir, 0o755); err != nil {
		return err
	}
	defer l.keepOnlyFor(nil)
	if err := l.build(ctx); err != nil {
		return err
	}

	for _, g := range groups {
		l.keepOnlyFor(g.trials)
		record := record{Machine: describeMachine(), Seconds: s.duration.Seconds(), Runs: map[string][]run{}}
		for round := range s.rounds {
			l.round = map[string]run{}
			for _, t := range g.trials {
				began := time.Now()
				r := l.try(ctx, t)
				if ctx.Err() != nil {
					return fmt.Errorf("interrupted: %s and what follows it were not saved", g.name)
				}
				l.round[t.name], record.Runs[t.name] = r, append(record.Runs[t.name], r)
				fmt.Fprintf(os.Stderr, "%d/%d %3.0f s  %-45s %s\n", round+1, s.rounds, time.Since(began).Seconds(), t.name, r.summary())
			}
		}
		saved[g.name] = record
		if err := saved.save(s.dir); err != nil {
			return err
		}
	}
	return nil
}

// build makes ramify in its own module, and so with its own versions of the libraries.
func (l *lab) build(ctx context.Context) error {
	if output, err := exec.CommandContext(ctx, "go", "-C", "..", "build", "-o", l.Binary, "./cmd/ramify").CombinedOutput(); err != nil {
		return fmt.Errorf("building ramify, from the directory above this one: %w\n%s", err, output)
	}
	return nil
}

// checkPrograms names all that is missing at once, before anything is measured.
func checkPrograms(ctx context.Context, trials []trial) (err error) {
	for _, key := range peerKeys() {
		peers := peersByKey[key]
		if !slices.ContainsFunc(trials, func(t trial) bool { return slices.Contains(peers, t.peer) }) {
			continue
		}
		if _, missing := peers[0].Find(ctx); missing != nil {
			err = errors.Join(err, fmt.Errorf("%w; or give --without %s", missing, key))
		}
	}
	if slices.ContainsFunc(trials, func(t trial) bool { return t.isolated }) {
		err = errors.Join(err, netlab.Check())
	}
	return err
}

func (l *lab) try(ctx context.Context, t trial) run {
	ctx, cancel := context.WithTimeout(ctx, 2*l.Duration+trialPatience)
	defer cancel()
	// This run is not to pay for the garbage of the last, nor for its unwritten files, where sync can see to those.
	debug.FreeOSMemory()
	_ = exec.CommandContext(ctx, "sync").Run()
	measure := t.measure
	if t.isolated {
		measure = func(ctx context.Context, l *lab) (run, error) { return l.isolate(ctx, t.name) }
	}
	r, err := measure(ctx, l)
	if err != nil {
		return run{Failure: err.Error()}
	}
	return r
}

// ramifyBench takes a workload and its flags. It returns the report even of a run with faulty deliveries.
func (l *lab) ramifyBench(ctx context.Context, args ...string) (run, error) {
	command := []string{"bench", "--json"}
	if takesDuration(args[0]) {
		command = append(command, "--duration", l.Duration.String())
	}
	return decodeRun(exec.CommandContext(ctx, l.Binary, append(command, args...)...))
}

// decodeRun runs a command that prints a run, or only its report, as JSON.
// When its context ends it is interrupted, so that it can clean up.
func decodeRun(cmd *exec.Cmd) (r run, err error) {
	var complaint bytes.Buffer
	cmd.Stderr, cmd.WaitDelay = &complaint, 10*time.Second
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	output, runErr := cmd.Output()
	err = json.Unmarshal(output, &r)
	if err != nil && runErr != nil {
		return r, fmt.Errorf("%w: %s", runErr, strings.TrimSpace(complaint.String()))
	}
	return r, err
}

func (l *lab) measurePeer(ctx context.Context, p *peer.Peer, load peer.Load) (r run, err error) {
	running := l.kept[p]
	if running == nil {
		if running, err = p.Start(ctx); err != nil {
			return r, err
		}
	}
	r.Version = running.Version
	r.Report, err = running.Measure(ctx, load)
	if err == nil && p.SlowToStart {
		l.kept[p] = running
		running.AwaitRest(ctx)
	} else {
		delete(l.kept, p)
		running.Stop()
	}
	return r, err
}

func (l *lab) keepOnlyFor(trials []trial) {
	for p, running := range l.kept {
		if !slices.ContainsFunc(trials, func(t trial) bool { return t.peer == p }) {
			running.Stop()
			delete(l.kept, p)
		}
	}
}

// orderVariable carries an order to the copy of this program that runs an isolated trial, or is a load process.
const orderVariable = "RAMIFY_BENCH_ORDER"

type order struct {
	Trial string
	Lab   *lab
}

func (l *lab) isolate(ctx context.Context, trial string) (r run, err error) {
	text, err := json.Marshal(order{trial, l})
	if err != nil {
		return r, err
	}
	cmd, err := netlab.Self(ctx)
	if err != nil {
		return r, err
	}
	cmd.Env = append(cmd.Environ(), orderVariable+"="+string(text))
	return decodeRun(cmd)
}

func obey(ctx context.Context, text string) error {
	if text == shareOrder {
		return edge.RunShare(ctx, os.Stdin, os.Stdout)
	}
	var o order
	if err := json.Unmarshal([]byte(text), &o); err != nil {
		return fmt.Errorf("reading %s: %w", orderVariable, err)
	}
	trials := trialsOf(studies)
	i := slices.IndexFunc(trials, func(t trial) bool { return t.isolated && t.name == o.Trial })
	if i < 0 || o.Lab == nil {
		return fmt.Errorf("%s names no isolated trial: unset it", orderVariable)
	}
	r, err := trials[i].measure(ctx, o.Lab)
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(r)
}
