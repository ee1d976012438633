package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/model"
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
	text, err := a.describeLosses(ctx, find)
	if err != nil || text == "" {
		return err
	}
	fmt.Fprint(os.Stderr, text)
	return a.confirm(ctx, action)
}

// warnOfLosses is for when no question is asked. A failure to count is only reported, so that it holds no script up.
func (a *adminFlags) warnOfLosses(ctx context.Context, out io.Writer, find lossFinder) {
	text, err := a.describeLosses(ctx, find)
	fmt.Fprint(out, text)
	if err != nil {
		fmt.Fprintln(out, "could not count all that this drops, and going on:", printableLines(err.Error()))
	}
}

// describeLosses is empty if nothing would be dropped. With an error, it has what was found until then.
func (a *adminFlags) describeLosses(ctx context.Context, find lossFinder) (string, error) {
	dialling, cancel := a.patience(ctx)
	defer cancel()
	c, err := a.dial(dialling)
	if err != nil {
		return "", err
	}
	defer c.Close()
	found := losses{client: c, countUntil: time.Now().Add(countPatience)}
	finding, cancel := context.WithTimeout(ctx, a.timeout+countPatience)
	defer cancel()
	err = find(finding, &found)
	if len(found.list) == 0 {
		return "", err
	}
	listed := strings.Join(found.list[:min(len(found.list), maxLosses)], "\n  ")
	return fmt.Sprintf("This drops:\n  %s\n%s", listed, textIf(found.isFull(), "  and more\n")), err
}

// lossFinder adds to found what a change would drop.
type lossFinder func(ctx context.Context, found *losses) error

// losses collects a line for each set of messages that a change would drop, for the question or the warning that precedes it.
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
	if count == 0 && !exact && err == nil {
		l.add("up to %s of app %s of %s", counted(total, noun), which.App, queue.Name)
	}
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
		case count == 0 && queue.Scheduled == 0 && m.Offset+uint64(total) == queue.NextOffset:
			// They are all the messages from this one on, so they need not be read.
			return int(before - m.Offset), true, nil
		case (count > 0 || queue.Scheduled > 0) && time.Now().After(l.countUntil):
			return count, false, nil
		case !which.Dead && m.NotBefore.After(time.Now()):
			// Neither a seek nor a limit on age drops a message that is not due yet.
			continue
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

