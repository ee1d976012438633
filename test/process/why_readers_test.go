//go:build unix

package process

import (
	"errors"
	"strconv"
	"time"

	"github.com/ramify-mq/ramify/client"
)

// moreThanAWindow is a number of large messages that a subscriber is not sent all at once.
const moreThanAWindow = 40

var followedModes = []client.Mode{client.Stream, client.State}

// readerStalls are those of the subscribers of a stream or a state queue.
var readerStalls = []stall{
	{cause: client.CauseBehind, name: "not reading", modes: followedModes,
		provoke: func(s *stalled) {
			s.subscribe(client.ListenOptions{})
			producer, err := s.dial().Producer(s.ctx, s.queue, client.ProducerOptions{})
			s.must(err)
			for n := range moreThanAWindow {
				_, err := producer.Put(s.ctx, client.Message{Key: strconv.Itoa(n), Body: make([]byte, 512<<10)})
				s.must(err)
			}
			s.says = "has not taken"
		},
		cures: cures(kickSubscriber, func(s *stalled) {
			s.follow("domain apply --retain --retain-bytes")
			s.wantRetention(48*time.Hour, 2<<30)
			s.readThrough(moreThanAWindow - 1)
			s.awaitCauseGone()
		})},

	{cause: client.CauseDelaysWriters, name: "now", modes: followedModes,
		provoke: func(s *stalled) {
			s.says = "so writers wait for it"
			s.again = func() {
				// It delays them only while its lease lasts.
				if s.subscriber == nil || !s.subscriber.Live() {
					s.subscribeCoherently()
					s.store(1, "")
				}
			}
		},
		cures: cures(func(s *stalled) {
			kickSubscriber(s)
			s.store(1, "--wait-applied")
		})},
	{cause: client.CauseDelaysWriters, name: "lately", modes: []client.Mode{client.Stream},
		provoke: func(s *stalled) {
			s.subscribeCoherently()
			s.store(1, "--wait-applied")
			s.says = "so writers had to wait"
		},
		cures: cures(func(s *stalled) {
			if listed := s.follow("consumer ls"); len(listed) != 2 {
				s.t.Errorf("the subscribers are %q", listed)
			}
			s.awaitCauseGone()
		})},
}

func (s *stalled) subscribeCoherently() {
	s.subscribe(client.ListenOptions{Coherent: true})
	s.await("the subscriber is live", s.subscriber.Live)
}

func (s *stalled) subscribe(options client.ListenOptions) {
	var err error
	s.subscriber, err = s.dial().Listen(s.ctx, s.queue, options)
	s.must(err)
}

// readThrough has the subscriber read up to an offset, without a gap.
func (s *stalled) readThrough(offset uint64) {
	s.t.Helper()
	for event, err := range s.subscriber.Messages(s.ctx) {
		s.must(err)
		if event.Gap != nil {
			s.t.Fatalf("the subscriber has a gap: %v", event.Gap)
		}
		if event.Offset == offset {
			return
		}
	}
	s.t.Fatalf("the subscriber ended before offset %d", offset)
}

func (s *stalled) wantRetention(age time.Duration, bytes int64) {
	s.t.Helper()
	domains, err := s.Admin().Domains(s.ctx)
	s.must(err)
	for _, domain := range domains {
		if domain.Name == s.domain && (domain.Retain != age || domain.RetainBytes != bytes) {
			s.t.Errorf("the domain retains %v and %d bytes, want %v and %d", domain.Retain, domain.RetainBytes, age, bytes)
		}
	}
}

func kickSubscriber(s *stalled) {
	s.follow("consumer kick")
	s.awaitCauseGone()
	for _, err := range s.subscriber.Messages(s.ctx) {
		if errors.Is(err, client.ErrKicked) {
			return
		}
		s.must(err)
	}
	s.t.Error("the subscriber ended without being told of the kick")
}
