package admin

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/settings"
	"github.com/ramify-mq/ramify/replica"
)

// A remedy has its commands in double quotes, each whole and ready to run. They are safe to paste into a shell,
// since they have only names and numbers. test/process runs them.

// quoted is a command with flags, which may be empty, and with the names that are its arguments.
func quoted(verb, flags string, names ...string) string {
	words := slices.Concat([]string{verb}, names, []string{flags})
	if slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name, "-") }) {
		words = slices.Concat([]string{verb, flags, "--"}, names)
	}
	return `"ramify ` + strings.Join(strings.Fields(strings.Join(words, " ")), " ") + `"`
}

// usesUp follows each "ramify get" that would take real work.
const usesUp = " (it only prints and acks, so it uses up the messages that it gets)"

// applying is the command that gives a domain some settings, each from doubled.
func applying(domain *model.Domain, flags ...string) string {
	return quoted("domain apply", strings.Join(flags, " "), domain.Name)
}

// doubled is a setting's flag with twice a value, as far as the setting goes.
func doubled[N ~int64](flag string, value N) string {
	setting := settings.All[slices.IndexFunc(settings.All, func(s settings.Setting) bool { return s.Flag == flag })]
	if setting.Check(2*int64(value)) == nil {
		value *= 2
	}
	return "--" + flag + " " + setting.Exact(int64(value))
}

// fullQueue is a queue that refuses puts, with what it and its domain hold. A limit may have been lowered to far below that.
type fullQueue struct {
	queue                        model.Queue
	noRoom                       *replica.NoRoom
	messages, bytes, domainBytes int64
}

func (f fullQueue) remedy() string {
	_, remedy := f.noRoom.Advice()
	switch {
	case f.noRoom.Limit == replica.DiskLimit:
		return fmt.Sprintf("%s; %s shows the largest queues, and %s drops all that waits in this one", remedy,
			quoted("queue ls", "--sort size"), quoted("queue purge", "--yes", f.queue.Name))
	case f.noRoom.Limit == replica.MessagesLimit && f.queue.Domain.Mode == model.State && f.noRoom.Max == replica.MaxEntries:
		return remedy
	}
	return remedy + ", as with " + applying(&f.queue.Domain, f.higherLimits()...)
}

// higherLimits has a flag for each limit that would refuse one more message of the average size, and not only for the first.
func (f fullQueue) higherLimits() (flags []string) {
	raise := func(flag string, limit, held, next int64, blamed ...replica.Limit) {
		if slices.Contains(blamed, f.noRoom.Limit) || limit > 0 && held+next > limit {
			flags = append(flags, doubled(flag, max(limit, held)))
		}
	}
	domain, average := &f.queue.Domain, f.bytes/max(f.messages, 1)
	raise("max-messages", domain.MaxMessages, f.messages, 1, replica.MessagesLimit)
	raise("max-bytes", domain.MaxBytes, f.bytes, average, replica.BytesLimit)
	raise("max-domain-bytes", domain.MaxDomainBytes, max(f.domainBytes, f.bytes), average, replica.DomainBytesLimit, replica.WholeDomainLimit)
	return flags
}

// keepLonger is the remedy for messages that have expired, by whichever limits are in force. app is empty if the queue has none.
func keepLonger(queue model.Queue, app string, maxLag time.Duration) string {
	domain := &queue.Domain
	// An app's lag bounds the age of its dead letters too, so a limit that is above it ends nothing.
	inForce := func(limit time.Duration) bool { return limit > 0 && (maxLag == 0 || limit <= maxLag) }
	var commands, remedies []string
	if maxLag > 0 && (domain.TTL == 0 || maxLag <= domain.TTL) {
		longer := min(2*maxLag, settings.MaxDuration)
		commands = append(commands, quoted("app add", "--max-lag "+model.FormatDuration(longer), queue.Name, app))
	}
	if inForce(domain.TTL) {
		commands = append(commands, applying(domain, doubled("ttl", domain.TTL)))
	}
	if len(commands) > 0 {
		remedies = append(remedies, "consume sooner, or keep later ones longer, as with "+strings.Join(commands, " and "))
	}
	if domain.HasDeadTTL && inForce(domain.DeadTTL) && app != "" {
		remedies = append(remedies, "if they were dead letters, "+applying(domain, doubled("dead-ttl", domain.DeadTTL))+" keeps later ones longer")
	}
	if len(remedies) == 0 {
		return "nothing: they are gone, and no limit on age is in force any more"
	}
	return strings.Join(remedies, "; ")
}
