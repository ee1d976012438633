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

func quoted(words ...string) string {
	return `"ramify ` + strings.Join(strings.Fields(strings.Join(words, " ")), " ") + `"`
}

// commandFor is the command that gives a domain's setting, named by its flag, a value.
func commandFor(domain *model.Domain, flag string, value int64) string {
	at := slices.IndexFunc(settings.All, func(s settings.Setting) bool { return s.Flag == flag })
	return quoted("domain apply", domain.Name, "--"+flag, settings.All[at].Exact(value))
}

// doubled is a time that is twice another, within what a setting takes.
func doubled(d time.Duration) int64 { return int64(min(2*d, settings.MaxDuration)) }

// makeRoom is the remedy for a queue that refuses puts.
func makeRoom(queue *replica.Queue, noRoom *replica.NoRoom) string {
	_, remedy := noRoom.Advice()
	domain := &queue.Domain
	switch noRoom.Limit {
	case replica.DiskLimit:
		return fmt.Sprintf("%s; %s shows the largest queues, and %s drops all that waits in this one", remedy,
			quoted("queue ls --sort size"), quoted("queue purge", queue.Name, "--yes"))
	case replica.MessagesLimit:
		if domain.Mode == model.State && noRoom.Max == replica.MaxEntries {
			return remedy
		}
		return remedy + ", as with " + commandFor(domain, "max-messages", 2*noRoom.Max)
	case replica.BytesLimit:
		return remedy + ", as with " + commandFor(domain, "max-bytes", 2*max(noRoom.Max, queue.BacklogBytes()))
	}
	return remedy + ", as with " + commandFor(domain, "max-domain-bytes", 2*max(noRoom.Max, queue.BacklogBytes()))
}

// keepLonger is the remedy for messages that have expired, by whichever limits are in force. app is empty if the queue has none.
func keepLonger(queue model.Queue, app string, maxLag time.Duration) string {
	domain := &queue.Domain
	var commands []string
	if maxLag > 0 && (domain.TTL == 0 || maxLag <= domain.TTL) {
		commands = append(commands, quoted("app add", queue.Name, app, "--max-lag", model.FormatDuration(time.Duration(doubled(maxLag)))))
	}
	if domain.TTL > 0 && (maxLag == 0 || domain.TTL <= maxLag) {
		commands = append(commands, commandFor(domain, "ttl", doubled(domain.TTL)))
	}
	if domain.HasDeadTTL && domain.DeadTTL > 0 && app != "" {
		commands = append(commands, "for dead letters "+commandFor(domain, "dead-ttl", doubled(domain.DeadTTL)))
	}
	if len(commands) == 0 {
		return "nothing: they are gone, and no limit on age is in force any more"
	}
	return "consume sooner, or keep later ones longer, as with " + strings.Join(commands, " and ")
}
