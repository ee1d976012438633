// Package sdk tests what the client does for an application beyond putting and taking: IDs, compression, and request
// and reply. Its clusters are on real sockets. What needs a crash or much time is in package faults.
package sdk

import (
	"errors"
	"strings"
	"testing"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/net/link"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/test/support/program"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

func TestMain(m *testing.M) { program.InProcess(m) }

// site is a cluster with a proxy, behind which its clients are.
type site struct {
	*Cluster
	proxy *Proxy
	token string
}

func newSite(t *testing.T, nodes int) site {
	t.Parallel()
	c := Start(t, nodes)
	return site{c, c.AddProxy("proxy"), c.Invite("client")}
}

// client has a client's token.
func (s site) client() *client.Client {
	return s.DialWith(client.Config{Token: s.token, Addrs: []string{s.proxy.Addr()}})
}

func (s site) expectError(err, kind error, text string) {
	s.T.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), text) {
		s.T.Fatalf("got %v, want %q with %q", err, kind, text)
	}
}

func errorOf[T any](_ T, err error) error { return err }

func text(body string) client.Message { return client.Message{Body: []byte(body)} }

// dialRaw makes a link with a client's token, for what the client would never send.
func (s site) dialRaw(handle func(wire.Frame)) *link.Link {
	dialer := link.Dialer{
		Addrs: func() []string { return []string{s.proxy.Addr()} }, Hello: wire.Hello{Token: s.token, Timeout: link.MaxTimeout},
		TLS: auth.ClientTLS(Must(auth.ParseToken(s.token))(s.T).Fingerprint, nil),
		Handle: func(_ *link.Link, f wire.Frame) error {
			handle(f)
			return nil
		},
	}
	l := Must(dialer.Dial(s.Ctx))(s.T)
	s.T.Cleanup(l.Close)
	return l
}

// putRaw stores messages as they are given, in one batch.
func (s site) putRaw(queue string, messages ...wire.Message) {
	s.T.Helper()
	opened, receipts := make(chan struct{}, 1), make(chan wire.Receipt, 1)
	l := s.dialRaw(func(frame wire.Frame) {
		switch f := frame.(type) {
		case *wire.Opened:
			opened <- struct{}{}
		case *wire.Receipt:
			receipts <- *f
		}
	})
	defer l.Close()
	put := &wire.Put{Channel: 1, Producer: wire.ProducerID{1, 1}, Seq: 1, Count: len(messages)}
	for _, m := range messages {
		put.Batch = m.Append(put.Batch)
	}
	l.Send(&wire.Open{Channel: 1, Queue: queue})
	for {
		select {
		case <-opened:
			l.Send(put)
		case receipt := <-receipts:
			if receipt.Outcome != wire.Stored {
				s.T.Fatalf("the put ended with %+v", receipt)
			}
			return
		case <-s.Ctx.Done():
			s.T.Fatal("no receipt came")
		}
	}
}
