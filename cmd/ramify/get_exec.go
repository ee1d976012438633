package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"
	"unicode/utf8"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/cmd/ramify/shell"
	"github.com/ramify-mq/ramify/internal/wire"
)

// job is a message to run a command for. A subscriber's cannot be settled, and that of a broadcast has only a Message and a Time.
type job struct {
	*client.Delivery
	reply func(context.Context, client.Message) error
	// cursor is empty but in a stream or a state queue.
	cursor string
}

// jobStream is a stream whose messages can be printed, or given to a command.
type jobStream interface {
	stream
	// feed gives w one message at a time, and returns nil at its limit.
	feed(ctx context.Context, w *worker) error
}

// verdict is what becomes of a job's message. The zero value gives it back at no cost.
type verdict struct {
	kind   verdictKind
	reason string
}

type verdictKind int

const (
	giveBack verdictKind = iota
	ack
	release
	reject
)

// worker runs a shell command for one message at a time.
type worker struct {
	runner *shell.Runner
	env    environment
	output output
	// replies says that the command's output is the reply to a request. Otherwise it is ours.
	replies bool
	// awaitsReader says that an ack waits for the reader of the command's output.
	awaitsReader bool
	// stop ends the work, with its cause.
	stop context.CancelCauseFunc

	mu sync.Mutex
	// working is true during a job, and worked from then until wasBusy is called.
	working, worked bool
}

// work runs until the stream ends or has been idle, the command cannot be run, the output's reader goes, or interrupt ends.
func (w *worker) work(interrupt context.Context, command string, from jobStream, idle time.Duration) (err error) {
	if w.runner, err = shell.NewRunner(command); err != nil {
		return err
	}
	defer w.runner.Close()
	ctx, stop := context.WithCancelCause(interrupt)
	defer stop(nil)
	w.stop = stop
	if idle > 0 {
		go func() {
			for ctx.Err() == nil {
				awaitIdle(ctx, idle, from, w.wasBusy)
				w.stopUnlessWorking()
			}
		}()
	}
	if !w.replies {
		// A command that is running is left to finish, and then finds the pipe closed by itself.
		w.output.whenClosed(ctx, w.stopUnlessWorking)
	}
	err = from.feed(ctx, w)
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if interrupt.Err() != nil || errors.Is(err, context.Canceled) || w.output.isReaderGone(err) {
		return nil
	}
	return err
}

func (w *worker) wasBusy() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	busy := w.working || w.worked
	w.worked = false
	return busy
}

// stopUnlessWorking ends the work, unless that would cut short a job that has begun.
func (w *worker) stopUnlessWorking() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.working {
		w.stop(nil)
	}
}

func (w *worker) setWorking(working bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.working, w.worked = working, true
}

// do runs one job, and returns what is to become of its message.
// The command is stopped when ctx ends, which it does at a signal and when the broker has taken the message away.
func (w *worker) do(ctx context.Context, j job) verdict {
	w.setWorking(true)
	w.output.inPipe.clear()
	defer w.stopIfOutputIsClosed()
	defer w.setWorking(false)
	w.stopIfOutputIsClosed()
	switch {
	case ctx.Err() != nil:
		return verdict{}
	case w.replies:
		return w.answer(ctx, j)
	}
	result, err := w.run(ctx, j, w.output.file)
	if err == nil {
		err = w.checkOutput(ctx, j, result)
	}
	return w.judge(ctx, result, err)
}

func (w *worker) outputIsClosed() bool {
	return !w.replies && w.output.pipe != nil && w.output.pipe.IsClosed()
}

func (w *worker) stopIfOutputIsClosed() {
	if w.outputIsClosed() {
		w.stop(nil)
	}
}

// run runs the command for a message.
func (w *worker) run(ctx context.Context, j job, stdout io.Writer) (commandResult, error) {
	env, unset := w.env.with(j.Delivery, j.cursor).usable()
	if len(unset) > 0 {
		warn("the command does not get %s for this message: no variable can hold a NUL, or more than 128 KiB", strings.Join(unset, ", "))
	}
	complaints := new(tail)
	state, err := w.runner.Run(ctx, shell.Job{Env: env, Stdin: j.Body, Stdout: stdout, Stderr: complaints})
	return commandResult{state, complaints.String()}, err
}

