package console

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/ramify-mq/ramify/client"
)

const (
	// ticketLife is how long an address can be used to sign in.
	ticketLife  = 5 * time.Minute
	sessionLife = 12 * time.Hour
	sessionIdle = time.Hour
	// One more ticket or session than this takes the place of the one that would end first.
	maxTickets  = 64
	maxSessions = 64
)

var (
	errBadTicket = errors.New("this address has been used or has expired")
	errSignedOut = errors.New("you are not signed in, or your session has ended")
)

// digest stands for a secret in a table, so that the time of a look-up tells nothing of the secret.
type digest [sha256.Size]byte

func digestOf(secret string) digest { return sha256.Sum256([]byte(secret)) }

// ticket lets one browser sign in with a token that it never sees.
type ticket struct {
	token              string
	ends, tokenExpires time.Time
}

// session is one browser that has signed in. Its secret travels in a header that the page adds. A cookie would go to every other port of the host as well.
type session struct {
	client *client.Client
	// ends moves on with each use, up to latest. The timer fires then.
	ends, latest time.Time
	timer        *time.Timer
}

type sessions struct {
	dial Dial
	now  func() time.Time
	// closing counts the clients that are being closed.
	closing sync.WaitGroup

	mu      sync.Mutex
	tickets map[digest]ticket
	open    map[digest]*session
	closed  bool
}

func newSessions(dial Dial) *sessions {
	return &sessions{dial: dial, now: time.Now, tickets: map[digest]ticket{}, open: map[digest]*session{}}
}

func firstToEnd[T ticket | *session](table map[digest]T, ends func(T) time.Time) digest {
	return slices.MinFunc(slices.Collect(maps.Keys(table)), func(a, b digest) int { return ends(table[a]).Compare(ends(table[b])) })
}

// sooner returns the earlier of two times. A zero limit is no limit.
func sooner(t, limit time.Time) time.Time {
	if !limit.IsZero() && limit.Before(t) {
		return limit
	}
	return t
}

func (s *sessions) issue(token string, expires time.Time) (code string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.tickets) == maxTickets {
		delete(s.tickets, firstToEnd(s.tickets, func(t ticket) time.Time { return t.ends }))
	}
	code = rand.Text()
	s.tickets[digestOf(code)] = ticket{token, sooner(s.now().Add(ticketLife), expires), expires}
	return code
}

// signIn uses a ticket up, whatever comes of it.
func (s *sessions) signIn(ctx context.Context, code string) (secret string, err error) {
	s.mu.Lock()
	t, found := s.tickets[digestOf(code)]
	delete(s.tickets, digestOf(code))
	s.mu.Unlock()
	if !found || !s.now().Before(t.ends) {
		return "", errBadTicket
	}
	connected, err := s.dial(ctx, t.token)
	if err != nil {
		return "", err
	}
	s.mu.Lock()
	if s.closed {
		s.mu.Unlock()
		return "", errors.Join(errSignedOut, connected.Close())
	}
	defer s.mu.Unlock()
	if len(s.open) == maxSessions {
		s.drop(firstToEnd(s.open, func(open *session) time.Time { return open.ends }))
	}
	secret = rand.Text()
	opened := &session{client: connected, latest: sooner(s.now().Add(sessionLife), t.tokenExpires)}
	opened.timer = time.AfterFunc(sessionIdle, func() { s.signOut(secret) })
	opened.renew(s.now())
	s.open[digestOf(secret)] = opened
	return secret, nil
}

func (s *session) renew(now time.Time) {
	s.ends = sooner(now.Add(sessionIdle), s.latest)
	s.timer.Reset(s.ends.Sub(now))
}

func (s *sessions) use(secret string) (*client.Client, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	open := s.open[digestOf(secret)]
	// A timer is late on a machine that has slept.
	if open == nil || !s.now().Round(0).Before(open.ends) {
		s.drop(digestOf(secret))
		return nil, errSignedOut
	}
	open.renew(s.now())
	return open.client, nil
}

func (s *sessions) signOut(secret string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.drop(digestOf(secret))
}

// drop ends a session. The caller holds the mutex.
func (s *sessions) drop(key digest) {
	if open := s.open[key]; open != nil {
		delete(s.open, key)
		open.timer.Stop()
		s.closing.Go(func() { open.client.Close() })
	}
}

func (s *sessions) close() {
	s.mu.Lock()
	s.closed = true
	clear(s.tickets)
	for key := range s.open {
		s.drop(key)
	}
	s.mu.Unlock()
	s.closing.Wait()
}
