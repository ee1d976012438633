package link

import (
	"context"
	"crypto/tls"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/ramify-mq/ramify/internal/auth"
	"github.com/ramify-mq/ramify/internal/transport"
	"github.com/ramify-mq/ramify/internal/wire"
)

const (
	dialTimeout = 5 * time.Second
	// nextAddrAfter is how long one address has to itself before the next is tried beside it.
	nextAddrAfter = 400 * time.Millisecond
	firstPause    = 10 * time.Millisecond
	longestPause  = 500 * time.Millisecond
)

// DialFunc opens a connection. Tests and doors put one in the place of transport.Dial.
type DialFunc func(ctx context.Context, addr string, conf *tls.Config) (transport.Conn, error)

type dialFuncKey struct{}

// WithDialFunc makes a client that is dialled under ctx use dial, for life. It keeps that choice out of the client's API.
func WithDialFunc(ctx context.Context, dial DialFunc) context.Context {
	return context.WithValue(ctx, dialFuncKey{}, dial)
}

// DialFuncOf returns what WithDialFunc was given, or nil.
func DialFuncOf(ctx context.Context) DialFunc {
	dial, _ := ctx.Value(dialFuncKey{}).(DialFunc)
	return dial
}

// Dialer makes links to whichever of some addresses answers. One goroutine uses it at a time.
type Dialer struct {
	// Addrs is asked afresh for each attempt.
	Addrs  func() []string
	TLS    *tls.Config
	Hello  wire.Hello
	Handle Handler
	// DialFunc is transport.Dial if it is nil.
	DialFunc DialFunc

	// turn is the position of the address to try first. It moves past one that was used, which has since failed.
	turn int
}

// Dial tries each address once.
func (d *Dialer) Dial(ctx context.Context) (*Link, error) {
	conn, err := d.connect(ctx)
	if err != nil {
		return nil, err
	}
	return Greet(ctx, conn, d.Hello, d.Handle)
}

type attempt struct {
	position int
	conn     transport.Conn
	err      error
}

func (d *Dialer) connect(ctx context.Context) (transport.Conn, error) {
	addrs, dial := d.Addrs(), d.DialFunc
	if len(addrs) == 0 {
		return nil, errors.New("no address is known")
	}
	if dial == nil {
		dial = transport.Dial
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	results, running := make(chan attempt), 0
	defer func() {
		for cancel(); running > 0; running-- {
			if late := <-results; late.err == nil {
				late.conn.Close()
			}
		}
	}()
	var failure error
	for tried := 0; tried < len(addrs) || running > 0; {
		var impatience <-chan time.Time
		if tried < len(addrs) {
			position := (d.turn + tried) % len(addrs)
			tried, running, impatience = tried+1, running+1, time.After(nextAddrAfter)
			go func() {
				conn, err := dial(ctx, addrs[position], d.TLS)
				results <- attempt{position, conn, err}
			}()
		}
		select {
		case result := <-results:
			if running--; result.err == nil {
				d.turn = result.position + 1
				return result.conn, nil
			}
			// A server of another cluster tells the user more than a closed port does.
			if failure == nil || errors.Is(result.err, auth.ErrForeignCluster) {
				failure = result.err
			}
		case <-impatience:
		}
	}
	return nil, failure
}

// Redial dials until it has a link. It tells each failure to retry, and gives up when that says no or ctx ends.
// It then returns the last failure that was not the end of ctx.
func (d *Dialer) Redial(ctx context.Context, retry func(error) bool) (*Link, error) {
	var backoff Backoff
	var last error
	for {
		l, err := d.Dial(ctx)
		if err == nil {
			return l, nil
		}
		if last == nil || ctx.Err() == nil {
			last = err
		}
		if ctx.Err() != nil || !retry(err) || !backoff.Wait(ctx) {
			return nil, last
		}
	}
}

// Backoff spaces attempts more and more widely, with jitter so that a crowd does not return as one.
// The zero value is ready.
type Backoff struct{ pause time.Duration }

// Next is the pause before the next attempt.
func (b *Backoff) Next() time.Duration {
	b.pause = min(max(2*b.pause, firstPause), longestPause)
	return b.pause/2 + rand.N(b.pause/2)
}

// Wait pauses, and reports false if ctx ended first.
func (b *Backoff) Wait(ctx context.Context) bool {
	timer := time.NewTimer(b.Next())
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}
