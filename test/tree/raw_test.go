package tree

import (
	"errors"
	"math"
	"strings"
	"testing"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/net/link"
	"github.com/ramify-mq/ramify/internal/wire"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

// rawLink is a client that sends whatever it likes.
type rawLink struct {
	*link.Link
	frames chan wire.Frame
}

func dialRaw(c *Cluster, addr, queue string) rawLink {
	raw := rawLink{frames: make(chan wire.Frame, 1000)}
	dialer := link.Dialer{
		Addrs: func() []string { return []string{addr} }, Hello: wire.Hello{Token: c.Token, Timeout: link.MaxTimeout},
		TLS: auth.ClientTLS(Must(auth.ParseToken(c.Token))(c.T).Fingerprint, nil),
		Handle: func(_ *link.Link, f wire.Frame) error {
			raw.frames <- f
			return nil
		},
	}
	raw.Link = Must(dialer.Dial(c.Ctx))(c.T)
	c.T.Cleanup(raw.Close)
	raw.Send(&wire.Open{Channel: 1, Queue: queue})
	awaitFrame[*wire.Opened](c, raw)
	return raw
}

func awaitFrame[F wire.Frame](c *Cluster, raw rawLink) F {
	for {
		select {
		case frame := <-raw.frames:
			if f, ok := frame.(F); ok {
				return f
			}
		case <-c.Ctx.Done():
			c.T.Fatalf("no %T came", *new(F))
		}
	}
}

func TestAFaultyClientCostsAProxysOtherClientsNothing(t *testing.T) {
	t.Parallel()
	c := Start(t, 1)
	proxy := c.AddProxy("proxy").Addr()
	at := c.Dial(proxy)
	bystander, p := c.Listen(at, "broadcast/news", client.ListenOptions{}), c.Producer(at, "broadcast/news")
	group, huge := []wire.NewGroup{{Group: 1}}, strings.Repeat("n", wire.MaxControlFrame-100)
	claim := func(first, end uint64) []wire.Settlement {
		return []wire.Settlement{{Group: 1, Verdict: wire.Claim, Offsets: wire.Ranges{{First: 5, End: 6}, {First: first, End: end}}}}
	}

	for _, breach := range []wire.Frame{
		&wire.Put{Channel: 1, Seq: 1, Count: 2, Batch: []byte{9, 9, 9}},
		&wire.Put{Channel: 1, Seq: 1, Count: 1, Granted: true, Batch: (&wire.Message{}).Append(nil)},
		&wire.Report{Channel: 1, Added: group, Settlements: claim(1<<62+1, 1<<62+2)},
		&wire.Report{Channel: 1, Added: append(group, group...)},
		&wire.Raft{},
		&wire.Open{Channel: 1, Queue: "again"},
		&wire.Open{Channel: 2, Queue: huge},
	} {
		raw := dialRaw(c, proxy, "jobs")
		raw.Send(breach)
		_ = raw.Wait()
	}

	raw := dialRaw(c, proxy, "jobs")
	raw.Send(&wire.Report{Channel: 1, Seq: 1, Added: group, Settlements: claim(10, 1<<24), Removed: []wire.GroupID{1}})
	awaitFrame[*wire.Confirm](c, raw)
	raw.Send(&wire.Open{Channel: 2, Queue: huge[:60<<10]})
	if closed := awaitFrame[*wire.Closed](c, raw); closed.Error.Code != model.CodeInvalid {
		t.Errorf("a huge name gave %v", closed.Error)
	}
	if _, err := raw.Call(c.Ctx, wire.Call{Method: huge}); model.AsError(err).Code != model.CodeTooLarge {
		t.Errorf("a huge call gave %v", err)
	}
	if _, err := at.Admin().Queue(c.Ctx, huge+huge); !errors.Is(err, client.ErrTooLarge) {
		t.Errorf("a huge request gave %v", err)
	}

	raw = dialRaw(c, c.Nodes[0].Addr(), "broadcast/news")
	raw.Send(&wire.Report{Channel: 1, Seq: 1, Added: group, Demands: []wire.Demand{{Group: 1, Consumers: math.MaxInt32}}})
	awaitFrame[*wire.Confirm](c, raw)

	c.Put(p, 0, 3)
	c.Same("the bystander, with no gap", c.Hear(bystander, 3), Numbers(0, 3))
}
