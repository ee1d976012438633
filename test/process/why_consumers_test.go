//go:build unix

package process

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/ramify-mq/ramify/client"
)

// consumerStalls are those in which consumers are missing, choosy or stuck.
var consumerStalls = []stall{
	{cause: client.CauseNoConsumer, name: "none", quick: true, modes: onlyPriority, provoke: storeThree, cures: cures(getAll("get"))},
	{cause: client.CauseNoConsumer, name: "none", modes: onlyFanout, provoke: storeThree, cures: cures(getAll("get"), removeApp)},
	{cause: client.CauseNoConsumer, name: "paused", provoke: pause, cures: cures(getAll("get"))},
	{cause: client.CauseNoConsumer, name: "paused and exclusive", settings: "--exclusive", provoke: pause, cures: cures(getAll("get"))},
	{cause: client.CauseNoConsumer, name: "no app", modes: onlyFanout, noApp: true, provoke: storeThree, cures: cures(getAll("get"))},
	{cause: client.CauseNoConsumer, name: "a listed app", modes: onlyFanout, cures: cures(getAll("get")), provoke: func(s *stalled) {
		s.apply("--apps " + s.app)
		storeThree(s)
	}},
	{cause: client.CauseNoConsumer, name: "an app that is no longer listed", modes: onlyFanout,
		provoke: func(s *stalled) {
			storeThree(s)
			s.apply("--apps other,third")
			s.get(s.proxy, "--app", "other", "-n", "3", "--", s.queue).finish()
			s.get(s.proxy, "--app", "third", "-n", "3", "--", s.queue).finish()
		},
		cures: cures(removeApp, func(s *stalled) {
			s.follow("domain apply --apps")
			s.delivers(0, 1, 2)
			s.get(s.proxy, "--app", "third", "-n", "0", "--", s.queue).finish()
		})},
	{cause: client.CauseNoConsumer, name: "no subscriber", modes: []client.Mode{client.Broadcast}, provoke: storeThree, cures: cures(func(s *stalled) {
		get := s.followGet("get")
		s.store(1, "")
		get.prints(3)
		s.awaitCauseGone()
	})},

	{cause: client.CauseNoMatch, name: "shared", quick: true, provoke: wantOnlyLater, cures: cures(func(s *stalled) {
		get := s.followGet("get --priority")
		get.prints(0, 1, 2)
		// It takes no work from the real consumer.
		s.store(4, "")
		s.holder.prints(3, 4, 5, 6)
		s.awaitSettled()
	})},
	{cause: client.CauseNoMatch, name: "exclusive", settings: "--exclusive", provoke: wantOnlyLater, cures: cures(getAll("get --priority"))},

	{cause: client.CauseWindowsFull, name: "alone", quick: true, provoke: fillWindow, cures: cures(func(s *stalled) {
		get := s.followGet("get --priority")
		get.prints(1, 2)
		s.awaitCauseGone()
		s.followKick()
		get.prints(0, 1, 2)
		s.awaitSettled()
	})},
	{cause: client.CauseWindowsFull, name: "exclusive and alone", settings: "--exclusive", provoke: fillWindow, cures: cures(replaceHolder)},
	{cause: client.CauseWindowsFull, name: "exclusive with a standby", settings: "--exclusive", provoke: withStandby(fillWindow), cures: cures(kickForStandby)},

	{cause: client.CauseHeld, name: "alone", provoke: holdThree, cures: cures(replaceHolder)},
	{cause: client.CauseHeld, name: "with a standby", quick: true, provoke: withStandby(holdThree), cures: cures(kickForStandby)},
	{cause: client.CauseHeld, name: "with a standby that wants others", provoke: withStandby(holdThree, "--filter", "n > 2"), cures: cures(replaceHolder)},
	{cause: client.CauseHandover, name: "outranked", quick: true, settings: "--exclusive", provoke: withStandby(fillWindow, "--priority", "9"),
		cures: cures(kickForStandby)},

	{cause: client.CauseNotAsking, name: "between polls",
		provoke: func(s *stalled) {
			s.poll(`"wait":"1ms"`)
			storeThree(s)
		},
		cures: cures(getAll("get"))},
	{cause: client.CauseNotAsking, name: "with a lease", quick: true, provoke: leaseFirst, cures: cures(func(s *stalled) {
		get := s.followGet("get")
		get.prints(1, 2)
		s.follow("consumer kick")
		get.prints(0, 1, 2)
		s.awaitSettled()
	})},
	{cause: client.CauseNotAsking, name: "exclusive with a lease", settings: "--exclusive", provoke: leaseFirst, cures: cures(func(s *stalled) {
		get := s.followGet("get --priority")
		s.follow("consumer kick")
		get.prints(0, 1, 2)
		s.awaitSettled()
	})},
}

func storeThree(s *stalled) { s.store(3, "") }

func pause(s *stalled) {
	consumer, err := s.dial().Consumer(s.ctx, s.queue, client.ConsumerOptions{App: s.app, Priority: 5})
	s.must(err)
	s.must(consumer.Pause(s.ctx))
	storeThree(s)
	s.says = "paused"
}

func wantOnlyLater(s *stalled) {
	s.holder = s.consume("--filter", "n > 2")
	storeThree(s)
}

func fillWindow(s *stalled) {
	storeThree(s)
	s.hold("--window", "1", "--priority", "5")
}

func holdThree(s *stalled) {
	storeThree(s)
	s.hold()
	s.holder.prints(0, 1, 2)
}

func withStandby(provoke func(*stalled), flags ...string) func(*stalled) {
	return func(s *stalled) {
		provoke(s)
		s.standby = s.consume(flags...)
	}
}

func leaseFirst(s *stalled) {
	storeThree(s)
	s.poll(`"lease":"10m"`)
}

// poll is one get over HTTP, with these fields beside the app.
func (s *stalled) poll(fields string) {
	s.t.Helper()
	if s.app != "" {
		fields += fmt.Sprintf(`,"app":%q`, s.app)
	}
	request, err := http.NewRequestWithContext(s.ctx, http.MethodPost, "http://"+s.httpAddr+"/v1/queues/"+s.queue+"/get", strings.NewReader("{"+fields+"}"))
	s.must(err)
	request.Header.Set("Authorization", "Bearer "+s.AdminToken)
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	s.must(err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		s.t.Fatalf("a poll was answered with %s", response.Status)
	}
}

func getAll(shape string) func(*stalled) {
	return func(s *stalled) {
		s.followGet(shape).prints(0, 1, 2)
		s.awaitSettled()
		s.awaitCauseGone()
	}
}

func removeApp(s *stalled) {
	s.follow("app rm --yes")
	s.awaitSettled()
}

// replaceHolder is for a stuck consumer whose messages nobody else would take.
func replaceHolder(s *stalled) {
	get := s.followGet("get")
	s.followKick()
	get.prints(0, 1, 2)
	s.awaitSettled()
}

func kickForStandby(s *stalled) {
	s.followKick()
	s.standby.prints(0, 1, 2)
	s.awaitSettled()
}
