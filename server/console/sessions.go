package console

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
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
	// A session's use is saved only this often, so after a restart an idle one may end that much sooner.
	saveUseEvery = 5 * time.Minute
	// One more ticket or session than this takes the place of the one that would end first.
	maxTickets  = 64
	maxSessions = 64
)

var (
	errBadTicket = errors.New("this address has been used or has expired")
	errSignedOut = errors.New("you are not signed in, or your session has ended")
	errStopping  = errors.New("the console's server is stopping")
)

// digest stands for a secret in a table, so that neither the table nor the time of a look-up tells anything of the secret.
type digest string

func digestOf(secret string) digest {
	sum := sha256.Sum256([]byte(secret))
	return digest(hex.EncodeToString(sum[:]))
}

// ticket lets one browser sign in with a token that it never sees.
type ticket struct {
	token              string
	ends, tokenExpires time.Time
}

// session is one browser that has signed in. Its secret travels in a header that the page adds. A cookie would go to every other port of the host as well.
type session struct {
	savedSession
	// client is nil from a restart until the browser brings the secret that unseals the token.
	client *client.Client
	// timer fires at Ends.
	timer   *time.Timer
	savedAt time.Time
	// signedOut marks a session that has ended, but may still be in the file.
	signedOut bool
}

type sessions struct {
	dial Dial
	file *sessionFile
	now  func() time.Time
	// background counts the clients that are being closed, and the saves that nobody waits for.
	background sync.WaitGroup

	mu      sync.Mutex
	tickets map[digest]ticket
	open    map[digest]*session
	closed  bool
}

func newSessions(config Config) *sessions {
	s := &sessions{dial: config.Dial, file: newSessionFile(config), now: time.Now, tickets: map[digest]ticket{}, open: map[digest]*session{}}
	saved := s.file.load()
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, one := range saved {
		s.add(key, &session{savedSession: one})
	}
	return s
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
	now := s.now()
	if !found || !now.Before(t.ends) {
		return "", errBadTicket
	}
	secret = rand.Text()
	opened := &session{savedAt: now}
	opened.Latest = sooner(now.Add(sessionLife), t.tokenExpires)
	opened.Ends = sooner(now.Add(sessionIdle), opened.Latest)
	opened.SealedToken, err = sealToken(secret, t.token)
	if err != nil {
		return "", err
	}
	opened.client, err = s.dial(ctx, t.token)
	if err != nil {
		return "", err
	}
	s.mu.Lock()
	if s.closed {
		s.mu.Unlock()
		return "", errors.Join(errStopping, opened.client.Close())
	}
	defer s.mu.Unlock()
	s.add(digestOf(secret), opened)
	// The console is needed most when a disk is full or hangs, so signing in does not wait for it.
	s.saveSoon()
	return secret, nil
}

// add takes a session in. The caller holds the mutex.
func (s *sessions) add(key digest, added *session) {
	if len(s.open) == maxSessions {
		s.drop(firstToEnd(s.open, func(open *session) time.Time { return open.Ends }))
	}
	added.timer = time.AfterFunc(added.Ends.Sub(s.now()), func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if !s.closed {
			s.drop(key)
			s.saveSoon()
		}
	})
	s.open[key] = added
}

// use returns a session's client, and puts its end off.
func (s *sessions) use(ctx context.Context, secret string) (*client.Client, error) {
	key := digestOf(secret)
	connected, sealed, err := s.renew(key)
	if connected != nil || err != nil {
		return connected, err
	}
	token, err := unsealToken(secret, sealed)
	if err != nil {
		return nil, errSignedOut
	}
	// The cluster checks the token again, so one that was revoked or has expired meanwhile ends here.
	connected, err = s.dial(ctx, token)
	if err != nil {
		return nil, err
	}
	if !s.resume(key, connected) {
		connected.Close()
	}
	connected, _, err = s.renew(key)
	return connected, err
}

func (s *sessions) renew(key digest) (connected *client.Client, sealedToken []byte, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	open, now := s.open[key], s.now()
	switch {
	case s.closed:
		return nil, nil, errStopping
	// A timer is late on a machine that has slept.
	case open == nil || !now.Round(0).Before(open.Ends):
		s.drop(key)
		return nil, nil, errSignedOut
	case open.signedOut:
		return nil, nil, errSignedOut
	}
	open.Ends = sooner(now.Add(sessionIdle), open.Latest)
	open.timer.Reset(open.Ends.Sub(now))
	if now.Sub(open.savedAt) >= saveUseEvery {
		open.savedAt = now
		s.saveSoon()
	}
	return open.client, open.SealedToken, nil
}

// resume gives a session its client, unless another request was quicker or the session has ended.
func (s *sessions) resume(key digest, connected *client.Client) (taken bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	open := s.open[key]
	if s.closed || open == nil || open.signedOut || open.client != nil {
		return false
	}
	open.client = connected
	return true
}

// signOut ends a session at once, and succeeds only when a restart cannot bring it back. After a failure it can be repeated.
func (s *sessions) signOut(secret string) error {
	key := digestOf(secret)
	known, err := s.markSignedOut(key)
	if !known {
		return err
	}
	if err := s.file.save(s.snapshot); err != nil {
		return fmt.Errorf("the end of the session could not be saved: %w", err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.drop(key)
	return nil
}

func (s *sessions) markSignedOut(key digest) (known bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return false, errStopping
	}
	open, known := s.open[key]
	if known {
		open.signedOut = true
		s.closeClient(open)
	}
	return known, nil
}

// drop ends a session. The caller holds the mutex.
func (s *sessions) drop(key digest) {
	if open := s.open[key]; open != nil {
		delete(s.open, key)
		s.disconnect(open)
	}
}

func (s *sessions) disconnect(open *session) {
	open.timer.Stop()
	s.closeClient(open)
}

func (s *sessions) closeClient(open *session) {
	if connected := open.client; connected != nil {
		open.client = nil
		s.background.Go(func() { connected.Close() })
	}
}

// saveSoon does not wait. The caller holds the mutex.
func (s *sessions) saveSoon() {
	// The file logs its failures.
	s.background.Go(func() { _ = s.file.save(s.snapshot) })
}

func (s *sessions) snapshot() map[digest]savedSession {
	s.mu.Lock()
	defer s.mu.Unlock()
	saved := map[digest]savedSession{}
	for key, open := range s.open {
		if !open.signedOut {
			saved[key] = open.savedSession
		}
	}
	return saved
}

// close leaves the sessions in their file, for the next start.
func (s *sessions) close() {
	s.mu.Lock()
	if !s.closed {
		s.closed = true
		clear(s.tickets)
		for _, open := range s.open {
			s.disconnect(open)
		}
		s.saveSoon()
	}
	s.mu.Unlock()
	s.background.Wait()
}