// addExpiry adds what would expire at once for some apps of a queue, under a limit on the age of unsettled messages or of dead letters.
// It goes by when they were stored, so it may count some whose age has started again since.
func (l *losses) addExpiry(ctx context.Context, queue client.QueueInfo, apps []client.AppInfo, age time.Duration, dead bool) error {
	if queue.Messages == 0 || time.Since(queue.OldestTime) <= age {
		return nil
	}
	before, err := l.offsetOf(ctx, queue, client.Ago(age))
	if err != nil || before <= queue.OldestOffset {
		return err
	}
	if len(queue.Apps) == 0 && !dead {
		l.addUnclaimed(queue, before, "")
	}
	for _, app := range apps {
		if l.isFull() {
			break
		}
		if dead {
			err = l.addCount(ctx, queue, client.PeekOptions{App: app.Name, Dead: true}, app.Dead, before, "dead letter")
		} else {
			err = l.addUnsettled(ctx, queue, app, before)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// tightens reports whether a limit is given, and is lower than it was. A limit of 0 is none.
func tightens[N ~int64](was N, given *N) bool {
	return given != nil && *given > 0 && (was == 0 || *given < was)
}

func findApp(queue client.QueueInfo, name string) (app client.AppInfo, found bool) {
	at := slices.IndexFunc(queue.Apps, func(app client.AppInfo) bool { return app.Name == name })
	if at < 0 {
		return app, false
	}
	return queue.Apps[at], true
}

// findSeekLosses finds the unsettled messages that a seek would skip. It leaves an unknown app for the seek itself to refuse.
func findSeekLosses(ctx context.Context, found *losses, queueName, appName string, to client.Position) error {
	queue, err := found.client.Admin().Queue(ctx, queueName)
	app, exists := findApp(queue, appName)
	if err != nil || !exists || app.Lag == 0 {
		return err
	}
	before, err := found.offsetOf(ctx, queue, to)
	if err != nil {
		return err
	}
	return found.addUnsettled(ctx, queue, app, before)
}

// findAddLosses finds what a shorter --max-lag expires for an app that exists, and what a queue's first app leaves behind.
func findAddLosses(ctx context.Context, found *losses, queueName, appName string, options client.AppOptions) error {
	queue, err := found.client.Admin().Queue(ctx, queueName)
	if errors.Is(err, client.ErrNotFound) {
		return nil
	}
	if err != nil || queue.Messages == 0 || model.Mode(queue.Mode).Followed() {
		return err
	}
	if app, exists := findApp(queue, appName); exists && tightens(app.MaxLag, options.MaxLag) {
		apps := []client.AppInfo{app}
		return cmp.Or(found.addExpiry(ctx, queue, apps, *options.MaxLag, false), found.addExpiry(ctx, queue, apps, *options.MaxLag, true))
	}
	if len(queue.Apps) > 0 {
		return nil
	}
	start, err := found.offsetOf(ctx, queue, options.From)
	if err != nil {
		return err
	}
	if tightens(0, options.MaxLag) {
		young, err := found.offsetOf(ctx, queue, client.Ago(*options.MaxLag))
		if err != nil {
			return err
		}
		start = max(start, young)
	}
	found.addUnclaimed(queue, start, ", unless the domain retains them for replay")
	return nil
}

// findApplyLosses finds what changes to domains would drop.
func findApplyLosses(ctx context.Context, found *losses, changes ...client.DomainSettings) error {
	admin := found.client.Admin()
	domains, err := admin.Domains(ctx)
	if err != nil {
		return err
	}
	listQueues := sync.OnceValues(func() ([]client.QueueInfo, error) { return admin.Queues(ctx) })
	for _, settings := range changes {
		at := slices.IndexFunc(domains, func(domain client.Domain) bool { return domain.Name == settings.Name })
		if at < 0 {
			continue
		}
		if err := findDomainLosses(ctx, found, domains[at], settings, listQueues); err != nil {
			return err
		}
	}
	return nil
}

// findDomainLosses finds what a shorter --ttl or --dead-ttl expires, and the history that less retention discards.
func findDomainLosses(ctx context.Context, found *losses, domain client.Domain, settings client.DomainSettings, listQueues func() ([]client.QueueInfo, error)) error {
	was := retention{domain.Retain, domain.RetainBytes}
	will := was.after(settings, model.Mode(domain.Mode))
	if will.isOff() && model.Mode(domain.Mode).Followed() {
		// The change itself will be refused.
		return nil
	}
	expires, discards := tightens(domain.TTL, settings.TTL), will.isLessThan(was)
	deadTTL := deadTTLAfter(domain, settings)
	expiresDead := tightens(domain.DeadTTL, &deadTTL)
	if !expires && !expiresDead && !discards {
		return nil
	}
	queues, err := listQueues()
	if err != nil {
		return err
	}
	for _, queue := range queues {
		switch {
		case found.isFull():
			return nil
		case !strings.HasPrefix(queue.Name, settings.Name+"/"):
			continue
		case queue.Primary == "":
			found.add("perhaps messages of %s, which cannot be reached", queue.Name)
			continue
		case queue.Mode == client.Stream && discards && queue.Messages > 0 && will.cuts(queue):
			found.add("up to %s of %s", counted(queue.Messages, "message"), queue.Name)
			continue
		case queue.Mode == client.State:
			// Less retention forgets only deletes, which loses no entry.
			if expires && queue.Entries > 0 && time.Since(queue.OldestTime) > *settings.TTL {
				found.add("the entries of %s that are older than %s", queue.Name, model.FormatDuration(*settings.TTL))
			}
			continue
		}
		if expires {
			err = found.addExpiry(ctx, queue, queue.Apps, *settings.TTL, false)
		}
		if expiresDead && err == nil {
			err = found.addExpiry(ctx, queue, queue.Apps, deadTTL, true)
		}
		if err != nil {
			return err
		}
		if history := historyOf(queue); discards && history > 0 && will.cuts(queue) {
			found.add("up to %s that %s keeps for replay", counted(history, "settled message"), queue.Name)
		}
	}
	return nil
}

// deadTTLAfter is the shortest --dead-ttl that a domain may have after a change.
func deadTTLAfter(domain client.Domain, settings client.DomainSettings) time.Duration {
	switch {
	case settings.DeadTTL != nil:
		return *settings.DeadTTL
	case settings.TTL == nil || *settings.TTL == 0 || domain.DeadTTL != domain.TTL:
		return domain.DeadTTL
	case domain.TTL == 0:
		return model.DefaultDeadTTL
	}
	// It has never been given one, and takes its TTL.
	return *settings.TTL
}

// historyOf is an upper bound on the settled messages that a queue keeps only for replay.
func historyOf(queue client.QueueInfo) int64 {
	if len(queue.Apps) == 0 {
		return 0
	}
	held := 0
	for _, app := range queue.Apps {
		held = max(held, app.Lag+app.Scheduled+app.Dead)
	}
	return queue.Messages - int64(held)
}

// retention is a domain's --retain and --retain-bytes. One that is 0 is no limit, but with both 0 nothing is kept.
type retention struct {
	age   time.Duration
	bytes int64
}

func (r retention) isOff() bool { return r == retention{} }

func (r retention) after(settings client.DomainSettings, mode model.Mode) retention {
	if settings.Retain != nil {
		r.age = *settings.Retain
		if r.age == 0 && !mode.Followed() {
			r.bytes = 0
		}
	}
	if settings.RetainBytes != nil {
		r.bytes = *settings.RetainBytes
	}
	return r
}

func (r retention) isLessThan(was retention) bool {
	return !was.isOff() && (r.isOff() || tightens(was.age, &r.age) || tightens(was.bytes, &r.bytes))
}

// cuts reports whether a queue may have more history than this allows.
func (r retention) cuts(queue client.QueueInfo) bool {
	history := queue.Bytes - queue.BacklogBytes
	if queue.Mode == client.Stream {
		history = queue.Bytes
	}
	return r.isOff() || r.age > 0 && time.Since(queue.OldestTime) > r.age || r.bytes > 0 && history > r.bytes
}
