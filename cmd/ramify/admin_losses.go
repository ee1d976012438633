package main

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/ramify-mq/ramify/client"
)

const (
	// maxLosses is how many losses a question lists. The search ends at one more.
	maxLosses = 10
	// countPatience is how long messages are counted one by one, for one question. A count that it cuts short says "at least".
	countPatience = 2 * time.Second
)

// changeAfterLosses makes a change that is often harmless, such as a seek. It asks first only on a terminal,
// and only if find reports that messages would be dropped. A script has spelled out what it wants, and goes on without --yes.
func (a *adminFlags) changeAfterLosses(ctx context.Context, action string, find lossFinder, request adminRequest) error {
	if !a.yes && isTerminal(os.Stdin) {
		if err := a.confirmLosses(ctx, action, find); err != nil {
			return err
		}
	}
	return a.change(ctx, request)
}

func (a *adminFlags) confirmLosses(ctx context.Context, action string, find lossFinder) error {
	dialling, cancel := a.patience(ctx)
	defer cancel()
	c, err := a.dial(dialling)
	if err != nil {
		return err
	}
	found := losses{client: c, countUntil: time.Now().Add(countPatience)}
	finding, cancel := context.WithTimeout(ctx, a.timeout+countPatience)
	defer cancel()
	err = find(finding, &found)
	c.Close()
	if err != nil || len(found.list) == 0 {
		return err
	}
	listed := strings.Join(found.list[:min(len(found.list), maxLosses)], "\n  ")
	fmt.Fprintf(os.Stderr, "This drops:\n  %s\n%s", listed, textIf(found.isFull(), "  and more\n"))
	return a.confirm(ctx, action)
}

// lossFinder adds to found what a change would drop.
type lossFinder func(ctx context.Context, found *losses) error

// losses collects a line for each set of messages that a change would drop, for the question that precedes it.
type losses struct {
	client     *client.Client
	countUntil time.Time
	list       []string
}

func (l *losses) add(format string, args ...any) {
	l.list = append(l.list, fmt.Sprintf(format, args...))
}

func (l *losses) isFull() bool { return len(l.list) > maxLosses }

// offsetOf is the offset of the first message from a position on, or the queue's next.
func (l *losses) offsetOf(ctx context.Context, queue client.QueueInfo, at client.Position) (uint64, error) {
	for m, err := range l.client.Peek(ctx, queue.Name, client.PeekOptions{From: at, Limit: 1}) {
		if err != nil {
			return 0, err
		}
		return m.Offset, nil
	}
	return queue.NextOffset, nil
}

// addUnsettled adds an app's unsettled messages before an offset.
func (l *losses) addUnsettled(ctx context.Context, queue client.QueueInfo, app client.AppInfo, before uint64) error {
	return l.addCount(ctx, queue, client.PeekOptions{App: app.Name}, app.Lag, before, "unsettled message")
}

// addCount adds the messages that a peek would show before an offset.
func (l *losses) addCount(ctx context.Context, queue client.QueueInfo, which client.PeekOptions, total int, before uint64, noun string) error {
	count, exact, err := l.count(ctx, queue, which, total, before)
	if count > 0 {
		l.add("%s%s of app %s of %s", textIf(!exact, "at least "), counted(count, noun), which.App, queue.Name)
	}
	return err
}

// count counts the messages that a peek would show before an offset, out of total in all. It is not exact if time runs out.
func (l *losses) count(ctx context.Context, queue client.QueueInfo, which client.PeekOptions, total int, before uint64) (count int, exact bool, err error) {
	if total == 0 || before >= queue.NextOffset {
		return total, true, nil
	}
	for m, err := range l.client.Peek(ctx, queue.Name, which) {
		switch {
		case err != nil:
			return 0, false, err
		case m.Offset >= before:
			return count, true, nil
		case count == 0 && m.Offset+uint64(total) == queue.NextOffset:
			// They are all the messages from this one on, so they need not be read.
			return int(before - m.Offset), true, nil
		case count > 0 && time.Now().After(l.countUntil):
			return count, false, nil
		}
		count++
	}
	return count, true, nil
}

// addUnclaimed adds the messages before an offset that a fan-out queue with no app keeps for its first.
func (l *losses) addUnclaimed(queue client.QueueInfo, before uint64, remark string) {
	if before > queue.OldestOffset {
		l.add("%s that %s keeps for its first app%s", counted(before-queue.OldestOffset, "message"), queue.Name, remark)
	}
}

// addExpiry adds what would expire at once for some apps of a queue, under a limit on age.
func (l *losses) addExpiry(ctx context.Context, queue client.QueueInfo, apps []client.AppInfo, age time.Duration) error {
	if queue.Messages == 0 {
		return nil
	}
	before, err := l.offsetOf(ctx, queue, client.Ago(age))
	if err != nil || before <= queue.OldestOffset {
		return err
	}
	if len(queue.Apps) == 0 {
		l.addUnclaimed(queue, before, "")
	}
	for _, app := range apps {
		if l.isFull() {
			break
		}
		if err := l.addUnsettled(ctx, queue, app, before); err != nil {
			return err
		}
		if err := l.addCount(ctx, queue, client.PeekOptions{App: app.Name, Dead: true}, app.Dead, before, "dead letter"); err != nil {
			return err
		}
	}
	return nil
}

// tightens reports whether a limit is given, and is lower than it was. A limit of 0 is none.
func tightens[N ~int64](was N, given *N) bool {
	return given != nil && *given > 0 && (was == 0 || *given < was)
}
