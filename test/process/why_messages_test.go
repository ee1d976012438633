//go:build unix

package process

import (
	"strconv"
	"strings"

	"github.com/ramify-mq/ramify/client"
)

// lookAhead is how many unsettled messages an ordered domain looks at.
const lookAhead = 100_000

// messageStalls are those in which the messages themselves are not ready.
var messageStalls = []stall{
	{cause: client.CauseKeyBlocked, name: "by a held message", settings: "--ordered",
		provoke: func(s *stalled) {
			s.store(3, "--key k")
			s.hold()
		},
		cures: cures(replaceHolder, func(s *stalled) {
			s.showsFirst()
			s.follow("queue purge --offset --yes")
			s.holder.prints(0, 1)
		})},
	{cause: client.CauseKeyBlocked, name: "by a delayed message", quick: true, settings: "--ordered --retry-delay 1h",
		provoke: func(s *stalled) {
			s.store(3, "--key k")
			s.failFirst(1, "exit 1")
			s.standby = s.consume()
		},
		cures: cures(purgeBlocker, func(s *stalled) {
			s.follow("queue retry --offset")
			s.standby.prints(0, 1, 2)
		})},
	{cause: client.CauseKeyBlocked, name: "by a message that nobody wants", settings: "--ordered", cures: cures(purgeBlocker), provoke: func(s *stalled) {
		s.store(3, "--key k")
		s.standby = s.consume("--filter", "n > 0")
	}},
	{cause: client.CauseKeyBlocked, name: "beyond the look-ahead", modes: onlyPriority, settings: "--ordered",
		provoke: func(s *stalled) {
			s.store(lookAhead+10_000, "")
			s.hold("--window", "1")
			s.says = "looks ahead"
		},
		cures: cures(func(s *stalled) {
			s.followGet("get")
			s.awaitBacklog(s.queue, 1, 1)
		})},

	{cause: client.CauseDelayed, name: "alone", quick: true, settings: "--retry-delay 1h", provoke: delayThree, cures: cures(func(s *stalled) {
		s.showsFirst()
		s.follow("queue retry")
		s.delivers(0, 1, 2)
	})},
	{cause: client.CauseDelayed, name: "beside a scheduled message", settings: "--retry-delay 1h",
		provoke: func(s *stalled) {
			delayThree(s)
			s.store(1, "--delay 1h")
		},
		cures: cures(func(s *stalled) {
			s.showsFirst()
			s.follow("queue retry --offset")
			s.consume("-n", "1").prints(0)
			s.wantScheduled(1)
		})},

	{cause: client.CauseScheduled, name: "the later one first", quick: true,
		provoke: func(s *stalled) {
			s.store(1, "--delay 2h")
			s.store(1, "--delay 1h")
		},
		cures: cures(func(s *stalled) {
			s.showsAsJSON("peek --scheduled --json -n", 2, `"not_before"`)
			s.follow("queue retry --offset")
			s.delivers(1)
			s.wantScheduled(1)
		})},

	{cause: client.CauseDead, name: "rejected", quick: true,
		provoke: func(s *stalled) {
			storeThree(s)
			s.failFirst(3, "echo poison >&2; exit 65")
		},
		cures: cures(func(s *stalled) {
			s.showsAsJSON("peek --dead --json -n", 3, "poison")
			s.follow("queue redrive --offset")
			s.delivers(0)
			s.follow("queue redrive")
			s.delivers(1, 2)
			s.awaitCauseGone()
		})},
}

// failFirst runs a command that fails for the first messages.
func (s *stalled) failFirst(count int, command string) {
	s.t.Helper()
	s.consume("-n", strconv.Itoa(count), "--exec", command).finish()
}

func delayThree(s *stalled) {
	storeThree(s)
	s.failFirst(3, "exit 1")
}

func (s *stalled) showsFirst() {
	s.t.Helper()
	wantLines(s.t, "the remedy's peek", s.follow("peek --from -n"), bodies(0))
}

// showsAsJSON runs the remedy's peek, which must print so many messages, each with a text.
func (s *stalled) showsAsJSON(shape string, count int, text string) {
	s.t.Helper()
	lines := s.follow(shape)
	if len(lines) != count || strings.Count(strings.Join(lines, "\n"), text) != count {
		s.t.Errorf("the remedy's peek should show %d messages with %s: %q", count, text, lines)
	}
}

func (s *stalled) wantScheduled(count int) {
	s.t.Helper()
	if got := s.state().Scheduled; got != count {
		s.t.Errorf("%d messages are still scheduled, want %d", got, count)
	}
}

func purgeBlocker(s *stalled) {
	s.showsFirst()
	s.follow("queue purge --offset --yes")
	s.standby.prints(1, 2)
	s.awaitSettled()
}