// checkOutput fails if the reader of a pipe has gone without what the command printed. That is no fault of the message.
func (w *worker) checkOutput(ctx context.Context, j job, result commandResult) error {
	switch {
	case !result.Success() && w.outputIsClosed():
		return syscall.EPIPE
	case !result.Success() || w.output.pipe == nil || !w.awaitsReader:
		return nil
	}
	w.output.inPipe.set(j.Offset)
	// A signal ends the wait, and the exit code then counts: the work is done, and the reader can still take the output.
	if err := w.output.pipe.AwaitEmpty(ctx); ctx.Err() == nil {
		return err
	}
	return nil
}

// judge turns the way in which a command ended into a verdict. It ends the work if no later job could succeed.
func (w *worker) judge(ctx context.Context, result commandResult, err error) verdict {
	switch {
	case err != nil:
		w.stop(err)
		return verdict{}
	case result.Success():
		return verdict{kind: ack}
	case result.ExitCode() == exitReject:
		return verdict{reject, cmp.Or(result.complaint, result.String())}
	case ctx.Err() != nil:
		return verdict{}
	case whyNotRun[result.ExitCode()] != "":
		// Every later message would fail too, and in the end all would be dead.
		w.stop(fmt.Errorf("the command exited %d, so no more messages are taken; %s", result.ExitCode(), whyNotRun[result.ExitCode()]))
		return verdict{}
	}
	return verdict{release, result.String() + textIf(result.complaint != "", ": "+result.complaint)}
}

func (s consumerStream) feed(ctx context.Context, w *worker) error {
	return s.Run(ctx, 1, func(holding context.Context, d *client.Delivery) error {
		v := w.do(holding, job{Delivery: d, reply: d.Reply})
		if holding.Err() != nil && ctx.Err() == nil {
			warn("message %d was taken away before its command ended: %v", d.Offset, context.Cause(holding))
			d.Return()
			return nil
		}
		switch v.kind {
		case ack:
			d.Ack()
		case release:
			warn("message %d failed on attempt %d: %s", d.Offset, d.Attempt, v.reason)
			d.ReleaseBecause(v.reason)
		case reject:
			warn("message %d is rejected: %s", d.Offset, v.reason)
			d.Reject(v.reason)
		case giveBack:
			d.Return()
		}
		return nil
	})
}

func warn(format string, args ...any) {
	fmt.Fprintln(os.Stderr, "ramify:", printable(fmt.Sprintf(format, args...)))
}

const (
	// exitReject is EX_DATAERR of sysexits.h: the input is wrong, and another try cannot help.
	exitReject = 65
	// complaintBytes leaves room in a reason for how the command ended.
	complaintBytes = wire.MaxReasonBytes - 64
)

// commandResult is how a command ended.
type commandResult struct {
	*os.ProcessState
	// complaint is the end of its standard error.
	complaint string
}

// whyNotRun says, for the exit codes that mean so, what kept the shell from running a program.
var whyNotRun = map[int]string{
	126: "a program that it names cannot be executed: check its permissions",
	127: "a program that it names was not found: check its path",
}

// tail passes text on to standard error, and keeps the end of it.
type tail struct{ end []byte }

func (t *tail) Write(text []byte) (int, error) {
	// The command must not fail because nobody reads our standard error.
	_, _ = os.Stderr.Write(text)
	t.end = append(t.end, text[max(len(text)-complaintBytes, 0):]...)
	t.end = t.end[max(len(t.end)-complaintBytes, 0):]
	return len(text), nil
}

func (t *tail) String() string {
	text := t.end
	for len(text) > 0 && !utf8.RuneStart(text[0]) {
		text = text[1:]
	}
	return strings.TrimSpace(strings.ToValidUTF8(string(text), "?"))
}
