package transport

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/ramify-mq/ramify/internal/net/auth"
)

const (
	// headStart is how long one way to a server is tried alone before the next joins it.
	headStart = 300 * time.Millisecond
	// answeredHeadStart is how long QUIC is tried alone once the server has answered over UDP. A firewall may pass only some packets.
	answeredHeadStart = 3 * time.Second
)

var errNothingListens = errors.New("connection refused: nothing is listening there")

// Dial connects to an address that [CheckAddr] accepts, looking its host up afresh. A bare host:port tries QUIC, and
// TLS as well once QUIC has failed or gone unanswered for 300 ms. A server that has too many handshakes gives [ErrBusy].
// conf is not used for a Unix socket. ctx bounds only the dial.
//
// In TLS 1.3 the client finishes first, so a server's refusal of our certificate shows in Receive, not here.
func Dial(ctx context.Context, addr string, conf *tls.Config) (Conn, error) {
	parsed, err := parseAddr(addr)
	if err != nil {
		return nil, err
	}
	conn, err := parsed.dial(ctx, conf)
	if err != nil {
		return nil, fmt.Errorf("cannot connect to %s: %w", addr, err)
	}
	return conn, nil
}

func (a address) dial(ctx context.Context, conf *tls.Config) (Conn, error) {
	if a.scheme == unixScheme {
		return dialUnix(ctx, a.path)
	}
	if conf == nil {
		return nil, errors.New("a connection over the network needs TLS")
	}
	ips, err := lookUp(ctx, a.host)
	if err != nil {
		return nil, err
	}
	var hosts []Attempt
	for _, ip := range ips {
		hosts = append(hosts, a.attemptAt(ip, conf))
	}
	return Race(ctx, hosts, headStart)
}

func (a address) attemptAt(ip netip.Addr, conf *tls.Config) Attempt {
	server := netip.AddrPortFrom(ip, a.port)
	switch a.scheme {
	case quicScheme:
		return func(ctx context.Context) (Conn, error) { return dialQUIC(ctx, server, conf, func() {}) }
	case tlsScheme:
		return func(ctx context.Context) (Conn, error) { return dialTLS(ctx, server, conf) }
	}
	return func(ctx context.Context) (Conn, error) { return dialEither(ctx, server, conf) }
}

// dialEither falls back on TLS where UDP is blocked, and not where the server is merely slow, as it is when a crowd dials.
// A server that says it is busy is not asked again the other way.
func dialEither(ctx context.Context, server netip.AddrPort, conf *tls.Config) (Conn, error) {
	var answered atomic.Bool
	quicAlone, allowTLS := context.WithTimeout(ctx, answeredHeadStart)
	defer allowTLS()
	overQUIC := func(ctx context.Context) (Conn, error) {
		conn, err := dialQUIC(ctx, server, conf, func() { answered.Store(true) })
		if err != nil && !isBusy(err) {
			allowTLS()
		}
		return conn, err
	}
	waitForQUIC := func(ctx context.Context) {
		if answered.Load() {
			select {
			case <-quicAlone.Done():
			case <-ctx.Done():
			}
		}
	}
	overTLS := func(ctx context.Context) (Conn, error) {
		waitForQUIC(ctx)
		conn, err := dialTLS(ctx, server, conf)
		if err == nil || isBusy(err) {
			waitForQUIC(ctx)
		}
		return conn, err
	}
	return race(ctx, []Attempt{overQUIC, overTLS}, headStart, func(err error) bool { return isForeign(err) || isBusy(err) })
}

// Attempt dials a server in one way: at one address, or over one transport.
type Attempt func(context.Context) (Conn, error)

// Race starts each attempt when an earlier one fails or the last has had its head start. It returns the first
// connection, or else the most telling error. No attempt outlives it.
func Race(ctx context.Context, attempts []Attempt, headStart time.Duration) (Conn, error) {
	// One address may be of another cluster while the rest are ours, so no error is final.
	return race(ctx, attempts, headStart, func(error) bool { return false })
}

func isForeign(err error) bool { return errors.Is(err, auth.ErrForeignCluster) }

func isBusy(err error) bool { return errors.Is(err, ErrBusy) }

// race is Race that gives up at the first error that is final.
func race(ctx context.Context, attempts []Attempt, headStart time.Duration, final func(error) bool) (Conn, error) {
	type outcome struct {
		conn Conn
		err  error
	}
	ctx, cancel := context.WithCancel(ctx)
	outcomes := make(chan outcome)
	running := 0
	defer func() {
		cancel()
		for range running {
			if late := <-outcomes; late.err == nil {
				late.conn.Close()
			}
		}
	}()
	var failure error
	for len(attempts) > 0 || running > 0 {
		var startNext <-chan time.Time
		if len(attempts) > 0 {
			try := attempts[0]
			attempts = attempts[1:]
			startNext = time.After(headStart)
			running++
			go func() {
				conn, err := try(ctx)
				outcomes <- outcome{conn, err}
			}()
		}
		select {
		case <-startNext:
		case result := <-outcomes:
			running--
			if result.err == nil || final(result.err) {
				return result.conn, result.err
			}
			failure = moreTelling(failure, result.err)
		}
	}
	return nil, failure
}

// moreTelling chooses which of two failures to report: a server of another cluster,
// then a busy server, which the caller must not hurry back to, and otherwise the earlier.
func moreTelling(earlier, later error) error {
	if earlier == nil || isForeign(later) || isBusy(later) && !isForeign(earlier) {
		return later
	}
	return earlier
}
